//! The instructions, a family to a file. Each file extends [`Decoder`] with how to read the
//! family, and [`Executor`] with what it does; the two tables here lead to them.

mod async_copy;
mod atomic;
mod barrier;
mod branch;
mod builtin;
mod bulk;
mod call;
mod cluster;
mod collective;
mod compute;
mod generation;
mod load_store;
mod matrix;
mod mbarrier;
mod printf;
mod special;
mod texture;
mod wgmma;

pub(super) use async_copy::AsyncCopies;
pub(super) use barrier::{Barriers, deadlock};
pub(super) use bulk::{BulkLoads, BulkStores};
pub(super) use cluster::{ClusterMeeting, open_cluster_barrier};
pub(super) use load_store::Transfer;
pub(super) use special::Special;
pub(super) use wgmma::Products;

use super::Failure;
use super::address::Space;
use super::decode::{Decoded, Decoder, Modifiers};
use super::program::Instruction;
use super::run::{Executor, Flow, Step};
use crate::isa::Operation;
use cuda_rt_ptx::Operand;

/// What a decoded instruction does with its slots.
#[derive(Debug)]
pub(super) enum Op {
    Compute(Operation),
    /// `(input + offset) & mask`, which covers `mov` and `cvta`.
    Offset {
        offset: i64,
        mask: u64,
    },
    /// Joins the inputs, of this many bits each, lowest first.
    Pack(u32),
    Unpack(u32),
    IsIn(Space),
    Special(Special),
    Load(load_store::Transfer),
    Store(load_store::Transfer),
    Atomic(Box<atomic::Update>),
    Fence,
    Fetch(texture::Fetch),
    Surface(texture::SurfaceAccess),
    AsyncCopy(Box<async_copy::AsyncCopy>),
    Bulk(Box<bulk::Bulk>),
    Mbarrier(mbarrier::Mbarrier),
    Cluster(cluster::ClusterOp),
    Wgmma(Box<wgmma::Wgmma>),
    Matrix(Box<matrix::Matrix>),
    Collective(collective::Collective),
    Barrier(barrier::Arrival),
    Sleep,
    Branch(u32),
    /// A branch to the target that the input picks.
    Switch(Box<[u32]>),
    Call(Box<call::Call>),
    Return,
    Exit,
    Trap,
    /// What could not be decoded.
    Refused(Box<Failure>),
}

/// How the hardware serves an instruction's accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Traffic {
    /// One access for each lane.
    Plain,
    /// Likewise, but lanes may share one.
    Load,
    Atomic,
    /// The elements of a matrix, in as few accesses as the assembler can find.
    Fragment,
    /// By the copy engine.
    Bulk,
}

impl Op {
    /// `None` if a profile does not count its accesses.
    pub(super) fn traffic(&self) -> Option<Traffic> {
        match self {
            Self::Load(transfer) if !transfer.is_constant => Some(Traffic::Load),
            Self::Store(_) => Some(Traffic::Plain),
            Self::Atomic(_) => Some(Traffic::Atomic),
            Self::AsyncCopy(copy) if matches!(**copy, async_copy::AsyncCopy::Start { .. }) => {
                Some(Traffic::Plain)
            }
            Self::Bulk(bulk) if matches!(**bulk, bulk::Bulk::Copy(_)) => Some(Traffic::Bulk),
            Self::Matrix(matrix) => Some(matrix.traffic()),
            _ => None,
        }
    }

    /// Where it may branch to: labels while its function is decoded, then positions.
    pub(super) fn targets_mut(&mut self) -> &mut [u32] {
        match self {
            Self::Branch(target) => std::slice::from_mut(target),
            Self::Switch(targets) => targets,
            _ => &mut [],
        }
    }
}

