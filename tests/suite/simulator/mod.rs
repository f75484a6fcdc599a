//! The simulated GPU: its checks, and that it computes what a real one does.

mod checks;
mod hopper;
mod incidents;
mod libraries;
mod limits;
mod model;
mod ncu;
mod profile;
mod verdicts;

use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::sim::{Simulator, SimulatorBuilder};
use cuda_rt::types::KernelParams;
use cuda_rt::{Device, Result};

/// The default settings, whatever the environment says.
fn settings() -> SimulatorBuilder {
    Simulator::builder().architecture("sm_80").strict(false).stop_at_nan(false).seed(0)
}

fn on(simulator: &Simulator) -> Result<Stream> {
    Device::simulated(simulator, 0)?.primary_context()?.new_stream()
}

/// A stream on a fresh simulated device.
fn simulated(strict: bool, seed: u64, budget: u64) -> Result<Stream> {
    on(&settings().strict(strict).seed(seed).instruction_budget(budget).build().unwrap())
}

/// The PTX of all kernels of `source`, which spares proving each. `kernel` is any of them.
fn ptx_of<Params: KernelParams>(source: &str, kernel: &str, arch: &str) -> Result<String> {
    let kernel = KernelSource::new(source).kernel::<Params>(kernel)?;
    Ok(kernel.image(arch)?.ptx().to_owned())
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
