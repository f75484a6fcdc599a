//! The slow path of an operation: getting leases from the directory.

use std::ops::Range;
use std::sync::Arc;

use cuda_rt_sys::driver::DriverError;

use super::directory::{Holders, Place, Status};
use super::resource::Key;
use super::{
    Access, Capture, Directory, Guard, Ranked, Reach, Resource, Scope, Stamp, Timeline,
    TimelineState, invariants,
};

/// One thing that an operation reads or writes.
#[derive(Clone, Copy)]
pub(crate) struct Use<'a> {
    pub(crate) target: Target<'a>,
    pub(crate) access: Access,
    /// The address and the size of the part that it may touch. Ordering goes by the whole resource,
    /// and only a capture notes this.
    part: (u64, usize),
}

impl<'a> Use<'a> {
    /// A use of all of `target`.
    #[inline(always)]
    pub(crate) fn new(target: Target<'a>, access: Access) -> Self {
        Self { target, access, part: (0, usize::MAX) }
    }

    /// The same use, of only the `bytes` at `address`.
    #[inline(always)]
    pub(crate) fn of_part(self, address: u64, bytes: usize) -> Self {
        Self { part: (address, bytes), ..self }
    }

    pub(super) fn addresses(&self) -> Range<u64> {
        let (address, bytes) = self.part;
        address..address.saturating_add(bytes as u64)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Resource(&'a Resource),
    /// Memory that is only copied from or to, which any context of its driver can do.
    Copied(&'a Resource),
    /// Whichever allocation holds this address, which is not null.
    Address(u64),
}

/// Why an operation was not enqueued.
pub(crate) enum Refusal {
    /// The use at this position is not allowed. The text follows its name.
    Use(usize, &'static str),
    /// The stream takes no work. The text is a whole reason.
    Stream(&'static str),
    Driver(DriverError),
}

impl From<DriverError> for Refusal {
    fn from(error: DriverError) -> Self {
        Self::Driver(error)
    }
}

const FREED: &str = "points to memory that was freed; keep the buffer alive until the launch";
const UNKNOWN: &str = "points into no live buffer: its memory was freed, it is out of range, \
                       or it belongs to another library and has to be adopted first";
const EVICTED: &str = "outlived the capture in a `Scratch` that it was allocated in, so its memory \
                       belongs to other graphs; allocate it before the capture";
const OTHER_MACHINE: &str = "belongs to another machine, real or simulated; download it there \
                             and upload it here";

/// Numbers a new operation on `timeline`, whose context is current, orders it after all that
/// conflicts with `uses`, and stamps them. The caller enqueues it before dropping the guard.
#[cold]
pub(crate) fn acquire<'t, 'u>(
    directory: &Ranked<Directory>,
    capture: Option<&Capture>,
    timeline: &'t Arc<Timeline>,
    uses: impl Iterator<Item = Use<'u>> + Clone,
) -> Result<Guard<'t, TimelineState>, Refusal> {
    let mut directory = directory.lock();
    let mut captured = capture.map(Capture::lock);
    let mut state = timeline.lock();
    state.issued += 1;
    for (position, current) in uses.clone().enumerate() {
        let refuse = |reason| Refusal::Use(position, reason);
        let mut next = Some(resolve(&directory, current.target, uses.clone()).map_err(refuse)?);
        let first = next;
        while let Some(key) = next {
            let reaches = directory.reaches(timeline.raw_context().id, key)?;
            let entry = directory.entry(key).ok_or(refuse(OTHER_MACHINE))?;
            // A replay does not tell its copies from its kernels.
            let copied = matches!(current.target, Target::Copied(_)) && capture.is_none();
            if !reaches {
                entry.reach.admit_stranger(copied).map_err(refuse)?;
            }
            match entry.status {
                Status::Evicted => return Err(refuse(EVICTED)),
                Status::OnlyCaptured if capture.is_none() => entry.status = Status::Live,
                _ => {}
            }
            if capture.is_none() {
                entry.host.admit(current.access).map_err(refuse)?;
                entry.spoilt.take_if(|_| current.access == Access::Write);
            }
            let holders = match &mut captured {
                Some(all) => all.hold(key, &entry.resource, current).ok_or(refuse(FREED))?,
                None => &mut entry.holders,
            };
            displace(holders, key, current.access, timeline, &mut state)?;

            let number = state.issued;
            let lease = state.leases.get_or_add(key);
            lease.end = entry.end;
            lease.backing = entry.backing;
            lease.host_visible = matches!(entry.reach, Reach::Host { .. }) && capture.is_none();
            // A stranger has to ask each time, since its next use may be a kernel's.
            lease.allowed = lease.allowed.max(reaches.then_some(current.access));
            lease.stamp(current.access, number);
            state.wants_checkpoint |= lease.host_visible;
            if cfg!(debug_assertions) {
                invariants::check_leases(key, holders, timeline, &state);
            }
            next = entry.backing;
        }
        if let (Target::Address(address), Some(key)) = (current.target, first) {
            state.leases.hint(address, key);
        }
    }
    Ok(state)
}

/// Makes `timeline`, whose context is current, wait for `stamps`.
pub(crate) fn follow(
    directory: &Ranked<Directory>,
    timeline: &Timeline,
    stamps: &[Stamp],
) -> Result<(), DriverError> {
    stamps.iter().filter(|stamp| stamp.timeline.id != timeline.id).try_for_each(|stamp| {
        let _directory = directory.lock();
        let other = &stamp.timeline;
        let mut theirs = other.lock();
        let mut state = timeline.lock();
        state.issued += 1;
        other.order_before(&mut theirs, stamp.number, &mut state)?;
        timeline.inherit(&mut state, &other.coverage(&theirs, stamp.number, Scope::All));
        Ok(())
    })
}

fn resolve<'u>(
    directory: &Directory,
    target: Target<'_>,
    mut all: impl Iterator<Item = Use<'u>>,
) -> Result<Key, &'static str> {
    let address = match target {
        Target::Resource(resource) | Target::Copied(resource) => return Ok(resource.key()),
        Target::Address(address) => address,
    };
    match directory.locate(address) {
        Place::Inside(key) | Place::End { key, also_freed: false } => Ok(key),
        // The address is ambiguous. An end pointer comes with another into its allocation.
        Place::End { key, also_freed: true } => {
            let inside = |other: Use<'_>| match other.target {
                Target::Resource(resource) | Target::Copied(resource) => resource.key() == key,
                Target::Address(other) => (key..address).contains(&other),
            };
            all.any(inside).then_some(key).ok_or(FREED)
        }
        Place::Freed => Err(FREED),
        Place::Unknown => Err(UNKNOWN),
    }
}

/// Makes `timeline` wait for the conflicting work of the other holders, weakens their leases,
/// and adds it to them.
fn displace(
    holders: &mut Holders,
    key: Key,
    access: Access,
    timeline: &Arc<Timeline>,
    state: &mut TimelineState,
) -> Result<(), DriverError> {
    let is_other = |holder: &&Arc<Timeline>| !Arc::ptr_eq(holder, timeline);
    // All waits come first, so that no stamp is lost if one of them fails.
    for holder in holders.iter().filter(is_other) {
        let mut theirs = holder.lock();
        let Some(lease) = theirs.leases.get_mut(&key) else { continue };
        let conflict = lease.yield_to(access);
        holder.order_before(&mut theirs, conflict, state)?;
        if conflict > 0 {
            timeline.inherit(state, &holder.coverage(&theirs, conflict, Scope::All));
        }
    }
    if access == Access::Write {
        for holder in holders.iter().filter(is_other) {
            holder.lock().leases.remove(&key);
        }
        holders.retain(|holder| !is_other(&&*holder));
    }
    if holders.iter().all(|holder| is_other(&holder)) {
        holders.push(timeline.clone());
    }
    Ok(())
}
