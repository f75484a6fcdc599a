//! Branches, and the ways in which a thread ends.

use cuda_rt_sys::driver::{CUDA_ERROR_INVALID_PC, CUDA_ERROR_LAUNCH_FAILED};

use super::Op;
use crate::isa::Type;
use crate::machine::Failure;
use crate::machine::decode::{Binding, Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::run::{Executor, Flow, Path, Step, lanes};
use cuda_rt_ptx::Operand;

impl Decoder<'_> {
    pub(super) fn branch(
        &mut self,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        modifiers.ignore(&["uni", "idx"]);
        modifiers.finish()?;
        let [index @ .., Operand::Name(name)] = operands else { return Err(Refusal::UnknownForm) };
        match (index, self.lookup(name)?) {
            ([], Binding::Label(label)) => self.emit(Op::Branch(label), &[], &[]),
            ([index], Binding::Targets(labels)) => {
                let index = self.input(index, Type::U32)?;
                self.emit(Op::Switch(labels[..].into()), &[], &[index])
            }
            _ => Err(Refusal::UnknownForm),
        }
    }
}

impl Executor<'_> {
    #[inline]
    pub(super) fn branch(&mut self, pc: u32) -> Step<Flow> {
        if self.active == self.path.lanes {
            return Ok(Flow::Jump(pc));
        }
        self.transfer(Path { pc, lanes: self.active, ..self.path })?;
        Ok(Flow::Leave)
    }

    pub(super) fn switch(&mut self, targets: &[u32], slots: Slots<'_>) -> Step<Flow> {
        let mut paths = Vec::new();
        for lane in lanes(self.active) {
            let index = self.read(slots.inputs[0])[lane];
            let Some(&pc) = targets.get(index as usize) else {
                let problem = format!("a branch to target {index} of {}", targets.len());
                return Err(self.fault(lane, CUDA_ERROR_INVALID_PC, &problem, ""));
            };
            Path { pc, lanes: 1 << lane, ..self.path }.join(&mut paths);
        }
        paths.into_iter().try_for_each(|path| self.transfer(path))?;
        Ok(Flow::Leave)
    }

    pub(super) fn exit(&mut self) -> Step<Flow> {
        if self.run.program.is_asynchronous {
            self.finish_stores(0, true)?;
        }
        self.warp.live &= !self.active;
        self.block.live_threads -= self.active.count_ones();
        Ok(Flow::Leave)
    }

    pub(super) fn trap(&self) -> Box<Failure> {
        let advice = match self.run.program.syncs_grid && !self.run.launch.cooperative {
            true => "A kernel that synchronises its grid needs a cooperative launch.",
            false => "",
        };
        self.fault(
            self.first_lane(),
            CUDA_ERROR_LAUNCH_FAILED,
            "the kernel executed a trap",
            advice,
        )
    }
}
