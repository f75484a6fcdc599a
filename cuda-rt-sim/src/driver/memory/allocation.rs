//! The record of every allocation, the memory limit, and plain device memory.

use cuda_rt_sys::driver::*;

use super::host_memory::Advice;
use crate::driver::arguments::MaybeOut;
use crate::driver::state::fresh_id;
use crate::driver::{Out, Result, State, require, valid};
use crate::memory::Kind;

#[derive(Clone)]
pub(crate) struct Allocation {
    pub(crate) id: u64,
    pub(crate) len: usize,
    pub(crate) device: usize,
    /// Null for pool and virtual memory, which outlive contexts.
    pub(crate) context: CUcontext,
    pub(crate) origin: Origin,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Origin {
    Device,
    Pool(CUmemoryPool),
    Pinned,
    Registered,
    Managed(Advice),
    Mapped(CUmemGenericAllocationHandle),
    /// Opened from a handle for other processes.
    Imported,
}

impl Allocation {
    pub(crate) fn new(len: usize, device: usize, context: CUcontext, origin: Origin) -> Self {
        Self { id: fresh_id(), len, device, context, origin }
    }
}

impl State {
    /// Makes something that takes `len` bytes of a device's memory, if they are to be had.
    pub(crate) fn charge<T>(
        &mut self,
        device: usize,
        len: usize,
        make: impl FnOnce(&Self) -> Option<T>,
    ) -> Result<T> {
        let free = self.config.memory_limit - self.devices[device].used_bytes;
        require(len <= free, CUDA_ERROR_OUT_OF_MEMORY)?;
        let made = make(self).ok_or(CUDA_ERROR_OUT_OF_MEMORY)?;
        self.devices[device].used_bytes += len;
        Ok(made)
    }

    pub(crate) fn allocate_on(&mut self, device: usize, len: usize) -> Result<u64> {
        self.charge(device, len, |state| state.memory.allocate(Kind::Device, device, len))
    }

    /// The allocation that holds `address`, with its base.
    pub(crate) fn allocation_at(&self, address: u64) -> Option<(u64, &Allocation)> {
        let (&base, allocation) = self.allocations.range(..=address).next_back()?;
        (address - base < allocation.len as u64).then_some((base, allocation))
    }

    /// Strikes an allocation from the books. Its bytes stay until `Memory::free`.
    pub(crate) fn forget(&mut self, base: u64, wanted: fn(&Origin) -> bool) -> Result<Allocation> {
        valid(self.allocations.get(&base).is_some_and(|found| wanted(&found.origin)))?;
        let allocation = self.allocations.remove(&base).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let Allocation { len, device, .. } = allocation;
        match allocation.origin {
            Origin::Device => self.devices[device].used_bytes -= len,
            Origin::Pool(pool) => {
                self.devices[device].used_bytes -= len;
                self.return_to_pool(pool, len);
            }
            Origin::Mapped(handle) => self.drop_mapping(handle),
            Origin::Pinned | Origin::Registered | Origin::Managed(_) | Origin::Imported => {}
        }
        Ok(allocation)
    }

    /// Frees at once. CUDA promises no wait, so queued work that uses the memory will fault.
    pub(crate) fn free_now(&mut self, base: u64, wanted: fn(&Origin) -> bool) -> Result {
        let context = self.forget(base, wanted)?.context;
        self.memory.free(base);
        if context.is_null() { Ok(()) } else { self.healthy(context).map(drop) }
    }

    pub(crate) fn release_allocations(&mut self, context: CUcontext) {
        let owned = self.allocations.iter().filter(|(_, found)| found.context == context);
        for base in owned.map(|(&base, _)| base).collect::<Vec<_>>() {
            _ = self.free_now(base, |_| true);
        }
    }

    /// Opens an allocation to the other devices that may use it, and closes it to the rest.
    ///
    /// Peer access between contexts does not cover pool memory, which has its own rule.
    pub(crate) fn update_access(&self, base: u64) {
        let Some((allocation, region)) = self.allocations.get(&base).zip(self.memory.find(base))
        else {
            return;
        };
        for device in (0..self.devices.len()).filter(|&device| device != allocation.device) {
            let allowed = match allocation.origin {
                Origin::Pool(pool) => self.pools[&pool].peers.contains(&device),
                Origin::Device => self.contexts.values().any(|context| {
                    context.device == device && context.peers.contains(&allocation.context)
                }),
                _ => return,
            };
            region.set_access(device, allowed, allowed);
        }
    }

    pub(crate) fn update_all_access(&self) {
        self.allocations.keys().for_each(|&base| self.update_access(base));
    }

    pub(crate) fn cuMemAlloc_v2(&mut self, address: Out<CUdeviceptr>, len: usize) -> Result {
        let (context, device) = self.current()?;
        valid(len > 0)?;
        let base = self.allocate_on(device, len)?;
        self.allocations.insert(base, Allocation::new(len, device, context, Origin::Device));
        self.update_access(base);
        address.set(base)
    }

    pub(crate) fn cuMemFree_v2(&mut self, base: CUdeviceptr) -> Result {
        if base == 0 {
            return Ok(());
        }
        self.free_now(base, |origin| {
            matches!(origin, Origin::Device | Origin::Pool(_) | Origin::Managed(_))
        })
    }

    pub(crate) fn cuMemGetInfo_v2(
        &mut self,
        free: MaybeOut<usize>,
        total: MaybeOut<usize>,
    ) -> Result {
        let (_, device) = self.current()?;
        free.set(self.config.memory_limit - self.devices[device].used_bytes)?;
        total.set(self.config.memory_limit)
    }
}
