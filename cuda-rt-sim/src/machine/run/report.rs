//! Says what a kernel did wrong: the problem, then where, then what to do about it.

use cuda_rt_sys::driver::{
    CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_LAUNCH_FAILED, CUDA_ERROR_MISALIGNED_ADDRESS, CUresult,
};

use super::{Executor, Run, Target, Usage, Warp, coordinates};
use crate::isa::LANES;
use crate::machine::Failure;
use crate::machine::address::{Space, array_of, slot_of};
use crate::machine::instructions::Op;
use crate::machine::program::SharedKind;
use crate::machine::race::Conflict;
use crate::memory::{Extent, Kind, POISON};
use cuda_rt_ptx::demangle;

impl Usage {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Atomic => "atomic operation",
        }
    }
}

pub(super) fn bytes(count: usize) -> String {
    if count == 1 { "1 byte".into() } else { format!("{count} bytes") }
}

fn within(extent: &Extent, address: u64) -> String {
    let offset = address.wrapping_sub(extent.base) as i64;
    match &extent.kind {
        Kind::Variable(name) => {
            format!("offset {offset} of the variable `{}` of {}", demangle(name), bytes(extent.len))
        }
        _ => format!("offset {offset} of {extent}"),
    }
}

impl Run<'_> {
    /// `block (x, y, z), thread (x, y, z)`
    pub(in crate::machine) fn name_thread(&self, block: u64, thread: usize) -> String {
        let triple = |[x, y, z]: [u32; 3]| format!("({x}, {y}, {z})");
        let block = triple(coordinates(block, self.launch.grid));
        format!("block {block}, thread {}", triple(coordinates(thread as u64, self.launch.block)))
    }

    /// The user's line for a lane at `pc`: inside a library's function, that of the call.
    pub(in crate::machine) fn name_line(&self, warp: &Warp, lane: usize, pc: u32) -> String {
        let frames = warp.stacks.get(lane).and_then(|stack| stack.frames.get(1..));
        let calls = frames.unwrap_or_default().iter().rev().map(|frame| frame.call);
        let is_users = |&pc: &u32| self.program.origins[pc as usize].is_users;
        self.program.describe([pc].into_iter().chain(calls).find(is_users).unwrap_or(pc))
    }

    /// The second line of every report.
    pub(in crate::machine) fn name_place(
        &self,
        block: u64,
        warp: &Warp,
        lane: usize,
        pc: u32,
    ) -> String {
        let kernel = self.kernel.shown_name();
        let line = self.name_line(warp, lane, pc);
        let thread = self.name_thread(block, warp.index * LANES + lane);
        format!("in kernel `{kernel}` at {line}, {thread}")
    }
}

