// CUB's side of `cargo bench --bench peers -- cub`, which builds this with nvcc.
#include <cub/cub.cuh>

// `cub.rs` has the same layout.
struct Job {
    int kind, len;
    const unsigned *x, *values;
    unsigned *out, *values_out;
    void* scratch;
    size_t scratch_bytes;
    cudaStream_t stream;
};

enum { SUM, SCAN, SELECT, HISTOGRAM, SORT, SORT_PAIRS };

struct IsOdd {
    __device__ bool operator()(unsigned x) const { return x & 1; }
};

extern "C" int version() { return CUB_VERSION; }

extern "C" int run(const Job* job) {
    auto [kind, len, x, values, out, values_out, scratch, bytes, stream] = *job;
    switch (kind) {
    case SUM: return cub::DeviceReduce::Sum(scratch, bytes, x, out, len, stream);
    case SCAN: return cub::DeviceScan::InclusiveSum(scratch, bytes, x, out, len, stream);
    case SELECT: return cub::DeviceSelect::If(scratch, bytes, x, out, values_out, len, IsOdd{}, stream);
    case HISTOGRAM:
        return cub::DeviceHistogram::HistogramEven(scratch, bytes, reinterpret_cast<const unsigned char*>(x), out, 257, 0,
                                                   256, len, stream);
    case SORT: return cub::DeviceRadixSort::SortKeys(scratch, bytes, x, out, len, 0, 32, stream);
    default: return cub::DeviceRadixSort::SortPairs(scratch, bytes, x, out, values, values_out, len, 0, 32, stream);
    }
}
