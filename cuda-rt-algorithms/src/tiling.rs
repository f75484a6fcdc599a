//! Sizing tiles and grids.

use cuda_rt::{Result, Stream};

/// The threads of a warp.
pub(crate) const WARP: usize = 32;

/// The bytes that a thread moves with one instruction.
pub(crate) const PACK_BYTES: usize = 16;

/// How many elements of `size` bytes fit in `bytes`, but at least one and at most `most`.
pub(crate) const fn fitting(bytes: usize, size: usize, most: usize) -> usize {
    match bytes.checked_div(size) {
        None | Some(0) => 1,
        Some(count) if count < most => count,
        Some(_) => most,
    }
}

/// The elements of a `pack` in `warps.cuh`.
pub(crate) const fn per_pack<T>() -> usize {
    if PACK_BYTES.is_multiple_of(size_of::<T>()) { PACK_BYTES / size_of::<T>() } else { 1 }
}

/// How many blocks the device runs at once, if each of its multiprocessors runs `each`.
pub(crate) fn resident(stream: &Stream, each: usize) -> Result<usize> {
    Ok(stream.context().device().multiprocessor_count()? as usize * each)
}

/// The blocks of a kernel that counts `len` elements in 32-bit counters: one for each `least` of them,
/// up to `resident`, but enough that no counter overflows.
pub(crate) fn counting_blocks(len: usize, least: usize, resident: usize) -> usize {
    len.div_ceil(least).min(resident).max(1 + (len >> 31))
}
