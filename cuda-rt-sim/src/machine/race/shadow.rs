//! The recent accesses to each unit of memory.

use std::collections::HashMap;

use super::ThreadId;
use super::order::View;

/// The base-2 logarithm of the unit in which to track accesses whose sizes, or-ed, are `sizes`.
pub(in crate::machine) fn unit_shift(sizes: usize) -> u32 {
    (sizes | 16).trailing_zeros()
}

/// What an access may overlap with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::machine) enum Strength {
    #[default]
    Plain,
    /// Atomic or volatile: it races only with plain accesses.
    Strong,
    /// A compare-and-swap. Loops of these start from a plain read, which is only a guess.
    Swap,
}

/// A past access. Time 0 is none.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::machine) struct Access {
    time: u64,
    pub(in crate::machine) thread: ThreadId,
    /// Its instruction's position, then two bits for its strength.
    site: u32,
}

/// In place of a strength: a plain write that an atomic one has followed, now kept with the reads.
/// Other threads' atomics must be ordered after it too.
const DISPLACED: u32 = 3;

impl Access {
    fn new(view: &View<'_>, pc: u32, strength: Strength) -> Self {
        Self { time: view.now, thread: view.thread, site: pc << 2 | strength as u32 }
    }

    pub(in crate::machine) fn pc(&self) -> u32 {
        self.site >> 2
    }

    fn is(&self, strength: Strength) -> bool {
        self.site % 4 == strength as u32
    }

    #[inline(always)]
    fn precedes(&self, view: &View<'_>) -> bool {
        view.follows(self.thread, self.time)
    }

    fn tolerates(&self, strength: Strength) -> bool {
        strength != Strength::Plain && (self.is(Strength::Strong) || self.is(Strength::Swap))
    }

    fn is_displaced(&self) -> bool {
        self.site % 4 == DISPLACED
    }
}

/// The earlier half of a race.
pub(in crate::machine) struct Conflict {
    pub(in crate::machine) access: Access,
    pub(in crate::machine) wrote: bool,
}

/// The history of one unit.
#[derive(Clone, Copy, Default)]
pub(in crate::machine) struct Cell {
    write: Access,
    /// Two that are not ordered with each other, from different warps if there are such.
    reads: [Access; 2],
    /// Who else wrote the same value as `write`: lanes of its warp, and other warps. They may
    /// read it without waiting.
    equal_lanes: u32,
    equal_warps: u32,
}

fn lane_bit(thread: ThreadId) -> u32 {
    1 << (thread.0 % 32)
}

fn warp_bit(thread: ThreadId) -> u32 {
    1 << (thread.warp() % 32)
}

impl Cell {
    #[inline(always)]
    pub(in crate::machine) fn read(
        &mut self,
        view: &View<'_>,
        pc: u32,
        strength: Strength,
    ) -> Result<(), Conflict> {
        if !self.write.precedes(view)
            && !self.write.tolerates(strength)
            && !self.write.is(Strength::Swap)
            && !self.wrote_the_same(view.thread)
        {
            return Err(Conflict { access: self.write, wrote: true });
        }
        let [first, second] = &mut self.reads;
        if first.precedes(view) {
            *first = Access::new(view, pc, strength);
        } else if view.thread.warp() != first.thread.warp() || second.precedes(view) {
            *second = Access::new(view, pc, strength);
        }
        Ok(())
    }

    /// Records a write, which is `unchanged` if memory already holds its value.
    #[inline(always)]
    pub(in crate::machine) fn write(
        &mut self,
        view: &View<'_>,
        pc: u32,
        strength: Strength,
        unchanged: bool,
    ) -> Result<(), Conflict> {
        let last = self.write;
        let ordered = self.write.precedes(view);
        if !ordered && unchanged {
            if last.thread.warp() == view.thread.warp() {
                self.equal_lanes |= lane_bit(last.thread);
            } else {
                self.equal_lanes = 0;
                self.equal_warps |= warp_bit(last.thread);
            }
        } else {
            if !ordered && !last.tolerates(strength) {
                return Err(Conflict { access: last, wrote: true });
            }
            let races = |read: &&Access| !read.precedes(view) && !read.tolerates(strength);
            let matters = |read: &&Access| strength != Strength::Swap || read.is_displaced();
            if let Some(&access) = self.reads.iter().filter(matters).find(races) {
                return Err(Conflict { access, wrote: access.is_displaced() });
            }
            if strength != Strength::Plain && last.is(Strength::Plain) {
                self.reads[1] = Access { site: last.site | DISPLACED, ..last };
            }
            self.equal_lanes = 0;
            self.equal_warps = 0;
        }
        self.write = Access::new(view, pc, strength);
        Ok(())
    }

    /// Records a write that was checked when it began.
    pub(in crate::machine) fn overwrite(&mut self, view: &View<'_>, pc: u32) {
        *self = Self { write: Access::new(view, pc, Strength::Plain), ..Self::default() };
    }

    /// Requires that the last write came before, whatever its strength and value.
    pub(in crate::machine) fn update(&self, view: &View<'_>) -> Result<(), Conflict> {
        if self.write.precedes(view) {
            return Ok(());
        }
        Err(Conflict { access: self.write, wrote: true })
    }

    fn wrote_the_same(&self, thread: ThreadId) -> bool {
        (thread.warp() == self.write.thread.warp() && self.equal_lanes & lane_bit(thread) != 0)
            || self.equal_warps & warp_bit(thread) != 0
    }
}

const CELLS_PER_PAGE: u64 = 256;

/// Cells for the parts of global memory that a launch touches.
#[derive(Default)]
pub(in crate::machine) struct GlobalShadow(HashMap<u64, Box<[Cell]>>);

impl GlobalShadow {
    /// The cells of `count` units, which is a power of two that divides `first`.
    pub(in crate::machine) fn cells(&mut self, first: u64, count: usize) -> &mut [Cell] {
        let fresh = || vec![Cell::default(); CELLS_PER_PAGE as usize].into();
        let page = self.0.entry(first / CELLS_PER_PAGE).or_insert_with(fresh);
        &mut page[(first % CELLS_PER_PAGE) as usize..][..count]
    }
}
