//! A CUDA driver for a simulated GPU, which executes PTX on the CPU.

mod driver;
mod isa;
mod machine;
mod memory;
mod ptx;

pub use driver::{Resource, SettingError, Simulator, SimulatorBuilder};
