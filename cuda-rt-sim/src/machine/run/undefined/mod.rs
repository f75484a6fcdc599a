//! Follows undefined values, bit by bit, to where they matter. Only a strict launch does.
//!
//! Such a value comes from unwritten memory, an unset variable, a lane that is absent from a shuffle
//! or a division by zero. To copy it or compute with it is no fault. It is one if a branch, an address
//! or a result depends on it.
//!
//! There is no rule for each instruction. One that has undefined bits in its inputs is executed again
//! with other values in those bits, and the bits of its result that then change are undefined. So
//! `x & 0` and `ok ? 1 : x` are defined, and `0.0f * x` is not.

mod memory;
mod report;

pub(in crate::machine) use memory::Undefined;

use super::{Executor, Flow, Path, Step, Warp, lanes};
use crate::isa::{LANES, Register, Role};
use crate::machine::address::Space;
use crate::machine::instructions::Op;
use crate::machine::program::{Instruction, Slot, Slots};

/// What undefined bits are replaced with: as numbers of each type, zero, one, a NaN, and very large
/// ones of either sign.
pub(in crate::machine) const TRIALS: [u64; 6] =
    [0, 1, u64::MAX, 0x7b7b_7b7b_7b7b_7b7b, 0xfbfb_fbfb_fbfb_fbfb, 0x8484_8484_8484_8484];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::machine) enum Source {
    Unset,
    Memory { space: Space, address: u64, size: usize },
    Shuffle,
    Division,
}

/// Why a value is undefined.
#[derive(Clone, Copy, Debug)]
pub(in crate::machine) struct Cause {
    source: Source,
    /// The instruction that it came from.
    pc: u32,
    /// Whether nothing has been computed from it since.
    is_copy: bool,
}

impl Cause {
    pub(in crate::machine) fn new(source: Source, pc: u32) -> Self {
        Self { source, pc, is_copy: matches!(source, Source::Unset | Source::Memory { .. }) }
    }

    pub(in crate::machine) fn computed(self) -> Self {
        Self { is_copy: false, ..self }
    }
}

/// What is undefined of a register.
#[derive(Clone)]
pub(in crate::machine) struct Shadow {
    /// The lanes that have any such bits. The others' entries in `bits` mean nothing.
    lanes: u32,
    bits: Register,
    cause: Cause,
}

impl Shadow {
    pub(super) const UNSET: Self = Self {
        lanes: u32::MAX,
        bits: [u64::MAX; LANES],
        cause: Cause { source: Source::Unset, pc: 0, is_copy: true },
    };
}

impl Warp {
    fn shadow(&self, path: Path, slot: Slot) -> Option<&Shadow> {
        let Slot::Register(number) = slot else { return None };
        self.shadows.get((path.base + number) as usize)
    }

    /// The undefined bits of an operand in the lanes of `path`, and their cause, if there are any.
    pub(in crate::machine) fn undefined(
        &self,
        path: Path,
        slot: Slot,
    ) -> Option<(Register, Cause)> {
        let shadow = self.shadow(path, slot).filter(|shadow| shadow.lanes & path.lanes != 0)?;
        let mut bits = [0; LANES];
        lanes(shadow.lanes & path.lanes).for_each(|lane| bits[lane] = shadow.bits[lane]);
        Some((bits, shadow.cause))
    }

    /// Says which bits of a register are undefined in the lanes of `path`.
    pub(in crate::machine) fn set_undefined(
        &mut self,
        path: Path,
        slot: Slot,
        undefined: Option<(&Register, Cause)>,
    ) {
        let Slot::Register(number) = slot else { return };
        let Some(shadow) = self.shadows.get_mut((path.base + number) as usize) else { return };
        shadow.lanes &= !path.lanes;
        let Some((bits, cause)) = undefined else { return };
        for lane in lanes(path.lanes).filter(|&lane| bits[lane] != 0) {
            shadow.lanes |= 1 << lane;
            shadow.bits[lane] = bits[lane];
            shadow.cause = cause;
        }
    }

