//! GPT-2 at batch 1, in safe Rust and checked kernels.
//!
//! Read `kernels.rs`, `vectors.cuh` and `generator.rs` first: they are the model. `config.rs`,
//! `weights.rs`, `files.rs` and `hub.rs` load it, and `random.rs` makes one up for the tests and
//! the benchmark.

#![forbid(unsafe_code)]

mod config;
mod files;
mod generator;
#[cfg(feature = "hub")]
mod hub;
mod kernels;
mod random;
#[cfg(test)]
mod tests;
mod weights;

pub use config::Config;
pub use files::Files;
pub use generator::{Generator, Sampling};
pub use random::write_random_model;
pub use weights::Weights;
