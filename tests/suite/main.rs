//! The test suite. It runs on the device that `CUDA_RT_DEVICE` selects.

mod acceptance;
mod api;
mod buffers;
mod deployment;
mod differential;
mod failing_calls;
mod graphs;
mod incidents;
mod language;
mod launch;
mod macros;
mod memory;
mod model;
mod module_cache;
mod ordering;
mod platforms;
mod released;
mod runtime;
mod simulator;
mod soundness;
mod start_up;
mod stress;
mod support;
mod sweep;
mod textures;
mod tuning;
