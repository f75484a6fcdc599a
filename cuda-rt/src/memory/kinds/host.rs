//! Access from the host to memory that the device can reach too.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::Context;
use crate::error::{Error, Result};
use crate::host_function::may_call_cuda;
use crate::memory::Span;
use crate::order::{Access, HostLease, Reach, Release, Resource, Stamp};

/// One whole allocation of initialised `T`s, which both sides can address.
pub(in crate::memory) struct HostVisible<T> {
    pub(in crate::memory) span: Span,
    pub(in crate::memory) context: Context,
    host: NonNull<T>,
    element: PhantomData<T>,
}

// SAFETY: it owns its elements, as a `Vec` does.
unsafe impl<T: Send> Send for HostVisible<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for HostVisible<T> {}

impl<T> HostVisible<T> {
    /// `len` elements that take no bytes.
    pub(in crate::memory) fn empty(context: &Context, len: usize) -> Self {
        let span = Span { resource: None, address: 0, len };
        Self { span, context: context.clone(), host: NonNull::dangling(), element: PhantomData }
    }

    /// # Safety
    /// `host` must be initialised and valid until `owner` is dropped, nothing else may refer to it,
    /// and the device must see it at `address`.
    pub(in crate::memory) unsafe fn new(
        context: &Context,
        host: *mut [T],
        address: u64,
        reach: Reach,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        let len = host.len();
        let release = Release::Blocking(Box::new(owner));
        let bytes = len * size_of::<T>();
        let resource =
            Resource::memory_with(context.keeper(), address, bytes, release, reach, None)?;
        Ok(Self {
            span: Span { resource: Some(resource), address, len },
            context: context.clone(),
            // SAFETY: a valid pointer is not null.
            host: unsafe { NonNull::new_unchecked(host.cast()) },
            element: PhantomData,
        })
    }

    pub(in crate::memory) fn read(&self) -> Result<HostRef<'_, T>> {
        let _lease = self.lease(Access::Read)?;
        Ok(HostRef { memory: self, _lease })
    }

    pub(in crate::memory) fn write(&mut self) -> Result<HostMut<'_, T>> {
        let _lease = self.lease(Access::Write)?;
        Ok(HostMut { memory: self, _lease, borrow: PhantomData })
    }

    /// Keeps conflicting work out, and waits for that which was issued before.
    fn lease(&self, access: Access) -> Result<Option<HostLease<'_>>> {
        const DOING: &str = "wait for the work on a buffer";
        let Some(resource) = self.span.resource.as_deref() else { return Ok(None) };
        let context = &self.context;
        // A launch may hold a lock while the driver makes it wait for this very host closure.
        may_call_cuda()
            .map_err(|error| Error::driver(&context.raw_context().driver, DOING, error))?;
        let (lease, conflicts) = HostLease::claim(context.directory(), resource, access);
        let reading = resource.begin_read(context.directory());
        conflicts
            .iter()
            .try_for_each(Stamp::wait)
            .map_err(|error| context.failure(&DOING, error))?;
        context.conclude_read(reading, None)?;
        Ok(Some(lease))
    }

    fn elements(&self) -> NonNull<[T]> {
        NonNull::slice_from_raw_parts(self.host, self.span.len)
    }
}

/// Lets the host read a buffer as a `[T]`. While it lives, work that writes the buffer is refused.
pub struct HostRef<'a, T> {
    memory: &'a HostVisible<T>,
    _lease: Option<HostLease<'a>>,
}

/// Lets the host change a buffer as a `[T]`. While it lives, work that uses the buffer is refused.
pub struct HostMut<'a, T> {
    memory: &'a HostVisible<T>,
    _lease: Option<HostLease<'a>>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T> Deref for HostRef<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the lease keeps the device from writing, and the borrow keeps the host from it.
        unsafe { self.memory.elements().as_ref() }
    }
}

impl<T> Deref for HostMut<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the lease keeps the device out, and the guard came from an exclusive borrow.
        unsafe { self.memory.elements().as_ref() }
    }
}

impl<T> DerefMut for HostMut<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { self.memory.elements().as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for HostRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for HostMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Gives a type with a field `memory: HostVisible<T>` its guards, and makes it a `DeviceSlice`.
macro_rules! host_visible_buffer {
    ($name:ident<$($parameter:ident),+>) => {
        impl<$($parameter),+> $name<$($parameter),+> {
            /// Waits for the work that writes this buffer, and lets the host read it. Reports a
            /// bad index in that work.
            pub fn read(&self) -> $crate::Result<$crate::memory::HostRef<'_, T>> {
                self.memory.read()
            }

            /// Waits for the work that uses this buffer, and lets the host change it. Reports a
            /// bad index in the work that wrote it.
            pub fn write(&mut self) -> $crate::Result<$crate::memory::HostMut<'_, T>> {
                self.memory.write()
            }
        }

        $crate::memory::slice::deref_to_slice!($name<$($parameter),+>, memory.span);
    };
}

pub(in crate::memory) use host_visible_buffer;
