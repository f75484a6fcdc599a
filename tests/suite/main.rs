//! The test suite. It runs on the device that `CUDA_RT_DEVICE` selects.

mod buffers;
mod graphs;
mod launch;
mod model;
mod ordering;
mod support;
mod deployment;
mod language;