    /// Forgets what an earlier call left in the `count` registers of the call that `path` is in.
    pub(in crate::machine) fn unset(&mut self, path: Path, count: u32) {
        let undefined = Some((&Shadow::UNSET.bits, Shadow::UNSET.cause));
        (0..count).for_each(|number| self.set_undefined(path, Slot::Register(number), undefined));
    }
}

/// `values`, with the bits that are `undefined` taken from `trial`.
pub(in crate::machine) fn vary(
    values: &Register,
    undefined: &Register,
    trial: &Register,
) -> Register {
    std::array::from_fn(|lane| values[lane] & !undefined[lane] | trial[lane] & undefined[lane])
}

impl<'a> Executor<'a> {
    /// The lanes that execute the current instruction.
    pub(in crate::machine) fn here(&self) -> Path {
        Path { lanes: self.active, ..self.path }
    }

    pub(super) fn execute_strictly(&mut self, instruction: &'a Instruction) -> Step<Flow> {
        let slots = self.run.program.slots_of(instruction);
        // The inputs that must be defined. What becomes of the others is the instruction's business.
        let (needed, purpose) = match &instruction.op {
            Op::Compute(_) | Op::Offset { .. } | Op::Pack(_) | Op::Unpack(_) | Op::IsIn(_) => {
                return self.execute_varied(instruction, slots);
            }
            Op::Matrix(matrix) if !matrix.uses_memory() => {
                return self.execute_varied(instruction, slots);
            }
            Op::Load(_) | Op::Store(_) => (&slots.inputs[..1], "an address"),
            Op::Matrix(_) => (&slots.inputs[..2], "an address"),
            Op::Wgmma(_) => (&slots.inputs[..slots.inputs.len().min(3)], "a matrix's description"),
            // One that changes a part of a word passes the rest through.
            Op::Atomic(update) if update.swaps() => (&slots.inputs[..1], "an address"),
            Op::Atomic(_) => (slots.inputs, "an atomic operation"),
            Op::Collective(_) => (&slots.inputs[slots.inputs.len() - 1..], "a mask of lanes"),
            Op::Switch(_) | Op::Call(_) => (slots.inputs, "a branch"),
            _ => (slots.inputs, "an instruction's effect"),
        };
        needed.iter().try_for_each(|&slot| self.require_defined(self.here(), slot, purpose))?;
        let flow = self.execute_slowly(instruction)?;
        let defined = match &instruction.op {
            Op::Load(transfer) => {
                self.follow_load(transfer, slots);
                return Ok(flow);
            }
            Op::Store(transfer) => return self.follow_store(transfer, slots).map(|()| flow),
            Op::Matrix(_) | Op::Wgmma(_) | Op::Collective(_) => return Ok(flow),
            Op::Atomic(_) => slots.inputs,
            _ => &[],
        };
        for &slot in slots.outputs.iter().chain(defined) {
            self.warp.set_undefined(self.here(), slot, None);
        }
        Ok(flow)
    }

    /// Executes an instruction from registers to registers, and finds what of its result is undefined.
    fn execute_varied(&mut self, instruction: &'a Instruction, slots: Slots<'_>) -> Step<Flow> {
        let here = self.here();
        let role = match &instruction.op {
            Op::Compute(operation) => operation.role,
            Op::Matrix(_) if self.active != u32::MAX => return self.execute_slowly(instruction),
            Op::Matrix(_) => Role::Computes,
            _ => Role::Moves,
        };
        let by_zero = (role == Role::Divides)
            .then(|| {
                self.read(slots.inputs[1]).map(|divisor| if divisor == 0 { u64::MAX } else { 0 })
            })
            .filter(|bits| lanes(here.lanes).any(|lane| bits[lane] != 0));
        let is_undefined =
            |&slot| self.warp.shadow(here, slot).is_some_and(|it| it.lanes & here.lanes != 0);
        if let Some(bits) = &by_zero {
            self.execute_slowly(instruction)?;
            let cause = Cause::new(Source::Division, here.pc);
            self.warp.set_undefined(here, slots.outputs[0], Some((bits, cause)));
        } else if slots.inputs.iter().any(is_undefined) {
            self.compare_trials(instruction, slots, role)?;
        } else {
            self.execute_slowly(instruction)?;
            slots.outputs.iter().for_each(|&slot| self.warp.set_undefined(here, slot, None));
        }
        Ok(Flow::Next)
    }

