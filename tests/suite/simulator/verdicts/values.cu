// Bugs that let an undefined value matter.

CASE(output_accumulated_unset, 1, 32) { result[T] += in[T]; }  // strict: unwritten
CASE(atomic_on_unset_total, 1, 32) { atomicAdd(fresh, in[T]); }  // strict: unwritten
CASE(atomic_maximum_unset, 1, 32) { atomicMax(fresh, in[T]); }  // strict: unwritten
CASE(zero_times_unset_output, 1, 32) { out[T] = in[T] + float(in[0]) * ((float*)fresh)[T]; }  // strict: unwritten
CASE(branch_on_unset_flag, 1, 32) { if (fresh[T] == 7) atomicAdd(out, 1); }  // strict: a branch
CASE(cache_row_not_yet_written, 1, 32) {  // strict: unwritten
    fresh[T] = in[T];
    for (int row = 0; row <= in[1]; row++) out[T] += fresh[row * 32 + T];
}
CASE(unset_buffer_copied_out, 1, 128) { result[T] = fresh[T]; }  // strict: was copied to it
CASE(grid_rounded_down, 1, 96) { result[T] = T; }  // strict: download of unwritten memory: offset 384
CASE(last_element_skipped, 1, 128) { if (T < in[127]) result[T] = T; }  // strict: offset 508
CASE(only_one_arm_writes, 1, 128) { if (in[T] % 2) result[T] = T; }  // strict: download
CASE(wrong_output_written, 1, 128) { (in[1] ? out : result)[T] = T; }  // strict: download

CASE(shared_sum_never_cleared, 1, 32) { __shared__ int s; atomicAdd(&s, in[T]); SYNC; out[T] = s; }  // strict: unwritten
CASE(bins_partly_cleared, 1, 32) {  // strict: `bins`
    __shared__ int bins[64];
    bins[T] = 0; SYNC; atomicAdd(bins + in[2 * T], 1); SYNC;
    out[T] = bins[T];
}
CASE(tile_tail_not_zeroed, 1, 64) {  // strict: `tile`
    __shared__ int tile[64];
    if (T < in[50]) tile[T] = in[T];
    for (int step = 32; step; step /= 2) { SYNC; if (T < step) tile[T] += tile[T + step]; }
    if (T == 0) out[0] = tile[0];
}
CASE(halo_not_loaded, 1, 32) { __shared__ int tile[34]; tile[T + 1] = in[T]; SYNC; out[T] = tile[T] + tile[T + 2]; }  // strict: `tile`
CASE(more_partial_sums_than_warps, 1, 64) {  // strict: `partial`
    __shared__ int partial[32];
    if (T % 32 == 0) partial[T / 32] = in[T];
    SYNC;
    if (T < 32) out[T] = __reduce_add_sync(ALL, partial[T]);
}
CASE(vector_partly_written, 1, 1) {  // strict: unwritten
    __shared__ __align__(16) int a[4];
    a[in[0]] = 1; SYNC;
    out[0] = a[0] + a[1] + a[2] + a[3];
}
CASE(word_partly_written, 1, 1) { ((char*)dynamic)[in[0]] = 1; SYNC; out[0] = dynamic[0] * 3; }  // strict: unwritten
CASE(maximum_over_unset_floats, 1, 1) { dynamic[in[0]] = 0; SYNC; out[0] = fmaxf(((float*)dynamic)[0], ((float*)dynamic)[1]); }  // strict: unwritten
CASE(unset_half_of_a_pair, 1, 1) { ((__half*)dynamic)[in[0]] = 1; SYNC; __half2 h = *(__half2*)dynamic; out[0] = float(h.x + h.y); }  // strict: unwritten
CASE(shared_kept_between_blocks, 2, 1) { __shared__ volatile int s; if (I == 0) s = 1; out[I] = s; }  // strict: unwritten
CASE(tensor_tile_partly_loaded, 1, 32) {  // strict: unwritten
    using namespace nvcuda::wmma;
    __shared__ __align__(32) __half tile[256];
    __shared__ __align__(32) float sums[256];
    for (int i = T; i < in[240]; i += 32) tile[i] = 1;
    SYNC;
    fragment<matrix_a, 16, 16, 16, __half, row_major> a;
    fragment<matrix_b, 16, 16, 16, __half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    load_matrix_sync(a, tile, 16); load_matrix_sync(b, tile, 16); fill_fragment(c, 0);
    mma_sync(c, a, b, c);
    store_matrix_sync(sums, c, 16, mem_row_major); SYNC;
    out[T] = sums[T];
}
CASE(local_counts_never_cleared, 1, 1) { int counts[8]; for (int j = 0; j < in[20]; j++) counts[in[j] % 8]++; out[0] = counts[in[1]]; }  // strict: local memory
CASE(local_tail_read, 1, 1) { int a[8]; for (int j = 0; j < in[4]; j++) a[j] = j; out[0] = sum_of(a, in[5]); }  // strict: unwritten
CASE(list_read_past_its_length, 1, 1) {  // strict: unwritten
    List list; list.n = in[3];
    for (int j = 0; j < list.n; j++) list.v[j] = j;
    *(List*)fresh = list; SYNC;
    out[0] = fresh[1 + in[3]] + 1;
}
CASE(accumulator_without_a_value, 1, 1) { float sum; for (int j = 0; j < in[9]; j++) sum += in[j]; out[0] = sum; }  // strict: no value
CASE(best_index_never_set, 1, 1) { int best; for (int j = 0; j < in[9]; j++) if (in[j] > 99) best = j; out[0] = best; }  // strict: no value
CASE(heap_taken_for_zeros, 1, 1) { int* p = (int*)malloc(16); p[in[0]] = 1; out[0] = sum_of(p, 4); }  // strict: unwritten
CASE(unset_value_printed, 1, 1) { printf("%.0s", *(char**)fresh); }  // strict: unwritten

