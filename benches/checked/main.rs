//! What checks cost: those of `checked` kernels, and those of `cuda_rt::slice`.
//!
//! `cargo bench --bench checked` needs a GPU with 4 GiB of memory. `-- kernels` or `-- slices`
//! selects one part.

mod kernels;
mod measure;
mod slices;

use cuda_rt::{Context, Result, Stream};

type Part = fn(&Stream) -> Result<()>;

const PARTS: [(&str, Part); 2] = [("kernels", kernels::run), ("slices", slices::run)];

fn main() -> Result<()> {
    let stream = Context::new(0)?.new_stream()?;
    let is_named = |name: &str| std::env::args().any(|word| word == name);
    let runs_all = !PARTS.iter().any(|(name, _)| is_named(name));
    println!("{}, medians of {}", stream.context().device().name()?, measure::ROUNDS);
    for (name, run) in PARTS.into_iter().filter(|(name, _)| runs_all || is_named(name)) {
        println!("{name:<28} {:>12} {:>12} {:>8}", "unchecked", "checked", "ratio");
        run(&stream)?;
    }
    Ok(())
}
