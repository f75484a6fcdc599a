//! Physical memory, and the ranges of addresses into which it is mapped.

use std::fmt;
#[cfg(unix)]
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;

use crate::Context;
use crate::error::{Bytes, Error, Result};
use crate::host_function::outside_host_function;
use crate::order::Mapping;
use crate::raw::{Owned, RawContext, device_location, out};
use crate::sync::lock;

/// The handle of physical memory or a multicast object. A mapping outlives it.
pub(in crate::memory) type Mappable = Owned<CUmemGenericAllocationHandle>;

/// Device memory that has no address until a [`GrowableBuffer`](crate::memory::GrowableBuffer) maps it,
/// in this process or another.
pub struct PhysicalMemory {
    pub(in crate::memory) raw: Mappable,
    bytes: usize,
}

/// What the device may do with mapped memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protection {
    /// A write is a fault that ruins the context.
    ReadOnly,
    /// Anything.
    ReadWrite,
}

impl Context {
    /// The size, in bytes, of the pages in which memory is mapped.
    #[doc(alias = "cuMemGetAllocationGranularity")]
    pub fn page_size(&self) -> Result<usize> {
        let properties = self.physical_properties();
        let which = CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        self.call("read the size of the device's pages", |d| {
            // SAFETY: the pointers are valid.
            out(|bytes| unsafe { d.cuMemGetAllocationGranularity(bytes, &properties, which) })
        })
    }

    /// At least `bytes` of physical memory, in whole [pages](Context::page_size).
    #[doc(alias("cuMemCreate", "cuMemRelease"))]
    pub fn alloc_physical(&self, bytes: usize) -> Result<PhysicalMemory> {
        let bytes = round_up(bytes.max(1), self.page_size()?)?;
        let exportable = CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
        let mut properties = self.physical_properties();
        if self.device().unsigned_attribute(exportable)? != 0 {
            properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        }
        self.create_physical(bytes, &properties)
    }

    /// Opens memory from [`PhysicalMemory::export`]. It lives while any process uses it.
    ///
    /// # Safety
    /// `file` must come from such an export, of memory with this size.
    #[cfg(unix)]
    #[doc(alias = "cuMemImportFromShareableHandle")]
    pub unsafe fn import_physical(
        &self,
        file: BorrowedFd<'_>,
        bytes: usize,
    ) -> Result<PhysicalMemory> {
        // The driver takes the number in place of a pointer, so it must not be zero.
        let file = file.try_clone_to_owned().map_err(|error| {
            Error::invalid(format_args!("could not import physical memory: {error}"))
        })?;
        let number = std::ptr::without_provenance_mut(file.as_raw_fd() as usize);
        let kind = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        // SAFETY: the caller vouches for the file, and a mapping keeps released memory alive.
        let raw = self.call("import physical memory", |_| unsafe {
            let import = |d: &Driver, raw| d.cuMemImportFromShareableHandle(raw, number, kind);
            Owned::create(self.raw_context(), import, Driver::cuMemRelease)
        })?;
        Ok(PhysicalMemory { raw, bytes })
    }

    pub(in crate::memory) fn physical_properties(&self) -> CUmemAllocationProp {
        CUmemAllocationProp {
            r#type: CU_MEM_ALLOCATION_TYPE_PINNED,
            location: device_location(self.device().raw),
            ..Default::default()
        }
    }

    /// `bytes` is a number of whole pages.
    pub(in crate::memory) fn create_physical(
        &self,
        bytes: usize,
        properties: &CUmemAllocationProp,
    ) -> Result<PhysicalMemory> {
        let readable = Bytes(bytes);
        let doing = format_args!("allocate {readable} of physical memory");
        let raw = self.allocate_outside_pools(bytes, || {
            // SAFETY: the pointers are valid, and a mapping keeps released memory alive.
            self.call(doing, |_| unsafe {
                let create = |d: &Driver, raw| d.cuMemCreate(raw, bytes, properties, 0);
                Owned::create(self.raw_context(), create, Driver::cuMemRelease)
            })
        })?;
        Ok(PhysicalMemory { raw, bytes })
    }
}

impl PhysicalMemory {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.bytes
    }

    /// A file descriptor with which another process, or a graphics API, can open this memory.
    #[cfg(unix)]
    #[doc(alias = "cuMemExportToShareableHandle")]
    pub fn export(&self) -> Result<OwnedFd> {
        let kind = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        let raw_context = &self.raw.raw_context;
        // SAFETY: the driver stores a new descriptor, which is ours to close.
        let file = raw_context.call(|d| unsafe {
            out(|file: *mut i32| d.cuMemExportToShareableHandle(file.cast(), self.raw.raw, kind, 0))
                .map(|file| OwnedFd::from_raw_fd(file))
        });
        file.map_err(|error| Error::driver(&raw_context.driver, "export physical memory", error))
    }
}

