//! The regions of global memory that a core has used lately.

use std::sync::Arc;

use super::Run;
use crate::isa::Register;
use crate::memory::Region;

const CAPACITY: usize = 16;

/// Adjacent addresses that the launch may read.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) base: u64,
    pub(super) len: u64,
    pub(super) start: *mut u8,
    pub(super) writable: bool,
}

impl Window {
    #[inline]
    pub(super) fn holds(&self, address: u64, size: usize) -> bool {
        let offset = address.wrapping_sub(self.base);
        offset < self.len && size as u64 <= self.len - offset
    }

    /// Whether it holds `size` bytes at each address, and they are aligned to that.
    #[inline(always)]
    pub(super) fn holds_all(&self, addresses: &Register, size: usize) -> bool {
        // A stray address makes one of two differences negative. Unlike comparisons of 64-bit
        // numbers, this is vectorised on every processor.
        let last = self.len.wrapping_sub(size as u64);
        let mut signs = last;
        let mut low_bits = 0;
        for &address in addresses {
            let offset = address.wrapping_sub(self.base);
            signs |= offset | last.wrapping_sub(offset);
            low_bits |= address;
        }
        signs >> 63 == 0 && low_bits & (size as u64 - 1) == 0
    }

    #[inline]
    pub(super) fn pointer(&self, address: u64) -> *mut u8 {
        self.start.wrapping_add(address.wrapping_sub(self.base) as usize)
    }
}

/// A window stays valid until the next call of `find`, even if its region is freed meanwhile.
#[derive(Default)]
pub(super) struct Regions {
    /// The most recent is at the end.
    known: Vec<(Window, Arc<Region>)>,
    frees: u64,
}

impl Regions {
    /// The region that holds `address`, if the launch may read it.
    #[inline]
    pub(super) fn find(&mut self, run: &Run<'_>, address: u64) -> Option<Window> {
        let frees = run.memory.frees();
        if std::mem::replace(&mut self.frees, frees) != frees {
            self.known.clear();
        }
        let found = self.known.iter().rposition(|(window, _)| window.holds(address, 1));
        let index = found.or_else(|| self.fetch(run, address))?;
        Some(self.known[index].0)
    }

    /// The region behind the window that `find` gives.
    pub(super) fn region(&mut self, run: &Run<'_>, address: u64) -> Option<&Region> {
        self.find(run, address)?;
        self.known.iter().rfind(|(window, _)| window.holds(address, 1)).map(|(_, region)| &**region)
    }

    #[cold]
    fn fetch(&mut self, run: &Run<'_>, address: u64) -> Option<usize> {
        let region = run.memory.find(address)?;
        let allows = |write| region.allows(run.launch.device, write);
        if !allows(false) {
            return None;
        }
        let base = region.extent.base;
        let len = region.extent.len as u64;
        let window = Window { base, len, start: region.pointer(base), writable: allows(true) };
        if self.known.len() == CAPACITY {
            self.known.remove(0);
        }
        self.known.push((window, region));
        Some(self.known.len() - 1)
    }
}
