//! Copies between device memory and ordinary host memory. Each is done with the host's on return.

use std::mem::MaybeUninit;

use cuda_rt_sys::driver::*;

use super::copy::same_length;
use super::{DeviceBuffer, DeviceSlice};
use crate::error::{Bytes, Error, ErrorKind, Result};
use crate::order::{Access, Use};
use crate::{DeviceCopy, Stream};

impl Stream {
    /// A new buffer that holds a copy of `source`.
    pub fn upload<T: DeviceCopy>(&self, source: &[T]) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.alloc(source.len())?;
        self.upload_into(source, &mut buffer)?;
        Ok(buffer)
    }

    /// Copies `source` to `target`, which must be as long.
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
        let Some(write) = target.used(Access::Write) else { return Ok(()) };
        // SAFETY: both ranges are in bounds, and `transfer` waits for the copy.
        self.transfer("upload to a buffer", write, |driver, stream| unsafe {
            let (to, from) = (target.span().address, source.as_ptr().cast());
            driver.cuMemcpyHtoDAsync_v2(to, from, size_of_val(source), stream)
        })
        .map(drop)
    }

    /// Waits for the work that writes `source`, and returns its elements.
    pub fn download<T: DeviceCopy>(&self, source: &DeviceSlice<T>) -> Result<Vec<T>> {
        let mut elements = Vec::new();
        elements.try_reserve_exact(source.len()).map_err(|_| {
            let size = Bytes(source.size_in_bytes());
            Error::new(
                ErrorKind::OutOfMemory,
                format_args!("the host has no room to download {size}"),
            )
        })?;
        self.download_uninit(source, &mut elements.spare_capacity_mut()[..source.len()])?;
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
        self.download_uninit(source, unsafe { &mut *(target as *mut [T] as *mut [MaybeUninit<T>]) })
    }

    fn download_uninit<T>(
        &self,
        source: &DeviceSlice<T>,
        target: &mut [MaybeUninit<T>],
    ) -> Result<()> {
        let (Some(read), Some(resource)) = (source.used(Access::Read), &source.span().resource)
        else {
            return Ok(());
        };
        // SAFETY: both ranges are in bounds, and `transfer` waits for the copy.
        let number = self.transfer("download a buffer", read, |driver, stream| unsafe {
            let (to, from) = (target.as_mut_ptr().cast(), source.span().address);
            driver.cuMemcpyDtoHAsync_v2(to, from, source.size_in_bytes(), stream)
        })?;
        self.timeline().take_fault(number)?;
        resource.take_writers_fault(self.context())
    }

    /// Orders a copy, runs it and waits for it. Returns the number of the last finished operation.
    fn transfer(
        &self,
        doing: &str,
        device_side: Use<'_>,
        copy: impl FnOnce(&Driver, CUstream) -> Result<(), DriverError>,
    ) -> Result<u64> {
        self.refuse_while_recording(doing)?;
        // A copy of pageable memory may block, so it runs between two stamps and under no lock.
        self.enqueue(doing, &[device_side], |_, _| Ok(()))?;
        self.context().call(doing, |driver| copy(driver, self.raw()))?;
        let stamped = self.enqueue(doing, &[device_side], |_, _| Ok(()));
        // The host's memory must outlive the copy, so one failed wait is not the last word.
        let finished = self.finish(doing).inspect_err(|_| drop(self.finish(doing)));
        stamped.and(finished)
    }
}
