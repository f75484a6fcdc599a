//! The global memory of one simulated machine, shared by all its devices.
//!
//! Device addresses come from one counter for the whole process. They are never reused, lie far
//! apart, and are not valid on the host, so a stray pointer cannot land in other memory by luck.
//! Host memory that kernels can reach keeps its real address.

mod region;
mod storage;
pub(crate) mod tensor_map;
mod texture;
mod transfer;

use std::collections::{BTreeMap, VecDeque};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub(crate) use region::{Extent, Kind, Region};
pub(crate) use storage::{POISON, Storage, UNWRITTEN};
pub(crate) use texture::{CUBE_FACES, Edge, Encoding, Sampler, TexelFormat, Texture, Textures};
pub(crate) use transfer::Unmapped;

/// No host address is this high, and no device address is lower.
pub(crate) const HOST_ADDRESS_LIMIT: u64 = 1 << 48;
const FIRST_DEVICE_ADDRESS: u64 = 1 << 49;
/// The least distance between two reservations: more than a 32-bit index into doubles can cross.
const GAP: u64 = 1 << 36;
/// How many freed regions are remembered, to tell a use after free from a wild pointer.
const REMEMBERED_FREES: usize = 1 << 14;

/// Reserves `len` device addresses, aligned to 64 GiB.
pub(crate) fn reserve(len: usize) -> Option<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(FIRST_DEVICE_ADDRESS);
    let span = (len as u64).checked_next_multiple_of(GAP)?.checked_add(GAP)?;
    let advance = |next: u64| next.checked_add(span).filter(|&end| end <= i64::MAX as u64);
    NEXT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).ok()
}

/// The table of regions. Its lock is held only inside each call, never while a kernel runs.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    pub(crate) textures: Textures,
    table: RwLock<Table>,
    frees: AtomicU64,
    heap_bytes: AtomicUsize,
    track_writes: bool,
    /// Where a kernel last read what fresh memory holds.
    fresh_read: Mutex<Option<String>>,
}

#[derive(Debug, Default)]
struct Table {
    live: BTreeMap<u64, Arc<Region>>,
    freed: VecDeque<Extent>,
}

impl Memory {
    /// With `track_writes`, device memory remembers which bytes were written: strict launches
    /// need that to report reads of the others.
    pub(crate) fn new(track_writes: bool) -> Self {
        Self { track_writes, ..Self::default() }
    }

    pub(crate) fn tracks_writes(&self) -> bool {
        self.track_writes
    }

    pub(crate) fn note_fresh_read(&self, place: String) {
        *self.fresh_read.lock().unwrap_or_else(PoisonError::into_inner) = Some(place);
    }

    pub(crate) fn fresh_read(&self) -> Option<String> {
        self.fresh_read.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Allocates poisoned memory of any kind but `Mapped` and `Registered`, and gives its address.
    /// `None` if the host cannot spare it.
    pub(crate) fn allocate(&self, kind: Kind, device: usize, len: usize) -> Option<u64> {
        // The host writes its own memory unseen.
        let storage = Storage::new(len, self.track_writes && !kind.is_host())?;
        let base = if kind.is_host() { storage.start() as u64 } else { reserve(len)? };
        self.insert(Region::new(Extent { base, len, kind }, device, storage, 0)).then_some(base)
    }

    /// Allocates for a kernel's `malloc`, unless the heap would grow beyond `limit` bytes.
    pub(crate) fn allocate_heap(&self, device: usize, len: usize, limit: usize) -> Option<u64> {
        let grow = |used: usize| used.checked_add(len).filter(|&total| total <= limit);
        self.heap_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).ok()?;
        let address = self.allocate(Kind::Heap, device, len);
        if address.is_none() {
            self.heap_bytes.fetch_sub(len, Ordering::Relaxed);
        }
        address
    }

    /// Lets kernels reach the user's own memory. False if it overlaps a region.
    ///
    /// # Safety
    /// The bytes must stay valid until the region is freed and the work that uses it has finished.
    pub(crate) unsafe fn register(&self, start: NonNull<u8>, len: usize, device: usize) -> bool {
        // SAFETY: the caller's promise.
        let storage = unsafe { Storage::borrowed(start, len) };
        let extent = Extent { base: start.as_ptr() as u64, len, kind: Kind::Registered };
        self.insert(Region::new(extent, device, storage, 0))
    }

    /// Poisoned physical memory with no address yet, for [`map`](Self::map).
    pub(crate) fn physical(&self, len: usize) -> Option<Arc<Storage>> {
        Storage::new(len, self.track_writes)
    }

