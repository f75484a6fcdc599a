//! cuda-rt beside the raw driver and cudarc, interleaved in one process on GPU 0.
//!
//! `cargo bench --bench peers` runs everything; words after `--` select groups by name.

mod algorithms;
mod allocation;
mod cub;
mod elementwise;
mod kernels;
mod launches;
mod measure;
mod race;
mod transfers;

use std::error::Error;

use cuda_rt::Context;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;
type Group = fn(&Context) -> Outcome;

const GROUPS: &[(&str, Group)] = &[
    // One group a line.
    ("launches", launches::run),
    ("kernels", kernels::run),
    ("elementwise", elementwise::run),
    ("unaligned", elementwise::run_unaligned),
    ("algorithms", algorithms::run),
    ("cub", cub::run),
    ("allocation", allocation::run),
    ("transfers", transfers::run),
    ("small-transfers", transfers::run_small),
];

fn main() -> Outcome {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|word| GROUPS.iter().all(|(name, _)| name != word)) {
        let names: Vec<_> = GROUPS.iter().map(|(name, _)| *name).collect();
        return Err(format!("there is no group {unknown}; there are {}", names.join(", ")).into());
    }
    let context = Context::new(0)?;
    println!(
        "{}, {} host threads",
        context.device().name()?,
        std::thread::available_parallelism()?
    );
    for (name, run) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            run(&context)?;
        }
    }
    Ok(())
}
