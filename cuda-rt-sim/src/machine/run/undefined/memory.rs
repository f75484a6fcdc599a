//! Undefined bits on their way to and from memory.

use std::sync::atomic::Ordering::Relaxed;

use super::{Cause, Source};
use crate::isa::LANES;
use crate::machine::address::Space;
use crate::machine::instructions::Transfer;
use crate::machine::program::Slots;
use crate::machine::run::{Executor, Step, Target};
use crate::memory::{Kind, UNWRITTEN};

/// The most bytes in one access.
const MAX_SIZE: usize = 32;

/// The bits that stay undefined in the unfilled part of a struct that was copied to global memory.
/// Any use of the part is still found, but it is no longer unwritten, so it may be downloaded.
const UNFILLED: u8 = !0x20;

/// The undefined bits of each byte of a [`Target`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::machine) struct Undefined(pub(in crate::machine) [u8; MAX_SIZE]);

impl Undefined {
    /// Those of the element with this `index`, where each has `bytes` bytes.
    pub(in crate::machine) fn get(&self, index: usize, bytes: usize) -> u64 {
        self.0[index * bytes..][..bytes].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub(in crate::machine) fn set(&mut self, index: usize, bytes: usize, bits: u64) {
        self.0[index * bytes..][..bytes].copy_from_slice(&bits.to_le_bytes()[..bytes]);
    }

    pub(in crate::machine) fn any(&self) -> bool {
        *self != Self::default()
    }

    fn is_whole(&self, size: usize) -> bool {
        self.0[..size].iter().all(|&bits| bits == UNWRITTEN)
    }
}

impl Executor<'_> {
    /// Replaces the undefined bits of each byte of `target`, given its position and its old ones.
    #[inline]
    fn visit_undefined(&mut self, target: &Target, mut visit: impl FnMut(usize, u8) -> u8) {
        let &Target { size, lane, space, address, offset, .. } = target;
        let bytes = match space {
            Space::Shared => self.cluster.shared.undefined(offset, size),
            Space::Local => self.warp.stacks[lane].memory.undefined(offset, size),
            Space::Parameter => return,
            Space::Global | Space::Generic => {
                let region = self.core.regions.region(self.run, address);
                let bytes = region.map_or(&[][..], |region| region.undefined(address, size));
                for (index, bits) in bytes.iter().enumerate() {
                    bits.store(visit(index, bits.load(Relaxed)), Relaxed);
                }
                return;
            }
        };
        bytes.iter_mut().enumerate().for_each(|(index, bits)| *bits = visit(index, *bits));
    }

    /// None unless the launch is strict.
    pub(in crate::machine) fn undefined_in(&mut self, target: &Target) -> Undefined {
        let mut undefined = Undefined::default();
        if self.run.launch.settings.strict {
            self.visit_undefined(target, |index, bits| {
                undefined.0[index] = bits;
                bits
            });
        }
        undefined
    }

    /// Sets the undefined bits of each byte of `target`, by its position.
    pub(in crate::machine) fn set_undefined(
        &mut self,
        target: &Target,
        bits: impl Fn(usize) -> u8,
    ) {
        if self.run.launch.settings.strict {
            self.visit_undefined(target, |index, _| bits(index));
        }
    }

    /// The cause of what is undefined in a value that the current instruction reads.
    pub(in crate::machine) fn read_of(
        &self,
        &Target { space, address, size, .. }: &Target,
    ) -> Cause {
        Cause::new(Source::Memory { space, address, size }, self.path.pc)
    }

    /// For the reads whose values are not followed: faults if nothing of `target` was written.
    pub(in crate::machine) fn require_written(&mut self, target: &Target) -> Step {
        if self.undefined_in(target).is_whole(target.size) {
            return self.refuse_undefined(target.lane, self.read_of(target), "this instruction");
        }
        Ok(())
    }

    pub(super) fn follow_load(&mut self, transfer: &Transfer, slots: Slots<'_>) {
        let mut found = None;
        for position in 0..self.core.touched.len() {
            let (target, _) = self.core.touched[position];
            let undefined = self.undefined_in(&target);
            if undefined.any() {
                let (bits, _) = found.get_or_insert(([[0; LANES]; 4], self.read_of(&target)));
                for (index, bits) in bits.iter_mut().enumerate().take(slots.outputs.len()) {
                    bits[target.lane] =
                        transfer.extended(undefined.get(index, transfer.element_bytes()));
                }
            }
        }
        for (index, &slot) in slots.outputs.iter().enumerate() {
            let undefined = found.as_ref().map(|(bits, cause)| (&bits[index], *cause));
            self.warp.set_undefined(self.here(), slot, undefined);
        }
    }

    pub(super) fn follow_store(&mut self, transfer: &Transfer, slots: Slots<'_>) -> Step {
        let here = self.here();
        let elements: Vec<_> = (slots.inputs[1..].iter().enumerate())
            .filter_map(|(index, &slot)| Some((index, self.warp.undefined(here, slot)?)))
            .collect();
        if elements.is_empty() {
            return Ok(());
        }
        for position in 0..self.core.touched.len() {
            let (target, _) = self.core.touched[position];
            let mut undefined = Undefined::default();
            let mut causes = Vec::new();
            for (index, (bits, cause)) in &elements {
                let bits = bits[target.lane] & transfer.ty.mask();
                undefined.set(*index, transfer.element_bytes(), bits);
                causes.extend((bits != 0).then_some(*cause));
            }
            if let Some(cause) = causes.into_iter().min_by_key(|cause| cause.is_copy) {
                self.store_undefined(&target, undefined, cause, transfer.is_part)?;
            }
        }
        Ok(())
    }

    /// Follows a write of undefined bits. In global memory that is a result, and so a fault, unless it
    /// copies a part of a struct, or one buffer to another. `is_part` says that it is the former.
    pub(in crate::machine) fn store_undefined(
        &mut self,
        target: &Target,
        undefined: Undefined,
        cause: Cause,
        is_part: bool,
    ) -> Step {
        let memory = self.run.memory;
        let mut kept = u8::MAX;
        if target.space == Space::Global
            && let Some(region) = memory.find(target.address)
        {
            let is_part =
                is_part || !undefined.is_whole(target.size) || target.size < region.element_bytes();
            let is_buffer = matches!(
                cause.source,
                Source::Memory { space: Space::Global, address, .. }
                    if memory.find(address).is_some_and(|from| from.extent.kind != Kind::Heap)
            );
            if !cause.is_copy || !(is_part || is_buffer) {
                return self.refuse_undefined(target.lane, cause, "a result in global memory");
            }
            if is_part {
                kept = UNFILLED;
            } else {
                region.note_copier(|| self.name_place(target.lane));
            }
        }
        self.set_undefined(target, |index| undefined.0[index] & kept);
        Ok(())
    }
}
