//! Executes PTX.

use std::sync::Arc;

use crate::memory::{DeviceSet, Memory};

/// Why a module was refused or a kernel stopped.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    /// The `CUresult` that a real driver gives for the like.
    pub(crate) code: u32,
    /// What happened and where, for the user.
    pub(crate) report: String,
}

/// How kernels are run and checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// Also report races in global memory, and reads of unwritten memory (which in global memory
    /// takes a [`Memory`] that tracks writes).
    pub(crate) strict: bool,
    /// How many warp instructions may run on a core without any block finishing.
    pub(crate) budget: u64,
    /// Chooses the order in which a block's warps take turns.
    pub(crate) seed: u64,
    /// How much kernels may hold from `malloc`.
    pub(crate) heap_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { strict: false, budget: 200_000_000, seed: 0, heap_bytes: 8 << 20 }
    }
}

/// One launch. The driver has checked its shape against the device's limits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch<'a> {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) dynamic_shared_bytes: usize,
    /// The arguments, laid out as [`Kernel::parameters`] says.
    pub(crate) parameters: &'a [u8],
    pub(crate) cooperative: bool,
    /// The ordinal of the device that runs it.
    pub(crate) device: usize,
    /// The devices whose memory it has peer access to.
    pub(crate) peers: DeviceSet,
    pub(crate) settings: Settings,
}

/// Where one argument goes in [`Launch::parameters`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Parameter {
    pub(crate) offset: usize,
    pub(crate) size: usize,
}

/// A loaded module. Dropping it frees its variables.
#[derive(Debug)]
pub(crate) struct Module {}

impl Module {
    /// Reads `ptx`, and allocates and initialises its variables on `device`.
    pub(crate) fn load(_ptx: &str, _memory: &Arc<Memory>, _device: usize) -> Result<Self, Fault> {
        Err(Fault { code: 801, report: "PTX cannot be loaded yet".into() })
    }

    /// The kernel with this (mangled) name, decoded on first use.
    pub(crate) fn kernel(&self, _name: &str) -> Option<Arc<Kernel>> {
        None
    }

    /// The address and size of a `__device__`, `__constant__` or `__managed__` variable.
    pub(crate) fn global(&self, _name: &str) -> Option<(u64, usize)> {
        None
    }
}

/// A kernel, ready to run.
#[derive(Debug)]
pub(crate) struct Kernel {
    pub(crate) name: String,
    pub(crate) parameters: Vec<Parameter>,
    /// The size of all its arguments together.
    pub(crate) parameter_bytes: usize,
    pub(crate) static_shared_bytes: usize,
    pub(crate) local_bytes: usize,
    /// The size of its module's `__constant__` variables.
    pub(crate) constant_bytes: usize,
    /// The most threads in a block, from `__launch_bounds__`.
    pub(crate) max_threads: Option<u32>,
    /// The only block shape that it accepts (`.reqntid`).
    pub(crate) required_block: Option<[u32; 3]>,
}

impl Kernel {
    /// Refuses a kernel that uses something unsupported. This leaves a context usable.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Runs a launch to its end, on this thread and, if it is long, on others too.
    pub(crate) fn run(&self, _memory: &Memory, _launch: &Launch<'_>) -> Result<(), Fault> {
        self.check()
    }
}
