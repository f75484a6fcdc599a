//! What in a profile is waste, and what is usually done about it.

use std::cmp::Reverse;

use super::{Counts, KernelProfile, LineProfile};
use crate::isa::LANES;

/// One way in which a line wastes work.
pub(super) struct Finding<'a> {
    pub(super) line: &'a LineProfile,
    pub(super) kind: Waste,
    /// The sectors, passes or instructions that could be saved. It only ranks findings.
    pub(super) amount: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waste {
    Sectors,
    Banks,
    Atomics,
    Local,
    IdleLanes,
}

impl Waste {
    const ALL: [Self; 5] =
        [Self::Sectors, Self::Banks, Self::Atomics, Self::Local, Self::IdleLanes];

    /// How much of it there is. A little, as at the edges of an array, counts as none.
    pub(super) fn amount(self, counts: &Counts) -> u64 {
        const SECTOR_BYTES: u64 = 32;
        let lanes = LANES as u64;
        let (wasted, of) = match self {
            Self::Sectors => {
                (counts.global_sectors - counts.ideal_global_sectors, counts.global_sectors)
            }
            Self::Banks => (counts.bank_conflicts, counts.shared_wavefronts),
            Self::Atomics => (counts.atomic_conflicts, counts.atomics),
            Self::Local => return counts.local_bytes.div_ceil(SECTOR_BYTES),
            Self::IdleLanes => {
                (counts.instructions - counts.active_lanes.div_ceil(lanes), counts.instructions)
            }
        };
        if wasted * 4 > of { wasted } else { 0 }
    }
}

impl Finding<'_> {
    pub(super) fn problem(&self) -> String {
        let line = self.line;
        match self.kind {
            Waste::Sectors => format!(
                "{} global sectors where {} would do",
                line.global_sectors, line.ideal_global_sectors
            ),
            Waste::Banks => format!(
                "{} bank conflicts in {} passes of shared memory",
                line.bank_conflicts, line.shared_wavefronts
            ),
            Waste::Atomics => format!(
                "{} of {} atomics share an address with another lane",
                line.atomic_conflicts, line.atomics
            ),
            Waste::Local => format!("{} bytes of local memory traffic", line.local_bytes),
            Waste::IdleLanes => format!(
                "{:.1} of 32 lanes active in {} instructions",
                line.lanes_per_instruction(),
                line.instructions
            ),
        }
    }

    pub(super) fn remedy(&self) -> &'static str {
        match self.kind {
            Waste::Sectors => {
                "Let neighbouring threads access neighbouring addresses, or go through shared memory."
            }
            Waste::Banks => "Pad each row by one element, or swizzle the index.",
            Waste::Atomics => "Combine the values within the warp or the block first.",
            Waste::Local => {
                "Index the array with constants, in unrolled loops, to keep it in registers."
            }
            Waste::IdleLanes => {
                "Let the threads of a warp take the same branch, and fill whole warps."
            }
        }
    }
}

impl KernelProfile {
    /// The worst comes first.
    pub(super) fn findings(&self) -> Vec<Finding<'_>> {
        // One thread's epilogue is idle lanes too, but nothing to improve.
        let negligible = self.total().instructions / 50;
        let mut findings = Vec::new();
        for line in &self.lines {
            for kind in Waste::ALL {
                let amount = kind.amount(line);
                if amount > if kind == Waste::IdleLanes { negligible } else { 0 } {
                    findings.push(Finding { line, kind, amount });
                }
            }
        }
        findings.sort_by_key(|finding| Reverse(finding.amount));
        findings
    }

    /// `2 launches, 32 registers, ...`
    pub(super) fn summary(&self) -> String {
        let total = self.total();
        let launches = self.launches;
        let mut parts = vec![format!("{launches} launch{}", if launches == 1 { "" } else { "es" })];
        parts.push(format!("{} instructions", total.instructions));
        parts.push(format!("{:.1} lanes active", total.lanes_per_instruction()));
        parts.extend(self.registers.map(|registers| format!("{registers} registers")));
        parts.extend(self.spill_bytes.map(|bytes| format!("{bytes} bytes of spills")));
        parts.push(format!("{:.0}% occupancy", 100.0 * self.occupancy));
        parts.join(", ")
    }

    /// What to do about the kernel as a whole.
    pub(super) fn advice(&self) -> impl Iterator<Item = &'static str> {
        let spills = "Registers spill: keep fewer values live, or relax `__launch_bounds__`.";
        let occupancy = "Occupancy is low: check the block's size, registers and shared memory.";
        [(self.spill_bytes > Some(0), spills), (self.occupancy < 0.25, occupancy)]
            .into_iter()
            .filter_map(|(applies, advice)| applies.then_some(advice))
    }
}
