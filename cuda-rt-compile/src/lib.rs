//! Turns CUDA C++ source into a loadable image, with no GPU involved.
//!
//! This crate is a part of `cuda-rt`, and only what that crate exports is a stable interface.
//!
//! [`source`] reads users' files, [`signature`] makes a program of a kernel's description and
//! proves the two alike, and `engine` compiles programs with NVRTC, caches them and bundles them.
//! Whatever needs NVRTC is behind the default feature `nvrtc`, which the macros do without.

#[cfg(feature = "nvrtc")]
mod engine;
#[cfg(feature = "nvrtc")]
pub mod signature;
pub mod source;

#[cfg(feature = "nvrtc")]
pub use engine::*;
