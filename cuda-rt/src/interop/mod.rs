//! Working with other libraries. Each part is a Cargo feature, and none is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `cudarc` | the module `cudarc` |
//! | `dlpack`, `pyo3` | the module `dlpack`, and its Python side |
//! | `nccl` | the module `nccl` |
//! | `nvtx` | the module `nvtx`, and `Stream::set_name` |
//! | `ndarray` | `Stream::upload_ndarray`, `Stream::download_ndarray` and their `_into` twins |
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
