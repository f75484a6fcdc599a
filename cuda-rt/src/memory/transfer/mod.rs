//! Copies between device memory and ordinary host memory. Each is done with the host's on return.

mod chunks;
mod crew;
mod future;
mod uncached;

use std::mem::MaybeUninit;
use std::slice;

use self::chunks::Transfer;
use crate::error::{Bytes, Error, ErrorKind, Result};
use crate::memory::copy::same_length;
use crate::memory::{DeviceBuffer, DeviceSlice};
use crate::order::Access;
use crate::{DeviceCopy, Stream};

impl Stream {
    /// A new buffer that holds a copy of `source`.
    pub fn upload<T: DeviceCopy>(&self, source: &[T]) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.alloc(source.len())?;
        self.upload_into(source, &mut buffer)?;
        Ok(buffer)
    }

    /// Copies `source` to `target`, which must be as long.
    ///
    /// It returns once it has its own copy of the bytes, and waits for the stream only if that
    /// falls behind by more than the staging memory holds.
    #[doc(alias("cuMemcpyHtoD", "cuMemcpyHtoDAsync"))]
    pub fn upload_into<T: DeviceCopy>(
        &self,
        source: &[T],
        target: &mut DeviceSlice<T>,
    ) -> Result<()> {
        same_length("upload", source.len(), target.len())?;
        if let Some(recording) = self.recording() {
            // A graph borrows nothing, so each replay copies from a snapshot that it owns.
            return self.copy(&*recording.origin.upload(source)?, target);
        }
        if target.is_pinned() {
            return self.copy(&*self.upload(source)?, target);
        }
        let Some(write) = target.used(Access::Write) else { return Ok(()) };
        let bytes = size_of_val(source);
        // SAFETY: it is the same memory, as bytes that need not be initialised.
        let source = unsafe { slice::from_raw_parts(source.as_ptr().cast(), bytes) };
        Transfer::new(self, "upload to a buffer", write, target.span().address, bytes)
            .upload(source)?;
        if self.is_observed() {
            self.observe(&format_args!("upload {}", Bytes(bytes)))?;
        }
        Ok(())
    }

    /// Waits for the work that writes `source`, and returns its elements.
    #[doc(alias("cuMemcpyDtoH", "cuMemcpyDtoHAsync"))]
    pub fn download<T: DeviceCopy>(&self, source: &DeviceSlice<T>) -> Result<Vec<T>> {
        self.fetch(source.resource(), || self.download_unchecked(source))
    }

    /// Like [`Stream::download`], but it leaves incidents to the caller.
    pub(crate) fn download_unchecked<T: DeviceCopy>(
        &self,
        source: &DeviceSlice<T>,
    ) -> Result<Vec<T>> {
        let mut elements = Vec::new();
        elements.try_reserve_exact(source.len()).map_err(|_| {
            let size = Bytes(source.size_in_bytes());
            Error::new(
                ErrorKind::OutOfMemory,
                format_args!("the host has no room to download {size}"),
            )
        })?;
        let target = &mut elements.spare_capacity_mut()[..source.len()];
        advise_huge_pages(target);
        self.download_uninit(source, target)?;
        // SAFETY: the download wrote that many elements, and any bits make a valid `T`.
        unsafe { elements.set_len(source.len()) };
        Ok(elements)
    }

    /// Waits for the work that writes `source`, and copies it to `target`, which must be as long.
    pub fn download_into<T: DeviceCopy>(
        &self,
        source: &DeviceSlice<T>,
        target: &mut [T],
    ) -> Result<()> {
        same_length("download", source.len(), target.len())?;
        // SAFETY: only initialised bytes are written through it, and any bits make a valid `T`.
        let target = unsafe { &mut *(target as *mut [T] as *mut [MaybeUninit<T>]) };
        self.fetch(source.resource(), || self.download_uninit(source, target))
    }

    fn download_uninit<T: DeviceCopy>(
        &self,
        source: &DeviceSlice<T>,
        target: &mut [MaybeUninit<T>],
    ) -> Result<()> {
        const DOING: &str = "download a buffer";
        let Some(read) = source.used(Access::Read) else { return Ok(()) };
        self.refuse_while_recording(DOING)?;
        if source.is_pinned() {
            let mut detour = self.alloc(source.len())?;
            self.copy(source, &mut detour)?;
            return self.download_uninit(&detour, target);
        }
        let bytes = size_of_val(target);
        // SAFETY: it is the same memory, and may hold anything.
        let target = unsafe { slice::from_raw_parts_mut(target.as_mut_ptr().cast(), bytes) };
        Transfer::new(self, DOING, read, source.span().address, bytes).download(target)?;
        if self.is_observed() {
            self.observe(&format_args!("download {}", Bytes(bytes)))?;
        }
        Ok(())
    }
}

/// Asks the kernel to back fresh memory with huge pages. Page faults are otherwise most of the cost
/// of a download into it.
#[cfg(target_os = "linux")]
fn advise_huge_pages<T>(memory: &mut [MaybeUninit<T>]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<libc::c_void>();
    let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
    let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the range lies inside `memory`, and the advice changes no byte. It may be refused.
        unsafe { libc::madvise(start.byte_add(skipped), bytes, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &mut [MaybeUninit<T>]) {}
