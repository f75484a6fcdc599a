//! The ordering state of streams that are being captured into one graph.
//!
//! Captured work does not run, so it leaves the directory's holders alone. Its streams have holders
//! of their own, whose conflicts become edges of the graph.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::directory::Holders;
use super::rank::{Guard, HasRank, Rank, Ranked};
use super::resource::Key;
use super::{Access, Resource, Use};

#[derive(Default)]
pub(crate) struct Capture(Ranked<Captured>);

#[derive(Default)]
pub(super) struct Captured(pub(super) FxHashMap<Key, Held>);

pub(super) struct Held {
    resource: Arc<Resource>,
    access: Access,
    pub(super) holders: Holders,
    /// The addresses that the work may write. They may overlap, and reach beyond the resource.
    pub(super) written: Vec<Range<u64>>,
}

/// Everything that captured work uses.
#[derive(Default)]
pub(crate) struct Taken {
    /// Each resource once.
    pub(crate) resources: Vec<(Arc<Resource>, Access)>,
    /// What it may write, but for its temporaries. A range may reach beyond its resource.
    pub(crate) written: Vec<(Arc<Resource>, Range<u64>)>,
}

impl Capture {
    pub(super) fn lock(&self) -> Guard<'_, Captured> {
        self.0.lock()
    }

    pub(crate) fn take(&self) -> Taken {
        let all = std::mem::take(&mut self.lock().0);
        let mut taken = Taken::default();
        for Held { resource, access, written, .. } in all.into_values() {
            taken.written.extend(merged(written).into_iter().map(|it| (resource.clone(), it)));
            taken.resources.push((resource, access));
        }
        taken
    }
}

/// The same addresses, in ranges that neither overlap nor touch.
fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    ranges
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
        used: Use<'_>,
    ) -> Option<&mut Holders> {
        let held = match self.0.entry(key) {
            Entry::Occupied(held) => held.into_mut(),
            Entry::Vacant(free) => free.insert(Held {
                resource: resource.upgrade()?,
                access: used.access,
                holders: Holders::new(),
                written: Vec::new(),
            }),
        };
        held.access = held.access.max(used.access);
        let addresses = used.addresses();
        let is_news = !addresses.is_empty() && held.written.last() != Some(&addresses);
        if used.access == Access::Write && is_news {
            held.written.push(addresses);
        }
        Some(&mut held.holders)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_merge_where_they_overlap_or_touch() {
        assert_eq!(
            merged(vec![30..40, 0..10, 2..4, 10..12, 35..50, 13..14]),
            [0..12, 13..14, 30..50]
        );
    }
}
