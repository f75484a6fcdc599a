// Bugs in how threads wait for each other.

#define TILE __shared__ int tile[128]

CASE(no_barrier_after_fill, 1, 64) { TILE; tile[T] = in[T]; out[T] = tile[63 - T]; }  // default: data race
CASE(no_barrier_before_refill, 1, 64) {  // default: data race
    TILE;
    for (int j = 0; j < in[2]; j++) { tile[T] = in[T + j]; SYNC; out[T] += tile[63 - T]; }
}
CASE(reduction_without_barriers, 1, 128) {  // default: data race
    TILE; tile[T] = in[T]; SYNC;
    for (int step = 64; step; step /= 2) if (T < step) tile[T] += tile[T + step];
    if (T == 0) out[0] = tile[0];
}
CASE(last_warp_assumes_lockstep, 1, 64) {  // default: data race
    TILE; tile[T] = in[T]; SYNC;
    if (T < 32) for (int step = 32; step; step /= 2) tile[T] += tile[T + step];
    if (T == 0) out[0] = tile[0];
}
CASE(scan_in_place, 1, 64) {  // default: data race
    TILE; tile[T] = in[T];
    for (int step = 1; step < 64; step *= 2) { SYNC; if (T >= step) tile[T] += tile[T - step]; }
    out[T] = tile[T];
}
CASE(warp_barrier_for_a_block, 1, 64) { TILE; tile[T] = in[T]; __syncwarp(); out[T] = tile[63 - T]; }  // default: data race
CASE(fence_for_a_barrier, 1, 64) { TILE; tile[T] = in[T]; __threadfence_block(); out[T] = tile[63 - T]; }  // default: data race
CASE(tile_sync_too_narrow, 1, 32) {  // default: data race
    TILE; tile[T] = in[T];
    cg::tiled_partition<16>(cg::this_thread_block()).sync();
    out[T] = tile[31 - T];
}
CASE(broadcast_without_barrier, 1, 64) { __shared__ int s; if (T == 0) s = in[5]; out[T] = s; }  // default: data race
CASE(shared_sum_without_atomics, 1, 64) { __shared__ int s; if (T == 0) s = 0; SYNC; s += in[T]; SYNC; out[T] = s; }  // default: data race
CASE(shared_maximum_by_comparing, 1, 64) {  // default: data race
    __shared__ int s;
    if (T == 0) s = 0;
    SYNC; if (in[T] > s) s = in[T]; SYNC;
    out[T] = s;
}
CASE(bins_cleared_without_barrier, 1, 64) { TILE; tile[T] = 0; atomicAdd(tile + in[T] % 8, 1); SYNC; out[T] = tile[T]; }  // default: data race
CASE(bins_read_without_barrier, 1, 64) { TILE; tile[T] = 0; SYNC; atomicAdd(tile + in[T] % 8, 1); out[T] = tile[T]; }  // default: data race
CASE(swap_from_both_sides, 1, 64) { TILE; tile[T] = in[T]; SYNC; int v = tile[T ^ 32]; tile[T ^ 32] = tile[T]; tile[T] = v; SYNC; out[T] = tile[T]; }  // default: data race
CASE(scratch_reused_by_second_sum, 1, 64) {  // default: data race
    TILE;
    for (int j = 0; j < in[2]; j++) { if (T % 32 == 0) tile[T / 32] = in[T + j]; SYNC; out[T] += tile[0] + tile[1]; }
}
CASE(flags_share_a_word, 1, 32) { __shared__ unsigned s; if (T == 0) s = 0; SYNC; s |= 1u << T; SYNC; out[T] = s; }  // default: data race
CASE(second_axis_forgotten, 1, 64) { TILE; tile[T % 8] = in[T]; SYNC; out[T] = tile[T % 8]; }  // default: data race
CASE(double_buffer_not_swapped, 1, 32) {  // default: data race
    TILE; tile[T] = in[T];
    for (int j = 0; j < in[2]; j++) { SYNC; tile[in[0] * 32 + T] = tile[(T + 1) % 32] + 1; }
    out[T] = tile[T];
}
CASE(race_between_two_phases, 1, 64) {  // default: data race
    TILE; __shared__ Barrier barrier;
    barrier.init(); barrier.meet();
    tile[T] = in[T]; out[T] = tile[63 - T];
    barrier.meet();
}
CASE(volatile_counter, 1, 64) { __shared__ volatile int c; if (T == 0) c = 0; SYNC; c = c + 1; SYNC; out[T] = c; }  // strict: data race
CASE(volatile_global_counter, 4, 1) { *(volatile int*)out += 1; }  // strict: data race

