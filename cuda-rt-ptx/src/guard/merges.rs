//! Finds where a register gets a new value without an instruction: its merges, or phis.
//!
//! There is one where paths with different values meet, and one where a value leaves its loop.
//! The second kind is needed because a loop may be printed twice, and its copies meet there.

use super::code::{BlockId, Code, RegisterId};
use super::flow::Flow;

pub(super) struct Merges {
    /// The registers that merge at the start of each block.
    pub(super) at: Vec<Vec<RegisterId>>,
    /// The registers that may be read before they are set.
    pub(super) unset: Vec<RegisterId>,
}

impl Merges {
    pub(super) fn of(code: &Code<'_>, flow: &Flow) -> Self {
        // For each register, the blocks that set it, and those that read it before they do.
        let mut setters = vec![Vec::new(); code.registers.len()];
        let mut readers = vec![Vec::new(); code.registers.len()];
        for (id, block) in code.blocks.iter().enumerate() {
            let steps = block.steps.iter().map(|step| (step.inputs(), step.outputs()));
            for (inputs, outputs) in steps.chain([(block.end.inputs().to_vec(), Vec::new())]) {
                for input in inputs.into_iter().filter(|&it| setters[it].last() != Some(&id)) {
                    readers[input].push(id);
                }
                outputs.into_iter().for_each(|output| setters[output].push(id));
            }
        }
        let frontiers = frontiers(flow);
        let exits: Vec<Vec<BlockId>> = (flow.loops.iter().enumerate())
            .map(|(id, it)| {
                let targets = it.blocks.iter().flat_map(|&it| code.blocks[it].end.successors());
                targets.copied().filter(|&target| !flow.contains(id, target)).collect()
            })
            .collect();

        let mut merges = Self { at: vec![Vec::new(); code.blocks.len()], unset: Vec::new() };
        // Each holds the last register for which a block or a loop was marked.
        let unmarked = vec![RegisterId::MAX; code.blocks.len()];
        let [mut sets, mut is_live, mut is_merged, mut is_left] = [0; 4].map(|_| unmarked.clone());
        for (register, (mut pending, setters)) in readers.into_iter().zip(setters).enumerate() {
            if pending.is_empty() {
                continue;
            }
            let mark = |marks: &mut [RegisterId], at: usize| {
                std::mem::replace(&mut marks[at], register) != register
            };
            setters.iter().for_each(|&block| sets[block] = register);
            while let Some(block) = pending.pop() {
                if mark(&mut is_live, block) {
                    pending.extend(
                        flow.predecessors[block].iter().filter(|&&it| sets[it] != register),
                    );
                }
            }
            if is_live[0] == register {
                merges.unset.push(register);
            }
            pending = setters;
            while let Some(block) = pending.pop() {
                let left = flow.loops_around(block).filter(|&it| mark(&mut is_left, it));
                for &target in left.flat_map(|it| &exits[it]).chain(&frontiers[block]) {
                    if is_live[target] == register && mark(&mut is_merged, target) {
                        merges.at[target].push(register);
                        pending.push(target);
                    }
                }
            }
        }
        merges
    }
}

/// For each block, those that it does not strictly dominate, though it dominates a way into them.
fn frontiers(flow: &Flow) -> Vec<Vec<BlockId>> {
    let mut frontiers = vec![Vec::new(); flow.predecessors.len()];
    for (block, predecessors) in flow.predecessors.iter().enumerate() {
        for &predecessor in predecessors {
            let mut runner = predecessor;
            while runner != flow.dominators[block] && frontiers[runner].last() != Some(&block) {
                frontiers[runner].push(block);
                runner = flow.dominators[runner];
            }
        }
    }
    frontiers
}
