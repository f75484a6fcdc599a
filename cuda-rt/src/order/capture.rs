//! The ordering state of streams that are being captured into one graph.
//!
//! Captured work does not run, so it leaves the directory's holders alone. Its streams have holders
//! of their own, whose conflicts become edges of the graph.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::directory::Holders;
use super::rank::{Guard, HasRank, Rank, Ranked};
use super::resource::Key;
use super::{Access, Resource};

#[derive(Default)]
pub(crate) struct Capture(Ranked<Captured>);

#[derive(Default)]
pub(super) struct Captured(FxHashMap<Key, Held>);

struct Held {
    resource: Arc<Resource>,
    access: Access,
    holders: Holders,
}

impl Capture {
    pub(super) fn lock(&self) -> Guard<'_, Captured> {
        self.0.lock()
    }

    /// Takes everything that the captured work uses.
    pub(crate) fn take(&self) -> Vec<(Arc<Resource>, Access)> {
        self.lock().0.drain().map(|(_, held)| (held.resource, held.access)).collect()
    }
}

impl HasRank for Captured {
    const RANK: Rank = Rank::Capture;
}

impl Captured {
    /// Keeps a resource alive, and returns its holders. `None` if it is being dropped.
    pub(super) fn hold(
        &mut self,
        key: Key,
        resource: &Weak<Resource>,
        access: Access,
    ) -> Option<&mut Holders> {
        let held = match self.0.entry(key) {
            Entry::Occupied(held) => held.into_mut(),
            Entry::Vacant(free) => {
                free.insert(Held { resource: resource.upgrade()?, access, holders: Holders::new() })
            }
        };
        held.access = held.access.max(access);
        Some(&mut held.holders)
    }
}
