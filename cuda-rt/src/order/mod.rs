//! Orders work on shared resources as the program issued it, across streams.
//!
//! Each stream has a [`Timeline`], which numbers its operations and holds a *lease* on every
//! [`Resource`] it has used: what it may do without asking, and the numbers of its last read and
//! write. An operation whose leases suffice takes only its own stream's lock. Any other goes to the
//! [`Directory`], which knows the holders of each resource, makes the stream wait on the device for
//! those that conflict, and weakens their leases. The host takes a [`HostLease`] in the same way.
//!
//! [`rank`] has the order of the locks. No `Arc<Resource>` may be dropped under any of them, since
//! its destructor takes them too, and none is held while the host waits for the device. Debug builds
//! check all three rules, and the [`invariants`] of leases.

mod acquire;
mod capture;
mod directory;
mod foreign;
mod host;
mod incident;
mod invariants;
mod label;
mod lease;
mod rank;
mod reach;
mod reaper;
mod resource;
mod spare;
mod temporaries;
mod timeline;

pub(crate) use acquire::{Refusal, Target, Use, acquire, follow};
pub(crate) use capture::{Capture, Taken};
pub(crate) use directory::Directory;
pub(crate) use host::HostLease;
pub(crate) use incident::{Coverage, Ledger, Reading, Records, Scope, guards_slot};
pub(crate) use label::{Label, Legend};
pub(crate) use rank::{Guard, Ranked, assert_unlocked};
pub(crate) use reach::{Mapping, Reach};
pub(crate) use reaper::Reaper;
pub(crate) use resource::{Contents, Keeper, Release, Resource};
pub(crate) use spare::BlockCache;
pub(crate) use temporaries::{Block, Temporaries, Tenant};
pub(crate) use timeline::{Stamp, Timeline, TimelineState};

/// What an operation does with a resource. A write may read too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Access {
    /// What a kernel may do through a pointer.
    #[inline(always)]
    pub(crate) fn through_pointer(mutable: bool) -> Self {
        if mutable { Self::Write } else { Self::Read }
    }
}
