//! What the driver can tell about an address.

use std::ffi::{c_int, c_void};

use cuda_rt_sys::driver::*;

use super::allocation::{Allocation, Origin};
use crate::driver::arguments::{MaybeOut, slice, write_value};
use crate::driver::{Result, State, valid};
use crate::memory::Kind;

/// An attribute's value, which is as wide as its C type.
enum Value {
    Int(c_int),
    Word(u64),
}

impl Value {
    /// # Safety
    /// `into` must be null or valid for writing the attribute's type.
    unsafe fn write(self, into: *mut c_void) -> Result {
        match self {
            // SAFETY: the caller's promise.
            Self::Int(value) => unsafe { write_value(into, value) },
            // SAFETY: the caller's promise.
            Self::Word(value) => unsafe { write_value(into, value) },
        }
    }
}

/// An attribute of `address`, which is in the allocation `found`, or unknown to the driver.
fn attribute(
    which: CUpointer_attribute,
    address: u64,
    found: Option<&(u64, Allocation)>,
) -> Result<Value> {
    let origin = found.map(|(_, allocation)| &allocation.origin);
    let on_host = matches!(origin, Some(Origin::Pinned | Origin::Registered));
    let managed = matches!(origin, Some(Origin::Managed(_)));
    let word = |get: &dyn Fn(u64, &Allocation) -> u64| {
        Value::Word(found.map_or(0, |(base, allocation)| get(*base, allocation)))
    };
    Ok(match which {
        CU_POINTER_ATTRIBUTE_CONTEXT => word(&|_, allocation| allocation.context.0 as u64),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE => Value::Int(match origin {
            None => 0,
            Some(_) if on_host => CU_MEMORYTYPE_HOST as c_int,
            Some(_) => CU_MEMORYTYPE_DEVICE as c_int,
        }),
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => word(&|_, _| address),
        CU_POINTER_ATTRIBUTE_HOST_POINTER => {
            Value::Word(if on_host || managed || found.is_none() { address } else { 0 })
        }
        CU_POINTER_ATTRIBUTE_BUFFER_ID => word(&|_, allocation| allocation.id),
        CU_POINTER_ATTRIBUTE_IS_MANAGED => Value::Int(managed.into()),
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => {
            Value::Int(found.map_or(CU_DEVICE_INVALID, |(_, found)| found.device as c_int))
        }
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => word(&|base, _| base),
        CU_POINTER_ATTRIBUTE_RANGE_SIZE => word(&|_, allocation| allocation.len as u64),
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => word(&|_, allocation| match allocation.origin {
            Origin::Pool(pool) => pool.0 as u64,
            _ => 0,
        }),
        other if (1..=CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE).contains(&other) => {
            return Err(CUDA_ERROR_NOT_SUPPORTED.into());
        }
        _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
    })
}

impl State {
    /// The allocation or module variable that holds `address`, with its base.
    fn describe(&self, address: u64) -> Option<(u64, Allocation)> {
        if let Some((base, allocation)) = self.allocation_at(address) {
            return Some((base, allocation.clone()));
        }
        let region = self.memory.find(address)?;
        let Kind::Variable(name) = &region.extent.kind else { return None };
        let base = region.extent.base;
        let len = region.extent.len;
        let mut modules = self.modules.values();
        let context = modules.find(|module| module.code.global(name) == Some((base, len)))?.context;
        let allocation = Allocation::new(len, region.device, context, Origin::Device);
        Some((base, Allocation { id: base, ..allocation }))
    }

    pub(crate) unsafe fn cuPointerGetAttribute(
        &self,
        data: *mut c_void,
        which: CUpointer_attribute,
        address: CUdeviceptr,
    ) -> Result {
        let found = self.describe(address).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let value = attribute(which, address, Some(&found))?;
        valid(!matches!((which, &value), (CU_POINTER_ATTRIBUTE_HOST_POINTER, Value::Word(0))))?;
        // SAFETY: the caller gives room for the attribute.
        unsafe { value.write(data) }
    }

    pub(crate) unsafe fn cuPointerGetAttributes(
        &self,
        count: u32,
        attributes: *mut CUpointer_attribute,
        data: *mut *mut c_void,
        address: CUdeviceptr,
    ) -> Result {
        let found = self.describe(address);
        let count = count as usize;
        // SAFETY: the caller gives the length of both arrays.
        let (attributes, data) = unsafe { (slice(attributes, count)?, slice(data, count)?) };
        attributes.iter().zip(data).try_for_each(|(&which, &into)| {
            // SAFETY: the caller gives room for each attribute.
            unsafe { attribute(which, address, found.as_ref())?.write(into) }
        })
    }

    pub(crate) fn cuMemGetAddressRange_v2(
        &mut self,
        base: MaybeOut<CUdeviceptr>,
        len: MaybeOut<usize>,
        address: CUdeviceptr,
    ) -> Result {
        self.current()?;
        let (start, allocation) = self.describe(address).ok_or(CUDA_ERROR_NOT_FOUND)?;
        base.set(start)?;
        len.set(allocation.len)
    }
}