    /// Maps `len` bytes of `storage`, from `offset` on, at `base`, which came from [`reserve`].
    /// False if they are misaligned, exceed the storage, or overlap a region.
    pub(crate) fn map(
        &self,
        base: u64,
        len: usize,
        storage: &Arc<Storage>,
        offset: usize,
        device: usize,
    ) -> bool {
        let extent = Extent { base, len, kind: Kind::Mapped };
        (base | offset as u64).is_multiple_of(256)
            && offset.checked_add(len).is_some_and(|end| end <= storage.len())
            && self.insert(Region::new(extent, device, storage.clone(), offset))
    }

    /// Frees, unmaps or unregisters the region that starts at `base`.
    pub(crate) fn free(&self, base: u64) -> Option<Arc<Region>> {
        let mut table = self.table_mut();
        let region = table.live.remove(&base)?;
        if table.freed.len() == REMEMBERED_FREES {
            table.freed.pop_front();
        }
        table.freed.push_back(region.extent.clone());
        if region.extent.kind == Kind::Heap {
            self.heap_bytes.fetch_sub(region.extent.len, Ordering::Relaxed);
        }
        self.frees.fetch_add(1, Ordering::Release);
        Some(region)
    }

    /// The region that holds `address`.
    pub(crate) fn find(&self, address: u64) -> Option<Arc<Region>> {
        let table = self.table();
        let (_, region) = table.live.range(..=address).next_back()?;
        region.extent.contains(address).then(|| region.clone())
    }

    /// The region that starts at `base`, even if it is empty.
    pub(crate) fn find_start(&self, base: u64) -> Option<Arc<Region>> {
        self.table().live.get(&base).cloned()
    }

    /// A count that changes whenever a region found earlier may have gone.
    pub(crate) fn frees(&self) -> u64 {
        self.frees.load(Ordering::Acquire)
    }

    /// The freed region that held `address`, if it is still remembered.
    pub(crate) fn find_freed(&self, address: u64) -> Option<Extent> {
        self.table().freed.iter().rev().find(|extent| extent.contains(address)).cloned()
    }

    /// The region that a stray `address` was most likely meant for.
    pub(crate) fn nearest(&self, address: u64) -> Option<Extent> {
        const HOST_REACH: u64 = 1 << 20;
        let table = self.table();
        let below = table.live.range(..=address).next_back();
        let above = table.live.range(address..).next();
        let distance = |extent: &Extent| {
            extent.base.saturating_sub(address).max(address.saturating_sub(extent.end()))
        };
        let reach = |extent: &Extent| if extent.kind.is_host() { HOST_REACH } else { GAP / 2 };
        let neighbours = below.into_iter().chain(above).map(|(_, region)| &region.extent);
        neighbours.filter(|e| distance(e) <= reach(e)).min_by_key(|e| distance(e)).cloned()
    }

    fn insert(&self, region: Region) -> bool {
        let Extent { base, len, .. } = region.extent;
        let Some(end) = base.checked_add(len.max(1) as u64) else { return false };
        let mut table = self.table_mut();
        let last = table.live.range(..end).next_back();
        let vacant = last.is_none_or(|(&start, last)| start < base && last.extent.end() <= base);
        if vacant {
            table.live.insert(base, Arc::new(region));
        }
        vacant
    }

    fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn table_mut(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fresh_memory_reads_as_nan() {
        let memory = Memory::new(false);
        let address = memory.allocate(Kind::Device, 0, 8).unwrap();
        let mut bytes = [0; 8];
        memory.read(address, &mut bytes).unwrap();
        assert!(f64::from_le_bytes(bytes).is_nan());
        assert!(f32::from_le_bytes(*bytes.first_chunk().unwrap()).is_nan());
        assert!(half::f16::from_le_bytes(*bytes.first_chunk().unwrap()).is_nan());
    }

    #[test]
    fn a_copy_spans_mappings_that_touch_and_stops_at_their_end() {
        let memory = Memory::new(false);
        let base = reserve(1024).unwrap();
        let storage = memory.physical(512).unwrap();
        assert!(memory.map(base, 256, &storage, 256, 0));
        assert!(!memory.map(base, 512, &storage, 0, 0));
        assert!(memory.map(base + 256, 256, &storage, 0, 0));
        memory.fill(base + 254, &[1, 2], 2).unwrap();
        let mut bytes = [0; 4];
        memory.read(base + 254, &mut bytes).unwrap();
        assert_eq!(bytes, [1, 2, 1, 2]);
        assert_eq!(memory.write(base + 510, &bytes), Err(Unmapped(base + 512)));
    }

    #[test]
    fn a_copy_of_unwritten_bytes_is_unwritten() {
        let memory = Memory::new(true);
        let [from, to] = [(); 2].map(|()| memory.allocate(Kind::Device, 0, 8).unwrap());
        memory.write(from, &[0; 4]).unwrap();
        memory.copy(to, from, 8).unwrap();
        let region = memory.find(to).unwrap();
        region.note_element_bytes(4);
        assert_eq!(region.first_unwritten(to, 8), Some(to + 4));
    }
}
