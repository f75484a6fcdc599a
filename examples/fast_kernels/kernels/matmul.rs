//! A bf16 matrix product on Hopper's copy engine and tensor cores. The kernel is in `matmul.cu`.

use std::sync::LazyLock;

use cuda_rt::prelude::*;
use cuda_rt::tensor_map::{L2Promotion, Swizzle, TensorLayout, TensorMap, TensorMapMut};
use cuda_rt::tune::Tuner;

use super::shape::expect_matrix;
use crate::Outcome;

/// The width of every box that the copy engine moves, and the rows that a warpgroup computes.
const BOX: usize = 64;
/// The rows of `c` that a warp stores at once.
const WARP_ROWS: usize = 16;

/// Keeps the corner of every box within the copy engine's signed 32-bit coordinates.
const MAX_SIZE: u32 = 1 << 30;

/// A warpgroup for each 64 rows of the tile, and one warp that loads.
const fn threads(tile_m: usize) -> usize {
    tile_m / BOX * 128 + 32
}

/// The stages of `a` and `b`, and two boxes of `c` for each warp.
const fn shared_bytes(tile_m: usize, tile_n: usize, stages: usize) -> usize {
    (stages * (tile_m + tile_n) + 2 * tile_m) * BOX * size_of::<bf16>()
}

#[kernel(
    file = "examples/fast_kernels/kernels/matmul.cu",
    options("-arch=sm_90a"),
    block = threads(TILE_M),
    shared_bytes = shared_bytes(TILE_M, TILE_N, STAGES)
)]
fn multiply<const TILE_M: usize, const TILE_N: usize, const STAGES: usize, const CLUSTER: usize>(
    a: TensorMap<bf16>,
    b: TensorMap<bf16>,
    c: TensorMapMut<bf16>,
    m: u32,
    n: u32,
    k: u32,
);

/// The row-major operands of a product, whose sizes have been checked.
struct Product<'a> {
    a: &'a DeviceSlice<bf16>,
    b: &'a DeviceSlice<bf16>,
    c: &'a mut DeviceSlice<bf16>,
    sizes: [u32; 3],
}

impl Product<'_> {
    fn launch<
        const TILE_M: usize,
        const TILE_N: usize,
        const STAGES: usize,
        const CLUSTER: usize,
    >(
        &mut self,
        stream: &Stream,
    ) -> cuda_rt::Result<()> {
        let context = stream.context();
        let [m, n, k] = self.sizes;
        let kernel = multiply_handle::<TILE_M, TILE_N, STAGES, CLUSTER>().load(context)?;
        let layout = |rows: u32, columns: u32, box_rows| {
            TensorLayout::new([columns as usize, rows as usize], [BOX, box_rows])
                .swizzle(Swizzle::Bytes128)
                .l2_promotion(L2Promotion::Bytes128)
        };
        let a = context.tensor_map(self.a, layout(m, k, TILE_M))?;
        let b = context.tensor_map(self.b, layout(k, n, BOX))?;
        let c = context.tensor_map_mut(self.c, layout(m, n, WARP_ROWS))?;

        let config = |blocks: usize| LaunchConfig::new(blocks, threads(TILE_M)).cluster(CLUSTER);
        let resident = kernel.occupancy(config(CLUSTER))?.resident_blocks as usize;
        let tiles =
            (m as usize).div_ceil(TILE_M * CLUSTER) * CLUSTER * (n as usize).div_ceil(TILE_N);
        // A kernel that does not fit gets one cluster, so that its launch says why.
        let config = config(tiles.min(resident).max(CLUSTER));
        // SAFETY: the boxes and the cluster are those that the kernel expects, and the copy engine
        // keeps within the matrices.
        unsafe { multiply::<TILE_M, TILE_N, STAGES, CLUSTER>(stream, config, &a, &b, &c, m, n, k) }
    }
}

