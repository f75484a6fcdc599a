//! Write CUDA kernels inside Rust functions, and launch them through a safe runtime.

mod types;

pub use types::*;
