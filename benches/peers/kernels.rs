//! The kernels of the `fast_kernels` example beside CuPy, Triton and PyTorch.

#[path = "../../examples/fast_kernels/kernels/mod.rs"]
mod fast;

use cuda_rt::prelude::*;

use crate::Outcome;
use crate::race::{Race, Script, Work};

const LEN: usize = 1 << 28;
const SQUARE: [u32; 2] = [16_384; 2];
const ROWS: [u32; 2] = [32_768, 4_096];

pub fn run(context: &Context) -> Outcome {
    let mut script = Script::start()?;
    println!("\n{}", script.ask("versions")?);
    let cells = (ROWS[0] * ROWS[1]) as usize;
    let x = script.share::<f32>(context, "x", "float32", LEN)?;
    let mut y = script.share::<f32>(context, "y", "float32", LEN)?;
    let a = script.share::<bf16>(context, "a", "bfloat16", cells)?;
    let b = script.share::<bf16>(context, "b", "bfloat16", cells)?;
    let mut c = script.share::<bf16>(context, "c", "bfloat16", cells)?;
    // Declared after the buffers, so that the script ends before they are freed.
    let race = Race::new(context, script)?;

    let len = [LEN as u32];
    let weights = b.slice(..ROWS[1] as usize);
    race.run("saxpy", &len, Work::Bytes(12 * LEN), |s| fast::saxpy(s, 0.5, &x, &mut y))?;
    race.run("transpose", &SQUARE, Work::Bytes(8 * LEN), |s| {
        fast::transpose(s, &x, &mut y, SQUARE)
    })?;
    race.run("softmax", &ROWS, Work::Bytes(4 * cells), |s| fast::softmax(s, &a, &mut c, ROWS))?;
    race.run("rms_norm", &ROWS, Work::Bytes(4 * cells), |s| {
        fast::rms_norm(s, &a, &weights, &mut c, ROWS)
    })?;
    Ok(())
}
