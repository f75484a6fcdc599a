//! The driver's pools, from which streams allocate in order.

use std::fmt;
use std::sync::Arc;

use cuda_rt_sys::driver::*;

use crate::context::Allocator;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::buffer::size_of_array;
use crate::memory::{DeviceBuffer, Span};
use crate::raw::{Owned, Pool};
use crate::{Context, DeviceCopy, Stream};

/// A pool of device memory. It keeps what buffers leave behind, so that later ones are cheap.
///
/// [`Stream::alloc`] uses [`Context::memory_pool`], and [`Stream::alloc_in`] any other. A clone is
/// the same pool, and its buffers keep it alive.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let context = Context::auto()?;
/// # let stream = context.new_stream()?;
/// let pool = context.new_memory_pool()?;
/// let scratch = stream.alloc_in::<f32>(&pool, 1000)?;
/// assert!(pool.usage()?.used >= 4000);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone)]
pub struct MemoryPool {
    context: Context,
    pool: Arc<Pool>,
}

/// How many bytes a [`MemoryPool`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolUsage {
    /// In buffers.
    pub used: usize,
    /// Taken from the device, in buffers or not.
    pub reserved: usize,
    /// The most that `used` has been since [`MemoryPool::reset_peaks`].
    pub peak_used: usize,
    /// The most that `reserved` has been since then.
    pub peak_reserved: usize,
}

/// When a [`MemoryPool`] may hand one stream the memory that another freed. All are on at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolReuse {
    /// If the stream already waits for the free.
    pub after_dependency: bool,
    /// If the free happens to be done.
    pub when_finished: bool,
    /// By making the stream wait for the free.
    pub by_waiting: bool,
}

impl Context {
    /// The pool that this context's buffers come from. No other library uses it.
    ///
    /// Until its release threshold is set, that follows the size of the live buffers: the pool
    /// keeps up to a sixteenth of the device's memory on top of them.
    pub fn memory_pool(&self) -> Result<MemoryPool> {
        let pool = self
            .allocator()
            .pool()
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, "this device has no memory pools"))?;
        Ok(MemoryPool { context: self.clone(), pool: pool.clone() })
    }

    /// Whether a stream keeps the memory of dropped buffers for its next allocations of the same
    /// size, until the host waits for it. That spares both calls of the driver.
    ///
    /// It is on for a real GPU. Tools that find a use after free need it off, which is why it is so
    /// on the simulator. `CUDA_RT_BLOCK_CACHE=0` or `1` chooses for every context.
    pub fn set_block_cache(&self, on: bool) {
        self.allocator().cache.turn(on);
        if !on {
            self.free_all_spares();
        }
    }

    /// A new pool on this context's device. Its release threshold is zero.
    #[doc(alias("cuMemPoolCreate", "cuMemPoolDestroy"))]
    pub fn new_memory_pool(&self) -> Result<MemoryPool> {
        let pool = self
            .call("create a memory pool", |_| Pool::new(self.raw_context(), self.device().raw))?;
        Ok(MemoryPool { context: self.clone(), pool })
    }

    /// The device's default pool, which other libraries share.
    #[doc(alias = "cuDeviceGetDefaultMemPool")]
    pub fn default_memory_pool(&self) -> Result<MemoryPool> {
        // SAFETY: the default pool is never destroyed.
        unsafe { self.borrow_pool(Driver::cuDeviceGetDefaultMemPool) }
    }

    /// The pool from which other libraries' `cudaMallocAsync` takes memory on this device.
    ///
    /// # Safety
    /// The pool's owner must not destroy it while the result, or a buffer from it, is in use.
    #[doc(alias = "cuDeviceGetMemPool")]
    pub unsafe fn current_memory_pool(&self) -> Result<MemoryPool> {
        // SAFETY: the caller's duty.
        unsafe { self.borrow_pool(Driver::cuDeviceGetMemPool) }
    }

    /// # Safety
    /// The pool that `find` gives must outlive the result.
    unsafe fn borrow_pool(
        &self,
        find: unsafe fn(&Driver, *mut CUmemoryPool, CUdevice) -> Result<(), DriverError>,
    ) -> Result<MemoryPool> {
        let device = self.device().raw;
        // SAFETY: the pointer is valid for the write, and the destructor does nothing.
        let raw = self.call("find the device's memory pool", |_| unsafe {
            Owned::create(self.raw_context(), |d, raw| find(d, raw, device), |_, _| Ok(()))
        })?;
        let pool = Pool::from_raw(raw, device);
        Ok(MemoryPool { context: self.clone(), pool })
    }
}

impl MemoryPool {
    /// Makes this the device's [current pool](Context::current_memory_pool), until another is or
    /// this one is destroyed.
    #[doc(alias = "cuDeviceSetMemPool")]
    pub fn make_current(&self) -> Result<()> {
        // SAFETY: the pool is alive, and destroying it makes the default pool current again.
        self.context.call("make a memory pool current", |d| unsafe {
            d.cuDeviceSetMemPool(self.context.device().raw, self.pool.raw.raw)
        })
    }

