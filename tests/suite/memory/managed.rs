//! Managed memory.

use cuda_rt::memory::{Advice, Attachment, Location, ManagedHints};
use cuda_rt::{ErrorKind, Result};

use super::add;
use crate::support::{assert_refused, stream};

#[test]
fn the_host_and_kernels_take_turns_under_every_attachment() -> Result<()> {
    let stream = stream()?;
    let mut shared = stream.context().alloc_managed(2)?;
    for attachment in [Attachment::Stream, Attachment::Host, Attachment::Everyone] {
        // SAFETY: only this stream uses the buffer, and not while the host has it.
        unsafe { stream.attach(&shared, attachment)? };
        shared.write()?[0] += 1;
        if attachment != Attachment::Host {
            add(&stream, 10, &mut shared)?;
        }
    }
    assert_eq!(*shared.read()?, [23, 20]);
    Ok(())
}

#[test]
fn advice_and_prefetches_reach_the_driver_and_keep_the_data() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let gpu = Location::from(stream.context().device());
    let mut shared = context.alloc_managed::<u32>(1 << 14)?;
    shared.write()?.fill(3);
    assert_eq!(context.managed_hints(&shared)?, ManagedHints::default());

    for advice in [
        Advice::ReadMostly(true),
        Advice::PreferredLocation(Some(Location::Host)),
        Advice::AccessedBy(gpu),
    ] {
        context.advise(&shared, advice)?;
    }
    stream.prefetch(&shared, gpu)?;
    stream.synchronize()?;
    let hints = context.managed_hints(&shared)?;
    assert!(hints.read_mostly);
    assert_eq!((hints.preferred_location, hints.last_prefetch), (Some(Location::Host), Some(gpu)));
    assert_eq!(hints.accessed_by, [gpu]);

    for advice in
        [Advice::ReadMostly(false), Advice::PreferredLocation(None), Advice::NotAccessedBy(gpu)]
    {
        context.advise(&shared, advice)?;
    }
    stream.prefetch(&shared, Location::Host)?;
    stream.synchronize()?;
    let mut expected = ManagedHints::default();
    expected.last_prefetch = Some(Location::Host);
    assert_eq!(context.managed_hints(&shared)?, expected);
    assert!(shared.read()?.iter().all(|value| *value == 3));
    Ok(())
}

#[test]
fn hints_for_other_memory_or_a_missing_device_are_refused() -> Result<()> {
    let stream = stream()?;
    let plain = stream.zeros::<u8>(1)?;
    let shared = stream.context().alloc_managed::<u8>(1)?;
    assert_refused(stream.prefetch(&plain, Location::Host), &["not managed"]);
    assert_refused(stream.context().advise(&plain, Advice::ReadMostly(true)), &["not managed"]);
    let error = stream.prefetch(&shared, Location::Device(99)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoDevice);
    Ok(())
}
