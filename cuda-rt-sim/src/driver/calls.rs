//! Counts driver calls, remembers those that failed, and injects failures.

use std::collections::{HashMap, VecDeque};

use cuda_rt_sys::driver::{CUDA_ERROR_NOT_READY, CUresult, DriverError};

const REMEMBERED_FAILURES: usize = 1024;

#[derive(Default)]
pub(crate) struct Calls {
    pub(crate) total: u64,
    pub(crate) by_function: HashMap<&'static str, u64>,
    pub(crate) failures: VecDeque<DriverError>,
    pub(crate) injected: Vec<(Trigger, CUresult)>,
}

/// Picks the call that an injected failure hits.
pub(crate) enum Trigger {
    /// The call that brings [`Calls::total`] to this.
    Total(u64),
    /// The next call of this function.
    Function(String),
}

impl Calls {
    /// Counts a call, and gives the failure injected into it, if any.
    pub(crate) fn begin(&mut self, function: &'static str) -> Option<CUresult> {
        self.total += 1;
        *self.by_function.entry(function).or_default() += 1;
        let hit = self.injected.iter().position(|(trigger, _)| match trigger {
            Trigger::Total(total) => *total == self.total,
            Trigger::Function(name) => name == function,
        })?;
        Some(self.injected.remove(hit).1)
    }

    pub(crate) fn failed(&mut self, function: &'static str, code: CUresult) {
        if code != CUDA_ERROR_NOT_READY {
            if self.failures.len() == REMEMBERED_FAILURES {
                self.failures.pop_front();
            }
            self.failures.push_back(DriverError::new(function, code));
        }
    }
}
