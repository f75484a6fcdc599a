//! The types that cross between Rust and a kernel, and the traits that say which may.
//!
//! [`DeviceCopy`] is for what device memory can hold, [`KernelParam`] for what a kernel's signature
//! may declare, and [`KernelArg`] for what a caller may pass for that.

mod complex;
mod device_copy;
mod fp8;
mod param;
mod pointer;

pub use complex::{Complex32, Complex64};
#[doc(inline)]
pub use cuda_rt_compile::description::Type;
pub use device_copy::{Bool, DeviceCopy};
pub use fp8::{F8E4M3, F8E5M2};
pub use param::KernelParam;
pub use pointer::{DeviceConstPtr, DevicePtr, Pointee};

pub use crate::launch::{InPlace, InputArg, KernelArg, KernelArgs, KernelParams};
