//! The CUDA driver API over simulated devices.
//!
//! [`State`] holds every resource of one machine, behind one lock. Each driver function is a
//! method of it with the C name, in the file of its concept, and never blocks or runs device work:
//! it queues [`work`] in the [`schedule`], and may return a [`Wait`]. The [`executor`] then runs
//! what that wait needs, with the lock released. [`entry`] connects all this to the function table.

#![allow(non_snake_case, clippy::too_many_arguments)]

mod allocation;
mod arguments;
mod array;
mod builder;
mod calls;
mod capture;
mod context;
mod copy;
mod device;
mod dot;
mod entry;
mod event;
mod executable;
mod executor;
mod fill;
mod function;
mod graph;
mod host_memory;
mod ipc;
mod launch;
mod module;
mod multicast;
mod pointer;
mod pool;
mod schedule;
mod simulator;
mod state;
mod stream;
#[cfg(test)]
mod tests;
mod texture;
mod transfer;
mod virtual_memory;
mod work;

pub use builder::{SettingError, SimulatorBuilder};
pub use simulator::{Resource, Simulator};

use cuda_rt_sys::driver::{CUDA_ERROR_INVALID_VALUE, CUresult};

use crate::machine::Fault;
use arguments::Out;
use executor::Wait;
use state::State;

/// A refusal is a [`Fault`] too, with an empty report where the code says it all.
type Result<T = ()> = std::result::Result<T, Fault>;

impl From<CUresult> for Fault {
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
