//! Managed memory, whose pages move to whichever processor touches them.

use cuda_rt_sys::driver::*;

use super::host::{HostVisible, host_visible_buffer};
use crate::error::{Bytes, Error, ErrorKind, Result};
use crate::memory::buffer::size_of_array;
use crate::order::{Access, Reach};
use crate::raw::Owned;
use crate::{Context, Device, DeviceCopy, DeviceSlice, Stream};

/// An array that the host and every device use at one address, while the driver moves its pages.
///
/// It dereferences to a [`DeviceSlice`]. The host gets at it through [`read`](Self::read) and
/// [`write`](Self::write).
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let context = Context::auto()?;
/// # let stream = context.new_stream()?;
/// let mut shared = context.alloc_managed::<u32>(3)?;
/// shared.write()?[0] = 1;
/// stream.prefetch(&shared, context.device())?;
/// stream.fill(&mut shared.slice_mut(1..), 7)?;
/// assert_eq!(*shared.read()?, [1, 7, 7]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct ManagedBuffer<T> {
    memory: HostVisible<T>,
}

host_visible_buffer!(ManagedBuffer<T>);

/// A processor that can hold managed pages. A `&Device` converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// The CPU.
    Host,
    /// The GPU with this ordinal.
    Device(usize),
}

/// How managed memory will be used. It changes speed, never results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Advice {
    /// Whether each reader gets a copy of its own, which makes writes expensive.
    ReadMostly(bool),
    /// Where the pages stay if they can, or nowhere in particular.
    PreferredLocation(Option<Location>),
    /// This processor keeps the pages mapped wherever they are, so that it does not fault on them.
    AccessedBy(Location),
    /// Takes back [`Advice::AccessedBy`].
    NotAccessedBy(Location),
}

/// The advice and prefetches that hold for all of some managed memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ManagedHints {
    /// As set by [`Advice::ReadMostly`].
    pub read_mostly: bool,
    /// As set by [`Advice::PreferredLocation`].
    pub preferred_location: Option<Location>,
    /// As set by [`Advice::AccessedBy`].
    pub accessed_by: Vec<Location>,
    /// The target of the latest [`Stream::prefetch`], whether or not that is done.
    pub last_prefetch: Option<Location>,
}

/// Who is expected to use a managed buffer. See [`Stream::attach`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Attachment {
    /// Any stream on any device. A new buffer starts so.
    Everyone,
    /// The host.
    Host,
    /// The stream that attaches it.
    Stream,
}

impl From<&Device> for Location {
    fn from(device: &Device) -> Self {
        Self::Device(device.ordinal())
    }
}

impl Location {
    fn raw(self, context: &Context) -> Result<CUdevice> {
        match self {
            Self::Host => Ok(CU_DEVICE_CPU),
            Self::Device(ordinal) => {
                Ok(Device::from_platform(context.platform().clone(), ordinal)?.raw)
            }
        }
    }

    fn from_raw(raw: CUdevice) -> Option<Self> {
        match raw {
            CU_DEVICE_CPU => Some(Self::Host),
            _ => usize::try_from(raw).ok().map(Self::Device),
        }
    }
}

