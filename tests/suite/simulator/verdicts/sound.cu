// Sound kernels, many of which look like a bug.

#define TILE __shared__ __align__(16) int tile[128]

CASE(guarded_tail, 3, 64) { if (I < 128) result[I] = in[I]; }
CASE(grid_stride_loop, 2, 32) { for (int i = I; i < 128; i += gridDim.x * blockDim.x) result[i] = i; }
CASE(clamped_stencil, 1, 128) { out[T] = in[max(T - 1, 0)] + in[min(T + 1, 127)]; }
CASE(pointer_formed_past_the_end, 1, 1) { for (const int* p = in + 256; p != in;) out[0] += *--p; }
CASE(whole_view_in_vectors, 1, 32) { ((int4*)out)[T] = ((const int4*)in)[T]; }
CASE(const_cast_only_reads, 1, 32) { out[T] = *(volatile int*)const_cast<int*>(in + T); }
CASE(output_as_scratch, 1, 128) { result[T] = T; SYNC; out[T] = result[127 - T]; }
CASE(bytes_fill_words, 1, 128) { for (int j = 0; j < 4; j++) ((char*)result)[128 * j + T] = j; }

CASE(tree_reduction, 1, 128) {
    TILE; tile[T] = in[T];
    for (int step = 64; step; step /= 2) { SYNC; if (T < step) tile[T] += tile[T + step]; }
    if (T == 0) out[0] = tile[0];
}
CASE(volatile_last_warp, 1, 64) {
    __shared__ volatile int tile[64];
    tile[T] = in[T]; SYNC;
    if (T < 32) for (int step = 32; step; step /= 2) tile[T] += tile[T + step];
    if (T == 0) out[0] = tile[0];
}
CASE(last_warp_with_syncwarp, 1, 32) {
    TILE; tile[T] = in[T];
    for (int step = 16; step; step /= 2) { __syncwarp(); if (T < step) tile[T] += tile[T + step]; }
    if (T == 0) out[0] = tile[0];
}
CASE(double_buffered_scan, 1, 64) {
    TILE; int side = 0; tile[T] = in[T];
    for (int step = 1; step < 64; step *= 2, side ^= 64) {
        SYNC; tile[(side ^ 64) + T] = tile[side + T] + (T >= step ? tile[side + T - step] : 0);
    }
    out[T] = tile[side + T];
}
CASE(all_set_one_flag, 1, 64) { __shared__ int s; if (T == 0) s = 0; SYNC; if (in[T] % 2) s = 1; SYNC; out[T] = s; }
CASE(all_blocks_set_one_flag, 4, 32) { if (in[I] % 2) out[0] = 1; }
CASE(all_store_one_value, 1, 64) { __shared__ int s; s = in[5]; SYNC; out[T] = s; }
CASE(neighbouring_bytes, 1, 128) { ((char*)dynamic)[T] = T; SYNC; out[T] = dynamic[T / 4]; }
CASE(read_xyz_while_w_is_written, 1, 64) {
    __shared__ float4 p[64];
    p[T] = make_float4(T, T, T, 0); SYNC;
    float d = 0;
    for (int j = 0; j < in[64]; j++) d += p[j].x * p[j].y + p[j].z;
    p[T].w = d; SYNC;
    out[T] = p[63 - T].w;
}
CASE(global_xyz_while_w_is_written, 2, 16) {
    float4* p = (float4*)out; float d = 0;
    for (int j = 0; j < in[32]; j++) d += p[j].x * p[j].y + p[j].z;
    p[I].w = d + 1;
}
CASE(shared_histogram, 2, 64) { TILE; tile[T] = 0; SYNC; atomicAdd(tile + in[I] % 8, 1); SYNC; atomicAdd(out + T, tile[T]); }
CASE(maximum_by_swapping, 2, 32) { for (int old = out[0], seen = -1; seen != old && old < I;) { seen = old; old = atomicCAS(out, seen, I); } }
CASE(lock_around_a_sum, 4, 2) { while (atomicCAS(out, 0, 1)) {} __threadfence(); out[1] += I; __threadfence(); atomicExch(out, 0); }
CASE(ticket_lock, 4, 1) {
    volatile int* serving = out + 1;
    for (int ticket = atomicAdd(out, 1); *serving != ticket;) {}
    __threadfence(); out[2] += I; __threadfence();
    *serving = *serving + 1;
}
CASE(last_block_sums, 4, 1) { fresh[I] = I; __threadfence(); if (atomicAdd(out, 1) == 3) out[1] = sum_of(fresh, 4); }
CASE(flag_from_a_later_block, 2, 1) {
    volatile int* flag = out;
    if (I == 1) { fresh[0] = 5; __threadfence(); *flag = 1; }
    else { while (!*flag) {} __threadfence(); out[1] = fresh[0]; }
}
CASE(one_thread_counts_for_all, 1, 64) {
    volatile int* count = out;
    if (T == 63) for (int j = 0; j < 3; j++) *count = *count + 1;
    else while (*count < 3) {}
}
CASE(compaction, 2, 64) { if (in[I] % 3 == 0) fresh[atomicAdd(out, 1)] = I; }
CASE(return_before_a_barrier, 1, 64) { TILE; if (T >= in[40]) return; tile[T] = T; SYNC; out[T] = tile[39 - T]; }
CASE(barrier_in_a_uniform_branch, 2, 64) { TILE; tile[T] = T; if (in[blockIdx.x]) { SYNC; out[I] = tile[63 - T]; } else { SYNC; out[I] = tile[T ^ 1]; } }
CASE(group_sync_in_each_arm, 1, 64) { TILE; auto block = cg::this_thread_block(); if (T < 32) { tile[T] = T; block.sync(); } else { block.sync(); out[T] = tile[T - 32]; } }
CASE(producer_and_consumer_warps, 1, 64) {
    TILE;
    if (T < 32) { tile[T] = T; asm volatile("bar.arrive 1, 64;" ::: "memory"); }
    else { asm volatile("bar.sync 1, 64;" ::: "memory"); out[T] = tile[63 - T]; }
}
CASE(phases_of_a_barrier, 1, 64) {
    TILE; __shared__ Barrier barrier;
    barrier.init();
    for (int j = 0; j < in[3]; j++) { tile[T] = in[T + j]; barrier.meet(); out[T] += tile[63 - T]; barrier.meet(); }
}
CASE(loop_until_all_agree, 1, 64) { int v = in[T]; while (__syncthreads_or(v > 0)) v /= 2; out[T] = v; }
CASE(pipelined_copies, 1, 32) {
    TILE; start_copy(tile + T, in + T);
    for (int j = 0; j < 4; j++) {
        start_copy(tile + (j + 1) % 2 * 32 + T, in + j * 32 + T);
        wait_for_copies<1>(); SYNC; out[T] += tile[j % 2 * 32 + 31 - T]; SYNC;
    }
}

