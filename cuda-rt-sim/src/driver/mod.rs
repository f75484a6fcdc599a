//! The CUDA driver API over simulated devices.
//!
//! [`State`] holds every resource of one machine, behind one lock. Each driver function is a
//! method of it with the C name, in the file of its concept, and never blocks or runs device work:
//! it adds work to a [`queue`], and may return a [`Wait`]. The executor then runs what that wait
//! needs, with the lock released. [`entry`] connects all this to the function table.

#![allow(non_snake_case, clippy::too_many_arguments)]

mod arguments;
mod builder;
mod calls;
mod context;
mod device;
mod entry;
mod graph;
mod memory;
mod module;
mod queue;
mod simulator;
mod state;
#[cfg(test)]
mod tests;

pub use builder::{SettingError, SimulatorBuilder};
pub use simulator::{Resource, Simulator};

use cuda_rt_sys::driver::{CUDA_ERROR_INVALID_VALUE, CUresult};

use crate::machine::Failure;
use arguments::Out;
use queue::executor::Wait;
use state::State;

/// The report is empty where the code says it all.
type Result<T = ()> = std::result::Result<T, Failure>;

impl From<CUresult> for Failure {
    fn from(code: CUresult) -> Self {
        Self { code, report: String::new() }
    }
}

/// Refuses a call with `code` unless `condition` holds.
fn require(condition: bool, code: CUresult) -> Result {
    if condition { Ok(()) } else { Err(code.into()) }
}

/// Refuses a call's arguments unless `condition` holds.
fn valid(condition: bool) -> Result {
    require(condition, CUDA_ERROR_INVALID_VALUE)
}
