// Bugs in where a kernel reads and writes.

CASE(no_tail_guard, 3, 96) { atomicMax(out, in[I]); }  // default: out of bounds
CASE(guard_with_or_equal, 5, 64) { if (I <= 256) atomicAdd(out, in[I]); }  // default: out of bounds
CASE(stencil_left_edge, 1, 64) { out[T] = in[T - 1] + in[T]; }  // default: offset -4
CASE(stencil_right_edge, 1, 128) { out[T] = in[T + 128] + in[T + 129]; }  // default: offset 1024
CASE(rows_and_columns_swapped, 1, 128) { out[T] = in[T % 32 * 32 + T / 32]; }  // default: out of bounds
CASE(bytes_for_elements, 1, 128) { out[T] = in[T * sizeof(int)]; }  // default: out of bounds
CASE(vector_count_not_divided, 1, 128) { out[T] = ((const int4*)in)[T].x; }  // default: out of bounds
CASE(wrong_element_type, 1, 128) { out[T] = ((const long long*)in)[T + 1]; }  // default: out of bounds
CASE(unsigned_underflow, 1, 32) { out[T] = in[threadIdx.x - in[1]]; }  // default: out of bounds
CASE(index_overflows, 1, 32) { out[T] = in[T * (in[1] << 28)]; }  // default: out of bounds
CASE(negative_remainder, 1, 32) { out[T] = in[(T - in[5]) % 32]; }  // default: out of bounds
CASE(signed_char_index, 1, 128) { out[T] = in[(signed char)in[T + 100]]; }  // default: out of bounds
CASE(gather_unchecked, 1, 32) { out[T] = in[in[T] * 9]; }  // default: out of bounds
CASE(sentinel_as_index, 1, 32) { out[T] = in[in[T] % 2 ? T : -1]; }  // default: offset -4
CASE(stride_loop_overshoots, 1, 96) {  // default: out of bounds
    for (int base = 0; base < in[255]; base += 96) out[T] += in[base + T];
}
CASE(reversed_off_by_one, 1, 128) { out[T] = in[256 - T]; }  // default: offset 1024
CASE(null_in_a_table, 1, 32) { out[T] = ((int**)(out + 64))[0][T]; }  // default: null
CASE(pointer_cut_to_32_bits, 1, 32) { out[T] = *(int*)(size_t)(unsigned)(size_t)(in + T); }  // default: out of bounds
CASE(pointer_never_set, 1, 32) { out[T] = ((int**)fresh)[0][T]; }  // default: unwritten
CASE(index_never_set, 1, 32) { out[T] = in[fresh[T]]; }  // default: fresh memory

__device__ int counters[16];
__constant__ int weights[9];
CASE(device_array_overrun, 1, 32) { atomicAdd(counters + T, 1); }  // default: `counters`
CASE(constant_array_overrun, 1, 10) { out[T] = weights[T]; }  // default: `weights`

CASE(view_overrun, 1, 129) { out[T] = 1; }  // strict: argument `
CASE(view_read_overrun, 1, 1) { out[0] = out[in[128]]; }  // strict: a view of 512 bytes
CASE(view_vector_tail, 1, 33) { ((int4*)out)[T] = make_int4(1, 2, 3, 4); }  // strict: offset 512
CASE(view_atomic_overrun, 1, 32) { atomicAdd(out + in[T] * 5, 1); }  // strict: atomic operation
CASE(append_past_capacity, 1, 160) { out[1 + atomicAdd(out, 1)] = 1; }  // strict: a view
CASE(input_written, 1, 32) { const_cast<int*>(in)[T] = 5; }  // strict: read-only
CASE(input_as_counter, 1, 32) { out[T] = atomicAdd((int*)in, 1); }  // strict: read-only

CASE(block_larger_than_tile, 1, 128) {  // default: `tile`
    __shared__ int tile[64];
    tile[T] = in[T]; SYNC;
    out[T] = tile[T ^ 1];
}
CASE(halo_not_allocated, 1, 64) {  // default: offset 256
    __shared__ int tile[64];
    tile[T] = in[T]; SYNC;
    out[T] = tile[T] + tile[T + 1];
}
CASE(global_index_into_tile, 2, 64) {  // default: `tile`
    __shared__ int tile[64];
    tile[I] = in[I]; SYNC;
    out[I] = tile[T];
}
CASE(reduction_starts_too_wide, 1, 64) {  // default: `tile`
    __shared__ int tile[64];
    tile[T] = in[T];
    for (int step = blockDim.x; step; step /= 2) { SYNC; if (T < step) tile[T] += tile[T + step]; }
    if (T == 0) out[0] = tile[0];
}
CASE(histogram_bin_too_high, 1, 64) {  // default: `bins`
    __shared__ int bins[16];
    if (T < 16) bins[T] = 0;
    SYNC; atomicAdd(bins + in[T + 1] / 4, 1); SYNC;
    out[T] = bins[T % 16];
}
CASE(padding_in_index_only, 1, 64) {  // default: `tile`
    __shared__ int tile[64];
    tile[T / 8 * 9 + T % 8] = T; SYNC;
    out[T] = tile[T / 8 * 9];
}
CASE(dynamic_size_in_elements, 1, 128) { dynamic[T] = T; SYNC; out[T] = dynamic[T ^ 1]; }  // default: dynamic shared
CASE(dynamic_second_array_forgotten, 1, 64) {  // default: dynamic shared
    int* second = dynamic + 64;
    dynamic[T] = second[T] = T; SYNC;
    out[T] = dynamic[T ^ 1] + second[T ^ 1];
}
CASE(dynamic_arrays_alias, 1, 32) {  // default: data race
    extern __shared__ float others[];
    dynamic[T] = T; others[31 - T] = 1; SYNC;
    out[T] = dynamic[T];
}
CASE(dynamic_part_into_the_next, 1, 32) {  // missed
    int *first = dynamic, *second = dynamic + 32;
    first[T] = T; second[T] = -T; SYNC;
    out[T] = first[T + 1];
}
CASE(row_into_the_next, 1, 32) {  // missed
    __shared__ int tile[2][32];
    tile[0][T] = tile[1][T] = T; SYNC;
    out[T] = tile[0][T + 1];
}

