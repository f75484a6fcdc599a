// What the kernels share. A thread holds eight neighbouring numbers of a vector, and a block all of it.

struct alignas(16) Eight {
    float item[8];
};

// A checked kernel may cast: the load is tested for its alignment and its bounds.
__device__ Eight eight_at(const float& first) { return reinterpret_cast<const Eight&>(first); }

__device__ float dot(const Eight& a, const Eight& b) {
    float sum = 0;
    for (int i = 0; i < 8; i++) sum += a.item[i] * b.item[i];
    return sum;
}

struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Combines the lanes whose indices differ only in the bits from `LOW` to below `HIGH`, which are powers of two.
template <int LOW = 1, int HIGH = 32, class Operator>
__device__ float across_warp(float value, Operator combine) {
    for (int bit = LOW; bit < HIGH; bit *= 2) value = combine(value, __shfl_xor_sync(~0u, value, bit));
    return value;
}

template <class Operator>
__device__ float across_block(float value, Operator combine, float neutral) {
    __shared__ float of_warp[32];
    const unsigned lane = threadIdx.x % 32;
    value = across_warp(value, combine);
    __syncthreads();  // The last call's readers are done.
    if (lane == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    return across_warp(lane < blockDim.x / 32 ? of_warp[lane] : neutral, combine);
}

// Where this thread's numbers start. The threads that fill up the last warp read the first ones, with a mask of 0.
struct Place {
    unsigned width, first;
    float mask;

    __device__ Place(unsigned width) : width(width), first(8 * threadIdx.x), mask(first < width) {
        if (first >= width) first = 0;
    }
};

__device__ Eight layer_norm(Place place, const float* x, const float* gain, const float* shift, float epsilon) {
    Eight own = eight_at(x[place.first]);
    const Eight gains = eight_at(gain[place.first]), shifts = eight_at(shift[place.first]);
    auto mean = [&](float part) { return across_block(part * (place.mask / place.width), Sum(), 0); };

    const float middle = mean(dot(own, {1, 1, 1, 1, 1, 1, 1, 1}));
    for (float& item : own.item) item -= middle;
    const float scale = rsqrtf(mean(dot(own, own)) + epsilon);
    for (int i = 0; i < 8; i++) own.item[i] = own.item[i] * scale * gains.item[i] + shifts.item[i];
    return own;
}

// A block's rows of a linear layer. A kernel loads them first, so that they travel while it prepares the input.
template <int ROWS>
struct Rows {
    Place place;
    Eight weights[ROWS];
    // Each of the first `ROWS` threads gives one output.
    unsigned output = blockIdx.x * ROWS + threadIdx.x % ROWS;
    float bias;

    __device__ Rows(Place place, const float* weight, const float* biases) : place(place), bias(biases[output]) {
        weight += size_t(blockIdx.x) * ROWS * place.width + place.first;
        for (int row = 0; row < ROWS; row++) weights[row] = eight_at(weight[size_t(row) * place.width]);
    }

    // Gives the thread its output.
    __device__ float apply(const Eight& input) const {
        // Each warp adds up its part of each row, and one of its lanes stores that.
        __shared__ float of_warp[32 * ROWS];
        float own = 0;
        for (int row = 0; row < ROWS; row++) {
            const float sum = across_warp(dot(weights[row], input) * place.mask, Sum());
            if (row == threadIdx.x % ROWS) own = sum;
        }
        if (threadIdx.x % 32 < ROWS) of_warp[threadIdx.x / 32 * ROWS + threadIdx.x % ROWS] = own;
        __syncthreads();

        // A lane gathers some of the parts of row `lane % ROWS`, and those lanes then combine theirs.
        float sum = 0;
        for (int turn = 0; turn < ROWS; turn++) {
            const unsigned i = 32 * turn + threadIdx.x % 32;
            if (i < blockDim.x / 32 * ROWS) sum += of_warp[i];
        }
        return bias + across_warp<ROWS>(sum, Sum());
    }
};