CASE(warp_sum_with_neutral_lanes, 1, 32) { int v = T < 20 ? in[T] : 0; for (int o = 16; o; o /= 2) v += __shfl_down_sync(ALL, v, o); if (T == 0) out[0] = v; }
CASE(absent_lanes_are_skipped, 1, 20) { int v = in[T]; for (int o = 16; o; o /= 2) { int other = __shfl_down_sync(0xfffff, v, o); if (T + o < 20) v += other; } out[T] = v; }
CASE(only_upper_lanes_get_garbage, 1, 16) { int v = in[T]; for (int o = 8; o; o /= 2) v += __shfl_down_sync(0xffff, v, o); if (T == 0) out[0] = v; }
CASE(broadcast_of_a_leaders_value, 1, 32) { int base; if (T == 0) base = atomicAdd(out, 32); out[1 + __shfl_sync(ALL, base, 0) + T] = 1; }
CASE(aggregated_increment, 1, 64) {
    if (in[T] % 3) return;
    auto group = cg::coalesced_threads();
    int base;
    if (group.thread_rank() == 0) base = atomicAdd(out, group.size());
    out[1 + group.shfl(base, 0) + group.thread_rank()] = T;
}
CASE(ballot_masked_afterwards, 1, 32) { if (T < 8) dynamic[T] = T; __syncwarp(); out[T] = __ballot_sync(ALL, dynamic[T] > 3) & 0xff; }
CASE(half_warps_shuffle_apart, 1, 32) { out[T] = __shfl_xor_sync(T < 16 ? 0xffff : 0xffff0000, in[T], 8); }

