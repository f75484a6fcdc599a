//! Products of a row and a matrix.

use cuda_rt::prelude::*;
use cuda_rt::{KernelHandle, Result};

use super::operands::{Operands, Split, has_aligned_lines, runs_along_rows};
use crate::tiling::{WARP, per_pack};

const ALONG_THREADS: usize = 256;
const ALONG_LOADS: usize = 4;
const ACROSS_THREADS: usize = 1024;
const ACROSS_LOADS: usize = 4;

#[kernel(
    file = "kernels/matmul_vector.cu",
    name = "algorithms::multiply_along",
    defines(THREADS = const { ALONG_THREADS }, LOADS = const { ALONG_LOADS }, BLOCKS = 4)
)]
fn along<T: DeviceCopy, C: DeviceCopy, const PACKED: bool>(
    a: TensorView<T, 3>,
    b: TensorView<T, 3>,
    c: TensorViewMut<C, 3>,
    parts: u32,
    span: usize,
    group: u32,
    strips: u32,
);

#[kernel(
    file = "kernels/matmul_vector.cu",
    name = "algorithms::multiply_across",
    defines(THREADS = const { ACROSS_THREADS }, LOADS = const { ACROSS_LOADS }, BLOCKS = 1)
)]
fn across<T: DeviceCopy, C: DeviceCopy, const PACKED: bool>(
    a: TensorView<T, 3>,
    b: TensorView<T, 3>,
    c: TensorViewMut<C, 3>,
    parts: u32,
    span: usize,
    group: u32,
    strips: u32,
);

pub(super) struct Plan {
    is_along: bool,
    is_packed: bool,
    /// Each kernel says what this is to it.
    group: usize,
    /// The blocks for one part of one product.
    strips: usize,
}

impl Plan {
    pub(super) fn of<T>(operands: Operands<'_, T>, multiprocessors: usize) -> (Self, Split) {
        let [batch, _, n, k] = operands.sizes();
        let is_along = runs_along_rows(operands.b);
        let is_packed = match is_along {
            true => {
                k.is_multiple_of(per_pack::<T>())
                    && has_aligned_lines(operands.a, 2)
                    && has_aligned_lines(operands.b, 2)
            }
            false => n.is_multiple_of(per_pack::<T>()) && has_aligned_lines(operands.b, 1),
        };
        let per_load = if is_packed { per_pack::<T>() } else { 1 };

        // `round` is the depth that a block covers with one load of each thread's.
        let (group, strips, round) = if is_along {
            let group =
                k.div_ceil(per_load * ALONG_LOADS).next_power_of_two().clamp(2, ALONG_THREADS);
            (group, n.div_ceil(ALONG_THREADS / group), group * per_load * ALONG_LOADS)
        } else {
            // Wide strips read long runs, and narrow ones give more blocks. Those of nearly half the
            // multiprocessors can keep memory busy.
            let (narrowest, widest) = if is_packed { (4, 16) } else { (WARP / 2, WARP) };
            let filling = batch * n / per_load / (multiprocessors * 4 / 9).max(1);
            let group = 1 << filling.clamp(narrowest, widest).ilog2();
            (group, n.div_ceil(group * per_load), ACROSS_THREADS / group * ACROSS_LOADS)
        };
        let parts = (multiprocessors / (batch * strips)).min(k / (4 * round)).max(1 + (k >> 30));
        (Self { is_along, is_packed, group, strips }, Split::of(k, parts))
    }

    /// # Safety
    /// As for [`super::Plan::launch`].
    pub(super) unsafe fn launch<T: DeviceCopy, C: DeviceCopy>(
        &self,
        stream: &Stream,
        Operands { a, b }: Operands<'_, T>,
        Split { parts, span }: Split,
        c: TensorViewMut<'_, C, 3>,
    ) -> Result<()> {
        let blocks = c.shape()[0] * self.strips;
        macro_rules! launch {
            ($kernel:ident, $packed:literal, $threads:ident) => {
                // SAFETY: the kernel follows the launch before it, the grid has the strips of each matrix of
                // `c`, and the plan has checked any packs. A launch refuses a grid whose counts would not fit.
                unsafe {
                    let config = LaunchConfig::new(blocks, $threads).overlap_previous();
                    let [parts, group, strips] = [parts, self.group, self.strips].map(|count| count as u32);
                    $kernel::<T, C, $packed>(stream, config, a, b, c, parts, span, group, strips)
                }
            };
        }
        match (self.is_along, self.is_packed) {
            (true, true) => launch!(along, true, ALONG_THREADS),
            (true, false) => launch!(along, false, ALONG_THREADS),
            (false, true) => launch!(across, true, ACROSS_THREADS),
            (false, false) => launch!(across, false, ACROSS_THREADS),
        }
    }
}

pub(super) fn handles<T: DeviceCopy, C: DeviceCopy>() -> [KernelHandle; 4] {
    [
        along_handle::<T, C, true>(),
        along_handle::<T, C, false>(),
        across_handle::<T, C, true>(),
        across_handle::<T, C, false>(),
    ]
}