CASE(global_sum_without_atomics, 1, 64) { out[0] += in[T]; }  // strict: data race
CASE(blocks_add_without_atomics, 4, 32) { if (T == 0) out[0] += in[I + 1]; }  // strict: data race
CASE(block_index_forgotten, 2, 64) { out[T] = in[I]; }  // strict: data race
CASE(stencil_in_place, 2, 32) { out[I + 1] = out[I] + out[I + 2] + 1; }  // strict: data race
CASE(barrier_for_the_grid, 2, 32) { out[I] = I + 1; SYNC; out[64 + I] = out[63 - I]; }  // strict: Blocks run in any order
CASE(total_cleared_in_the_kernel, 4, 32) { if (I == 127) out[0] = 0; SYNC; atomicAdd(out, 1); }  // strict: data race
CASE(transpose_in_place, 1, 64) { out[T] = T; SYNC; out[T % 8 * 8 + T / 8] = out[T]; }  // strict: data race
CASE(scatter_with_duplicates, 1, 64) { out[in[T] / 2] = T + 1; }  // strict: data race
CASE(grid_stride_is_block_size, 2, 32) { for (int i = I; i < 128; i += blockDim.x) out[i] += 1; }  // strict: data race
CASE(last_block_without_fence, 2, 1) {  // strict: data race
    out[1 + I] = 1;
    if (atomicAdd(out, 1) == 1) out[3] = out[2 - I];
}
CASE(slot_read_after_atomic, 2, 32) { atomicAdd(out, 1); out[out[0]] = T + 1; }  // strict: data race

CASE(barrier_in_each_arm, 1, 64) {  // strict: divergent barrier
    TILE;
    if (T < 16) { tile[T] = in[T]; SYNC; out[T] = tile[63 - T]; }
    else { tile[T] = 1; SYNC; out[T] = tile[0] * 3; }
}
CASE(barrier_under_a_guard, 1, 64) {  // strict: divergent barrier
    TILE; tile[T] = in[T];
    if (T < in[40]) { SYNC; out[T] = 1; }
    SYNC; out[T] += tile[T];
}
CASE(barrier_in_uneven_loop, 1, 64) {  // strict: divergent barrier
    for (int i = T; i < in[100]; i += 64) { out[i] = i; SYNC; }
    SYNC; out[T] += 1;
}
CASE(barrier_against_shuffle, 1, 32) { if (T < 16) SYNC; else out[T] = __shfl_sync(ALL, T, 0); }  // default: cannot complete
CASE(full_mask_in_a_branch, 1, 64) { int v = in[T]; if (T % 2) v = __shfl_xor_sync(ALL, v, 2); SYNC; out[T] = v; }  // default: cannot complete
CASE(lane_outside_its_mask, 1, 32) { out[T] = __shfl_sync(0xffff, in[T], 0); }  // default: own mask
CASE(named_barrier_miscounted, 1, 64) { if (T < 32) asm volatile("bar.sync 1, 64;"); SYNC; }  // default: cannot complete
CASE(named_barrier_of_part_of_a_warp, 1, 64) { asm volatile("bar.sync 1, %0;" ::"r"(in[48])); }  // default: multiples of 32
CASE(grid_sync_in_a_plain_launch, 2, 32) { cg::this_grid().sync(); }  // default: cooperative
CASE(tensor_cores_in_half_a_warp, 1, 16) {  // default: All 32 threads
    nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sums;
    nvcuda::wmma::fill_fragment(sums, 0);
    nvcuda::wmma::store_matrix_sync((float*)dynamic, sums, 0, nvcuda::wmma::mem_row_major);
}
CASE(copy_not_awaited, 1, 32) { TILE; tile[T] = 0; start_copy(tile + T, in + T); SYNC; out[T] = tile[31 - T]; }  // strict: wait for the copy
CASE(copy_awaited_one_too_few, 1, 32) {  // strict: wait for the copy
    TILE; start_copy(tile + T, in + T); start_copy(tile + 32 + T, in + T);
    wait_for_copies<1>();
    out[T] = tile[32 + T];
}
CASE(copy_awaited_without_barrier, 1, 64) { TILE; start_copy(tile + T, in + T); wait_for_copies<0>(); out[T] = tile[63 - T]; }  // default: data race

CASE(counter_not_advanced, 1, 32) { int n = in[9]; for (int i = T; i < n;) atomicAdd(out, 1); }  // default: an endless loop
CASE(unsigned_counts_down, 1, 32) { for (unsigned i = in[9]; i >= 0; i--) atomicAdd(out, i); }  // default: an endless loop
CASE(step_skips_the_end, 1, 1) { for (unsigned i = 0; i != in[9]; i += in[2]) atomicAdd(out, 1); }  // default: runaway
CASE(flag_never_set, 1, 32) { while (!*(volatile int*)out) {} }  // default: waiting for a value
CASE(lock_never_released, 1, 2) { while (atomicCAS(out, 0, 1)) {} atomicAdd(out + 1, 1); }  // default: waiting for a value
CASE(search_never_narrows, 1, 1) {  // default: runaway
    int low = 0, high = 255;
    while (low < high) { int middle = (low + high) / 2; if (in[middle] < 77) low = middle; else high = middle; }
    out[0] = low;
}
CASE(failed_assertion, 1, 32) { assert(in[T] < 31); }  // default: assertion
