//! `atom`, `red` and fences.

use std::sync::atomic::{Ordering, fence};

use super::Op;
use super::load_store::Semantics;
use crate::isa::Atomic;
use crate::machine::address::Space;
use crate::machine::decode::{Addressing, Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::race::Strength;
use crate::machine::run::{Executor, Step, Usage, lanes};
use cuda_rt_ptx::Operand;

/// An atomic operation. Its inputs are the address's base, then its operands.
#[derive(Debug)]
pub(in crate::machine) struct Update {
    addressing: Addressing,
    function: Atomic,
    strength: Strength,
    releases: bool,
    /// Whether the new value depends on the old one.
    combines: bool,
}

impl Update {
    pub(in crate::machine) fn swaps(&self) -> bool {
        self.strength == Strength::Swap
    }
}

impl Decoder<'_> {
    pub(super) fn atomic(
        &mut self,
        has_result: bool,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let space = modifiers.take_space();
        let semantics = Semantics::take(&mut modifiers);
        let hints = usize::from(modifiers.ignore_cache_hints());
        let function = Atomic::decode(modifiers.rest()).ok_or(Refusal::UnknownForm)?;
        let results = usize::from(has_result);
        let count = usize::from(function.operands);
        if operands.len() != results + 1 + count + hints {
            return Err(Refusal::UnknownForm);
        }
        let outputs = operands[..results].iter().map(|result| self.output(result));
        let outputs = outputs.collect::<Decoded<Vec<_>>>()?;
        let size = function.ty.bits() as usize / 8;
        let (base, addressing) = self.address(&operands[results], space, size)?;
        let mut inputs = vec![base];
        for operand in &operands[results + 1..][..count] {
            inputs.push(self.input(operand, function.ty)?);
        }
        let swaps = modifiers.take("cas");
        let exchanges = modifiers.take("exch");
        let update = Update {
            addressing,
            function,
            strength: if swaps { Strength::Swap } else { Strength::Strong },
            // Locks are made of these two, often without the fences that they should have.
            releases: semantics == Semantics::Releasing || swaps || exchanges,
            combines: !exchanges,
        };
        self.emit(Op::Atomic(Box::new(update)), &outputs, &inputs)
    }

    pub(super) fn fence(&mut self, mut modifiers: Modifiers<'_>) -> Decoded {
        modifiers.ignore(&["sc", "acq_rel", "acquire", "release", "cta", "gl", "gpu", "sys"]);
        modifiers.ignore(&["cluster", "mbarrier_init", "sync_restrict::shared::cluster"]);
        // All proxies see the same memory here.
        modifiers.ignore(&["proxy", "alias", "async", "tensormap::generic"]);
        modifiers.take_space();
        modifiers.finish()?;
        self.emit(Op::Fence, &[], &[])
    }
}

impl Executor<'_> {
    pub(super) fn atomic(&mut self, update: &Update, slots: Slots<'_>) -> Step {
        let Update { addressing, function, strength, releases, combines } = *update;
        let addresses = self.addresses(&addressing, slots.inputs[0]);
        let size = function.ty.bits() as usize / 8;
        let mut fruitless = None;
        for lane in lanes(self.active) {
            let target =
                self.reach(lane, (addressing.space, addresses[lane]), size, Usage::Atomic)?;
            let b = self.read(slots.inputs[1])[lane];
            let c = slots.inputs.get(2).map_or(0, |&slot| self.read(slot)[lane]);
            let apply = |old| function.apply(old, b, c, target.space == Space::Shared);
            if combines {
                self.require_written(&target)?;
            }
            let old = target.update(apply);
            let unchanged = apply(old) == old;
            self.acquire(&target);
            self.note_write(&target, strength, unchanged)?;
            let failed = unchanged && strength == Strength::Swap;
            if !failed && (releases || self.block.fenced) {
                self.release(&target);
            }
            if let Some(&result) = slots.outputs.first() {
                self.register(result)[lane] = old;
                fruitless = unchanged.then_some((addresses[lane], old));
            }
        }
        if let Some((address, seen)) = fruitless {
            self.poll_memory(address, seen);
        }
        Ok(())
    }

    pub(super) fn fence(&mut self) {
        fence(Ordering::SeqCst);
        self.block.fenced = true;
        self.poll(0);
    }
}
