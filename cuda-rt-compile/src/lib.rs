//! Turns CUDA C++ source into a loadable image, with no GPU involved.
//!
//! This crate is a part of `cuda-rt`, and only what that crate exports is a stable interface.
//!
//! Each module uses only those above it:
//!
//! - [`source`] reads users' C++. It and the next two need no NVRTC, and so no feature `nvrtc`.
//! - [`file`](mod@file) replaces files whole.
//! - [`elementwise`] has the constants of that form.
//! - [`description`] is what Rust declares of a kernel.
//! - `engine` compiles programs with NVRTC, and caches them.
//! - `reflect` reads what C++ declares from the compiler's output.
//! - `bundle` keeps compiled kernels for machines without NVRTC.
//! - [`signature`] makes a program of a description, and proves the two alike.

#[cfg(feature = "nvrtc")]
pub mod bind;
#[cfg(feature = "nvrtc")]
mod bundle;
#[cfg(feature = "nvrtc")]
pub mod description;
pub mod elementwise;
#[cfg(feature = "nvrtc")]
mod engine;
pub mod file;
#[cfg(feature = "nvrtc")]
mod reflect;
#[cfg(feature = "nvrtc")]
pub mod signature;
pub mod source;

#[cfg(feature = "nvrtc")]
pub use {bundle::*, engine::*};
