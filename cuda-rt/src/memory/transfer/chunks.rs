//! Moving ordinary host memory through the staging slabs: in chunks, so that the host's copies
//! overlap the device's, and on several threads, since one cannot keep the bus busy.

use std::mem::MaybeUninit;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use cuda_rt_sys::driver::*;

use super::crew::{run_with_helpers, spin};
use super::uncached::copy_uncached;
use crate::Stream;
use crate::context::{Part, Route, SLAB_BYTES};
use crate::error::Result;
use crate::order::{Stamp, Target, TimelineState, Use};
use crate::sync::lock;

const MAX_THREADS: usize = 12;
/// A smaller chunk costs more in calls than its overlap saves.
const MIN_CHUNK: usize = 256 << 10;
/// The same where threads take turns at those calls.
const MIN_SHARED_CHUNK: usize = 512 << 10;
const PAGE: usize = 4 << 10;
const MAX_CHUNK: usize = SLAB_BYTES;
/// Each thread's share is cut into this many stripes, so that a slow one holds up little. A stripe
/// is consecutive chunks, which keeps threads from faulting in the same huge page.
const STRIPES_PER_THREAD: usize = 4;

/// Up to this size an upload takes the [`Route::Inline`].
const MAX_INLINE: usize = 1 << 10;
/// Beyond this size an upload is staged past the caches. Ordinary stores first fetch each line, from
/// wherever the device's last read has left it, and what that costs differs widely between hosts.
const MAX_CACHED: usize = 64 << 10;

/// How long a thread stays awake for its turn or its chunk.
const PATIENCE: Duration = Duration::from_millis(2);

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

type Byte = MaybeUninit<u8>;

/// A copy between the host and some bytes of device memory, at least one.
pub(super) struct Transfer<'a> {
    stream: &'a Stream,
    doing: &'static str,
    device_side: Use<'a>,
    address: CUdeviceptr,
    threads: usize,
    stripe: usize,
    chunk: usize,
    /// Whether there are several chunks.
    is_split: bool,
    /// Whether an event follows each, so that it can be waited for alone.
    is_marked: bool,
    /// Held for every step but the host's copies. The locks that those steps take, the driver's
    /// included, put a thread to sleep when contended, and waking it costs more than a chunk.
    turn: Mutex<()>,
}

/// A chunk on its way from the device.
struct Arriving<'a> {
    part: Part<'a>,
    copy: Stamp,
    target: &'a mut [Byte],
}

impl<'a> Transfer<'a> {
    pub(super) fn new(
        stream: &'a Stream,
        doing: &'static str,
        device_side: Use<'a>,
        address: CUdeviceptr,
        bytes: usize,
    ) -> Self {
        // Each further thread adds less, as they share the stream's lock.
        let threads = match bytes / MIN_CHUNK {
            0 | 1 => 1,
            chunks => chunks.isqrt().clamp(2, MAX_THREADS).min(*CORES),
        };
        let share = bytes.div_ceil(threads * STRIPES_PER_THREAD);
        let least = match threads {
            1 => MIN_CHUNK,
            _ => MIN_SHARED_CHUNK.min((bytes / 2).next_multiple_of(PAGE)),
        };
        let chunk = share.next_power_of_two().clamp(least, MAX_CHUNK);
        let stripe = share.next_multiple_of(chunk);
        let is_split = bytes > chunk;
        Self {
            stream,
            doing,
            device_side,
            address,
            threads,
            stripe,
            chunk,
            is_split,
            is_marked: is_split,
            turn: Mutex::new(()),
        }
    }

    /// Returns once `source` is staged. It waits for the stream only if it runs out of slabs.
    pub(super) fn upload(mut self, source: &[Byte]) -> Result<()> {
        // Only an upload that may run out of slabs waits for its own chunks.
        self.is_marked &= self.threads > 1 || source.len() > SLAB_BYTES;
        let route = match source.len() {
            ..=MAX_INLINE if self.is_to_pool() => Route::Inline,
            ..=MAX_CACHED => Route::Cached,
            _ => Route::Uncached,
        };
        if !self.is_split {
            return self.send(source, self.address, route).and_then(|()| self.observe());
        }
        if self.threads > 1 {
            // Some refusals depend on the thread.
            self.order()?;
        }
        self.share_out(source.chunks(self.stripe), |stripes| {
            for (start, stripe) in stripes {
                for (at, chunk) in (start..).step_by(self.chunk).zip(stripe.chunks(self.chunk)) {
                    self.send(chunk, at, route)?;
                }
            }
            Ok(())
        })?;
        self.observe()
    }

    /// Returns once `target` is filled.
    pub(super) fn download(&self, target: &mut [Byte]) -> Result<()> {
        if self.threads > 1 {
            // One thread is enough to wait for the work ahead.
            self.order()?;
            self.stream.finish(self.doing)?;
        }
        self.share_out(target.chunks_mut(self.stripe), |stripes| {
            let mut previous = None;
            for (start, stripe) in stripes {
                for (at, chunk) in (start..).step_by(self.chunk).zip(stripe.chunks_mut(self.chunk))
                {
                    let next = self.request(at, chunk)?;
                    self.receive(std::mem::replace(&mut previous, next))?;
                }
            }
            self.receive(previous)
        })?;
        self.observe()
    }

    /// A pageable copy to any other memory may count as one within the host, which blocks.
    fn is_to_pool(&self) -> bool {
        matches!(self.device_side.target, Target::Resource(resource) if resource.is_pooled())
    }

    fn observe(&self) -> Result<()> {
        if self.stream.is_observed() {
            self.stream.observe(&self.doing)?;
        }
        Ok(())
    }

