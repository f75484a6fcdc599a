//! Pinning host memory that already exists.

use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;

use super::host::{HostVisible, host_visible_buffer};
use crate::error::{Bytes, Error, Result};
use crate::order::Reach;
use crate::raw::{Owned, device_address};
use crate::sync::lock;
use crate::{Context, DeviceCopy};

/// Host memory of your own, such as a `Vec` or a mapped file, pinned in place. It works like a
/// [`PinnedBuffer`](crate::memory::PinnedBuffer).
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let context = Context::auto()?;
/// # let stream = context.new_stream()?;
/// let mut pinned = context.register(vec![0_u32; 3])?;
/// stream.copy(&*stream.upload(&[1, 2, 3])?, &mut pinned)?;
/// assert_eq!(pinned.unregister()?, [1, 2, 3]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct RegisteredBuffer<T, H = Vec<T>> {
    memory: HostVisible<T>,
    /// Shared with the resource, which may outlive this buffer.
    registration: Arc<Mutex<Option<Registration<H>>>>,
}

host_visible_buffer!(RegisteredBuffer<T, H>);

struct Registration<H> {
    /// Dropped first.
    _pin: Option<Owned<usize>>,
    /// It stays put, and untouched, while pointers into it are in use.
    owner: Vec<H>,
}

/// A failure that hands back what the call was given. `?` turns it into an [`Error`].
pub struct Returned<V> {
    /// What went wrong.
    pub error: Error,
    /// The value, unchanged.
    pub value: V,
}

impl Context {
    /// Pins the elements that `owner` holds, and keeps it until
    /// [`unregister`](RegisteredBuffer::unregister).
    #[doc(alias = "cuMemHostRegister")]
    pub fn register<T: DeviceCopy, H: AsMut<[T]> + Send + 'static>(
        &self,
        owner: H,
    ) -> Result<RegisteredBuffer<T, H>, Returned<H>> {
        let mut owner = vec![owner];
        let elements: *mut [T] = owner[0].as_mut();
        let registration = Arc::new(Mutex::new(None));
        match self.pin(elements, &registration) {
            Ok((memory, _pin)) => {
                *lock(&registration) = Some(Registration { _pin, owner });
                Ok(RegisteredBuffer { memory, registration })
            }
            Err(error) => Err(Returned { error, value: owner.remove(0) }),
        }
    }

    /// `keeper` must keep `elements` valid, and then hold the pin.
    fn pin<T>(
        &self,
        elements: *mut [T],
        keeper: &Arc<impl Send + Sync + 'static>,
    ) -> Result<(HostVisible<T>, Option<Owned<usize>>)> {
        let host = elements.cast::<c_void>();
        let bytes = elements.len() * size_of::<T>();
        if bytes == 0 {
            return Ok((HostVisible::empty(self, elements.len()), None));
        }
        let readable = Bytes(bytes);
        let doing = format_args!("pin {readable} of host memory at {host:p}");
        let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        let pin = self.allocate_unpooled(|| {
            // SAFETY: the memory is valid, and is unpinned only after the work that uses it.
            self.call(doing, |d| unsafe {
                d.cuMemHostRegister_v2(host, bytes, flags)?;
                let unpin = |d: &Driver, host| d.cuMemHostUnregister(host as *mut c_void);
                Ok(Owned::new(self.raw_context(), host as usize, unpin))
            })
        })?;
        let address = self.call(doing, |_| device_address(&pin))?;
        // SAFETY: the elements came from an exclusive borrow of what the keeper holds.
        let memory = unsafe {
            HostVisible::new(self, elements, address, Reach::Host { pinned: true }, keeper.clone())?
        };
        Ok((memory, Some(pin)))
    }
}

impl<T, H> RegisteredBuffer<T, H> {
    /// Waits for the work that uses this buffer, unpins the memory and gives back its owner. The
    /// driver may wait for the device's other work too.
    ///
    /// It fails while a graph holds the buffer.
    #[doc(alias = "cuMemHostUnregister")]
    pub fn unregister(mut self) -> Result<H, Returned<Self>> {
        // Forgetting the guard locks the device out for good.
        if let Err(error) = self.write().map(std::mem::forget) {
            return Err(Returned { error, value: self });
        }
        if let Some(shared) = self.memory.span.resource.take()
            && let Err(shared) = Arc::try_unwrap(shared)
        {
            self.memory.span.resource = Some(shared);
            drop(self.write());
            let error = Error::invalid(
                "could not unpin host memory: a graph still uses it; drop the graph first",
            );
            return Err(Returned { error, value: self });
        }
        let registration = lock(&self.registration).take();
        let Registration { _pin, mut owner } =
            registration.expect("only this method takes the registration");
        drop(_pin);
        Ok(owner.remove(0))
    }
}

impl<V> From<Returned<V>> for Error {
    fn from(returned: Returned<V>) -> Self {
        returned.error
    }
}

impl<V> fmt::Display for Returned<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<V> fmt::Debug for Returned<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<V> std::error::Error for Returned<V> {}
