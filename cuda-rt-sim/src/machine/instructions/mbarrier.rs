//! `mbarrier`: a barrier that lives in eight bytes of shared memory, behind `cuda::barrier`.
//!
//! A phase ends when all its arrivals are in, and all the bytes that it was told to expect.

use super::Op;
use crate::isa::Type;
use crate::machine::decode::{Addressing, Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::race::Strength;
use crate::machine::run::{Executor, Step, Target, Usage, lanes};
use cuda_rt_ptx::Operand;

const COUNT_BITS: u32 = 20;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;
/// Bytes may come before they are expected, so their count has one more bit, and wraps.
const BYTES_MASK: u64 = 2 * COUNT_MASK + 1;

/// What a barrier's bits mean, from the lowest up.
#[derive(Clone, Copy)]
struct State {
    pending: u64,
    /// The arrivals of each phase.
    expected: u64,
    bytes: u64,
    /// The parity of the current phase.
    phase: u64,
}

impl State {
    fn from_bits(bits: u64) -> Self {
        Self {
            pending: bits & COUNT_MASK,
            expected: bits >> COUNT_BITS & COUNT_MASK,
            bytes: bits >> (2 * COUNT_BITS) & BYTES_MASK,
            phase: bits >> 63,
        }
    }

    fn bits(self) -> u64 {
        let bytes = self.bytes & BYTES_MASK;
        self.pending | self.expected << COUNT_BITS | bytes << (2 * COUNT_BITS) | self.phase << 63
    }

    /// The state after some `arrivals`, with more or fewer `bytes` to wait for.
    fn after(self, arrivals: u64, bytes: i64) -> Self {
        let pending = self.pending.saturating_sub(arrivals);
        let bytes = self.bytes.wrapping_add_signed(bytes) & BYTES_MASK;
        match (pending, bytes) {
            (0, 0) => Self { pending: self.expected, bytes, phase: self.phase ^ 1, ..self },
            _ => Self { pending, bytes, ..self },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Init,
    Arrive,
    /// Arrive, and take no part in later phases.
    Drop,
    /// Count bytes as come.
    Complete,
    /// Whether the phase of a state that `Arrive` returned is over.
    TestState,
    TestParity,
}

/// Its inputs are the address's base, a count, state or parity, and perhaps bytes to expect.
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
        modifiers.ignore(&["b64", "release", "acquire", "relaxed", "cta", "cluster", "noComplete"]);
        let expects = modifiers.take("expect_tx");
        let (action, result, rest) = match (modifiers.rest(), operands) {
            (["inval"], _) => return Ok(()),
            (["pending_count"], [result, state]) => {
                let output = self.output(result)?;
                let input = self.input(state, Type::B64)?;
                return self.emit(Op::Offset { offset: 0, mask: COUNT_MASK }, &[output], &[input]);
            }
            (["init"], _) => (Action::Init, None, operands),
            ([], _) if expects => (Action::Arrive, None, operands),
            (["complete_tx"], _) => (Action::Complete, None, operands),
            (["arrive"], [result, rest @ ..]) => (Action::Arrive, Some(result), rest),
            (["arrive_drop"], [result, rest @ ..]) => (Action::Drop, Some(result), rest),
            (["test_wait" | "try_wait"], [result, rest @ ..]) => {
                (Action::TestState, Some(result), rest)
            }
            (["test_wait" | "try_wait", "parity"], [result, rest @ ..]) => {
                (Action::TestParity, Some(result), rest)
            }
            _ => return Err(Refusal::UnknownForm),
        };
        // A third operand is a time limit, and a wait here gives up at once.
        let (address, value) = match rest {
            [address] => (address, self.constant(1)),
            [address, value] | [address, value, _] => (address, self.input(value, Type::B64)?),
            _ => return Err(Refusal::UnknownForm),
        };
        let (base, addressing) = self.address(address, space, 8)?;
        let inputs = match expects {
            true => vec![base, self.constant(result.is_some().into()), value],
            false => vec![base, value],
        };
        let output = result.map(|operand| self.output(operand)).transpose()?;
        self.emit(Op::Mbarrier(Mbarrier { addressing, action }), output.as_slice(), &inputs)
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
            let count = value & COUNT_MASK;
            let bits = target.get(0, 8);
            let mut state = State::from_bits(bits);
            if action != Action::Init {
                self.require_written(&target)?;
            }
            let result = match action {
                Action::Init => {
                    target.set(
                        0,
                        8,
                        State { pending: count, expected: count, bytes: 0, phase: 0 }.bits(),
                    );
                    self.note_write(&target, Strength::Plain, bits == target.get(0, 8))?;
                    continue;
                }
                Action::Arrive | Action::Drop | Action::Complete => {
                    let bytes =
                        slots.inputs.get(2).map_or(0, |&slot| self.read(slot)[lane] & COUNT_MASK);
                    if action == Action::Drop {
                        state.expected = state.expected.saturating_sub(count);
                    }
                    let next = match action {
                        Action::Complete => state.after(0, -(count as i64)),
                        _ => state.after(count, bytes as i64),
                    };
                    target.set(0, 8, next.bits());
                    self.note_write(&target, Strength::Strong, false)?;
                    self.release(&target);
                    if next.phase != state.phase {
                        self.cluster.releases.end_phase(target.key());
                    }
                    bits
                }
                Action::TestState | Action::TestParity => {
                    let phase = if action == Action::TestState { value >> 63 } else { value & 1 };
                    let is_over = self.try_to_end(&target, phase)?;
                    if is_over {
                        self.acquire_phases(&target);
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

    /// Whether a barrier's `phase` is over. Copies arrive only now, and only those that it needs.
    fn try_to_end(&mut self, barrier: &Target, phase: u64) -> Step<bool> {
        let mut state = State::from_bits(barrier.get(0, 8));
        while state.phase == phase
            && state.pending == 0
            && let Some(bytes) = self.deliver_load(barrier)?
        {
            state = state.after(0, -(bytes as i64));
            barrier.set(0, 8, state.bits());
            if state.phase != phase {
                self.cluster.releases.end_phase(barrier.key());
            }
        }
        Ok(state.phase != phase)
    }
}