    /// Runs `work` on each thread, this one included, with its part of the stripes and their
    /// device addresses.
    fn share_out<S>(
        &self,
        stripes: impl Iterator<Item = S> + Send,
        work: impl Fn(&mut dyn Iterator<Item = (CUdeviceptr, S)>) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut stripes = (self.address..).step_by(self.stripe).zip(stripes);
        if self.threads == 1 {
            return work(&mut stripes);
        }
        let stripes = Mutex::new(stripes);
        let failure = OnceLock::new();
        run_with_helpers(self.threads - 1, &|| {
            if let Err(error) = work(&mut std::iter::from_fn(|| lock(&stripes).next())) {
                let _ = failure.set(error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Orders the stream after what conflicts, as an operation that does nothing.
    fn order(&self) -> Result<()> {
        self.stream.stamp(self.doing, &[self.device_side])
    }

    fn enqueue<R>(
        &self,
        work: impl FnOnce(&Driver, CUstream, &mut TimelineState) -> Result<R, DriverError>,
    ) -> Result<R> {
        let enqueued = self.stream.try_enqueue(std::iter::once(self.device_side), work);
        enqueued.map_err(|refusal| self.stream.explain(&self.doing, refusal, |_| "a buffer".into()))
    }

    fn send(&self, chunk: &[Byte], to: CUdeviceptr, route: Route) -> Result<()> {
        let copy_from = |from: *const Byte| {
            // SAFETY: both ranges are in bounds, and the host's is left alone until the copy is done.
            move |d: &Driver, raw| unsafe {
                d.cuMemcpyHtoDAsync_v2(to, from.cast(), chunk.len(), raw)
            }
        };
        let turn = self.take_turn();
        let Some(mut part) = self.borrow(chunk.len(), route)? else {
            return self.unstaged(copy_from(chunk.as_ptr()));
        };
        drop(turn);
        let staged = part.bytes();
        // SAFETY: no copy uses a part that was just borrowed.
        let bytes = unsafe { &mut *staged };
        match route {
            Route::Cached | Route::Inline => bytes.copy_from_slice(chunk),
            Route::Uncached => copy_uncached(chunk, bytes),
        }
        let _turn = self.take_turn();
        self.staged(&mut part, copy_from(staged.cast()))?;
        drop(part);
        Ok(())
    }

    /// Starts to fetch a chunk. `None` if it has arrived already.
    fn request<'t>(
        &'t self,
        from: CUdeviceptr,
        target: &'t mut [Byte],
    ) -> Result<Option<Arriving<'t>>> {
        let len = target.len();
        let copy_to = |to: *mut Byte| {
            // SAFETY: as in `send`.
            move |d: &Driver, raw| unsafe { d.cuMemcpyDtoHAsync_v2(to.cast(), from, len, raw) }
        };
        let _turn = self.take_turn();
        let Some(mut part) = self.borrow(len, Route::Cached)? else {
            return self.unstaged(copy_to(target.as_mut_ptr())).map(|()| None);
        };
        let staged = part.bytes();
        let copy = self.staged(&mut part, copy_to(staged.cast()))?;
        Ok(Some(Arriving { part, copy, target }))
    }

    fn receive(&self, chunk: Option<Arriving<'_>>) -> Result<()> {
        let Some(Arriving { mut part, copy, target }) = chunk else { return Ok(()) };
        if self.threads > 1 {
            let is_settled = || {
                copy.timeline.has_finished(copy.number)
                    || self.turn.try_lock().is_ok_and(|_turn| copy.poll() != Ok(false))
            };
            spin(PATIENCE, || is_settled().then_some(()));
        }
        if self.is_split {
            copy.wait().map_err(|error| self.stream.context().failure(&self.doing, error))?;
        } else {
            self.stream.finish(self.doing)?;
        }
        // SAFETY: the copy to the part is done.
        target.copy_from_slice(unsafe { &*part.bytes() });
        let _turn = self.take_turn();
        drop(part);
        Ok(())
    }

    fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        let wait =
            || spin(PATIENCE, || self.turn.try_lock().ok()).unwrap_or_else(|| lock(&self.turn));
        (self.threads > 1).then(wait)
    }

    fn borrow(&self, len: usize, route: Route) -> Result<Option<Part<'a>>> {
        let context = self.stream.context();
        let part = context.allocator().staging.borrow(self.stream.timeline(), len, route);
        part.map_err(|error| context.failure(&self.doing, error))
    }

    /// Enqueues a copy from or to `part`.
    fn staged(
        &self,
        part: &mut Part<'_>,
        copy: impl FnOnce(&Driver, CUstream) -> Result<(), DriverError>,
    ) -> Result<Stamp> {
        self.enqueue(|driver, raw, state| {
            let stamp = Stamp { timeline: self.stream.timeline().clone(), number: state.issued };
            part.note(stamp.clone());
            state.wants_checkpoint |= self.is_marked;
            copy(driver, raw).map(|()| stamp)
        })
    }

    /// Orders a copy from or to the caller's own memory, runs it and waits for it.
    fn unstaged(
        &self,
        copy: impl FnOnce(&Driver, CUstream) -> Result<(), DriverError>,
    ) -> Result<()> {
        let Self { stream, doing, .. } = *self;
        // A copy of pageable memory may block, so it runs between two stamps and under no lock.
        self.order()?;
        stream.context().call(doing, |driver| copy(driver, stream.raw()))?;
        let stamped = self.order();
        // The host's memory must outlive the copy, so one failed wait is not the last word.
        let finished = stream.finish(doing).inspect_err(|_| drop(stream.finish(doing)));
        stamped.and(finished).map(drop)
    }
}