CASE(local_overrun, 1, 1) {  // default: local memory
    int a[8];
    for (int j = 0; j < 8; j++) a[j] = in[j];
    out[0] = a[in[8]];
}
CASE(local_into_the_next, 1, 1) {  // default: an array of 32 bytes
    int a[8], b[8];
    for (int j = 0; j < 8; j++) a[j] = b[j] = in[j];
    a[in[8]] = 77;
    out[0] = b[in[0]] + a[in[0]];
}
CASE(local_into_the_previous, 1, 1) {  // default: offset -4
    int a[8], b[8];
    for (int j = 0; j < 8; j++) a[j] = b[j] = in[j];
    out[0] = a[in[0]] + b[in[0] - 1];
}
CASE(local_overrun_in_a_callee, 1, 1) {  // default: an array of
    int a[4], b[4];
    for (int j = 0; j < 4; j++) a[j] = b[j] = in[j];
    out[0] = sum_of(a, in[5]) + sum_of(b, in[4]);
}
CASE(traversal_stack_too_small, 1, 32) {  // default: local memory
    int stack[16], top = 0;
    for (int j = 0; j < in[T]; j++) stack[top++] = in[j];
    while (top) out[T] += stack[--top];
}
CASE(constant_loop_with_or_equal, 1, 1) {  // gone
    int a[4], s = 0;
    for (int j = 0; j <= 4; j++) a[j] = in[j];
    for (int j = 0; j <= 4; j++) s += a[j];
    out[0] = s;
}
__device__ __noinline__ void leak(int** to, int n) { int a[4]; a[n] = n; *to = a; sum_of(a + n, 1); }
CASE(pointer_outlives_its_call, 1, 1) { int* p; leak(&p, in[1]); out[0] = p[1]; }  // default: no call in progress

CASE(vector_at_odd_offset, 1, 32) { out[T] = ((const int4*)(in + 1))[T].x + ((const int4*)(in + 1))[T].w; }  // default: misaligned
CASE(vector_rows_of_odd_length, 1, 8) { *(int2*)(out + T * in[5]) = make_int2(T, T); }  // default: misaligned
CASE(int_in_a_byte_stream, 1, 8) { out[T] = *(const int*)((const char*)in + 5 * T); }  // default: misaligned
CASE(doubles_after_ints, 1, 8) {  // default: misaligned
    double* sums = (double*)(dynamic + in[9]);
    sums[T] = T; SYNC;
    out[T] = sums[T ^ 1];
}
CASE(half_pairs_at_odd_offset, 1, 8) { ((__half2*)((__half*)out + in[1]))[T] = __half2(1, 2); }  // default: misaligned

CASE(heap_overrun, 1, 1) { int* p = (int*)malloc(in[8]); for (int j = 0; j < in[8]; j++) p[j] = j; out[0] = sum_of(p, 2); }  // default: `malloc` block
CASE(heap_use_after_free, 1, 1) { int* p = new int(in[1]); sum_of(p, 1); delete p; out[0] = sum_of(p, 1); }  // default: use after free
CASE(every_thread_frees, 1, 32) {  // default: double free
    __shared__ void* p;
    if (T == 0) p = malloc(64);
    SYNC; free(p);
}
CASE(heap_exhausted, 1, 1) { int* p = (int*)malloc(in[1] << 30); p[in[0]] = 1; out[0] = sum_of(p, 1); }  // default: null
CASE(recursion_past_the_stack, 1, 1) { out[0] = nest(in[200]); }  // default: Limit::StackSize
CASE(recursion_without_end, 1, 1) { out[0] = nest(-in[1]); }  // default: stack overflow
CASE(call_through_null, 1, 1) { out[0] = ((int (**)(int))(out + 2))[0](1); }  // default: not a function
CASE(number_for_a_string, 1, 1) { const char* f = in[1] ? "%s" : "%d"; printf(f, (long long)in[9]); }  // default: out of bounds
#define EIGHT(x) x, x, x, x, x, x, x, x
#define FORMATS "%.0d%.0d%.0d%.0d%.0d%.0d%.0d%.0d"
CASE(printf_with_33_arguments, 1, 1) { printf(FORMATS FORMATS FORMATS FORMATS "%d", EIGHT(0), EIGHT(0), EIGHT(0), EIGHT(0), 0); }  // default: more than 32
