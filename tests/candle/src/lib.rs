//! Somebody else's kernel library, bound as it was published: `cargo test -p cuda-rt-candle-tests`.
//!
//! `bindings` declares its kernels, `compiles` compiles each file, and `results` compares what the
//! kernels compute with the host.

#![cfg(test)]

mod bindings;
mod compiles;
mod results;
