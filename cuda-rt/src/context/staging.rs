//! The pinned memory through which a context moves ordinary host memory.
//!
//! It is a few equal slabs, pinned when first needed. A transfer borrows a part of one, and the
//! slab remembers which copies use it, so nobody has to wait for them until it is needed again.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use cuda_rt_sys::driver::DriverError;

use crate::order::{Stamp, Timeline};
use crate::raw::PinnedPages;
use crate::sync::lock;

pub(crate) const SLAB_BYTES: usize = 2 << 20;
const MAX_SLABS: usize = 32;
/// This much of a slab is handed out before asking the driver whether a recent one is free again.
const WARM_BYTES: usize = 256 << 10;
const RECENT_SLABS: usize = 3;
const PART_ALIGNMENT: usize = 256;

/// How the host gets at the bytes of a part.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    /// Through its caches, so the bytes had best be ones that it has just used.
    Cached,
    /// The same, in memory that need not be pinned. The driver sends a few pageable bytes along with
    /// the command, which is faster than having the device fetch them.
    Inline,
    /// Past its caches, which is slow for bytes that are in them.
    Uncached,
}

#[derive(Default)]
pub(crate) struct Staging(Mutex<Slabs>);

#[derive(Default)]
struct Slabs {
    /// Those that no thread has borrowed, in the order in which they came back.
    returned: VecDeque<Slab>,
    count: usize,
}

struct Slab {
    pages: PinnedPages,
    /// Pageable memory that stands in for the first pages, on the [`Route::Inline`]. CUDA does not
    /// promise to be done with it before the copy is, so it is lent like them.
    pageable: Vec<MaybeUninit<u8>>,
    /// Whether it was last lent for the [`Route::Uncached`]. It is kept for that while there are others.
    is_uncached: bool,
    /// The bytes from here on are free.
    filled: usize,
    /// Each stream's last copy from or to the bytes before that.
    uses: Vec<Stamp>,
}

/// Bytes of a slab that no earlier copy uses. Dropping it returns the slab.
pub(crate) struct Part<'a> {
    staging: &'a Staging,
    /// `None` only while the part is dropped.
    slab: Option<Slab>,
    start: usize,
    len: usize,
    route: Route,
}

impl Staging {
    /// Borrows `len` bytes, at most a slab's. It may wait for `stream`, but never for another, and
    /// gives `None` if other streams hold all slabs or no memory can be pinned.
    pub(crate) fn borrow(
        &self,
        stream: &Timeline,
        len: usize,
        route: Route,
    ) -> Result<Option<Part<'_>>, DriverError> {
        let Some(slab) = self.pick(stream, len, route) else { return Ok(None) };
        let mut part = Part { staging: self, slab: Some(slab), start: 0, len, route };
        let slab = part.slab();
        slab.is_uncached = route == Route::Uncached;
        if !slab.has_room(len) {
            slab.uses.iter().try_for_each(Stamp::wait)?;
        }
        slab.uses.retain(|last| !last.timeline.has_finished(last.number));
        let start = if slab.uses.is_empty() { 0 } else { slab.filled };
        slab.filled = (start + len).next_multiple_of(PART_ALIGNMENT);
        part.start = start;
        Ok(Some(part))
    }

    /// A slab that has room, or whose unfinished copies are all `stream`'s.
    fn pick(&self, stream: &Timeline, len: usize, route: Route) -> Option<Slab> {
        let mut slabs = lock(&self.0);
        let is_uncached = route == Route::Uncached;
        if let Some(position) = slabs.usable_now(len, is_uncached) {
            return slabs.returned.remove(position);
        }
        if slabs.count < MAX_SLABS {
            slabs.count += 1;
            drop(slabs);
            if let Ok(pages) = PinnedPages::new(stream.raw_context(), SLAB_BYTES, 0) {
                let pageable = Vec::with_capacity(WARM_BYTES);
                return Some(Slab { pages, pageable, is_uncached, filled: 0, uses: Vec::new() });
            }
            slabs = lock(&self.0);
            slabs.count -= 1;
        }
        if let Some(position) = slabs.usable_now(len, !is_uncached) {
            return slabs.returned.remove(position);
        }
        let may_wait_for = |last: &Stamp| last.timeline.id == stream.id || is_done(last);
        let oldest = slabs.returned.iter().position(|slab| slab.uses.iter().all(may_wait_for))?;
        slabs.returned.remove(oldest)
    }
}

fn is_done(copy: &Stamp) -> bool {
    copy.poll() == Ok(true)
}

impl Slabs {
    /// The position of a returned slab of one kind that has room for `len` bytes without a wait.
    fn usable_now(&self, len: usize, is_uncached: bool) -> Option<usize> {
        let all = self.returned.iter().enumerate();
        let newest_first = all.rev().filter(|(_, slab)| slab.is_uncached == is_uncached);
        let is_free = |(_, slab): &(usize, &Slab)| slab.uses.iter().all(is_done);
        let with_room = || newest_first.clone().find(|(_, slab)| slab.has_room(len));
        let recent = || newest_first.clone().take(RECENT_SLABS).find(is_free);
        // Of the others only the oldest is asked about, as it is the likeliest to be free.
        let oldest = || newest_first.clone().next_back().filter(is_free);
        let found = if is_uncached {
            // Asking the driver whether a copy is done puts an event between it and the next.
            with_room().or_else(recent).or_else(oldest)
        } else {
            // The start of a recent slab is the likeliest to be in the host's caches, so one that
            // can start over is worth asking for.
            let latest = newest_first.clone().next();
            let warm = latest.filter(|(_, slab)| slab.filled + len <= WARM_BYTES);
            warm.or_else(recent).or_else(with_room).or_else(oldest)
        };
        found.map(|(position, _)| position)
    }
}

impl Slab {
    fn has_room(&self, len: usize) -> bool {
        self.filled + len <= SLAB_BYTES
            || self.uses.iter().all(|last| last.timeline.has_finished(last.number))
    }
}

impl Part<'_> {
    fn slab(&mut self) -> &mut Slab {
        self.slab.as_mut().expect("the slab is taken only by the destructor")
    }

    /// The bytes, which the host may touch while no copy that was noted for them is running.
    pub(crate) fn bytes(&mut self) -> *mut [MaybeUninit<u8>] {
        let is_pageable = self.route == Route::Inline && self.start + self.len <= WARM_BYTES;
        let slab = self.slab();
        let base = if is_pageable { slab.pageable.as_mut_ptr() } else { slab.pages.host().cast() };
        std::ptr::slice_from_raw_parts_mut(base.wrapping_add(self.start), self.len)
    }

    /// Keeps the bytes from being reused until `copy` is done.
    pub(crate) fn note(&mut self, copy: Stamp) {
        let uses = &mut self.slab().uses;
        uses.retain(|earlier| earlier.timeline.id != copy.timeline.id);
        uses.push(copy);
    }
}

impl Drop for Part<'_> {
    fn drop(&mut self) {
        lock(&self.staging.0).returned.extend(self.slab.take());
    }
}
