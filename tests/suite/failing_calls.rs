//! Each driver call fails in turn, in programs that use the whole runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use cuda_rt::compile::KernelSource;
use cuda_rt::graph::GraphBuilder;
use cuda_rt::interop::Ownership;
use cuda_rt::memory::{BatchedCopy, MulticastBuffer};
use cuda_rt::prelude::*;
use cuda_rt::sys::CUDA_ERROR_UNKNOWN;
use cuda_rt::texture::{ArrayOptions, Sampling};
use cuda_rt::tune::Tuner;
use cuda_rt::{Device, Result};

use crate::sweep::{context, fail_each_call, machine};

#[kernel(unsafe(trusted))]
fn add(data: &mut [u32], amount: u32) {
    "data[threadIdx.x] += amount;"
}

fn add_to(stream: &Stream, data: &mut DeviceSlice<u32>, amount: u32) -> Result<()> {
    add(stream, LaunchConfig::new(1, data.len()), data, amount)
}

#[test]
fn while_opening_contexts_and_loading_kernels() {
    fail_each_call(
        |simulator| Ok(simulator.clone()),
        |simulator| {
            let stream = Device::simulated(simulator, 0)?.new_context()?.new_stream()?;
            let mut data = stream.zeros(1)?;
            add_to(&stream, &mut data, 3)?;
            assert_eq!(stream.download(&data)?, [3]);
            Ok(())
        },
    );
}

#[test]
fn while_streams_share_buffers() {
    fail_each_call(context, |context| {
        let first = context.new_stream()?;
        let second = context.new_stream()?;
        let mut data = first.upload(&[1, 2])?;
        let mut left = first.alloc(2)?;
        let mut right = second.alloc(2)?;
        add_to(&second, &mut data, 10)?;
        first.copy(&data, &mut left)?;
        second.copy_batch([BatchedCopy::new(&data, &mut right)])?;
        drop((data, second));
        let start = first.record_timed()?;
        let image = first.upload_pitched(&[1_u8, 2, 3, 4], [2, 2])?;
        first.record_timed()?.elapsed_since(&start)?;
        assert_eq!([first.download(&left)?, first.download(&right)?], [[11, 12]; 2]);
        assert_eq!(first.download_pitched(&image)?, [1, 2, 3, 4]);
        context.synchronize()
    });
}

#[test]
fn while_a_transfer_in_chunks_borrows_host_memory() {
    fail_each_call(context, |context| {
        let stream = context.new_stream()?;
        let sent = vec![7_u8; 300 << 10];
        assert!(stream.download(&*stream.upload(&sent)?)? == sent);
        Ok(())
    });
}

#[test]
fn while_the_host_shares_memory() {
    fail_each_call(context, |context| {
        let stream = context.new_stream()?;
        let mut pinned = context.alloc_pinned(1)?;
        let mut managed = context.alloc_managed(1)?;
        let mut registered = context.register(vec![0])?;
        pinned.write()?[0] = 5;
        stream.copy(&pinned, &mut managed)?;
        stream.prefetch(&managed, context.device())?;
        add_to(&stream, &mut managed, 1)?;
        stream.copy(&managed, &mut registered)?;
        stream.copy(&managed, &mut pinned)?;
        assert_eq!(*managed.read()?, [6]);
        assert_eq!(registered.unregister()?, [6]);
        stream.fill(&mut pinned, 0)
    });
}

#[test]
fn while_memory_is_pooled_mapped_and_adopted() {
    fail_each_call(context, |context| {
        let stream = context.new_stream()?;
        let mut pooled = stream.alloc_in(&context.new_memory_pool()?, 1)?;
        let mut growing = context.alloc_growable(1)?;
        growing.resize(1)?;
        stream.fill(&mut growing, 4)?;
        stream.copy(&growing, &mut pooled)?;
        let (mut shared, _) = context.alloc_ipc::<u32>(1)?;
        // SAFETY: the memory is this crate's own, which the adoption keeps.
        let adopted = unsafe { stream.adopt_memory(shared.ptr(), 1, Ownership::Borrowed)? };
        stream.copy(&pooled, &mut shared)?;
        assert_eq!(context.new_stream()?.download(&adopted)?, [4]);
        Ok(())
    });
}

#[test]
fn while_devices_share_memory() {
    fail_each_call(
        |simulator| Ok([context(simulator)?, Device::simulated(simulator, 1)?.primary_context()?]),
        |contexts| {
            let here = contexts[0].new_stream()?;
            let there = contexts[1].new_stream()?;
            let mut data = here.zeros(1)?;
            let mut copy = there.alloc(1)?;
            contexts[1].enable_peer_access(&contexts[0])?;
            there.fill(&mut data, 8_u32)?;
            here.copy(&data, &mut copy)?;
            contexts[1].disable_peer_access(&contexts[0])?;
            assert_eq!(there.download(&copy)?, [8]);
            there.fill(MulticastBuffer::new(contexts, 1)?.replica_mut(1).unwrap(), 1_u32)
        },
    );
}

