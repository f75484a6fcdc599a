//! A CUDA driver for a simulated GPU, which executes PTX on the CPU.

mod driver;
#[allow(dead_code, unused_imports)]
mod isa;
#[allow(dead_code, unused_imports)]
mod machine;
#[allow(dead_code, unused_imports)]
mod memory;

pub use driver::{Resource, SettingError, Simulator, SimulatorBuilder};
