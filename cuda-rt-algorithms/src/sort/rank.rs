//! A sort of one short row of numbers, which compares each with all.

use cuda_rt::prelude::*;
use cuda_rt::{KernelHandle, Result};

use crate::tiling::{WARP, resident};

const THREADS: usize = 1024;
/// One warp merges this many keys sooner than they are copied.
const FEW: usize = 288;
/// Each block holds all keys in shared memory.
const MAX_STAGING_BYTES: usize = 32 << 10;
/// With more blocks than this for each multiprocessor, the other sorts are faster.
const MAX_WAVES: usize = 4;

#[kernel(
    file = "kernels/rank_sort.cu",
    name = "algorithms::rank_sort",
    defines(THREADS = const { THREADS })
)]
fn rank_sort<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>(
    keys: &[K],
    values: &[V],
    keys_out: &mut [K],
    values_out: &mut [V],
    descending: bool,
);

/// Whole runs of keys, none narrower than a register.
fn staging_bytes<K>(len: usize) -> usize {
    len.next_multiple_of(WARP) * size_of::<K>().max(size_of::<u32>())
}

pub(super) fn suits<K>(stream: &Stream, len: usize) -> Result<bool> {
    let blocks = len.div_ceil(WARP);
    Ok(len > FEW
        && blocks <= resident(stream, MAX_WAVES)?
        && staging_bytes::<K>(len) <= MAX_STAGING_BYTES)
}

/// The keys are numbers, and have a value each if `HAS_VALUES`.
pub(super) fn sort<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>(
    stream: &Stream,
    descending: bool,
    keys: &mut DeviceSlice<K>,
    values: &mut DeviceSlice<V>,
) -> Result<()> {
    let unsorted_keys = keys.try_clone(stream)?;
    let unsorted_values = values.try_clone(stream)?;
    let config = LaunchConfig::new(keys.len().div_ceil(WARP), THREADS)
        .shared_bytes(staging_bytes::<K>(keys.len()));
    // SAFETY: there is a block for each run of keys, shared memory for all runs, and both sides are as long.
    unsafe {
        rank_sort::<K, V, HAS_VALUES>(
            stream,
            config,
            &unsorted_keys,
            &unsorted_values,
            keys,
            values,
            descending,
        )
    }
}

pub(super) fn handle<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>() -> KernelHandle {
    rank_sort_handle::<K, V, HAS_VALUES>()
}
