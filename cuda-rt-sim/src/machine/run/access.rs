//! One lane's access to memory, with every check.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

use super::{Executor, Step, lanes};
use crate::machine::address::{SHARED_SPAN, Space, array_of, in_block, rank_of, slot_of};
use crate::machine::program::{Area, SharedKind};
use crate::machine::race::{Cell, Conflict, Strength, View, ended};

/// Stands for the cluster's barrier among the keys of targets, none of which is null.
pub(in crate::machine) const CLUSTER_KEY: u64 = 0;

/// What an instruction does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::machine) enum Usage {
    Read,
    Write,
    Atomic,
}

/// Bytes that a lane may use: in bounds, and aligned to their size, which is a power of two.
/// It must be used before the executor reaches for other memory.
#[derive(Clone, Copy)]
pub(in crate::machine) struct Target {
    pub(super) pointer: *mut u8,
    pub(in crate::machine) size: usize,
    pub(in crate::machine) lane: usize,
    /// Never `Generic`.
    pub(in crate::machine) space: Space,
    pub(super) address: u64,
    /// Its place in the cluster's shared memory, or in the lane's stack.
    pub(in crate::machine) offset: usize,
}

/// Evaluates `$body` with `$atom` as the atomic integer of `$bytes` bytes at `$pointer`.
macro_rules! with_atomic {
    ($pointer:expr, $bytes:expr, |$atom:ident| $body:expr) => {
        with_atomic!($pointer, $bytes, $atom, $body, 1 AtomicU8, 2 AtomicU16, 4 AtomicU32, _ AtomicU64)
    };
    ($pointer:expr, $bytes:expr, $atom:ident, $body:expr, $($size:tt $type:ident),*) => {
        match $bytes {
            $($size => {
                // SAFETY: a target is live and aligned, and `element` keeps inside it. Kernels
                // touch memory only through these atomics.
                let $atom = unsafe { $type::from_ptr($pointer.cast()) };
                $body
            })*
        }
    };
}

#[allow(clippy::useless_conversion, reason = "one of the four widths is `u64` already")]
impl Target {
    #[inline(always)]
    fn element(&self, index: usize, bytes: usize) -> *mut u8 {
        assert!(matches!(bytes, 1 | 2 | 4 | 8) && (index + 1) * bytes <= self.size);
        self.pointer.wrapping_add(index * bytes)
    }

    /// The element with this `index`, where each has `bytes` bytes.
    #[inline(always)]
    pub(in crate::machine) fn get(&self, index: usize, bytes: usize) -> u64 {
        with_atomic!(self.element(index, bytes), bytes, |atom| atom.load(Ordering::Relaxed).into())
    }

    #[inline(always)]
    pub(in crate::machine) fn set(&self, index: usize, bytes: usize, value: u64) {
        with_atomic!(self.element(index, bytes), bytes, |atom| {
            atom.store(value as _, Ordering::Relaxed);
        });
    }

    /// Changes the value atomically, and returns the old one.
    pub(in crate::machine) fn update(&self, change: impl Fn(u64) -> u64) -> u64 {
        with_atomic!(self.element(0, self.size), self.size, |atom| {
            let order = Ordering::SeqCst;
            let (Ok(old) | Err(old)) =
                atom.fetch_update(order, order, |old| Some(change(old.into()) as _));
            old.into()
        })
    }

    /// Its `bytes` bytes after the first `skipped`, which are a multiple of those.
    pub(in crate::machine) fn part(&self, skipped: usize, bytes: usize) -> Self {
        assert!(skipped.is_multiple_of(bytes) && skipped + bytes <= self.size);
        let pointer = self.pointer.wrapping_add(skipped);
        let address = self.address + skipped as u64;
        Self { pointer, size: bytes, address, offset: self.offset + skipped, ..*self }
    }

    /// A number for its place that is the same for all threads that can reach it.
    pub(in crate::machine) fn key(&self) -> u64 {
        self.space.window()
            + if self.space == Space::Shared { self.offset as u64 } else { self.address }
    }
}

/// The offset of `size` bytes at a local `address`, if they lie in one of `areas`.
#[inline]
fn locate(areas: &[Area], address: u64, size: usize) -> Option<usize> {
    let (slot, offset) = slot_of(address);
    let area = areas.get(slot)?;
    (offset >= 0 && offset as usize + size <= area.len).then(|| area.start + offset as usize)
}