CASE(partly_filled_struct_in_shared, 1, 32) {
    List a; a.n = in[3];
    for (int j = 0; j < a.n; j++) a.v[j] = j;
    __shared__ List s[32];
    s[T] = a; SYNC;
    out[T] = s[31 - T].v[in[1]];
}
CASE(partly_filled_struct_downloaded, 1, 8) { List a; a.n = in[3]; for (int j = 0; j < a.n; j++) a.v[j] = j; ((List*)result)[T] = a; }
struct Large { int n, v[63]; };
CASE(large_struct_downloaded, 1, 2) { Large a; a.n = in[3]; for (int j = 0; j < a.n; j++) a.v[j] = j; ((Large*)result)[T] = a; }
__device__ __noinline__ int head(List list, int at) { return list.v[at]; }
CASE(partly_filled_struct_as_argument, 1, 1) { List a; a.v[in[1]] = 4; out[0] = head(a, in[1]); }
CASE(struct_with_padding, 1, 64) { __shared__ Padded s[64]; s[T].tag = 1; s[T].value = T; SYNC; ((Padded*)result)[T] = s[63 - T]; }
CASE(vector_with_unset_w, 1, 32) { __shared__ int4 s[32]; s[T].x = s[T].y = s[T].z = T; SYNC; ((int4*)result)[T] = s[31 - T]; }
CASE(bit_fields, 1, 32) { struct Bits { unsigned a : 3, b : 9, c : 20; }; Bits* s = (Bits*)dynamic; s[T].b = T; SYNC; out[T] = s[31 - T].b; }
CASE(bits_set_in_unset_word, 1, 32) { dynamic[T] |= 5; SYNC; out[T] = dynamic[31 - T] & 4; }
CASE(low_byte_of_a_word, 1, 32) { ((char*)dynamic)[4 * T] = T; SYNC; out[T] = ((volatile int*)dynamic)[31 - T] << 24; }
CASE(unset_value_not_selected, 1, 64) { if (T < 40) dynamic[T] = T; SYNC; int v = ((volatile int*)dynamic)[63 - T]; out[T] = T >= 24 ? v * 3 : 0; }
CASE(unset_value_times_integer_zero, 1, 32) { out[T] = fresh[T] * in[0]; }
CASE(prefetch_past_the_data, 1, 32) { dynamic[T] = T; SYNC; int next = dynamic[0]; for (int j = 0; j < in[32]; j++) { out[T] += next; next = ((volatile int*)dynamic)[j + 1]; } }
CASE(garbage_rows_are_not_stored, 1, 64) { if (T < 50) dynamic[T] = T; SYNC; dynamic[T] = dynamic[T] * 3 + 1; SYNC; if (T < 50) out[T] = dynamic[49 - T]; }
CASE(whole_capacity_is_moved, 1, 64) { if (T < 9) fresh[T] = T; fresh[64 + T] = ((volatile int*)fresh)[T]; SYNC; if (T < 9) out[T] = fresh[72 - T]; }
CASE(exchange_with_unset_memory, 1, 32) { atomicExch(fresh + T, T); out[T] = fresh[T]; }
CASE(short_atomic_beside_unset_short, 1, 1) {
    *(volatile short*)fresh = 1;
    unsigned old = *(volatile unsigned*)fresh, seen;
    do { seen = old; old = atomicCAS((unsigned*)fresh, seen, (seen & 0xffff0000) | ((seen + 1) & 0xffff)); } while (old != seen);
    out[0] = *(volatile short*)fresh;
}
CASE(variable_set_where_it_is_used, 1, 32) { int v; bool has = in[T] % 2; if (has) v = sum_of(in, T); SYNC; if (has) out[T] = v; }
CASE(garbage_rows_of_a_tensor_tile, 1, 32) {
    using namespace nvcuda::wmma;
    __shared__ __align__(32) __half left[256], right[256];
    __shared__ __align__(32) float sums[256];
    for (int i = T; i < 256; i += 32) { right[i] = 1; if (i < in[32]) left[i] = 2; }
    SYNC;
    fragment<matrix_a, 16, 16, 16, __half, row_major> a;
    fragment<matrix_b, 16, 16, 16, __half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    load_matrix_sync(a, left, 16); load_matrix_sync(b, right, 16); fill_fragment(c, 0);
    mma_sync(c, a, b, c);
    store_matrix_sync(sums, c, 16, mem_row_major); SYNC;
    out[T] = sums[T];
}
CASE(quotient_is_discarded, 1, 32) { int q; asm volatile("div.s32 %0, 60, %1;" : "=r"(q) : "r"(in[T])); out[T] = in[T] ? q : 0; }
CASE(divisor_is_checked, 1, 32) { out[T] = in[T] ? 60 / in[T] : 0; }
CASE(infinities_without_a_nan, 1, 32) { float x = T % 2 ? -1.0f / in[0] : in[T]; out[T] = expf(x - fmaxf(x, 0)) + logf(in[T] + 1) + powf(in[T], 1.5f); }

