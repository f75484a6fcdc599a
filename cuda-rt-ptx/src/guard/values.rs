//! What each register holds at each point, and what each access reaches. `evaluate` works it out.

use std::ops::Range;

use super::algebra::{Linear, Test, ValueId};
use super::code::{BlockId, RegisterId, Target};

#[derive(Default)]
pub(super) struct Values {
    pub(super) all: Vec<Value>,
    pub(super) blocks: Vec<BlockFacts>,
}

#[derive(Default)]
pub(super) struct Value {
    pub(super) register: RegisterId,
    pub(super) block: BlockId,
    /// The step that sets it. Without one, it is there at the start of its block.
    pub(super) step: Option<usize>,
    /// For a register of 32 or 64 bits. If nothing is known, this is the value's own atom.
    pub(super) number: Option<Linear>,
    /// For a predicate.
    pub(super) truth: Option<Test>,
    /// The values that it is computed from.
    pub(super) inputs: Vec<ValueId>,
    /// For a merge, what it is when the thread comes from each block.
    pub(super) merged: Vec<(BlockId, ValueId)>,
    /// If there are any, it equals one of these.
    pub(super) choices: Vec<Linear>,
    /// An address that it is another form of.
    pub(super) converted: Option<Linear>,
}

#[derive(Clone, Default)]
pub(super) struct BlockFacts {
    pub(super) merges: Range<ValueId>,
    pub(super) steps: Vec<StepFacts>,
    /// The values that its end reads.
    pub(super) end: Vec<ValueId>,
}

impl BlockFacts {
    /// The first value that is not yet there before a step. `step` may be one past the last.
    pub(super) fn first_value_at(&self, step: usize) -> ValueId {
        self.steps[..step].last().map_or(self.merges.end, |before| before.outputs.end)
    }
}

#[derive(Clone)]
pub(super) struct StepFacts {
    pub(super) outputs: Range<ValueId>,
    pub(super) reaches: Vec<Reach>,
    /// The texture or surface that it uses.
    pub(super) handle: Option<Linear>,
}

/// An access, as formulas. It touches at most `bytes + extent` bytes from its address on.
#[derive(Clone)]
pub(super) struct Reach {
    /// It happens only if this holds.
    pub(super) when: Test,
    pub(super) address: Linear,
    pub(super) target: Target,
    pub(super) bytes: u32,
    /// Wide, and small if `conditions` holds.
    pub(super) extent: Linear,
    /// What its other operands must satisfy.
    pub(super) conditions: Test,
    pub(super) alignment: u32,
    pub(super) writes: bool,
}
