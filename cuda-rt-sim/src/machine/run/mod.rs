//! Runs a launch: `grid` hands each `cluster` of blocks to a core, `block` gives its warps turns,
//! and `warp` executes instructions for the lanes that are at the same place.
//!
//! A launch that is strict, profiled or looking for NaNs sends each instruction through `watch`, which
//! calls on `incident`, `undefined`, `loans` and `tally`.

mod access;
mod block;
mod cluster;
mod grid;
mod incident;
mod loans;
mod regions;
mod report;
mod runaway;
mod scratch;
mod spread;
mod tally;
mod undefined;
mod warp;
mod watch;

pub(super) use access::{CLUSTER_KEY, Target, Usage};
pub(super) use block::{Block, BlockState};
pub(super) use cluster::ClusterState;
pub(super) use grid::{Run, launch};
pub(super) use scratch::{Frame, Stack};
pub(super) use undefined::{Cause, Source, TRIALS, Undefined, vary};
pub(super) use warp::{Executor, Flow, Path, Warp};

/// What executing something gives.
pub(super) type Step<T = ()> = Result<T, Box<super::Failure>>;

/// The lanes in `mask`, from the lowest up.
#[inline]
pub(super) fn lanes(mut mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 32);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The coordinates of the item with this `index` in a grid or block of this `shape`.
pub(super) fn coordinates(index: u64, shape: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = shape.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}