    #[cold]
    fn compare_trials(
        &mut self,
        instruction: &'a Instruction,
        slots: Slots<'_>,
        role: Role,
    ) -> Step {
        let here = self.here();
        let inputs: Vec<Register> = slots.inputs.iter().map(|&slot| *self.read(slot)).collect();
        let undefined: Vec<_> = (slots.inputs.iter().enumerate())
            .filter_map(|(index, &slot)| Some((index, self.warp.undefined(here, slot)?)))
            .collect();
        self.execute_slowly(instruction)?;
        let results: Vec<Register> = slots.outputs.iter().map(|&slot| *self.read(slot)).collect();

        // Inputs vary together, and if they are few also one by one, or `x - y` would look defined.
        // Taking another input's value tries both outcomes of `x == 7`.
        let is_small = inputs.len() <= 4;
        let singles = undefined.chunks(1).filter(|_| is_small && undefined.len() > 1);
        let fixed = TRIALS.map(|trial| [trial; LANES]);
        let mut changed = vec![[0; LANES]; results.len()];
        for varied in singles.chain([&undefined[..]]) {
            for trial in fixed.iter().chain(inputs.iter().filter(|_| is_small)) {
                self.restore(slots.inputs, &inputs);
                for &(index, (ref bits, _)) in varied {
                    *self.register(slots.inputs[index]) = vary(&inputs[index], bits, trial);
                }
                self.execute_slowly(instruction)?;
                for ((changed, result), &slot) in
                    changed.iter_mut().zip(&results).zip(slots.outputs)
                {
                    let other = self.read(slot);
                    (0..LANES).for_each(|lane| changed[lane] |= result[lane] ^ other[lane]);
                }
            }
        }
        self.restore(slots.inputs, &inputs);
        self.restore(slots.outputs, &results);

        // An unset variable says least about where to look.
        let causes = undefined.iter().map(|&(_, (_, cause))| cause);
        let cause = causes.min_by_key(|cause| (cause.source == Source::Unset, cause.is_copy));
        let cause = cause.map(|cause| if role == Role::Moves { cause } else { cause.computed() });
        for (&slot, bits) in slots.outputs.iter().zip(&changed) {
            self.warp.set_undefined(here, slot, cause.map(|cause| (bits, cause)));
        }
        Ok(())
    }

    fn restore(&mut self, slots: &[Slot], values: &[Register]) {
        for (&slot, values) in slots.iter().zip(values) {
            if let Slot::Register(_) = slot {
                *self.register(slot) = *values;
            }
        }
    }

    /// Faults if `purpose` depends on an operand that is undefined in a lane of `path`.
    pub(super) fn require_defined(&self, path: Path, slot: Slot, purpose: &str) -> Step {
        let Some(shadow) = self.warp.shadow(path, slot) else { return Ok(()) };
        let Some(lane) = lanes(shadow.lanes & path.lanes).next() else { return Ok(()) };
        // CUB works on the unused ends of its scratch space too, and discards what comes of it.
        let origins = &self.run.program.origins;
        let is_global = matches!(shadow.cause.source, Source::Memory { space: Space::Global, .. });
        let is_libraries = |pc: u32| origins[pc as usize].in_library;
        if !is_global && is_libraries(path.pc) && is_libraries(shadow.cause.pc) {
            return Ok(());
        }
        self.refuse_undefined(lane, shadow.cause, purpose)
    }
}
