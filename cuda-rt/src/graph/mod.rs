//! Graphs: work that is recorded once and replayed with one call.
//!
//! [`Stream::capture`] records a closure's work as a [`Graph`]. A [`GraphBuilder`] makes one from
//! nodes, each of which can be given new arguments later. Graphs that are captured in one [`Scratch`]
//! share the memory of their temporaries.

mod builder;
mod capture;
mod scratch;
mod survivors;

use std::ffi::CString;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use builder::Steps;
pub use builder::{GraphBuilder, Node};
use capture::{Footprint, record};
use cuda_rt_sys::driver::*;
pub use scratch::Scratch;

use crate::error::{Error, Result};
use crate::order::{Access, Ledger, Refusal, Resource, Use};
use crate::raw::Owned;
use crate::stream::Escort;
use crate::sync::lock;
use crate::{Context, Stream};

/// Recorded work, which one call replays at a fraction of the cost of issuing it again.
///
/// A graph keeps the buffers and kernels that it uses alive, and borrows nothing. A replay is
/// ordered with other work on those buffers like any single operation.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let stream = Context::auto()?.new_stream()?;
/// let (mut input, mut output) = (stream.zeros::<u32>(2)?, stream.zeros::<u32>(2)?);
/// let graph = stream.capture(|stream| stream.copy(&input, &mut output))?;
///
/// stream.fill(&mut input, 7)?;
/// graph.launch(&stream)?;
/// assert_eq!(stream.download(&output)?, [7, 7]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[must_use = "captured work only runs when the graph is launched"]
pub struct Graph {
    context: Context,
    /// The driver leaves it to its callers to keep threads apart on a graph.
    raw: Mutex<Raw>,
    /// Owns `raw.executable` until its last replay is done.
    executable: Arc<Resource>,
    /// The last executable that ran before the graph had to be instantiated again. Replays of one
    /// executable run in order by themselves, and writing this keeps that so across the two.
    predecessor: Option<Arc<Resource>>,
    ledger: Arc<Ledger>,
    /// Its escorts outlive the driver's graphs, which come before it.
    footprint: Footprint,
    /// Where a recapture puts its temporaries.
    scratch: Option<Scratch>,
    /// The nodes of a graph that a builder made.
    steps: Steps,
}

const LAUNCH: &str = "launch a graph";

/// Enqueues a graph's work.
type Replay<'a> = &'a dyn Fn() -> Result<(), DriverError>;

struct Raw {
    template: Owned<CUgraph>,
    executable: CUgraphExec,
    has_run: bool,
}

impl Stream {
    /// Records the work that `issue` gives to the stream it is passed, without running it.
    ///
    /// [`Stream::fork`] gives branches that run side by side. Inside `issue`, allocations and first
    /// compiles happen at once, an upload takes a snapshot that each replay copies from, and
    /// anything that would wait for recorded work is an error. After an error or a panic nothing
    /// is left of the capture. Other threads may go on using this stream.
    ///
    /// A buffer that is allocated and dropped inside `issue` leaves its memory to later ones, so it
    /// starts each replay with unspecified values. One that outlives the capture keeps its contents.
    #[doc(alias("cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiateWithFlags"))]
    pub fn capture(&self, issue: impl FnOnce(&Stream) -> Result<()>) -> Result<Graph> {
        self.capture_with(None, issue)
    }

