//! Each call against the host, on seeded data, at sizes around the boundaries of packs, warps and tiles.
//!
//! Without a GPU they run on the simulator, in its strict mode.

mod combining;
mod counting;
mod large;
mod matmul;
mod picking;
mod random;
mod sorting;
mod support;
mod using;
