//! The functions that the driver supplies to kernels.

use std::io::Write;

use cuda_rt_sys::driver::{
    CUDA_ERROR_ASSERT, CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_LAUNCH_FAILED,
};

use super::call::Call;
use super::printf::{self, Arguments};
use crate::machine::address::Space;
use crate::machine::run::{Executor, Step, Usage};
use crate::memory::Kind;

/// How many a GPU takes after the format.
const MAX_PRINTF_ARGUMENTS: u64 = 32;
/// Longer strings are cut short.
const MAX_STRING_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) enum Builtin {
    Printf,
    AssertFail,
    Malloc,
    Free,
}

impl Builtin {
    pub(super) fn named(name: &str, arguments: usize) -> Option<Self> {
        match (name, arguments) {
            ("vprintf", 2) => Some(Self::Printf),
            ("__assertfail", 5) => Some(Self::AssertFail),
            ("malloc", 1) => Some(Self::Malloc),
            ("free", 1) => Some(Self::Free),
            _ => None,
        }
    }
}

/// The packed arguments of one thread's `printf`.
struct Packed<'e, 'a> {
    executor: &'e mut Executor<'a>,
    lane: usize,
    next: u64,
    taken: u64,
}

impl Arguments for Packed<'_, '_> {
    type Error = Box<crate::machine::Failure>;

    fn next(&mut self, size: usize) -> Step<u64> {
        let address = self.next.wrapping_add(size as u64 - 1) & !(size as u64 - 1);
        self.next = address.wrapping_add(size as u64);
        self.taken += 1;
        if self.taken > MAX_PRINTF_ARGUMENTS {
            let problem = format!("a `printf` with more than {MAX_PRINTF_ARGUMENTS} arguments");
            let advice = "A GPU prints garbage for the rest. Split the call.";
            return Err(self.executor.fault(self.lane, CUDA_ERROR_LAUNCH_FAILED, &problem, advice));
        }
        let target =
            self.executor.reach(self.lane, (Space::Generic, address), size, Usage::Read)?;
        self.executor.require_written(&target)?;
        Ok(target.get(0, size))
    }

    fn string(&mut self, address: u64, limit: usize) -> Step<Vec<u8>> {
        self.executor.string(self.lane, address, limit)
    }
}

impl Executor<'_> {
    pub(super) fn builtin(&mut self, builtin: Builtin, call: &Call, lane: usize) -> Step {
        let depth = self.path.depth;
        let run = self.run;
        let mut argument = |index: usize| {
            let bytes = self.warp.stacks[lane].parameter(depth, call.arguments[index]);
            bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let first = argument(0);
        let result = match builtin {
            Builtin::Printf => {
                let packed = argument(1);
                self.printf(lane, first, packed)?
            }
            Builtin::AssertFail => {
                let condition = self.string(lane, first, MAX_STRING_BYTES)?;
                let problem = format!("assertion `{}` failed", String::from_utf8_lossy(&condition));
                return Err(self.fault(lane, CUDA_ERROR_ASSERT, &problem, ""));
            }
            Builtin::Malloc => {
                let device = run.launch.device;
                let limit = run.launch.settings.heap_bytes;
                run.memory.allocate_heap(device, first as usize, limit).unwrap_or(0)
            }
            Builtin::Free => return self.free(lane, first),
        };
        if let Some(&area) = call.results.first() {
            let bytes = self.warp.stacks[lane].parameter(depth, area);
            bytes.iter_mut().zip(result.to_le_bytes()).for_each(|(to, byte)| *to = byte);
        }
        Ok(())
    }

    /// Returns the number of arguments, as a GPU does.
    fn printf(&mut self, lane: usize, format: u64, packed: u64) -> Step<u64> {
        if format == 0 {
            return Ok(u64::MAX);
        }
        let format = self.string(lane, format, MAX_STRING_BYTES)?;
        let mut arguments = Packed { executor: self, lane, next: packed, taken: 0 };
        let text = printf::format(&format, &mut arguments)?;
        let mut stdout = std::io::stdout().lock();
        // A closed stdout is no fault of the kernel's.
        let _ = stdout.write_all(&text).and_then(|()| stdout.flush());
        Ok(arguments.taken)
    }

    fn string(&mut self, lane: usize, start: u64, limit: usize) -> Step<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < limit.min(MAX_STRING_BYTES) {
            let address = start.wrapping_add(bytes.len() as u64);
            match self.reach(lane, (Space::Generic, address), 1, Usage::Read)?.get(0, 1) {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        Ok(bytes)
    }

    fn free(&self, lane: usize, address: u64) -> Step {
        let memory = self.run.memory;
        let is_block = memory.find_start(address).is_some_and(|it| it.extent.kind == Kind::Heap);
        if address == 0 || (is_block && memory.free(address).is_some()) {
            return Ok(());
        }
        let problem = match memory.find_freed(address) {
            Some(extent) => format!("double free of {extent}"),
            None => format!("`free` of {address:#x}, which `malloc` did not return"),
        };
        Err(self.fault(lane, CUDA_ERROR_ILLEGAL_ADDRESS, &problem, ""))
    }
}
