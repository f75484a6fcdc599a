//! Write CUDA kernels inside Rust functions, and launch them through a safe runtime.
//!
//! ```
//! use cuda_rt::prelude::*;
//!
//! #[kernel(checked)]
//! fn scale(factor: f32, data: &mut [f32]) {
//!     r#"
//!     size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
//!     if (i < data.size()) data[i] *= factor;
//!     "#
//! }
//!
//! let stream = Context::auto()?.new_stream()?;
//! let mut data = stream.upload(&[1.0, 2.0, 3.0])?;
//! scale(&stream, LaunchConfig::linear(3), 2.0, &mut data)?;
//! assert_eq!(stream.download(&data)?, [2.0, 4.0, 6.0]);
//! # Ok::<(), cuda_rt::Error>(())
//! ```
//!
//! A [`Context`] is a device, real or simulated. It makes [`Stream`]s, which allocate
//! [`DeviceBuffer`]s, copy them and launch kernels on them. Work on a buffer happens in the order
//! in which the program issued it, on whatever streams, and memory outlives the work that uses it.
//!
//! # Where things are
//!
//! The root has what most programs name. Most operations are methods of [`Context`] and [`Stream`],
//! and the modules hold the types that those take and give.
//!
//! | To | See |
//! |---|---|
//! | write a kernel | [`macro@kernel`], [`kernels`], [`types`], [`vector`] |
//! | give memory a shape, and compute element by element | [`tensor`] |
//! | choose and configure a GPU | [`device`], [`context`] |
//! | wait, await and time | [`stream`] |
//! | use pinned, managed, pooled, virtual or another process's memory | [`memory`] |
//! | sample images and volumes, and write them | [`texture`] |
//! | load tiles with Hopper's copy engine | [`tensor_map`] |
//! | record work once and replay it | [`graph`] |
//! | compile at run time or ahead of time | [`compile`] |
//! | load PTX or a cubin, and compute occupancy | [`module`] |
//! | pick the fastest of several kernels | [`tune`] |
//! | work with other CUDA code | [`interop`], [`sys`] |
//! | see what the runtime does | [`debug`] |
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `sim` | yes | a simulated GPU, which [`Context::auto`] takes where there is no real one |
//! | `log` | yes | a trace of launches, copies and allocations, through the `log` crate |
//! | `build-check` | no | C++ errors from `cargo check`, and the option `bind_all`, by running NVRTC in the macros |
//! | `cli` | no | the `cuda-rt` command, which writes bindings, checks a machine and installs NVRTC |
//! | `cudarc`, `dlpack`, `pyo3`, `nccl`, `nvtx`, `ndarray`, `num-complex` | no | bridges to those libraries; see [`interop`] |
//!
//! # Conventions
//!
//! - `new_x()` makes an `X` with default settings, and `new_x_with(options)` takes an `XOptions`.
//! - `alloc_x` makes a kind of memory, and lengths count elements unless their name says bytes.
//! - An extent or a position in memory is an array, with the axis that varies fastest first. A
//!   tensor's shape is the exception, and has it last.
//! - `as_raw` lends the driver's handle, and `adopt_x` takes one from other code.
//! - Dropping releases, on any thread, and never before the device is done.
//! - What these pages do not show may change in any release, as may the crates under this one.

#![warn(missing_debug_implementations)]

pub mod context;
pub mod debug;
pub mod device;
mod error;
mod foreign;
pub mod graph;
mod host_function;
pub mod interop;
mod kernel;
mod launch;
pub mod memory;
pub mod module;
mod order;
mod ownership;
mod raw;
pub mod stream;
mod sync;
pub mod tensor;
pub mod tensor_map;
pub mod texture;
mod trace;
pub mod tune;
pub mod types;
pub mod vector;
mod version;

#[doc(inline)]
pub use context::Context;
pub use cuda_macros::{DeviceCopy, kernel, kernels};
/// The C types, constants and functions of the driver, for work with other CUDA libraries.
#[doc(inline)]
pub use cuda_rt_sys::driver as sys;
#[doc(inline)]
pub use device::Device;
pub use error::{Error, ErrorKind, Result};
#[doc(no_inline)]
pub use half::{bf16, f16};
#[doc(hidden)]
pub use kernel::expansion as __private;
pub use kernel::{CheckedKernel, DeviceVariable, KernelHandle, TypedKernel};
pub use launch::{Dim3, LaunchConfig};
#[doc(inline)]
pub use memory::{DeviceBuffer, DeviceSlice, DeviceView, DeviceViewMut};
#[doc(inline)]
pub use stream::{Event, Stream};
#[doc(inline)]
pub use tensor::{TensorView, TensorViewMut};
#[doc(inline)]
pub use types::{DeviceConstPtr, DeviceCopy, DevicePtr, KernelArg, KernelParam};

/// Compiling kernels from text at run time, compiling them ahead of time, and what comes of it.
///
/// A [`KernelSource`](compile::KernelSource) makes kernels while the program runs.
/// [`Context::warm_up`] compiles in the background, and a [`Bundle`](compile::Bundle) carries
/// compiled kernels to machines without NVRTC. [`KernelHandle::image`] shows the compiler's output.
pub mod compile {
    #[doc(inline)]
    pub use cuda_rt_compile::{Diagnostic, Image, Provenance, Resources, Severity};

    pub use crate::kernel::{Bundle, KernelSource, WarmUp, WarmUpProgress};
}

/// Simulated machines with settings of your own, for [`Device::simulated`].
#[cfg(feature = "sim")]
pub mod sim {
    #[doc(inline)]
    pub use cuda_rt_sim::{
        Counts, KernelProfile, LineProfile, Profile, Resource, SettingError, Simulator,
        SimulatorBuilder,
    };
}

/// What nearly every program needs.
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::{
        Context, DeviceBuffer, DeviceConstPtr, DeviceCopy, DevicePtr, DeviceSlice, LaunchConfig,
        Stream, TensorView, TensorViewMut, bf16, f16, kernel, kernels,
    };
}
