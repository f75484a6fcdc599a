//! Memory that one store writes on several devices.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use cuda_rt_sys::driver::*;

use crate::error::{Error, ErrorKind, Result};
use crate::memory::Span;
use crate::memory::alloc::physical::{AddressRange, Protection, round_up};
use crate::memory::buffer::size_of_array;
use crate::order::{Mapping, Reach, Release, Resource};
use crate::raw::{Owned, out};
use crate::{Context, DeviceCopy, DevicePtr, DeviceSlice};

const DOING: &str = "create a multicast buffer";

/// An array with a replica on each of several devices that an NVSwitch joins, and one more address
/// at which PTX's `multimem` instructions store to, or reduce over, all replicas at once.
///
/// The replicas and that address are ordered as one buffer. This has run only on the simulator.
pub struct MulticastBuffer<T> {
    replicas: Vec<Span>,
    all: Span,
    element: PhantomData<T>,
}

impl<T: DeviceCopy> MulticastBuffer<T> {
    /// `len` unspecified elements in each of `contexts`, which are on different devices.
    #[doc(alias("cuMulticastCreate", "cuMulticastAddDevice", "cuMulticastBindMem"))]
    pub fn new(contexts: &[Context], len: usize) -> Result<Self> {
        let first = check_team(contexts)?;
        let mut properties = CUmulticastObjectProp {
            numDevices: contexts.len() as u32,
            size: size_of_array::<T>(len)?.max(1),
            ..Default::default()
        };
        let page = first.call(DOING, |d| {
            let which = CU_MULTICAST_GRANULARITY_MINIMUM;
            // SAFETY: the pointers are valid.
            out(|page| unsafe { d.cuMulticastGetGranularity(page, &properties, which) })
        })?;
        let page = page.max(first.page_size()?);
        let bytes = round_up(properties.size, page)?;
        properties.size = bytes;

        // SAFETY: the pointers are valid. Releasing the object ends its bindings once it is unmapped.
        let object = first.call(DOING, |d| unsafe {
            let create = |d: &Driver, raw| d.cuMulticastCreate(raw, &properties);
            let object = Owned::create(first.raw_context(), create, Driver::cuMemRelease)?;
            contexts
                .iter()
                .try_for_each(|each| d.cuMulticastAddDevice(object.raw, each.device().raw))?;
            Ok(object)
        })?;
        let mut ranges = Vec::new();
        let mut memories = Vec::new();
        for context in contexts {
            let memory = context.create_physical(bytes, &context.physical_properties())?;
            let range = AddressRange::reserve(context, bytes, page)?;
            context.call(DOING, |d| {
                // SAFETY: both handles are alive and that large, and all devices have been added.
                unsafe { d.cuMulticastBindMem(object.raw, 0, memory.raw.raw, 0, bytes, 0)? };
                range.append(&memory.raw, bytes, Protection::ReadWrite)
            })?;
            ranges.push(range);
            memories.push(memory);
        }
        let all = AddressRange::reserve(first, bytes, page)?;
        first.call(DOING, |_| {
            all.append(&object, bytes, Protection::ReadWrite)?;
            contexts.iter().try_for_each(|each| all.open_to(each.device().raw))
        })?;

        let owner = Box::new((all.clone(), object, ranges.clone(), memories));
        let whole = Resource::shared(first.keeper(), Release::Blocking(owner), None);
        let track = |context: &Context, range: &Arc<AddressRange>, reach| {
            let address = range.start;
            let release = Release::Drop(Box::new(()));
            Resource::memory_with(
                context.keeper(),
                address,
                bytes,
                release,
                reach,
                Some(whole.clone()),
            )
            .map(|resource| Span { resource: Some(resource), address, len })
        };
        let replica = |(context, range): (_, &Arc<AddressRange>)| {
            track(context, range, Reach::Mapped(range.clone()))
        };
        Ok(Self {
            replicas: contexts.iter().zip(&ranges).map(replica).collect::<Result<_>>()?,
            all: track(first, &all, Reach::Everywhere)?,
            element: PhantomData,
        })
    }
}

/// The first of `contexts`, if they can share a multicast object.
fn check_team(contexts: &[Context]) -> Result<&Context> {
    let refuse = |kind, reason: &str| Err(Error::new(kind, format!("could not {DOING}: {reason}")));
    let invalid = |reason: &str| refuse(ErrorKind::InvalidInput, reason);
    let [first, _, ..] = contexts else { return invalid("it needs at least two contexts") };
    for (position, context) in contexts.iter().enumerate() {
        let device = context.device();
        if !Arc::ptr_eq(context.platform(), first.platform()) {
            return invalid("its contexts must be on one machine");
        }
        if contexts[..position].iter().any(|earlier| earlier.device() == device) {
            return invalid(&format!("two of its contexts are on GPU {}", device.ordinal()));
        }
        // Drivers before CUDA 12.1 do not know the attribute.
        if context.platform().version < 12010
            || device.unsigned_attribute(CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED)? == 0
        {
            let reason = format!(
                "GPU {} has no multicast, which needs an NVSwitch and a driver for CUDA 12.1",
                device.ordinal()
            );
            return refuse(ErrorKind::Unsupported, &reason);
        }
    }
    Ok(first)
}

impl<T> MulticastBuffer<T> {
    /// The address of all replicas, for the `multimem` instructions of any of the contexts' kernels.
    pub fn multicast_ptr(&self) -> DevicePtr<T> {
        DevicePtr::from_address(self.all.address)
    }

    /// The replica in the context at `position` of those given, if there is one.
    pub fn replica(&self, position: usize) -> Option<&DeviceSlice<T>> {
        self.replicas.get(position).map(Span::as_slice)
    }

    /// Like [`MulticastBuffer::replica`], for writing that replica alone.
    pub fn replica_mut(&mut self, position: usize) -> Option<&mut DeviceSlice<T>> {
        self.replicas.get_mut(position).map(Span::as_mut_slice)
    }
}

impl<T> fmt::Debug for MulticastBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on {} devices", self.all.as_slice::<T>(), self.replicas.len())
    }
}
