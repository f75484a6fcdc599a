//! Issuing operations, alone or in groups, in order with other work on their buffers.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::{fmt, ptr};

use cuda_rt_sys::nccl::*;

use super::link::{Link, Pending};
use super::membership::Membership;
use super::{Reduction, has_finished, neighbours};
use crate::Stream;
use crate::error::{Error, Result};
use crate::order::{Access, Stamp, Use};
use crate::sync::lock;

/// A collective or a message that has been described, and borrows its buffers until it is issued.
#[must_use = "nothing happens until `issue` or `group`"]
pub struct Operation<'a> {
    pub(super) link: &'a Link,
    pub(super) membership: &'a Arc<Membership>,
    pub(super) stream: &'a Stream,
    /// Completes the words "could not".
    pub(super) name: &'static str,
    /// The call, whose sizes fit the buffers, or why there can be none.
    pub(super) call: Result<Call, String>,
    pub(super) source: *const c_void,
    pub(super) target: *mut c_void,
    pub(super) uses: [Option<Use<'a>>; 2],
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    AllReduce { count: usize, datatype: ncclDataType_t, reduction: Reduction },
    ReduceScatter { count: usize, datatype: ncclDataType_t, reduction: Reduction },
    AllGather { bytes: usize },
    Broadcast { bytes: usize, root: c_int },
    Send { bytes: usize, peer: c_int },
    Receive { bytes: usize, peer: c_int },
}

impl Operation<'_> {
    /// Enqueues the operation on its stream. It does not wait for the result, but the first
    /// operation between two ranks waits until they have connected, in a capture too.
    pub fn issue(self) -> Result<()> {
        group([self])
    }

    fn validate(&self) -> Result<Call> {
        let refuse =
            |reason: &str| Error::invalid(format_args!("could not {}: {reason}", self.name));
        if *self.stream.context() != self.link.context {
            return Err(refuse("the stream belongs to another context than the communicator"));
        }
        self.call.clone().map_err(|reason| refuse(&reason))
    }

    /// Orders the stream after conflicting work, and notes that its work so far uses the buffers.
    fn stamp(&self) -> Result<Stamp> {
        let stream = self.stream;
        let neighbours = self.link.neighbours.get().map_or(&[][..], Vec::as_slice);
        for used in self.uses.into_iter().flatten() {
            neighbours::open(stream.context(), used, neighbours)?;
        }
        let turn = stream.is_capturing().then(|| self.membership.turn.used(Access::Write));
        let number = stream
            .try_enqueue(self.uses.into_iter().chain([turn]).flatten(), |_, _, state| {
                Ok(state.issued)
            })
            .map_err(|refusal| stream.explain(&self.name, refusal, |_| "a buffer".into()))?;
        Ok(Stamp { timeline: stream.timeline().clone(), number })
    }

    /// # Safety
    /// `call` must be this operation's, and `comm` its live communicator.
    unsafe fn add_to_group(&self, call: Call, comm: ncclComm_t) -> ncclResult_t {
        let nccl = self.link.nccl;
        let stream = self.stream.raw();
        let Self { source, target, .. } = self;
        let source = *source;
        let target = *target;
        // SAFETY: the sizes are those of the buffers, which outlive the work.
        unsafe {
            match call {
                Call::AllReduce { count, datatype, reduction } => (nccl.ncclAllReduce)(
                    source,
                    target,
                    count,
                    datatype,
                    reduction as _,
                    comm,
                    stream,
                ),
                Call::ReduceScatter { count, datatype, reduction } => (nccl.ncclReduceScatter)(
                    source,
                    target,
                    count,
                    datatype,
                    reduction as _,
                    comm,
                    stream,
                ),
                Call::AllGather { bytes } => {
                    (nccl.ncclAllGather)(source, target, bytes, ncclUint8, comm, stream)
                }
                Call::Broadcast { bytes, root } => {
                    (nccl.ncclBroadcast)(source, target, bytes, ncclUint8, root, comm, stream)
                }
                Call::Send { bytes, peer } => {
                    (nccl.ncclSend)(source, bytes, ncclUint8, peer, comm, stream)
                }
                Call::Receive { bytes, peer } => {
                    (nccl.ncclRecv)(target, bytes, ncclUint8, peer, comm, stream)
                }
            }
        }
    }
}

/// Enqueues operations as one, so that none of them waits for another to start. They may be of
/// several communicators and streams. If one is refused, none is issued.
pub fn group<'a>(operations: impl IntoIterator<Item = Operation<'a>>) -> Result<()> {
    let operations: Vec<_> = operations.into_iter().collect();
    let calls = operations.iter().map(Operation::validate).collect::<Result<Vec<_>>>()?;
    // Communicators are locked in the order of their addresses.
    let mut links: Vec<&Link> = operations.iter().map(|each| each.link).collect();
    links.sort_by_key(|link| ptr::from_ref(*link));
    links.dedup_by_key(|link| ptr::from_ref(*link));
    for link in &links {
        match_own_messages(link, &operations)?;
        match_captures(link, &operations)?;
    }
    if !operations.is_empty() {
        launch(&links, &operations, &calls)?;
    }
    // In synchronous mode this waits, so no communicator may be locked.
    let mut observed = operations.iter().filter(|each| each.stream.is_observed());
    observed.try_for_each(|each| each.stream.observe_kernels(&each.name))
}

