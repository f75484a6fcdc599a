//! Making and ending communicators.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use cuda_rt_sys::driver::ImageKind;
use cuda_rt_sys::nccl::{ncclComm_t, ncclConfig_t};

use super::link::{ABORTED, Link, State};
use super::membership::{Membership, Watchers};
use super::{Rank, UniqueId, failure, has_finished, library, neighbours};
use crate::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::host_function::outside_host_function;
use crate::order::Resource;
use crate::raw::Tenure;
use crate::sync::lock;

const JOIN: &str = "join a communicator";

/// One rank's end of a set of GPUs that work together. All ranks must issue matching operations, in
/// the same order.
///
/// If NCCL reports an error, or an operation runs for longer than the time-out, the communicator
/// aborts itself. Waits for its streams and downloads of what it was writing then return an error of
/// the kind [`ErrorKind::Communication`], and so does every later operation.
///
/// Dropping it waits for its work, and up to the time-out for the other ranks to leave. Of those
/// that were made together, the last to be dropped waits for all. During a panic it aborts instead.
/// A graph with its operations keeps it, so then dropping the last such graph is what waits.
pub struct Communicator {
    pub(super) link: Arc<Link>,
    /// `None` only while it is made. It is dropped before the watchers are joined.
    membership: Option<Arc<Membership>>,
    watchers: Arc<Watchers>,
}

impl Communicator {
    /// Joins as `rank`, and waits until all ranks have. Each needs a GPU of its own, and `context`
    /// must be its primary context. `timeout` limits this wait, and each later operation.
    pub fn new(context: &Context, id: UniqueId, rank: Rank, timeout: Duration) -> Result<Self> {
        require_primary(context)?;
        let mut communicator = Self::start(context, id, rank.checked()?, timeout, Arc::default())?;
        communicator.await_peers().map(|()| communicator)
    }

    /// One communicator for each of `contexts`, in the order of their ranks, all in this process.
    /// It enables peer access between them where they have a link.
    ///
    /// A thread that drives several must issue their matching operations in one [`group`](super::group).
    pub fn for_each_of(contexts: &[Context], timeout: Duration) -> Result<Vec<Self>> {
        for (index, context) in contexts.iter().enumerate() {
            require_primary(context)?;
            if contexts[..index].contains(context) {
                let ordinal = context.device().ordinal();
                return Err(Error::invalid(format_args!(
                    "could not {JOIN}: GPU {ordinal} is given twice, and each rank needs its own"
                )));
            }
        }
        for (from, to) in contexts.iter().flat_map(|from| contexts.iter().map(move |to| (from, to)))
        {
            if from.device().peer_link(to.device())?.is_some() {
                from.enable_peer_access(to)?;
            }
        }
        let Some(first) = contexts.first() else { return Ok(Vec::new()) };
        let nccl = library()?;
        let id = UniqueId::new()?;
        let count = contexts.len();
        let watchers = Arc::default();
        let start = |(index, context)| {
            let rank = Rank { index, count, local: index };
            Self::start(context, id, rank, timeout, Arc::clone(&watchers))
        };
        // One thread may start several ranks only within a group.
        // SAFETY: the group is always ended, and before any of its communicators is dropped.
        let (opened, started, closed) = first.while_current(|| unsafe {
            let opened = (nccl.ncclGroupStart)();
            let started: Vec<_> = contexts.iter().enumerate().map(start).collect();
            (opened, started, (nccl.ncclGroupEnd)())
        })?;
        let mut all = started.into_iter().collect::<Result<Vec<_>>>()?;
        for status in [opened, closed] {
            has_finished(nccl, status).map_err(|reason| failure(JOIN, reason))?;
        }
        let joined = all.iter_mut().try_for_each(Self::await_peers);
        // Those that did join would wait for the others when they are dropped.
        joined.inspect_err(|_| all.iter().for_each(Self::abort))?;
        Ok(all)
    }

    /// Sets NCCL off, which goes on in the background.
    fn start(
        context: &Context,
        id: UniqueId,
        rank: Rank,
        timeout: Duration,
        watchers: Arc<Watchers>,
    ) -> Result<Self> {
        let nccl = library()?;
        let mut raw = ncclComm_t(std::ptr::null_mut());
        let index = rank.index as i32;
        let count = rank.count as i32;
        let mut config = ncclConfig_t::NON_BLOCKING;
        neighbours::add(context.device());
        // SAFETY: both pointers are valid, and NCCL is done with them on return.
        let status = context.while_current(|| unsafe {
            (nccl.ncclCommInitRankConfig)(&mut raw, count, id.0, index, &mut config)
        })?;
        // If there is a communicator, it holds the failure too, and has to be aborted.
        if raw.0.is_null() {
            has_finished(nccl, status).map_err(|reason| failure(JOIN, reason))?;
        }
        let state = Mutex::new(State {
            raw: Ok(raw),
            pending: VecDeque::new(),
            was_captured: false,
            aborter: None,
        });
        let link = Link {
            nccl,
            context: context.clone(),
            rank,
            timeout,
            neighbours: OnceLock::new(),
            aborting: false.into(),
            state,
        };
        Ok(Self { link: Arc::new(link), membership: None, watchers })
    }

    fn await_peers(&mut self) -> Result<()> {
        let mut state = self.link.lock();
        let link = self.link.clone();
        let (owner, hangs_up) = channel();
        let watcher = self.link.settle(state.raw.clone()?).and_then(|()| {
            let thread = thread::Builder::new().name("cuda-rt nccl".into());
            thread.spawn(move || link.watch(&hangs_up)).map_err(|error| error.to_string())
        });
        let watcher = watcher.map_err(|reason| self.link.abort(&mut state, JOIN, reason))?;
        lock(&self.watchers.0).push(watcher);
        self.membership = Some(Arc::new(Membership {
            link: self.link.clone(),
            turn: Resource::object(self.link.context.keeper(), (), None),
            _owner: owner,
            _watchers: self.watchers.clone(),
        }));
        let neighbours = neighbours::of(self.link.context.device())?;
        self.link.neighbours.get_or_init(|| neighbours);
        Ok(())
    }

    pub(super) fn membership(&self) -> &Arc<Membership> {
        self.membership.as_ref().expect("only a communicator that has joined is handed out")
    }

    /// Which of how many ranks this is.
    pub fn rank(&self) -> Rank {
        self.link.rank
    }

    /// Fails if the communicator has been aborted, and says why. It waits for no work.
    pub fn check(&self) -> Result<()> {
        self.link.lock().raw.clone().map(drop)
    }

    /// Ends the unfinished operations, which then report an error. Any thread may call it.
    pub fn abort(&self) {
        self.link.aborting.store(true, Ordering::Relaxed);
        let link = self.link.clone();
        outside_host_function(move || drop(link.abort(&mut link.lock(), "communicate", ABORTED)));
    }
}

fn require_primary(context: &Context) -> Result<()> {
    let reason = if context.device().driver().image_kind() != ImageKind::Cubin {
        "NCCL needs a real GPU, and this one is simulated"
    } else if !matches!(context.raw_context().tenure, Tenure::Primary(_)) {
        "NCCL works only in a GPU's primary context, which `Context::new` gives"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Unsupported, format_args!("could not {JOIN}: {reason}")))
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if thread::panicking() || self.membership.is_none() {
            self.abort();
        }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Link { rank, context, .. } = &*self.link;
        f.debug_struct("Communicator").field("rank", rank).field("context", context).finish()
    }
}
