//! Algorithms over whole buffers of a GPU, each a safe call that is ordered like any other work.
//!
//! ```
//! use cuda_rt::prelude::*;
//! use cuda_rt_algorithms::{Operator, Predicate, inclusive_scan, select, sort};
//!
//! let stream = Context::auto()?.new_stream()?;
//! let x = stream.upload(&[3, -1, 4, 1])?;
//! let mut positive = select(&stream, &x, &Predicate::new("x > 0"))?;
//! sort(&stream, &mut positive)?;
//! let sums = inclusive_scan(&stream, &positive, &Operator::sum())?;
//! assert_eq!(stream.download(&sums)?, [1, 4, 8]);
//! # Ok::<(), cuda_rt::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | combine | [`reduce()`], [`inclusive_scan`], [`exclusive_scan`], [`Segments`], [`Operator`] |
//! | sort | [`sort()`], [`sort_by_key`], [`argsort`], [`Order`] |
//! | pick | [`select()`], [`partition`], [`unique`], [`Predicate`], [`top_k()`], [`arg_min`], [`arg_max`] |
//! | count | [`histogram()`] |
//! | draw | [`Random`] |
//! | multiply matrices | [`matmul()`] |
//! | ship without NVRTC | [`handles`] |
//!
//! A call that ends in `_into` writes to buffers of yours. Those, the sorts and the fills never wait for
//! the device, so a graph can hold them.
//!
//! Each module launches its kernels from `kernels/`, and gives them their sizes as defines.

#![warn(missing_debug_implementations)]

mod expression;
pub mod handles;
mod histogram;
mod matmul;
mod number;
mod operator;
mod random;
mod reduce;
mod refusal;
mod rows;
mod scan;
mod scratch;
mod segments;
mod select;
mod sort;
mod tiling;
mod top_k;

pub use histogram::{histogram, histogram_into};
pub use matmul::{Factor, ProductOf, matmul, matmul_into};
pub use number::{Float, Integer, Number};
pub use operator::Operator;
pub use random::Random;
pub use reduce::{arg_max, arg_max_into, arg_min, arg_min_into, reduce, reduce_into};
pub use scan::{exclusive_scan, exclusive_scan_into, inclusive_scan, inclusive_scan_into};
pub use segments::Segments;
pub use select::{Predicate, partition, partition_into, select, select_into, unique, unique_into};
pub use sort::{Order, argsort, sort, sort_by_key};
pub use top_k::{top_k, top_k_into};
