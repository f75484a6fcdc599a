//! What the blocks of a cluster have between them: `barrier.cluster`, `mapa` and `getctarank`.

use cuda_rt_ptx::Operand;
use cuda_rt_sys::driver::CUDA_ERROR_ILLEGAL_ADDRESS;

use super::Op;
use crate::isa::Type;
use crate::machine::address::Space;
use crate::machine::decode::{Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::run::{Block, CLUSTER_KEY, ClusterState, Executor, Flow, Path, Step, lanes};

#[derive(Clone, Copy, Debug)]
pub(in crate::machine) enum ClusterOp {
    Arrive,
    Wait,
    /// The inputs are an address in this space, and the rank of the block to move it to.
    Map(Space),
    RankOf(Space),
}

/// Where a warp's lanes stand with the cluster's barrier.
#[derive(Default)]
pub(in crate::machine) struct ClusterMeeting {
    arrived: u32,
    /// The lanes for which it has opened, and which have not yet waited.
    admitted: u32,
    pub(super) waiting: Vec<Path>,
}

impl ClusterMeeting {
    pub(in crate::machine) fn clear(&mut self) {
        self.arrived = 0;
        self.admitted = 0;
        self.waiting.clear();
    }
}

/// Opens the cluster's barrier if every thread has arrived or exited, and says whether it did.
pub(in crate::machine) fn open_cluster_barrier(
    cluster: &mut ClusterState,
    blocks: &mut [Block],
) -> bool {
    if blocks
        .iter()
        .flat_map(|block| &block.warps)
        .any(|warp| warp.live & !warp.meeting.arrived != 0)
    {
        return false;
    }
    cluster.is_meeting = false;
    cluster.releases.end_phase(CLUSTER_KEY);
    for warp in blocks.iter_mut().flat_map(|block| &mut block.warps) {
        warp.meeting.admitted = std::mem::take(&mut warp.meeting.arrived);
        warp.meeting.waiting.drain(..).for_each(|path| path.join(&mut warp.ready));
    }
    true
}

impl Decoder<'_> {
    pub(super) fn cluster_barrier(&mut self, mut modifiers: Modifiers<'_>) -> Decoded {
        modifiers.ignore(&["cluster", "release", "relaxed", "acquire"]);
        let op = modifiers.take_from(&[("arrive", ClusterOp::Arrive), ("wait", ClusterOp::Wait)]);
        modifiers.finish()?;
        self.emit(Op::Cluster(op.ok_or(Refusal::UnknownForm)?), &[], &[])
    }

    pub(super) fn cluster_address(
        &mut self,
        opcode: &str,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let space = modifiers.take_space();
        let ty = modifiers.take_type()?;
        modifiers.finish()?;
        let (op, result, inputs) = match (opcode, operands) {
            ("mapa", [result, address, rank]) => {
                let inputs = vec![self.input(address, ty)?, self.input(rank, Type::U32)?];
                (ClusterOp::Map(space), result, inputs)
            }
            ("getctarank", [result, address]) => {
                (ClusterOp::RankOf(space), result, vec![self.input(address, ty)?])
            }
            _ => return Err(Refusal::UnknownForm),
        };
        let output = self.output(result)?;
        self.emit(Op::Cluster(op), &[output], &inputs)
    }
}

impl Executor<'_> {
    pub(super) fn cluster_op(&mut self, op: ClusterOp, slots: Slots<'_>) -> Step<Flow> {
        match op {
            ClusterOp::Arrive => {
                self.warp.meeting.arrived |= self.active;
                self.cluster.is_meeting = true;
                self.release_to_cluster();
            }
            ClusterOp::Wait if self.active & !self.warp.meeting.admitted != 0 => {
                self.here().join(&mut self.warp.meeting.waiting);
                return Ok(Flow::Leave);
            }
            ClusterOp::Wait => {
                self.warp.meeting.admitted &= !self.active;
                self.acquire_from_cluster();
            }
            ClusterOp::Map(space) => {
                for lane in lanes(self.active) {
                    let [given, rank] = [0, 1].map(|index| self.read(slots.inputs[index])[lane]);
                    let (home, address) = space.resolve(given);
                    let blocks = self.run.cluster_blocks;
                    // The result may go unused, so a bad one faults only when it is.
                    let mapped = match rank < blocks as u64 {
                        true => self.address_in(address, rank as usize),
                        false => 0,
                    };
                    if home != Space::Shared {
                        let problem = format!("{given:#x} is not in shared memory");
                        let advice = "Only shared memory can be mapped to another block.";
                        return Err(self.fault(lane, CUDA_ERROR_ILLEGAL_ADDRESS, &problem, advice));
                    }
                    self.register(slots.outputs[0])[lane] = given - address + mapped;
                }
            }
            ClusterOp::RankOf(space) => {
                let ranks =
                    self.read(slots.inputs[0]).map(|at| self.owner_of(space.resolve(at).1).0);
                self.assign(slots.outputs[0], |lane| ranks[lane] as u64);
            }
        }
        Ok(Flow::Next)
    }
}
