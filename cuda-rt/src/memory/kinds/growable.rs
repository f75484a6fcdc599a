//! A buffer that grows in place.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::error::{Bytes, Error, Result};
use crate::memory::Span;
use crate::memory::alloc::physical::{AddressRange, PhysicalMemory, Protection, round_up};
use crate::memory::buffer::size_of_array;
use crate::memory::slice::deref_to_slice;
use crate::order::{Reach, Release, Resource};
use crate::{Context, DeviceCopy};

/// An array in device memory that grows without moving: pointers into it stay valid, nothing is
/// copied, and work on it goes on meanwhile.
///
/// It reserves addresses for its greatest length, and takes memory only as it grows. It
/// dereferences to a [`DeviceSlice`](crate::DeviceSlice) of its current length.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let context = Context::auto()?;
/// # let stream = context.new_stream()?;
/// let mut log = context.alloc_growable::<u32>(1 << 24)?;
/// for entry in 0..3 {
///     log.resize(entry + 1)?;
///     stream.fill(&mut log.slice_mut(entry..), entry as u32)?;
/// }
/// assert_eq!(stream.download(&log)?, [0, 1, 2]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct GrowableBuffer<T> {
    span: Span,
    context: Context,
    range: Arc<AddressRange>,
    page: usize,
    max_len: usize,
    element: PhantomData<T>,
}

deref_to_slice!(GrowableBuffer<T>, span);

impl Context {
    /// An empty buffer that can grow to `max_len` elements, which may exceed the device's memory.
    #[doc(alias("cuMemAddressReserve", "cuMemAddressFree"))]
    pub fn alloc_growable<T: DeviceCopy>(&self, max_len: usize) -> Result<GrowableBuffer<T>> {
        let page = self.page_size()?;
        let bytes = round_up(size_of_array::<T>(max_len)?.max(1), page)?;
        let range = AddressRange::reserve(self, bytes, page)?;
        let release = Release::Blocking(Box::new(range.clone()));
        let reach = Reach::Mapped(range.clone());
        let resource =
            Resource::memory_with(self.keeper(), range.start, bytes, release, reach, None)?;
        let span = Span { resource: Some(resource), address: range.start, len: 0 };
        Ok(GrowableBuffer {
            span,
            context: self.clone(),
            range,
            page,
            max_len,
            element: PhantomData,
        })
    }
}

impl<T> GrowableBuffer<T> {
    /// The length up to which it can grow.
    pub fn max_len(&self) -> usize {
        self.max_len
    }

    /// The length up to which it has memory.
    pub fn capacity(&self) -> usize {
        self.range
            .mapped()
            .checked_div(size_of::<T>())
            .map_or(self.max_len, |len| len.min(self.max_len))
    }

    /// Sets the length. New elements are unspecified, and shrinking keeps the memory.
    pub fn resize(&mut self, len: usize) -> Result<()> {
        if len > self.max_len {
            return Err(Error::invalid(format_args!(
                "could not grow a buffer to {len} elements: it was reserved for at most {}",
                self.max_len
            )));
        }
        let missing =
            round_up(len * size_of::<T>(), self.page)?.saturating_sub(self.range.mapped());
        if missing > 0 {
            let memory =
                self.context.create_physical(missing, &self.context.physical_properties())?;
            self.append(&memory, Protection::ReadWrite)?;
        }
        self.span.len = len;
        Ok(())
    }

    /// Maps `memory` after the memory that the buffer has, and grows to the new capacity.
    ///
    /// # Safety
    /// Work through different mappings of the same memory is not ordered, so you must keep it from
    /// racing. Nothing may write to a [`Protection::ReadOnly`] part, and a
    /// [`Tuner`](crate::tune::Tuner) writes all of a buffer whose views its candidates write.
    #[doc(alias("cuMemMap", "cuMemUnmap", "cuMemSetAccess"))]
    pub unsafe fn map(&mut self, memory: &PhysicalMemory, protection: Protection) -> Result<()> {
        let room = self.range.bytes - self.range.mapped();
        let refuse = |reason: &dyn std::fmt::Display| {
            Err(Error::invalid(format_args!("could not map {}: {reason}", Bytes(memory.size()))))
        };
        if !Arc::ptr_eq(&memory.raw.raw_context.driver, &self.context.raw_context().driver) {
            return refuse(&"it belongs to another machine, real or simulated");
        }
        if memory.size() > room {
            return refuse(&format_args!("the buffer has addresses for only {} more", Bytes(room)));
        }
        self.append(memory, protection)?;
        self.span.len = self.capacity();
        Ok(())
    }

    fn append(&self, memory: &PhysicalMemory, protection: Protection) -> Result<()> {
        let readable = Bytes(memory.size());
        let doing = format_args!("map {readable}");
        self.context.call(doing, |_| self.range.append(&memory.raw, memory.size(), protection))
    }
}
