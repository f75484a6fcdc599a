//! A sparse vector clock.

use std::rc::Rc;

use super::ThreadId;

/// A clock with more entries than this forgets whom they were about, which keeps joins cheap.
const MAX_ENTRIES: usize = 256;

/// A set of threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Group {
    Thread(u32),
    Warp(u32),
    Block(u32),
    Everyone,
}

impl Group {
    pub(super) fn block(self) -> Option<u32> {
        match self {
            Self::Thread(thread) => Some(thread >> 10),
            Self::Warp(warp) => Some(warp >> 5),
            Self::Block(block) => Some(block),
            Self::Everyone => None,
        }
    }

    pub(super) fn warp(self) -> Option<u32> {
        match self {
            Self::Thread(thread) => Some(thread >> 5),
            Self::Warp(warp) => Some(warp),
            Self::Block(_) | Self::Everyone => None,
        }
    }
}

/// For some groups, the time before which all that they did is known to have happened.
#[derive(Clone, Debug, Default)]
pub(super) struct Clock(Option<Rc<[(Group, u64)]>>);

impl Clock {
    pub(super) fn new(mut entries: Vec<(Group, u64)>) -> Self {
        entries.sort();
        entries.dedup_by(|later, kept| {
            let same = later.0 == kept.0;
            kept.1 = if same { later.1 } else { kept.1 };
            same
        });
        if entries.len() > MAX_ENTRIES {
            let latest = entries.iter().map(|entry| entry.1).max();
            entries = Vec::from_iter(latest.map(|time| (Group::Everyone, time)));
        }
        Self((!entries.is_empty()).then(|| entries.into()))
    }

    pub(super) fn entries(&self) -> &[(Group, u64)] {
        self.0.as_deref().unwrap_or_default()
    }

    /// Whether both are copies of one clock.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    pub(super) fn join(&self, other: &Self) -> Self {
        if self.0.is_none() || self.is(other) {
            return other.clone();
        }
        // Sharing the copy makes the next join with it free, and waiting threads repeat theirs.
        let joined = Self::new([self.entries(), other.entries()].concat());
        if joined.entries() == other.entries() { other.clone() } else { joined }
    }

    /// Whether what `thread` did at `time` is known.
    pub(super) fn covers(&self, thread: ThreadId, time: u64) -> bool {
        let Some(entries) = &self.0 else { return false };
        let warp = Group::Warp(thread.warp());
        let block = Group::Block(thread.block());
        [Group::Thread(thread.0), warp, block, Group::Everyone].iter().any(|group| {
            let found = entries.binary_search_by_key(group, |entry| entry.0);
            found.is_ok_and(|index| time < entries[index].1)
        })
    }
}
