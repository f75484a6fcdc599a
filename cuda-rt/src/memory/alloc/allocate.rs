//! Taking memory from a pool or from the driver, and making room when there is none.

use std::sync::Arc;

use cuda_rt_sys::driver::*;

use crate::error::{Bytes, Error, ErrorKind, Result};
use crate::memory::Span;
use crate::order::{Reach, Release, Resource};
use crate::raw::{Owned, Pool, out};
use crate::{Context, Stream};

/// An allocation outside the pools stops to free dropped ones when they add up to this.
const MAX_POSTPONED: usize = 256 << 20;

impl Stream {
    /// Allocates `bytes` in this stream's order, from `pool` or else the context's own.
    pub(in crate::memory) fn allocate(
        &self,
        pool: Option<&Arc<Pool>>,
        bytes: usize,
    ) -> Result<Span> {
        if bytes == 0 {
            return Ok(Span { resource: None, address: 0, len: 0 });
        }
        let Some(recording) = self.recording() else { return self.allocate_now(pool, bytes) };
        // An allocation is never part of a graph: it happens once, now.
        match pool {
            Some(_) => recording.origin.allocate_now(pool, bytes),
            None => self.allocate_temporary(recording, bytes),
        }
    }

    /// The same for a running stream, and at least one byte.
    #[inline]
    pub(super) fn allocate_now(&self, pool: Option<&Arc<Pool>>, bytes: usize) -> Result<Span> {
        let context = self.context();
        let is_own = pool.is_none_or(|pool| context.allocator().owns(pool));
        let span = if is_own && let Some(spare) = context.take_spare(self.timeline(), bytes) {
            let (resource, address) = spare;
            Span { resource: Some(resource), address, len: bytes }
        } else if let Some(pool) = pool.or(context.allocator().pool()) {
            context.allocate_on_device(bytes, || self.take_from(pool, bytes))?
        } else {
            context.allocate_plain(bytes)?
        };
        if self.is_observed() {
            self.observe(&format_args!("allocate {}", Bytes(bytes)))?;
        }
        Ok(span)
    }

    fn take_from(&self, pool: &Arc<Pool>, bytes: usize) -> Result<Span> {
        let context = self.context();
        let readable = Bytes(bytes);
        let doing = format_args!("allocate {readable}");
        // Growing the pool takes a while, so this runs under no lock.
        let address = context.call(doing, |d| {
            // SAFETY: the pool and the stream are alive, and the pointer is valid.
            out(|at| unsafe { d.cuMemAllocFromPoolAsync(at, bytes, pool.raw.raw, self.raw()) })
        })?;
        let counted = context.allocator().owns(pool);
        let reach = if counted { Reach::Peers } else { Reach::Mapped(pool.clone()) };
        let range = address..address + bytes as u64;
        let resource = Resource::pooled(context.keeper(), self.timeline(), range, reach, counted)?;
        if counted {
            context.allocator().note_taken(bytes);
        }
        Ok(Span { resource: Some(resource), address, len: bytes })
    }
}

impl Context {
    /// Allocates device memory outside the pools. `bytes` is not zero.
    pub(in crate::memory) fn allocate_plain(&self, bytes: usize) -> Result<Span> {
        let readable = Bytes(bytes);
        let doing = format_args!("allocate {readable}");
        let memory = self.allocate_outside_pools(bytes, || {
            // SAFETY: the memory is freed only after the work that uses it.
            self.call(doing, |_| unsafe {
                let allocate = |d: &Driver, address| d.cuMemAlloc_v2(address, bytes);
                Owned::create(self.raw_context(), allocate, Driver::cuMemFree_v2)
            })
        })?;
        let address = memory.raw;
        let resource =
            Resource::memory(self.keeper(), address, bytes, Release::Blocking(Box::new(memory)))?;
        Ok(Span { resource: Some(resource), address, len: bytes })
    }

    /// Both [`Context::allocate_on_device`] and [`Context::allocate_unpooled`].
    pub(crate) fn allocate_outside_pools<R>(
        &self,
        bytes: usize,
        allocate: impl Fn() -> Result<R>,
    ) -> Result<R> {
        self.reaper().release_postponed(MAX_POSTPONED);
        self.allocate_on_device(bytes, allocate)
    }

    /// Runs `allocate`, which makes memory whose release is postponed, and bounds what piles up.
    pub(in crate::memory) fn allocate_unpooled<R>(
        &self,
        allocate: impl Fn() -> Result<R>,
    ) -> Result<R> {
        self.reaper().release_postponed(MAX_POSTPONED);
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => self.give_back()?,
            other => return other,
        }
        allocate()
    }

    /// Runs `allocate`, which takes `bytes` of the device's memory. If there is too little, it
    /// gives back all that the context keeps, and tries again.
    #[inline]
    fn allocate_on_device<R>(&self, bytes: usize, allocate: impl Fn() -> Result<R>) -> Result<R> {
        let out_of_memory = |error: &Error| error.kind() == ErrorKind::OutOfMemory;
        match allocate() {
            Err(error) if out_of_memory(&error) => {}
            other => return other,
        }
        let total = self.allocator().total;
        if bytes <= total {
            self.give_back()?;
        }
        allocate().map_err(|error| match self.free_memory() {
            Ok(free) if out_of_memory(&error) => error.note(format_args!(
                "Asked for {}, and {} of the device's {} is free.",
                Bytes(bytes),
                Bytes(free),
                Bytes(total)
            )),
            _ => error,
        })
    }

    /// Waits for the work on dropped buffers, and returns their memory to the driver.
    #[cold]
    fn give_back(&self) -> Result<()> {
        self.free_all_spares();
        self.call("wait for memory to be freed", |_| self.reaper().wait_for_all())?;
        self.collect();
        self.reaper().release_postponed(0);
        let trim = |pool: &Arc<Pool>| self.call("trim the memory pool", |_| pool.trim_to(0));
        self.allocator().pool().map_or(Ok(()), trim)
    }
}
