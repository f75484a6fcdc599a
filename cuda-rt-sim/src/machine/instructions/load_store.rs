//! `ld` and `st`.

use std::sync::atomic::{Ordering, fence};

use super::Op;
use crate::isa::{Register, Type};
use crate::machine::address::Space;
use crate::machine::decode::{Addressing, Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::{Slot, Slots};
use crate::machine::race::Strength;
use crate::machine::run::{Executor, Step, Usage, lanes};
use crate::memory::POISON;
use cuda_rt_ptx::Operand;

/// How an access takes part in synchronisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Semantics {
    Weak,
    /// Volatile, relaxed or acquiring. Any such read acquires what was released.
    Strong,
    Releasing,
}

impl Semantics {
    pub(super) fn take(modifiers: &mut Modifiers<'_>) -> Self {
        modifiers.ignore(&["weak", "mmio", "cta", "cluster", "gpu", "sys"]);
        let semantics = modifiers.take_with(|name| match name {
            "volatile" | "relaxed" | "acquire" | "cv" => Some(Self::Strong),
            "release" | "acq_rel" => Some(Self::Releasing),
            _ => None,
        });
        semantics.unwrap_or(Self::Weak)
    }
}

/// A load or a store. Its first input is the address's base.
#[derive(Debug)]
pub(in crate::machine) struct Transfer {
    pub(in crate::machine) addressing: Addressing,
    pub(in crate::machine) ty: Type,
    semantics: Semantics,
    /// The width of the registers that a load fills.
    register_bits: u8,
    /// Whether it names constant memory, which is otherwise global memory here.
    pub(super) is_constant: bool,
    /// A bit for each element of a load that nothing uses. The compiler widens loads.
    pub(in crate::machine) unused: u8,
    /// Whether a store is one of several that copy a struct.
    pub(in crate::machine) is_part: bool,
    /// Whether a volatile store's value is made from what was just read at its address.
    pub(in crate::machine) is_update: bool,
}

impl Transfer {
    pub(in crate::machine) fn is_weak(&self) -> bool {
        self.semantics == Semantics::Weak
    }

    pub(in crate::machine) fn element_bytes(&self) -> usize {
        self.ty.bits() as usize / 8
    }

    /// The register that results from loading these `bits`.
    pub(in crate::machine) fn extended(&self, bits: u64) -> u64 {
        self.ty.value(bits) as u64 & u64::MAX >> (64 - self.register_bits)
    }

    fn used(&self, count: usize) -> impl Iterator<Item = usize> {
        lanes(!u32::from(self.unused) & !(u32::MAX << count))
    }
}

