//! C types and function tables of NVIDIA's libraries, and finding and loading them.

pub mod driver;

pub mod nccl;

pub mod nvrtc;

pub mod nvtx;
