//! The pinned memory through which a context moves ordinary host memory.
//!
//! It is a few equal slots, pinned when first needed. A transfer borrows a part of one, and the
//! slot remembers which copies use it, so nobody has to wait for them until it is needed again.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use cuda_rt_sys::driver::DriverError;

use super::pinned::PinnedPages;
use crate::Stream;
use crate::handle::lock;
use crate::order::Stamp;

pub(super) const SLOT_BYTES: usize = 2 << 20;
const MAX_SLOTS: usize = 32;
/// This much of a slot is handed out before asking the driver whether a recent one is free again.
const WARM_BYTES: usize = 256 << 10;
const RECENT_SLOTS: usize = 3;
const PART_ALIGNMENT: usize = 256;

#[derive(Default)]
pub(super) struct Staging(Mutex<Slots>);

#[derive(Default)]
struct Slots {
    /// Those that no thread has borrowed, in the order in which they came back.
    returned: VecDeque<Slot>,
    count: usize,
}

struct Slot {
    pages: PinnedPages,
    /// The bytes from here on are free.
    filled: usize,
    /// Each stream's last copy from or to the bytes before that.
    uses: Vec<Stamp>,
}

/// Bytes of a slot that no earlier copy uses. Dropping it returns the slot.
pub(super) struct Part<'a> {
    staging: &'a Staging,
    /// `None` only while the part is dropped.
    slot: Option<Slot>,
    start: usize,
    len: usize,
}

impl Staging {
    /// Borrows `len` bytes, at most a slot's. It may wait for `stream`, but never for another, and
    /// gives `None` if other streams hold all slots or no memory can be pinned.
    pub(super) fn borrow(
        &self,
        stream: &Stream,
        len: usize,
    ) -> Result<Option<Part<'_>>, DriverError> {
        let Some(slot) = self.pick(stream, len) else { return Ok(None) };
        let mut part = Part { staging: self, slot: Some(slot), start: 0, len };
        let slot = part.slot();
        if !slot.has_room(len) {
            slot.uses.iter().try_for_each(Stamp::wait)?;
        }
        slot.uses.retain(|last| !last.timeline.has_finished(last.number));
        let start = if slot.uses.is_empty() { 0 } else { slot.filled };
        slot.filled = (start + len).next_multiple_of(PART_ALIGNMENT);
        part.start = start;
        Ok(Some(part))
    }

    /// A slot that has room, or whose unfinished copies are all `stream`'s.
    fn pick(&self, stream: &Stream, len: usize) -> Option<Slot> {
        let is_done = |last: &Stamp| last.poll() == Ok(true);
        let mut slots = lock(&self.0);
        // The start of a recent slot is the likeliest to be in the host's caches.
        let returned = &mut slots.returned;
        let is_free = |&at: &usize| returned[at].uses.iter().all(is_done);
        let latest = returned.len().checked_sub(1);
        let found = latest
            .filter(|&at| returned[at].filled + len <= WARM_BYTES)
            .or_else(|| (0..returned.len()).rev().take(RECENT_SLOTS).find(is_free))
            .or_else(|| returned.iter().rposition(|slot| slot.has_room(len)))
            .or_else(|| latest.map(|_| 0).filter(is_free));
        if let Some(at) = found {
            return returned.remove(at);
        }
        if slots.count < MAX_SLOTS {
            slots.count += 1;
            drop(slots);
            if let Ok(pages) = PinnedPages::new(stream.context().handle(), SLOT_BYTES, 0) {
                return Some(Slot { pages, filled: 0, uses: Vec::new() });
            }
            slots = lock(&self.0);
            slots.count -= 1;
        }
        let may_wait_for = |last: &Stamp| last.timeline.id == stream.timeline().id || is_done(last);
        let oldest = slots.returned.iter().position(|slot| slot.uses.iter().all(may_wait_for))?;
        slots.returned.remove(oldest)
    }
}

impl Slot {
    fn has_room(&self, len: usize) -> bool {
        self.filled + len <= SLOT_BYTES
            || self.uses.iter().all(|last| last.timeline.has_finished(last.number))
    }
}

impl Part<'_> {
    fn slot(&mut self) -> &mut Slot {
        self.slot.as_mut().expect("the slot is taken only by the destructor")
    }

    /// The bytes, which the host may touch while no copy that was noted for them is running.
    pub(super) fn bytes(&mut self) -> *mut [MaybeUninit<u8>] {
        let first = self.slot().pages.host().wrapping_add(self.start);
        std::ptr::slice_from_raw_parts_mut(first.cast(), self.len)
    }

    /// Keeps the bytes from being reused until `copy` is done.
    pub(super) fn note(&mut self, copy: Stamp) {
        let uses = &mut self.slot().uses;
        uses.retain(|earlier| earlier.timeline.id != copy.timeline.id);
        uses.push(copy);
    }
}

impl Drop for Part<'_> {
    fn drop(&mut self) {
        lock(&self.staging.0).returned.extend(self.slot.take());
    }
}
