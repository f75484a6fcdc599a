//! Executes PTX, as a GPU would, and reports what a kernel does wrong.
//!
//! - `module` loads text and variables, and hands out each `kernel`.
//! - `decode` turns a kernel and the functions that it calls into a `program`, once.
//! - `run` executes that a warp at a time, with blocks spread over the cores.
//! - `instructions` has a file for each family: how it is decoded, and what it does.
//! - `race` decides which accesses are ordered, and finds those that are not.
//! - `sampling` is the arithmetic of textures.
//! - `address` lays out the state spaces.

mod address;
mod decode;
mod instructions;
mod kernel;
mod module;
mod program;
mod race;
mod run;
mod sampling;
#[cfg(test)]
mod tests;

pub(crate) use kernel::Kernel;
pub(crate) use module::Module;

use cuda_rt_sys::driver::{CUresult, Lending};

/// Few, so that grids which are sized to fill the device stay small.
pub(crate) const MULTIPROCESSORS: u32 = 4;

/// Why a call was refused or a kernel stopped.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// What a real driver gives for the like.
    pub(crate) code: CUresult,
    /// What happened and where, for the user.
    pub(crate) report: String,
}

/// How kernels are run and checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// Also report what a sound program may do by design: races in global memory, uses of undefined
    /// values (which takes a memory that tracks writes), and accesses beyond the launch's views.
    pub(crate) strict: bool,
    pub(crate) stop_at_nan: bool,
    /// Count what each instruction does.
    pub(crate) profile: bool,
    /// How many warp instructions one block may execute.
    pub(crate) budget: u64,
    /// Chooses the order in which a block's warps take turns.
    pub(crate) seed: u64,
    /// How much kernels may hold from `malloc`.
    pub(crate) heap_bytes: usize,
    /// How much stack a thread has for recursion.
    pub(crate) stack_bytes: usize,
}

impl Settings {
    /// Whether each instruction of each launch is looked at.
    pub(crate) fn is_watchful(&self) -> bool {
        self.strict || self.stop_at_nan || self.profile
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            strict: false,
            stop_at_nan: false,
            profile: false,
            stack_bytes: 1 << 10,
            budget: 100_000_000,
            seed: 0,
            heap_bytes: 8 << 20,
        }
    }
}

/// One launch. The driver has checked its shape against the device's limits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch<'a> {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    /// The blocks of a cluster, if the launch asks for any. They divide the grid.
    pub(crate) cluster: Option<[u32; 3]>,
    pub(crate) dynamic_shared_bytes: usize,
    /// The arguments, laid out as [`Kernel::parameters`] says.
    pub(crate) parameters: &'a [u8],
    /// Empty unless the settings are watchful, and the runtime has announced the launch.
    pub(crate) lending: &'a Lending,
    pub(crate) cooperative: bool,
    /// The ordinal of the device that runs it.
    pub(crate) device: usize,
    pub(crate) settings: Settings,
}

impl Launch<'_> {
    fn cluster_shape(&self) -> [u32; 3] {
        self.cluster.unwrap_or([1; 3])
    }
}
