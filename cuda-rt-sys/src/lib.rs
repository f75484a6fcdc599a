//! C types and function tables of NVIDIA's libraries, and finding and loading them.
//!
//! This crate is a part of `cuda-rt`, and only what that crate exports is a stable interface.

pub mod driver;

pub mod nccl;

pub mod nvrtc;

pub mod nvtx;

mod stack;

pub use stack::on_large_stack;