type Launch = fn(&mut Product<'_>, &Stream) -> cuda_rt::Result<()>;

fn with<const TILE_M: usize, const TILE_N: usize, const STAGES: usize, const CLUSTER: usize>(
    tuner: Tuner<Launch>,
) -> Tuner<Launch> {
    tuner.candidate(
        format!("tiles of {TILE_M} x {TILE_N}, {STAGES} stages, clusters of {CLUSTER}"),
        [multiply_handle::<TILE_M, TILE_N, STAGES, CLUSTER>()],
        |product, stream| product.launch::<TILE_M, TILE_N, STAGES, CLUSTER>(stream),
    )
}

/// Large tiles move the fewest bytes, and small ones give a small product enough blocks.
const CANDIDATES: [fn(Tuner<Launch>) -> Tuner<Launch>; 5] = [
    with::<128, 256, 4, 2>,
    with::<128, 256, 4, 1>,
    with::<128, 128, 6, 2>,
    with::<64, 256, 5, 1>,
    with::<64, 128, 8, 1>,
];

static TUNER: LazyLock<Tuner<Launch>> = LazyLock::new(|| {
    CANDIDATES.iter().fold(Tuner::new("bf16 product"), |tuner, add| add(tuner)).show_progress()
});

/// `c = a * b` for row-major matrices of `m x k`, `k x n` and `m x n` elements.
///
/// It needs sm_90a, and `n` and `k` that are multiples of 8. The first call for each size tunes it.
pub(crate) fn matmul(
    stream: &Stream,
    a: &DeviceSlice<bf16>,
    b: &DeviceSlice<bf16>,
    c: &mut DeviceSlice<bf16>,
    sizes: [u32; 3],
) -> Outcome {
    let [m, n, k] = sizes;
    expect_matrix("a", a, [m, k])?;
    expect_matrix("b", b, [k, n])?;
    expect_matrix("c", c, [m, n])?;
    if !(n.is_multiple_of(8)
        && k.is_multiple_of(8)
        && sizes.iter().all(|size| (1..=MAX_SIZE).contains(size)))
    {
        let rule = "sizes from 1 to 2^30, with n and k padded to multiples of 8";
        return Err(format!("m, n and k are {sizes:?}, but the copy engine needs {rule}").into());
    }
    let device = stream.context().device();
    if device.compute_capability()? != (9, 0) {
        let name = device.name()?;
        return Err(
            format!("the product needs sm_90a, an H100 or an H200, but this is {name}").into()
        );
    }
    let mut product = Product { a, b, c, sizes };
    let problem = sizes.map(|size| size as usize);
    Ok(TUNER.run(stream, &problem, |stream, launch| launch(&mut product, stream))?)
}

#[test]
fn examples_hopper_product_compiles_to_wgmma_and_tma() -> Outcome {
    let image = multiply_handle::<128, 256, 4, 2>().image("sm_90a")?;
    let ptx = image.ptx();
    assert!(ptx.contains("wgmma.mma_async") && ptx.contains("multicast::cluster"));
    multiply_handle::<128, 256, 4, 1>().check("sm_90a")?;
    multiply_handle::<128, 128, 6, 2>().check("sm_90a")?;
    multiply_handle::<64, 256, 5, 1>().check("sm_90a")?;
    Ok(multiply_handle::<64, 128, 8, 1>().check("sm_90a")?)
}

#[test]
fn examples_every_candidate_is_exact_at_awkward_sizes() -> Outcome {
    let mut context = Context::auto()?;
    let mut problems = vec![[1, 8, 8], [129, 264, 584]];
    if context.device().compute_capability()? != (9, 0) {
        context = crate::simulated_hopper()?;
    } else if context.device().attribute(cuda_rt::sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
        > 4
    {
        // Only a real GPU is quick enough for several bands of tiles.
        problems.push([2_309, 2_056, 24]);
    }
    let stream = context.new_stream()?;
    for sizes in problems {
        let [m, n, k] = sizes.map(|size| size as usize);
        let random = |len| (0..len).map(|_| fastrand::i32(-8..=8)).collect::<Vec<_>>();
        let rounded = |x: &[i32]| x.iter().map(|&x| bf16::from_f32(x as f32)).collect::<Vec<_>>();
        let a = random(m * k);
        let b = random(k * n);
        let mut exact = vec![0; m * n];
        for (i, sum) in exact.iter_mut().enumerate() {
            *sum = (0..k).map(|j| a[i / n * k + j] * b[j * n + i % n]).sum();
        }
        let a = &stream.upload(&rounded(&a))?;
        let b = &stream.upload(&rounded(&b))?;
        let expected = rounded(&exact);
        for (index, add) in CANDIDATES.iter().enumerate() {
            let mut c = stream.upload(&vec![bf16::NAN; m * n])?;
            let mut product = Product { a, b, c: &mut c, sizes };
            let alone = add(Tuner::new("one candidate").store_nothing());
            alone.run(&stream, &[], |stream, launch| launch(&mut product, stream))?;
            assert!(stream.download(&c)? == expected, "candidate {index} is wrong at {sizes:?}");
        }
    }
    Ok(())
}
