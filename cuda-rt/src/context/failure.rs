//! What an error says about the context that it happened in.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt::Display;

use cuda_rt_sys::driver::DriverError;

use super::Context;
use crate::error::Error;

impl Context {
    /// Explains a failed driver call. No ordering lock may be held.
    #[cold]
    pub(crate) fn failure(&self, doing: &dyn Display, cause: DriverError) -> Error {
        self.add_circumstances(Error::driver(&self.raw_context().driver, doing, cause))
    }

    /// Adds what the driver knows and, for a ruined context, what may have ruined it.
    #[cold]
    pub(crate) fn add_circumstances(&self, mut error: Error) -> Error {
        let raw_context = self.raw_context();
        let report = raw_context.driver.last_fault(raw_context.raw);
        if error.context_is_usable() {
            return match report {
                Some(report) => error.note(report),
                None => error,
            };
        }
        let kernels = self.kernels_in_flight().join(", ");
        if let Some(cause) = self.reaper().unreported() {
            error = error.with_likely_cause(&cause);
        }
        if let Some(report) = report {
            error = error.note(report);
        }
        if !kernels.is_empty() {
            error = error.note(format_args!("Kernels in flight: {kernels}."));
        }
        error = error.note(
            "The context is ruined, with all others of its device: every later call on them fails \
             too, and only a new process recovers.",
        );
        if !self.debugging().is_synchronous() {
            error = error.note("To find the launch at fault, run with CUDA_RT_SYNCHRONOUS=1.");
        }
        match Backtrace::capture() {
            trace if trace.status() == BacktraceStatus::Captured => error.note(trace),
            _ => error,
        }
    }

    fn kernels_in_flight(&self) -> Vec<String> {
        let mut kernels = Vec::new();
        for timeline in self.reaper().timelines() {
            let state = timeline.lock();
            let unfinished = state.launched.iter().filter(|(_, n)| !timeline.has_finished(*n));
            kernels.extend(unfinished.map(|(kernel, _)| format!("`{}`", kernel.text())));
        }
        kernels.sort();
        kernels.dedup();
        kernels
    }
}
