//! Each kind of memory, and each kind of copy.

mod batches;
mod growable;
mod managed;
mod peers;
mod pinned;
mod pitched;
mod pointers;
mod pool_cache;
mod pools;
mod processes;
mod temporaries;
mod transfers;
mod views;

use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::{Device, Result};

#[kernel(unsafe(trusted))]
fn add_to_each(amount: u32, values: &mut [u32]) {
    "values[threadIdx.x] += amount;"
}

/// Adds to at most 1024 values with a kernel.
fn add(stream: &Stream, amount: u32, values: &mut DeviceSlice<u32>) -> Result<()> {
    add_to_each(stream, LaunchConfig::new(1, values.len()), amount, values)
}

/// The primary context of a simulated device.
fn context_on(simulator: &Simulator, ordinal: usize) -> Result<Context> {
    Device::simulated(simulator, ordinal)?.primary_context()
}

/// Checks that all is released, and that no driver call was refused or misused.
#[track_caller]
fn assert_clean(simulator: &Simulator) {
    assert_eq!((simulator.leaks(), simulator.failures()), (vec![], vec![]));
}
