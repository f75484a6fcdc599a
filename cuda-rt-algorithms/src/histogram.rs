//! Counting numbers in even bins.

use std::ops::RangeInclusive;

use cuda_rt::prelude::*;
use cuda_rt::{KernelHandle, Result};

use crate::refusal::refusal;
use crate::tiling::{PACK_BYTES, counting_blocks, resident};
use crate::{Number, scratch};

const THREADS: usize = 512;
const PACKS: usize = 2;
const BLOCKS: usize = 4;
/// The counters in a block's shared memory. More bins are counted in device memory.
const COUNTERS: usize = 8192;
/// Keeps the kernel's estimate of a bin within a few of the right one.
const MAX_BINS: usize = 1 << 24;

#[kernel(
    file = "kernels/histogram.cu",
    name = "algorithms::histogram",
    defines(THREADS = const { THREADS }, PACKS = const { PACKS }, COUNTERS = const { COUNTERS })
)]
fn count_in_bins<T: DeviceCopy>(x: &[T], low: T, high: T, out: &mut [u64], zeros: &mut [u64]);

/// How many numbers of `x` lie in each of `bins` equal parts of `range`. Others, and NaNs, are not counted.
///
/// For integers the range has `end - start + 1` values, so `0..=255` in 256 bins counts each byte. For floats
/// the last bin includes the end, as in NumPy. There may be up to 2^24 bins.
pub fn histogram<T: Number>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    range: RangeInclusive<T>,
    bins: usize,
) -> Result<DeviceBuffer<u64>> {
    expect_bins(&range, bins)?;
    let mut out = stream.alloc(bins)?;
    histogram_into(stream, x, range, &mut out)?;
    Ok(out)
}

/// Like [`histogram`], with a bin for each element of `out`, which is overwritten.
pub fn histogram_into<T: Number>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    range: RangeInclusive<T>,
    out: &mut DeviceSlice<u64>,
) -> Result<()> {
    let bins = out.len();
    expect_bins(&range, bins)?;
    let per_block = THREADS * PACKS * PACK_BYTES / size_of::<T>();
    let blocks = counting_blocks(x.len(), per_block, resident(stream, BLOCKS)?);
    let mut zeros = scratch::zeros(stream, if bins > COUNTERS { 0 } else { bins + 1 })?;
    if bins > COUNTERS {
        stream.fill(out, 0)?;
    }
    let (low, high) = range.into_inner();
    // SAFETY: the range and the bins are valid, and the kernel has the zeros that it names.
    unsafe {
        count_in_bins(stream, LaunchConfig::new(blocks, THREADS), x, low, high, out, &mut zeros)
    }
}

fn expect_bins<T: Number>(range: &RangeInclusive<T>, bins: usize) -> Result<()> {
    let width = range.end().as_f64() - range.start().as_f64();
    let is_float = T::PRECISION.is_some();
    let problem = if !(1..=MAX_BINS).contains(&bins) {
        "there may be 1 to 2^24 bins"
    } else if range.is_empty() || (is_float && width == 0.0) {
        "the range is empty"
    } else if is_float && !(width.is_normal() && (width * bins as f64).is_finite()) {
        "the range is too wide or too narrow for an `f64`"
    } else {
        return Ok(());
    };
    Err(refusal(&format!("count in {bins} bins of {range:?}"), problem))
}

pub(crate) fn handle<T: Number>() -> KernelHandle {
    count_in_bins_handle::<T>()
}
