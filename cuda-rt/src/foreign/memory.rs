//! Buffers over memory that other code allocated.

use std::any::type_name;
use std::iter::once;
use std::ops::Range;

use cuda_rt_sys::driver::*;

use crate::error::{Error, Result};
use crate::memory::Span;
use crate::order::{Access, Release, Resource};
use crate::ownership::Ownership;
use crate::raw::{Owned, out};
use crate::{Context, DeviceBuffer, DeviceCopy, DevicePtr, Stream};

impl Stream {
    /// A buffer over `len` elements that other code allocated, with no copy.
    ///
    /// Work on the buffer follows all that this stream has so far, so adopt on the stream that
    /// produces the data. To hand the data back, make the consumer's stream wait for it with
    /// [`Stream::foreign_work`]. [`Ownership::Owned`] frees with `cuMemFree`.
    ///
    /// Memory may be adopted more than once, in overlapping parts too, and so may this crate's own.
    /// All buffers within one of the driver's allocations are ordered as if they were one.
    ///
    /// # Safety
    /// The memory must stay allocated as `ownership` says, until the buffer is dropped and the work
    /// on it is done. Other code's access to it must be ordered with that work. Buffers that
    /// overlap must not be the two sides of one copy.
    pub unsafe fn adopt_memory<T: DeviceCopy>(
        &self,
        pointer: DevicePtr<T>,
        len: usize,
        ownership: Ownership,
    ) -> Result<DeviceBuffer<T>> {
        let context = self.context();
        let address = pointer.address();
        let doing = format_args!("adopt {len} elements of `{}` at {address:#x}", type_name::<T>());
        let refuse = |reason: &str| Error::invalid(format_args!("could not {doing}: {reason}"));
        let owned = matches!(ownership, Ownership::Owned);
        let bytes = len.checked_mul(size_of::<T>());
        let end = bytes.and_then(|bytes| address.checked_add(bytes as u64));
        let end = end.ok_or_else(|| refuse("their size in bytes overflows"))?;
        if end == address && (address == 0 || !owned) {
            return Ok(DeviceBuffer::from_span(Span { resource: None, address: 0, len }));
        }
        if !address.is_multiple_of(align_of::<T>() as u64) {
            return Err(refuse(&format!("the type is aligned to {} bytes", align_of::<T>())));
        }
        let allocation = allocation_around(context, address)?.ok_or_else(|| {
            refuse("the driver knows no memory there: it is ordinary host memory, or was freed")
        })?;
        if end > allocation.end {
            return Err(refuse(&format!("the allocation there is only {allocation:#x?}")));
        }
        // For reserved addresses the allocation is the whole range, however little of it is mapped.
        if end > address && allocation_around(context, end - 1)?.is_none() {
            return Err(refuse("no memory is mapped at their end"));
        }
        if owned && address != allocation.start {
            return Err(refuse("only the start of an allocation can be owned, to be freed"));
        }
        if let Some(other) = other_device(context, address)? {
            return Err(refuse(&format!("it is on GPU {other}: use a stream of that GPU")));
        }

        let whole = Resource::foreign(context.keeper(), allocation.clone(), address..end)?;
        // An adoption is never part of a graph: it happens once, now.
        let stream = self.recording().map_or(self, |recording| &recording.origin);
        let earlier = context.reaper().work_on_abandoned(&allocation);
        stream
            .follow(&earlier)
            .and_then(|()| stream.try_enqueue(once(whole.used(Access::Write)), |_, _, _| Ok(())))
            .map_err(|refusal| stream.explain(&doing, refusal, |_| "the memory".into()))?;
        // SAFETY: the resource keeps the memory until the work on it is done.
        let owner = unsafe {
            Owned::adopt(context.raw_context(), address, Driver::cuMemFree_v2, ownership)
        };
        let release = if owned { Release::Blocking } else { Release::Drop };
        let resource =
            Some(Resource::shared(context.keeper(), release(Box::new(owner)), Some(whole)));
        Ok(DeviceBuffer::from_span(Span { resource, address, len }))
    }
}

/// The driver's allocation, or reserved range of addresses, that holds `address`.
fn allocation_around(context: &Context, address: u64) -> Result<Option<Range<u64>>> {
    // SAFETY: both attributes have 64 bits.
    let range = context.call("look up a pointer", |d| unsafe {
        let get = |which| out(|n: *mut u64| d.cuPointerGetAttribute(n.cast(), which, address));
        match get(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
            Err(error) if error.code == CUDA_ERROR_INVALID_VALUE => Ok(0..0),
            start => Ok(start?..start? + get(CU_POINTER_ATTRIBUTE_RANGE_SIZE)?),
        }
    })?;
    Ok(range.contains(&address).then_some(range))
}

/// The device that `address` is on, if only that device can be sure to reach it.
fn other_device(context: &Context, address: u64) -> Result<Option<u32>> {
    // SAFETY: none of the attributes has more than 32 bits.
    context.call("look up a pointer", |d| unsafe {
        let get = |which| out(|n: *mut u32| d.cuPointerGetAttribute(n.cast(), which, address));
        let ordinal = get(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)?;
        let elsewhere = ordinal as usize != context.device().ordinal()
            && get(CU_POINTER_ATTRIBUTE_MEMORY_TYPE)? == CU_MEMORYTYPE_DEVICE
            && get(CU_POINTER_ATTRIBUTE_IS_MANAGED)? == 0;
        Ok(elsewhere.then_some(ordinal))
    })
}
