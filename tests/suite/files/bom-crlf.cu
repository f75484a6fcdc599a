// ÿ: a byte at which NVRTC stops reading in Latin-1
#define LENGTH \
    sizeof("é")

extern "C" __global__ void line_and_length(long long* out) {
    *out = __LINE__ * 10 + LENGTH;
}
// C:\