    /// Gives unused memory back to the device, until the pool holds no more than `bytes`.
    ///
    /// A dropped buffer counts as unused once the host has waited for the streams that used it.
    #[doc(alias = "cuMemPoolTrimTo")]
    pub fn trim_to(&self, bytes: usize) -> Result<()> {
        if self.allocator().is_some() {
            self.context.free_all_spares();
        }
        self.context.call("trim a memory pool", |_| self.pool.trim_to(bytes))
    }

    /// How much the pool holds.
    #[doc(alias = "cuMemPoolGetAttribute")]
    pub fn usage(&self) -> Result<PoolUsage> {
        let bytes = |name| self.get::<u64>(name).map(|bytes| bytes as usize);
        let mut usage = PoolUsage {
            used: bytes(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?,
            reserved: bytes(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?,
            peak_used: bytes(CU_MEMPOOL_ATTR_USED_MEM_HIGH)?,
            peak_reserved: bytes(CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)?,
        };
        // To the driver, cached blocks are buffers.
        if let Some(allocator) = self.allocator() {
            usage.used = usage.used.saturating_sub(allocator.cache.bytes());
            usage.peak_used = allocator.peak().max(usage.used);
        }
        Ok(usage)
    }

    /// Starts the peaks of [`MemoryPool::usage`] anew.
    pub fn reset_peaks(&self) -> Result<()> {
        if let Some(allocator) = self.allocator() {
            allocator.reset_peak();
        }
        self.set(CU_MEMPOOL_ATTR_USED_MEM_HIGH, 0_u64)?;
        self.set(CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, 0_u64)
    }

    /// While the pool holds more bytes than this, each wait gives its unused memory back.
    pub fn release_threshold(&self) -> Result<usize> {
        self.get::<u64>(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD).map(|bytes| bytes as usize)
    }

    /// Sets the [release threshold](MemoryPool::release_threshold).
    #[doc(alias = "cuMemPoolSetAttribute")]
    pub fn set_release_threshold(&self, bytes: usize) -> Result<()> {
        if let Some(allocator) = self.allocator() {
            allocator.fix_threshold(bytes);
            self.context.free_all_spares();
        }
        self.set(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, bytes as u64)
    }

    /// When memory moves between streams.
    pub fn reuse(&self) -> Result<PoolReuse> {
        let is_on = |name| self.get::<i32>(name).map(|value| value != 0);
        Ok(PoolReuse {
            after_dependency: is_on(CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES)?,
            when_finished: is_on(CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC)?,
            by_waiting: is_on(CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES)?,
        })
    }

    /// Sets when memory moves between streams.
    pub fn set_reuse(&self, reuse: PoolReuse) -> Result<()> {
        let turn = |name, on: bool| self.set(name, i32::from(on));
        turn(CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, reuse.after_dependency)?;
        turn(CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, reuse.when_finished)?;
        turn(CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, reuse.by_waiting)
    }

    /// The driver's handle, which stays valid while this pool or a buffer from it lives.
    pub fn as_raw(&self) -> CUmemoryPool {
        self.pool.raw.raw
    }

    /// The context's allocator, if this is its pool.
    fn allocator(&self) -> Option<&Allocator> {
        Some(self.context.allocator()).filter(|allocator| allocator.owns(&self.pool))
    }

    fn get<V: Default>(&self, name: CUmemPool_attribute) -> Result<V> {
        self.context.call("read a memory pool's attribute", |_| self.pool.get(name))
    }

    fn set<V>(&self, name: CUmemPool_attribute, value: V) -> Result<()> {
        self.context.call("set a memory pool's attribute", |_| self.pool.set(name, value))
    }
}

impl Stream {
    /// Like [`Stream::alloc`], from a pool of this stream's context. In a capture the buffer has its
    /// memory to itself, even after it is dropped.
    #[doc(alias = "cuMemAllocFromPoolAsync")]
    pub fn alloc_in<T: DeviceCopy>(
        &self,
        pool: &MemoryPool,
        len: usize,
    ) -> Result<DeviceBuffer<T>> {
        if pool.context != *self.context() {
            return Err(Error::invalid(
                "could not allocate: the pool belongs to another context; use a stream of that one",
            ));
        }
        let bytes = size_of_array::<T>(len)?;
        let span = self.allocate(Some(&pool.pool), bytes)?;
        Ok(DeviceBuffer::from_span(Span { len, ..span }))
    }
}

impl PartialEq for MemoryPool {
    fn eq(&self, other: &Self) -> bool {
        self.pool.raw.raw == other.pool.raw.raw && self.context.device() == other.context.device()
    }
}

impl Eq for MemoryPool {}

impl fmt::Debug for MemoryPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryPool").field(&self.pool.raw.raw).finish()
    }
}
