//! The tensor-core instructions, which a whole warp executes as one: `ldmatrix`, `stmatrix`, `mma`
//! and `wmma`.

use cuda_rt_sys::driver::CUDA_ERROR_ILLEGAL_INSTRUCTION;

use super::{Op, Traffic};
use crate::isa::{Fragment, LANES, Mma, Register, Type};
use crate::machine::decode::{Addressing, Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::race::Strength;
use crate::machine::run::{Cause, Executor, Flow, Step, Undefined, Usage};
use cuda_rt_ptx::Operand;

/// The size and alignment of a row for `ldmatrix`.
const ROW_BYTES: usize = 16;

#[derive(Debug)]
pub(in crate::machine) enum Matrix {
    /// The inputs are the registers of A, B and C.
    Multiply(Mma),
    /// `ldmatrix`, whose input is each row's base.
    LoadRows(Fragment, Addressing),
    /// `stmatrix`. The inputs are each row's base, one that is not used, and the registers.
    StoreRows(Fragment, Addressing),
    /// The inputs are the base and the stride.
    Load(Fragment, Addressing),
    /// The inputs are the base, the stride and the registers.
    Store(Fragment, Addressing),
}

impl Matrix {
    pub(super) fn traffic(&self) -> Traffic {
        let by_rows = matches!(self, Self::LoadRows(..) | Self::StoreRows(..));
        if by_rows { Traffic::Plain } else { Traffic::Fragment }
    }

    pub(in crate::machine) fn uses_memory(&self) -> bool {
        !matches!(self, Self::Multiply(_))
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
        let stores = modifiers.take("store") || opcode == "stmatrix";
        let by_rows = opcode != "wmma";
        let [first, second, stride @ ..] = operands else { return Err(Refusal::UnknownForm) };
        let (address, values) = if stores { (first, second) } else { (second, first) };
        let size = if by_rows { ROW_BYTES } else { fragment.element_bytes };
        let (base, addressing) = self.address(address, space, size)?;
        let mut inputs = match stride {
            [] => vec![base, self.constant(fragment.line_length as u64)],
            [stride] => vec![base, self.input(stride, Type::U32)?],
            _ => return Err(Refusal::UnknownForm),
        };
        if stores {
            inputs.extend(self.inputs(values, fragment.registers, Type::B32)?);
            let store = if by_rows { Matrix::StoreRows } else { Matrix::Store };
            return self.emit(Op::Matrix(Box::new(store(fragment, addressing))), &[], &inputs);
        }
        let load = if by_rows { Matrix::LoadRows } else { Matrix::Load };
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

/// The registers that an instruction fills, and what is undefined of them.
#[derive(Default)]
struct Results {
    values: [Register; 8],
    undefined: [Register; 8],
    cause: Option<Cause>,
}

impl Executor<'_> {
    /// Whether all lanes are here. If they are not, those that are wait for the rest.
    pub(super) fn gather_warp(&mut self) -> Step<bool> {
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
            self.here().join(&mut self.warp.gathering);
        }
        Ok(self.active == u32::MAX)
    }

    pub(super) fn matrix(&mut self, matrix: &Matrix, slots: Slots<'_>) -> Step<Flow> {
        if !self.gather_warp()? {
            return Ok(Flow::Leave);
        }
        // Which lane touches which element is not the program's business.
        self.meet(u32::MAX);
        let mut results = Results::default();
        match matrix {
            Matrix::Multiply(mma) => {
                let sources: Vec<_> = slots.inputs.iter().map(|&slot| *self.read(slot)).collect();
                let (a, rest) = sources.split_at(mma.registers[1]);
                let (b, c) = rest.split_at(mma.registers[2]);
                mma.execute(&mut results.values[..mma.registers[0]], a, b, c);
            }
            Matrix::LoadRows(fragment, addressing) => {
                self.load_rows(fragment, addressing, slots, &mut results)?;
            }
            Matrix::StoreRows(fragment, addressing) => {
                self.store_rows(fragment, addressing, slots)?
            }
            Matrix::Load(fragment, addressing) => {
                self.load_fragment(fragment, addressing, slots, &mut results)?;
            }
            Matrix::Store(fragment, addressing) => {
                self.store_fragment(fragment, addressing, slots)?
            }
        }
        for (index, &slot) in slots.outputs.iter().enumerate() {
            *self.register(slot) = results.values[index];
            if matrix.uses_memory() {
                let undefined = results.cause.map(|cause| (&results.undefined[index], cause));
                self.warp.set_undefined(self.path, slot, undefined);
            }
        }
        self.meet(u32::MAX);
        Ok(Flow::Next)
    }

    fn load_rows(
        &mut self,
        fragment: &Fragment,
        addressing: &Addressing,
        slots: Slots<'_>,
        results: &mut Results,
    ) -> Step {
        let addresses = self.addresses(addressing, slots.inputs[0]);
        let mut rows = [[0; ROW_BYTES / 2]; LANES];
        let mut undefined = [Undefined::default(); LANES];
        for (lane, row) in rows.iter_mut().enumerate().take(8 * fragment.registers) {
            let target =
                self.reach(lane, (addressing.space, addresses[lane]), ROW_BYTES, Usage::Read)?;
            *row = std::array::from_fn(|position| target.get(position, 2));
            self.note_read(&target, Strength::Plain)?;
            undefined[lane] = self.undefined_in(&target);
            if undefined[lane].any() {
                results.cause.get_or_insert(self.read_of(&target));
            }
        }
        for Element { lane, register, shift, line, position } in elements(fragment) {
            results.values[register][lane] |= rows[line][position] << shift;
            if results.cause.is_some() {
                results.undefined[register][lane] |= undefined[line].get(position, 2) << shift;
            }
        }
        Ok(())
    }

    fn store_rows(
        &mut self,
        fragment: &Fragment,
        addressing: &Addressing,
        slots: Slots<'_>,
    ) -> Step {
        let addresses = self.addresses(addressing, slots.inputs[0]);
        let sources = &slots.inputs[2..];
        let shadows: Vec<_> =
            sources.iter().map(|&it| self.warp.undefined(self.path, it)).collect();
        let mut rows = [[0; ROW_BYTES / 2]; LANES];
        let mut undefined = [Undefined::default(); LANES];
        for Element { lane, register, shift, line, position } in elements(fragment) {
            rows[line][position] = self.read(sources[register])[lane] >> shift & 0xffff;
            if let Some((bits, _)) = &shadows[register] {
                undefined[line].set(position, 2, bits[lane] >> shift);
            }
        }
        for (lane, row) in rows.iter().enumerate().take(8 * fragment.registers) {
            let target =
                self.reach(lane, (addressing.space, addresses[lane]), ROW_BYTES, Usage::Write)?;
            let unchanged = *row == std::array::from_fn(|position| target.get(position, 2));
            row.iter().enumerate().for_each(|(position, &value)| target.set(position, 2, value));
            self.note_write(&target, Strength::Plain, unchanged)?;
            self.set_undefined(&target, |index| undefined[lane].0[index]);
        }
        Ok(())
    }

    fn load_fragment(
        &mut self,
        fragment: &Fragment,
        addressing: &Addressing,
        slots: Slots<'_>,
        results: &mut Results,
    ) -> Step {
        let size = fragment.element_bytes;
        for element @ Element { lane, register, shift, .. } in elements(fragment) {
            let address = (addressing.space, self.locate(&element, size, addressing, slots));
            let target = self.reach(lane, address, size, Usage::Read)?;
            results.values[register][lane] |= target.get(0, size) << shift;
            self.note_read(&target, Strength::Plain)?;
            let undefined = self.undefined_in(&target);
            if undefined.any() {
                results.undefined[register][lane] |= undefined.get(0, size) << shift;
                results.cause.get_or_insert(self.read_of(&target));
            }
        }
        Ok(())
    }

    fn store_fragment(
        &mut self,
        fragment: &Fragment,
        addressing: &Addressing,
        slots: Slots<'_>,
    ) -> Step {
        let size = fragment.element_bytes;
        let sources = &slots.inputs[2..];
        let shadows: Vec<_> =
            sources.iter().map(|&it| self.warp.undefined(self.path, it)).collect();
        for element @ Element { lane, register, shift, .. } in elements(fragment) {
            let address = (addressing.space, self.locate(&element, size, addressing, slots));
            let target = self.reach(lane, address, size, Usage::Write)?;
            let old = target.get(0, size);
            target.set(0, size, self.read(sources[register])[lane] >> shift);
            self.note_write(&target, Strength::Plain, target.get(0, size) == old)?;
            if let Some((bits, cause)) = &shadows[register] {
                let mut undefined = Undefined::default();
                undefined.set(0, size, bits[lane] >> shift);
                if undefined.any() {
                    self.store_undefined(&target, undefined, *cause, false)?;
                }
            }
        }
        Ok(())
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
