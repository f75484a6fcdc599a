//! A whole warp's access to one allocation or shared variable, checked at once.
//!
//! Nearly every load and store is of this kind. Whatever is not, faults included, takes the way
//! through `access`, lane by lane.

use std::ops::Range;

use super::regions::Window;
use super::{Executor, Step, Target, Usage, lanes};
use crate::isa::Register;
use crate::machine::address::{Space, slot_of};
use crate::machine::race::{Cell, Conflict, Strength, View};

/// Addresses that are all in bounds and aligned. Like a [`Target`], it must be used before the
/// executor reaches for other memory.
pub(in crate::machine) struct Spread<'r> {
    addresses: &'r Register,
    window: Window,
    size: usize,
    space: Space,
    /// What turns an address into its place in the block's shared memory.
    to_offset: u64,
    /// What turns an address into one of `space`.
    to_space: u64,
}

impl Spread<'_> {
    #[inline(always)]
    pub(in crate::machine) fn target(&self, lane: usize) -> Target {
        let address = self.addresses[lane];
        let size = self.size;
        let space = self.space;
        let pointer = self.window.pointer(address);
        let offset = self.offset(lane);
        Target { pointer, size, lane, space, address: address.wrapping_add(self.to_space), offset }
    }

    #[inline(always)]
    fn offset(&self, lane: usize) -> usize {
        self.addresses[lane].wrapping_add(self.to_offset) as usize
    }

    /// Those of the `active` lanes whose neighbours on both sides are active and have their address.
    #[inline(always)]
    fn inside_runs(&self, active: u32) -> u32 {
        let pairs = self.addresses.windows(2);
        let as_next = pairs.rfold(0, |set, pair| set << 1 | u32::from(pair[0] == pair[1]));
        let as_next = as_next & active & active >> 1;
        as_next & as_next << 1
    }

    /// Whether its writes must be passed to [`Executor::note_writes`].
    pub(in crate::machine) fn is_watched(&self) -> bool {
        self.space == Space::Shared
    }
}

impl Executor<'_> {
    /// Gives idle lanes the address of an active one, so that all 32 can be treated alike.
    #[inline(always)]
    pub(in crate::machine) fn reach_all<'r>(
        &mut self,
        (given, addresses): (Space, &'r mut Register),
        size: usize,
        usage: Usage,
    ) -> Option<Spread<'r>> {
        if self.run.is_watched {
            return None;
        }
        let first = addresses[self.first_lane()];
        let (space, address) = given.resolve(first);
        let to_space = address.wrapping_sub(first);
        let (window, to_offset) = match space {
            Space::Global => (self.core.regions.find(self.run, address)?, 0),
            Space::Shared => {
                let slot = slot_of(address).0;
                let area = self.run.shared.get(slot)?;
                let base = self.run.program.shared[slot].address.wrapping_sub(to_space);
                let offset = self.block.rank * self.run.shared_bytes + area.start;
                let start = self.cluster.shared.pointer(offset);
                let window = Window { base, len: area.len as u64, start, writable: true };
                (window, (offset as u64).wrapping_sub(base))
            }
            _ => return None,
        };
        lanes(!self.active).for_each(|lane| addresses[lane] = first);
        (window.holds_all(addresses, size) && (window.writable || usage == Usage::Read))
            .then_some(Spread { addresses, window, size, space, to_offset, to_space })
    }

    /// Checks the active lanes' reads, of the `bytes` at each address, for races.
    #[inline(always)]
    pub(in crate::machine) fn note_reads(
        &mut self,
        spread: &Spread<'_>,
        bytes: Range<usize>,
    ) -> Step {
        if !spread.is_watched() {
            return Ok(());
        }
        let pc = self.path.pc;
        // A location remembers two readers, so the ends of a run of lanes stand for all of it.
        let readers = self.active & !spread.inside_runs(self.active);
        self.note_all(
            spread,
            readers,
            bytes,
            Usage::Read,
            #[inline(always)]
            |cell, view, _| cell.read(view, pc, Strength::Plain),
        )
    }

    /// Checks the active lanes' writes for races. The lanes in `changed` wrote a new value.
    #[inline(always)]
    pub(in crate::machine) fn note_writes(&mut self, spread: &Spread<'_>, changed: u32) -> Step {
        if !spread.is_watched() {
            return Ok(());
        }
        let pc = self.path.pc;
        self.note_all(
            spread,
            self.active,
            0..spread.size,
            Usage::Write,
            #[inline(always)]
            |cell, view, lane| cell.write(view, pc, Strength::Plain, changed >> lane & 1 == 0),
        )
    }

    #[inline(always)]
    fn note_all(
        &mut self,
        spread: &Spread<'_>,
        members: u32,
        bytes: Range<usize>,
        usage: Usage,
        visit: impl Fn(&mut Cell, &View<'_>, usize) -> Result<(), Conflict>,
    ) -> Step {
        let shift = self.run.shared_shift;
        let first_thread = self.thread(0);
        let shadow = &mut self.cluster.shadow[..];
        let units = bytes.len() >> shift;
        let warp_view = self.block.order.view(first_thread, true);
        for lane in lanes(members) {
            let view = warp_view.of_lane(lane);
            for cell in &mut shadow[(spread.offset(lane) + bytes.start) >> shift..][..units] {
                if let Err(conflict) = visit(cell, &view, lane) {
                    return Err(self.race(&spread.target(lane), usage, &conflict));
                }
            }
        }
        Ok(())
    }
}