impl Context {
    /// A managed buffer of `len` elements whose bytes are all zero. Its pages start on the host.
    ///
    /// It is [`ErrorKind::Unsupported`] where the host cannot touch managed memory while any
    /// kernel runs, as on Windows.
    #[doc(alias = "cuMemAllocManaged")]
    pub fn alloc_managed<T: DeviceCopy>(&self, len: usize) -> Result<ManagedBuffer<T>> {
        let bytes = size_of_array::<T>(len)?;
        let readable = Bytes(bytes);
        let doing = format_args!("allocate {readable} of managed memory");
        if self.device().unsigned_attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? == 0 {
            let message = format_args!(
                "could not {doing}: on this device the host crashes if it touches managed memory \
                 while any kernel runs; use `alloc_pinned`"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        if bytes == 0 {
            return Ok(ManagedBuffer { memory: HostVisible::empty(self, len) });
        }
        let pages = self.allocate_unpooled(|| {
            // SAFETY: the memory is freed only after the work that uses it.
            self.call(doing, |_| unsafe {
                let allocate =
                    |d: &Driver, at| d.cuMemAllocManaged(at, bytes, CU_MEM_ATTACH_GLOBAL);
                Owned::create(self.raw_context(), allocate, Driver::cuMemFree_v2)
            })
        })?;
        let host = pages.raw as *mut T;
        let elements = std::ptr::slice_from_raw_parts_mut(host, len);
        // SAFETY: the memory is new and that long, and zero bytes make a valid `T`.
        let memory = unsafe {
            host.write_bytes(0, len);
            HostVisible::new(self, elements, pages.raw, Reach::Host { pinned: false }, pages)?
        };
        Ok(ManagedBuffer { memory })
    }

    /// Tells the driver how a managed buffer, or a part of one, will be used.
    #[doc(alias = "cuMemAdvise")]
    pub fn advise<T>(&self, memory: &DeviceSlice<T>, advice: Advice) -> Result<()> {
        let Some((address, bytes)) = self.managed_range("give advice", memory)? else {
            return Ok(());
        };
        let (advice, location) = match advice {
            Advice::ReadMostly(true) => (CU_MEM_ADVISE_SET_READ_MOSTLY, Location::Host),
            Advice::ReadMostly(false) => (CU_MEM_ADVISE_UNSET_READ_MOSTLY, Location::Host),
            Advice::PreferredLocation(Some(at)) => (CU_MEM_ADVISE_SET_PREFERRED_LOCATION, at),
            Advice::PreferredLocation(None) => {
                (CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, Location::Host)
            }
            Advice::AccessedBy(by) => (CU_MEM_ADVISE_SET_ACCESSED_BY, by),
            Advice::NotAccessedBy(by) => (CU_MEM_ADVISE_UNSET_ACCESSED_BY, by),
        };
        let device = location.raw(self)?;
        // SAFETY: advice does not change what the memory holds.
        self.call("give advice", |d| unsafe { d.cuMemAdvise(address, bytes, advice, device) })
    }

    /// Reads back the advice and prefetches for a managed buffer, or a part of one.
    #[doc(alias = "cuMemRangeGetAttribute")]
    pub fn managed_hints<T>(&self, memory: &DeviceSlice<T>) -> Result<ManagedHints> {
        const DOING: &str = "read the advice";
        let Some((address, bytes)) = self.managed_range(DOING, memory)? else {
            return Ok(ManagedHints::default());
        };
        let read = |attribute, count| {
            let mut values = vec![0_i32; count];
            let data = values.as_mut_ptr().cast();
            let size = size_of_val(&*values);
            // SAFETY: the driver writes at most `size` bytes.
            self.call(DOING, |d| unsafe {
                d.cuMemRangeGetAttribute(data, size, attribute, address, bytes)
            })
            .map(|()| values)
        };
        let location = |attribute| read(attribute, 1).map(|raw| Location::from_raw(raw[0]));
        let processors = self.platform().device_count()? + 1;
        let accessed_by = read(CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, processors)?;
        Ok(ManagedHints {
            read_mostly: read(CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, 1)?[0] != 0,
            preferred_location: location(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION)?,
            accessed_by: accessed_by.into_iter().filter_map(Location::from_raw).collect(),
            last_prefetch: location(CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION)?,
        })
    }

    /// The address and size of `memory`, which must be managed. `None` if it is empty.
    fn managed_range<T>(
        &self,
        doing: &str,
        memory: &DeviceSlice<T>,
    ) -> Result<Option<(u64, usize)>> {
        if memory.size_in_bytes() == 0 {
            return Ok(None);
        }
        match self.pointer_info(memory.ptr())? {
            Some(found) if found.kind == crate::memory::MemoryKind::Managed => {
                Ok(Some((memory.span().address, memory.size_in_bytes())))
            }
            _ => Err(Error::invalid(format_args!(
                "could not {doing}: {memory:?} is not managed memory; get it from `alloc_managed`"
            ))),
        }
    }
}

impl Stream {
    /// Moves the pages of a managed buffer, or of a part of one, ahead of their use.
    #[doc(alias = "cuMemPrefetchAsync")]
    pub fn prefetch<T>(&self, memory: &DeviceSlice<T>, to: impl Into<Location>) -> Result<()> {
        const DOING: &str = "prefetch";
        self.refuse_while_recording(DOING)?;
        let range = self.context().managed_range(DOING, memory)?;
        let device = to.into().raw(self.context())?;
        let (Some((address, bytes)), Some(read)) = (range, memory.used(Access::Read)) else {
            return Ok(());
        };
        // SAFETY: moving pages does not change what they hold.
        self.enqueue(DOING, &[read], |driver, stream| unsafe {
            driver.cuMemPrefetchAsync(address, bytes, device, stream)
        })
    }

    /// Declares, in this stream's order, who uses a managed buffer from here on.
    ///
    /// # Safety
    /// Until the next call, only the streams that `to` names may use the buffer. CUDA leaves the
    /// result of any other's access undefined, and nothing checks it.
    #[doc(alias = "cuStreamAttachMemAsync")]
    pub unsafe fn attach<T>(&self, buffer: &ManagedBuffer<T>, to: Attachment) -> Result<()> {
        const DOING: &str = "attach managed memory";
        self.refuse_while_recording(DOING)?;
        let Some(read) = buffer.used(Access::Read) else { return Ok(()) };
        let flags = match to {
            Attachment::Everyone => CU_MEM_ATTACH_GLOBAL,
            Attachment::Host => CU_MEM_ATTACH_HOST,
            Attachment::Stream => CU_MEM_ATTACH_SINGLE,
        };
        // SAFETY: this is the start of a managed allocation, and zero stands for its length.
        self.enqueue(DOING, &[read], |driver, stream| unsafe {
            driver.cuStreamAttachMemAsync(stream, buffer.span().address, 0, flags)
        })
    }
}
