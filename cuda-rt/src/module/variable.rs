//! A module's `__device__` and `__constant__` variables, by name.

use std::any::type_name;

use super::{Module, c_name};
use crate::error::{Error, Result};
use crate::memory::Span;
use crate::{DeviceCopy, DevicePtr};

impl Module {
    /// Whether it holds `#[kernel]` functions or a checked kernel.
    pub(crate) fn has_safe_launches(&self) -> bool {
        self.has_safe_launches
    }

    /// The address of a variable, and how many `T`s it holds, for other code or
    /// [`Stream::adopt_memory`](crate::Stream::adopt_memory). To read or write it, see [`Module::variable`].
    pub fn variable_address<T: DeviceCopy>(&self, name: &str) -> Result<(DevicePtr<T>, usize)> {
        let span = self.variable_span(name)?;
        let fits = span.len.checked_rem(size_of::<T>()) == Some(0);
        if !fits || !span.address.is_multiple_of(align_of::<T>() as u64) {
            return Err(Error::invalid(format_args!(
                "the variable `{name}` has {} bytes at {:#x}, which is no array of `{}`",
                span.len,
                span.address,
                type_name::<T>()
            )));
        }
        Ok((DevicePtr::from_address(span.address), span.len / size_of::<T>()))
    }

    /// The memory of the variable with this symbol name, and its size in bytes as `len`.
    pub(crate) fn variable_span(&self, symbol: &str) -> Result<Span> {
        let name = c_name(symbol)?;
        let mut address = 0;
        let mut len = 0;
        // SAFETY: the module is loaded, and the pointers are valid.
        self.context.call(format_args!("find the variable `{symbol}`"), |d| unsafe {
            d.cuModuleGetGlobal_v2(&mut address, &mut len, self.raw, name.as_ptr())
        })?;
        Ok(Span { resource: Some(self.resource.clone()), address, len })
    }
}
