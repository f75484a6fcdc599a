//! The GPUs that can be simulated, and their limits, as the CUDA programming guide tabulates them.

use std::str::FromStr;

use crate::isa::LANES;

/// What every one of them has for a multiprocessor, and allows a block.
pub(crate) const REGISTER_FILE: u32 = 1 << 16;
/// The shared memory that a block may have unasked, and the most that may be static.
pub(crate) const SHARED_PER_BLOCK: usize = 48 << 10;
pub(crate) const CONSTANT_BYTES: usize = 64 << 10;

/// One model of GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Architecture {
    /// The number in its name: 86 for compute capability 8.6.
    pub(crate) capability: u32,
    pub(crate) threads_per_multiprocessor: u32,
    pub(crate) blocks_per_multiprocessor: u32,
    pub(crate) shared_per_multiprocessor: usize,
}

impl Architecture {
    /// What [`FromStr`] takes.
    pub(crate) const NAMES: &str = "sm_75, sm_80, sm_86, sm_87, sm_89, sm_90 or sm_90a";

    const fn new(capability: u32, threads: u32, blocks: u32, shared_kib: usize) -> Self {
        Self {
            capability,
            threads_per_multiprocessor: threads,
            blocks_per_multiprocessor: blocks,
            shared_per_multiprocessor: shared_kib << 10,
        }
    }

    pub(crate) fn has_clusters(self) -> bool {
        self.capability >= 90
    }

    /// The shared memory that the driver keeps in each block.
    pub(crate) fn reserved_shared(self) -> usize {
        if self.capability >= 80 { 1 << 10 } else { 0 }
    }

    /// The most shared memory that a block can ask for.
    pub(crate) fn max_shared(self) -> usize {
        self.shared_per_multiprocessor - self.reserved_shared()
    }

    /// How many blocks a multiprocessor holds at once.
    pub(crate) fn resident_blocks(self, threads: u32, registers: u32, shared_bytes: usize) -> u32 {
        let unit = if self.capability >= 80 { 128 } else { 256 };
        let shared = (shared_bytes + self.reserved_shared()).next_multiple_of(unit);
        let by_shared = self.shared_per_multiprocessor / shared.max(1);
        let room = self.threads_per_multiprocessor.min(threads_with(registers));
        let by_threads = room / threads.next_multiple_of(LANES as u32);
        by_threads.min(by_shared as u32).min(self.blocks_per_multiprocessor)
    }
}

/// How many threads with this many `registers` each fit in a register file.
pub(crate) fn threads_with(registers: u32) -> u32 {
    // The file has four parts, and a warp takes its registers from one, in units of 256.
    const PARTS: u32 = 4;
    let per_warp = (registers.max(1) * LANES as u32).next_multiple_of(256);
    REGISTER_FILE / PARTS / per_warp * PARTS * LANES as u32
}

impl Default for Architecture {
    fn default() -> Self {
        Self::new(80, 2048, 32, 164)
    }
}

impl FromStr for Architecture {
    type Err = ();

    /// The underscore is optional.
    fn from_str(name: &str) -> Result<Self, ()> {
        Ok(match name.strip_prefix("sm").ok_or(())?.trim_start_matches('_') {
            "75" => Self::new(75, 1024, 16, 64),
            "80" => Self::default(),
            "86" => Self::new(86, 1536, 16, 100),
            "87" => Self::new(87, 1536, 16, 164),
            "89" => Self::new(89, 1536, 24, 100),
            // The `a` is a property of code. Every such GPU runs both kinds.
            "90" | "90a" => Self::new(90, 2048, 32, 228),
            _ => return Err(()),
        })
    }
}
