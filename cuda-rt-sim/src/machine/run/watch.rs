//! The slow way to execute an instruction, for a launch that looks at each one.

use cuda_rt_sys::driver::CUDA_ERROR_LAUNCH_FAILED;

use super::{Executor, Flow, Step, lanes};
use crate::isa::{self, Operation, Role};
use crate::machine::instructions::Op;
use crate::machine::program::{Instruction, Slots};
use crate::memory::POISON;

impl<'a> Executor<'a> {
    /// Executes an instruction for the active lanes, of which there may be none.
    #[inline(never)]
    pub(super) fn execute_watched(&mut self, instruction: &'a Instruction) -> Step<Flow> {
        let settings = &self.run.launch.settings;
        let slots = self.run.program.slots_of(instruction);
        self.core.touched.clear();
        if let Some(guard) = instruction.guard {
            self.require_defined(self.path, guard.predicate, "a branch")?;
        }
        self.check_accumulators(instruction, slots)?;
        let suspects = match &instruction.op {
            Op::Compute(operation) if settings.stop_at_nan && !self.run.had_incident() => {
                self.lanes_without_nan(operation, slots)
            }
            _ => 0,
        };
        let flow = match self.active {
            0 => Flow::Next,
            _ if settings.strict => self.execute_strictly(instruction)?,
            _ => self.execute_slowly(instruction)?,
        };
        if let Op::Compute(operation) = &instruction.op {
            self.refuse_nan(suspects, operation, slots)?;
        }
        self.set_aside_reports();
        self.check_loans(instruction, slots)?;
        if settings.profile {
            self.tally(instruction);
        }
        Ok(flow)
    }

    /// One copy of `execute` for all that is not in a hurry.
    #[inline(never)]
    pub(super) fn execute_slowly(&mut self, instruction: &'a Instruction) -> Step<Flow> {
        self.execute(instruction)
    }

    /// The lanes in which a NaN that `operation` gave would be new. Fresh memory is no excuse.
    fn lanes_without_nan(&self, operation: &Operation, slots: Slots<'_>) -> u32 {
        if operation.role == Role::Moves {
            return 0;
        }
        let has_nan = |lane: usize| {
            slots.inputs.iter().zip(operation.sources()).any(|(&slot, &ty)| {
                let bits = self.read(slot)[lane];
                isa::is_nan(ty, bits) && (bits ^ POISON) & ty.mask() != 0
            })
        };
        lanes(self.active).filter(|&lane| !has_nan(lane)).fold(0, |set, lane| set | 1 << lane)
    }

    fn refuse_nan(&self, suspects: u32, operation: &Operation, slots: Slots<'_>) -> Step {
        let results = self.read(slots.outputs[0]);
        let Some(lane) = lanes(suspects).find(|&lane| isa::is_nan(operation.result, results[lane]))
        else {
            return Ok(());
        };
        let advice =
            "Look for 0 / 0, inf - inf, 0 * inf, or a root or logarithm of a negative number.";
        Err(self.fault(lane, CUDA_ERROR_LAUNCH_FAILED, "arithmetic made a NaN", advice))
    }
}
