//! Ownership of DLPack's C structures.

use std::ffi::c_void;
use std::ptr::NonNull;

use dlpack_ffi::*;

use crate::error::{Error, Result};

/// Which of DLPack's two C structures is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Abi {
    /// `DLManagedTensorVersioned`, from DLPack 1.0 on.
    Versioned,
    /// `DLManagedTensor`, which cannot say that a tensor is read-only.
    Legacy,
}

/// A tensor on its way between two libraries. Dropping it calls its deleter.
#[derive(Debug)]
pub struct Managed {
    raw: NonNull<c_void>,
    abi: Abi,
}

// SAFETY: the structure is only read, and its deleter may run on any thread.
unsafe impl Send for Managed {}
// SAFETY: as above.
unsafe impl Sync for Managed {}

impl Managed {
    /// Takes ownership of the structure at `raw`.
    ///
    /// # Safety
    /// It must be a valid structure of that kind, which nothing else will delete, and whose deleter
    /// may run on any thread. The producer's work on the data must be ordered before the stream
    /// that imports it.
    pub unsafe fn from_raw(raw: NonNull<c_void>, abi: Abi) -> Self {
        Self { raw, abi }
    }

    /// Gives the structure to a consumer, which must call its deleter.
    pub fn into_raw(self) -> NonNull<c_void> {
        std::mem::ManuallyDrop::new(self).raw
    }

    /// The tensor, and whether it is read-only.
    pub(super) fn contents(&self) -> Result<(&DLTensor, bool)> {
        if self.abi == Abi::Legacy {
            // SAFETY: the structure is of this kind, and lives as long as `self`.
            return Ok((unsafe { &self.raw.cast::<DLManagedTensor>().as_ref().dl_tensor }, false));
        }
        // SAFETY: every version starts with its number.
        let DLPackVersion { major, minor } = unsafe { self.raw.cast().read() };
        if major != DLPACK_MAJOR_VERSION {
            return Err(Error::invalid(format_args!(
                "could not import a tensor: it is of DLPack {major}.{minor}, and only \
                 {DLPACK_MAJOR_VERSION}.x is understood; ask its producer for that"
            )));
        }
        // SAFETY: the structure is of this kind and version, and lives as long as `self`.
        let managed = unsafe { self.raw.cast::<DLManagedTensorVersioned>().as_ref() };
        Ok((&managed.dl_tensor, managed.flags & u64::from(DLPACK_FLAG_BITMASK_READ_ONLY) != 0))
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        // SAFETY: this is the structure's one owner. The deleter is in the same place in every version.
        unsafe {
            match self.abi {
                Abi::Versioned => {
                    let raw = self.raw.cast::<DLManagedTensorVersioned>().as_ptr();
                    (*raw).deleter.map(|delete| delete(raw))
                }
                Abi::Legacy => {
                    let raw = self.raw.cast::<DLManagedTensor>().as_ptr();
                    (*raw).deleter.map(|delete| delete(raw))
                }
            }
        };
    }
}