impl Decoder<'_> {
    pub(super) fn instruction(
        &mut self,
        opcode: &str,
        modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        self.require_generation(opcode, modifiers.rest())?;
        match opcode {
            "mov" => self.mov(modifiers, operands),
            "cvta" => self.cvta(modifiers, operands),
            "isspacep" => self.isspacep(modifiers, operands),
            "ld" | "ldu" => self.load(modifiers, operands),
            "st" if modifiers.rest().contains(&"async") => self.send(modifiers, operands),
            "st" => self.store(modifiers, operands),
            "atom" | "red" => self.atomic(opcode == "atom", modifiers, operands),
            "membar" | "fence" => self.fence(modifiers),
            "prefetch" | "prefetchu" | "applypriority" | "discard" | "pmevent" => Ok(()),
            "createpolicy" => self.createpolicy(operands),
            "tex" => self.tex(modifiers, operands),
            "suld" | "sust" => self.surface(opcode == "sust", modifiers, operands),
            // Kernels run one after the other, and registers are not scarce.
            "griddepcontrol" | "setmaxnreg" => Ok(()),
            "cp" if modifiers.rest().contains(&"bulk") => self.bulk(modifiers, operands),
            "mapa" | "getctarank" => self.cluster_address(opcode, modifiers, operands),
            "wgmma" => self.wgmma(modifiers, operands),
            "elect" => self.elect(operands),
            "cp" => self.async_copy(modifiers, operands),
            "mbarrier" => self.mbarrier(modifiers, operands),
            "ldmatrix" | "stmatrix" | "mma" | "wmma" => self.matrix(opcode, modifiers, operands),
            "shfl" | "vote" | "match" | "redux" => self.collective(opcode, modifiers, operands),
            "activemask" => self.activemask(operands),
            "bar" | "barrier" => self.barrier(opcode, modifiers, operands),
            "nanosleep" => self.emit(Op::Sleep, &[], &[]),
            "bra" | "brx" => self.branch(modifiers, operands),
            "call" => self.call(modifiers, operands),
            "ret" => self.emit(Op::Return, &[], &[]),
            "exit" => self.emit(Op::Exit, &[], &[]),
            "trap" | "brkpt" => self.emit(Op::Trap, &[], &[]),
            _ => self.compute(opcode, &modifiers, operands),
        }
    }
}

impl<'a> Executor<'a> {
    #[inline(always)]
    pub(in crate::machine) fn execute(&mut self, instruction: &'a Instruction) -> Step<Flow> {
        // Made in each arm, where it is needed, because copying it there stalls the processor.
        let program = self.run.program;
        let slots = || program.slots_of(instruction);
        match &instruction.op {
            Op::Compute(operation) => self.compute(operation, slots()),
            &Op::Offset { offset, mask } => self.offset(offset, mask, slots()),
            &Op::Pack(bits) => self.pack(bits, slots()),
            &Op::Unpack(bits) => self.unpack(bits, slots()),
            &Op::IsIn(space) => self.is_in(space, slots()),
            &Op::Special(special) => self.special(special, slots()),
            Op::Load(transfer) => self.load(transfer, slots())?,
            Op::Store(transfer) => self.store(transfer, slots())?,
            Op::Atomic(update) => self.atomic(update, slots())?,
            Op::Fence => self.fence(),
            &Op::Fetch(fetch) => self.tex(fetch, slots())?,
            &Op::Surface(access) => self.surface(access, slots())?,
            Op::AsyncCopy(copy) => self.async_copy(copy, slots())?,
            Op::Mbarrier(mbarrier) => self.mbarrier(mbarrier, slots())?,
            Op::Bulk(bulk) => self.bulk(bulk, slots())?,
            &Op::Cluster(op) => return self.cluster_op(op, slots()),
            Op::Wgmma(wgmma) => return self.wgmma(wgmma, slots()),
            Op::Sleep => self.poll(0),
            Op::Matrix(matrix) => return self.matrix(matrix, slots()),
            Op::Collective(collective) => return self.collective(collective, slots()),
            Op::Barrier(arrival) => return self.barrier(arrival, slots()),
            &Op::Branch(target) => return self.branch(target),
            Op::Switch(targets) => return self.switch(targets, slots()),
            Op::Call(call) => return self.call(call, slots()),
            Op::Return => return self.ret(),
            Op::Exit => return self.exit(),
            Op::Trap => return Err(self.trap()),
            Op::Refused(fault) => {
                return Err(self.fault(self.first_lane(), fault.code, &fault.report, ""));
            }
        }
        Ok(Flow::Next)
    }
}
