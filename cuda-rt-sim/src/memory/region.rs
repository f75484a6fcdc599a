//! One range of addresses that kernels can use.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use super::{Storage, UNWRITTEN};

/// A set of devices: bit `n` stands for ordinal `n`.
type DeviceSet = u64;

/// How a region came to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An ordinary allocation on a device.
    Device,
    /// Physical memory mapped into a reserved range.
    Mapped,
    /// A module's `__device__` or `__constant__` variable, by name.
    Variable(Arc<str>),
    /// The result of `malloc` in a kernel.
    Heap,
    /// Page-locked host memory that the driver allocated.
    Pinned,
    /// The user's own host memory.
    Registered,
    /// Managed memory.
    Managed,
}

impl Kind {
    /// Whether the region's addresses are real ones, which the host can use too.
    pub(crate) fn is_host(&self) -> bool {
        matches!(self, Self::Pinned | Self::Registered | Self::Managed)
    }
}

/// Where a region is or was, and what it is.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub(crate) base: u64,
    pub(crate) len: usize,
    pub(crate) kind: Kind,
}

impl Extent {
    pub(crate) fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.len as u64
    }

    pub(crate) fn end(&self) -> u64 {
        self.base + self.len as u64
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { base, len, kind } = self;
        let noun = match kind {
            Kind::Variable(name) => return write!(f, "the variable `{name}` of {len} bytes"),
            Kind::Device => "an allocation",
            Kind::Mapped => "a mapping",
            Kind::Heap => "a `malloc` block",
            Kind::Pinned => "a pinned allocation",
            Kind::Registered => "registered host memory",
            Kind::Managed => "a managed allocation",
        };
        write!(f, "{noun} of {len} bytes at {base:#x}")
    }
}

/// A live range of addresses, and the bytes behind it.
#[derive(Debug)]
pub(crate) struct Region {
    pub(crate) extent: Extent,
    /// The ordinal of the device that it was made for.
    pub(crate) device: usize,
    storage: Arc<Storage>,
    /// Where the region starts in `storage`.
    offset: usize,
    readers: AtomicU64,
    writers: AtomicU64,
}

impl Region {
    pub(super) fn new(extent: Extent, device: usize, storage: Arc<Storage>, offset: usize) -> Self {
        assert!(offset + extent.len <= storage.len(), "a region lies inside its storage");
        let users = match &extent.kind {
            Kind::Mapped => 0,
            kind if kind.is_host() => DeviceSet::MAX,
            _ => 1 << device,
        };
        Self { extent, device, storage, offset, readers: users.into(), writers: users.into() }
    }

    /// Says what `device`'s kernels may do here. A mapping starts with no access at all, host
    /// memory with all, and anything else with access for its own device.
    pub(crate) fn set_access(&self, device: usize, read: bool, write: bool) {
        for (set, allowed) in [(&self.readers, read), (&self.writers, write)] {
            if allowed {
                set.fetch_or(1 << device, Relaxed);
            } else {
                set.fetch_and(!(1 << device), Relaxed);
            }
        }
    }

    /// Whether a kernel on `device` may read or write here.
    pub(crate) fn allows(&self, device: usize, write: bool) -> bool {
        let users = if write { &self.writers } else { &self.readers };
        users.load(Relaxed) >> device & 1 == 1
    }

    /// Where the byte at `address` really is. Only an address inside the region gives a pointer
    /// that may be used.
    pub(crate) fn pointer(&self, address: u64) -> *mut u8 {
        self.storage.start().wrapping_add(self.position(address))
    }

    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    /// The undefined bits of each byte of a range. Empty where they are not kept.
    pub(crate) fn undefined(&self, address: u64, len: usize) -> &[AtomicU8] {
        let definition = self.storage.definition.as_ref();
        definition.map_or(&[], |it| &it.undefined[self.position(address)..][..len])
    }

    pub(crate) fn mark_written(&self, address: u64, len: usize) {
        self.undefined(address, len).iter().for_each(|bits| bits.store(0, Relaxed));
    }

    /// Makes a range that was copied from `source` as undefined as its origin.
    pub(super) fn inherit_undefined(&self, address: u64, source: &Self, from: u64, len: usize) {
        let theirs = source.undefined(from, len);
        for (index, ours) in self.undefined(address, len).iter().enumerate() {
            ours.store(theirs.get(index).map_or(0, |bits| bits.load(Relaxed)), Relaxed);
        }
        if let Some(bytes) = source.known_element_bytes() {
            self.note_element_bytes(bytes);
        }
    }

    /// Notes that it holds elements of this size, in which there may be padding.
    pub(crate) fn note_element_bytes(&self, bytes: usize) {
        if let Some(definition) = &self.storage.definition {
            definition.element_bytes.fetch_max(bytes, Relaxed);
        }
    }

    fn known_element_bytes(&self) -> Option<usize> {
        let bytes = self.storage.definition.as_ref()?.element_bytes.load(Relaxed);
        (bytes > 0).then_some(bytes)
    }

    /// The size of its elements, or if that is not known, more than padding is likely to have.
    pub(crate) fn element_bytes(&self) -> usize {
        self.known_element_bytes().unwrap_or(32)
    }

    /// Notes the place of a kernel's store that left it unwritten.
    pub(crate) fn note_copier(&self, place: impl FnOnce() -> String) {
        if let Some(definition) = &self.storage.definition {
            definition.copier.get_or_init(place);
        }
    }

    pub(crate) fn copier(&self) -> Option<&String> {
        self.storage.definition.as_ref()?.copier.get()
    }

    /// The address of the first element in a range of which nothing was written.
    pub(super) fn first_unwritten(&self, address: u64, len: usize) -> Option<u64> {
        let element = self.element_bytes() as u64;
        let base = self.extent.base;
        let first = base + (address - base) / element * element;
        (first..address + len as u64).step_by(element as usize).find(|&start| {
            let bytes = self.undefined(start, element.min(self.extent.end() - start) as usize);
            !bytes.is_empty() && bytes.iter().all(|bits| bits.load(Relaxed) == UNWRITTEN)
        })
    }

    fn position(&self, address: u64) -> usize {
        self.offset.wrapping_add(address.wrapping_sub(self.extent.base) as usize)
    }
}
