//! Checks of sizes, and the launch shape of the kernels that give each row a block.

use cuda_rt::prelude::*;

use crate::Outcome;

pub(super) const MAX_THREADS: usize = 1024;
const PER_PACK: usize = 16 / size_of::<bf16>();
const WARP: usize = 32;

/// Refuses a buffer that is not a matrix of `rows` x `columns`.
pub(super) fn expect_matrix<T: DeviceCopy>(
    name: &str,
    buffer: &DeviceSlice<T>,
    [rows, columns]: [u32; 2],
) -> Outcome {
    let len = buffer.len();
    let needed = rows as usize * columns as usize;
    if len != needed {
        return Err(
            format!("`{name}` has {len} elements, but {rows} x {columns} is {needed}").into()
        );
    }
    Ok(())
}

/// Whether rows of `columns` in buffers at these `starts` can take the faster form of a row kernel,
/// in which each thread holds two aligned packs. In the general form it holds four of any kind.
pub(super) fn is_aligned_and_short(columns: u32, starts: &[DevicePtr<bf16>]) -> bool {
    (columns as usize).is_multiple_of(PER_PACK)
        && columns as usize <= MAX_THREADS * 2 * PER_PACK
        && starts.iter().all(|start| start.address().is_multiple_of(16))
}

/// A block for each row, with the fewest warps that hold it at `packs` for each thread.
pub(super) fn block_per_row([rows, columns]: [u32; 2], packs: usize) -> Outcome<LaunchConfig> {
    let threads = (columns as usize).div_ceil(packs * PER_PACK).max(1);
    if threads > MAX_THREADS {
        let longest = MAX_THREADS * packs * PER_PACK;
        return Err(format!("a row of {columns} is too long: a block holds {longest}").into());
    }
    Ok(LaunchConfig::new(rows, threads.next_multiple_of(WARP)))
}
