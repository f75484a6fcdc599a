//! Products of 16-bit floats on Hopper's copy engine and tensor cores.

use cuda_rt::prelude::*;
use cuda_rt::tensor_map::{L2Promotion, Swizzle, TensorElement, TensorLayout, TensorMap};
use cuda_rt::{KernelHandle, Result};

use super::operands::{Operands, Split, for_each_layout, has_aligned_lines, runs_along_rows};
use crate::tiling::{PACK_BYTES, WARP};

/// The width of every box that the copy engine moves, and the rows that a warpgroup computes.
const BOX: usize = 64;
/// The rows of `c` that a warp stores at once.
const WARP_ROWS: usize = 16;
/// Keeps the corner of every box, and the number of every tile, within 31 bits.
const MAX_SIZE: usize = 1 << 30;
/// The copy engine's limit, in elements.
const MAX_STRIDE: usize = 1 << 38;

/// A way to cut `c` into tiles.
struct Tiling {
    rows: usize,
    columns: usize,
    stages: usize,
    cluster: usize,
    /// The nanoseconds that a box of depth adds to a tile, on an H100 whose multiprocessors are all at work.
    step_time: usize,
}

/// Large tiles move the fewest bytes, and small ones give a small product enough blocks.
const TILINGS: [Tiling; 6] = [
    Tiling { rows: 128, columns: 256, stages: 4, cluster: 2, step_time: 655 },
    Tiling { rows: 128, columns: 256, stages: 4, cluster: 1, step_time: 665 },
    Tiling { rows: 128, columns: 192, stages: 4, cluster: 1, step_time: 520 },
    Tiling { rows: 128, columns: 128, stages: 6, cluster: 1, step_time: 410 },
    Tiling { rows: 64, columns: 128, stages: 8, cluster: 1, step_time: 270 },
    Tiling { rows: 128, columns: 64, stages: 8, cluster: 1, step_time: 280 },
];
/// The rest of the model: what a cluster adds to a launch, and what adding up parts takes.
const CLUSTER_TIME: usize = 1000;
const ADDING_TIME: usize = 2500;
const SUMS_PER_NANOSECOND: usize = 100;
/// How many elements of the operands memory delivers.
const ELEMENTS_PER_NANOSECOND: usize = 1400;

impl Tiling {
    /// A warpgroup for each 64 rows, and one warp that loads.
    const fn threads(&self) -> usize {
        self.rows / BOX * 4 * WARP + WARP
    }

    /// The stages of `a` and `b`, and two boxes of `c` for each warp.
    const fn shared_bytes(&self) -> usize {
        (self.stages * (self.rows + self.columns) + 2 * self.rows) * BOX * size_of::<bf16>()
    }

    fn tiles(&self, [layers, m, n]: [usize; 3]) -> usize {
        layers * m.div_ceil(self.rows * self.cluster) * self.cluster * n.div_ceil(self.columns)
    }

    /// A model of the nanoseconds that a product takes.
    fn time(&self, [batch, m, n]: [usize; 3], split: Split, multiprocessors: usize) -> usize {
        let layers = batch * split.parts;
        let waves = self.tiles([layers, m, n]).div_ceil(multiprocessors);
        let computing = waves.saturating_mul((split.span / BOX + 2) * self.step_time);
        let loading = (layers * (m + n)).saturating_mul(split.span) / ELEMENTS_PER_NANOSECOND;
        let adding =
            if split.parts > 1 { ADDING_TIME + layers * m * n / SUMS_PER_NANOSECOND } else { 0 };
        // The two overlap, but not perfectly.
        let both = computing.max(loading).saturating_add(computing.min(loading) / 8);
        both.saturating_add(adding + (self.cluster - 1) * CLUSTER_TIME)
    }
}

