//! Passing one buffer as both an input and an output.
//!
//! No two views ever overlap for this: only a launcher whose kernel allows it joins the two. A
//! trusted kernel may rely on an input that stays as it is.

use crate::DeviceSlice;
use crate::memory::Memory;

/// The argument that has an input read the memory of an output.
///
/// The input's declaration has to allow that, with `#[in_place(output)]`. It is right for a kernel
/// whose threads write only elements that no other reads, and whose pointers are not `__restrict__`.
///
/// ```
/// # use cuda_rt::prelude::*;
/// use cuda_rt::types::InPlace;
///
/// #[kernel(checked)]
/// fn square(#[in_place(out)] x: &[f32], out: &mut [f32]) {
///     "out[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x];"
/// }
///
/// let stream = Context::auto()?.new_stream()?;
/// let (x, mut y) = (stream.upload(&[2.0, 3.0])?, stream.zeros(2)?);
/// square(&stream, LaunchConfig::new(1, 2), &x, &mut y)?;
/// square(&stream, LaunchConfig::new(1, 2), InPlace, &mut y)?;
/// assert_eq!(stream.download(&y)?, [16.0, 81.0]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

mod sealed {
    pub trait Input {}
}

/// What can be passed for a `&[T]` with `#[in_place(..)]`: a reference to a buffer or a view, or
/// [`InPlace`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for an input of `{T}`s",
    note = "pass `&buffer`, `&view` or `InPlace`"
)]
pub trait InputArg<T>: sealed::Input {
    /// The memory that the kernel reads.
    #[doc(hidden)]
    fn or_output<'a>(&'a self, output: &'a DeviceSlice<T>) -> &'a DeviceSlice<T>;
}

impl sealed::Input for InPlace {}

impl<T> InputArg<T> for InPlace {
    #[inline]
    fn or_output<'a>(&'a self, output: &'a DeviceSlice<T>) -> &'a DeviceSlice<T> {
        output
    }
}

impl<T> sealed::Input for &DeviceSlice<T> {}

impl<T> InputArg<T> for &DeviceSlice<T> {
    #[inline]
    fn or_output<'a>(&'a self, _: &'a DeviceSlice<T>) -> &'a DeviceSlice<T> {
        self
    }
}

impl<Owner: Memory> sealed::Input for &Owner {}

impl<T, Owner: Memory<Target = DeviceSlice<T>>> InputArg<T> for &Owner {
    #[inline]
    fn or_output<'a>(&'a self, _: &'a DeviceSlice<T>) -> &'a DeviceSlice<T> {
        self
    }
}
