//! The simulated GPU: its checks, and that it computes what a real one does.

mod checks;
mod libraries;
mod model;

use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::{Device, Result};

/// A stream on a fresh simulated device, whatever the environment says.
fn simulated(strict: bool, seed: u64, budget: u64) -> Result<Stream> {
    let settings = Simulator::builder().strict(strict).seed(seed).instruction_budget(budget);
    Device::simulated(&settings.build().unwrap(), 0)?.primary_context()?.new_stream()
}

/// Runs `test` on the device under test, and then on a strict simulator with its warps in another
/// order: correct code must draw no report there either.
fn on_both(test: impl Fn(&Stream) -> Result<()>) -> Result<()> {
    test(&Context::auto()?.new_stream()?)?;
    test(&simulated(true, 5, 50_000_000)?)
}

/// Numbers below 1000, in no order.
fn scrambled(count: usize) -> Vec<i32> {
    (0..count as u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 8) as i32 % 1000).collect()
}