#[kernel(
    file = "kernels/matmul_hopper.cu",
    name = "algorithms::multiply_boxes<{T}, {C}, {A_DEEP}, {B_DEEP}>",
    options("-arch=sm_90a"),
    defines(
        TILE_M = const { TILINGS[TILING].rows },
        TILE_N = const { TILINGS[TILING].columns },
        STAGES = const { TILINGS[TILING].stages },
        CLUSTER = const { TILINGS[TILING].cluster },
    )
)]
fn multiply_boxes<
    T: TensorElement,
    C: DeviceCopy,
    const A_DEEP: bool,
    const B_DEEP: bool,
    const TILING: usize,
>(
    a: TensorMap<T>,
    b: TensorMap<T>,
    c_map: TensorMap<T>,
    c: TensorViewMut<C, 3>,
    k: u32,
    parts: u32,
    span: u32,
    a_repeats: bool,
    b_repeats: bool,
    is_mapped: bool,
);

/// Whether these kernels multiply `T`s on a GPU of this compute capability.
pub(super) fn takes<T>(capability: (u32, u32)) -> bool {
    size_of::<T>() == size_of::<bf16>() && capability == (9, 0)
}

/// A batch of matrices as the copy engine sees it: the axis of neighbours first, and the batch last.
#[derive(Clone, Copy)]
struct Lines {
    extent: [usize; 3],
    strides: [usize; 3],
}

impl Lines {
    /// `None` if the copy engine cannot reach `x`.
    fn of<T>(x: TensorView<'_, T, 3>) -> Option<Self> {
        let axes = if runs_along_rows(x) { [2, 1, 0] } else { [1, 2, 0] };
        let mut extent = axes.map(|axis| x.shape()[axis]);
        if x.strides()[0] == 0 {
            extent[2] = 1;
        }
        let mut strides = [1, PACK_BYTES, PACK_BYTES];
        for each in (1..3).filter(|&each| extent[each] > 1) {
            let stride = usize::try_from(x.strides()[axes[each]]).ok();
            strides[each] = stride.filter(|stride| (1..MAX_STRIDE).contains(stride))?;
        }
        let fits = extent.iter().all(|len| (1..=MAX_SIZE).contains(len));
        (fits && has_aligned_lines(x, axes[0])).then_some(Self { extent, strides })
    }

    fn repeats(&self) -> bool {
        self.extent[2] == 1
    }

    fn map<T: TensorElement>(
        &self,
        context: &Context,
        memory: &DeviceSlice<T>,
        box_lines: usize,
    ) -> Result<TensorMap<T>> {
        let layout = TensorLayout::new(self.extent, [BOX, box_lines, 1]).strides(self.strides);
        context.tensor_map(
            memory,
            layout.swizzle(Swizzle::Bytes128).l2_promotion(L2Promotion::Bytes128),
        )
    }
}

pub(super) struct Plan {
    tiling: usize,
    a: Lines,
    b: Lines,
}

impl Plan {
    /// `None` if the operands do not suit the copy engine.
    pub(super) fn of<T>(
        operands: Operands<'_, T>,
        multiprocessors: usize,
    ) -> Option<(Self, Split)> {
        let a = Lines::of(operands.a)?;
        let b = Lines::of(operands.b)?;
        let [batch, m, n, k] = operands.sizes();
        let sizes = [batch, m, n];
        // A warpgroup without rows would only slow the others.
        let suitable = TILINGS.iter().enumerate().filter(|(_, tiling)| tiling.rows < m + BOX);
        let ways = suitable.flat_map(|(index, tiling)| {
            let filling = multiprocessors / tiling.tiles(sizes);
            [1, filling].map(|parts| (index, Split::of(k, parts)))
        });
        let (tiling, split) =
            ways.min_by_key(|&(index, split)| TILINGS[index].time(sizes, split, multiprocessors))?;
        (TILINGS[tiling].tiles(sizes) <= MAX_SIZE).then_some((Self { tiling, a, b }, split))
    }

    /// # Safety
    /// As for [`super::Plan::launch`].
    pub(super) unsafe fn launch<T: TensorElement, C: DeviceCopy>(
        &self,
        stream: &Stream,
        operands: Operands<'_, T>,
        split: Split,
        c: TensorViewMut<'_, C, 3>,
    ) -> Result<()> {
        let (_, launch) = variants()[operands.layout()][self.tiling];
        // SAFETY: the caller's duty.
        unsafe { launch(self, stream, operands, split, c) }
    }

