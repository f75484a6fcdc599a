//! Describing addresses.

use cuda_rt::Result;
use cuda_rt::memory::MemoryKind;
use cuda_rt::prelude::*;

use crate::support::stream;

#[test]
fn each_kind_of_memory_is_told_apart_and_its_allocation_found() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let device = stream.zeros::<u32>(100)?;
    let pinned = context.alloc_pinned(100)?;
    let managed = context.alloc_managed(100)?;
    stream.synchronize()?;
    for (slice, kind, host) in [
        (&*device, MemoryKind::Device, None),
        (&pinned, MemoryKind::Pinned, Some(pinned.read()?[7..].as_ptr().addr())),
        (&managed, MemoryKind::Managed, Some(managed.read()?[7..].as_ptr().addr())),
    ] {
        let start = slice.ptr().address();
        let inside = slice.ptr().offset(7);
        let info = context.pointer_info(inside)?.unwrap();
        assert_eq!((info.kind, info.device), (kind, context.device().ordinal()));
        assert_eq!((info.device_address, info.host_address), (Some(inside.address()), host));
        assert_eq!(info.allocation, start..start + 400, "{kind:?}");
        assert_eq!(info.context, host.map(|_| context.as_raw()), "{kind:?}");
    }
    Ok(())
}

#[test]
fn addresses_that_the_driver_does_not_know_have_no_description() -> Result<()> {
    let context = Context::auto()?;
    let local = 0_u32;
    for address in [0, (&raw const local).addr() as u64] {
        assert_eq!(context.pointer_info(DevicePtr::<u32>::from_address(address))?, None);
    }
    Ok(())
}
