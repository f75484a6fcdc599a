//! Write CUDA kernels inside Rust functions, and launch them through a safe runtime.
//!
//! A [`Context`] is a device, real or simulated. It makes [`Stream`]s, which allocate
//! [`DeviceBuffer`]s, copy them and launch kernels on them. Work on a buffer happens in the order
//! in which the program issued it, on whatever streams, and memory outlives the work that uses it.

mod context;
mod debug;
mod device;
mod error;
mod foreign;
mod graph;
mod handle;
mod kernel;
mod launch;
mod memory;
mod module;
mod order;
mod stream;
mod tune;
mod types;

pub use context::{Context, ContextOptions, CurrentContext, Limit, Waiting};
pub use cuda_macros::{DeviceCopy, kernel, kernels};
pub use cuda_rt_compile::{Arch, Diagnostic, Image, Provenance, Resources, Severity};
/// The C types, constants and functions of the driver, for work with other CUDA libraries.
pub use cuda_rt_sys::driver as sys;
pub use debug::{Census, remove_driver_hook, set_driver_hook};
pub use device::{Device, DeviceProperties, Version};
pub use error::{Error, ErrorKind, Result};
pub use foreign::{ForeignWork, Ownership};
pub use graph::{Graph, GraphBuilder, Node};
#[doc(hidden)]
pub use kernel::expansion as __private;
pub use kernel::{
    Bundle, DeviceVariable, KernelArgs, KernelHandle, KernelParams, KernelSource, RuntimeKernel,
    WarmUp, WarmUpProgress,
};
pub use launch::{
    Dim3, L2Promotion, LaunchConfig, Swizzle, TensorElement, TensorLayout, TensorMap, TensorMapMut,
};
pub use memory::*;
pub use module::{
    CachePreference, Function, FunctionAttributes, JitOptions, JitReport, Library, Module,
    ModuleKernel, Occupancy,
};
pub use stream::{Completion, Event, EventOptions, Stream, StreamOptions};
pub use tune::{Tuner, Tuning, TuningProgress, TuningStep};
pub use types::*;

/// Simulated machines with settings of your own, for [`Device::simulated`].
#[cfg(feature = "sim")]
pub mod sim {
    pub use cuda_rt_sim::{Resource, SettingError, Simulator, SimulatorBuilder};
}

/// What nearly every program needs.
pub mod prelude {
    pub use crate::{Context, DeviceBuffer, DeviceSlice, LaunchConfig, Stream};
    pub use crate::{DeviceConstPtr, DeviceCopy, DevicePtr, bf16, f16, kernel, kernels};
}
