// Kernels that lean on one part of the machine model each.
#define KERNEL(name) __global__ void name(const int* in, int* out)
#define T threadIdx.x

__device__ __noinline__ int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KERNEL(recursion) {
    out[T] = fibonacci(in[T] % 12);
}

struct Shape {
    __device__ virtual int area(int side) const = 0;
};
struct Square : Shape {
    __device__ int area(int side) const override { return side * side; }
};
struct Triangle : Shape {
    __device__ int area(int side) const override { return side * side / 2; }
};
struct Triple {
    char tag;
    double weight;
    short values[3];
};

__device__ int negate(int x) { return -x; }
__device__ int twice(int x) { return 2 * x; }
__device__ int (*operations[])(int) = {negate, twice};

__device__ __noinline__ Triple bump(Triple triple, int index) {
    triple.values[index] += triple.tag;
    return triple;
}

KERNEL(indirect_calls) {
    Square square;
    Triangle triangle;
    const Shape* shapes[] = {&square, &triangle};
    Triple bumped = bump({-3, 0.5, {10, 20, 30}}, T % 3);
    out[T] = operations[in[T] % 2](shapes[T % 2]->area(in[T])) + bumped.values[T % 3];
}

__constant__ short weights[4] = {1, -2, 3};
__device__ int offsets[3] = {100, 200, 300};
__device__ int* second_offset = &offsets[1];
__device__ const char* word = "gpu";

__device__ __noinline__ int read_anywhere(const int* pointer) { return *pointer; }

KERNEL(state_spaces) {
    __shared__ int tile[96];
    int own = 2 * T;
    tile[T] = 3 * T;
    const int* places[] = {in + T, tile + T, &own, second_offset};
    out[T] = read_anywhere(places[T % 4]) + weights[in[T] % 4] + word[T % 3];
}

KERNEL(heap) {
    int count = 1 + T % 5, total = 0;
    volatile int* block = (int*)malloc(count * sizeof(int));
    for (int i = 0; i < count; i++) block[i] = in[T] + i;
    for (int i = 0; i < count; i++) total += block[i];
    free((int*)block);
    out[T] = malloc(1ull << 40) == nullptr ? total : -1;
}

// Each thread waits for the next one, in its own warp or another.
KERNEL(relay) {
    __shared__ int totals[97];
    __shared__ volatile int turn;
    if (T == 0) totals[96] = 0, turn = 95;
    __syncthreads();
    while (turn != T) {}
    __threadfence_block();
    out[T] = totals[T] = totals[T + 1] + in[T];
    __threadfence_block();
    turn = T - 1;
}

KERNEL(locked_sum) {
    __shared__ int lock, total;
    if (T == 0) lock = total = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1) != 0) {}
    __threadfence_block();
    total += in[T];
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    out[T] = total;
}

KERNEL(swapped_maximum) {
    __shared__ int greatest;
    greatest = 0;
    __syncthreads();
    int seen = greatest, guess;
    do {
        guess = seen;
        seen = atomicCAS(&greatest, guess, max(guess, in[T]));
    } while (seen != guess);
    __syncthreads();
    out[T] = greatest;
}

KERNEL(early_exit) {
    __shared__ int tile[40];
    if (T >= 40) return;
    tile[T] = in[T];
    __syncthreads();
    out[T] = tile[39 - T];
}

KERNEL(barrier_votes) {
    int odd = __syncthreads_count(in[T] % 2);
    out[T] = 4 * odd + 2 * !!__syncthreads_and(T < 95) + !!__syncthreads_or(T == 70);
}

KERNEL(shuffles) {
    int x = in[T];
    out[T] = __shfl_up_sync(~0u, x, 3, 8) + 2 * __shfl_down_sync(~0u, x, 5, 16) +
             3 * __shfl_xor_sync(~0u, x, 9) + 4 * __shfl_sync(~0u, x, 6, 4);
}

KERNEL(divergent_votes) {
    unsigned peers = __match_any_sync(~0u, in[T] % 3);
    if (in[T] % 3 == 0) {
        out[T] = __reduce_add_sync(peers, in[T]);
    } else if (in[T] % 3 == 1) {
        out[T] = __ballot_sync(peers, in[T] > 500);
    } else {
        int same;
        out[T] = __match_all_sync(peers, T / 32, &same) + same + __any_sync(peers, in[T] < 0);
    }
}

KERNEL(reconvergence) {
    int x = in[T];
    for (int i = 0; i < in[T] % 7; i++) {
        if (__builtin_expect(x % 5 == 0, 0)) out[T] = x = x * 7 + in[i];
        x += i;
    }
    if (__builtin_expect(x % 3 == 0, 0)) out[T] = fibonacci(x % 5);
    out[T] = __popc(__activemask());
}

// Each block waits for the next, so all must be in flight at once.
KERNEL(block_relay) {
    volatile int* totals = out;
    int later = 1;
    if (blockIdx.x + 1 < gridDim.x) {
        while ((later = totals[blockIdx.x + 1]) == 0) {}
    }
    totals[blockIdx.x] = later + in[blockIdx.x];
}

// The last block to finish adds up what all have left.
KERNEL(last_block_sums) {
    __shared__ int total;
    __shared__ bool is_last;
    if (T == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, in[blockIdx.x * blockDim.x + T]);
    __syncthreads();
    if (T == 0) {
        out[2 + blockIdx.x] = total;
        __threadfence();
        is_last = atomicAdd(&out[1], 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    for (int i = T; is_last && i < gridDim.x; i += blockDim.x) atomicAdd(out, out[2 + i]);
}

KERNEL(coordinates) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = 100 * block + lane;
}

// Two groups in flight, of which the second reads only half of its bytes.
KERNEL(asynchronous_copies) {
    __shared__ alignas(8) int tile[2][96][2];
    for (int stage = 0; stage < 2; stage++) {
        unsigned to = __cvta_generic_to_shared(tile[stage][T]);
        asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(to),
                     "l"(in + (T & ~1)), "r"(8 - 4 * stage) : "memory");
        asm volatile("cp.async.commit_group;" ::: "memory");
    }
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncthreads();
    int first = tile[0][95 - T][1];
    asm volatile("cp.async.wait_all;" ::: "memory");
    out[T] = first + 2 * tile[1][T][0] + tile[1][T][1];
}

KERNEL(printing) {
    printf("[thread %u: %5.2f %s %lld %c %#x]\n", T, in[T] / 4.0, word, -(1ll << 40), 'z', 255);
}
