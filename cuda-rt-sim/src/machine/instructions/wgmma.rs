//! `wgmma`: products of matrices in shared memory, which go on while their warpgroup does.
//!
//! Each warp computes its rows at once, because compilers copy sums that are still in flight. Until
//! the wait, it is a fault to do anything else with those registers, or to write the factors' memory.

use cuda_rt_ptx::{Literal, Operand};
use cuda_rt_sys::driver::{
    CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_LAUNCH_FAILED, CUDA_ERROR_NOT_SUPPORTED,
};

use super::Op;
use super::barrier::{Arrival, WARPS_IN_GROUP};
use crate::isa::{DEPTH_BYTES, GroupProduct, LANES, Line, Register, Type, WARP_ROWS};
use crate::machine::address::Space;
use crate::machine::decode::{Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::{Instruction, Slot, Slots};
use crate::machine::race::{CHUNK_BYTES, Strength};
use crate::machine::run::{Cause, Executor, Flow, Step, Target, Usage};
use crate::memory::tensor_map::swizzle;

/// A warp with more products than this in flight finishes them unasked.
const MAX_PENDING: usize = 1 << 10;

#[derive(Debug)]
pub(in crate::machine) enum Wgmma {
    Multiply(Multiply),
    Commit,
    /// Finishes the products that at least this many commits have followed.
    Wait(u64),
}

/// Its inputs are the descriptions of A and B, whether to keep the sums, the sums, and then A's
/// registers if it is in any.
#[derive(Debug)]
pub(in crate::machine) struct Multiply {
    product: GroupProduct,
    negates: bool,
    /// For A and B, whether memory has them with adjacent lines side by side.
    transposed: [bool; 2],
}

/// When a product was issued: after how many commits, and by which instruction.
#[derive(Clone, Copy)]
struct Issue {
    group: u64,
    pc: u32,
}

/// A warp's products in flight.
#[derive(Default)]
pub(in crate::machine) struct Products {
    commits: u64,
    /// Each with the chunks that it reads.
    pending: Vec<(Issue, Vec<Target>)>,
    /// For each register, the product whose sum it holds, if that is in flight.
    sums: Vec<Option<Issue>>,
}

/// The lines of a factor, and for each why it is undefined, if it is.
struct Factor {
    lines: Vec<Line>,
    causes: Vec<Option<Cause>>,
}

/// Where a factor lies in shared memory.
struct Description {
    start: u64,
    leading: u64,
    stride: u64,
    /// That of the swizzle's rows, or of a chunk if there is no swizzle.
    width: u64,
}

impl Description {
    /// The bits that say how far into its pattern a swizzled matrix starts.
    const BASE_OFFSET: u64 = 7 << 49;

    fn new(bits: u64) -> Self {
        let field = |shift: u32| (bits >> shift & 0x3fff) << 4;
        let width = [16, 128, 64, 32][(bits >> 62) as usize];
        Self { start: field(0), leading: field(16), stride: field(32), width }
    }

    /// The address of the element of `size` bytes at `depth` in a `line`.
    fn locate(&self, line: u64, depth: u64, size: u64, transposed: bool) -> u64 {
        let &Self { start, leading, stride, width } = self;
        // Memory has tiles of eight rows. These are the distances to the next, down and across.
        let (row, byte) = if transposed { (depth, line * size) } else { (line, depth * size) };
        let (down, across) =
            if transposed && width == 16 { (leading, stride) } else { (stride, leading) };
        swizzle(
            start + row / 8 * down + row % 8 * width + byte / width * across + byte % width,
            width,
        )
    }
}

impl Decoder<'_> {
    pub(super) fn wgmma(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        self.program.is_asynchronous = true;
        if modifiers.take("mma_async") {
            return self.group_product(&modifiers, operands);
        }
        modifiers.ignore(&["sync", "aligned"]);
        match (modifiers.rest(), operands) {
            (["fence"], []) => Ok(()),
            (["commit_group"], []) => self.emit(Op::Wgmma(Box::new(Wgmma::Commit)), &[], &[]),
            (["wait_group"], &[Operand::Literal(Literal::Integer(newest @ 0..))]) => {
                self.emit(Op::Wgmma(Box::new(Wgmma::Wait(newest as u64 + 1))), &[], &[])?;
                // The hardware finishes a product for all four warps at once, and kernels let one
                // thread give its memory back.
                let none = self.constant(0);
                self.emit(Op::Barrier(Arrival::Warpgroup), &[], &[none, none])
            }
            _ => Err(Refusal::UnknownForm),
        }
    }

    fn group_product(&mut self, modifiers: &Modifiers<'_>, operands: &[Operand<'_>]) -> Decoded {
        let product = GroupProduct::decode(modifiers.rest()).ok_or(Refusal::UnknownForm)?;
        let [sums, a, b, keeps, options @ ..] = operands else { return Err(Refusal::UnknownForm) };
        let number = |operand: &Operand<'_>| match *operand {
            Operand::Literal(Literal::Integer(number)) => Ok(number),
            _ => Err(Refusal::UnknownForm),
        };
        let options = options.iter().map(number).collect::<Decoded<Vec<_>>>()?;
        let is_held = matches!(a, Operand::Vector(_));
        let (sign, transposed) = match (&options[..], product.element_bytes(), is_held) {
            ([], ..) if product.is_integer() => (1, [0, 0]),
            (&[a, b], 1 | 4, _) => (a.signum() * b.signum(), [0, 0]),
            (&[a, b, second], 2, true) => (a.signum() * b.signum(), [0, second]),
            (&[a, b, first, second], 2, false) => (a.signum() * b.signum(), [first, second]),
            _ => return Err(Refusal::UnknownForm),
        };
        let outputs = self.outputs(sums, product.registers())?;
        let described = if is_held { self.constant(0) } else { self.input(a, Type::B64)? };
        let mut inputs = vec![described, self.input(b, Type::B64)?, self.input(keeps, Type::Pred)?];
        inputs.extend(&outputs);
        if is_held {
            inputs.extend(self.inputs(a, 4, Type::B32)?);
        }
        self.program.note_access(Space::Shared, CHUNK_BYTES);
        let multiply =
            Multiply { product, negates: sign < 0, transposed: transposed.map(|it| it != 0) };
        self.emit(Op::Wgmma(Box::new(Wgmma::Multiply(multiply))), &outputs, &inputs)
    }
}

