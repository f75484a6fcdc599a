//! Reserved address ranges, physical memory, and mappings of one into the other.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use cuda_rt_sys::driver::*;

use super::allocation::{Allocation, Origin};
use super::multicast::Multicast;
use crate::driver::arguments::slice;
use crate::driver::state::fresh_id;
use crate::driver::{Out, Result, State, require, valid};
use crate::memory::{Storage, reserve};

pub(crate) const GRANULARITY: usize = 2 << 20;
/// The address space of a real device.
const MAX_RESERVATION: usize = 1 << 47;

/// It lives until its handle is released and its last mapping is gone.
pub(crate) struct Physical {
    pub(crate) storage: Arc<Storage>,
    pub(crate) device: usize,
    pub(crate) has_handle: bool,
    pub(crate) mappings: usize,
    pub(crate) multicast: Option<Multicast>,
}

fn check_size(len: usize) -> Result {
    valid(len > 0 && len.is_multiple_of(GRANULARITY))
}

impl State {
    pub(crate) fn physical(
        &mut self,
        handle: CUmemGenericAllocationHandle,
    ) -> Result<&mut Physical> {
        let found = self.physical.get_mut(&handle).filter(|memory| memory.has_handle);
        Ok(found.ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }

    pub(crate) fn drop_mapping(&mut self, handle: CUmemGenericAllocationHandle) {
        self.physical.entry(handle).and_modify(|memory| memory.mappings -= 1);
        self.free_if_unused(handle);
    }

    pub(crate) fn create_physical(
        &mut self,
        device: usize,
        len: usize,
    ) -> Result<CUmemGenericAllocationHandle> {
        check_size(len)?;
        let storage = self.charge(device, len, |state| state.memory.physical(len))?;
        let handle = fresh_id();
        let memory = Physical { storage, device, has_handle: true, mappings: 0, multicast: None };
        self.physical.insert(handle, memory);
        Ok(handle)
    }

    fn free_if_unused(&mut self, handle: CUmemGenericAllocationHandle) {
        let Entry::Occupied(entry) = self.physical.entry(handle) else { return };
        if !entry.get().has_handle && entry.get().mappings == 0 {
            let Physical { storage, device, multicast, .. } = entry.remove();
            self.devices[device].used_bytes -= storage.len();
            multicast.into_iter().for_each(|object| self.release_multicast(object));
        }
    }

    /// The bases of the mappings that make up a range exactly.
    fn mappings(&self, start: u64, len: usize) -> Result<Vec<u64>> {
        let end = start.checked_add(len as u64).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let mut bases = Vec::new();
        let mut next = start;
        while let Some(Allocation { len, origin: Origin::Mapped(_), .. }) =
            self.allocations.get(&next).filter(|_| next < end)
        {
            bases.push(next);
            next += *len as u64;
        }
        valid(len > 0 && next == end).map(|()| bases)
    }

    pub(crate) fn cuMemGetAllocationGranularity(
        &self,
        granularity: Out<usize>,
        properties: &CUmemAllocationProp,
        _: CUmemAllocationGranularity_flags,
    ) -> Result {
        self.located(properties.location)?;
        granularity.set(GRANULARITY)
    }

    pub(crate) fn cuMemAddressReserve(
        &mut self,
        address: Out<CUdeviceptr>,
        len: usize,
        alignment: usize,
        _hint: CUdeviceptr,
        flags: u64,
    ) -> Result {
        check_size(len)?;
        valid(flags == 0 && alignment.count_ones() <= 1)?;
        require(len < MAX_RESERVATION, CUDA_ERROR_OUT_OF_MEMORY)?;
        let base = reserve(len).filter(|base| base.is_multiple_of(alignment.max(1) as u64));
        let base = base.ok_or(CUDA_ERROR_OUT_OF_MEMORY)?;
        self.reservations.insert(base, len);
        address.set(base)
    }

    pub(crate) fn cuMemAddressFree(&mut self, base: CUdeviceptr, len: usize) -> Result {
        valid(self.reservations.get(&base) == Some(&len))?;
        valid(self.allocations.range(base..base + len as u64).next().is_none())?;
        self.reservations.remove(&base);
        Ok(())
    }

    pub(crate) fn cuMemCreate(
        &mut self,
        handle: Out<CUmemGenericAllocationHandle>,
        len: usize,
        properties: &CUmemAllocationProp,
        flags: u64,
    ) -> Result {
        valid(flags == 0 && properties.r#type == CU_MEM_ALLOCATION_TYPE_PINNED)?;
        let private = properties.requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE;
        require(private, CUDA_ERROR_NOT_SUPPORTED)?;
        handle.set(self.create_physical(self.located(properties.location)?, len)?)
    }

    pub(crate) fn cuMemRelease(&mut self, handle: CUmemGenericAllocationHandle) -> Result {
        self.physical(handle)?.has_handle = false;
        self.free_if_unused(handle);
        Ok(())
    }

    pub(crate) fn cuMemMap(
        &mut self,
        base: CUdeviceptr,
        len: usize,
        offset: usize,
        handle: CUmemGenericAllocationHandle,
        flags: u64,
    ) -> Result {
        check_size(len)?;
        valid(flags == 0 && base.is_multiple_of(GRANULARITY as u64))?;
        require(offset == 0, CUDA_ERROR_NOT_SUPPORTED)?;
        let reservation = self.reservations.range(..=base).next_back();
        let room = reservation.map(|(start, &len)| (start + len as u64).saturating_sub(base));
        valid(room.is_some_and(|room| len as u64 <= room))?;
        let memory = self.memory.clone();
        let physical = self.physical(handle)?;
        valid(physical.multicast.as_ref().is_none_or(Multicast::is_complete))?;
        valid(memory.map(base, len, &physical.storage, 0, physical.device))?;
        physical.mappings += 1;
        let mapping =
            Allocation::new(len, physical.device, CUcontext::default(), Origin::Mapped(handle));
        self.allocations.insert(base, mapping);
        Ok(())
    }

    pub(crate) fn cuMemUnmap(&mut self, start: CUdeviceptr, len: usize) -> Result {
        self.mappings(start, len)?.into_iter().try_for_each(|base| self.free_now(base, |_| true))
    }

    pub(crate) unsafe fn cuMemSetAccess(
        &mut self,
        start: CUdeviceptr,
        len: usize,
        rights: *const CUmemAccessDesc,
        count: usize,
    ) -> Result {
        let bases = self.mappings(start, len)?;
        // SAFETY: the caller gives the array's length.
        for right in unsafe { slice(rights, count) }? {
            let device = self.located(right.location)?;
            let (read, write) = match right.flags {
                CU_MEM_ACCESS_FLAGS_PROT_NONE => (false, false),
                CU_MEM_ACCESS_FLAGS_PROT_READ => (true, false),
                CU_MEM_ACCESS_FLAGS_PROT_READWRITE => (true, true),
                _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
            };
            let regions = bases.iter().filter_map(|&base| self.memory.find(base));
            regions.for_each(|region| region.set_access(device, read, write));
        }
        Ok(())
    }
}
