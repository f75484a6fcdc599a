//! Top-k, random numbers and matrix products of cuda-rt-algorithms, beside PyTorch and cuBLAS.

use cuda_rt::prelude::*;
use cuda_rt_algorithms::{Random, matmul_into, top_k_into};

use crate::Outcome;
use crate::measure::geometric_mean;
use crate::race::{Race, Script, Work};

const LEN: usize = 1 << 28;
const CELLS: usize = 1 << 27;
/// Both sides replay a graph. It repeats a product of fewer operations than this, which takes little longer
/// than a launch.
const FEW_OPERATIONS: usize = 1 << 36;
const REPEATS: usize = 8;

/// A batch, m, n and k, and whether `b` is stored transposed, as a linear layer's weights are.
type Product = ([usize; 4], bool);

const SQUARES: &[Product] = &[([1, 4096, 4096, 4096], false), ([1, 8192, 8192, 8192], false)];

const VECTORS: &[Product] = &[
    ([1, 1, 14_336, 4096], true),
    ([1, 1, 14_336, 4096], false),
    ([1, 1, 4096, 14_336], true),
    ([1, 1, 4096, 14_336], false),
    ([1, 1, 50_257, 768], true),
    ([1, 1, 3072, 768], true),
    ([1, 1, 3072, 768], false),
    ([1, 1, 768, 3072], true),
    ([1, 1, 768, 3072], false),
];

/// The layers of a model of width 4,096 for 16, 256 and 4,096 tokens, and GPT-2's for 1,024, with its attention.
const TRANSFORMER: &[Product] = &[
    ([1, 16, 6144, 4096], true),
    ([1, 16, 4096, 14_336], true),
    ([1, 256, 6144, 4096], true),
    ([1, 256, 4096, 14_336], true),
    ([1, 4096, 6144, 4096], true),
    ([1, 4096, 4096, 14_336], true),
    ([1, 1024, 2304, 768], false),
    ([1, 1024, 768, 768], false),
    ([1, 1024, 3072, 768], false),
    ([1, 1024, 768, 3072], false),
    ([1, 1024, 50_304, 768], true),
    ([12, 1024, 1024, 64], true),
    ([12, 1024, 64, 1024], false),
];

pub fn run(context: &Context) -> Outcome {
    let mut script = Script::start()?;
    println!("\n{}", script.ask("versions")?);
    let x = script.share::<f32>(context, "x", "float32", LEN)?;
    let mut y = script.share::<f32>(context, "y", "float32", LEN)?;
    let a = script.share::<bf16>(context, "a", "bfloat16", CELLS)?;
    let b = script.share::<bf16>(context, "b", "bfloat16", CELLS)?;
    let mut c = script.share::<bf16>(context, "c", "bfloat16", CELLS)?;
    // Declared after the buffers, so that the script ends before they are freed.
    let race = Race::new(context, script)?;
    let stream = context.new_stream()?;

    for sizes @ [rows, len, k] in [[1, LEN, 100], [1, 131_072, 50], [64, 131_072, 50]] {
        let x = x.slice(..rows * len).tensor([rows, len])?;
        let mut indices = stream.alloc(rows * k)?;
        race.run("top_k", &sizes.map(|size| size as u32), Work::Bytes(4 * x.len()), |s| {
            Ok(top_k_into(s, x, k, &mut y.slice_mut(..rows * k), &mut indices)?)
        })?;
    }
    let mut random = Random::new(1);
    race.run("uniform", &[LEN as u32], Work::Bytes(4 * LEN), |s| {
        Ok(random.fill_uniform(s, &mut y)?)
    })?;
    race.run(
        "normal",
        &[LEN as u32],
        Work::Bytes(4 * LEN),
        |s| Ok(random.fill_normal(s, &mut y)?),
    )?;

    for (name, products) in
        [("squares", SQUARES), ("vectors", VECTORS), ("a transformer", TRANSFORMER)]
    {
        let mut ratios = Vec::new();
        for &([batch, m, n, k], is_transposed) in products {
            let a = a.slice(..batch * m * k).tensor([batch, m, k])?;
            let b = match b.slice(..batch * k * n) {
                b if is_transposed => b.tensor([batch, n, k])?.permute([0, 2, 1])?,
                b => b.tensor([batch, k, n])?,
            };
            let mut c = c.slice_mut(..batch * m * n);
            let repeats = if 2 * batch * m * n * k < FEW_OPERATIONS { REPEATS } else { 1 };
            let graph = stream.capture(|s| {
                (0..repeats).try_for_each(|_| matmul_into(s, a, b, c.tensor_mut([batch, m, n])?))
            })?;
            let job = if is_transposed { "linear" } else { "matmul" };
            let sizes = [repeats, batch, m, n, k];
            let work = Work::Operations(2 * sizes.iter().product::<usize>());
            ratios.push(
                race.run(job, &sizes.map(|size| size as u32), work, |s| Ok(graph.launch(s)?))?,
            );
        }
        println!(
            "\nproducts of {name}: {:.3}x cuBLAS in the geometric mean",
            geometric_mean(&ratios)
        );
    }
    Ok(())
}
