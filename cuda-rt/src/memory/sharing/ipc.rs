//! Sharing device memory with other processes.

use std::any::type_name;
use std::ffi::c_char;

use cuda_rt_sys::driver::*;

use crate::error::{Bytes, Error, Result};
use crate::memory::Span;
use crate::memory::buffer::size_of_array;
use crate::order::{Release, Resource, Stamp};
use crate::raw::{Owned, out};
use crate::{Context, DeviceBuffer, DeviceCopy};

/// Starts a handle's bytes. The last is the version of their format.
const MAGIC: [u8; 8] = *b"cuipcm\0\x01";

/// Names a buffer to another process on the same machine. See [`Context::alloc_ipc`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpcMemoryHandle {
    driver: [u8; 64],
    len: u64,
    element_size: u64,
}

impl IpcMemoryHandle {
    /// The handle as bytes, to send over a pipe, a socket or a file.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&MAGIC[..], &self.len.to_le_bytes(), &self.element_size.to_le_bytes(), &self.driver]
            .concat()
    }

    /// Reads what [`IpcMemoryHandle::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let parse = || {
            let (len, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
            let (element_size, driver) = rest.split_first_chunk()?;
            let [len, element_size] = [*len, *element_size].map(u64::from_le_bytes);
            Some(Self { driver: driver.try_into().ok()?, len, element_size })
        };
        parse().ok_or_else(|| {
            Error::invalid(format_args!(
                "these {} bytes are no handle to a buffer: pass exactly what `to_bytes` gave",
                bytes.len()
            ))
        })
    }

    /// The driver's `CUipcMemHandle`, for a process that uses another library.
    pub fn as_raw(&self) -> CUipcMemHandle {
        CUipcMemHandle { reserved: self.driver.map(|byte| byte as c_char) }
    }
}

impl Context {
    /// A buffer of `len` unspecified elements, at least one, and the handle with which other
    /// processes [open](Context::open_ipc_memory) it. Ordinary buffers cannot be shared.
    #[doc(alias = "cuIpcGetMemHandle")]
    pub fn alloc_ipc<T: DeviceCopy>(
        &self,
        len: usize,
    ) -> Result<(DeviceBuffer<T>, IpcMemoryHandle)> {
        let bytes = size_of_array::<T>(len)?;
        if bytes == 0 {
            return Err(Error::invalid(
                "could not share an empty buffer: it has no memory to name",
            ));
        }
        let span = self.allocate_plain(bytes)?;
        let raw = self.call("share a buffer with other processes", |d| {
            // SAFETY: the pointer is valid for the write.
            out(|raw| unsafe { d.cuIpcGetMemHandle(raw, span.address) })
        })?;
        let handle = IpcMemoryHandle {
            driver: raw.reserved.map(|byte| byte.to_ne_bytes()[0]),
            len: len as u64,
            element_size: size_of::<T>() as u64,
        };
        Ok((DeviceBuffer::from_span(Span { len, ..span }), handle))
    }

    /// Opens another process's buffer. A context can have each open once at a time.
    ///
    /// # Safety
    /// The handle must be unaltered, and its process must keep the buffer until the work on it here
    /// is done and the result is dropped. Work in different processes is not ordered: use shared
    /// events, or wait on the host.
    #[doc(alias("cuIpcOpenMemHandle", "cuIpcCloseMemHandle"))]
    pub unsafe fn open_ipc_memory<T: DeviceCopy>(
        &self,
        handle: &IpcMemoryHandle,
    ) -> Result<DeviceBuffer<T>> {
        if handle.element_size != size_of::<T>() as u64 {
            return Err(Error::invalid(format_args!(
                "could not open another process's memory as `{}`, of {} bytes: its elements have {}",
                type_name::<T>(),
                size_of::<T>(),
                handle.element_size
            )));
        }
        let len = handle.len as usize;
        let bytes = size_of_array::<T>(len)?;
        let readable = Bytes(bytes);
        let doing = format_args!("open {readable} of another process's memory");
        let flags = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
        let mapping = self.allocate_unpooled(|| {
            // SAFETY: the mapping is closed only after the work that uses it.
            self.call(doing, |_| unsafe {
                let open = |d: &Driver, at| d.cuIpcOpenMemHandle_v2(at, handle.as_raw(), flags);
                Owned::create(self.raw_context(), open, Driver::cuIpcCloseMemHandle)
            })
        });
        let mapping = mapping.map_err(|error| {
            error.note("The buffer must be alive, in another process that sees this GPU.")
        })?;
        let address = mapping.raw;
        // The driver gives a second opening the same address, while work on the first may remain.
        let earlier = self.reaper().work_on_postponed();
        self.call(doing, |_| earlier.iter().try_for_each(Stamp::wait))?;
        let resource =
            Resource::memory(self.keeper(), address, bytes, Release::Blocking(Box::new(mapping)))?;
        Ok(DeviceBuffer::from_span(Span { resource: Some(resource), address, len }))
    }
}
