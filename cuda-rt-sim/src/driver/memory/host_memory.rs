//! Memory that both the host and kernels can use: pinned, registered and managed.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use cuda_rt_sys::driver::*;

use super::allocation::{Allocation, Origin};
use crate::driver::arguments::write_value;
use crate::driver::queue::work::Work;
use crate::driver::{Out, Result, State, require, valid};
use crate::memory::Kind;

/// The most that one pinned or managed allocation can have, so that an absurd size is refused
/// even where the host overcommits.
const MAX_HOST_BYTES: usize = 16 << 30;

/// The hints given for a managed allocation. They hold for all of it, and change nothing.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Advice {
    read_mostly: bool,
    preferred: Option<CUdevice>,
    accessed_by: BTreeSet<CUdevice>,
    last_prefetch: Option<CUdevice>,
}

impl State {
    fn allocate_host(&mut self, kind: Kind, origin: Origin, len: usize) -> Result<u64> {
        let (context, device) = self.current()?;
        require(len <= MAX_HOST_BYTES, CUDA_ERROR_OUT_OF_MEMORY)?;
        let base = self.memory.allocate(kind, device, len).ok_or(CUDA_ERROR_OUT_OF_MEMORY)?;
        self.allocations.insert(base, Allocation::new(len, device, context, origin));
        Ok(base)
    }

    /// The hints for the managed allocation that holds a whole range.
    fn advice(&mut self, address: u64, len: usize) -> Result<&mut Advice> {
        match self.allocations.range_mut(..=address).next_back() {
            Some((base, Allocation { len: size, origin: Origin::Managed(advice), .. }))
                if len > 0 && (address - base).saturating_add(len as u64) <= *size as u64 =>
            {
                Ok(advice)
            }
            _ => Err(CUDA_ERROR_INVALID_VALUE.into()),
        }
    }

    fn check_processor(&self, device: CUdevice) -> Result {
        if device == CU_DEVICE_CPU { Ok(()) } else { self.ordinal(device).map(drop) }
    }

    pub(crate) fn cuMemHostAlloc(
        &mut self,
        pointer: Out<*mut c_void>,
        len: usize,
        flags: u32,
    ) -> Result {
        let known =
            CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
        valid(flags & !known == 0)?;
        let base =
            if len == 0 { 0 } else { self.allocate_host(Kind::Pinned, Origin::Pinned, len)? };
        pointer.set(ptr::with_exposed_provenance_mut(base as usize))
    }

    pub(crate) fn cuMemFreeHost(&mut self, pointer: *mut c_void) -> Result {
        if pointer.is_null() {
            return Ok(());
        }
        self.free_now(pointer as u64, |origin| *origin == Origin::Pinned)
    }

    pub(crate) unsafe fn cuMemHostRegister_v2(
        &mut self,
        pointer: *mut c_void,
        len: usize,
        flags: u32,
    ) -> Result {
        let (context, device) = self.current()?;
        let start = NonNull::new(pointer.cast()).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let base = pointer as u64;
        let known = CU_MEMHOSTREGISTER_PORTABLE
            | CU_MEMHOSTREGISTER_DEVICEMAP
            | CU_MEMHOSTREGISTER_READ_ONLY;
        valid(len > 0 && flags & !known == 0)?;
        valid(self.allocation_at(base).is_none_or(|(_, old)| old.origin == Origin::Registered))?;
        // SAFETY: the caller keeps the memory until it is unregistered.
        let registered = unsafe { self.memory.register(start, len, device) };
        require(registered, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)?;
        if let Some(region) = self.memory.find(base) {
            let writable = flags & CU_MEMHOSTREGISTER_READ_ONLY == 0;
            (0..self.devices.len()).for_each(|device| region.set_access(device, true, writable));
        }
        self.allocations.insert(base, Allocation::new(len, device, context, Origin::Registered));
        Ok(())
    }

    pub(crate) fn cuMemHostUnregister(&mut self, pointer: *mut c_void) -> Result {
        let known = self.allocation_at(pointer as u64).is_some();
        require(known, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)?;
        self.free_now(pointer as u64, |origin| *origin == Origin::Registered)
    }