impl fmt::Debug for PhysicalMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PhysicalMemory").field("size", &self.bytes).finish_non_exhaustive()
    }
}

/// `bytes`, in whole pages.
pub(in crate::memory) fn round_up(bytes: usize, page: usize) -> Result<usize> {
    bytes.checked_next_multiple_of(page).ok_or_else(|| {
        Error::invalid(format_args!("could not map {}: the size overflows", Bytes(bytes)))
    })
}

/// Reserved addresses, which are mapped from the start on. It must outlive the work that uses it,
/// and dropping it may block.
pub(in crate::memory) struct AddressRange {
    raw_context: Arc<RawContext>,
    pub(in crate::memory) start: CUdeviceptr,
    pub(in crate::memory) bytes: usize,
    state: Mutex<Mapped>,
}

#[derive(Default)]
struct Mapped {
    /// The address, size and protection of each mapping.
    pieces: Vec<(CUdeviceptr, usize, Protection)>,
    devices: Vec<CUdevice>,
}

impl AddressRange {
    /// Reserves `bytes` for `context`'s device, at a multiple of `page`, which divides them.
    pub(in crate::memory) fn reserve(
        context: &Context,
        bytes: usize,
        page: usize,
    ) -> Result<Arc<Self>> {
        let readable = Bytes(bytes);
        let doing = format_args!("reserve {readable} of addresses");
        let start = context.allocate_unpooled(|| {
            // SAFETY: the pointer is valid for the write.
            context
                .call(doing, |d| out(|at| unsafe { d.cuMemAddressReserve(at, bytes, page, 0, 0) }))
        })?;
        let state = Mutex::new(Mapped { pieces: Vec::new(), devices: vec![context.device().raw] });
        Ok(Arc::new(Self { raw_context: context.raw_context().clone(), start, bytes, state }))
    }

    /// How many bytes are mapped.
    pub(in crate::memory) fn mapped(&self) -> usize {
        let state = lock(&self.state);
        state.pieces.last().map_or(0, |(at, bytes, _)| (at - self.start) as usize + bytes)
    }

    /// Maps `memory`, which has `bytes` that fit, after what is mapped already.
    pub(in crate::memory) fn append(
        &self,
        memory: &Mappable,
        bytes: usize,
        protection: Protection,
    ) -> Result<(), DriverError> {
        let at = self.start + self.mapped() as u64;
        self.raw_context.call(|d| {
            // SAFETY: the addresses are reserved and unmapped.
            unsafe { d.cuMemMap(at, bytes, 0, memory.raw, 0)? };
            let mut state = lock(&self.state);
            let granted =
                state.devices.iter().try_for_each(|&to| grant(d, (at, bytes, protection), to));
            // SAFETY: nothing uses the new mapping yet.
            granted.inspect_err(|_| _ = unsafe { d.cuMemUnmap(at, bytes) })?;
            state.pieces.push((at, bytes, protection));
            Ok(())
        })
    }
}

fn grant(
    driver: &Driver,
    (at, bytes, protection): (CUdeviceptr, usize, Protection),
    device: CUdevice,
) -> Result<(), DriverError> {
    let flags = match protection {
        Protection::ReadOnly => CU_MEM_ACCESS_FLAGS_PROT_READ,
        Protection::ReadWrite => CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    let access = CUmemAccessDesc { location: device_location(device), flags };
    // SAFETY: the range is mapped, and the list has one entry.
    unsafe { driver.cuMemSetAccess(at, bytes, &access, 1) }
}

impl Mapping for AddressRange {
    fn mapped_bytes(&self) -> Option<usize> {
        Some(self.mapped())
    }

    fn open_to(&self, device: CUdevice) -> Result<(), DriverError> {
        let mut state = lock(&self.state);
        if !state.devices.contains(&device) {
            self.raw_context
                .call(|d| state.pieces.iter().try_for_each(|&piece| grant(d, piece, device)))?;
            state.devices.push(device);
        }
        Ok(())
    }
}

impl Drop for AddressRange {
    fn drop(&mut self) {
        let raw_context = self.raw_context.clone();
        let start = self.start;
        let bytes = self.bytes;
        let pieces = std::mem::take(&mut lock(&self.state).pieces);
        outside_host_function(move || {
            let _bound = raw_context.bind();
            // SAFETY: no work uses the range any more.
            unsafe {
                for (at, bytes, _) in pieces {
                    let _ = raw_context.driver.cuMemUnmap(at, bytes);
                }
                let _ = raw_context.driver.cuMemAddressFree(start, bytes);
            }
        });
    }
}
