//! Asking the driver what an address refers to.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;

use cuda_rt_sys::driver::*;

use crate::error::Result;
use crate::{Context, DeviceConstPtr};

/// Where memory lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// On a device.
    Device,
    /// On the host, allocated pinned or registered.
    Pinned,
    /// Wherever it was last used.
    Managed,
}

/// What the driver knows about an address. See [`Context::pointer_info`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PointerInfo {
    /// Where the memory lives.
    pub kind: MemoryKind,
    /// The ordinal of the device on which it was allocated or registered.
    pub device: usize,
    /// The context that it belongs to. Memory from a pool or a reserved range has none.
    pub context: Option<CUcontext>,
    /// The address at which this context's kernels see it, if they do.
    pub device_address: Option<u64>,
    /// The address at which the host sees it, if it does.
    pub host_address: Option<usize>,
    /// The allocation, or reserved range, around it.
    pub allocation: Range<u64>,
}

impl Context {
    /// Describes the memory at `pointer`, whichever library allocated it. `None` if the driver does
    /// not know the address.
    ///
    /// ```
    /// # use cuda_rt::memory::MemoryKind;
    /// # use cuda_rt::prelude::*;
    /// # let context = Context::auto()?;
    /// let buffer = context.alloc_pinned::<u32>(100)?;
    /// let info = context.pointer_info(buffer.ptr().offset(10))?.unwrap();
    /// assert_eq!((info.kind, info.allocation.start), (MemoryKind::Pinned, buffer.ptr().address()));
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    #[doc(alias("cuPointerGetAttribute", "cuMemGetAddressRange"))]
    pub fn pointer_info<T>(
        &self,
        pointer: impl Into<DeviceConstPtr<T>>,
    ) -> Result<Option<PointerInfo>> {
        let address = pointer.into().address();
        let mut memory_type = 0_u32;
        let mut managed = 0_u32;
        let mut device = 0_i32;
        let mut context = CUcontext::default();
        let mut host = std::ptr::null_mut::<c_void>();
        let mut device_address = 0_u64;
        let mut start = 0_u64;
        let mut size = 0_usize;
        let wanted: [(_, *mut c_void); 8] = [
            (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (&raw mut memory_type).cast()),
            (CU_POINTER_ATTRIBUTE_IS_MANAGED, (&raw mut managed).cast()),
            (CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (&raw mut device).cast()),
            (CU_POINTER_ATTRIBUTE_CONTEXT, (&raw mut context).cast()),
            (CU_POINTER_ATTRIBUTE_HOST_POINTER, (&raw mut host).cast()),
            (CU_POINTER_ATTRIBUTE_DEVICE_POINTER, (&raw mut device_address).cast()),
            (CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, (&raw mut start).cast()),
            (CU_POINTER_ATTRIBUTE_RANGE_SIZE, (&raw mut size).cast()),
        ];
        let mut names = wanted.map(|each| each.0);
        let mut places = wanted.map(|each| each.1);
        // SAFETY: each place has its attribute's type. An unknown address leaves default values.
        self.call(format_args!("describe the address {address:#x}"), |d| unsafe {
            let count = names.len() as u32;
            d.cuPointerGetAttributes(count, names.as_mut_ptr(), places.as_mut_ptr(), address)
        })?;
        let kind = match memory_type {
            _ if managed != 0 => MemoryKind::Managed,
            CU_MEMORYTYPE_HOST => MemoryKind::Pinned,
            CU_MEMORYTYPE_DEVICE => MemoryKind::Device,
            _ => return Ok(None),
        };
        Ok(Some(PointerInfo {
            kind,
            device: device.unsigned_abs() as usize,
            context: (!context.is_null()).then_some(context),
            device_address: (device_address != 0).then_some(device_address),
            host_address: NonNull::new(host).map(|host| host.addr().get()),
            allocation: start..start + size as u64,
        }))
    }
}
