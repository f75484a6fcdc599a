//! Stops a block that will never end.
//!
//! The budget of instructions is generous, and so takes long to use up. Three kinds of loop are
//! known for what they are well before that.

use cuda_rt_sys::driver::CUDA_ERROR_LAUNCH_TIMEOUT;

use super::{Executor, Path, Step};
use crate::machine::instructions::Op;
use crate::machine::program::Program;

/// A loop with no way out gets one in so many parts of the budget, in which it may yet commit a
/// fault that says more.
const ENDLESS_SHARE: u64 = 64;
/// So much does a warp that only waits for device memory. Another thread of the host could still
/// run the work that it waits for.
const WAITING_SHARE: u64 = 8;
/// And so much one that works, and ends each turn where it ended the last.
const STUCK_SHARE: u64 = 32;

impl Executor<'_> {
    /// Charges a turn, which ends as lanes go back to `to`, to the block's budget.
    #[cold]
    pub(super) fn charge(&mut self, steps: u64, to: Path, is_spinning: bool) -> Step {
        let budget = self.run.launch.settings.budget;
        let is_suspect = self.cluster.steps >= budget / ENDLESS_SHARE;
        let is_idle = is_suspect && !self.core.polls_host && self.is_unchanged();
        self.cluster.steps += match (is_idle, is_spinning) {
            (false, _) => steps,
            (true, true) => steps * WAITING_SHARE,
            (true, false) => steps * STUCK_SHARE,
        };
        let longer = "If the kernel needs longer, raise the simulator's instruction budget.";
        let (problem, advice) = if self.cluster.steps >= budget {
            let cause = match is_spinning {
                true => "It is waiting for a value in memory that nothing has written.",
                false => "Does this loop end?",
            };
            (
                format!("a block used up its budget of {budget} warp instructions"),
                format!("{cause} {longer}"),
            )
        } else if is_suspect && !is_spinning && is_endless(self.run.program, self.path.pc, to.pc) {
            (
                "an endless loop".into(),
                "Nothing in this loop changes the condition that would end it.".into(),
            )
        } else {
            return Ok(());
        };
        let lane = to.lanes.trailing_zeros() as usize;
        let problem = format!("runaway kernel: {problem}");
        Err(self.fault(lane, CUDA_ERROR_LAUNCH_TIMEOUT, &problem, &advice))
    }

    /// Whether the warp's registers are as they were when this was last asked.
    fn is_unchanged(&mut self) -> bool {
        let values = self.warp.registers.as_flattened().iter();
        let digest = values.fold(0_u64, |digest, &value| digest.rotate_left(5).wrapping_add(value));
        std::mem::replace(&mut self.warp.digest, digest) == digest
    }
}

/// Whether a lane that takes the branch at `from` can never end: all that it can reach, if it takes
/// that branch each time, neither ends nor changes the branch's predicate.
fn is_endless(program: &Program, from: u32, to: u32) -> bool {
    let branch = &program.instructions[from as usize];
    if !matches!(branch.op, Op::Branch(_)) {
        return false;
    }
    let mut seen = vec![false; program.instructions.len()];
    seen[from as usize] = true;
    let mut open = vec![to];
    while let Some(pc) = open.pop() {
        if std::mem::replace(&mut seen[pc as usize], true) {
            continue;
        }
        let instruction = &program.instructions[pc as usize];
        let outputs = program.slots_of(instruction).outputs;
        match &instruction.op {
            _ if branch.guard.is_some_and(|guard| outputs.contains(&guard.predicate)) => {
                return false;
            }
            Op::Return | Op::Exit | Op::Trap | Op::Call(_) | Op::Refused(_) | Op::Switch(_) => {
                return false;
            }
            &Op::Branch(target) if instruction.guard.is_none() => open.push(target),
            &Op::Branch(target) => open.extend([target, pc + 1]),
            _ => open.push(pc + 1),
        }
    }
    true
}
