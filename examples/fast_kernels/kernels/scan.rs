//! A prefix sum that reads and writes memory once. The method is in `scan.cu`.

use cuda_rt::prelude::*;

use crate::Outcome;

/// Large tiles make few look-backs, during which a block moves no data.
const THREADS: usize = 128;
const PACKS: usize = 24;
const TILE: usize = THREADS * PACKS * 4;
/// Each tile publishes in a cache line of its own, so that polling does not delay its neighbours.
const SPACING: usize = 128 / size_of::<u64>();

#[kernel(
    file = "examples/fast_kernels/kernels/scan.cu",
    block = THREADS,
    defines(THREADS = const { THREADS }, PACKS = const { PACKS }, SPACING = const { SPACING })
)]
fn scan_tiles(x: DeviceConstPtr<f32>, y: DevicePtr<f32>, len: usize, scratch: DevicePtr<u64>);

/// Writes the sum of `x[..=i]` to each `y[i]`. The last bits may differ between runs.
pub(crate) fn prefix_sum(
    stream: &Stream,
    x: &DeviceSlice<f32>,
    y: &mut DeviceSlice<f32>,
) -> Outcome {
    if x.len() != y.len() {
        return Err(format!("`x` has {} elements, but `y` has {}", x.len(), y.len()).into());
    }
    let tiles = x.len().div_ceil(TILE);
    let mut scratch = stream.zeros::<u64>((1 + tiles) * SPACING)?;
    // SAFETY: both have that length, and the counter and each tile have a cleared line.
    Ok(unsafe {
        scan_tiles(stream, LaunchConfig::new(tiles, THREADS), x, y, x.len(), &mut scratch)
    }?)
}
