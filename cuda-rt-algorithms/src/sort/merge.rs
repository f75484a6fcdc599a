//! A merge sort of each row.

use cuda_rt::prelude::*;
use cuda_rt::{CheckedKernel, KernelHandle, Result};

use super::Comparison;
use crate::expression::Expression;
use crate::tiling::fitting;

/// A tile's keys and their two-byte origins fit in 48 KiB of shared memory.
const fn threads<K>() -> usize {
    if size_of::<K>() > 64 { 256 } else { 512 }
}

/// An odd number spreads the threads over the banks.
const fn items<K>() -> usize {
    (fitting(92, size_of::<K>() + 2, 9) - 1) | 1
}

/// The longest row that one launch sorts.
pub(super) const fn tile<K>() -> usize {
    threads::<K>() * items::<K>()
}

#[kernel(
    file = "kernels/merge_sort.cu",
    name = "algorithms::merge_sort",
    defines(THREADS = const { threads::<K>() }, ITEMS = const { items::<K>() })
)]
fn merge_sort<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>(
    keys: &mut [K],
    values: &mut [V],
    spare_keys: &mut [K],
    spare_values: &mut [V],
    row_len: usize,
    group: u32,
    run: usize,
    to_spare: bool,
    descending: bool,
);

type Side<T> = &'static mut [T];
type Params<K, V> = (Side<K>, Side<V>, Side<K>, Side<V>, usize, u32, usize, bool, bool);

fn checked<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>(
    expression: &Expression,
) -> Result<CheckedKernel<Params<K, V>>> {
    expression.kernel(merge_sort_handle::<K, V, HAS_VALUES>(), HAS_VALUES)
}

/// The keys are one or more whole rows, and have a value each if `HAS_VALUES`.
pub(super) fn sort<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>(
    stream: &Stream,
    comparison: &Comparison,
    row_len: usize,
    keys: &mut DeviceSlice<K>,
    values: &mut DeviceSlice<V>,
) -> Result<()> {
    let threads = threads::<K>();
    let group = row_len.div_ceil(items::<K>()).next_power_of_two().min(threads);
    let tiles = row_len.div_ceil(tile::<K>());
    let config =
        LaunchConfig::new((keys.len() / row_len).div_ceil(threads / group) * tiles, threads);
    let merges = tiles.next_power_of_two().ilog2();
    let mut spare_keys = stream.alloc(if merges > 0 { keys.len() } else { 0 })?;
    let mut spare_values = stream.alloc(if merges > 0 { values.len() } else { 0 })?;

    let group = group as u32;
    for step in 0..=merges {
        let run = step.checked_sub(1).map_or(0, |merged| tile::<K>() << merged);
        // The last step ends in the caller's buffers.
        let to_spare = (merges - step) % 2 == 1;
        let (keys, spare_keys) = (&mut *keys, &mut spare_keys);
        let (values, spare_values) = (&mut *values, &mut spare_values);
        match comparison {
            // SAFETY: the grid has a block for each tile, or for as many short rows as have a group in one,
            // and the spares are as long as the data if they are used.
            &Comparison::Numeric { descending } => unsafe {
                merge_sort::<K, V, HAS_VALUES>(
                    stream,
                    config,
                    keys,
                    values,
                    spare_keys,
                    spare_values,
                    row_len,
                    group,
                    run,
                    to_spare,
                    descending,
                )?
            },
            Comparison::Users(text) => {
                let arguments =
                    (keys, values, spare_keys, spare_values, row_len, group, run, to_spare, false);
                checked::<K, V, HAS_VALUES>(text)?.launch(stream, config, arguments)?
            }
        }
    }
    Ok(())
}

pub(super) fn handle<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>(
    comparison: &Comparison,
) -> Result<KernelHandle> {
    Ok(match comparison {
        Comparison::Numeric { .. } => merge_sort_handle::<K, V, HAS_VALUES>(),
        Comparison::Users(text) => KernelHandle::clone(&*checked::<K, V, HAS_VALUES>(text)?),
    })
}
