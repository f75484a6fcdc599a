//! Every resource of one driver, by address, and the streams that hold leases on it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use cuda_rt_sys::driver::CUdevice;
use smallvec::SmallVec;

use super::host::HostUse;
use super::rank::{HasRank, Rank};
use super::resource::Key;
use super::{Reach, Resource, Target, Timeline};
use crate::error::Error;

/// Freed allocations are remembered up to this number, or that of the live ones if it is larger.
const MIN_FREED: usize = 4096;

/// The streams that hold leases on a resource. Mostly there is one.
pub(super) type Holders = SmallVec<[Arc<Timeline>; 1]>;

#[derive(Default)]
pub(crate) struct Directory {
    pub(super) live: BTreeMap<Key, Entry>,
    /// Start and end of recently freed memory that has not been reused.
    freed: BTreeMap<u64, u64>,
    /// The latest of those, which is kept apart since a pool mostly hands it out again next.
    just_freed: Option<(u64, u64)>,
    /// The ids of a context and of another whose memory its kernels may use, and its device.
    pub(super) peers: BTreeMap<(u64, u64), CUdevice>,
}

pub(super) struct Entry {
    pub(super) resource: Weak<Resource>,
    /// Equal to the key for a resource that has no address.
    pub(super) end: u64,
    /// The id of its context's handle.
    pub(super) context: u64,
    pub(super) reach: Reach,
    pub(super) host: HostUse,
    pub(super) backing: Option<Key>,
    pub(super) holders: Holders,
    /// The incident of the launch that wrote it last, if a read of something else reported that.
    pub(super) spoilt: Option<Error>,
    pub(super) status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Live,
    /// Its buffer was dropped, and its one holder keeps the memory for another. It counts as freed.
    Spare,
    /// A buffer that was allocated in a capture, and that no running stream has used.
    OnlyCaptured,
    /// Such a buffer, whose memory has gone to other graphs.
    Evicted,
}

impl Entry {
    /// Its addresses that have memory behind them.
    fn memory(&self, key: Key) -> Range<u64> {
        let mapped = match &self.reach {
            Reach::Mapped(mapping) => mapping.mapped_bytes(),
            _ => None,
        };
        key..mapped.map_or(self.end, |bytes| key + bytes as u64)
    }
}

/// What an address refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Inside(Key),
    /// One past the end of an allocation. `also_freed`: freed memory started there.
    End {
        key: Key,
        also_freed: bool,
    },
    Freed,
    Unknown,
}

impl HasRank for Directory {
    const RANK: Rank = Rank::Directory;
}

impl Directory {
    /// Adds a resource, unless it overlaps a live one.
    pub(super) fn insert(&mut self, key: Key, entry: Entry) -> bool {
        if self.just_freed.take_if(|range| *range == (key, entry.end)).is_none() {
            if self.overlapping(key, entry.end).is_some() {
                return false;
            }
            self.file_just_freed();
        }
        while let Some((&start, _)) =
            self.freed.range(..=entry.end).next_back().filter(|(_, end)| **end > key)
        {
            self.freed.remove(&start);
        }
        self.live.insert(key, entry);
        true
    }

    /// Removes a resource, and returns the streams that hold leases on it.
    pub(super) fn remove(&mut self, key: Key) -> Holders {
        let Some(entry) = self.live.remove(&key) else { return Holders::new() };
        if entry.end > key {
            self.file_just_freed();
            self.just_freed = Some((key, entry.end));
        }
        entry.holders
    }

    fn file_just_freed(&mut self) {
        let Some((start, end)) = self.just_freed.take() else { return };
        if self.freed.len() >= self.live.len().max(MIN_FREED) {
            self.freed.clear();
        }
        self.freed.insert(start, end);
    }

    pub(super) fn entry(&mut self, key: Key) -> Option<&mut Entry> {
        self.live.get_mut(&key)
    }

    /// The last live allocation that overlaps `start..end`.
    pub(super) fn overlapping(&self, start: u64, end: u64) -> Option<(Key, &Entry)> {
        let (key, entry) = self.live.range(..end).next_back()?;
        (entry.end > start).then_some((*key, entry))
    }

    pub(super) fn locate(&self, address: u64) -> Place {
        let filed = self.freed.range(..=address).next_back().map(|(&start, &end)| (start, end));
        let mut freed = filed.max(self.just_freed.filter(|(start, _)| *start <= address));
        // A spare that starts here may hide the end of its neighbour.
        for (&key, entry) in self.live.range(..=address).rev().take(2) {
            if entry.status == Status::Spare {
                freed = freed.max(Some((key, entry.end)));
            } else if address < entry.end {
                return Place::Inside(key);
            } else if address == entry.end && key < address {
                let also_freed = freed.is_some_and(|(start, _)| start == address);
                return Place::End { key, also_freed };
            } else {
                break;
            }
        }
        if freed.is_some_and(|(_, end)| address <= end) { Place::Freed } else { Place::Unknown }
    }

