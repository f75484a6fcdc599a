//! The launch that needs nothing but a stamp on leases that its stream already holds.
//!
//! What a launch costs on top of the driver's follows the amount of code that it runs. This path is
//! therefore inlined into each launcher, where the kinds of the arguments and most of the shape are
//! constants. Whatever it cannot do, or would have to refuse, it leaves to the general path.

use std::mem::MaybeUninit;
use std::ptr::null_mut;

use cuda_rt_sys::driver::*;

use super::argument::Layout;
use super::guarded::{REPORT_WORDS, Values};
use super::{Argument, Extended, LaunchConfig, Shape};
use crate::Stream;
use crate::context::Loaded;
use crate::host_function::may_call_cuda;
use crate::order::{Access, Timeline, TimelineState};

impl Stream {
    /// Gives the driver's answer, or `None` if nothing was launched.
    ///
    /// # Safety
    /// As for [`Stream::launch`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) unsafe fn launch_quickly<const N: usize>(
        &self,
        kernel: &Loaded,
        config: &LaunchConfig,
        arguments: &[Argument<'_>; N],
    ) -> Option<Result<(), DriverError>> {
        let (driver, stream) = self.plain()?;
        let Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes: bytes } =
            Shape::if_ready(config, kernel)?;
        if Extended::is_needed(config, kernel) || self.is_observed() || may_call_cuda().is_err() {
            return None;
        }

        let mut added = MaybeUninit::<[u64; REPORT_WORDS]>::uninit();
        let added = added.as_mut_ptr();
        let mut values = Values::of(arguments, added.cast());
        let values = values.as_mut_slice().as_mut_ptr();
        let extra = null_mut();
        let mut state = self.timeline().lock();
        // SAFETY: the caller vouches for the arguments.
        if !unsafe { stamp_all(self.timeline(), &mut state, kernel, arguments) } {
            return None;
        }
        if let Some(guard) = &kernel.signature.guard {
            if guard.knows_allocations {
                return None;
            }
            // SAFETY: it points to a local of that type.
            unsafe { added.write(guard.report_words(self.timeline(), &state)) };
        }
        // SAFETY: the caller vouches for the kernel and its arguments.
        let launched = unsafe {
            driver.cuLaunchKernel(kernel.raw, gx, gy, gz, bx, by, bz, bytes, stream, values, extra)
        };
        drop(state);
        match launched.map_err(|error| error.code) {
            // Recent drivers take the context from the stream. One that wants it bound says so.
            Err(
                CUDA_ERROR_INVALID_CONTEXT
                | CUDA_ERROR_INVALID_HANDLE
                | CUDA_ERROR_CONTEXT_IS_DESTROYED,
            ) => None,
            _ => Some(launched),
        }
    }
}

/// Makes the launch the stream's latest operation, if the stream's leases allow it.
///
/// # Safety
/// The arguments must match the kernel's signature.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn stamp_all<const N: usize>(
    timeline: &Timeline,
    state: &mut TimelineState,
    kernel: &Loaded,
    arguments: &[Argument<'_>; N],
) -> bool {
    state.issued += 1;
    if state.captured_by.is_some() || !state.stamp_quickly(kernel.module.used(Access::Read)) {
        return false;
    }
    // The optimiser would keep a loop, and with it a decision about each argument's kind.
    macro_rules! unrolled {
        ($($position:literal)* then $rest:literal) => {
            $(($position >= N || stamp(timeline, state, kernel, arguments, $position)) &&)*
                ($rest >= N || ($rest..N).all(|rest| stamp(timeline, state, kernel, arguments, rest)))
        };
    }
    // SAFETY: the caller's duty.
    let stamped = unsafe { unrolled!(0 1 2 3 4 5 6 7 8 9 10 11 then 12) };
    if stamped {
        state.launched.note(kernel.signature.label, state.issued);
    }
    stamped
}

#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn stamp(
    timeline: &Timeline,
    state: &mut TimelineState,
    kernel: &Loaded,
    arguments: &[Argument<'_>],
    position: usize,
) -> bool {
    let argument = arguments[position];
    // SAFETY: the argument is the one for this parameter, and its layout says what its value is.
    unsafe {
        argument.report_to(timeline, state, &kernel.signature, position);
        match (argument.tracked, argument.layout) {
            (Some(used), _) => state.stamp_quickly(used),
            (None, Layout::Plain | Layout::Slice) => true,
            (None, Layout::Pointer { mutable }) => {
                let access = Access::through_pointer(mutable);
                argument.pointer_at(0, access).is_none_or(|used| state.stamp_quickly(used))
            }
            (None, Layout::HoldsPointers) => stamp_inside(state, kernel, position, argument),
        }
    }
}

#[inline(never)]
unsafe fn stamp_inside(
    state: &mut TimelineState,
    kernel: &Loaded,
    position: usize,
    argument: Argument<'_>,
) -> bool {
    let pointers = kernel.signature.pointers.iter().filter(|pointer| pointer.parameter == position);
    pointers
        // SAFETY: the signature says that there is a pointer at this offset of the value.
        .filter_map(|pointer| unsafe { argument.pointer_at(pointer.offset, pointer.access) })
        .all(|used| state.stamp_quickly(used))
}
