//! Where a context's buffers come from: a driver pool of its own.

use std::sync::Arc;

use cuda_rt_sys::driver::*;

use crate::error::{Bytes, Error, ErrorKind, Result};
use crate::handle::{Handle, Owned, out};
use crate::order::{Access, Release, Resource};
use crate::{Device, Stream};

/// The pool gives unused memory back at a wait while it holds more than this part of the device's.
const KEPT_FRACTION: usize = 8;

pub(crate) struct Allocator {
    /// `None` on a device without stream-ordered allocation.
    pool: Option<Owned<CUmemoryPool>>,
    total: usize,
}

impl Allocator {
    pub(crate) fn new(device: &Device, handle: &Arc<Handle>) -> Result<Self> {
        let total = device.total_memory()?;
        if device.limit(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return Ok(Self { pool: None, total });
        }
        let properties = CUmemPoolProps {
            allocType: CU_MEM_ALLOCATION_TYPE_PINNED,
            location: CUmemLocation { r#type: CU_MEM_LOCATION_TYPE_DEVICE, id: device.raw },
            ..Default::default()
        };
        let mut kept = (total / KEPT_FRACTION) as u64;
        // SAFETY: the pointers are valid, and the threshold is a 64-bit value. A pool may be
        // destroyed while it has allocations or pending frees.
        let pool = device.platform.call("create a memory pool", |driver| unsafe {
            let create = |d: &Driver, raw| d.cuMemPoolCreate(raw, &properties);
            let pool = Owned::create(handle, create, Driver::cuMemPoolDestroy)?;
            let threshold = CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            driver.cuMemPoolSetAttribute(pool.raw, threshold, (&raw mut kept).cast())?;
            Ok(pool)
        })?;
        Ok(Self { pool: Some(pool), total })
    }

    /// Allocates `bytes`, which is not zero, in `stream`'s order.
    pub(super) fn allocate(&self, stream: &Stream, bytes: usize) -> Result<(u64, Arc<Resource>)> {
        let out_of_memory = |error: &Error| error.kind() == ErrorKind::OutOfMemory;
        match self.try_allocate(stream, bytes) {
            Err(error) if out_of_memory(&error) => {}
            other => return other,
        }
        let context = stream.context();
        if bytes <= self.total {
            // Dropped buffers come back once the work that uses them is done.
            context.call("wait for memory to be freed", |_| context.reaper().wait_for_all())?;
            context.collect();
            self.trim(stream)?;
        }
        self.try_allocate(stream, bytes).map_err(|error| match context.free_memory() {
            Ok(free) if out_of_memory(&error) => error.note(format_args!(
                "Asked for {}, and {} of the device's {} is free.",
                Bytes(bytes),
                Bytes(free),
                Bytes(self.total)
            )),
            _ => error,
        })
    }

    fn trim(&self, stream: &Stream) -> Result<()> {
        let Some(pool) = &self.pool else { return Ok(()) };
        // SAFETY: the pool is alive.
        stream.context().call("trim the memory pool", |d| unsafe { d.cuMemPoolTrimTo(pool.raw, 0) })
    }

    fn try_allocate(&self, stream: &Stream, bytes: usize) -> Result<(u64, Arc<Resource>)> {
        let context = stream.context();
        let doing = format_args!("allocate {}", Bytes(bytes));
        let Some(pool) = &self.pool else {
            // SAFETY: the memory is freed only after the work that uses it.
            let memory = context.call(doing, |_| unsafe {
                let allocate = |d: &Driver, address| d.cuMemAlloc_v2(address, bytes);
                Owned::create(context.handle(), allocate, Driver::cuMemFree_v2)
            })?;
            let address = memory.raw;
            let release = Release::Drop(Box::new(memory));
            return Ok((address, Resource::memory(context, address, bytes, release)?));
        };
        // Growing the pool takes a while, so this runs under no lock.
        let address = context.call(doing, |d| {
            // SAFETY: the pool and the stream are alive, and the pointer is valid.
            out(|address| unsafe {
                d.cuMemAllocFromPoolAsync(address, bytes, pool.raw, stream.raw())
            })
        })?;
        let resource = Resource::memory(context, address, bytes, Release::Pool)?;
        // The memory exists only once this stream gets here, which is a write to other streams.
        stream.enqueue(doing, &[resource.used(Access::Write)], |_, _| Ok(()))?;
        Ok((address, resource))
    }
}
