//! Instructions from registers to registers: `mov`, `cvta`, and all that `isa` computes.

use std::ptr;

use super::Op;
use crate::isa::{self, LANES, Operands, Operation, Register, Type};
use crate::machine::address::Space;
use crate::machine::decode::{Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::{Slot, Slots};
use crate::machine::run::Executor;
use cuda_rt_ptx::Operand;

static UNUSED: Register = [0; LANES];

impl Decoder<'_> {
    pub(super) fn compute(
        &mut self,
        opcode: &str,
        modifiers: &Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let mut operation = isa::decode(opcode, modifiers.rest()).ok_or(Refusal::UnknownForm)?;
        let (destination, sources) = operands.split_first().ok_or(Refusal::UnknownForm)?;
        let mut outputs = self.output_pair(destination)?;
        if let Ok((_, bits)) = self.sized_output(destination) {
            operation = operation.with_register_bits(bits);
        }
        let mut inputs = (sources.iter().zip(operation.sources()))
            .map(|(source, &ty)| self.input(source, ty))
            .collect::<Decoded<Vec<_>>>()?;
        if operation.reads_carry {
            inputs.push(self.names.carry());
        }
        if operation.writes_carry {
            outputs.push(self.names.carry());
        }
        if sources.len() + usize::from(operation.reads_carry) != operation.sources().len()
            || outputs.len() > operation.destinations.into()
        {
            return Err(Refusal::Invalid("it has the wrong number of operands".into()));
        }
        self.emit(Op::Compute(operation), &outputs, &inputs)
    }

    pub(super) fn mov(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let ty = modifiers.take_type()?;
        modifiers.finish()?;
        let part = |count: usize| match (ty.bits(), count) {
            (64, 1) => Ok(Type::B64),
            (64, 2) | (32, 1) => Ok(Type::B32),
            (64, 4) | (32, 2) | (16, 1) => Ok(Type::B16),
            (32, 4) | (16, 2) => Ok(Type::B8),
            _ => Err(Refusal::UnknownForm),
        };
        match operands {
            [whole, vector @ Operand::Vector(parts)] => {
                let part = part(parts.len())?;
                let output = self.output(whole)?;
                let inputs = self.inputs(vector, parts.len(), part)?;
                self.emit(Op::Pack(part.bits()), &[output], &inputs)
            }
            [vector @ Operand::Vector(parts), whole] => {
                let part = part(parts.len())?;
                let outputs = self.outputs(vector, parts.len())?;
                let input = self.input(whole, ty)?;
                self.emit(Op::Unpack(part.bits()), &outputs, &[input])
            }
            [destination, Operand::Name(name)]
                if name.starts_with('%') && self.find(name)?.is_none() && ty.bits() >= 32 =>
            {
                let output = self.output(destination)?;
                let special = self.special(name)?;
                self.emit(Op::Special(special), &[output], &[])
            }
            _ => self.offset(0, ty, operands),
        }
    }

    pub(super) fn cvta(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let from_generic = modifiers.take("to");
        let ty = modifiers.take_type()?;
        let window = self.window_of(modifiers)?.window() as i64;
        self.offset(if from_generic { -window } else { window }, ty, operands)
    }

    pub(super) fn isspacep(
        &mut self,
        modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let [result, address] = operands else { return Err(Refusal::UnknownForm) };
        // Constant memory is global memory here, so nothing tells them apart.
        if modifiers.rest() == ["const"] {
            return Err(Refusal::UnknownForm);
        }
        let space = self.window_of(modifiers)?;
        let output = self.output(result)?;
        let input = self.input(address, Type::U64)?;
        self.emit(Op::IsIn(space), &[output], &[input])
    }

    /// There are no caches, so any policy for them will do.
    pub(super) fn createpolicy(&mut self, operands: &[Operand<'_>]) -> Decoded {
        let output = self.output(operands.first().ok_or(Refusal::UnknownForm)?)?;
        self.emit(Op::Pack(0), &[output], &[])
    }

    fn window_of(&self, mut modifiers: Modifiers<'_>) -> Decoded<Space> {
        match modifiers.take_space() {
            Space::Generic => Err(Refusal::UnknownForm),
            space => modifiers.finish().map(|()| space),
        }
    }

    pub(in crate::machine) fn offset(
        &mut self,
        offset: i64,
        ty: Type,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let [destination, source] = operands else { return Err(Refusal::UnknownForm) };
        let output = self.output(destination)?;
        let input = self.input(source, ty)?;
        self.emit(Op::Offset { offset, mask: ty.mask() }, &[output], &[input])
    }
}

impl Executor<'_> {
    #[inline(always)]
    pub(super) fn compute(&mut self, operation: &Operation, slots: Slots<'_>) {
        let registers = &mut self.warp.registers[self.path.base as usize..];
        let count = registers.len();
        let registers = registers.as_mut_ptr();
        let locate = |slot: Slot| match slot {
            Slot::Register(number) => {
                assert!((number as usize) < count);
                registers.wrapping_add(number as usize)
            }
            Slot::Constant(number) => {
                ptr::from_ref(&self.run.program.constants[number as usize]).cast_mut()
            }
        };
        let mut operands =
            Operands { destinations: [ptr::null_mut(); 2], sources: [&raw const UNUSED; 4] };
        for (source, &slot) in operands.sources.iter_mut().zip(slots.inputs) {
            *source = locate(slot);
        }
        operands.destinations[0] = locate(slots.outputs[0]);
        if let Some(&second) = slots.outputs.get(1) {
            operands.destinations[1] = locate(second);
        }
        // SAFETY: every pointer is in bounds, and outputs are the warp's own registers.
        unsafe { operation.execute(&operands, self.active) };
    }

    #[inline(always)]
    pub(super) fn offset(&mut self, offset: i64, mask: u64, slots: Slots<'_>) {
        let input = *self.read(slots.inputs[0]);
        self.assign(slots.outputs[0], |lane| input[lane].wrapping_add_signed(offset) & mask);
    }

    pub(super) fn pack(&mut self, bits: u32, slots: Slots<'_>) {
        let mut packed = [0; LANES];
        for (position, &slot) in (0..).zip(slots.inputs) {
            for (packed, part) in packed.iter_mut().zip(self.read(slot)) {
                *packed |= (part & u64::MAX >> (64 - bits)) << (position * bits);
            }
        }
        self.assign(slots.outputs[0], |lane| packed[lane]);
    }

    pub(super) fn unpack(&mut self, bits: u32, slots: Slots<'_>) {
        let packed = *self.read(slots.inputs[0]);
        for (position, &slot) in (0..).zip(slots.outputs) {
            self.assign(slot, |lane| packed[lane] >> (position * bits) & u64::MAX >> (64 - bits));
        }
    }

    pub(super) fn is_in(&mut self, space: Space, slots: Slots<'_>) {
        let addresses = *self.read(slots.inputs[0]);
        self.assign(slots.outputs[0], |lane| (Space::of(addresses[lane]) == space).into());
    }
}