#[test]
fn while_graphs_are_captured_and_updated() {
    fail_each_call(context, |context| {
        let stream = context.new_stream()?;
        let mut data = stream.zeros(1)?;
        let mut work = |stream: &Stream, amount| {
            add_to(&stream.fork()?, &mut data, amount)?;
            add_to(stream, &mut data, amount)
        };
        let mut graph = stream.capture(|stream| work(stream, 1))?;
        graph.launch(&stream)?;
        graph.recapture(|stream| work(stream, 10))?;
        graph.launch(&stream)?;
        drop(graph);
        assert_eq!(stream.download(&data)?, [22]);
        Ok(())
    });
}

#[test]
fn while_blocks_are_cached() {
    fail_each_call(context, |context| {
        context.set_block_cache(true);
        let stream = context.new_stream()?;
        let mut data = stream.zeros(1)?;
        for _ in 0..3 {
            data = data.try_clone(&stream)?;
            add_to(&stream, &mut data, 1)?;
        }
        assert_eq!(stream.download(&data)?, [3]);
        Ok(())
    });
}

#[test]
fn while_a_capture_reuses_memory() {
    fail_each_call(context, |context| {
        let stream = context.new_stream()?;
        let mut kept = None;
        let graph = stream.capture(|stream| {
            drop(stream.zeros::<u32>(1)?);
            add_to(stream, kept.insert(stream.alloc(1)?), 1)
        })?;
        let mut kept = kept.unwrap();
        stream.fill(&mut kept, 5)?;
        graph.launch(&stream)?;
        assert_eq!(stream.download(&kept)?, [6]);
        Ok(())
    });
}

#[test]
fn while_graphs_are_built_from_nodes() {
    fail_each_call(context, |context| {
        let stream = context.new_stream()?;
        let mut data = stream.zeros::<u32>(1)?;
        let mut builder = GraphBuilder::new(context)?;
        let node = builder.add(&[], |stream| stream.fill(&mut data, 1))?;
        let mut graph = builder.build()?;
        graph.update(node, |stream| stream.fill(&mut data, 2))?;
        graph.launch(&stream)?;
        assert_eq!(stream.download(&data)?, [2]);
        Ok(())
    });
}

#[test]
fn while_closures_and_futures_wait() {
    fail_each_call(context, |context| {
        let stream = context.new_stream()?;
        let runs = Arc::new(AtomicU32::new(0));
        let count = || {
            let runs = runs.clone();
            move || _ = runs.fetch_add(1, Ordering::Relaxed)
        };
        stream.run_on_host(count())?;
        stream.capture(|stream| stream.run_on_host_repeatable(count()))?.launch(&stream)?;
        let download = stream.download_async(&*stream.zeros::<u8>(2)?);
        pollster::block_on(stream.record()?.reached())?;
        assert_eq!((runs.load(Ordering::Relaxed), pollster::block_on(download)?), (2, vec![0; 2]));
        Ok(())
    });
}

#[test]
fn while_a_kernel_is_made_at_run_time() {
    const SOURCE: &str = "__device__ int value; __global__ void get(int* out) { *out = value; }";
    fail_each_call(context, |context| {
        let stream = context.new_stream()?;
        let source = KernelSource::new(SOURCE);
        let kernel = source.kernel::<(DevicePtr<i32>,)>("get")?;
        let mut out = stream.alloc(1)?;
        kernel.variable::<i32>("value").write(&stream, &9)?;
        // SAFETY: the buffer has the one element that the kernel writes.
        unsafe { kernel.launch(&stream, LaunchConfig::new(1, 1), (&mut out,))? };
        drop(kernel);
        assert_eq!(stream.download(&out)?, [9]);
        Ok(())
    });
}

#[test]
fn while_arrays_are_sampled() {
    fail_each_call(context, |context| {
        let stream = context.new_stream()?;
        let source = stream.upload_array(&[1.0_f32, 2.0], [2])?;
        let mut target = context.alloc_array_with([2], ArrayOptions::new().surface(true))?;
        let _objects = (source.texture::<f32>(Sampling::new())?, target.surface()?);
        context.linear_texture::<f32, f32>(&*stream.zeros(1)?)?;
        stream.copy_between_arrays(&source, [0], &mut target, [0], [2])?;
        assert_eq!(stream.download_array(&target)?, [1.0, 2.0]);
        Ok(())
    });
}

#[test]
fn while_a_tuner_times_a_candidate() -> Result<()> {
    let mut failed = Vec::new();
    // These calls reach into the second timed run, and the later runs repeat it.
    for nth in 1..120 {
        let simulator = machine();
        let stream = context(&simulator)?.new_stream()?;
        let mut data = stream.zeros(1)?;
        let tuner = Tuner::new("add").candidate("one", [add_handle()], 1).store_nothing();
        simulator.fail_call(nth, CUDA_ERROR_UNKNOWN);
        let outcome = tuner.run(&stream, &[], |stream, amount| add_to(stream, &mut data, *amount));
        assert_eq!(stream.download(&data)?, [u32::from(outcome.is_ok())], "call {nth}");
        failed.extend(simulator.failures().iter().map(|failure| failure.function));
    }
    assert!(failed.contains(&"cuGraphLaunch") && failed.contains(&"cuEventElapsedTime"));
    Ok(())
}
