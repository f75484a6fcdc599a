//! Sharing contexts, streams, events, modules and memory with other CUDA code.

mod handles;
mod memory;
mod work;

pub use work::ForeignWork;
