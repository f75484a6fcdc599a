// Counts the numbers in each of some even bins.
//
// A block counts in shared memory, with up to a copy of the counters for each lane, so that lanes do
// not contend. Blocks add their counts to the scratch, and the last to finish copies that out.
#include "warps.cuh"

namespace algorithms {

constexpr unsigned OUTSIDE = ~0u;

template <class T, bool = IS_INTEGER<T>>
struct even_bins {
    double low, high, width, bins, scale;

    __device__ even_bins(T first, T last, unsigned count)
        : low(widened<T>(first)), high(widened<T>(last)), width(high - low), bins(count), scale(1 / width) {}

    __device__ unsigned of(T number) const {
        double x = widened<T>(number);
        if (!(x >= low && x <= high)) return OUTSIDE;
        double scaled = (x - low) * bins, bin = floor(scaled * scale);
        // The product may round across an edge.
        bin += ((bin + 1) * width <= scaled) - (bin * width > scaled);
        return unsigned(fmin(fmax(bin, 0.0), bins - 1));
    }
};

// Integers get exactly `(x - low) * bins / (span + 1)`: an estimate in floats, and then corrections.
template <class T>
struct even_bins<T, true> {
    using bits = wide_bits_of<T>;
    using real = choose<(sizeof(T) > 4), double, float>;
    // `span + 1` is `quotient * bins + remainder`.
    bits low, span, quotient;
    unsigned remainder, bins;
    real scale;

    __device__ static bits key(T number) { return key_order<T>(false).key_of(number); }

    __device__ even_bins(T first, T last, unsigned count)
        : low(key(first)), span(key(last) - low), quotient(span / count), remainder(unsigned(span % count) + 1),
          bins(count), scale(real(count) / (real(span) + 1)) {}

    __device__ bool reaches(bits offset, unsigned bin) const {
        bits edge = bin * quotient, excess = offset - edge;
        return offset >= edge && (excess >= bins || word64(unsigned(excess)) * bins >= word64(bin) * remainder);
    }

    __device__ unsigned of(T number) const {
        bits offset = key(number) - low;
        if (offset > span) return OUTSIDE;
        unsigned bin = min(unsigned(real(offset) * scale), bins - 1);
#pragma unroll 1
        while (!reaches(offset, bin)) bin--;
#pragma unroll 1
        while (bin + 1 < bins && reaches(offset, bin + 1)) bin++;
        return bin;
    }
};

// With more bins than `COUNTERS`, `out` starts as zeros and is added to directly. Otherwise `zeros`
// has a word for each bin, and one that counts the blocks.
template <class T>
__global__ void __launch_bounds__(THREADS)
histogram(slice<const T> x, T low, T high, slice<word64> out, slice<word64> zeros) {
    // Bytes are counted by value, and put in their bins afterwards.
    constexpr bool BY_VALUE = sizeof(T) == 1;
    __shared__ unsigned counters[COUNTERS];
    __shared__ bool is_last;

    unsigned bins = out.size();
    even_bins<T> binning(low, high, bins);
    bool is_direct = bins > COUNTERS;
    word64* totals = is_direct ? out.data() : zeros.data();
    if (is_direct && !BY_VALUE) {
        return for_each_element<1>(x.data(), x.size(), [&](T number) {
            unsigned bin = binning.of(number);
            if (bin != OUTSIDE) atomicAdd(totals + bin, 1);
        });
    }

    unsigned slots = BY_VALUE ? 256 : bins;
    unsigned copies = BY_VALUE ? COUNTERS / 256 : min(WARP, 1u << (31 - __clz(COUNTERS / slots)));
    for (unsigned i = threadIdx.x; i < slots * copies; i += THREADS) counters[i] = 0;
    __syncthreads();
    unsigned* own = counters + (lane() & (copies - 1));
    for_each_element<PACKS>(x.data(), x.size(), [&](T number) {
        unsigned slot = BY_VALUE ? unsigned(bit_cast<bits_of<T>>(number)) : binning.of(number);
        if (BY_VALUE || slot != OUTSIDE) atomicAdd(own + slot * copies, 1);
    });
    __syncthreads();

    for (unsigned slot = threadIdx.x; slot < slots; slot += THREADS) {
        unsigned count = 0;
        for (unsigned i = 0; i < copies; i++) count += counters[slot * copies + ((slot + i) & (copies - 1))];
        unsigned bin = BY_VALUE ? binning.of(bit_cast<T>(bits_of<T>(slot))) : slot;
        if (count > 0 && bin != OUTSIDE) atomicAdd(totals + bin, count);
    }
    if (is_direct) return;
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        is_last = atomicAdd(totals + bins, 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    const volatile word64* complete = totals;
    for (unsigned bin = threadIdx.x; bin < bins; bin += THREADS) out.data()[bin] = complete[bin];
}

}  // namespace algorithms
