//! A kernel and the functions that it calls, decoded.

use std::collections::HashMap;
use std::sync::Arc;

use super::Failure;
use super::address::Space;
use super::instructions::Op;
use crate::isa::Register;
use cuda_rt_ptx::{Files, Origin};

/// Where an operand is: a register of the current call, or one of the program's constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Register(u32),
    Constant(u32),
}

/// The predicate under which an instruction runs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Guard {
    pub(super) predicate: Slot,
    pub(super) negated: bool,
}

#[derive(Debug)]
pub(super) struct Instruction {
    pub(super) op: Op,
    pub(super) guard: Option<Guard>,
    /// Of two paths in one function, the one at the lower rank goes first.
    pub(super) rank: u32,
    /// Where its outputs, then its inputs, start in [`Program::slots`].
    pub(super) first_slot: u32,
    pub(super) outputs: u8,
    pub(super) inputs: u8,
    /// Whether the decoder added it, so that it is no instruction of the PTX.
    pub(super) is_helper: bool,
}

/// The operands of one instruction. Outputs are registers.
#[derive(Clone, Copy)]
pub(super) struct Slots<'a> {
    pub(super) outputs: &'a [Slot],
    pub(super) inputs: &'a [Slot],
}

/// A range of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Area {
    pub(super) start: usize,
    pub(super) len: usize,
}

impl Area {
    /// Whether `size` bytes from `position` on lie in it.
    pub(super) fn holds(self, position: i64, size: usize) -> bool {
        position >= self.start as i64 && position as usize + size <= self.start + self.len
    }
}

/// What a call to a function needs.
#[derive(Debug, Default)]
pub(super) struct Function {
    pub(super) entry: u32,
    pub(super) registers: u32,
    pub(super) variable_bytes: usize,
    /// Where its arrays lie among its variables, if they can be told apart.
    pub(super) arrays: Vec<Area>,
    pub(super) parameter_bytes: usize,
    pub(super) parameters: Vec<Area>,
    pub(super) results: Vec<Area>,
}

#[derive(Debug)]
pub(super) struct SharedVariable {
    pub(super) name: String,
    pub(super) kind: SharedKind,
    pub(super) address: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SharedKind {
    Static(usize),
    /// Every `extern __shared__` array.
    Dynamic,
    /// What the driver sets aside for cooperative groups.
    Reserved,
}

#[derive(Debug, Default)]
pub(super) struct Program {
    pub(super) instructions: Vec<Instruction>,
    /// One for each instruction.
    pub(super) origins: Vec<Origin>,
    pub(super) files: Arc<Files>,
    pub(super) slots: Vec<Slot>,
    pub(super) constants: Vec<Register>,
    /// The kernel comes first.
    pub(super) functions: Vec<Function>,
    /// The index in `functions` that each function pointer stands for.
    pub(super) pointers: HashMap<u64, usize>,
    /// By slot.
    pub(super) shared: Vec<SharedVariable>,
    pub(super) static_shared_bytes: usize,
    /// The sizes of its accesses to shared memory, or-ed together. Races are tracked in units of
    /// the smallest.
    pub(super) shared_sizes: usize,
    /// Likewise for global memory.
    pub(super) global_sizes: usize,
    /// About how many 32-bit values its functions hold at once.
    pub(super) pressure: u32,
    /// Whether it has bulk copies or `wgmma`, which use shared memory while threads go on.
    pub(super) is_asynchronous: bool,
    pub(super) syncs_grid: bool,
    pub(super) makes_calls: bool,
    /// Why it cannot run.
    pub(super) refusal: Option<Failure>,
}

impl Program {
    #[inline(always)]
    pub(super) fn slots_of(&self, instruction: &Instruction) -> Slots<'_> {
        let (outputs, rest) =
            self.slots[instruction.first_slot as usize..].split_at(instruction.outputs.into());
        Slots { outputs, inputs: &rest[..instruction.inputs.into()] }
    }

    /// Has races in `space` tracked in units of `size` bytes, or smaller ones.
    pub(super) fn note_access(&mut self, space: Space, size: usize) {
        if matches!(space, Space::Generic | Space::Shared) {
            self.shared_sizes |= size;
        }
        if matches!(space, Space::Generic | Space::Global) {
            self.global_sizes |= size;
        }
    }

    /// The source line of the instruction at `pc`.
    pub(super) fn describe(&self, pc: u32) -> String {
        self.origins[pc as usize].describe(&self.files)
    }
}
