//! The path from a launcher's arguments to `cuLaunchKernel`. It allocates nothing.
//!
//! `tuples` and `list` gather the arguments of kernels that have no launcher, and `guarded` adds the
//! one that a guarded kernel needs.

mod argument;
mod config;
mod extended;
mod guarded;
mod in_place;
mod list;
mod passing;
mod quick;
mod shape;
mod tuples;

use std::ffi::c_void;

pub use argument::Layout;
pub(crate) use argument::{Argument, RawSlice};
pub use config::{Dim3, LaunchConfig};
pub(crate) use extended::Extended;
pub use in_place::{InPlace, InputArg};
pub use list::ArgumentList;
pub(crate) use list::comma_separated;
pub(crate) use passing::Tracked;
pub use passing::{KernelArg, pass};
pub(crate) use shape::Shape;
pub use tuples::{KernelArgs, KernelParams};

use cuda_rt_sys::driver::{DriverError, Lending};
use smallvec::SmallVec;

use self::guarded::{REPORT_WORDS, Values};
use crate::Stream;
use crate::context::Loaded;
use crate::error::{Error, Result};
use crate::order::{Access, Use};

impl Stream {
    /// Launches a kernel.
    ///
    /// # Safety
    /// The arguments must match the kernel's signature, and the kernel must be sound for them.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn launch<const N: usize>(
        &self,
        kernel: &Loaded,
        config: &LaunchConfig,
        arguments: &mut [Argument<'_>; N],
    ) -> Result<()> {
        // SAFETY: the caller's duty.
        match unsafe { self.launch_quickly(kernel, config, arguments) } {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) => Err(self.launch_failure(kernel, error)),
            None => {
                // Copies keep the originals out of memory on the quick path.
                let config = *config;
                let arguments = *arguments;
                let mut values = Values::of(&arguments, std::ptr::null_mut());
                // SAFETY: the caller's duty.
                unsafe { self.launch_values(kernel, &config, &arguments, values.as_mut_slice()) }
            }
        }
    }

    #[cold]
    fn launch_failure(&self, kernel: &Loaded, error: DriverError) -> Error {
        self.context().failure(&format_args!("launch `{}`", kernel.signature.name), error)
    }

    /// The general path of [`Stream::launch`], which does everything. `values` has the address of
    /// each argument, and room for one more.
    #[cold]
    unsafe fn launch_values(
        &self,
        kernel: &Loaded,
        config: &LaunchConfig,
        arguments: &[Argument<'_>],
        values: &mut [*mut c_void],
    ) -> Result<()> {
        let context = self.context();
        let shape = Shape::of(config, kernel, context.limits())?;
        let Shape { grid, block, shared_bytes } = shape;
        if grid.contains(&0) {
            return self.skip();
        }
        kernel.allow_shared_bytes(context, shared_bytes)?;
        let mut extended = None;
        if Extended::is_needed(config, kernel) {
            let launch = extended.insert(Extended::of(config, shape, kernel, context)?);
            launch.check_residency(kernel, context)?;
        }

        let signature = &kernel.signature;
        let mut added = SmallVec::from_buf([0; REPORT_WORDS]);
        let mut table = None;
        if signature.guard.as_ref().is_some_and(|guard| guard.knows_allocations) {
            // SAFETY: the arguments match the signature.
            table = Some(unsafe { self.describe_allocations(arguments, &mut added)? });
        }
        // SAFETY: the arguments match the signature.
        let uses = unsafe { uses(kernel, arguments) };
        let uses = uses.chain(table.iter().map(|table| (None, table.resource.used(Access::Read))));
        let launched =
            self.try_enqueue(uses.clone().map(|(_, used)| used), |driver, stream, state| {
                for (position, argument) in arguments.iter().enumerate() {
                    // SAFETY: the arguments match the signature.
                    unsafe { argument.report_to(self.timeline(), state, signature, position) };
                }
                if let Some(guard) = &signature.guard {
                    added[..REPORT_WORDS]
                        .copy_from_slice(&guard.report_words(self.timeline(), state));
                    values[arguments.len()] = added.as_mut_ptr().cast();
                }
                state.launched.note(signature.label, state.issued);
                if driver.checks_loans() {
                    let loans = arguments.iter().enumerate();
                    let loans = loans.filter_map(|(position, it)| it.loan(signature, position));
                    let record = self.timeline().ledger.record_addresses();
                    driver.lend(kernel.raw, Lending { loans: loans.collect(), record });
                }
                let [gx, gy, gz] = grid;
                let [bx, by, bz] = block;
                let values = values.as_mut_ptr();
                let extra = std::ptr::null_mut();
                // SAFETY: the caller vouches for the kernel and its arguments.
                unsafe {
                    if let Some(extended) = &extended {
                        return extended.launch(driver, kernel.raw, stream, values);
                    }
                    driver.cuLaunchKernel(
                        kernel.raw,
                        gx,
                        gy,
                        gz,
                        bx,
                        by,
                        bz,
                        shared_bytes,
                        stream,
                        values,
                        extra,
                    )
                }
            });
        launched.map_err(|refusal| {
            self.explain(&format_args!("launch `{}`", signature.name), refusal, |position| {
                match uses.clone().nth(position).and_then(|(parameter, _)| parameter) {
                    Some(parameter) => format!("parameter `{}`", signature.parameters[parameter]),
                    None => "the kernel".into(),
                }
            })
        })?;
        if self.is_observed() {
            let grid = Dim3::from(extended.map_or(grid, |extended| extended.shape.grid));
            let name = &signature.name;
            let block = Dim3::from(block);
            self.observe_kernels(&format_args!("run `{name}` on {grid:?} blocks of {block:?}"))?;
        }
        Ok(())
    }
}

/// All that a launch uses, each with its parameter's position: the kernel's module, the tracked
/// arguments, and the pointers in the others.
///
/// # Safety
/// The arguments must match the kernel's signature.
#[inline]
unsafe fn uses<'a>(
    kernel: &'a Loaded,
    arguments: &'a [Argument<'a>],
) -> impl Iterator<Item = (Option<usize>, Use<'a>)> + Clone {
    let tracked = arguments.iter().enumerate();
    let tracked =
        tracked.filter_map(|(parameter, argument)| Some((Some(parameter), argument.tracked?)));
    let pointers = kernel.signature.pointers.iter().filter_map(|pointer| {
        let argument = Some(&arguments[pointer.parameter]).filter(|a| a.tracked.is_none())?;
        // SAFETY: the signature says that there is a pointer at this offset of the value.
        let used = unsafe { argument.pointer_at(pointer.offset, pointer.access) }?;
        Some((Some(pointer.parameter), used))
    });
    std::iter::once((None, kernel.module.used(Access::Read))).chain(tracked).chain(pointers)
}
