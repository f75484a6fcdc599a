//! Counts what each instruction does, for the profile.

use super::Executor;
use crate::isa::LANES;
use crate::machine::address::{FramePart, Space};
use crate::machine::instructions::{Op, Traffic};
use crate::machine::program::Instruction;
use crate::profile::Counts;
use crate::profile::traffic::{self, Touch};

impl Executor<'_> {
    /// Counts the instruction that the current path has just executed.
    pub(super) fn tally(&mut self, instruction: &Instruction) {
        let kind = instruction.op.traffic();
        let mut counts = kind.map(|kind| self.count_traffic(kind)).unwrap_or_default();
        // Lanes that wait for the rest of their warp come back to such an instruction.
        let is_postponed =
            matches!(instruction.op, Op::Matrix(_) | Op::Wgmma(_)) && self.active != u32::MAX;
        if !instruction.is_helper && !is_postponed {
            counts.instructions = 1;
            counts.active_lanes = self.path.lanes.count_ones().into();
        }
        self.core.counts[self.path.pc as usize] += counts;
    }

    fn count_traffic(&self, kind: Traffic) -> Counts {
        let mut counts = Counts::default();
        let mut global = Vec::new();
        let mut shared = Vec::new();
        for (target, _) in &self.core.touched {
            let touch = |address| Touch { lane: target.lane, address, size: target.size as u64 };
            match target.space {
                Space::Global => global.push(touch(target.address)),
                Space::Shared => shared.push(touch(target.offset as u64)),
                // A GPU passes the arguments of calls in registers.
                Space::Local if FramePart::of(target.address) == FramePart::Variables => {
                    counts.local_bytes += target.size as u64;
                }
                _ => {}
            }
        }
        let sectors = traffic::sectors(&global);
        counts.global_sectors = sectors.actual;
        counts.ideal_global_sectors = sectors.ideal;
        if kind == Traffic::Atomic {
            counts.atomics = (global.len() + shared.len()) as u64;
            counts.atomic_conflicts = traffic::repeats(&global) + traffic::repeats(&shared);
        }
        let Some(first) = shared.first() else { return counts };
        let lanes = traffic::lanes_per_pass(first.size);
        let group = match kind {
            Traffic::Bulk => return counts,
            Traffic::Fragment => LANES,
            Traffic::Load if traffic::is_paired(&shared) => LANES.min(2 * lanes),
            Traffic::Load | Traffic::Plain | Traffic::Atomic => lanes,
        };
        let wavefronts = traffic::wavefronts(&shared, group);
        counts.shared_wavefronts = wavefronts.actual;
        counts.bank_conflicts = wavefronts.actual - wavefronts.ideal;
        counts
    }
}
