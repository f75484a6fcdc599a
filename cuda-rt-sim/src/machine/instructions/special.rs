//! Special registers.

use std::sync::LazyLock;
use std::time::Instant;

use super::Op;
use crate::machine::MULTIPROCESSORS;
use crate::machine::address::{FramePart, slot_address};
use crate::machine::decode::{Binding, Decoded, Decoder, Refusal};
use crate::machine::program::{SharedKind, Slots};
use crate::machine::run::Executor;
use cuda_rt_ptx::Operand;

/// A value that the machine supplies. The numbers in the first four are axes.
#[derive(Clone, Copy, Debug)]
pub(in crate::machine) enum Special {
    ThreadId(usize),
    BlockSize(usize),
    BlockId(usize),
    GridSize(usize),
    /// A function of an axis's extents: the block's coordinate, the cluster's size and the grid's.
    OfCluster(usize, fn([u32; 3]) -> u32),
    ClusterRank,
    ClusterBlocks,
    HasClusters,
    Fixed(u64),
    /// A function of the lane's number.
    OfLane(fn(u32) -> u32),
    Warp,
    Multiprocessor,
    ActiveLanes,
    /// Some bits of the time in nanoseconds, which is also the time in cycles.
    Clock {
        shift: u32,
        mask: u64,
    },
    /// The half of the grid barrier's address that starts at this bit.
    GridWorkspace(u32),
    DynamicSharedBytes,
    TotalSharedBytes,
    /// The local address of this offset in the current call's frame.
    Frame(FramePart, usize),
}

impl Decoder<'_> {
    pub(in crate::machine) fn special(&mut self, name: &str) -> Decoded<Special> {
        let (stem, axis) = name.split_once('.').unwrap_or((name, ""));
        let axis = ["x", "y", "z"].iter().position(|&known| known == axis);
        let word = u32::MAX.into();
        Ok(match (stem, axis) {
            ("%tid", Some(axis)) => Special::ThreadId(axis),
            ("%ntid", Some(axis)) => Special::BlockSize(axis),
            ("%ctaid", Some(axis)) => Special::BlockId(axis),
            ("%nctaid", Some(axis)) => Special::GridSize(axis),
            ("%clusterid", Some(axis)) => Special::OfCluster(axis, |[id, size, _]| id / size),
            ("%nclusterid", Some(axis)) => Special::OfCluster(axis, |[_, size, grid]| grid / size),
            ("%cluster_ctaid", Some(axis)) => Special::OfCluster(axis, |[id, size, _]| id % size),
            ("%cluster_nctaid", Some(axis)) => Special::OfCluster(axis, |[_, size, _]| size),
            ("%cluster_ctarank", _) => Special::ClusterRank,
            ("%cluster_nctarank", _) => Special::ClusterBlocks,
            ("%is_explicit_cluster", _) => Special::HasClusters,
            ("%laneid", _) => Special::OfLane(|lane| lane),
            ("%lanemask_eq", _) => Special::OfLane(|lane| 1 << lane),
            ("%lanemask_lt", _) => Special::OfLane(|lane| !(u32::MAX << lane)),
            ("%lanemask_le", _) => Special::OfLane(|lane| u32::MAX >> (31 - lane)),
            ("%lanemask_gt", _) => Special::OfLane(|lane| !(u32::MAX >> (31 - lane))),
            ("%lanemask_ge", _) => Special::OfLane(|lane| u32::MAX << lane),
            ("%warpid", _) => Special::Warp,
            ("%nwarpid", _) => {
                Special::Fixed((self.module.architecture.threads_per_multiprocessor / 32).into())
            }
            ("%smid", _) => Special::Multiprocessor,
            ("%nsmid", _) => Special::Fixed(MULTIPROCESSORS.into()),
            ("%clock" | "%globaltimer_lo", _) => Special::Clock { shift: 0, mask: word },
            ("%clock_hi" | "%globaltimer_hi", _) => Special::Clock { shift: 32, mask: word },
            ("%clock64" | "%globaltimer", _) => Special::Clock { shift: 0, mask: u64::MAX },
            ("%envreg1" | "%envreg2", _) => {
                self.program.syncs_grid = true;
                Special::GridWorkspace(if stem == "%envreg1" { 32 } else { 0 })
            }
            ("%envreg0", _) => Special::Fixed(0),
            ("%dynamic_smem_size", _) => Special::DynamicSharedBytes,
            ("%total_smem_size", _) => Special::TotalSharedBytes,
            ("%reserved_smem_offset_1", _) => {
                match self.shared_slot("reserved", SharedKind::Reserved) {
                    Binding::Fixed(_, address) => Special::Fixed(address),
                    _ => return Err(Refusal::UnknownForm),
                }
            }
            _ => return Err(Refusal::Lacks(format!("the register `{name:.80}`"))),
        })
    }

    pub(super) fn activemask(&mut self, operands: &[Operand<'_>]) -> Decoded {
        let [result] = operands else { return Err(Refusal::UnknownForm) };
        let output = self.output(result)?;
        self.emit(Op::Special(Special::ActiveLanes), &[output], &[])
    }
}

impl Executor<'_> {
    #[inline(always)]
    pub(super) fn special(&mut self, special: Special, slots: Slots<'_>) {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        let run = self.run;
        let output = slots.outputs[0];
        let value = match special {
            Special::ThreadId(axis) => {
                let ids = &run.thread_ids[self.warp.index][axis];
                return self.assign(output, |lane| ids[lane]);
            }
            Special::OfLane(value) => return self.assign(output, |lane| value(lane as u32).into()),
            Special::BlockSize(axis) => run.launch.block[axis].into(),
            Special::BlockId(axis) => self.block.id[axis].into(),
            Special::GridSize(axis) => run.launch.grid[axis].into(),
            Special::OfCluster(axis, value) => value(
                [self.block.id, run.launch.cluster_shape(), run.launch.grid].map(|it| it[axis]),
            )
            .into(),
            Special::ClusterRank => self.block.rank as u64,
            Special::ClusterBlocks => run.cluster_blocks as u64,
            Special::HasClusters => run.launch.cluster.is_some().into(),
            Special::Fixed(value) => value,
            Special::Warp => self.warp.index as u64,
            Special::Multiprocessor => self.block.index % u64::from(MULTIPROCESSORS),
            Special::ActiveLanes => self.active.into(),
            Special::Clock { shift, mask } => {
                self.poll(0);
                EPOCH.elapsed().as_nanos() as u64 >> shift & mask
            }
            Special::GridWorkspace(shift) => ((run.grid_workspace >> shift) as u32).into(),
            Special::DynamicSharedBytes => run.launch.dynamic_shared_bytes as u64,
            Special::TotalSharedBytes => {
                (run.program.static_shared_bytes + run.launch.dynamic_shared_bytes) as u64
            }
            Special::Frame(part, offset) => {
                slot_address(part.slot(self.path.depth)) + offset as u64
            }
        };
        self.assign(output, |_| value);
    }
}
