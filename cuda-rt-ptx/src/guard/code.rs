//! A kernel as the pass holds it: one function, in basic blocks, with every name resolved.

use super::Refusal;
use crate::{Literal, Origin, StateSpace, Type};

pub(super) type RegisterId = usize;
pub(super) type SymbolId = usize;
pub(super) type BlockId = usize;

/// The alignment of a matrix and of each line that is this long, and the size of a [`Size::Row`].
pub(super) const LINE_ALIGNMENT: u32 = 16;

#[derive(Default)]
pub(super) struct Code<'a> {
    pub(super) registers: Vec<Register>,
    /// The kernel's parameters come first, and then the one that is added.
    pub(super) symbols: Vec<Symbol>,
    /// In the order of the text. The first is the entry, and nothing leads back to it.
    pub(super) blocks: Vec<Block<'a>>,
    /// The spaces whose addresses it converts to generic ones.
    pub(super) converted: Vec<StateSpace>,
}

impl Code<'_> {
    /// Keeps the blocks of `order`, in that order. They must lead to no others.
    pub(super) fn reorder(&mut self, order: &[BlockId]) {
        let mut positions = vec![0; self.blocks.len()];
        for (position, &block) in order.iter().enumerate() {
            positions[block] = position;
        }
        self.blocks = order.iter().map(|&block| std::mem::take(&mut self.blocks[block])).collect();
        for target in self.blocks.iter_mut().flat_map(|block| block.end.successors_mut()) {
            *target = positions[*target];
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Register {
    /// `None` is 128 bits.
    pub(super) ty: Option<Type>,
    /// Whether it is one that a guarded kernel computes its checks in.
    pub(super) is_scratch: bool,
}

impl Register {
    pub(super) fn bits(self) -> u32 {
        self.ty.map_or(128, Type::bits)
    }
}

/// A variable in memory.
pub(super) struct Symbol {
    /// What the guarded kernel calls it.
    pub(super) name: String,
    /// What the original called it.
    pub(super) original: String,
    pub(super) space: StateSpace,
    pub(super) size: usize,
    pub(super) alignment: usize,
    /// Whether it is the block's dynamic shared memory.
    pub(super) is_dynamic: bool,
    /// Whether the kernel's body has to declare it.
    pub(super) is_in_body: bool,
    /// What a string literal says, without its NUL.
    pub(super) text: Option<Vec<u8>>,
}

#[derive(Default)]
pub(super) struct Block<'a> {
    pub(super) steps: Vec<Step<'a>>,
    pub(super) end: End,
    /// Where its end came from.
    pub(super) origin: Origin,
    /// Whether it has `.pragma "nounroll"`.
    pub(super) stays_rolled: bool,
}

#[derive(Default)]
pub(super) enum End {
    Jump(BlockId),
    /// To the first block if the predicate holds, and else to the second.
    Branch(RegisterId, [BlockId; 2]),
    #[default]
    Exit,
    /// The thread has failed, for this reason.
    Fail(String),
    /// `cuda_rt::slice` has found a bad index. The registers hold its site, the index and the length.
    BadIndex([RegisterId; 3]),
    /// It cannot be guarded, which matters only if it can be reached.
    Refused(Refusal),
}

impl End {
    pub(super) fn successors(&self) -> &[BlockId] {
        match self {
            Self::Jump(target) => std::slice::from_ref(target),
            Self::Branch(_, targets) => targets,
            _ => &[],
        }
    }

    pub(super) fn successors_mut(&mut self) -> &mut [BlockId] {
        match self {
            Self::Jump(target) => std::slice::from_mut(target),
            Self::Branch(_, targets) => targets,
            _ => &mut [],
        }
    }

    pub(super) fn inputs(&self) -> &[RegisterId] {
        match self {
            Self::Branch(predicate, _) => std::slice::from_ref(predicate),
            Self::BadIndex(registers) => registers,
            _ => &[],
        }
    }
}

/// An instruction that does not branch.
#[derive(Default)]
pub(super) struct Step<'a> {
    /// The predicate, and whether it is negated.
    pub(super) guard: Option<(RegisterId, bool)>,
    /// Empty for a step that only stands for its accesses.
    pub(super) opcode: &'a str,
    pub(super) modifiers: Vec<&'a str>,
    pub(super) operands: Vec<Operand<'a>>,
    pub(super) kind: Kind,
    pub(super) accesses: Vec<Access<'a>>,
    pub(super) origin: Origin,
    /// The label of the name of the function that it was inlined from.
    pub(super) function_name: Option<&'a str>,
}

