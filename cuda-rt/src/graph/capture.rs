//! Recording work into a driver graph.
//!
//! A capture runs on streams of its own, in the driver's relaxed mode. So no stream that others use
//! is ever in capture mode, and allocations, loads and drops elsewhere cannot invalidate it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::Result;
use crate::order::{Access, Capture, Label, Ledger, Resource};
use crate::raw::{Owned, out};
use crate::stream::{AllocationTable, Recording};
use crate::sync::lock;
use crate::{Context, Stream};

/// What recorded work uses.
#[derive(Default)]
pub(super) struct Footprint {
    /// Each resource once.
    pub(super) resources: Vec<(Arc<Resource>, Access)>,
    pub(super) kernels: FxHashSet<Label>,
    /// Those that its kernels read, which each replay brings up to date first.
    pub(super) tables: Vec<Arc<AllocationTable>>,
    /// Whether any of it was empty, so that the same calls may give other nodes the next time.
    pub(super) has_gaps: bool,
}

impl Footprint {
    pub(super) fn union<'a>(parts: impl Iterator<Item = &'a Footprint>) -> Self {
        let mut resources = FxHashMap::default();
        let mut kernels = FxHashSet::default();
        let mut tables = Vec::new();
        let mut has_gaps = false;
        for part in parts {
            tables.extend(part.tables.iter().cloned());
            has_gaps |= part.has_gaps;
            kernels.extend(&part.kernels);
            for (resource, access) in &part.resources {
                let (_, most) =
                    resources.entry(Arc::as_ptr(resource)).or_insert((resource, *access));
                *most = *access.max(most);
            }
        }
        let resources =
            resources.into_values().map(|(resource, access)| (resource.clone(), access));
        Self { resources: resources.collect(), kernels, tables, has_gaps }
    }

    /// Whether one of the two writes what the other uses.
    pub(super) fn conflicts_with(&self, other: &Footprint) -> bool {
        self.resources.iter().any(|(ours, our_access)| {
            other.resources.iter().any(|(theirs, their_access)| {
                Arc::ptr_eq(ours, theirs) && *our_access.max(their_access) == Access::Write
            })
        })
    }
}

/// Captures the work of `issue`, whose kernels report a bad index to `ledger`.
pub(super) fn record(
    context: &Context,
    ledger: &Arc<Ledger>,
    issue: impl FnOnce(&Stream) -> Result<()>,
) -> Result<(Owned<CUgraph>, Footprint)> {
    let recording = Arc::new(Recording {
        origin: context.new_stream()?,
        capture: Capture::default(),
        ledger: ledger.clone(),
        has_gaps: AtomicBool::new(false),
        forks: Mutex::new(Some(Vec::new())),
    });
    let stream = recording.new_stream()?;
    let _open = context.captures().begin();
    // SAFETY: the stream is alive, and nothing else knows it yet.
    context.call("begin a capture", |d| unsafe {
        d.cuStreamBeginCapture_v2(stream.raw(), CU_STREAM_CAPTURE_MODE_RELAXED)
    })?;
    let session = Session { stream: &stream, recording: &recording };
    issue(&stream)?;
    session.end()
}

/// Ends a capture, after an error or a panic too.
struct Session<'a> {
    stream: &'a Stream,
    recording: &'a Recording,
}

impl Session<'_> {
    fn end(&self) -> Result<(Owned<CUgraph>, Footprint)> {
        let context = self.stream.context();
        let first = self.stream.raw();
        let forks = lock(&self.recording.forks).take().unwrap_or_default();
        let mut kernels = FxHashSet::default();
        let mut tables = Vec::new();
        for stream in forks.iter().chain([self.stream]) {
            tables.extend(lock(stream.allocation_table()).take());
            let mut state = stream.timeline().lock();
            state.stream = None;
            kernels.extend(state.launched.iter().map(|(kernel, _)| kernel));
        }
        let has_gaps = self.recording.has_gaps.load(Ordering::Relaxed);
        let footprint =
            Footprint { resources: self.recording.capture.take(), kernels, tables, has_gaps };

        // SAFETY: the streams are alive. A graph may be destroyed at any time, since an
        // instantiated one does not refer to it.
        let graph = context.call("end a capture", |driver| unsafe {
            let joined = forks.iter().try_for_each(|fork| {
                let end = Owned::event(context.raw_context(), CU_EVENT_DISABLE_TIMING)?;
                driver.cuEventRecord(end.raw, fork.raw())?;
                driver.cuStreamWaitEvent(first, end.raw, 0)
            });
            let ended = out(|graph| driver.cuStreamEndCapture(first, graph));
            joined.and(
                ended.map(|graph| Owned::new(context.raw_context(), graph, Driver::cuGraphDestroy)),
            )
        })?;
        Ok((graph, footprint))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if lock(&self.recording.forks).is_some() {
            let _ = self.end();
        }
    }
}