    /// # Safety
    /// As for [`super::Plan::launch`], and the constants must be the plan's and the operands'.
    unsafe fn launch_as<
        T: TensorElement,
        C: DeviceCopy,
        const A_DEEP: bool,
        const B_DEEP: bool,
        const TILING: usize,
    >(
        &self,
        stream: &Stream,
        operands: Operands<'_, T>,
        split: Split,
        c: TensorViewMut<'_, C, 3>,
    ) -> Result<()> {
        let context = stream.context();
        let tiling = &TILINGS[TILING];
        let a =
            self.a.map(context, &operands.a.covered(), if A_DEEP { tiling.rows } else { BOX })?;
        let b_lines = if B_DEEP { tiling.columns / tiling.cluster } else { BOX };
        let b = self.b.map(context, &operands.b.covered(), b_lines)?;
        // The kernel also takes `c` itself, which orders the launch as a write. The copy engine stores
        // whole packs, so a row has to end on one.
        let is_mappable = size_of::<C>() == size_of::<T>()
            && runs_along_rows(c.as_view())
            && (c.shape()[2] * size_of::<C>()).is_multiple_of(PACK_BYTES);
        let c_map = match Lines::of(c.as_view()).filter(|_| is_mappable) {
            Some(lines) => Some(lines.map(context, &c.as_view().covered().cast()?, WARP_ROWS)?),
            None => None,
        };

        let shaped = |blocks: usize| {
            let config =
                LaunchConfig::new(blocks, tiling.threads()).shared_bytes(tiling.shared_bytes());
            if tiling.cluster > 1 { config.cluster(tiling.cluster) } else { config }
        };
        let kernel = multiply_boxes_handle::<T, C, A_DEEP, B_DEEP, TILING>().load(context)?;
        let resident = kernel.occupancy(shaped(tiling.cluster))?.resident_blocks as usize;
        // A kernel that does not fit gets one cluster, so that its launch says why.
        let config = shaped(tiling.tiles(c.shape()).min(resident).max(tiling.cluster));
        let [k, parts, span] =
            [operands.sizes()[3], split.parts, split.span].map(|size| size as u32);
        // SAFETY: the kernel follows the launch before it. The boxes and the cluster are those that it expects,
        // and the copy engine keeps within the matrices.
        unsafe {
            multiply_boxes::<T, C, A_DEEP, B_DEEP, TILING>(
                stream,
                config.overlap_previous(),
                &a,
                &b,
                c_map.as_ref().unwrap_or(&a),
                c,
                k,
                parts,
                span,
                self.a.repeats(),
                self.b.repeats(),
                c_map.is_some(),
            )
        }
    }
}

type Launch<T, C> =
    unsafe fn(&Plan, &Stream, Operands<'_, T>, Split, TensorViewMut<'_, C, 3>) -> Result<()>;
type Variant<T, C> = (fn() -> KernelHandle, Launch<T, C>);

/// The kernel for each layout and tiling.
const fn variants<T: TensorElement, C: DeviceCopy>() -> [[Variant<T, C>; TILINGS.len()]; 4] {
    macro_rules! each {
        ($a_deep:literal, $b_deep:literal) => { each!($a_deep, $b_deep: 0 1 2 3 4 5) };
        ($a_deep:literal, $b_deep:literal: $($tiling:literal)*) => {[$((
            multiply_boxes_handle::<T, C, $a_deep, $b_deep, $tiling>,
            Plan::launch_as::<T, C, $a_deep, $b_deep, $tiling>,
        )),*]};
    }
    for_each_layout!(each)
}

pub(super) fn handles<T: TensorElement, C: DeviceCopy>() -> impl Iterator<Item = KernelHandle> {
    variants::<T, C>().into_iter().flatten().map(|(handle, _)| handle())
}
