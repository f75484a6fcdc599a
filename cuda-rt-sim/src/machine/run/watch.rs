//! The slow way to execute an instruction, for a launch that looks at each one.

use super::{Executor, Flow, Step};
use crate::machine::program::Instruction;

impl<'a> Executor<'a> {
    /// Executes an instruction for the active lanes, of which there may be none.
    #[inline(never)]
    pub(super) fn execute_watched(&mut self, instruction: &'a Instruction) -> Step<Flow> {
        let flow = if self.active == 0 { Flow::Next } else { self.execute(instruction)? };
        if self.core.tally.is_on() {
            self.tally(instruction);
        }
        Ok(flow)
    }
}
