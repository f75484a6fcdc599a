//! One range of addresses that kernels can use.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Storage;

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

    pub(crate) fn mark_written(&self, address: u64, len: usize) {
        self.storage.mark(self.position(address), len, true);
    }

    /// Whether nothing has ever written any byte of the range. Always false unless strict.
    pub(crate) fn is_unwritten(&self, address: u64, len: usize) -> bool {
        let flags = self.storage.written(self.position(address), len);
        flags.is_some_and(|flags| !flags.iter().any(|flag| flag.load(Relaxed)))
    }

    /// Makes a range that was copied from `source` as unwritten as its origin.
    pub(super) fn inherit_written(&self, address: u64, source: &Self, from: u64, len: usize) {
        let ours = self.storage.written(self.position(address), len);
        match (ours, source.storage.written(source.position(from), len)) {
            (Some(ours), Some(theirs)) => {
                ours.iter()
                    .zip(theirs)
                    .for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
            }
            _ => self.mark_written(address, len),
        }
    }

    fn position(&self, address: u64) -> usize {
        self.offset.wrapping_add(address.wrapping_sub(self.extent.base) as usize)
    }
}
