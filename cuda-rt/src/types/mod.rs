//! The types that cross between Rust and a kernel.

mod device_copy;
mod param;
mod pointer;

pub use cuda_rt_compile::signature::Type;
pub use device_copy::{Bool, DeviceCopy};
pub use half::{bf16, f16};
pub use param::KernelParam;
pub use pointer::{DeviceConstPtr, DevicePtr, Pointee};
