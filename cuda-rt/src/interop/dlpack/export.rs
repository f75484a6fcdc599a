//! Handing a tensor to another library, and getting it back through its deleter.

use std::ffi::c_void;
use std::ptr::{NonNull, without_provenance_mut};

use cuda_rt_sys::driver::{CU_STREAM_LEGACY, Driver, DriverError};
use dlpack_ffi::*;

use super::{Abi, Managed, Tensor, Untyped};
use crate::error::{Error, Result};
use crate::host_function::outside_host_function;
use crate::memory::Span;
use crate::order::Access;
use crate::{Context, Stream};

impl<T> Tensor<T> {
    /// Shares the memory with another library, whose stream `consumer` is made to wait for the
    /// work on it. With `None`, that library has to order itself.
    ///
    /// The memory lives until the consumer has called the deleter, and the work that it had issued
    /// by then is done. Until that call, and the end of any capture that is open then, its work is
    /// ordered with later work on this tensor only if both are on one stream.
    pub fn export(&self, consumer: Option<&Stream>, abi: Abi) -> Result<Managed> {
        self.untyped.export(consumer, abi)
    }
}

impl Untyped {
    pub(super) fn device(&self) -> DLDevice {
        let device_id = self.context.device().ordinal() as i32;
        DLDevice { device_type: DLDeviceType::kDLCUDA, device_id }
    }

    pub(super) fn export(&self, consumer: Option<&Stream>, abi: Abi) -> Result<Managed> {
        const DOING: &str = "export a tensor";
        if self.read_only && abi == Abi::Legacy {
            return Err(Error::invalid(format_args!(
                "could not {DOING}: it is read-only, which DLPack before 1.0 cannot say; update \
                 the consumer, or export a copy"
            )));
        }
        let access = if self.read_only { Access::Read } else { Access::Write };
        if let Some(consumer) = consumer {
            consumer.refuse_while_recording(DOING)?;
            stamp(consumer, &self.span, access)?;
        }
        let loan = Box::leak(Box::new(Loan {
            context: self.context.clone(),
            span: self.span.clone(),
            access,
            on_default_stream: consumer.is_some_and(|stream| stream.raw() == CU_STREAM_LEGACY),
            shape: self.shape.iter().map(|&extent| extent as i64).collect(),
            strides: self.strides.iter().map(|&stride| stride as i64).collect(),
        }));
        // DLPack asks for a null pointer in a tensor without elements.
        let element_bytes = usize::from(self.dtype.bits) * usize::from(self.dtype.lanes) / 8;
        let first = || self.span.address + (self.origin * element_bytes) as u64;
        let address = if self.shape.contains(&0) { 0 } else { first() };
        let dl_tensor = DLTensor {
            data: without_provenance_mut(address as usize),
            device: self.device(),
            ndim: self.shape.len() as i32,
            dtype: self.dtype,
            shape: loan.shape.as_mut_ptr(),
            strides: loan.strides.as_mut_ptr(),
            byte_offset: 0,
        };
        let manager_ctx = std::ptr::from_mut(loan).cast();
        let raw = match abi {
            Abi::Versioned => leak(DLManagedTensorVersioned {
                version: DLPackVersion { major: DLPACK_MAJOR_VERSION, minor: DLPACK_MINOR_VERSION },
                manager_ctx,
                deleter: Some(delete_versioned),
                flags: if self.read_only { DLPACK_FLAG_BITMASK_READ_ONLY.into() } else { 0 },
                dl_tensor,
            }),
            Abi::Legacy => {
                leak(DLManagedTensor { dl_tensor, manager_ctx, deleter: Some(delete_legacy) })
            }
        };
        // SAFETY: the structure is new and complete, and its loan keeps what it points to.
        Ok(unsafe { Managed::from_raw(raw, abi) })
    }
}

fn leak<T>(structure: T) -> NonNull<c_void> {
    NonNull::from(Box::leak(Box::new(structure))).cast()
}

fn stamp(stream: &Stream, span: &Span, access: Access) -> Result<()> {
    let used = span.resource.as_ref().map(|resource| resource.used(access));
    stream.stamp("share a tensor with another library", used.as_slice())
}

/// What an exported structure keeps alive.
struct Loan {
    context: Context,
    span: Span,
    access: Access,
    on_default_stream: bool,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

impl Loan {
    /// Consumers call the deleter while their work is still queued, and their stream may be gone by
    /// then, unless it is the default one. So later work follows all that the context has.
    ///
    /// Gives `None` while an open capture rules that out.
    fn follow_consumer(&self) -> Result<Option<()>> {
        let context = &self.context;
        if self.on_default_stream {
            return stamp(&context.default_stream()?, &self.span, self.access).map(Some);
        }
        let everything = context.new_event()?;
        // SAFETY: the event and its context are alive.
        let recorded = self.on_whole_context(|d| unsafe {
            d.cuCtxRecordEvent(context.as_raw(), everything.as_raw())
        })?;
        let Some(()) = recorded else { return Ok(None) };
        let stream = context.new_stream()?;
        stream.wait(&everything)?;
        stamp(&stream, &self.span, self.access).map(Some)
    }

    fn on_whole_context(
        &self,
        call: impl FnOnce(&Driver) -> Result<(), DriverError>,
    ) -> Result<Option<()>> {
        let context = &self.context;
        context
            .call("take back a tensor", |d| context.captures().unless_open(|| call(d)).transpose())
    }

    /// Lets go of the memory, in order with the consumer's work.
    fn settle(self) {
        // SAFETY: the context is current.
        let wait = |_| self.on_whole_context(|d| unsafe { d.cuCtxSynchronize() });
        match self.follow_consumer().or_else(wait) {
            Ok(None) => self.context.clone().captures().afterwards(|| self.settle()),
            // The consumer's work may still be running, so the memory must not be reused.
            Err(error) if error.context_is_usable() => std::mem::forget(self),
            _ => {}
        }
    }

    /// # Safety
    /// `raw` must be the `manager_ctx` of an exported structure, and not be used again.
    unsafe fn end(raw: *mut c_void) {
        // SAFETY: it came from a box.
        let loan = unsafe { Box::from_raw(raw.cast::<Self>()) };
        outside_host_function(move || loan.settle());
    }
}

unsafe extern "C" fn delete_versioned(raw: *mut DLManagedTensorVersioned) {
    // SAFETY: the consumer calls this once, on the structure that was leaked for it.
    unsafe { Loan::end(Box::from_raw(raw).manager_ctx) }
}

unsafe extern "C" fn delete_legacy(raw: *mut DLManagedTensor) {
    // SAFETY: as above.
    unsafe { Loan::end(Box::from_raw(raw).manager_ctx) }
}
