//! Keeps a watched launch from blaming the user for the report of a bad index, or for what follows it.
//!
//! A thread that reports ends. So it misses its barriers, and leaves unwritten what other threads,
//! later launches and downloads go on to read. The runtime tells of the bad index before any of that
//! reaches the host. A fault would bury that error, and ruin a context that a GPU keeps working.

use std::sync::atomic::Ordering::Relaxed;

use super::{Executor, Run, Usage};
use crate::machine::address::Space;

impl Run<'_> {
    pub(super) fn had_incident(&self) -> bool {
        self.had_incident.load(Relaxed)
    }

    /// Whether the races and barriers that only strict mode minds are still faults.
    #[inline(always)]
    pub(in crate::machine) fn is_judged_strictly(&self) -> bool {
        self.launch.settings.strict && !self.had_incident()
    }

    /// Has all that the launch might have written count as written, if it had an incident.
    pub(super) fn excuse_outputs(&self) {
        if !self.had_incident() {
            return;
        }
        for loan in self.launch.lending.loans.iter().filter(|loan| loan.writable) {
            self.memory.mark_written(loan.address, loan.bytes);
        }
        for region in self.other_words().filter_map(|word| self.memory.find(word)) {
            region.mark_written(region.extent.base, region.extent.len);
        }
    }
}

impl Executor<'_> {
    /// Takes the current instruction's accesses to the record from those that are checked and
    /// counted. Loops that wait read it, and only a thread that reports writes it.
    pub(super) fn set_aside_reports(&mut self) {
        let run = self.run;
        self.core.touched.retain(|(target, usage)| {
            let in_record = target.space == Space::Global
                && run.launch.lending.record.contains(&target.address);
            if in_record && *usage != Usage::Read {
                run.had_incident.store(true, Relaxed);
            }
            !in_record
        });
    }
}