    /// The memory of each live allocation, in ascending order.
    pub(crate) fn allocations(&self) -> impl Iterator<Item = Range<u64>> {
        let live = self.live.iter().filter(|(_, entry)| entry.status != Status::Spare);
        live.map(|(&key, entry)| entry.memory(key)).filter(|memory| !memory.is_empty())
    }

    /// The memory of the allocation that a pointer belongs to.
    pub(crate) fn allocation_of(&self, target: Target<'_>) -> Option<Range<u64>> {
        let key = match target {
            Target::Resource(resource) | Target::Copied(resource) => resource.key(),
            Target::Address(address) => match self.locate(address) {
                Place::Inside(key) | Place::End { key, .. } => key,
                Place::Freed | Place::Unknown => return None,
            },
        };
        // A buffer without an address of its own lies in what backs it.
        let entry = self.live.get(&key)?;
        let key = entry.backing.filter(|_| entry.end == key).unwrap_or(key);
        Some(self.live.get(&key)?.memory(key))
    }

    /// Takes away the leases of a dropped stream whose work is done. Returns false, and keeps
    /// them, while an incident of that work or of what it followed is unreported.
    pub(super) fn dismiss(&mut self, timeline: &Arc<Timeline>) -> bool {
        let mut state = timeline.lock();
        if !timeline.settle(&mut state) {
            return false;
        }
        for lease in std::mem::take(&mut state.leases).iter() {
            if let Some(entry) = self.live.get_mut(&lease.key) {
                entry.holders.retain(|holder| !Arc::ptr_eq(holder, timeline));
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(directory: &mut Directory, start: u64, end: u64) -> bool {
        let entry = Entry {
            resource: Weak::new(),
            end,
            context: 1,
            reach: Reach::Peers,
            host: HostUse::default(),
            backing: None,
            holders: Holders::new(),
            spoilt: None,
            status: Status::Live,
        };
        directory.insert(start, entry)
    }

    #[test]
    fn an_address_between_neighbours_belongs_to_the_one_that_starts_there() {
        let mut directory = Directory::default();
        assert!(add(&mut directory, 100, 200) && add(&mut directory, 200, 300));
        assert_eq!(directory.locate(99), Place::Unknown);
        assert_eq!(directory.locate(199), Place::Inside(100));
        assert_eq!(directory.locate(200), Place::Inside(200));
        assert_eq!(directory.locate(300), Place::End { key: 200, also_freed: false });
        assert_eq!(directory.locate(301), Place::Unknown);
    }

    #[test]
    fn freed_memory_is_known_until_it_is_reused() {
        let mut directory = Directory::default();
        assert!(add(&mut directory, 100, 200) && add(&mut directory, 200, 300));
        directory.remove(200);
        assert_eq!(directory.locate(200), Place::End { key: 100, also_freed: true });
        assert_eq!(directory.locate(250), Place::Freed);
        assert!(add(&mut directory, 240, 260));
        assert_eq!(directory.locate(250), Place::Inside(240));
        assert_eq!(directory.locate(200), Place::End { key: 100, also_freed: false });
    }

    #[test]
    fn a_spare_is_located_as_if_it_had_been_freed() {
        let ranges = [(100, 200), (200, 300), (300, 400), (450, 500)];
        for dropped in 0..1 << ranges.len() {
            let mut with_spares = Directory::default();
            let mut without = Directory::default();
            for (start, end) in ranges {
                assert!(add(&mut with_spares, start, end) && add(&mut without, start, end));
            }
            for (_, (key, _)) in ranges.iter().enumerate().filter(|(n, _)| dropped >> n & 1 == 1) {
                with_spares.entry(*key).unwrap().status = Status::Spare;
                without.remove(*key);
            }
            for address in 90..510 {
                assert_eq!(with_spares.locate(address), without.locate(address), "{dropped:b}");
            }
            assert!(with_spares.allocations().eq(without.allocations()));
        }
    }

    #[test]
    fn overlapping_allocations_are_refused() {
        let mut directory = Directory::default();
        assert!(add(&mut directory, 100, 200));
        for (start, end) in [(100, 200), (50, 101), (199, 300), (120, 130), (50, 300)] {
            assert!(!add(&mut directory, start, end), "{start}..{end}");
        }
    }

    #[test]
    fn the_memory_of_freed_allocations_is_bounded() {
        let mut directory = Directory::default();
        for start in (1..3 * MIN_FREED as u64).map(|n| n * 16) {
            add(&mut directory, start, start + 8);
            directory.remove(start);
        }
        assert!(directory.freed.len() <= MIN_FREED);
    }
}
