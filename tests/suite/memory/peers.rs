//! Memory of other contexts and devices. What needs two GPUs runs on the simulator.

use cuda_rt::Result;
use cuda_rt::memory::{BatchedCopy, MulticastBuffer};
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;

use super::{add, assert_clean, context_on};
use crate::support::{assert_refused, own_context};

#[kernel]
fn broadcast(value: u32, all: DevicePtr<u32>) {
    // The simulator has no `multimem.st`, and spreads a plain store instead.
    "all[threadIdx.x] = value;"
}

fn two_devices() -> Result<(Simulator, [Context; 2])> {
    let simulator = Simulator::builder().devices(2).build().unwrap();
    let contexts = [context_on(&simulator, 0)?, context_on(&simulator, 1)?];
    Ok((simulator, contexts))
}

fn copy_there_and_back(here: &Context, there: &Context) -> Result<()> {
    let near = here.new_stream()?;
    let far = there.new_stream()?;
    let mut mine = near.upload(&[1, 2])?;
    let mut theirs = far.alloc(2)?;
    near.copy(&mine, &mut theirs)?;
    // A copy earns the stream no right to launch on the buffer.
    assert_refused(add(&near, 1, &mut theirs), &["another context", "enable_peer_access"]);
    add(&far, 10, &mut theirs)?;
    near.copy_batch([BatchedCopy::new(&theirs, &mut mine)])?;

    let mut pinned = there.alloc_pinned(2)?;
    near.copy(&theirs, &mut pinned)?;
    add(&near, 100, &mut pinned)?;
    drop((theirs, far));
    assert_eq!((near.download(&mine)?, &*pinned.read()?), (vec![11, 12], &[111, 112][..]));
    Ok(())
}

#[test]
fn copies_cross_contexts_in_order() -> Result<()> {
    copy_there_and_back(&Context::auto()?, &own_context()?)
}

#[test]
fn copies_cross_devices_in_order() -> Result<()> {
    let (simulator, [here, there]) = two_devices()?;
    copy_there_and_back(&here, &there)?;
    drop((here, there));
    assert_clean(&simulator);
    Ok(())
}

#[test]
fn a_device_is_not_its_own_peer_and_needs_no_access_to_itself() -> Result<()> {
    let context = Context::auto()?;
    assert_eq!(context.device().peer_link(context.device())?, None);
    context.enable_peer_access(&context)?;
    context.disable_peer_access(&context)
}

#[test]
fn peer_access_covers_every_kind_of_buffer_one_way_until_it_is_disabled() -> Result<()> {
    let (_simulator, [here, there]) = two_devices()?;
    assert!(here.device().peer_link(there.device())?.is_some());
    let near = here.new_stream()?;
    let far = there.new_stream()?;
    let mut plain = far.alloc(1)?;
    let mut pooled = far.alloc_in(&there.new_memory_pool()?, 1)?;
    let mut growable = there.alloc_growable(1 << 24)?;
    let page = there.page_size()? / 4;
    growable.resize(1)?;

    here.enable_peer_access(&there)?;
    here.enable_peer_access(&there)?;
    for buffer in [&mut *plain, &mut pooled, &mut growable] {
        far.fill(buffer, 1)?;
        add(&near, 10, buffer)?;
        near.capture(|near| add(near, 100, buffer))?.launch(&near)?;
        assert_eq!(far.download(buffer)?, [111]);
    }
    growable.resize(page + 1)?;
    near.fill(&mut growable, 1)?;
    add(&near, 1, &mut growable.slice_mut(page..))?;
    assert_refused(add(&far, 1, &mut near.zeros(1)?), &["another context"]);

    add(&near, 1000, &mut plain)?;
    here.disable_peer_access(&there)?;
    assert_refused(add(&near, 1, &mut plain), &["another context"]);
    assert_eq!(
        (far.download(&plain)?, far.download(&growable.slice(page..))?),
        (vec![1111], vec![2])
    );
    Ok(())
}

#[test]
fn machines_share_nothing() -> Result<()> {
    let here = Context::auto()?;
    let there = Context::simulated()?;
    let stream = here.new_stream()?;
    let strange = there.new_stream()?.zeros::<u8>(1)?;
    assert_refused(stream.copy(&strange, &mut stream.alloc(1)?), &["another machine"]);
    assert_refused(here.enable_peer_access(&there), &["another machine"]);
    assert_eq!(here.device().peer_link(there.device())?, None);
    Ok(())
}

#[test]
fn a_multicast_store_reaches_every_replica_in_order() -> Result<()> {
    let (simulator, contexts) = two_devices()?;
    {
        let streams = [contexts[0].new_stream()?, contexts[1].new_stream()?];
        let mut buffer = MulticastBuffer::<u32>::new(&contexts, 2)?;
        // SAFETY: the buffer has an element for each thread.
        unsafe { broadcast(&streams[1], LaunchConfig::new(1, 2), 7, buffer.multicast_ptr())? };
        add(&streams[0], 1, buffer.replica_mut(0).unwrap())?;
        assert_eq!(streams[0].download(buffer.replica(0).unwrap())?, [8, 8]);
        assert_eq!(streams[1].download(buffer.replica(1).unwrap())?, [7, 7]);
    }
    drop(contexts);
    assert_clean(&simulator);
    Ok(())
}

#[test]
fn multicast_needs_two_devices() -> Result<()> {
    let (_simulator, [one, _]) = two_devices()?;
    assert_refused(MulticastBuffer::<u8>::new(&[], 1), &["at least two"]);
    assert_refused(MulticastBuffer::<u8>::new(&[one.clone(), one], 1), &["two of its contexts"]);
    Ok(())
}
