//! A memory pool of the driver.

use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;

use super::{Owned, RawContext, out};
use crate::sync::lock;

/// A raw pool on the device of its handle's context.
pub(crate) struct Pool {
    pub(crate) raw: Owned<CUmemoryPool>,
    /// The devices that can address its memory, its own first.
    open_to: Mutex<Vec<CUdevice>>,
}

pub(crate) fn device_location(id: CUdevice) -> CUmemLocation {
    CUmemLocation { r#type: CU_MEM_LOCATION_TYPE_DEVICE, id }
}

impl Pool {
    pub(crate) fn new(
        raw_context: &Arc<RawContext>,
        device: CUdevice,
    ) -> Result<Arc<Self>, DriverError> {
        let properties = CUmemPoolProps {
            allocType: CU_MEM_ALLOCATION_TYPE_PINNED,
            location: device_location(device),
            ..Default::default()
        };
        // SAFETY: a pool may be destroyed while it has allocations or pending frees.
        let raw = unsafe {
            Owned::create(
                raw_context,
                |d, raw| d.cuMemPoolCreate(raw, &properties),
                Driver::cuMemPoolDestroy,
            )?
        };
        Ok(Self::from_raw(raw, device))
    }

    pub(crate) fn from_raw(raw: Owned<CUmemoryPool>, device: CUdevice) -> Arc<Self> {
        Arc::new(Self { raw, open_to: Mutex::new(vec![device]) })
    }

    /// Sets an attribute whose values are `V`s.
    pub(crate) fn set<V>(
        &self,
        name: CUmemPool_attribute,
        mut value: V,
    ) -> Result<(), DriverError> {
        let value = (&raw mut value).cast();
        // SAFETY: the pool is alive, and the value has the attribute's type.
        self.raw.raw_context.call(|d| unsafe { d.cuMemPoolSetAttribute(self.raw.raw, name, value) })
    }

    pub(crate) fn get<V: Default>(&self, name: CUmemPool_attribute) -> Result<V, DriverError> {
        self.raw.raw_context.call(|d| {
            // SAFETY: as in `set`.
            out(|value: *mut V| unsafe {
                d.cuMemPoolGetAttribute(self.raw.raw, name, value.cast())
            })
        })
    }

    pub(crate) fn trim_to(&self, bytes: usize) -> Result<(), DriverError> {
        // SAFETY: the pool is alive.
        self.raw.raw_context.call(|d| unsafe { d.cuMemPoolTrimTo(self.raw.raw, bytes) })
    }

    /// Lets `device` address the pool's memory.
    pub(crate) fn open_to(&self, device: CUdevice) -> Result<(), DriverError> {
        let mut open_to = lock(&self.open_to);
        if !open_to.contains(&device) {
            let flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
            let access = CUmemAccessDesc { location: device_location(device), flags };
            let Owned { raw_context, raw: pool, .. } = &self.raw;
            // SAFETY: the pool is alive, and the list has one entry.
            raw_context.call(|d| unsafe { d.cuMemPoolSetAccess(*pool, &access, 1) })?;
            open_to.push(device);
        }
        Ok(())
    }
}