    /// Like [`Stream::capture`], with the buffers that `issue` allocates in memory that it shares
    /// with other graphs.
    ///
    /// They must be dropped inside `issue`. One that is not makes the capture fail, and cannot be
    /// used any more.
    #[doc(alias("cuGraphAddMemAllocNode", "cuGraphAddMemFreeNode"))]
    pub fn capture_in(
        &self,
        scratch: &Scratch,
        issue: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<Graph> {
        if scratch.context != *self.context() {
            return Err(Error::invalid(
                "could not capture: the `Scratch` belongs to another context; make one for this one",
            ));
        }
        self.capture_with(Some(scratch), issue)
    }

    fn capture_with(
        &self,
        scratch: Option<&Scratch>,
        issue: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<Graph> {
        let context = self.context();
        let ledger = new_ledger(context)?;
        let (template, footprint) = self.bypassed(|| record(context, &ledger, scratch, issue))?;
        let graph = Graph::instantiate(context, template, ledger, footprint, Steps::default())?;
        Ok(Graph { scratch: scratch.cloned(), ..graph })
    }
}

impl Graph {
    fn instantiate(
        context: &Context,
        template: Owned<CUgraph>,
        ledger: Arc<Ledger>,
        footprint: Footprint,
        steps: Steps,
    ) -> Result<Self> {
        // SAFETY: the template is alive, and the resource keeps the result until its work is done.
        let executable = context.call("instantiate a graph", |_| unsafe {
            let create = |d: &Driver, raw| d.cuGraphInstantiateWithFlags(raw, template.raw, 0);
            Owned::create(context.raw_context(), create, Driver::cuGraphExecDestroy)
        })?;
        Ok(Self {
            context: context.clone(),
            raw: Mutex::new(Raw { template, executable: executable.raw, has_run: false }),
            executable: Resource::object(context.keeper(), executable, None),
            predecessor: None,
            ledger,
            footprint,
            scratch: None,
            steps,
        })
    }

    /// Replaces the executable by one of `template`, which has other nodes.
    fn instantiate_again(&mut self, template: Owned<CUgraph>) -> Result<()> {
        let ledger = self.ledger.clone();
        let new = Self::instantiate(
            &self.context,
            template,
            ledger,
            Footprint::default(),
            Steps::default(),
        )?;
        let old = std::mem::replace(&mut self.executable, new.executable);
        if lock(&self.raw).has_run {
            self.predecessor = Some(old);
        }
        self.raw = new.raw;
        Ok(())
    }

    /// Replays the work on `stream`, without blocking.
    #[doc(alias = "cuGraphLaunch")]
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        self.launch_within(stream, std::iter::empty(), |_, _, replay| replay())
    }

    /// A replay as part of one larger operation, `work`, which also uses `others`.
    #[inline]
    pub(crate) fn launch_within<'a>(
        &'a self,
        stream: &Stream,
        others: impl Iterator<Item = Use<'a>> + Clone,
        work: impl Fn(&Driver, CUstream, Replay<'_>) -> Result<(), DriverError>,
    ) -> Result<()> {
        if stream.is_capturing() {
            return Err(Error::invalid(format_args!(
                "could not {LAUNCH} inside a capture: issue its work there instead"
            )));
        }
        self.footprint.tables.iter().try_for_each(|table| stream.refresh_table(table))?;
        let uses = self.footprint.resources.iter().map(|(resource, access)| resource.used(*access));
        let uses = std::iter::once(self.executable.used(Access::Read)).chain(uses).chain(others);
        let uses = uses.chain(self.predecessor.iter().map(|old| old.used(Access::Write)));
        if self.is_escorted() {
            // An escort times the replay, and is not to count the wait for its buffers.
            let ordered = stream.try_enqueue(uses.clone(), |_, _, _| Ok(()));
            ordered.map_err(|refusal| explain_launch(stream, refusal))?;
        }
        accompany(&self.footprint.escorts, stream, &|| self.enqueue(stream, uses.clone(), &work))?;
        if stream.is_observed() { stream.observe_kernels(&LAUNCH) } else { Ok(()) }
    }

    /// Gives the number of the operation.
    #[inline]
    fn enqueue<'a>(
        &self,
        stream: &Stream,
        uses: impl Iterator<Item = Use<'a>> + Clone,
        work: impl FnOnce(&Driver, CUstream, Replay<'_>) -> Result<(), DriverError>,
    ) -> Result<u64> {
        let mut raw = lock(&self.raw);
        raw.has_run = true;
        let timeline = stream.timeline();
        let launched = stream.try_enqueue(uses, |driver, stream, state| {
            timeline.note_replay(state, &self.ledger);
            self.footprint
                .kernels
                .iter()
                .for_each(|&kernel| state.launched.note(kernel, state.issued));
            // An escort may have to see this very operation end, so that the graph can go.
            state.wants_checkpoint |= self.is_escorted();
            // SAFETY: the graph and all that it uses are alive, and ordered before this.
            work(driver, stream, &|| unsafe { driver.cuGraphLaunch(raw.executable, stream) })?;
            Ok(state.issued)
        });
        launched.map_err(|refusal| explain_launch(stream, refusal))
    }

    /// The addresses that a replay may write, but for its temporaries, each with its resource. They
    /// may reach beyond that.
    pub(crate) fn written(&self) -> &[(Arc<Resource>, Range<u64>)] {
        &self.footprint.written
    }

    /// Whether it holds work of NCCL's.
    pub(crate) fn is_escorted(&self) -> bool {
        !self.footprint.escorts.is_empty()
    }

    /// Sends the graph to the device ahead of time, which makes its first launch faster.
    #[doc(alias = "cuGraphUpload")]
    pub fn preload(&self, stream: &Stream) -> Result<()> {
        const DOING: &str = "preload a graph";
        stream.refuse_while_recording(DOING)?;
        let raw = lock(&self.raw);
        // SAFETY: the graph and the stream are alive, and of one context.
        stream.enqueue(DOING, &[self.executable.used(Access::Read)], |driver, stream| unsafe {
            driver.cuGraphUpload(raw.executable, stream)
        })
    }

    /// Captures `issue`, and replaces all arguments and launch shapes by those in it, which is
    /// much faster than a new graph. Replays that were already launched keep the old ones.
    ///
    /// It must issue the same kinds of work, with the same dependencies. Otherwise it is an error,
    /// and the graph stays as it was. Work on no elements counts as work, but where it comes or
    /// goes, the update takes as long as a new graph.
    #[doc(alias = "cuGraphExecUpdate")]
    pub fn recapture(&mut self, issue: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        if !self.steps.is_empty() {
            return Err(Error::invalid("could not recapture a graph of nodes: use `update`"));
        }
        let (template, footprint) =
            record(&self.context, &self.ledger, self.scratch.as_ref(), issue)?;
        refuse_escorted(&self.footprint, &footprint)?;
        let mut raw = lock(&self.raw);
        // SAFETY: both graphs are alive, and the pointer is valid for the write.
        let updated = self.context.call("update a graph", |d| unsafe {
            d.cuGraphExecUpdate_v2(raw.executable, template.raw, &mut Default::default())
        });
        match updated {
            Ok(()) => raw.template = template,
            Err(error) if is_misfit(&error) && (footprint.may_vary || self.footprint.may_vary) => {
                drop(raw);
                self.instantiate_again(template)?;
            }
            Err(error) => return Err(explain_update(error)),
        }
        self.footprint = footprint;
        Ok(())
    }

    /// Writes the graph's structure to a file in Graphviz's DOT language.
    #[doc(alias = "cuGraphDebugDotPrint")]
    pub fn write_dot(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let name = CString::new(path.as_os_str().as_encoded_bytes())
            .map_err(|_| Error::invalid(format_args!("the path {path:?} has a NUL")))?;
        let raw = lock(&self.raw);
        // SAFETY: the graph is alive, and the name is a C string.
        self.context.call(format_args!("write a graph to {}", path.display()), |d| unsafe {
            d.cuGraphDebugDotPrint(raw.template.raw, name.as_ptr(), 0)
        })
    }
}

fn explain_launch(stream: &Stream, refusal: Refusal) -> Error {
    let subject = |position| if position == 0 { "it" } else { "one of its buffers" }.into();
    stream.explain(&LAUNCH, refusal, subject)
}

/// Runs `replay` within each of `escorts`.
#[inline]
fn accompany(
    escorts: &[Arc<dyn Escort>],
    stream: &Stream,
    replay: &dyn Fn() -> Result<u64>,
) -> Result<u64> {
    match escorts {
        [] => replay(),
        [first, rest @ ..] => first.accompany(stream, &|| accompany(rest, stream, replay)),
    }
}

/// NCCL ties what it has set up for a capture to the driver's graph, which an update does not keep.
fn refuse_escorted(old: &Footprint, new: &Footprint) -> Result<()> {
    if old.escorts.is_empty() && new.escorts.is_empty() {
        return Ok(());
    }
    Err(Error::invalid("could not update a graph from or to work of NCCL's: make a new graph"))
}

fn new_ledger(context: &Context) -> Result<Arc<Ledger>> {
    context.call("set up a graph", |_| Ledger::of_graph(context.records(), context.raw_context()))
}

/// Whether the driver refused an update because the new work has other nodes or edges.
fn is_misfit(error: &Error) -> bool {
    matches!(error.code(), Some(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE | CUDA_ERROR_INVALID_VALUE))
}

fn explain_update(error: Error) -> Error {
    if !is_misfit(&error) {
        return error;
    }
    error.note(
        "An update may change arguments and launch shapes, but not the kinds of work, their number \
         or their dependencies. Make a new graph for that.",
    )
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<_> = self.footprint.kernels.iter().map(|kernel| kernel.text()).collect();
        f.debug_struct("Graph").field("kernels", &kernels).finish_non_exhaustive()
    }
}
