//! The algorithms' matrix product for Hopper, whole and with each of its waits taken out.

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::tensor_map::{Swizzle, TensorLayout, TensorMap};

use super::{on, scrambled, settings};

macro_rules! embedded {
    ($name:literal) => {
        ($name, include_str!(concat!("../../../cuda-rt-algorithms/kernels/", $name)))
    };
}

const KERNEL: &str = embedded!("matmul_hopper.cu").1;
const HEADERS: [(&str, &str); 4] = [
    embedded!("hopper.cuh"),
    embedded!("matmul.cuh"),
    embedded!("warps.cuh"),
    embedded!("numbers.cuh"),
];
const TILING: [(&str, i32); 4] = [("TILE_M", 64), ("TILE_N", 256), ("STAGES", 2), ("CLUSTER", 2)];

/// One cluster of two blocks has two tiles, each of which takes more stages than the ring has.
const SIZES: [usize; 3] = [120, 264, 200];

/// Whether `source` gives the exact product, with tiles of 64 x 256 in two stages.
fn is_exact(source: &str, strict: bool, seed: u64) -> Result<bool> {
    type Map = TensorMap<bf16>;
    type Params<'a> = (Map, Map, Map, TensorViewMut<'a, bf16, 3>, u32, u32, u32, bool, bool, bool);
    let source = KernelSource::new(source).option("-arch=sm_90a");
    let source = HEADERS.iter().fold(source, |source, &(name, text)| source.header(name, text));
    let source = TILING.iter().fold(source, |source, &(name, value)| source.define(name, value));
    let kernel = source.kernel::<Params>(
        "algorithms::multiply_boxes<__nv_bfloat16, __nv_bfloat16, true, false>",
    )?;
    let settings = settings().architecture("sm_90a").strict(strict).seed(seed);
    let stream = on(&settings.instruction_budget(2_000_000).build().unwrap())?;

    let [m, n, k] = SIZES;
    let numbers: Vec<_> = scrambled(m * k + k * n).iter().map(|number| number % 9 - 4).collect();
    let (a, b) = numbers.split_at(m * k);
    let sum = |i: usize| (0..k).map(|j| a[i / n * k + j] * b[j * n + i % n]).sum();
    let rounded = |x: &[i32]| x.iter().map(|&x| bf16::from_f32(x as f32)).collect::<Vec<_>>();
    let expected = rounded(&(0..m * n).map(sum).collect::<Vec<_>>());

    let a = stream.upload(&rounded(a))?;
    let b = stream.upload(&rounded(b))?;
    let mut c = stream.alloc::<bf16>(m * n)?;
    let layout = |[along, lines]: [usize; 2], rows| {
        TensorLayout::new([along, lines, 1], [64, rows, 1]).swizzle(Swizzle::Bytes128)
    };
    let context = stream.context();
    let a = context.tensor_map(&a, layout([k, m], 64))?;
    let b = context.tensor_map(&b, layout([n, k], 64))?;
    let map = context.tensor_map(&c, layout([n, m], 16))?;
    let config = LaunchConfig::new(2, 160).cluster(2).shared_bytes((2 * 320 + 128) * 128);
    let arguments =
        (&a, &b, &map, c.tensor_mut([1, m, n])?, k as u32, 1_u32, 256_u32, true, true, true);
    // SAFETY: whatever the kernel does wrong, the simulator stops it.
    unsafe { kernel.launch(&stream, config, arguments)? };
    Ok(stream.download(&c)? == expected)
}

#[test]
fn the_product_is_exact_and_draws_no_report() -> Result<()> {
    for (strict, seed) in [(false, 0), (true, 0), (true, 3), (false, 4)] {
        assert!(is_exact(KERNEL, strict, seed)?, "strict {strict}, seed {seed}");
    }
    Ok(())
}

/// A test for each row: text of the kernel, what replaces it, and what the report says.
macro_rules! removals {
    ($($name:ident: $wait:literal => $rest:literal, $words:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(KERNEL.matches($wait).count(), 1);
            let report = is_exact(&KERNEL.replace($wait, $rest), false, 0).unwrap_err().to_string();
            assert!(report.contains($words) && report.contains("in kernel `algorithms::multiply"), "{report}");
        }
    )*};
}

removals! {
    without_the_wait_for_a_load: "filled[next.stage].wait(next.lap);" => "", "missing wait";
    without_the_wait_for_a_free_stage: "drained[next.stage].wait(next.lap ^ 1);" => "", "missing wait";
    without_the_wait_for_a_batch: "wait_for_products<1>();" => "", "The `wgmma` at";
    without_the_wait_for_the_sums: "wait_for_products<0>();" => "", "sum that is in flight";
    without_the_wait_for_a_store: "wait_for_stores<OUT_BOXES - 1>()" => "void()", "The copy at";
    without_the_first_cluster_barrier: "CLUSTER > 1 ? sync_cluster() :" => "", "of the cluster";
    without_the_last_cluster_barrier: "if (CLUSTER > 1) sync_cluster();" => "", "the block has ended";
    with_too_few_bytes_expected: "expecting(STAGE_BYTES)" => "expecting(STAGE_BYTES - BOX_BYTES)", "missing wait";
    with_too_many_bytes_expected: "expecting(STAGE_BYTES)" => "expecting(STAGE_BYTES + 16)", "runaway";
    with_one_arrival_too_few_awaited: "init(GROUPS * CLUSTER)" => "init(GROUPS)", "shared memory";
}
