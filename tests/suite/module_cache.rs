//! One compile for each source and architecture, and one load for each context.

use std::sync::{Arc, Barrier};

use cuda_rt::prelude::*;
use cuda_rt::sim::{Resource, Simulator};
use cuda_rt::{Device, Result};

use crate::support::own_context;

/// Counts its launches in a variable of its module, which tells one load from another.
#[kernel(unsafe(trusted))]
fn count_launches(out: &mut [u32]) {
    r#"
    __device__ unsigned launches = 0;
    __global__ void count_launches(cuda_rt::slice<unsigned> out) { out[0] = atomicAdd(&launches, 1) + 1; }
    "#
}

#[kernel]
fn compiled_by_many(out: &mut [u32]) {
    "out[0] = 1;"
}

fn launch_count(context: &Context) -> Result<u32> {
    let stream = context.new_stream()?;
    let mut out = stream.zeros(1)?;
    count_launches(&stream, LaunchConfig::new(1, 1), &mut out)?;
    Ok(stream.download(&out)?[0])
}

fn on_eight_threads<R: Send>(work: impl Fn() -> Result<R> + Sync) -> Result<Vec<R>> {
    let start = Barrier::new(8);
    let run = || {
        start.wait();
        work()
    };
    std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(run))
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

#[test]
fn threads_that_ask_at_once_share_one_compile() -> Result<()> {
    let images = on_eight_threads(|| compiled_by_many_handle().image("sm_80"))?;
    assert!(images.iter().all(|image| Arc::ptr_eq(image, &images[0])));
    assert!(!Arc::ptr_eq(&compiled_by_many_handle().image("sm_90")?, &images[0]));
    Ok(())
}

#[test]
fn threads_that_launch_at_once_share_one_module() -> Result<()> {
    let context = own_context()?;
    let mut counts = on_eight_threads(|| launch_count(&context))?;
    counts.sort_unstable();
    assert_eq!(counts, [1, 2, 3, 4, 5, 6, 7, 8]);
    Ok(())
}

#[test]
fn each_context_has_its_own_module_even_at_an_old_address() -> Result<()> {
    let lasting = own_context()?;
    for round in 1..=3 {
        assert_eq!(launch_count(&own_context()?)?, 1);
        assert_eq!(launch_count(&lasting)?, round);
    }
    Ok(())
}

#[test]
fn modules_go_with_their_context() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    let context = Device::simulated(&simulator, 0)?.primary_context()?;
    let buffer = context.new_stream()?.zeros::<u8>(1)?;
    launch_count(&context)?;
    drop(context);
    assert_eq!(simulator.live(Resource::Module), 1, "the buffer keeps the context");
    drop(buffer);
    assert_eq!((simulator.live(Resource::Module), simulator.live(Resource::Context)), (0, 0));
    Ok(())
}

#[test]
fn work_on_one_stream_makes_no_event_and_no_wait() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    let stream = Device::simulated(&simulator, 0)?.primary_context()?.new_stream()?;
    let mut out = stream.zeros(1)?;
    for _ in 0..10 {
        count_launches(&stream, LaunchConfig::new(1, 1), &mut out)?;
    }
    drop(out);
    assert_eq!(simulator.calls_to("cuLaunchKernel"), 10);
    assert_eq!(simulator.calls_to("cuEventRecord") + simulator.calls_to("cuStreamWaitEvent"), 0);
    Ok(())
}
