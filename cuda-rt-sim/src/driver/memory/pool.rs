//! Pools and stream-ordered allocation.
//!
//! An address is never used twice, so that a use after free is always seen. Only a pool's counters
//! behave as if it kept memory for reuse.

use std::collections::HashSet;
use std::ffi::{c_int, c_void};

use cuda_rt_sys::driver::*;

use super::allocation::{Allocation, Origin};
use super::virtual_memory::GRANULARITY;
use crate::driver::arguments::{slice, write_value};
use crate::driver::queue::work::Work;
use crate::driver::state::fresh_handle;
use crate::driver::{Failure, Out, Result, State, require, valid};

#[derive(Default)]
pub(crate) struct Pool {
    device: usize,
    /// False once it is destroyed; it stays until its last allocation is freed.
    pub(crate) open: bool,
    /// The other devices that may use its memory.
    pub(crate) peers: HashSet<usize>,
    /// Zero for no limit.
    max_bytes: usize,
    /// The three `CU_MEMPOOL_ATTR_REUSE_*` switches.
    reuse: [c_int; 3],
    release_threshold: usize,
    used: Gauge,
    reserved: Gauge,
}

/// A number of bytes, and the most that it has been.
#[derive(Default)]
struct Gauge {
    now: usize,
    high: usize,
}

impl Gauge {
    fn set(&mut self, bytes: usize) {
        *self = Self { now: bytes, high: self.high.max(bytes) };
    }
}

impl Pool {
    pub(crate) fn new(device: usize, max_bytes: usize) -> Self {
        Self { device, open: true, max_bytes, reuse: [1; 3], ..Self::default() }
    }

    fn trim_to(&mut self, bytes: usize) {
        let kept = bytes.max(self.used.now).min(self.reserved.now);
        self.reserved.set(kept.next_multiple_of(GRANULARITY));
    }
}

