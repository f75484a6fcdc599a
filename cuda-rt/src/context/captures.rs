//! Keeps calls that cover a whole context apart from graph captures, which they would invalidate.

use std::sync::{Mutex, PoisonError, RwLock};

use crate::sync::lock;

/// A context's open captures, and what waits for there to be none.
#[derive(Default)]
pub(crate) struct Captures {
    /// Read for as long as such a call lasts, so that no capture starts meanwhile.
    open: RwLock<usize>,
    deferred: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl Captures {
    /// Counts a capture as open until the result is dropped.
    pub(crate) fn begin(&self) -> OpenCapture<'_> {
        *self.open.write().unwrap_or_else(PoisonError::into_inner) += 1;
        OpenCapture(self)
    }

    /// Makes a driver call, unless a capture is open. `call` must not come back here.
    pub(crate) fn unless_open<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        (*open == 0).then(call)
    }

    /// Runs `job` when the last open capture ends, or now if there is none.
    #[cfg(feature = "dlpack")]
    pub(crate) fn afterwards(&self, job: impl FnOnce() + Send + 'static) {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        if *open > 0 {
            return lock(&self.deferred).push(Box::new(job));
        }
        drop(open);
        job();
    }
}

/// See [`Captures::begin`].
pub(crate) struct OpenCapture<'a>(&'a Captures);

impl Drop for OpenCapture<'_> {
    fn drop(&mut self) {
        let mut open = self.0.open.write().unwrap_or_else(PoisonError::into_inner);
        *open -= 1;
        if *open == 0 {
            let jobs = std::mem::take(&mut *lock(&self.0.deferred));
            drop(open);
            jobs.into_iter().for_each(|job| job());
        }
    }
}
