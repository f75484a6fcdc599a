//! Counts what each instruction does, for the profile.

use super::{Executor, Target};
use crate::isa::LANES;
use crate::machine::address::{FramePart, Space};
use crate::machine::instructions::{Op, Traffic};
use crate::machine::program::Instruction;
use crate::profile::Counts;
use crate::profile::traffic::{self, Touch};

/// One core's counts, and what its current instruction has touched.
#[derive(Default)]
pub(super) struct Tally {
    /// One for each instruction, or none unless the launch is profiled.
    pub(super) counts: Vec<Counts>,
    global: Vec<Touch>,
    shared: Vec<Touch>,
    local_bytes: u64,
}

impl Tally {
    pub(super) fn new(instructions: usize) -> Self {
        Self { counts: vec![Counts::default(); instructions], ..Self::default() }
    }

    #[inline]
    pub(super) fn is_on(&self) -> bool {
        !self.counts.is_empty()
    }

    #[cold]
    pub(super) fn touch(&mut self, target: &Target) {
        let touch = |address| Touch { lane: target.lane, address, size: target.size as u64 };
        match target.space {
            Space::Global => self.global.push(touch(target.address)),
            Space::Shared => self.shared.push(touch(target.offset as u64)),
            // A GPU passes the arguments of calls in registers.
            Space::Local if FramePart::of(target.address) == FramePart::Variables => {
                self.local_bytes += target.size as u64;
            }
            _ => {}
        }
    }

    fn count_traffic(&self, kind: Traffic, counts: &mut Counts) {
        let sectors = traffic::sectors(&self.global);
        counts.global_sectors += sectors.actual;
        counts.ideal_global_sectors += sectors.ideal;
        counts.local_bytes += self.local_bytes;
        if kind == Traffic::Atomic {
            counts.atomics += (self.global.len() + self.shared.len()) as u64;
            counts.atomic_conflicts +=
                traffic::repeats(&self.global) + traffic::repeats(&self.shared);
        }
        let Some(first) = self.shared.first() else { return };
        let lanes = traffic::lanes_per_pass(first.size);
        let group = match kind {
            Traffic::Bulk => return,
            Traffic::Fragment => LANES,
            Traffic::Load if traffic::is_paired(&self.shared) => LANES.min(2 * lanes),
            Traffic::Load | Traffic::Plain | Traffic::Atomic => lanes,
        };
        let wavefronts = traffic::wavefronts(&self.shared, group);
        counts.shared_wavefronts += wavefronts.actual;
        counts.bank_conflicts += wavefronts.actual - wavefronts.ideal;
    }
}

impl Executor<'_> {
    /// Counts the instruction that the current path has just executed.
    pub(super) fn tally(&mut self, instruction: &Instruction) {
        let tally = &mut self.core.tally;
        let mut counts = Counts::default();
        // Lanes that wait for the rest of their warp come back to such an instruction.
        let is_postponed = matches!(instruction.op, Op::Matrix(_)) && self.active != u32::MAX;
        if !instruction.is_helper && !is_postponed {
            counts.instructions = 1;
            counts.active_lanes = self.path.lanes.count_ones().into();
        }
        if let Some(kind) = instruction.op.traffic() {
            tally.count_traffic(kind, &mut counts);
        }
        tally.counts[self.path.pc as usize] += counts;
        tally.global.clear();
        tally.shared.clear();
        tally.local_bytes = 0;
    }
}
