//! Recording work into a driver graph.
//!
//! A capture runs on streams of its own, in the driver's relaxed mode. So no stream that others use
//! is ever in capture mode, and allocations, loads and drops elsewhere cannot invalidate it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Scratch;
use super::survivors::preserve;
use crate::error::Result;
use crate::order::{Access, Capture, Label, Ledger, Resource, Taken, Temporaries, Tenant};
use crate::raw::{Owned, out};
use crate::stream::{AllocationTable, Escort, Recording};
use crate::sync::lock;
use crate::{Context, Stream};

/// What recorded work uses.
#[derive(Default)]
pub(super) struct Footprint {
    /// Each resource once.
    pub(super) resources: Vec<(Arc<Resource>, Access)>,
    /// What it may write, but for its temporaries. A range may reach beyond its resource.
    pub(super) written: Vec<(Arc<Resource>, Range<u64>)>,
    pub(super) kernels: FxHashSet<Label>,
    /// Those that its kernels read, which each replay brings up to date first.
    pub(super) tables: Vec<Arc<AllocationTable>>,
    /// Whether the same calls may give other nodes or edges the next time, because some of the work
    /// was empty, or the sizes of its buffers decided which of them share memory.
    pub(super) may_vary: bool,
    /// Each once, by rank.
    pub(super) escorts: Vec<Arc<dyn Escort>>,
}

impl Footprint {
    pub(super) fn union<'a>(parts: impl Iterator<Item = &'a Footprint>) -> Self {
        let mut resources = FxHashMap::default();
        let mut kernels = FxHashSet::default();
        let mut tables = Vec::new();
        let mut written = Vec::new();
        let mut escorts = Vec::new();
        let mut may_vary = false;
        for part in parts {
            tables.extend(part.tables.iter().cloned());
            written.extend(part.written.iter().cloned());
            escorts.extend(part.escorts.iter().cloned());
            may_vary |= part.may_vary;
            kernels.extend(&part.kernels);
            for (resource, access) in &part.resources {
                let (_, most) =
                    resources.entry(Arc::as_ptr(resource)).or_insert((resource, *access));
                *most = *access.max(most);
            }
        }
        let resources =
            resources.into_values().map(|(resource, access)| (resource.clone(), access));
        let escorts = by_rank(escorts);
        Self { resources: resources.collect(), written, kernels, tables, may_vary, escorts }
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

fn by_rank(mut escorts: Vec<Arc<dyn Escort>>) -> Vec<Arc<dyn Escort>> {
    escorts.sort_by_key(|escort| escort.rank());
    escorts.dedup_by_key(|escort| escort.rank());
    escorts
}

/// Captures the work of `issue`, whose kernels report a bad index to `ledger`, and whose
/// temporaries lie in `scratch` or else in memory of their own.
pub(super) fn record(
    context: &Context,
    ledger: &Arc<Ledger>,
    scratch: Option<&Scratch>,
    issue: impl FnOnce(&Stream) -> Result<()>,
) -> Result<(Owned<CUgraph>, Footprint)> {
    let temporaries = scratch.map_or_else(Temporaries::default, Scratch::lend);
    let recording = Arc::new(Recording {
        origin: context.new_stream()?,
        capture: Capture::default(),
        ledger: ledger.clone(),
        temporaries: Mutex::new(Some(temporaries)),
        escorts: Mutex::default(),
        has_gaps: AtomicBool::new(false),
        forks: Mutex::new(Some(Vec::new())),
    });
    let stream = recording.new_stream()?;
    let _open = context.captures().begin();
    // SAFETY: the stream is alive, and nothing else knows it yet.
    context.call("begin a capture", |d| unsafe {
        d.cuStreamBeginCapture_v2(stream.raw(), CU_STREAM_CAPTURE_MODE_RELAXED)
    })?;
    let session = Session { stream: &stream, recording: &recording, scratch };
    issue(&stream)?;
    let (graph, footprint, survivors) = session.end()?;
    if scratch.is_some() && !survivors.is_empty() {
        return Err(Scratch::refuse(&survivors));
    }
    let footprint = preserve(&recording, &graph, footprint, &survivors)?;
    Ok((graph, footprint))
}

/// Ends a capture, after an error or a panic too.
struct Session<'a> {
    stream: &'a Stream,
    recording: &'a Recording,
    scratch: Option<&'a Scratch>,
}

impl Session<'_> {
    /// Also gives the buffers that were allocated in the capture, and are more than temporaries.
    fn end(&self) -> Result<(Owned<CUgraph>, Footprint, Vec<Tenant>)> {
        let context = self.stream.context();
        let first = self.stream.raw();
        let mut temporaries = lock(&self.recording.temporaries).take().unwrap_or_default();
        let forks = lock(&self.recording.forks).take().unwrap_or_default();
        let mut kernels = FxHashSet::default();
        let mut tables = Vec::new();
        for stream in forks.iter().chain([self.stream]) {
            tables.extend(lock(stream.allocation_table()).take());
            let mut state = stream.timeline().lock();
            state.stream = None;
            kernels.extend(state.launched.iter().map(|(kernel, _)| kernel));
        }
        let survivors = temporaries.take_survivors(context.directory(), &self.recording.capture);
        if let Some(scratch) = self.scratch {
            scratch.take_back(&temporaries, &survivors);
        }
        let may_vary = self.recording.has_gaps.load(Ordering::Relaxed)
            || temporaries.has_reused && !forks.is_empty();
        let Taken { resources, written } = self.recording.capture.take();
        let escorts = by_rank(std::mem::take(&mut *lock(&self.recording.escorts)));
        let footprint = Footprint { resources, written, kernels, tables, may_vary, escorts };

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
        Ok((graph, footprint, survivors))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if lock(&self.recording.forks).is_some() {
            let _ = self.end();
        }
    }
}
