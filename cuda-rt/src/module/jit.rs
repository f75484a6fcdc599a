//! The driver's own compiler, which turns PTX into machine code: its options and its logs.

use std::ffi::{CStr, c_void};
use std::time::{Duration, Instant};

use cuda_rt_sys::driver::*;

use crate::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::host_function::may_call_cuda;

/// The compiler recurses deeply. Pages that it does not touch cost nothing.
const STACK_BYTES: usize = 64 << 20;
const LOG_BYTES: usize = 1 << 20;
const MAX_OPTIMIZATION: u32 = 4;

/// Options for the driver's compiler and linker. What is not set is left to the driver.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct JitOptions(Vec<(CUjit_option, u32)>);

/// What the driver's compiler or linker had to say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JitReport {
    /// Warnings and, with [`JitOptions::verbose`], each kernel's use of resources.
    pub log: String,
    /// How long it took.
    pub time: Duration,
}

impl JitOptions {
    /// The driver's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most registers that a thread may use.
    pub fn max_registers(self, registers: u32) -> Self {
        self.with(CU_JIT_MAX_REGISTERS, registers)
    }

    /// LaunchLimits registers so that blocks of this many threads can run. Not with a target.
    pub fn threads_per_block(self, threads: u32) -> Self {
        self.with(CU_JIT_THREADS_PER_BLOCK, threads)
    }

    /// The level of optimization, from 0 to the default of 4. More counts as 4.
    pub fn optimization(self, level: u32) -> Self {
        self.with(CU_JIT_OPTIMIZATION_LEVEL, level.min(MAX_OPTIMIZATION))
    }

    /// The compute capability to compile for, in place of the context's.
    pub fn target(self, (major, minor): (u32, u32)) -> Self {
        self.with(CU_JIT_TARGET, major.saturating_mul(10).saturating_add(minor))
    }

    /// Whether a fatbin with no exact match uses compatible machine code before PTX. Not for linking.
    pub fn prefer_binary(self, prefer: bool) -> Self {
        self.with(CU_JIT_FALLBACK_STRATEGY, if prefer { CU_PREFER_BINARY } else { CU_PREFER_PTX })
    }

    /// Whether to generate information for a debugger.
    pub fn debug_info(self, generate: bool) -> Self {
        self.with(CU_JIT_GENERATE_DEBUG_INFO, generate.into())
    }

    /// Whether to keep line numbers, for profilers.
    pub fn line_info(self, generate: bool) -> Self {
        self.with(CU_JIT_GENERATE_LINE_INFO, generate.into())
    }

    /// Whether loads from global memory are cached in L1, and not only in L2.
    pub fn cache_loads_in_l1(self, cache: bool) -> Self {
        let mode = if cache { CU_JIT_CACHE_OPTION_CA } else { CU_JIT_CACHE_OPTION_CG };
        self.with(CU_JIT_CACHE_MODE, mode)
    }

    /// Whether to generate position-independent code.
    pub fn position_independent(self, generate: bool) -> Self {
        self.with(CU_JIT_POSITION_INDEPENDENT_CODE, generate.into())
    }

    /// Whether the log tells more.
    pub fn verbose(self, verbose: bool) -> Self {
        self.with(CU_JIT_LOG_VERBOSE, verbose.into())
    }

    fn with(mut self, option: CUjit_option, value: u32) -> Self {
        self.0.retain(|(known, _)| *known != option);
        self.0.push((option, value));
        self
    }

    pub(super) fn raw(&self) -> RawOptions {
        let in_slot = |&(option, value): &(_, u32)| (option, value as usize);
        let (names, values) = self.0.iter().map(in_slot).unzip();
        RawOptions { names, values }
    }
}

/// Options as the driver takes them. A value's slot holds an address, or the number itself.
#[derive(Default)]
pub(super) struct RawOptions {
    names: Vec<CUjit_option>,
    values: Vec<usize>,
}

impl RawOptions {
    /// Their count, names and values.
    pub(super) fn as_arguments(&mut self) -> (u32, *mut CUjit_option, *mut *mut c_void) {
        (self.names.len() as u32, self.names.as_mut_ptr(), self.values.as_mut_ptr().cast())
    }

    fn add_log(&mut self, names: [CUjit_option; 2], log: &mut [u8]) {
        self.names.extend(names);
        // The last byte stays a NUL.
        self.values.extend([log.as_mut_ptr().expose_provenance(), log.len() - 1]);
    }
}

impl Context {
    /// Runs driver calls that may compile, on a large stack. The options that `compile` gets point
    /// to logs, so the driver must be done with them when it returns.
    pub(super) fn jit<R: Send>(
        &self,
        doing: &str,
        options: &JitOptions,
        compile: impl FnOnce(&Driver, &mut RawOptions) -> Result<R, DriverError> + Send,
    ) -> Result<(R, JitReport)> {
        self.on_large_stack(doing, || {
            let mut info = vec![0; LOG_BYTES];
            let mut errors = vec![0; LOG_BYTES];
            let mut raw = options.raw();
            let start = Instant::now();
            raw.add_log([CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES], &mut info);
            raw.add_log([CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES], &mut errors);
            match self.call(doing, |driver| compile(driver, &mut raw)) {
                Ok(made) => Ok((made, JitReport { log: text(&info), time: start.elapsed() })),
                Err(error) => Err(match text(&errors) {
                    log if error.to_string().contains(&log) => error,
                    log => error.note(log),
                }),
            }
        })
    }

    fn on_large_stack<R: Send>(
        &self,
        doing: &str,
        work: impl FnOnce() -> Result<R> + Send,
    ) -> Result<R> {
        may_call_cuda().map_err(|error| Error::driver(&self.raw_context().driver, doing, error))?;
        cuda_rt_sys::on_large_stack("cuda-rt jit", STACK_BYTES, work).map_err(|error| {
            let message = format!("could not {doing}: no stack for the compiler: {error}");
            Error::new(ErrorKind::OutOfMemory, message)
        })?
    }
}

fn text(log: &[u8]) -> String {
    let written = CStr::from_bytes_until_nul(log).unwrap_or_default();
    let is_full = written.count_bytes() + 2 >= log.len();
    let ending = if is_full { "\n(The log is cut short here.)" } else { "" };
    format!("{}{ending}", written.to_string_lossy().trim_end())
}
