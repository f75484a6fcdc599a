//! The regions of global memory that a core has used lately.

use std::sync::Arc;

use super::Run;
use crate::memory::Region;

const CAPACITY: usize = 16;

/// A region that the launch may read.
#[derive(Clone, Copy)]
pub(super) struct Window {
    base: u64,
    len: u64,
    start: *mut u8,
    pub(super) writable: bool,
}

impl Window {
    #[inline]
    pub(super) fn holds(&self, address: u64, size: usize) -> bool {
        // Written without branches, so that a check of 32 lanes is vectorised.
        let offset = address.wrapping_sub(self.base);
        (offset < self.len) & (size as u64 <= self.len.wrapping_sub(offset))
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

    /// The region that `find` has just found for `address`.
    pub(super) fn known(&self, address: u64) -> Option<&Region> {
        self.known.iter().rfind(|(window, _)| window.holds(address, 1)).map(|(_, region)| &**region)
    }

    #[cold]
    fn fetch(&mut self, run: &Run<'_>, address: u64) -> Option<usize> {
        let region = run.memory.find(address)?;
        let allows = |write| region.allows(run.launch.device, write);
        if !allows(false) {
            return None;
        }
        let (base, len) = (region.extent.base, region.extent.len as u64);
        let window = Window { base, len, start: region.pointer(base), writable: allows(true) };
        if self.known.len() == CAPACITY {
            self.known.remove(0);
        }
        self.known.push((window, region));
        Some(self.known.len() - 1)
    }
}