/// What a step does, besides its accesses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Plain,
    /// It may wait for other lanes of its warp.
    Collective,
    /// All 32 lanes must execute it.
    Matrix,
    Barrier,
    /// Its operands are the result, the format and the address of the arguments.
    Print,
    /// The first part of its address is a handle.
    Texture,
    Surface,
    /// Its one operand gets the generic address of shared memory's address 0.
    Window,
}

impl Step<'_> {
    pub(super) fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// How many of its operands it writes. They come first.
    fn written(&self) -> usize {
        match (self.opcode, self.operands.first()) {
            (_, None | Some(Operand::Address(_))) | ("nanosleep", _) => 0,
            ("bar" | "barrier", _) => usize::from(self.has("red")),
            _ => 1,
        }
    }

    pub(super) fn outputs(&self) -> Vec<RegisterId> {
        registers_in(&self.operands[..self.written()])
    }

    /// The registers that it reads. If it may be skipped, its outputs count among them.
    pub(super) fn inputs(&self) -> Vec<RegisterId> {
        let first = if self.guard.is_some() { 0 } else { self.written() };
        let mut inputs = registers_in(&self.operands[first..]);
        inputs.extend(self.guard.map(|(predicate, _)| predicate));
        inputs
    }
}

fn registers_in(operands: &[Operand<'_>]) -> Vec<RegisterId> {
    let mut registers = Vec::new();
    for operand in operands {
        match operand {
            Operand::Register(register, _) | Operand::Not(register) => registers.push(*register),
            Operand::Pair(parts) | Operand::Vector(parts) | Operand::Address(parts) => {
                registers.extend(registers_in(parts));
            }
            _ => {}
        }
    }
    registers
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Operand<'a> {
    /// With an offset, which only an address has.
    Register(RegisterId, i64),
    Not(RegisterId),
    /// A variable's address in its own space, with an offset.
    Symbol(SymbolId, i64),
    /// A special register, a function, or the sink `_`.
    Word(&'a str),
    Literal(Literal),
    Pair(Vec<Operand<'a>>),
    Vector(Vec<Operand<'a>>),
    Address(Vec<Operand<'a>>),
}

impl Operand<'_> {
    pub(super) fn register(register: RegisterId) -> Self {
        Self::Register(register, 0)
    }

    pub(super) fn integer(value: i64) -> Self {
        Self::Literal(Literal::Integer(value))
    }
}

/// Bytes that a step reads or writes.
#[derive(Clone)]
pub(super) struct Access<'a> {
    pub(super) address: Operand<'a>,
    pub(super) target: Target,
    pub(super) size: Size<'a>,
    pub(super) alignment: u32,
    pub(super) writes: bool,
}

/// What an address may point into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Target {
    In(StateSpace),
    /// It is generic, and the instruction works in these spaces.
    Generic(&'static [StateSpace]),
    /// It is generic, and must point into a string literal.
    Literal,
}

#[derive(Clone)]
pub(super) enum Size<'a> {
    /// With no bytes, only the alignment counts.
    Bytes(u32),
    /// As many bytes as the operand says, which may be none, up to a limit.
    UpTo(Operand<'a>, u32),
    /// A row of an 8 by 8 matrix, for each of the first `lanes`. The others' addresses are ignored.
    Row { lanes: u32 },
    /// Lines that lie `stride` elements apart.
    Lines { count: u32, elements: u32, element_bytes: u32, stride: Operand<'a> },
}
