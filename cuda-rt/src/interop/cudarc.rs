//! Kernels on cudarc's streams and slices, and this crate's buffers in cudarc's calls.
//!
//! ```no_run
//! # use cuda_rt::prelude::*;
//! use cuda_rt::interop::cudarc::Bridge;
//!
//! #[kernel(checked)]
//! fn double(x: &mut [f32]) {
//!     "x[threadIdx.x] *= 2;"
//! }
//!
//! let theirs = cudarc::driver::CudaContext::new(0)?.default_stream();
//! let mut x = theirs.clone_htod(&[1.0_f32, 2.0])?;
//! let bridge = Bridge::new(&theirs)?;
//! bridge.scope(|scope| double(bridge.stream(), LaunchConfig::new(1, 2), &mut scope.view_mut(&mut x)?))?;
//! assert_eq!(theirs.clone_dtoh(&x)?, [2.0, 4.0]);
//! # Ok::<(), cuda_rt::Error>(())
//! ```

use std::cell::RefCell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::sync::Arc;

use cuda_rt_sys::driver::{CUcontext, CUstream};
use cudarc::driver::{self as theirs, CudaSlice, CudaStream, CudaView, CudaViewMut};
use cudarc::driver::{DevicePtrMut, SyncOnDrop};

use crate::error::{Error, Result};
use crate::order::{Access, HostLease};
use crate::ownership::Ownership;
use crate::{
    Device, DeviceBuffer, DeviceCopy, DevicePtr, DeviceSlice, DeviceView, DeviceViewMut, Stream,
};

/// A stream of cudarc's, as both libraries know it. Memory crosses between them on this stream,
/// and either side may then use it on any of its own.
///
/// Make it once and keep it: kernels stay loaded only while something keeps their context. The
/// stream must not be captured through cudarc while this crate issues work to it.
#[derive(Clone, Debug)]
pub struct Bridge {
    ours: Stream,
    theirs: Arc<CudaStream>,
}

impl Bridge {
    /// Shares `stream`. If its context is the primary one, that is [`Context::new`](crate::Context::new)'s too.
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        let context = stream.context();
        let raw = (CUcontext(context.cu_ctx().cast()), CUstream(stream.cu_stream().cast()));
        // SAFETY: both handles are kept alive by their owners in cudarc.
        let ours = unsafe {
            Device::new(context.ordinal())?
                .adopt_context(raw.0, Ownership::KeptBy(context.clone()))?
                .adopt_stream(raw.1, Ownership::KeptBy(stream.clone()))?
        };
        Ok(Self { ours, theirs: stream.clone() })
    }

    /// The stream, for launches and copies of this crate.
    pub fn stream(&self) -> &Stream {
        &self.ours
    }

    /// Takes over a slice for good, with no copy. Unlike a view, a graph may keep the result.
    pub fn adopt<T: DeviceCopy>(&self, mut slice: CudaSlice<T>) -> Result<DeviceBuffer<T>> {
        self.follow(slice.stream())?;
        let len = slice.len();
        let address = slice.device_ptr_mut(&self.theirs).0;
        let owner = Ownership::KeptBy(Arc::new(slice));
        // SAFETY: the slice keeps the memory, and the stream follows cudarc's last work on it.
        unsafe { self.ours.adopt_memory(DevicePtr::from_address(address), len, owner) }
    }

    /// Runs `work`, in which each library can use the other's memory, with no copy.
    ///
    /// Work in the scope follows the owner's earlier work on that memory, and the owner's later
    /// work follows the scope's. The host waits for neither.
    pub fn scope<'env, R, E: From<Error>>(
        &'env self,
        work: impl FnOnce(&Scope<'env>) -> Result<R, E>,
    ) -> Result<R, E> {
        let scope = Scope { bridge: self, returns: RefCell::default() };
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&scope)));
        // Everything goes back, whatever failed.
        let returned: Vec<_> = scope.returns.take().into_iter().map(|each| each()).collect();
        let result = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        returned.into_iter().collect::<Result<()>>()?;
        Ok(result)
    }

    /// Makes the stream follow `home`, the stream of a slice, unless cudarc's events see to that.
    fn follow(&self, home: &CudaStream) -> Result<()> {
        if home.context() != self.theirs.context() {
            return Err(Error::invalid(format_args!(
                "could not use a slice of cudarc's: it belongs to another context (on GPU {}) \
                 than the bridge (on GPU {}); make a bridge from the slice's own stream",
                home.context().ordinal(),
                self.theirs.context().ordinal()
            )));
        }
        join_untracked(&self.theirs, home)
    }
}

/// cudarc keeps no events while it has one stream, nor where they are turned off, as in candle.
fn join_untracked(waiter: &CudaStream, other: &CudaStream) -> Result<()> {
    if waiter != other && !waiter.context().is_managing_stream_synchronization() {
        waiter.join(other)?;
    }
    Ok(())
}

/// Where memory is shared between the libraries. See [`Bridge::scope`].
pub struct Scope<'env> {
    bridge: &'env Bridge,
    returns: RefCell<Vec<Return<'env>>>,
}

/// Hands a piece of memory back to its owner.
type Return<'env> = Box<dyn FnOnce() -> Result<()> + 'env>;

