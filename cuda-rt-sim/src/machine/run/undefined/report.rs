//! Says where an undefined value came from.

use cuda_rt_sys::driver::CUDA_ERROR_LAUNCH_FAILED;

use super::{Cause, Source};
use crate::machine::address::Space;
use crate::machine::instructions::Op;
use crate::machine::run::report::bytes;
use crate::machine::run::{Executor, Step};

impl Executor<'_> {
    /// Faults a lane in which `purpose` depends on an undefined value, unless a bad index explains that.
    #[cold]
    pub(super) fn refuse_undefined(&self, lane: usize, cause: Cause, purpose: &str) -> Step {
        if self.run.had_incident() {
            return Ok(());
        }
        let program = self.run.program;
        let line = program.describe(cause.pc);
        let (problem, value, remedy) = match cause.source {
            Source::Memory { space, address, size } => {
                let place = self.name_address(lane, space, address);
                let copies =
                    program.instructions.iter().any(|it| matches!(it.op, Op::AsyncCopy(_)));
                let remedy = match space {
                    Space::Shared if copies => "Write it first, or wait for the copy that does.",
                    _ => "Nothing wrote it, or only an undefined value. Write it first.",
                };
                let problem = format!("read of unwritten memory: {} {place}", bytes(size));
                (problem, format!("what was read at {line}"), remedy)
            }
            Source::Unset => (
                "use of a variable that has no value".into(),
                "it".into(),
                "Initialise the variable on every path.",
            ),
            Source::Shuffle => (
                "use of a shuffle's value from a lane that took no part".into(),
                format!("the shuffle at {line}"),
                "Keep all lanes until the shuffle, with a neutral value in those that have no work.",
            ),
            Source::Division => (
                "integer division by zero".into(),
                format!("the division at {line}"),
                "Check the divisor first.",
            ),
        };
        let advice = format!("Here {purpose} depends on {value}.\n  {remedy}");
        Err(self.fault(lane, CUDA_ERROR_LAUNCH_FAILED, &problem, &advice))
    }
}
