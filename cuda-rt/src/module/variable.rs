//! A module's `__device__` and `__constant__` variables, by name.

use std::any::type_name;

use super::{Module, c_name};
use crate::error::{Error, Result};
use crate::memory::Span;
use crate::order::Access;
use crate::{DeviceCopy, DevicePtr, Stream};

impl Module {
    /// Waits for the module's kernels, and returns a variable as an array of `T`.
    pub fn read_variable<T: DeviceCopy>(&self, stream: &Stream, name: &str) -> Result<Vec<T>> {
        let span = self.elements::<T>(name)?;
        // Launches count as reads of their module, so only a write waits for them.
        stream.stamp("read a variable", &[self.resource.used(Access::Write)])?;
        stream.download(span.as_slice())
    }

    /// Sets all of a variable, for the kernels that are launched from now on.
    pub fn write_variable<T: DeviceCopy>(
        &self,
        stream: &Stream,
        name: &str,
        values: &[T],
    ) -> Result<()> {
        let written = stream.upload_into(values, self.elements::<T>(name)?.as_mut_slice());
        written.map_err(|error| error.note(format_args!("The target is the variable `{name}`.")))
    }

    /// The address of a variable, and how many `T`s it holds, for other code or [`Stream::adopt`].
    pub fn variable_address<T: DeviceCopy>(&self, name: &str) -> Result<(DevicePtr<T>, usize)> {
        self.elements::<T>(name).map(|span| (DevicePtr::from_address(span.address), span.len))
    }

    fn elements<T>(&self, name: &str) -> Result<Span> {
        let span = self.variable(name)?;
        let fits = span.len.checked_rem(size_of::<T>()) == Some(0);
        if !fits || !span.address.is_multiple_of(align_of::<T>() as u64) {
            return Err(Error::invalid(format_args!(
                "the variable `{name}` has {} bytes at {:#x}, which is no array of `{}`",
                span.len,
                span.address,
                type_name::<T>()
            )));
        }
        Ok(Span { len: span.len / size_of::<T>(), ..span })
    }

    /// The memory of the variable with this symbol name, and its size in bytes as `len`.
    pub(crate) fn variable(&self, symbol: &str) -> Result<Span> {
        let (name, mut address, mut len) = (c_name(symbol)?, 0, 0);
        // SAFETY: the module is loaded, and the pointers are valid.
        self.context.call(format_args!("find the variable `{symbol}`"), |d| unsafe {
            d.cuModuleGetGlobal_v2(&mut address, &mut len, self.raw, name.as_ptr())
        })?;
        Ok(Span { resource: Some(self.resource.clone()), address, len })
    }
}
