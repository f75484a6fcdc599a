//! The greatest numbers of each row.

use cuda_rt::prelude::*;
use cuda_rt::{KernelHandle, Result};

use crate::refusal::{expect_len, refusal};
use crate::rows::{contiguous_copy, row_count, row_len, with_contiguous};
use crate::sort::positions;
use crate::tiling::{fitting, resident};
use crate::{Number, Order};

const DOING: &str = "take the top k";
const THREADS: usize = 512;
const BLOCKS: usize = 2;
/// How many candidates a block collects before it prunes them.
const SPARE: usize = 1024;
/// For more than this, the rows are sorted.
const MAX_SELECTED: usize = SPARE / 2;
/// The fewest numbers that are worth a block.
const LEAST_PART: usize = 4096;

const fn items<T>() -> usize {
    fitting(32, size_of::<T>(), 8)
}

#[kernel(
    file = "kernels/top_k.cu",
    name = "algorithms::top_k",
    defines(THREADS = const { THREADS }, ITEMS = const { items::<T>() }, SPARE = const { SPARE })
)]
fn best_of_parts<T: DeviceCopy>(
    x: &[T],
    origins: Option<&[usize]>,
    row_len: usize,
    parts: u32,
    k: u32,
    values: &mut [T],
    indices: &mut [usize],
);

/// The `k` greatest numbers of a buffer, or of each row of a tensor, and their indices in the row.
///
/// They descend, and equal ones keep their order. Floats are in the order of `total_cmp`. A row with fewer
/// than `k` numbers is an error.
pub fn top_k<'a, T: Number, const N: usize>(
    stream: &Stream,
    x: impl Into<TensorView<'a, T, N>>,
    k: usize,
) -> Result<(DeviceBuffer<T>, DeviceBuffer<usize>)> {
    let x = x.into();
    let len = result_len(x.shape(), k)?;
    let mut values = stream.alloc(len)?;
    let mut indices = stream.alloc(len)?;
    top_k_into(stream, x, k, &mut values, &mut indices)?;
    Ok((values, indices))
}

/// Like [`top_k`], into buffers of yours with `k` elements for each row.
pub fn top_k_into<'a, T: Number, const N: usize>(
    stream: &Stream,
    x: impl Into<TensorView<'a, T, N>>,
    k: usize,
    values: &mut DeviceSlice<T>,
    indices: &mut DeviceSlice<usize>,
) -> Result<()> {
    let x = x.into();
    let len = result_len(x.shape(), k)?;
    expect_len(DOING, "values", values.len(), len)?;
    expect_len(DOING, "indices", indices.len(), len)?;
    let shape = [row_count(x.shape()), row_len(x.shape())];
    if len == 0 {
        Ok(())
    } else if k > MAX_SELECTED {
        by_sorting(stream, contiguous_copy(stream, x)?, shape, k, values, indices)
    } else {
        with_contiguous(stream, x, |x| by_selecting(stream, x, shape, k, values, indices))
    }
}

fn result_len<const N: usize>(shape: [usize; N], k: usize) -> Result<usize> {
    let len = row_len(shape);
    if k > len {
        return Err(refusal(DOING, format_args!("k is {k}, but a row has only {len} numbers")));
    }
    Ok(row_count(shape) * k)
}

fn by_selecting<T: Number>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    [rows, len]: [usize; 2],
    k: usize,
    values: &mut DeviceSlice<T>,
    indices: &mut DeviceSlice<usize>,
) -> Result<()> {
    // One block picks among all parts' best, which should be no more work than a part.
    let parts = (resident(stream, BLOCKS)? / rows).min(len / LEAST_PART).min((len / k).isqrt());
    let parts = parts.max(1 + (len >> 30));
    let launch = |x: &DeviceSlice<T>,
                  origins: Option<&DeviceSlice<usize>>,
                  parts: usize,
                  values: &mut DeviceSlice<T>,
                  indices: &mut DeviceSlice<usize>| {
        // SAFETY: the kernel follows the launch before it. Each part has from `k` to 2^30 numbers, and `k`
        // results, for which there is room.
        unsafe {
            let config = LaunchConfig::new(rows * parts, THREADS).overlap_previous();
            best_of_parts(
                stream,
                config,
                x,
                origins,
                x.len() / rows,
                parts as u32,
                k as u32,
                values,
                indices,
            )
        }
    };
    if parts == 1 {
        return launch(x, None, 1, values, indices);
    }
    let mut best = stream.alloc(rows * parts * k)?;
    let mut origins = stream.alloc(best.len())?;
    launch(x, None, parts, &mut best, &mut origins)?;
    launch(&best, Some(&origins), 1, values, indices)
}

fn by_sorting<T: Number>(
    stream: &Stream,
    mut x: DeviceBuffer<T>,
    shape @ [rows, len]: [usize; 2],
    k: usize,
    values: &mut DeviceSlice<T>,
    indices: &mut DeviceSlice<usize>,
) -> Result<()> {
    let mut origins = stream.alloc(x.len())?;
    positions(stream, len, &mut origins)?;
    Order::descending().sort_by_key(stream, x.tensor_mut(shape)?, origins.tensor_mut(shape)?)?;
    stream.copy_tensor(&x.tensor(shape)?.narrow(1, ..k), &mut values.tensor_mut([rows, k])?)?;
    stream.copy_tensor(&origins.tensor(shape)?.narrow(1, ..k), &mut indices.tensor_mut([rows, k])?)
}

pub(crate) fn handle<T: Number>() -> KernelHandle {
    best_of_parts_handle::<T>()
}
