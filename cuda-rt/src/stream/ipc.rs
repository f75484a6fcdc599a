//! Sharing events with other processes.

use std::ffi::c_char;

use cuda_rt_sys::driver::*;

use super::Event;
use crate::Context;
use crate::error::{Error, Result};
use crate::raw::{Owned, out};

/// Starts a handle's bytes. The last is the version of their format.
const MAGIC: [u8; 8] = *b"cuipce\0\x01";

/// Names an event to another process on the same machine. See [`Event::ipc_handle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IpcEventHandle([u8; 64]);

impl IpcEventHandle {
    /// The handle as bytes, to send over a pipe, a socket or a file.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&MAGIC[..], &self.0].concat()
    }

    /// Reads what [`IpcEventHandle::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let driver = bytes.strip_prefix(&MAGIC).and_then(|rest| rest.try_into().ok());
        driver.map(Self).ok_or_else(|| {
            Error::invalid(format_args!(
                "these {} bytes are no handle to an event: pass exactly what `to_bytes` gave",
                bytes.len()
            ))
        })
    }

    /// The driver's handle, for a process that uses another library.
    pub fn as_raw(&self) -> CUipcEventHandle {
        CUipcEventHandle { reserved: self.0.map(|byte| byte as c_char) }
    }
}

impl Event {
    /// The handle with which other processes [open](Context::open_ipc_event) this event.
    #[doc(alias = "cuIpcGetEventHandle")]
    pub fn ipc_handle(&self) -> Result<IpcEventHandle> {
        let doing = "share an event, which needs the option `interprocess`";
        // SAFETY: the event is alive, and the pointer is valid for the write.
        let handle = self.context.call(doing, |d| unsafe {
            out(|handle| d.cuIpcGetEventHandle(handle, self.as_raw()))
        })?;
        Ok(IpcEventHandle(handle.reserved.map(|byte| byte.to_ne_bytes()[0])))
    }
}

impl Context {
    /// Opens another process's event.
    ///
    /// # Safety
    /// The handle must be unaltered, and its process must keep the event until the result is dropped.
    #[doc(alias = "cuIpcOpenEventHandle")]
    pub unsafe fn open_ipc_event(&self, handle: &IpcEventHandle) -> Result<Event> {
        // SAFETY: an event may be destroyed while work on it is pending.
        let raw = self.call("open another process's event", |_| unsafe {
            let open = |d: &Driver, raw| d.cuIpcOpenEventHandle(raw, handle.as_raw());
            Owned::create(self.raw_context(), open, Driver::cuEventDestroy_v2)
        })?;
        Ok(Event::reusable(self, raw, false))
    }
}

#[cfg(test)]
mod tests {
    use super::IpcEventHandle;

    #[test]
    fn a_handle_survives_as_bytes_and_others_are_refused() {
        let handle = IpcEventHandle(std::array::from_fn(|at| at as u8));
        let bytes = handle.to_bytes();
        assert_eq!(IpcEventHandle::from_bytes(&bytes).unwrap(), handle);
        for other in [&bytes[..71], &[0; 72]] {
            let error = IpcEventHandle::from_bytes(other).unwrap_err().to_string();
            assert!(error.contains(&format!("{} bytes are no handle", other.len())), "{error}");
        }
    }
}