impl Executor<'_> {
    pub(super) fn wgmma(&mut self, wgmma: &Wgmma, slots: Slots<'_>) -> Step<Flow> {
        if !self.gather_warp()? {
            return Ok(Flow::Leave);
        }
        if (self.warp.index + 1).next_multiple_of(WARPS_IN_GROUP) > self.run.thread_ids.len() {
            let problem = "a `wgmma` in a warpgroup of fewer than 128 threads";
            let advice = "Four warps must execute it, of which the first is a multiple of four.";
            return Err(self.fault(0, CUDA_ERROR_ILLEGAL_INSTRUCTION, problem, advice));
        }
        self.meet(u32::MAX);
        match wgmma {
            Wgmma::Multiply(multiply) => self.multiply(multiply, slots)?,
            Wgmma::Commit => self.warp.products.commits += 1,
            &Wgmma::Wait(age) => self.finish_products(age)?,
        }
        Ok(Flow::Next)
    }

    fn multiply(&mut self, multiply: &Multiply, slots: Slots<'_>) -> Step {
        let Multiply { product, negates, .. } = multiply;
        let here = self.here();
        let mut chunks = Vec::new();
        let a = match &slots.inputs[3 + slots.outputs.len()..] {
            [] => self.read_factor(multiply, 0, slots, &mut chunks)?,
            held => self.held_factor(held),
        };
        let b = self.read_factor(multiply, 1, slots, &mut chunks)?;
        let keeps = self.read(slots.inputs[2])[0] != 0;
        let old = |&slot| if keeps { *self.read(slot) } else { [0; LANES] };
        let mut sums: Vec<Register> = slots.outputs.iter().map(old).collect();
        product.execute(&mut sums, &a.lines, &b.lines, *negates);

        let kept = |&slot| self.warp.undefined(here, slot).filter(|_| keeps);
        let mut undefined: Vec<_> = slots.outputs.iter().map(kept).collect();
        if a.causes.iter().chain(&b.causes).any(Option::is_some) {
            for ([register, lane, shift], [row, column]) in product.places() {
                if let Some(cause) = a.causes[row].or(b.causes[column]) {
                    let (bits, _) = undefined[register].get_or_insert(([0; LANES], cause));
                    bits[lane] |= product.sum_mask() << shift;
                }
            }
        }
        let issue = Issue { group: self.warp.products.commits, pc: here.pc };
        for ((&slot, values), undefined) in slots.outputs.iter().zip(sums).zip(&undefined) {
            *self.register(slot) = values;
            let undefined = undefined.as_ref().map(|(bits, cause)| (bits, cause.computed()));
            self.warp.set_undefined(here, slot, undefined);
            self.mark_sum(slot, Some(issue));
        }
        self.warp.products.pending.push((issue, chunks));
        if self.warp.products.pending.len() > MAX_PENDING {
            self.finish_products(0)?;
        }
        Ok(())
    }

    fn held_factor(&self, slots: &[Slot]) -> Factor {
        let values: Vec<_> = slots.iter().map(|&slot| *self.read(slot)).collect();
        let found: Vec<_> =
            slots.iter().map(|&slot| self.warp.undefined(self.path, slot)).collect();
        let bits: Vec<_> = found.iter().map(|it| it.map_or([0; LANES], |(bits, _)| bits)).collect();
        let cause = found.iter().flatten().next().map(|&(_, cause)| cause);
        let rows = GroupProduct::rows_of(&bits).into_iter();
        let causes = rows.map(|row| cause.filter(|_| row != [0; DEPTH_BYTES])).collect();
        Factor { lines: GroupProduct::rows_of(&values), causes }
    }

    /// Reads the warp's part of A or B, as `which` says, and adds its memory to `chunks`.
    fn read_factor(
        &mut self,
        multiply: &Multiply,
        which: usize,
        slots: Slots<'_>,
        chunks: &mut Vec<Target>,
    ) -> Step<Factor> {
        let bits = self.read(slots.inputs[which])[0];
        if bits & Description::BASE_OFFSET != 0 {
            let problem = "the simulator does not support a base offset in a matrix's description";
            return Err(self.fault(
                0,
                CUDA_ERROR_NOT_SUPPORTED,
                problem,
                "Align the matrix to 1,024 bytes.",
            ));
        }
        let description = Description::new(bits);
        let transposed = multiply.transposed[which];
        let size = multiply.product.element_bytes();
        let (first, count) = match which {
            0 => (self.warp.index % WARPS_IN_GROUP * WARP_ROWS, WARP_ROWS),
            _ => (0, multiply.product.columns),
        };
        let mut factor = Factor { lines: vec![[0; DEPTH_BYTES]; count], causes: vec![None; count] };
        // The elements of a chunk are adjacent in one line, or else one each of adjacent lines.
        let per_chunk = CHUNK_BYTES / size;
        let (line_step, depth_step) = if transposed { (per_chunk, 1) } else { (1, per_chunk) };
        for line in (0..count).step_by(line_step) {
            for depth in (0..DEPTH_BYTES / size).step_by(depth_step) {
                let short = description.locate(
                    (first + line) as u64,
                    depth as u64,
                    size as u64,
                    transposed,
                );
                let chunk = self.reach(
                    0,
                    (Space::Shared, self.widen_shared(short)),
                    CHUNK_BYTES,
                    Usage::Read,
                )?;
                self.note_read(&chunk, Strength::Plain)?;
                self.cluster.in_flight.begin(chunk.offset, false, self.path.pc);
                let undefined = self.undefined_in(&chunk);
                for index in 0..per_chunk {
                    let (line, depth) =
                        if transposed { (line + index, depth) } else { (line, depth + index) };
                    let bytes = chunk.get(index, size).to_le_bytes();
                    factor.lines[line][depth * size..][..size].copy_from_slice(&bytes[..size]);
                    if undefined.get(index, size) != 0 {
                        factor.causes[line] = Some(self.read_of(&chunk));
                    }
                }
                chunks.push(chunk);
            }
        }
        Ok(factor)
    }

    fn finish_products(&mut self, age: u64) -> Step {
        let Products { commits, pending, sums } = &mut self.warp.products;
        let is_due = |issue: &Issue| *commits - issue.group >= age;
        sums.iter_mut().for_each(|sum| *sum = sum.filter(|issue| !is_due(issue)));
        let due: Vec<_> = pending.extract_if(.., |(issue, _)| is_due(issue)).collect();
        let wait = self.path.pc;
        for (issue, chunks) in due {
            // A report names the product, not the wait.
            self.path.pc = issue.pc;
            self.let_go(chunks)?;
        }
        self.path.pc = wait;
        Ok(())
    }

    fn mark_sum(&mut self, slot: Slot, issue: Option<Issue>) {
        let Slot::Register(number) = slot else { return };
        let sums = &mut self.warp.products.sums;
        sums.resize(self.warp.registers.len(), None);
        sums[(self.path.base + number) as usize] = issue;
    }

    /// Faults if an instruction is about to use a sum that is in flight, other than to copy it.
    pub(in crate::machine) fn check_accumulators(
        &mut self,
        instruction: &Instruction,
        slots: Slots<'_>,
    ) -> Step {
        let Products { pending, sums, .. } = &self.warp.products;
        if pending.is_empty() || self.active == 0 || matches!(instruction.op, Op::Wgmma(_)) {
            return Ok(());
        }
        let issue = slots.inputs.iter().find_map(|&slot| match slot {
            Slot::Register(number) => *sums.get((self.path.base + number) as usize)?,
            Slot::Constant(_) => None,
        });
        let copies =
            matches!(instruction.op, Op::Offset { offset: 0, .. } | Op::Pack(_) | Op::Unpack(_));
        if let Some(issue) = issue.filter(|_| !copies) {
            let line = self.run.program.describe(issue.pc);
            let advice = format!(
                "The `wgmma` at {line} is still writing it.\n  Wait for it with `wgmma.wait_group`."
            );
            let problem = "missing wait: use of a sum that is in flight";
            return Err(self.fault(self.first_lane(), CUDA_ERROR_LAUNCH_FAILED, problem, &advice));
        }
        slots.outputs.iter().for_each(|&slot| self.mark_sum(slot, issue));
        Ok(())
    }
}