impl Executor<'_> {
    /// The block of the cluster that a shared address is in, and the address as that block knows it.
    #[inline]
    pub(in crate::machine) fn owner_of(&self, address: u64) -> (usize, u64) {
        match rank_of(address) {
            (Some(rank), own) if self.run.cluster_blocks > 1 && rank < self.run.cluster_blocks => {
                (rank, own)
            }
            _ => (self.block.rank, address),
        }
    }

    /// The shared address that is `address` for every block of the cluster, in the block `rank`.
    pub(in crate::machine) fn address_in(&self, address: u64, rank: usize) -> u64 {
        if self.run.cluster_blocks > 1 { in_block(address, rank) } else { address }
    }

    /// The shared address whose low bits, which is all that `wgmma` has, are `short`.
    pub(in crate::machine) fn widen_shared(&self, short: u64) -> u64 {
        let mut variables = self.run.program.shared.iter().zip(&self.run.shared);
        let found = variables.find_map(|(variable, area)| {
            let offset = short.wrapping_sub(variable.address) % SHARED_SPAN;
            (offset < area.len as u64 && variable.kind != SharedKind::Reserved)
                .then_some(variable.address + offset)
        });
        found.unwrap_or(short)
    }

    #[inline]
    fn locate_shared(&self, address: u64, size: usize) -> Option<usize> {
        let (rank, address) = self.owner_of(address);
        let slot = slot_of(address).0;
        let area = self.run.shared.get(slot).filter(|_| self.cluster.ended >> rank & 1 == 0)?;
        let offset = address.checked_sub(self.run.program.shared[slot].address)? as usize;
        (offset + size <= area.len).then(|| rank * self.run.shared_bytes + area.start + offset)
    }

    /// Checks bounds, permission and alignment.
    #[inline(always)]
    pub(in crate::machine) fn reach(
        &mut self,
        lane: usize,
        (space, address): (Space, u64),
        size: usize,
        usage: Usage,
    ) -> Step<Target> {
        let (space, address) = space.resolve(address);
        let found = match space {
            Space::Shared => self
                .locate_shared(address, size)
                .map(|offset| (self.cluster.shared.pointer(offset), offset)),
            Space::Local => self.warp.stacks.get_mut(lane).and_then(|stack| {
                let (array, plain) = array_of(address);
                let offset = locate(&stack.areas, plain, size)?;
                let fits = |bounds: Area| bounds.holds(slot_of(plain).1, size);
                (array.is_none() || stack.array(self.run.program, address).is_some_and(fits))
                    .then(|| (stack.memory.pointer(offset), offset))
            }),
            Space::Parameter => {
                let end = address.saturating_add(size as u64);
                let start = self.run.parameters.as_ptr().cast::<u8>().cast_mut();
                (usage == Usage::Read && end <= self.run.launch.parameters.len() as u64)
                    .then(|| (start.wrapping_add(address as usize), 0))
            }
            Space::Global | Space::Generic => (self.core.regions.find(self.run, address))
                .filter(|window| window.holds(address, size))
                .filter(|window| window.writable || usage == Usage::Read)
                .map(|window| (window.pointer(address), 0)),
        };
        match found {
            Some((pointer, offset)) if address & (size as u64 - 1) == 0 => {
                let target = Target { pointer, size, lane, space, address, offset };
                if self.run.is_watched {
                    self.core.touched.push((target, usage));
                }
                Ok(target)
            }
            _ => Err(self.bad_access(lane, (space, address), size, usage, found.is_some())),
        }
    }

    /// Checks a read for races.
    #[inline(always)]
    pub(in crate::machine) fn note_read(&mut self, target: &Target, strength: Strength) -> Step {
        let pc = self.path.pc;
        self.note(target, Usage::Read, |cell, view| cell.read(view, pc, strength))
    }

    /// Checks that no other thread's write can come between a read and the write of a value that
    /// was made from it.
    pub(in crate::machine) fn note_update(&mut self, target: &Target) -> Step {
        self.note(target, Usage::Write, |cell, view| cell.update(view))
    }

    /// Checks a write for races. It is `unchanged` if memory already holds its value.
    #[inline(always)]
    pub(in crate::machine) fn note_write(
        &mut self,
        target: &Target,
        strength: Strength,
        unchanged: bool,
    ) -> Step {
        self.note_claim(target, strength, unchanged)?;
        if self.run.launch.settings.strict {
            self.set_undefined(target, |_| 0);
        }
        Ok(())
    }

    /// As `note_write`, for a write that has begun and not yet happened.
    #[inline(always)]
    pub(in crate::machine) fn note_claim(
        &mut self,
        target: &Target,
        strength: Strength,
        unchanged: bool,
    ) -> Step {
        let pc = self.path.pc;
        self.note(target, Usage::Write, |cell, view| cell.write(view, pc, strength, unchanged))
    }

    #[inline(always)]
    fn note(
        &mut self,
        target: &Target,
        usage: Usage,
        visit: impl Fn(&mut Cell, &View<'_>) -> Result<(), Conflict>,
    ) -> Step {
        let thread = self.thread(target.lane);
        let cells = match target.space {
            Space::Shared => {
                let writes = usage != Usage::Read;
                if let Some(pc) =
                    self.cluster.in_flight.conflict(target.offset, target.size, writes)
                {
                    return Err(self.still_in_flight(target, usage, pc));
                }
                let shift = self.run.shared_shift;
                &mut self.cluster.shadow[target.offset >> shift..][..target.size >> shift]
            }
            Space::Global if self.run.is_judged_strictly() => {
                let shift = self.run.global_shift;
                self.core.shadow.cells(target.address >> shift, target.size >> shift)
            }
            _ => return Ok(()),
        };
        let view = self.block.order.view(thread, target.space == Space::Shared);
        for cell in cells {
            if let Err(conflict) = visit(cell, &view) {
                return Err(self.race(target, usage, &conflict));
            }
        }
        Ok(())
    }

    /// Records that the copy engine has written `targets` in shared memory for the instruction at
    /// `pc`. Only those who then acquire `barrier` are ordered after that.
    pub(in crate::machine) fn note_delivery(
        &mut self,
        targets: &[Target],
        barrier: &Target,
        pc: u32,
    ) {
        let order = &self.block.order;
        let shift = self.run.shared_shift;
        let engine = order.engine_view(barrier.offset / barrier.size);
        for target in targets {
            let cells = &mut self.cluster.shadow[target.offset >> shift..][..target.size >> shift];
            cells.iter_mut().for_each(|cell| cell.overwrite(&engine, pc));
        }
        order.release_engine(&engine, barrier.key(), &mut self.cluster.releases);
    }

    /// Orders those who later pass the cluster's barrier after all that the active lanes have done.
    pub(in crate::machine) fn release_to_cluster(&mut self) {
        let releases = &mut self.cluster.releases;
        self.block.order.release_lanes(self.warp.index, self.active, CLUSTER_KEY, releases);
    }

    pub(in crate::machine) fn acquire_from_cluster(&mut self) {
        for lane in lanes(self.active) {
            self.block.order.acquire(self.thread(lane), ended(CLUSTER_KEY), &self.cluster.releases);
        }
    }

    /// Orders the lane of an `mbarrier` after the arrivals of the phases that have ended.
    pub(in crate::machine) fn acquire_phases(&mut self, barrier: &Target) {
        let thread = self.thread(barrier.lane);
        self.block.order.acquire(thread, ended(barrier.key()), &self.cluster.releases);
    }

    /// Orders whoever later acquires `target` after all that its lane has done.
    pub(in crate::machine) fn release(&mut self, target: &Target) {
        if self.run.finds_races {
            let thread = self.thread(target.lane);
            let is_wide = self.orders_the_grid(target);
            let releases =
                if is_wide { &mut self.core.releases } else { &mut self.cluster.releases };
            self.block.order.release(thread, target.key(), releases);
        }
    }

    pub(in crate::machine) fn acquire(&mut self, target: &Target) {
        if self.run.finds_races {
            let thread = self.thread(target.lane);
            let is_wide = self.orders_the_grid(target);
            let releases = if is_wide { &self.core.releases } else { &self.cluster.releases };
            self.block.order.acquire(thread, target.key(), releases);
        }
    }

    /// Order between blocks matters only to races in global memory.
    fn orders_the_grid(&self, target: &Target) -> bool {
        target.space == Space::Global && self.run.launch.settings.strict
    }
}
