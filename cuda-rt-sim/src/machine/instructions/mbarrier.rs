//! `mbarrier`: a barrier that lives in eight bytes of shared memory, behind `cuda::barrier`.

use super::Op;
use crate::isa::Type;
use crate::machine::decode::{Addressing, Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::race::Strength;
use crate::machine::run::{Executor, Step, Usage, lanes};
use cuda_rt_ptx::Operand;

/// A barrier's bits: the arrivals still pending, those expected in each phase, and the phase.
const COUNT_MASK: u64 = (1 << 20) - 1;
const EXPECTED_SHIFT: u32 = 32;
const PHASE: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Init,
    Arrive,
    /// Arrive, and take no part in later phases.
    Drop,
    /// Whether the phase of a state that `Arrive` returned is over.
    TestState,
    TestParity,
}

/// Its inputs are the address's base, and a count, state or parity.
#[derive(Debug)]
pub(in crate::machine) struct Mbarrier {
    pub(super) addressing: Addressing,
    pub(super) action: Action,
}

impl Decoder<'_> {
    pub(super) fn mbarrier(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let space = modifiers.take_space();
        modifiers.ignore(&["b64", "release", "acquire", "cta", "noComplete"]);
        let (action, result, rest) = match (modifiers.rest(), operands) {
            (["inval"], _) => return Ok(()),
            (["pending_count"], [result, state]) => {
                let output = self.output(result)?;
                let input = self.input(state, Type::B64)?;
                return self.emit(Op::Offset { offset: 0, mask: COUNT_MASK }, &[output], &[input]);
            }
            (["init"], _) => (Action::Init, None, operands),
            (["arrive"], [result, rest @ ..]) => (Action::Arrive, Some(result), rest),
            (["arrive_drop"], [result, rest @ ..]) => (Action::Drop, Some(result), rest),
            (["test_wait"], [result, rest @ ..]) => (Action::TestState, Some(result), rest),
            (["test_wait", "parity"], [result, rest @ ..]) => {
                (Action::TestParity, Some(result), rest)
            }
            _ => return Err(Refusal::UnknownForm),
        };
        let (address, value) = match rest {
            [address] => (address, self.constant(1)),
            [address, value] => (address, self.input(value, Type::B64)?),
            _ => return Err(Refusal::UnknownForm),
        };
        let (base, addressing) = self.address(address, space, 8)?;
        let output = result.map(|operand| self.output(operand)).transpose()?;
        self.emit(Op::Mbarrier(Mbarrier { addressing, action }), output.as_slice(), &[base, value])
    }
}

fn encode(phase: u64, expected: u64, pending: u64) -> u64 {
    phase | expected << EXPECTED_SHIFT | pending
}

fn arrive(state: u64, count: u64, dropped: u64) -> u64 {
    let expected = (state >> EXPECTED_SHIFT & COUNT_MASK).saturating_sub(dropped);
    match (state & COUNT_MASK).saturating_sub(count) {
        0 => encode(!state & PHASE, expected, expected),
        pending => encode(state & PHASE, expected, pending),
    }
}

impl Executor<'_> {
    pub(super) fn mbarrier(&mut self, mbarrier: &Mbarrier, slots: Slots<'_>) -> Step {
        let Mbarrier { addressing, action } = *mbarrier;
        let addresses = self.addresses(&addressing, slots.inputs[0]);
        let mut is_waiting = false;
        for lane in lanes(self.active) {
            let target = self.reach(lane, (addressing.space, addresses[lane]), 8, Usage::Atomic)?;
            let value = self.read(slots.inputs[1])[lane];
            let state = target.get(0, 8);
            let count = value & COUNT_MASK;
            let result = match action {
                Action::Init => {
                    target.set(0, 8, encode(0, count, count));
                    self.note_write(&target, Strength::Plain, state == target.get(0, 8))?;
                    continue;
                }
                Action::Arrive | Action::Drop => {
                    self.require_written(&target)?;
                    target.set(
                        0,
                        8,
                        arrive(state, count, if action == Action::Drop { count } else { 0 }),
                    );
                    self.note_write(&target, Strength::Strong, false)?;
                    self.release(&target);
                    state
                }
                Action::TestState | Action::TestParity => {
                    let phase =
                        if action == Action::TestState { value & PHASE } else { value << 63 };
                    self.require_written(&target)?;
                    let is_over = state & PHASE != phase;
                    if is_over {
                        self.acquire(&target);
                    }
                    self.note_read(&target, Strength::Strong)?;
                    is_waiting |= !is_over;
                    is_over.into()
                }
            };
            if let Some(&slot) = slots.outputs.first() {
                self.register(slot)[lane] = result;
            }
        }
        if is_waiting {
            self.poll(0);
        }
        Ok(())
    }
}