impl Decoder<'_> {
    pub(super) fn load(&mut self, modifiers: Modifiers<'_>, operands: &[Operand<'_>]) -> Decoded {
        let [values, address, extra @ ..] = operands else { return Err(Refusal::UnknownForm) };
        let (base, count, mut transfer) = self.transfer(modifiers, address, extra)?;
        let mut outputs = Vec::new();
        for element in Self::elements(values, count)? {
            let (slot, bits) = self.sized_output(element)?;
            transfer.register_bits = transfer.register_bits.min(bits as u8);
            outputs.push(slot);
        }
        self.emit(Op::Load(transfer), &outputs, &[base])
    }

    pub(super) fn store(&mut self, modifiers: Modifiers<'_>, operands: &[Operand<'_>]) -> Decoded {
        let [address, values, extra @ ..] = operands else { return Err(Refusal::UnknownForm) };
        let (base, count, transfer) = self.transfer(modifiers, address, extra)?;
        let inputs = [vec![base], self.inputs(values, count, transfer.ty)?].concat();
        self.emit(Op::Store(transfer), &[], &inputs)
    }

    /// The base of the address, the number of elements, and the rest.
    fn transfer(
        &mut self,
        mut modifiers: Modifiers<'_>,
        address: &Operand<'_>,
        extra: &[Operand<'_>],
    ) -> Decoded<(Slot, usize, Transfer)> {
        let is_constant = modifiers.rest().contains(&"const");
        let space = modifiers.take_space();
        let ty = modifiers.take_type()?;
        let count = modifiers.take_from(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        let semantics = Semantics::take(&mut modifiers);
        if extra.len() != usize::from(modifiers.ignore_cache_hints()) || ty == Type::Pred {
            return Err(Refusal::UnknownForm);
        }
        modifiers.finish()?;
        let (base, addressing) = self.address(address, space, count * ty.bits() as usize / 8)?;
        Ok((
            base,
            count,
            Transfer {
                addressing,
                ty,
                semantics,
                register_bits: 64,
                is_constant,
                unused: 0,
                is_part: false,
                is_update: false,
            },
        ))
    }
}

/// Calls a method with the element's size in bytes as a constant.
macro_rules! by_width {
    ($self:ident.$method:ident($transfer:ident, $slots:ident)) => {
        match $transfer.ty.bits() {
            8 => $self.$method::<1>($transfer, $slots),
            16 => $self.$method::<2>($transfer, $slots),
            32 => $self.$method::<4>($transfer, $slots),
            _ => $self.$method::<8>($transfer, $slots),
        }
    };
}

impl Executor<'_> {
    #[inline(always)]
    pub(super) fn addresses(&self, addressing: &Addressing, base: Slot) -> Register {
        let mut addresses = *self.read(base);
        addresses.iter_mut().for_each(|address| *address = addressing.apply(*address));
        addresses
    }

    #[inline(always)]
    pub(super) fn load(&mut self, transfer: &Transfer, slots: Slots<'_>) -> Step {
        if transfer.addressing.space == Space::Parameter
            && matches!(slots.inputs[0], Slot::Constant(_))
        {
            return self.load_argument(transfer, slots);
        }
        by_width!(self.load_elements(transfer, slots))?;
        let bits = transfer.ty.bits();
        if transfer.ty.is_signed() && u32::from(transfer.register_bits) > bits {
            for &slot in slots.outputs {
                let values = *self.read(slot);
                self.assign(slot, |lane| transfer.extended(values[lane]));
            }
        }
        // Looking at the first lane and the last costs little, and finds a row or a tail.
        let values = self.read(slots.outputs[0]);
        let last = self.active.ilog2() as usize;
        for lane in [self.first_lane(), last] {
            if (values[lane] ^ POISON) & transfer.ty.mask() == 0 && bits > 8 {
                self.note_fresh_read(lane, transfer.addressing.space);
                break;
            }
        }
        Ok(())
    }

    /// Loads a part of the kernel's arguments that is the same for all lanes.
    #[inline(always)]
    fn load_argument(&mut self, transfer: &Transfer, slots: Slots<'_>) -> Step {
        let first = self.first_lane();
        let bytes = transfer.element_bytes();
        let address = (Space::Parameter, transfer.addressing.apply(self.read(slots.inputs[0])[0]));
        let target = self.reach(first, address, bytes * slots.outputs.len(), Usage::Read)?;
        for (index, &slot) in slots.outputs.iter().enumerate() {
            let value = transfer.extended(target.get(index, bytes));
            self.assign(slot, |_| value);
        }
        Ok(())
    }

    fn load_elements<const BYTES: usize>(&mut self, transfer: &Transfer, slots: Slots<'_>) -> Step {
        let space = transfer.addressing.space;
        let size = BYTES * slots.outputs.len();
        let first = self.first_lane();
        let is_weak = transfer.semantics == Semantics::Weak;
        let mut addresses = self.addresses(&transfer.addressing, slots.inputs[0]);
        if is_weak && let Some(spread) = self.reach_all((space, &mut addresses), size, Usage::Read)
        {
            for (index, &slot) in slots.outputs.iter().enumerate() {
                self.assign(slot, |lane| spread.target(lane).get(index, BYTES));
            }
            if transfer.unused == 0 {
                return self.note_reads(&spread, 0..size);
            }
            let mut used = transfer.used(slots.outputs.len());
            return used.try_for_each(|at| self.note_reads(&spread, at * BYTES..(at + 1) * BYTES));
        }
        for lane in lanes(self.active) {
            let target = self.reach(lane, (space, addresses[lane]), size, Usage::Read)?;
            for (index, &slot) in slots.outputs.iter().enumerate() {
                self.register(slot)[lane] = target.get(index, BYTES);
            }
            if !is_weak {
                self.acquire(&target);
                self.note_read(&target, Strength::Strong)?;
            } else if transfer.unused == 0 {
                self.note_read(&target, Strength::Plain)?;
            } else {
                for index in transfer.used(slots.outputs.len()) {
                    self.note_read(&target.part(index * BYTES, BYTES), Strength::Plain)?;
                }
            }
        }
        if !is_weak {
            fence(Ordering::Acquire);
            self.poll_memory(addresses[first], self.read(slots.outputs[0])[first]);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store(&mut self, transfer: &Transfer, slots: Slots<'_>) -> Step {
        by_width!(self.store_elements(transfer, slots))
    }

    fn store_elements<const BYTES: usize>(
        &mut self,
        transfer: &Transfer,
        slots: Slots<'_>,
    ) -> Step {
        let values = &slots.inputs[1..];
        let space = transfer.addressing.space;
        let size = BYTES * values.len();
        let mut addresses = self.addresses(&transfer.addressing, slots.inputs[0]);
        let is_weak = transfer.semantics == Semantics::Weak;
        let mask = transfer.ty.mask();
        if is_weak && let Some(spread) = self.reach_all((space, &mut addresses), size, Usage::Write)
        {
            let mut changed = 0;
            for (index, &slot) in values.iter().enumerate() {
                let values = self.read(slot);
                for lane in lanes(self.active) {
                    let target = spread.target(lane);
                    let value = values[lane] & mask;
                    if spread.is_watched() {
                        changed |= u32::from(target.get(index, BYTES) != value) << lane;
                    }
                    target.set(index, BYTES, value);
                }
            }
            return self.note_writes(&spread, changed);
        }
        if !is_weak {
            fence(Ordering::Release);
        }
        let strength = if is_weak { Strength::Plain } else { Strength::Strong };
        let releases =
            transfer.semantics == Semantics::Releasing || (!is_weak && self.block.fenced);
        for lane in lanes(self.active) {
            let target = self.reach(lane, (space, addresses[lane]), size, Usage::Write)?;
            let mut unchanged = true;
            for (index, &slot) in values.iter().enumerate() {
                let value = self.read(slot)[lane] & mask;
                unchanged &= target.get(index, BYTES) == value;
                target.set(index, BYTES, value);
            }
            if transfer.is_update && self.run.launch.settings.strict {
                self.note_update(&target)?;
            }
            self.note_write(&target, strength, unchanged)?;
            if releases {
                self.release(&target);
            }
        }
        Ok(())
    }
}