    pub(crate) fn cuMemHostGetDevicePointer_v2(
        &mut self,
        address: Out<CUdeviceptr>,
        pointer: *mut c_void,
        flags: u32,
    ) -> Result {
        self.current()?;
        let origin = self.allocation_at(pointer as u64).map(|(_, found)| &found.origin);
        valid(flags == 0 && matches!(origin, Some(Origin::Pinned | Origin::Registered)))?;
        address.set(pointer as u64)
    }

    pub(crate) fn cuMemAllocManaged(
        &mut self,
        address: Out<CUdeviceptr>,
        len: usize,
        flags: u32,
    ) -> Result {
        valid(len > 0 && matches!(flags, CU_MEM_ATTACH_GLOBAL | CU_MEM_ATTACH_HOST))?;
        address.set(self.allocate_host(Kind::Managed, Origin::Managed(Advice::default()), len)?)
    }

    pub(crate) fn cuMemPrefetchAsync(
        &mut self,
        address: CUdeviceptr,
        len: usize,
        destination: CUdevice,
        stream: CUstream,
    ) -> Result {
        let target = self.target(stream)?;
        self.check_processor(destination)?;
        self.forbid_capture(target)?;
        self.advice(address, len)?.last_prefetch = Some(destination);
        self.submit(target, Work::Nothing)
    }

    pub(crate) fn cuMemAdvise(
        &mut self,
        address: CUdeviceptr,
        len: usize,
        hint: CUmem_advise,
        device: CUdevice,
    ) -> Result {
        self.current()?;
        let processor = self.check_processor(device).map(|()| device);
        let advice = self.advice(address, len)?;
        match hint {
            CU_MEM_ADVISE_SET_READ_MOSTLY => advice.read_mostly = true,
            CU_MEM_ADVISE_UNSET_READ_MOSTLY => advice.read_mostly = false,
            CU_MEM_ADVISE_SET_PREFERRED_LOCATION => advice.preferred = Some(processor?),
            CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION => advice.preferred = None,
            CU_MEM_ADVISE_SET_ACCESSED_BY => _ = advice.accessed_by.insert(processor?),
            CU_MEM_ADVISE_UNSET_ACCESSED_BY => _ = advice.accessed_by.remove(&processor?),
            _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
        }
        Ok(())
    }

    pub(crate) unsafe fn cuMemRangeGetAttribute(
        &mut self,
        data: *mut c_void,
        size: usize,
        attribute: CUmem_range_attribute,
        address: CUdeviceptr,
        len: usize,
    ) -> Result {
        let advice = self.advice(address, len)?;
        let count = size / size_of::<c_int>();
        valid(count > 0 && size.is_multiple_of(size_of::<c_int>()))?;
        let values = match (attribute, count) {
            (CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, 1) => vec![advice.read_mostly.into()],
            (CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, 1) => Vec::from_iter(advice.preferred),
            (CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION, 1) => {
                Vec::from_iter(advice.last_prefetch)
            }
            (CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, _) => advice.accessed_by.iter().copied().collect(),
            _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
        };
        (0..count).try_for_each(|index| {
            let value = values.get(index).copied().unwrap_or(CU_DEVICE_INVALID);
            // SAFETY: the caller gives room for `count` values.
            unsafe { write_value(data.wrapping_byte_add(index * size_of::<c_int>()), value) }
        })
    }

    pub(crate) fn cuStreamAttachMemAsync(
        &mut self,
        stream: CUstream,
        base: CUdeviceptr,
        len: usize,
        flags: u32,
    ) -> Result {
        let target = self.target(stream)?;
        self.forbid_capture(target)?;
        self.advice(base, 1)?;
        valid(self.allocations.get(&base).is_some_and(|whole| len == 0 || len == whole.len))?;
        let single = flags == CU_MEM_ATTACH_SINGLE && !target.is_legacy;
        valid(single || matches!(flags, CU_MEM_ATTACH_GLOBAL | CU_MEM_ATTACH_HOST))?;
        self.submit(target, Work::Nothing)
    }
}
