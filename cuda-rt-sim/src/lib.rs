//! A CUDA driver for a simulated GPU, which executes PTX on the CPU.
//!
//! This crate is a part of `cuda-rt`, and only what that crate exports is a stable interface.
//!
//! `driver` answers the driver's functions and schedules their work. `machine` runs a module's
//! kernels and checks them, `isa` computes each instruction's result, and `memory` is the address
//! space that they share. `architecture` has the limits of each GPU, and `profile` shows what
//! kernels did.

mod architecture;
mod driver;
mod isa;
mod machine;
mod memory;
mod profile;

pub use driver::{Resource, SettingError, Simulator, SimulatorBuilder};
pub use profile::{Counts, KernelProfile, LineProfile, Profile};
