//! A kernel: what it needs of a device, and running it.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use cuda_rt_ptx::demangle;
use cuda_rt_sys::driver::{CUDA_ERROR_INVALID_PTX, KernelFacts, KernelUsage};

use super::program::Program;
use super::{Failure, Launch, run};
use crate::architecture::{CONSTANT_BYTES, SHARED_PER_BLOCK};
use crate::memory::Memory;
use crate::profile::{Counts, Excerpt};

/// Below this many live values the assembler is not asked for a kernel's registers. That takes as
/// long as compiling it, and only more than 64 of them would limit a block.
const NOTABLE_PRESSURE: u32 = 48;

/// Where one argument goes in [`Launch::parameters`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Parameter {
    pub(crate) offset: usize,
    pub(crate) size: usize,
}

/// A kernel, ready to run.
#[derive(Debug)]
pub(crate) struct Kernel {
    pub(crate) name: String,
    /// What the user calls it, if C++ does not.
    pub(super) alias: OnceLock<String>,
    /// What the assembler says of it, once it has been asked.
    pub(super) usage: OnceLock<Option<KernelUsage>>,
    /// Its text, for a profile.
    pub(crate) source: OnceLock<Arc<Excerpt>>,
    /// The compute capability that it was compiled for, or the device's if that is lower.
    pub(crate) capability: u32,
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
    /// What `__cluster_dims__` declares.
    pub(crate) required_cluster: Option<[u32; 3]>,
    /// Whether it may only be launched in clusters.
    pub(crate) needs_cluster: bool,
    pub(super) program: Program,
}

impl Kernel {
    /// Has reports use `name`.
    pub(crate) fn rename(&self, name: &str) {
        self.alias.get_or_init(|| name.to_owned());
    }

    /// Asks the compiler for what PTX does not tell, as far as that matters.
    pub(crate) fn learn(&self, facts: &dyn KernelFacts, is_profiled: bool) {
        let may_not_fit = self.max_threads.is_none() && self.program.pressure >= NOTABLE_PRESSURE;
        if is_profiled || may_not_fit {
            self.usage.get_or_init(|| facts.usage());
        }
        if is_profiled {
            let wanted: BTreeSet<_> =
                self.places().map(|(file, line)| (file.into(), line)).collect();
            self.source.get_or_init(|| Arc::new(Excerpt::new(&facts.sources(), &wanted)));
        }
    }

    pub(crate) fn usage(&self) -> Option<KernelUsage> {
        *self.usage.get()?
    }

    /// The file and line of each instruction. Those that have none among others that do, such as
    /// the start of a guarded kernel, count for the first line.
    pub(crate) fn places(&self) -> impl Iterator<Item = (&str, u32)> {
        let Program { origins, files, .. } = &self.program;
        let first = origins.iter().find_map(|origin| origin.line(files));
        origins.iter().map(move |it| it.line(files).or(first).unwrap_or(("PTX", it.ptx_line)))
    }

    /// Its name in a report.
    pub(crate) fn shown_name(&self) -> String {
        let cpp_name = demangle(&self.name);
        let Some(alias) = self.alias.get() else { return cpp_name };
        let template_arguments = cpp_name.find('<').map_or("", |start| &cpp_name[start..]);
        format!("{alias}{template_arguments}")
    }

    /// Refuses a kernel that uses something unsupported. This leaves a context usable.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let refusal = self.program.refusal.clone().or_else(|| self.excess());
        let Some(Failure { code, report }) = refusal else { return Ok(()) };
        let name = self.shown_name();
        let report = format!("the simulator cannot run kernel `{name}`: {report}");
        Err(Failure { code, report })
    }

    /// What the assembler would refuse it for.
    fn excess(&self) -> Option<Failure> {
        let report = if self.static_shared_bytes > SHARED_PER_BLOCK {
            format!(
                "it has {} bytes of static shared memory, and a GPU allows {SHARED_PER_BLOCK}. Use \
                 dynamic shared memory for more.",
                self.static_shared_bytes
            )
        } else if self.constant_bytes > CONSTANT_BYTES {
            format!(
                "its module has {} bytes of `__constant__` variables, and a GPU allows \
                 {CONSTANT_BYTES}. Make some of them `__device__`.",
                self.constant_bytes
            )
        } else {
            return None;
        };
        Some(Failure { code: CUDA_ERROR_INVALID_PTX, report })
    }

    /// Runs a launch to its end, on this thread and, if it is long, on others too.
    /// If it is profiled, this gives the counts of each instruction.
    pub(crate) fn run(&self, memory: &Memory, launch: &Launch<'_>) -> Result<Vec<Counts>, Failure> {
        self.check()?;
        run::launch(self, memory, launch)
    }
}
