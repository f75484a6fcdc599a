//! `cp.async`. The data arrives as late as it may, so a missing wait gives stale values.

use super::Op;
use super::mbarrier::{Action, Mbarrier};
use crate::isa::{LANES, Type};
use crate::machine::address::Space;
use crate::machine::decode::{Addressing, Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::race::Strength;
use crate::machine::run::{Executor, Step, Undefined, Usage, lanes};
use crate::memory::UNWRITTEN;
use cuda_rt_ptx::{Literal, Operand};

/// A warp with more copies than this in flight finishes them unasked.
const MAX_PENDING: usize = 1 << 16;

#[derive(Debug)]
pub(in crate::machine) enum AsyncCopy {
    /// The inputs are the two bases, then how many bytes to read, or with `skippable` whether
    /// to read none. The rest are zero.
    Start {
        to: Addressing,
        from: Addressing,
        size: usize,
        skippable: bool,
    },
    Commit,
    /// Finishes the copies that at least this many commits have followed.
    Wait(u64),
}

struct Pending {
    lane: usize,
    pc: u32,
    /// How many groups the lane had committed before it.
    group: u64,
    address: u64,
    size: usize,
    words: [u32; 4],
    undefined: Undefined,
}

/// A warp's copies in flight.
#[derive(Default)]
pub(in crate::machine) struct AsyncCopies {
    pending: Vec<Pending>,
    commits: [u64; LANES],
}

impl AsyncCopies {
    pub(in crate::machine) fn clear(&mut self) {
        self.pending.clear();
    }
}

impl Decoder<'_> {
    pub(super) fn async_copy(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let hints = usize::from(modifiers.ignore_cache_hints());
        let space = modifiers.take_space();
        let counts = modifiers.take("noinc");
        let mut inputs = Vec::new();
        let copy = match (modifiers.rest(), &operands[..operands.len().saturating_sub(hints)]) {
            (["async", "commit_group"], []) => AsyncCopy::Commit,
            (["async", "wait_all"], []) => AsyncCopy::Wait(0),
            (["async", "wait_group"], &[Operand::Literal(Literal::Integer(newest @ 0..))]) => {
                AsyncCopy::Wait(newest as u64 + 1)
            }
            (["async", "mbarrier", "arrive", "b64"], [address]) => {
                let (base, addressing) = self.address(address, space, 8)?;
                let count = self.constant(counts.into());
                self.emit(Op::AsyncCopy(Box::new(AsyncCopy::Wait(0))), &[], &[])?;
                let arrive = Mbarrier { addressing, action: Action::Arrive };
                return self.emit(Op::Mbarrier(arrive), &[], &[base, count]);
            }
            (
                ["async", "global"],
                [
                    to,
                    from,
                    whole @ Operand::Literal(Literal::Integer(size @ (4 | 8 | 16))),
                    rest @ ..,
                ],
            ) if space == Space::Shared && rest.len() <= 1 => {
                let size = *size as usize;
                let (to_base, to) = self.address(to, Space::Shared, size)?;
                let (from_base, from) = self.address(from, Space::Global, size)?;
                let amount = rest.first().unwrap_or(whole);
                inputs = vec![to_base, from_base, self.input(amount, Type::U32)?];
                let skippable = matches!(amount, Operand::Not(_))
                    || matches!(self.sized_output(amount), Ok((_, 1)));
                if !rest.is_empty() {
                    self.program.global_sizes |= 1;
                }
                AsyncCopy::Start { to, from, size, skippable }
            }
            _ => return Err(Refusal::UnknownForm),
        };
        self.emit(Op::AsyncCopy(Box::new(copy)), &[], &inputs)
    }
}

impl Executor<'_> {
    pub(super) fn async_copy(&mut self, copy: &AsyncCopy, slots: Slots<'_>) -> Step {
        match *copy {
            AsyncCopy::Start { to, from, size, skippable } => {
                for lane in lanes(self.active) {
                    let input = |index: usize| self.read(slots.inputs[index])[lane];
                    let address = to.apply(input(0));
                    let from = from.apply(input(1));
                    let wanted = match input(2) {
                        skip if skippable => {
                            if skip == 0 {
                                size
                            } else {
                                0
                            }
                        }
                        bytes => size.min(bytes as usize),
                    };
                    let (words, undefined) = self.fetch(lane, from, size, wanted)?;
                    let target = self.reach(lane, (Space::Shared, address), size, Usage::Write)?;
                    self.note_claim(&target, Strength::Plain, true)?;
                    // Until the wait it may hold the old value, the new one or a mixture.
                    self.set_undefined(&target, |_| UNWRITTEN);
                    let pc = self.path.pc;
                    let group = self.warp.copies.commits[lane];
                    self.warp.copies.pending.push(Pending {
                        lane,
                        pc,
                        group,
                        address,
                        size,
                        words,
                        undefined,
                    });
                }
                if self.warp.copies.pending.len() > MAX_PENDING {
                    self.finish_copies(u32::MAX, 0)?;
                }
            }
            AsyncCopy::Commit => lanes(self.active).for_each(|l| self.warp.copies.commits[l] += 1),
            AsyncCopy::Wait(age) => self.finish_copies(self.active, age)?,
        }
        Ok(())
    }

    /// The first `wanted` of `size` bytes of global memory, then zeros.
    fn fetch(
        &mut self,
        lane: usize,
        address: u64,
        size: usize,
        wanted: usize,
    ) -> Step<([u32; 4], Undefined)> {
        let mut words = [0; 4];
        if wanted == size {
            let source = self.reach(lane, (Space::Global, address), size, Usage::Read)?;
            (0..size / 4).for_each(|index| words[index] = source.get(index, 4) as u32);
            self.note_read(&source, Strength::Plain)?;
            return Ok((words, self.undefined_in(&source)));
        }
        let mut undefined = Undefined::default();
        for index in 0..wanted {
            let address = address.wrapping_add(index as u64);
            let source = self.reach(lane, (Space::Global, address), 1, Usage::Read)?;
            words[index / 4] |= (source.get(0, 1) as u32) << (index % 4 * 8);
            self.note_read(&source, Strength::Plain)?;
            undefined.0[index] = self.undefined_in(&source).0[0];
        }
        Ok((words, undefined))
    }

    fn finish_copies(&mut self, lanes: u32, age: u64) -> Step {
        let AsyncCopies { pending, commits } = &mut self.warp.copies;
        let is_due = |copy: &mut Pending| {
            lanes >> copy.lane & 1 == 1 && commits[copy.lane] - copy.group >= age
        };
        let due: Vec<_> = pending.extract_if(.., is_due).collect();
        let wait = self.path.pc;
        for Pending { lane, pc, address, size, words, undefined, .. } in due {
            // A report names the copy, not the wait.
            self.path.pc = pc;
            let target = self.reach(lane, (Space::Shared, address), size, Usage::Write)?;
            let mut unchanged = true;
            for (index, &word) in words[..size / 4].iter().enumerate() {
                unchanged &= target.get(index, 4) == word.into();
                target.set(index, 4, word.into());
            }
            self.note_write(&target, Strength::Plain, unchanged)?;
            self.set_undefined(&target, |index| undefined.0[index]);
        }
        self.path.pc = wait;
        Ok(())
    }
}