CASE(either_of_two_local_arrays, 1, 32) {
    int a[8], b[8];
    for (int j = 0; j < 8; j++) a[j] = in[j], b[j] = -in[j];
    int *from = a, *to = b;
    for (int round = 0; round < in[T]; round++) { for (int j = 0; j < in[8]; j++) to[j] = from[7 - j]; int* old = from; from = to; to = old; }
    out[T] = sum_of(from, 8);
}
CASE(local_rows_as_one_array, 1, 1) { int a[4][4], b[2] = {in[1], 2}; for (int j = 0; j < in[16]; j++) (&a[0][0])[j] = j; out[0] = sum_of(a[2], 8) + sum_of(b, 2); }
CASE(local_arrays_in_turn, 1, 1) {
    { int a[2] = {in[1], 2}; out[0] = sum_of(a, 2); }
    { int b[40]; for (int j = 0; j < in[40]; j++) b[j] = j; out[1] = sum_of(b, 40); }
}
CASE(dynamic_memory_in_parts, 1, 16) { double* a = (double*)dynamic; short* b = (short*)(a + 16); a[T] = b[T] = T; SYNC; out[T] = a[15 - T] + b[15 - T]; }
CASE(shallow_recursion, 1, 32) { out[T] = nest(in[T] % 4); }
CASE(heap_for_each_thread, 1, 32) { int* p = new int[4]; for (int j = 0; j < 4; j++) p[j] = j; out[T] = sum_of(p, 4); delete[] p; }
CASE(long_loop_that_ends, 1, 1) { unsigned x = in[1]; for (int j = 0; j < in[1] * 100000; j++) x = x * x + j; out[0] = x; }
#define EIGHT(x) x, x, x, x, x, x, x, x
#define FORMATS "%.0d%.0d%.0d%.0d%.0d%.0d%.0d%.0d"
CASE(printf_with_32_arguments, 1, 1) { printf(FORMATS FORMATS FORMATS FORMATS, EIGHT(0), EIGHT(0), EIGHT(0), EIGHT(0)); }
