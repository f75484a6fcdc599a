//! The types that cross between Rust and a kernel.

pub(crate) mod argument;
mod complex;
mod device_copy;
mod fp8;
mod param;
mod pointer;
pub mod vector;

pub use argument::KernelArg;
pub use complex::{Complex32, Complex64};
pub use cuda_rt_compile::signature::Type;
pub use device_copy::{Bool, DeviceCopy};
pub use fp8::{F8E4M3, F8E5M2};
pub use half::{bf16, f16};
pub use param::KernelParam;
pub use pointer::{DeviceConstPtr, DevicePtr, Pointee};
