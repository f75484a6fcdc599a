//! Finding out what the runtime does: a hook on driver calls, and counts of what is alive.
//!
//! See also [`Context::set_synchronous`], which blames the launch at fault, and the `log` feature.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::{CUevent, CUresult, Hook, set_hook};
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::host_function::as_host_function;
use crate::order::Stamp;
use crate::sync::lock;
use crate::trace::{is_tracing, trace};
use crate::{Context, Stream};

const SYNCHRONOUS_VARIABLE: &str = "CUDA_RT_SYNCHRONOUS";
/// Has every kernel that is compiled from source guarded.
pub(crate) const CHECK_VARIABLE: &str = "CUDA_RT_CHECK";

/// Whether the environment variable with this name turns something on.
pub(crate) fn is_switched_on(variable: &str) -> bool {
    switch(variable).unwrap_or(false)
}

/// Whether the environment variable with this name says on or off. `None` if it is unset or blank.
pub(crate) fn switch(variable: &str) -> Option<bool> {
    let setting = std::env::var_os(variable)?.to_string_lossy().trim().to_ascii_lowercase();
    (!setting.is_empty()).then(|| !["0", "false", "no", "off"].contains(&&*setting))
}

/// Calls `hook` with the name and status of every driver call of this process, on the calling
/// thread, as the call returns. It replaces any earlier hook.
///
/// The runtime may hold locks meanwhile, so the hook must not call it. A panic in it is caught.
///
/// ```
/// cuda_rt::debug::set_driver_hook(|function, status| eprintln!("{function} returned {status}"));
/// cuda_rt::Context::auto()?.synchronize()?;
/// cuda_rt::debug::remove_driver_hook();
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub fn set_driver_hook(hook: impl Fn(&'static str, CUresult) + Send + Sync + 'static) {
    let contained: Hook =
        Arc::new(move |function, status| drop(as_host_function(|| hook(function, status))));
    set_hook(Some(contained));
}

/// Removes the hook that [`set_driver_hook`] set.
pub fn remove_driver_hook() {
    set_hook(None);
}

/// A context's share of the debugging state.
pub(crate) struct Debugging {
    synchronous: AtomicBool,
    pub(crate) streams: AtomicUsize,
    pub(crate) events: AtomicUsize,
    /// The point that each live event from `record` stands for, outside captures.
    pub(crate) recorded: Mutex<FxHashMap<CUevent, Stamp>>,
}

impl Debugging {
    #[inline]
    pub(crate) fn is_synchronous(&self) -> bool {
        self.synchronous.load(Ordering::Relaxed)
    }

    pub(crate) fn from_environment() -> Self {
        Self {
            synchronous: is_switched_on(SYNCHRONOUS_VARIABLE).into(),
            streams: 0.into(),
            events: 0.into(),
            recorded: Mutex::default(),
        }
    }
}

/// What a context has at one moment, for finding leaks. See [`Context::census`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// The streams that have not been dropped.
    pub streams: usize,
    /// The events that have not been dropped.
    pub events: usize,
    /// Those of them that come from [`Stream::record`] or [`Stream::record_timed`], and that no wait
    /// or poll has shown to be reached yet.
    pub unfinished_events: usize,
    /// The modules, graphs and the like that were dropped, and wait for work that uses them.
    pub pending_releases: usize,
}

impl Context {
    /// Makes each launch, copy and fill wait until it is done, so that the call which caused a
    /// fault or a bad index is the one that returns it. Captured work is left alone.
    ///
    /// `CUDA_RT_SYNCHRONOUS=1` turns this on for every context.
    pub fn set_synchronous(&self, synchronous: bool) {
        self.debugging().synchronous.store(synchronous, Ordering::Relaxed);
    }

    /// Counts what is alive in this context.
    pub fn census(&self) -> Census {
        self.collect();
        let is_unfinished = |stamp: &&Stamp| !stamp.timeline.has_finished(stamp.number);
        let unfinished_events =
            lock(&self.debugging().recorded).values().filter(is_unfinished).count();
        Census {
            unfinished_events,
            streams: self.debugging().streams.load(Ordering::Relaxed),
            events: self.debugging().events.load(Ordering::Relaxed),
            pending_releases: self.reaper().pending_releases(),
        }
    }
}

impl Stream {
    /// Whether [`Stream::observe`] has anything to do.
    #[inline]
    pub(crate) fn is_observed(&self) -> bool {
        is_tracing() || self.context().debugging().is_synchronous()
    }

    /// Logs an operation that was just enqueued. In synchronous mode it waits for it, and gives the
    /// number of the last finished one. `doing` completes the words "could not".
    #[cold]
    pub(crate) fn observe(&self, doing: &dyn Display) -> Result<Option<u64>> {
        let captured = if self.is_capturing() { " (captured)" } else { "" };
        trace(format_args!("stream {}{captured}: {doing}", self.timeline().id));
        if self.is_capturing() || !self.context().debugging().is_synchronous() {
            return Ok(None);
        }
        self.finish(&doing.to_string()).map(Some)
    }

    /// Like [`Stream::observe`], for an operation that runs kernels.
    #[cold]
    pub(crate) fn observe_kernels(&self, doing: &dyn Display) -> Result<()> {
        self.observe(doing)?.map_or(Ok(()), |number| self.timeline().report(number))
    }
}