impl Executor<'_> {
    pub(super) fn name_place(&self, lane: usize) -> String {
        self.run.name_place(self.block.index, self.warp, lane, self.path.pc)
    }

    /// A fault of `lane` at the current instruction.
    #[cold]
    pub(in crate::machine) fn fault(
        &self,
        lane: usize,
        code: CUresult,
        problem: &str,
        advice: &str,
    ) -> Box<Failure> {
        let place = self.name_place(lane);
        let report = format!("{problem}\n  {place}\n  {advice}").trim_end().into();
        Box::new(Failure { code, report })
    }

    /// `in shared memory, at offset 8 of ...`
    pub(super) fn name_address(&self, lane: usize, space: Space, address: u64) -> String {
        let (memory, inside) = match space {
            Space::Shared => {
                let (rank, own) = self.owner_of(address);
                let slot = slot_of(own).0;
                let variable = self.run.program.shared.get(slot).map(|variable| {
                    let offset = own.wrapping_sub(variable.address) as i64;
                    let name = demangle(&variable.name);
                    let size = bytes(self.run.shared[slot].len);
                    let name = name.rsplit("::").next().unwrap_or_default();
                    match variable.kind {
                        SharedKind::Dynamic => format!(
                            "offset {offset} of the {size} of dynamic shared memory that the \
                             launch asked for (`{name}`)"
                        ),
                        _ => format!("offset {offset} of `{name}`, which has {size}"),
                    }
                });
                let of_owner = |place| match rank == self.block.rank {
                    true => place,
                    false => format!("{place}, in block {rank} of the cluster"),
                };
                ("shared", variable.map(of_owner))
            }
            Space::Local => ("local", Some(self.name_local(lane, address))),
            Space::Parameter => {
                let offset = address as i64;
                let size = bytes(self.run.launch.parameters.len());
                ("parameter", Some(format!("offset {offset} of the kernel's {size} of arguments")))
            }
            Space::Global | Space::Generic => {
                ("global", self.run.memory.nearest(address).map(|near| within(&near, address)))
            }
        };
        let inside = inside.unwrap_or_else(|| format!("{address:#x}, which is in no allocation"));
        format!("in {memory} memory, at {inside}")
    }

    fn name_local(&self, lane: usize, address: u64) -> String {
        let (slot, offset) = slot_of(array_of(address).1);
        let stack = self.warp.stacks.get(lane);
        if let Some(array) = stack.and_then(|stack| stack.array(self.run.program, address)) {
            return format!(
                "offset {} of an array of {}",
                offset - array.start as i64,
                bytes(array.len)
            );
        }
        match stack.and_then(|stack| stack.areas.get(slot)) {
            Some(area) => {
                format!("offset {offset} of a function's {} of local variables", bytes(area.len))
            }
            None => format!("{address:#x}, which belongs to no call in progress"),
        }
    }

    #[cold]
    pub(super) fn bad_access(
        &self,
        lane: usize,
        (space, address): (Space, u64),
        size: usize,
        usage: Usage,
        in_bounds: bool,
    ) -> Box<Failure> {
        let access = format!("{} of {}", usage.noun(), bytes(size));
        let place = self.name_address(lane, space, address);
        if in_bounds {
            let problem = format!("misaligned address: {access} {place}");
            let advice = format!("The address must be a multiple of {size}. Check pointer casts.");
            return self.fault(lane, CUDA_ERROR_MISALIGNED_ADDRESS, &problem, &advice);
        }
        let special = match space {
            Space::Global => self.diagnose_global(address, usage, &access, &place),
            Space::Shared if self.cluster.ended >> self.owner_of(address).0 & 1 == 1 => Some((
                format!("the block has ended: {access} {place}"),
                "Synchronise the cluster before a block ends whose shared memory others use.",
            )),
            Space::Parameter if usage != Usage::Read => {
                Some((format!("illegal {access} {place}"), "A kernel's arguments are read-only."))
            }
            _ => None,
        };
        let (problem, advice) = special.unwrap_or_else(|| {
            let advice = "Check the index against the length, and the size of the launch.";
            (format!("out of bounds: {access} {place}"), advice)
        });
        self.fault(lane, CUDA_ERROR_ILLEGAL_ADDRESS, &problem, advice)
    }

    /// What is wrong with a global address, unless it merely overruns an allocation.
    fn diagnose_global(
        &self,
        address: u64,
        usage: Usage,
        access: &str,
        place: &str,
    ) -> Option<(String, &'static str)> {
        let Run { memory, launch, .. } = self.run;
        if let Some(region) = memory.find(address) {
            let device = launch.device;
            let owner = region.device;
            let advice = match region.extent.kind {
                Kind::Mapped => "Grant this device that access to the mapping.",
                _ if owner == device => {
                    "The allocation is stream-ordered, and its stream has not got there yet: wait for it."
                }
                _ => "Enable peer access, or copy the data to this device.",
            };
            let problem =
                format!("no access: {access} by device {device} {place}, on device {owner}");
            let allowed = region.allows(device, usage != Usage::Read);
            return (!allowed).then_some((problem, advice));
        }
        if let Some(freed) = memory.find_freed(address) {
            let place = within(&freed, address);
            let problem = format!("use after free: {access} at {place}, which has been freed");
            return Some((problem, "Keep the memory until the work that uses it has finished."));
        }
        let advice = match address {
            _ if memory.nearest(address).is_some() => return None,
            0..0x10_0000 => "The pointer is null.",
            _ if address >> 32 == POISON >> 32 => "The pointer was read from unwritten memory.",
            _ => "Is it a pointer to ordinary host memory, or an index far out of range?",
        };
        Some((format!("out of bounds: {access} {place}"), advice))
    }

    #[cold]
    pub(super) fn race(&self, target: &Target, usage: Usage, earlier: &Conflict) -> Box<Failure> {
        let is_shared = target.space == Space::Shared;
        let place = self.name_address(target.lane, target.space, target.address);
        let problem = format!("data race: {} of {} {place}", usage.noun(), bytes(target.size));
        let other = earlier.access.thread;
        let is_own = is_shared && self.run.cluster_blocks == 1;
        let block = if is_own { self.block.index } else { other.block().into() };
        let pc = earlier.access.pc();
        let mut who = self.run.name_thread(block, other.thread());
        let remedy = if let Op::Bulk(_) = self.run.program.instructions[pc as usize].op {
            who = "the copy engine".into();
            "Wait for the copy, or for a thread that has."
        } else if is_shared && block != self.block.index {
            "Synchronise the cluster between them, or use a barrier in shared memory."
        } else if block != self.block.index {
            "Blocks run in any order: use atomics, or separate launches."
        } else if other.thread() / LANES == self.warp.index {
            "Put __syncthreads() or __syncwarp() between them, or use atomics."
        } else {
            "Put __syncthreads() between them, or use atomics."
        };
        let advice = format!(
            "Nothing orders it after the {} at {} by {}.\n  {remedy}",
            if earlier.wrote { "write" } else { "read" },
            self.run.program.describe(pc),
            who,
        );
        self.fault(target.lane, CUDA_ERROR_LAUNCH_FAILED, &problem, &advice)
    }

    /// The fault of an access to memory that the instruction at `pc` has not finished with.
    #[cold]
    pub(super) fn still_in_flight(&self, target: &Target, usage: Usage, pc: u32) -> Box<Failure> {
        let place = self.name_address(target.lane, target.space, target.address);
        let problem = format!("missing wait: {} of {} {place}", usage.noun(), bytes(target.size));
        let (user, wait) = match self.run.program.instructions[pc as usize].op {
            Op::Wgmma(_) => ("`wgmma`", "with `wgmma.wait_group`"),
            _ => ("copy", "at its barrier, or with `cp.async.bulk.wait_group`"),
        };
        let line = self.run.program.describe(pc);
        let advice =
            format!("The {user} at {line} is still using that memory.\n  Wait for it {wait}.");
        self.fault(target.lane, CUDA_ERROR_LAUNCH_FAILED, &problem, &advice)
    }

    /// Remembers that `lane` has loaded the pattern of fresh memory, for the report of a later fault.
    #[cold]
    pub(in crate::machine) fn note_fresh_read(&mut self, lane: usize, space: Space) {
        let is_scratch = matches!(space, Space::Shared | Space::Local);
        let is_routine = is_scratch && self.run.program.origins[self.path.pc as usize].in_library;
        if !self.core.read_fresh && !is_routine && !self.run.launch.settings.strict {
            self.core.read_fresh = true;
            self.run.memory.note_fresh_read(self.name_place(lane));
        }
    }
}