CASE(warp_sum_after_returns, 1, 32) {  // strict: took no part
    if (T >= 20) return;
    int v = in[T];
    for (int o = 16; o; o /= 2) v += __shfl_down_sync(ALL, v, o);
    if (T == 0) out[0] = v;
}
CASE(warp_maximum_after_returns, 1, 32) {  // strict: took no part
    if (T >= 20) return;
    float v = in[T];
    for (int o = 16; o; o /= 2) v = fmaxf(v, __shfl_down_sync(ALL, v, o));
    if (T == 0) out[0] = v;
}
CASE(block_is_no_multiple_of_32, 1, 48) { int v = in[T]; for (int o = 16; o; o /= 2) v += __shfl_xor_sync(ALL, v, o); out[T] = v; }  // strict: took no part
CASE(shuffle_from_outside_the_mask, 1, 32) { if (T < 16) out[T] = __shfl_down_sync(0xffff, in[T], 8); }  // strict: took no part
CASE(leader_is_not_active, 1, 32) { if (in[T] % 2) out[T] = __shfl_sync(__activemask(), T, 0); }  // strict: took no part

CASE(mean_of_nothing, 1, 1) { out[0] = in[7] / in[0]; }  // strict: division by zero
CASE(remainder_by_zero, 1, 32) { out[T] = in[T % in[0] & 7]; }  // strict: division by zero
CASE(wide_division_by_zero, 1, 1) { out[0] = ((long long)in[7] << 33) / in[0]; }  // strict: division by zero
CASE(warps_in_a_small_block, 1, 16) { out[T] = in[T + 1] / (blockDim.x / 32); }  // strict: division by zero

CASE(normalised_zero_vector, 1, 1) { float x = in[0]; out[0] = x / sqrtf(x * x); }  // nan: made a NaN
CASE(softmax_overflows, 1, 1) { float e = expf(in[200]); out[0] = e / (e + in[1]); }  // nan: made a NaN
CASE(softmax_of_a_masked_row, 1, 1) { float x = -1.0f / in[0], top = fmaxf(x, -2.0f / in[0]); out[0] = __expf(x - top); }  // nan: made a NaN
CASE(variance_below_zero, 1, 1) { out[0] = sqrtf(in[3] - in[2] * in[2]); }  // nan: made a NaN
CASE(halves_overflow, 1, 1) { __half x = in[255] * 999.0f; out[0] = float(x - __half(in[254] * 999.0f)); }  // nan: made a NaN