/// NCCL would take a rank's unmatched message to itself for a fatal error.
fn match_own_messages(link: &Link, operations: &[Operation<'_>]) -> Result<()> {
    let own = link.rank.index as c_int;
    let mut sent = Vec::new();
    let mut received = Vec::new();
    for operation in operations.iter().filter(|each| ptr::eq(each.link, link)) {
        match operation.call {
            Ok(Call::Send { bytes, peer }) if peer == own => sent.push(bytes),
            Ok(Call::Receive { bytes, peer }) if peer == own => received.push(bytes),
            _ => {}
        }
    }
    if sent == received {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "could not pass messages from rank {own} to itself: it sends {sent:?} bytes and receives \
         {received:?}, which must match within one group"
    )))
}

/// The same goes for operations that are captured only in part, or into several graphs.
fn match_captures(link: &Link, operations: &[Operation<'_>]) -> Result<()> {
    let own = operations.iter().filter(|each| ptr::eq(each.link, link));
    let mut captures = own.map(|each| each.stream.recording().map(Arc::as_ptr));
    let first = captures.next();
    if captures.all(|capture| Some(capture) == first) {
        return Ok(());
    }
    Err(Error::invalid(
        "could not issue a group: the operations of one communicator must all be in one capture, \
         or all in none",
    ))
}

fn launch(links: &[&Link], operations: &[Operation<'_>], calls: &[Call]) -> Result<()> {
    let mut states: Vec<_> = links.iter().map(|link| link.lock()).collect();
    let comms = states.iter().map(|state| state.raw.clone()).collect::<Result<Vec<_>>>()?;
    let position = |operation: &Operation<'_>| {
        links.partition_point(|link| ptr::from_ref(*link) < ptr::from_ref(operation.link))
    };

    operations.iter().for_each(|operation| operation.stream.timeline().ledger.arm());
    let stamps = operations.iter().map(Operation::stamp).collect::<Result<Vec<_>>>()?;
    let mut watched: Vec<(&Operation<'_>, Pending)> = Vec::new();
    for (operation, stamp) in operations.iter().zip(stamps) {
        let Operation { link, stream, name, .. } = *operation;
        let is_same = |other: &Operation<'_>| ptr::eq(other.link, link) && other.stream == stream;
        if let Some(recording) = stream.recording() {
            // It is watched at each replay.
            states[position(operation)].was_captured = true;
            lock(&recording.escorts).push(operation.membership.clone());
        } else if !watched.iter().any(|(other, _)| is_same(other)) {
            let event = || link.context.new_event();
            let start = event()?;
            let end = event()?;
            stream.record_into(&start)?;
            watched.push((operation, Pending { name, stamp, start, end, running_since: None }));
        }
    }

    let Link { nccl, context, .. } = links[0];
    // SAFETY: the communicators are alive while they are locked, and the group is always ended.
    let statuses = context.while_current(|| unsafe {
        let mut statuses = vec![(nccl.ncclGroupStart)()];
        let add =
            |(each, call): (&Operation<'_>, &Call)| each.add_to_group(*call, comms[position(each)]);
        statuses.extend(operations.iter().zip(calls).map(add));
        statuses.push((nccl.ncclGroupEnd)());
        statuses
    })?;
    // The kernels are in their streams only once NCCL has finished in the background.
    let launched = (statuses
        .into_iter()
        .try_for_each(|status| has_finished(nccl, status).map(drop)))
    .and_then(|()| links.iter().zip(&comms).try_for_each(|(link, comm)| link.settle(*comm)));
    let tracked = launched.and_then(|()| {
        let ends = watched.iter().map(|(each, pending)| each.stream.record_into(&pending.end));
        let stamps = operations.iter().map(|each| each.stamp().map(drop));
        ends.chain(stamps).collect::<Result<()>>().map_err(|error| error.to_string())
    });
    if let Err(reason) = tracked {
        // Aborting ends whatever was launched, which nothing would watch or wait for.
        let abort =
            |(link, state): (&&Link, &mut _)| link.abort(state, operations[0].name, &reason);
        let mut errors: Vec<_> =
            links.iter().zip(states.iter_mut().map(|state| &mut **state)).map(abort).collect();
        return Err(errors.swap_remove(0));
    }
    for (operation, pending) in watched {
        states[position(operation)].pending.push_back(pending);
    }
    Ok(())
}

impl fmt::Debug for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").field("name", &self.name).finish_non_exhaustive()
    }
}
