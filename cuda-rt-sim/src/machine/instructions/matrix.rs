//! The tensor-core instructions, which a whole warp executes as one: `ldmatrix`, `mma`, `wmma`.

use cuda_rt_sys::driver::CUDA_ERROR_ILLEGAL_INSTRUCTION;

use super::{Op, Traffic};
use crate::isa::{Fragment, LANES, Mma, Type};
use crate::machine::decode::{Addressing, Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::race::Strength;
use crate::machine::run::{Executor, Flow, Path, Step, Usage};
use cuda_rt_ptx::Operand;

/// The size and alignment of a row for `ldmatrix`.
const ROW_BYTES: usize = 16;

#[derive(Debug)]
pub(in crate::machine) enum Matrix {
    /// The inputs are the registers of A, B and C.
    Multiply(Mma),
    /// `ldmatrix`, whose input is each row's base.
    LoadRows(Fragment, Addressing),
    /// The inputs are the base and the stride.
    Load(Fragment, Addressing),
    /// The inputs are the base, the stride and the registers.
    Store(Fragment, Addressing),
}

impl Matrix {
    pub(super) fn traffic(&self) -> Traffic {
        if matches!(self, Self::LoadRows(..)) { Traffic::Plain } else { Traffic::Fragment }
    }
}

impl Decoder<'_> {
    pub(super) fn matrix(
        &mut self,
        opcode: &str,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        if let (Some(mma), [d, sources @ ..]) = (Mma::decode(opcode, modifiers.rest()), operands)
            && sources.len() == 3
        {
            let outputs = self.outputs(d, mma.registers[0])?;
            let mut inputs = Vec::new();
            for (source, &count) in sources.iter().zip(&mma.registers[1..]) {
                inputs.extend(self.inputs(source, count, Type::B32)?);
            }
            return self.emit(Op::Matrix(Box::new(Matrix::Multiply(mma))), &outputs, &inputs);
        }
        let space = modifiers.take_space();
        let fragment = Fragment::decode(opcode, modifiers.rest()).ok_or(Refusal::UnknownForm)?;
        let stores = modifiers.take("store");
        let [first, second, stride @ ..] = operands else { return Err(Refusal::UnknownForm) };
        let (address, values) = if stores { (first, second) } else { (second, first) };
        let size = if opcode == "ldmatrix" { ROW_BYTES } else { fragment.element_bytes };
        let (base, addressing) = self.address(address, space, size)?;
        let mut inputs = match stride {
            [] => vec![base, self.constant(fragment.line_length as u64)],
            [stride] => vec![base, self.input(stride, Type::U32)?],
            _ => return Err(Refusal::UnknownForm),
        };
        if stores {
            inputs.extend(self.inputs(values, fragment.registers, Type::B32)?);
            return self.emit(
                Op::Matrix(Box::new(Matrix::Store(fragment, addressing))),
                &[],
                &inputs,
            );
        }
        let load = if opcode == "ldmatrix" { Matrix::LoadRows } else { Matrix::Load };
        let outputs = self.outputs(values, fragment.registers)?;
        self.emit(Op::Matrix(Box::new(load(fragment, addressing))), &outputs, &inputs)
    }
}

/// One element of a fragment: where it is in the registers, and where in the matrix.
struct Element {
    lane: usize,
    register: usize,
    shift: usize,
    line: usize,
    position: usize,
}

fn elements(fragment: &Fragment) -> impl Iterator<Item = Element> {
    let per_register = 4 / fragment.element_bytes;
    (0..LANES).flat_map(move |lane| {
        (0..fragment.registers * per_register).map(move |index| {
            let (line, position) = fragment.locate(lane, index);
            let shift = index % per_register * fragment.element_bytes * 8;
            Element { lane, register: index / per_register, shift, line, position }
        })
    })
}

impl Executor<'_> {
    pub(super) fn matrix(&mut self, matrix: &Matrix, slots: Slots<'_>) -> Step<Flow> {
        if self.warp.live != u32::MAX {
            let problem = format!(
                "a matrix instruction in a warp of {} threads",
                self.warp.live.count_ones()
            );
            let advice = "All 32 threads of a warp must execute it.";
            let lane = self.first_lane();
            return Err(self.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, &problem, advice));
        }
        if self.active != u32::MAX {
            Path { lanes: self.active, ..self.path }.join(&mut self.warp.gathering);
            return Ok(Flow::Leave);
        }
        // Which lane touches which element is not the program's business.
        self.meet(u32::MAX);
        let mut results = [[0; LANES]; 8];
        match matrix {
            Matrix::Multiply(mma) => {
                let sources: Vec<_> = slots.inputs.iter().map(|&slot| *self.read(slot)).collect();
                let (a, rest) = sources.split_at(mma.registers[1]);
                let (b, c) = rest.split_at(mma.registers[2]);
                mma.execute(&mut results[..mma.registers[0]], a, b, c);
            }
            Matrix::LoadRows(fragment, addressing) => {
                let addresses = self.addresses(addressing, slots.inputs[0]);
                let mut rows = [[0; ROW_BYTES / 2]; LANES];
                for (lane, row) in rows.iter_mut().enumerate().take(8 * fragment.registers) {
                    let address = (addressing.space, addresses[lane]);
                    let target = self.reach(lane, address, ROW_BYTES, Usage::Read)?;
                    *row = std::array::from_fn(|position| target.get(position, 2));
                    self.note_read(&target, Strength::Plain)?;
                }
                for Element { lane, register, shift, line, position } in elements(fragment) {
                    results[register][lane] |= rows[line][position] << shift;
                }
            }
            Matrix::Load(fragment, addressing) => {
                let size = fragment.element_bytes;
                for element in elements(fragment) {
                    let address =
                        (addressing.space, self.locate(&element, size, addressing, slots));
                    let target = self.reach(element.lane, address, size, Usage::Read)?;
                    results[element.register][element.lane] |= target.get(0, size) << element.shift;
                    self.note_read(&target, Strength::Plain)?;
                }
            }
            Matrix::Store(fragment, addressing) => {
                let size = fragment.element_bytes;
                for element in elements(fragment) {
                    let address =
                        (addressing.space, self.locate(&element, size, addressing, slots));
                    let target = self.reach(element.lane, address, size, Usage::Write)?;
                    let register = self.read(slots.inputs[2 + element.register])[element.lane];
                    let old = target.get(0, size);
                    target.set(0, size, register >> element.shift);
                    self.note_write(&target, Strength::Plain, target.get(0, size) == old)?;
                }
            }
        }
        for (&slot, values) in slots.outputs.iter().zip(results) {
            *self.register(slot) = values;
        }
        self.meet(u32::MAX);
        Ok(Flow::Next)
    }

    fn locate(
        &self,
        element: &Element,
        size: usize,
        addressing: &Addressing,
        slots: Slots<'_>,
    ) -> u64 {
        let [base, stride] = [0, 1].map(|index| self.read(slots.inputs[index])[element.lane]);
        let index = element.line as u64 * u64::from(stride as u32) + element.position as u64;
        addressing.apply(base.wrapping_add(index * size as u64))
    }
}
