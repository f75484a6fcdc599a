//! Products for any GPU and any strides.

use cuda_rt::prelude::*;
use cuda_rt::{KernelHandle, Result};

use super::operands::{Operands, Split, for_each_layout};

const THREADS: usize = 256;
const SMALL: usize = 64;
const LARGE: usize = 128;
/// The least depth that is worth a part of its own.
const LEAST_SPAN: usize = 256;

#[kernel(
    file = "kernels/matmul_tiles.cu",
    name = "algorithms::multiply_tiles",
    defines(THREADS = const { THREADS })
)]
fn multiply_tiles<
    T: DeviceCopy,
    C: DeviceCopy,
    const A_DEEP: bool,
    const B_DEEP: bool,
    const TILE: usize,
>(
    a: TensorView<T, 3>,
    b: TensorView<T, 3>,
    c: TensorViewMut<C, 3>,
    parts: u32,
    span: usize,
);

pub(super) struct Plan {
    tile: usize,
}

impl Plan {
    pub(super) fn of<T>(operands: Operands<'_, T>, multiprocessors: usize) -> (Self, Split) {
        let [batch, m, n, k] = operands.sizes();
        let blocks = |tile| batch * m.div_ceil(tile) * n.div_ceil(tile);
        let tile = if m.min(n) > SMALL && blocks(LARGE) >= multiprocessors { LARGE } else { SMALL };
        (Self { tile }, Split::of(k, (2 * multiprocessors / blocks(tile)).min(k / LEAST_SPAN)))
    }

    /// # Safety
    /// As for [`super::Plan::launch`].
    pub(super) unsafe fn launch<T: DeviceCopy, C: DeviceCopy>(
        &self,
        stream: &Stream,
        operands: Operands<'_, T>,
        split: Split,
        c: TensorViewMut<'_, C, 3>,
    ) -> Result<()> {
        let launches =
            if self.tile == LARGE { launches::<T, C, LARGE>() } else { launches::<T, C, SMALL>() };
        // SAFETY: the caller's duty.
        unsafe { launches[operands.layout()](stream, operands, split, c) }
    }
}

fn launches<T: DeviceCopy, C: DeviceCopy, const TILE: usize>() -> [Launch<T, C>; 4] {
    macro_rules! each {
        ($a_deep:literal, $b_deep:literal) => {
            |stream, Operands { a, b }, Split { parts, span }, c| {
                let [layers, m, n] = c.shape();
                let config =
                    LaunchConfig::new(layers * m.div_ceil(TILE) * n.div_ceil(TILE), THREADS);
                // SAFETY: the grid has a block for each tile, and the shapes are the caller's duty.
                unsafe {
                    multiply_tiles::<T, C, $a_deep, $b_deep, TILE>(
                        stream,
                        config,
                        a,
                        b,
                        c,
                        parts as u32,
                        span,
                    )
                }
            }
        };
    }
    for_each_layout!(each)
}

type Launch<T, C> =
    unsafe fn(&Stream, Operands<'_, T>, Split, TensorViewMut<'_, C, 3>) -> Result<()>;

pub(super) fn handles<T: DeviceCopy, C: DeviceCopy>() -> impl Iterator<Item = KernelHandle> {
    macro_rules! each {
        ($a_deep:literal, $b_deep:literal) => {
            [
                multiply_tiles_handle::<T, C, $a_deep, $b_deep, SMALL>(),
                multiply_tiles_handle::<T, C, $a_deep, $b_deep, LARGE>(),
            ]
        };
    }
    for_each_layout!(each).into_iter().flatten()
}
