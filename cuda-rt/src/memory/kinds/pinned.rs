//! Pinned memory: host memory that copies read and write while the host goes on.

use cuda_rt_sys::driver::*;

use super::host::{HostVisible, host_visible_buffer};
use crate::error::{Bytes, Result};
use crate::memory::buffer::size_of_array;
use crate::order::Reach;
use crate::raw::PinnedPages;
use crate::{Context, DeviceCopy};

/// An array in page-locked host memory.
///
/// It dereferences to a [`DeviceSlice`](crate::DeviceSlice), so [`Stream::copy`](crate::Stream::copy)
/// moves it at the bus's full rate without blocking the host, and kernels of any context can use it
/// in place. The host gets at it through [`read`](Self::read) and [`write`](Self::write).
///
/// Pinning is slow, so reuse these buffers.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let context = Context::auto()?;
/// # let stream = context.new_stream()?;
/// let (mut host, mut device) = (context.alloc_pinned::<u32>(3)?, stream.alloc(3)?);
/// host.write()?.copy_from_slice(&[1, 2, 3]);
/// stream.copy(&host, &mut device)?;
/// stream.fill(&mut device.slice_mut(..1), 7)?;
/// stream.copy(&device, &mut host)?;
/// assert_eq!(*host.read()?, [7, 2, 3]); // Waits for that copy.
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct PinnedBuffer<T> {
    memory: HostVisible<T>,
}

host_visible_buffer!(PinnedBuffer<T>);

impl Context {
    /// A pinned buffer of `len` elements whose bytes are all zero.
    #[doc(alias("cuMemHostAlloc", "cuMemFreeHost"))]
    pub fn alloc_pinned<T: DeviceCopy>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        self.alloc_pinned_with(len, 0)
    }

    /// Like [`Context::alloc_pinned`], for data that the host only writes. The memory bypasses the
    /// host's caches, which speeds up uploads on some machines and makes the host's reads very slow.
    pub fn alloc_write_combined<T: DeviceCopy>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        self.alloc_pinned_with(len, CU_MEMHOSTALLOC_WRITECOMBINED)
    }

    fn alloc_pinned_with<T: DeviceCopy>(&self, len: usize, flags: u32) -> Result<PinnedBuffer<T>> {
        let bytes = size_of_array::<T>(len)?;
        if bytes == 0 {
            return Ok(PinnedBuffer { memory: HostVisible::empty(self, len) });
        }
        let readable = Bytes(bytes);
        let doing = format_args!("allocate {readable} of pinned host memory");
        let pages = self.allocate_unpooled(|| {
            self.call(doing, |_| PinnedPages::new(self.raw_context(), bytes, flags))
        })?;
        let host = std::ptr::slice_from_raw_parts_mut(pages.host().cast(), len);
        let address = pages.address;
        // SAFETY: the pages are new and that long, and zero bytes make a valid `T`.
        let memory = unsafe {
            pages.host().write_bytes(0, bytes);
            HostVisible::new(self, host, address, Reach::Host { pinned: true }, pages)?
        };
        Ok(PinnedBuffer { memory })
    }
}
