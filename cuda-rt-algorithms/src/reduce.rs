//! Reductions to one value, and to the place of the least or the greatest.

use cuda_rt::prelude::*;
use cuda_rt::{CheckedKernel, KernelHandle, Result};

use crate::expression::Expression;
use crate::operator::{ARG_MAX, ARG_MIN, Kind, MAX, MIN, SUM, USERS};
use crate::refusal::{expect_element, expect_len, refusal};
use crate::rows::{row_count, row_len, with_contiguous};
use crate::tiling::{fitting, per_pack};
use crate::{Number, Operator, scratch};

const THREADS: usize = 256;

const fn packs<T>() -> usize {
    fitting(32, per_pack::<T>(), fitting(128, size_of::<T>(), 8))
}

#[kernel(
    file = "kernels/reduce.cu",
    name = "algorithms::reduce",
    defines(THREADS = const { THREADS }, PACKS = const { packs::<T>() })
)]
fn reduce_rows<T: DeviceCopy, R: DeviceCopy, const OP: u32>(
    x: &[T],
    row_len: usize,
    tiles: u32,
    identity: T,
    out: &mut [R],
    zeros: &mut [u64],
);

type Params<T> = (&'static [T], usize, u32, T, &'static mut [T], &'static mut [u64]);

fn checked<T: DeviceCopy>(expression: &Expression) -> Result<CheckedKernel<Params<T>>> {
    expression.kernel(reduce_rows_handle::<T, T, USERS>(), false)
}

/// The grid for some rows, the tiles of each, and the zeros for values of `value_bytes`.
fn prepare<T>(
    stream: &Stream,
    [rows, row_len]: [usize; 2],
    value_bytes: usize,
) -> Result<(LaunchConfig, u32, DeviceBuffer<u64>)> {
    let tiles = row_len.div_ceil(THREADS * packs::<T>() * per_pack::<T>()).max(1);
    let zeros = scratch::zeros(stream, rows * scratch::tree_words(tiles, value_bytes, 1))?;
    // A launch refuses 2^31 blocks or more, so the count fits in any that runs.
    Ok((LaunchConfig::new(rows * tiles, THREADS), tiles as u32, zeros))
}

/// A buffer with one element: all of `x` combined in order, or the identity if there is nothing.
///
/// Which values meet depends on the length alone, so floats give the same bits on every run.
pub fn reduce<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    operator: &Operator<T>,
) -> Result<DeviceBuffer<T>> {
    let mut out = stream.alloc(1)?;
    reduce_into(stream, x, operator, &mut out)?;
    Ok(out)
}

/// Like [`reduce`], into one element of yours.
pub fn reduce_into<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    operator: &Operator<T>,
    out: &mut DeviceSlice<T>,
) -> Result<()> {
    expect_element::<T>("reduce")?;
    expect_len("reduce", "out", out.len(), 1)?;
    let len = x.len();
    let identity = operator.identity;
    let (config, tiles, mut zeros) = prepare::<T>(stream, [1, len], operator.value_bytes)?;
    let zeros = &mut zeros;
    // SAFETY: the grid covers the one row, `out` has its element, and the zeros are the tree's.
    unsafe {
        match &operator.kind {
            Kind::Sum => {
                reduce_rows::<T, T, SUM>(stream, config, x, len, tiles, identity, out, zeros)
            }
            Kind::Min => {
                reduce_rows::<T, T, MIN>(stream, config, x, len, tiles, identity, out, zeros)
            }
            Kind::Max => {
                reduce_rows::<T, T, MAX>(stream, config, x, len, tiles, identity, out, zeros)
            }
            Kind::Users(text) => {
                checked(text)?.launch(stream, config, (x, len, tiles, identity, out, zeros))
            }
        }
    }
}

/// The index of the first least number of a buffer, or of each row of a tensor. Floats are in the order of
/// `total_cmp`. A row without elements is an error.
pub fn arg_min<'a, T: Number, const N: usize>(
    stream: &Stream,
    x: impl Into<TensorView<'a, T, N>>,
) -> Result<DeviceBuffer<usize>> {
    let x = x.into();
    let mut out = stream.alloc(row_count(x.shape()))?;
    arg_min_into(stream, x, &mut out)?;
    Ok(out)
}

/// Like [`arg_min`], for the greatest.
pub fn arg_max<'a, T: Number, const N: usize>(
    stream: &Stream,
    x: impl Into<TensorView<'a, T, N>>,
) -> Result<DeviceBuffer<usize>> {
    let x = x.into();
    let mut out = stream.alloc(row_count(x.shape()))?;
    arg_max_into(stream, x, &mut out)?;
    Ok(out)
}

/// Like [`arg_min`], into an element of yours for each row.
pub fn arg_min_into<'a, T: Number, const N: usize>(
    stream: &Stream,
    x: impl Into<TensorView<'a, T, N>>,
    out: &mut DeviceSlice<usize>,
) -> Result<()> {
    find::<T, N, ARG_MIN>("find the least number", stream, x.into(), out)
}

/// Like [`arg_max`], into an element of yours for each row.
pub fn arg_max_into<'a, T: Number, const N: usize>(
    stream: &Stream,
    x: impl Into<TensorView<'a, T, N>>,
    out: &mut DeviceSlice<usize>,
) -> Result<()> {
    find::<T, N, ARG_MAX>("find the greatest number", stream, x.into(), out)
}

fn find<T: Number, const N: usize, const OP: u32>(
    doing: &str,
    stream: &Stream,
    x: TensorView<'_, T, N>,
    out: &mut DeviceSlice<usize>,
) -> Result<()> {
    let rows = row_count(x.shape());
    let len = row_len(x.shape());
    expect_len(doing, "out", out.len(), rows)?;
    if len == 0 && rows > 0 {
        return Err(refusal(doing, "there are none to choose from"));
    }
    // An index and a key of the same width.
    let value_bytes = 2 * size_of::<T>().max(size_of::<usize>());
    let (config, tiles, mut zeros) = prepare::<T>(stream, [rows, len], value_bytes)?;
    with_contiguous(stream, x, |x| {
        // SAFETY: the grid covers the rows, `out` has an element for each, and the zeros are their trees'.
        unsafe {
            reduce_rows::<T, usize, OP>(stream, config, x, len, tiles, T::ZERO, out, &mut zeros)
        }
    })
}

pub(crate) fn handle<T: DeviceCopy>(operator: &Operator<T>) -> Result<KernelHandle> {
    Ok(match &operator.kind {
        Kind::Sum => reduce_rows_handle::<T, T, SUM>(),
        Kind::Min => reduce_rows_handle::<T, T, MIN>(),
        Kind::Max => reduce_rows_handle::<T, T, MAX>(),
        Kind::Users(text) => KernelHandle::clone(&*checked::<T>(text)?),
    })
}

pub(crate) fn finding_handles<T: Number>() -> [KernelHandle; 2] {
    [reduce_rows_handle::<T, usize, ARG_MIN>(), reduce_rows_handle::<T, usize, ARG_MAX>()]
}