impl State {
    fn pool(&mut self, handle: CUmemoryPool) -> Result<&mut Pool> {
        Ok(self.pools.get_mut(&handle).filter(|pool| pool.open).ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }

    /// The device that a location names.
    pub(crate) fn located(&self, location: CUmemLocation) -> Result<usize> {
        valid(location.r#type != CU_MEM_LOCATION_TYPE_INVALID)?;
        require(location.r#type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_NOT_SUPPORTED)?;
        self.ordinal(location.id)
    }

    pub(crate) fn return_to_pool(&mut self, handle: CUmemoryPool, len: usize) {
        let Some(pool) = self.pools.get_mut(&handle) else { return };
        pool.used.now -= len;
        if !pool.open && pool.used.now == 0 {
            self.pools.remove(&handle);
        }
    }

    /// What pools do at each synchronization.
    pub(crate) fn release_idle_pool_memory(&mut self) {
        self.pools.values_mut().for_each(|pool| pool.trim_to(pool.release_threshold));
    }

    /// Makes a stream-ordered allocation usable, now that its stream has got there.
    pub(crate) fn begin_lifetime(&self, base: u64) {
        if let Some(region) = self.memory.find(base) {
            region.set_access(region.device, true, true);
        }
    }

    pub(crate) fn cuMemAllocAsync(
        &mut self,
        address: Out<CUdeviceptr>,
        len: usize,
        stream: CUstream,
    ) -> Result {
        let context = self.target(stream)?.context;
        let device = self.healthy(context)?.device;
        self.cuMemAllocFromPoolAsync(address, len, self.devices[device].current_pool, stream)
    }

    pub(crate) fn cuMemAllocFromPoolAsync(
        &mut self,
        address: Out<CUdeviceptr>,
        len: usize,
        handle: CUmemoryPool,
        stream: CUstream,
    ) -> Result {
        require(self.config.memory_pools, CUDA_ERROR_NOT_SUPPORTED)?;
        let target = self.target(stream)?;
        if self.capture_point(target)?.is_some() {
            let report = "the simulator does not support allocation nodes in graphs".into();
            return Err(Failure { code: CUDA_ERROR_NOT_SUPPORTED, report });
        }
        self.forbid_in_strict_captures()?;
        let &mut Pool { device, max_bytes, used: Gauge { now: used, .. }, .. } =
            self.pool(handle)?;
        if len == 0 {
            return address.set(0);
        }
        require(max_bytes == 0 || len <= max_bytes - used, CUDA_ERROR_OUT_OF_MEMORY)?;
        let base = self.allocate_on(device, len)?;
        let pool = self.pool(handle)?;
        pool.used.set(used + len);
        pool.reserved.set(pool.reserved.now.max(pool.used.now.next_multiple_of(GRANULARITY)));

        let allocation = Allocation::new(len, device, CUcontext::default(), Origin::Pool(handle));
        self.allocations.insert(base, allocation);
        self.update_access(base);
        if let Some(region) = self.memory.find(base) {
            region.set_access(device, false, false);
        }
        self.enqueue(target, None, Work::Allocate { address: base });
        address.set(base)
    }

    pub(crate) fn cuMemFreeAsync(&mut self, base: CUdeviceptr, stream: CUstream) -> Result {
        let target = self.any_target(stream)?;
        if base != 0 {
            // A capture takes only the frees of its own allocations.
            valid(self.capture_point(target)?.is_none())?;
            self.forbid_in_strict_captures()?;
            let managed = |found: &Allocation| matches!(found.origin, Origin::Managed(_));
            require(!self.allocations.get(&base).is_some_and(managed), CUDA_ERROR_NOT_SUPPORTED)?;
            let Allocation { len, .. } =
                self.forget(base, |origin| matches!(origin, Origin::Device | Origin::Pool(_)))?;
            self.enqueue(target, None, Work::Free { address: base, len });
        }
        self.healthy(target.context).map(drop)
    }

    pub(crate) fn cuMemPoolCreate(
        &mut self,
        pool: Out<CUmemoryPool>,
        properties: &CUmemPoolProps,
    ) -> Result {
        require(self.config.memory_pools, CUDA_ERROR_NOT_SUPPORTED)?;
        valid(properties.allocType == CU_MEM_ALLOCATION_TYPE_PINNED)?;
        require(properties.handleTypes == CU_MEM_HANDLE_TYPE_NONE, CUDA_ERROR_NOT_SUPPORTED)?;
        let device = self.located(properties.location)?;
        let handle = CUmemoryPool(fresh_handle());
        self.pools.insert(handle, Pool::new(device, properties.maxSize));
        pool.set(handle)
    }

    pub(crate) fn cuMemPoolDestroy(&mut self, handle: CUmemoryPool) -> Result {
        let ordinal = self.pool(handle)?.device;
        let device = &mut self.devices[ordinal];
        valid(handle != device.default_pool)?;
        if device.current_pool == handle {
            device.current_pool = device.default_pool;
        }
        self.pool(handle)?.open = false;
        self.return_to_pool(handle, 0);
        Ok(())
    }

    pub(crate) fn cuDeviceGetDefaultMemPool(
        &self,
        pool: Out<CUmemoryPool>,
        device: CUdevice,
    ) -> Result {
        require(self.config.memory_pools, CUDA_ERROR_NOT_SUPPORTED)?;
        pool.set(self.devices[self.ordinal(device)?].default_pool)
    }

    pub(crate) fn cuDeviceGetMemPool(&self, pool: Out<CUmemoryPool>, device: CUdevice) -> Result {
        require(self.config.memory_pools, CUDA_ERROR_NOT_SUPPORTED)?;
        pool.set(self.devices[self.ordinal(device)?].current_pool)
    }

    pub(crate) fn cuDeviceSetMemPool(&mut self, device: CUdevice, pool: CUmemoryPool) -> Result {
        let ordinal = self.ordinal(device)?;
        valid(self.pool(pool)?.device == ordinal)?;
        self.devices[ordinal].current_pool = pool;
        Ok(())
    }

    pub(crate) fn cuMemPoolTrimTo(&mut self, pool: CUmemoryPool, bytes: usize) -> Result {
        self.pool(pool).map(|pool| pool.trim_to(bytes))
    }

    pub(crate) unsafe fn cuMemPoolGetAttribute(
        &mut self,
        pool: CUmemoryPool,
        attribute: CUmemPool_attribute,
        value: *mut c_void,
    ) -> Result {
        let pool = self.pool(pool)?;
        let bytes = match attribute {
            CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => pool.release_threshold,
            CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT => pool.reserved.now,
            CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => pool.reserved.high,
            CU_MEMPOOL_ATTR_USED_MEM_CURRENT => pool.used.now,
            CU_MEMPOOL_ATTR_USED_MEM_HIGH => pool.used.high,
            // SAFETY: the switches are `int`s.
            _ => return unsafe { write_value(value, *reuse_switch(pool, attribute)?) },
        };
        // SAFETY: the other attributes have 64 bits.
        unsafe { write_value(value, bytes as u64) }
    }

    pub(crate) unsafe fn cuMemPoolSetAttribute(
        &mut self,
        pool: CUmemoryPool,
        attribute: CUmemPool_attribute,
        value: *mut c_void,
    ) -> Result {
        let pool = self.pool(pool)?;
        valid(!value.is_null())?;
        if let Ok(switch) = reuse_switch(pool, attribute) {
            // SAFETY: the switches are `int`s.
            *switch = unsafe { value.cast::<c_int>().read_unaligned() };
            return Ok(());
        }
        valid(attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH)?;
        // SAFETY: the other attributes have 64 bits.
        match (attribute, unsafe { value.cast::<u64>().read_unaligned() }) {
            (CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, bytes) => pool.release_threshold = bytes as usize,
            (CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, 0) => pool.reserved.high = pool.reserved.now,
            (CU_MEMPOOL_ATTR_USED_MEM_HIGH, 0) => pool.used.high = pool.used.now,
            _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
        }
        Ok(())
    }

    pub(crate) unsafe fn cuMemPoolSetAccess(
        &mut self,
        handle: CUmemoryPool,
        rights: *const CUmemAccessDesc,
        count: usize,
    ) -> Result {
        // SAFETY: the caller gives the array's length.
        for right in unsafe { slice(rights, count) }? {
            let device = self.located(right.location)?;
            let pool = self.pool(handle)?;
            match right.flags {
                CU_MEM_ACCESS_FLAGS_PROT_READWRITE => pool.peers.insert(device),
                CU_MEM_ACCESS_FLAGS_PROT_NONE if device != pool.device => {
                    pool.peers.remove(&device)
                }
                _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
            };
        }
        self.update_all_access();
        Ok(())
    }
}

fn reuse_switch(pool: &mut Pool, attribute: CUmemPool_attribute) -> Result<&mut c_int> {
    let index = attribute.wrapping_sub(CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES);
    Ok(pool.reuse.get_mut(index as usize).ok_or(CUDA_ERROR_INVALID_VALUE)?)
}