impl<'env> Scope<'env> {
    /// A slice or a view of cudarc's, for kernels and copies that read it.
    pub fn view<T: DeviceCopy>(
        &self,
        slice: &'env impl theirs::DevicePtr<T>,
    ) -> Result<DeviceView<'_, T>> {
        self.bridge.follow(slice.stream())?;
        let (address, event) = slice.device_ptr(&self.bridge.theirs);
        Ok(self.borrow(address, slice.len(), slice.stream().clone(), event)?.slice(..))
    }

    /// A slice or a view of cudarc's, for kernels and copies that write it.
    pub fn view_mut<T: DeviceCopy>(
        &self,
        slice: &'env mut impl DevicePtrMut<T>,
    ) -> Result<DeviceViewMut<'_, T>> {
        let len = slice.len();
        let home = slice.stream().clone();
        self.bridge.follow(&home)?;
        let (address, event) = slice.device_ptr_mut(&self.bridge.theirs);
        Ok(self.borrow(address, len, home, event)?.slice_mut(..))
    }

    /// `event` tells cudarc, when it is dropped, that the stream's work so far uses the slice.
    #[expect(clippy::mut_from_ref, reason = "each call makes a buffer of its own")]
    fn borrow<T: DeviceCopy>(
        &self,
        address: u64,
        len: usize,
        home: Arc<CudaStream>,
        event: SyncOnDrop<'env>,
    ) -> Result<&mut DeviceSlice<T>> {
        let Bridge { ours, theirs } = self.bridge;
        let pointer = DevicePtr::<T>::from_address(address);
        // SAFETY: the slice is borrowed until the scope ends. Then cudarc is made to follow the
        // work on it, and whatever still holds the buffer is locked out.
        let buffer = unsafe { ours.adopt_memory(pointer, len, Ownership::Borrowed)? };
        let buffer = Box::into_raw(Box::new(buffer));
        self.returns.borrow_mut().push(Box::new(move || {
            // SAFETY: this runs once, when the scope has ended, and with it the borrow below.
            let buffer = unsafe { Box::from_raw(buffer) };
            let Some(resource) = &buffer.span().resource else { return Ok(()) };
            // This comes first, so that no holder can add work after the stamp.
            let is_held = Arc::strong_count(resource) > 1;
            if is_held {
                HostLease::lock_out(ours.context().directory(), resource);
            } else {
                ours.stamp("hand a slice back to cudarc", &[resource.used(Access::Write)])?;
            }
            drop(event);
            join_untracked(&home, theirs)?;
            if !is_held {
                return Ok(());
            }
            Err(Error::invalid(
                "could not hand a slice back to cudarc: a graph or a tensor map still holds it, \
                 and is now unusable; give those a buffer from `Bridge::adopt`",
            ))
        }));
        // SAFETY: the buffer lives until the scope ends, and nothing else refers to it before then.
        Ok(unsafe { &mut *buffer })
    }

    /// A buffer or a view of this crate's, for any call of cudarc's that reads it.
    pub fn lend<T: DeviceCopy>(&self, buffer: &'env DeviceSlice<T>) -> Result<CudaView<'_, T>> {
        // SAFETY: the slice lives until the scope ends, and nothing else refers to it.
        Ok(unsafe { self.lend_for(buffer, Access::Read)?.as_ref() }.as_view())
    }

    /// A buffer or a view of this crate's, for any call of cudarc's that writes it.
    pub fn lend_mut<T: DeviceCopy>(
        &self,
        buffer: &'env mut DeviceSlice<T>,
    ) -> Result<CudaViewMut<'_, T>> {
        // SAFETY: as in `lend`.
        Ok(unsafe { self.lend_for(buffer, Access::Write)?.as_mut() }.as_view_mut())
    }

    fn lend_for<T: DeviceCopy>(
        &self,
        buffer: &'env DeviceSlice<T>,
        access: Access,
    ) -> Result<NonNull<CudaSlice<T>>> {
        let Bridge { ours, theirs } = self.bridge;
        let stamp = move || ours.stamp("lend a buffer to cudarc", buffer.used(access).as_slice());
        stamp()?;
        // An error that cudarc has put off would make the next call panic.
        theirs.context().bind_to_thread()?;
        // SAFETY: the memory is borrowed until the scope ends, and the slice never frees it.
        let slice = unsafe { theirs.upgrade_device_ptr(buffer.ptr().address(), buffer.len()) };
        let slice = Box::leak(Box::new(slice));
        // cudarc now takes the stream's work so far for the slice's last write.
        drop(slice.device_ptr_mut(theirs));
        let slice = NonNull::from(slice);
        self.returns.borrow_mut().push(Box::new(move || {
            // SAFETY: it came from a box, and its view has ended with the scope. Leaking it makes
            // the stream wait for cudarc's work on it.
            unsafe { Box::from_raw(slice.as_ptr()) }.leak();
            stamp()
        }));
        Ok(slice)
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("bridge", self.bridge).finish_non_exhaustive()
    }
}

impl From<theirs::DriverError> for Error {
    fn from(error: theirs::DriverError) -> Self {
        Self::status("finish a call of cudarc's", "the driver", error.0 as u32)
    }
}
