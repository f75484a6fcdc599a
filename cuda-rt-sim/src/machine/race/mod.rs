//! Finds accesses that conflict with no synchronisation between them.
//!
//! Every access is stamped with its thread and a logical time, which advances at each
//! synchronisation. [`Order`] knows, for each thread of a block, up to what time it has been
//! synchronised with each other thread. [`Cell`] remembers the last accesses to a unit of memory.
//! Where either must forget something, it errs towards silence.

mod clock;
mod in_flight;
mod order;
mod shadow;

pub(super) use in_flight::{CHUNK_BYTES, InFlight};
pub(super) use order::{Order, Releases, Time, View, ended};
pub(super) use shadow::{Cell, Conflict, GlobalShadow, Strength, unit_shift};

/// A thread of the grid: the low 22 bits of its block's index, then 10 bits for its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct ThreadId(u32);

impl ThreadId {
    pub(super) fn new(block: u64, thread: usize) -> Self {
        Self((block as u32) << 10 | thread as u32)
    }

    pub(super) fn block(self) -> u32 {
        self.0 >> 10
    }

    /// Its index in its block.
    pub(super) fn thread(self) -> usize {
        (self.0 % 1024) as usize
    }

    /// Its warp, among all of the grid.
    fn warp(self) -> u32 {
        self.0 >> 5
    }
}
