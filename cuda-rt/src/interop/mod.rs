//! Working with other libraries.
//!
//! Any CUDA code can share contexts, streams and memory with this crate: `as_raw` lends a handle,
//! the `adopt_` methods take one with an [`Ownership`], and [`ForeignWork`] orders that code's work
//! on our buffers.
//!
//! Each bridge to one library is a Cargo feature, and none is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `cudarc` | the module `cudarc` |
//! | `dlpack`, `pyo3` | the module `dlpack`, and its Python side |
//! | `nccl` | the module `nccl` |
//! | `nvtx` | the module `nvtx`, and `Stream::set_name` |
//! | `ndarray` | `Stream::upload_ndarray`, `Stream::download_ndarray` and their twins for existing memory and tensor views |
//! | `num-complex` | `DeviceCopy` for `Complex<f32>` and `Complex<f64>` |

#[cfg(feature = "cudarc")]
pub mod cudarc;
#[cfg(feature = "dlpack")]
pub mod dlpack;
#[cfg(feature = "nccl")]
pub mod nccl;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "num-complex")]
mod num_complex;
#[cfg(feature = "nvtx")]
pub mod nvtx;

pub use crate::foreign::ForeignWork;
pub use crate::ownership::Ownership;
