//! Buffers that are allocated inside a capture.

use cuda_rt::Result;
use cuda_rt::graph::{GraphBuilder, Scratch};
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;

use super::{add, assert_clean, context_on};
use crate::support::{Gate, assert_refused, own_context, stream};

const MIB: usize = 1 << 20;

#[kernel(checked)]
fn layer(x: &[u32], y: &mut [u32]) {
    "y[threadIdx.x] = x[threadIdx.x] + 1;"
}

/// Gives `output` the first element of `input` plus 32, by way of 32 temporaries of `bytes`.
fn forward(
    stream: &Stream,
    bytes: usize,
    input: &DeviceSlice<u32>,
    output: &mut DeviceSlice<u32>,
) -> Result<()> {
    let mut x = stream.alloc(bytes / 4)?;
    layer(stream, LaunchConfig::new(1, 1), input, &mut x)?;
    for _ in 1..32 {
        let mut y = stream.alloc(bytes / 4)?;
        layer(stream, LaunchConfig::new(1, 1), &x, &mut y)?;
        x = y;
    }
    stream.copy(&x.slice(..1), output)
}

/// The most that the context's buffers have held since the last call, in whole MiB.
fn peak(stream: &Stream) -> Result<usize> {
    stream.context().synchronize()?;
    let pool = stream.context().memory_pool()?;
    let peak = pool.usage()?.peak_used / MIB;
    pool.reset_peaks().map(|()| peak)
}

/// Fills a temporary of `len` elements with 99, drops it, and gives its address.
fn scribble(stream: &Stream, len: usize) -> Result<DevicePtr<u32>> {
    let mut temporary = stream.alloc(len)?;
    stream.fill(&mut temporary, 99).map(|()| temporary.ptr())
}

#[test]
fn a_graph_takes_no_more_of_the_pool_than_the_same_calls_do() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let mut input = stream.upload(&[1])?;
    let mut output = stream.alloc(1)?;
    forward(&stream, MIB, &input, &mut output)?;
    assert_eq!(peak(&stream)?, 2);
    let graph = stream.capture(|stream| forward(stream, MIB, &input, &mut output))?;
    for value in [100, 200] {
        stream.fill(&mut input, value)?;
        graph.launch(&stream)?;
        assert_eq!(stream.download(&output)?, [value + 32]);
    }
    assert_eq!(peak(&stream)?, 2);
    drop(graph);
    peak(&stream)?;
    assert_eq!(peak(&stream)?, 0);
    Ok(())
}

#[test]
fn graphs_in_one_scratch_share_their_part_of_the_pool_and_take_turns() -> Result<()> {
    let context = own_context()?;
    let stream = context.new_stream()?;
    let scratch = Scratch::new(&context);
    let mut models = Vec::new();
    for n in 0..8 {
        let input = stream.upload(&[100 * n])?;
        let mut output = stream.alloc(1)?;
        let bytes = MIB - 4096 * n as usize;
        let graph = stream.capture_in(&scratch, |it| forward(it, bytes, &input, &mut output))?;
        models.push((graph, context.new_stream()?, input, output));
    }
    assert_eq!((peak(&stream)?, scratch.bytes()), (2, 2 * MIB));

    let (graph, _, input, output) = &mut models[3];
    graph.recapture(|it| forward(it, MIB, input, output))?;
    let gate = Gate::close(&models[0].1)?;
    models.iter().try_for_each(|(graph, stream, ..)| graph.launch(stream))?;
    assert!(gate.holds(&models[7].1)?);
    gate.open();
    for (n, (.., output)) in (0..).zip(&models) {
        assert_eq!(stream.download(output)?, [100 * n + 32]);
    }
    assert_eq!(peak(&stream)?, 2);
    drop(models);
    assert_eq!(scratch.bytes(), 0);
    Ok(())
}

#[test]
fn only_a_buffer_from_a_named_pool_may_outlive_a_capture_in_a_scratch() -> Result<()> {
    let stream = stream()?;
    let scratch = Scratch::new(stream.context());
    let mut escaped = None;
    let captured =
        stream.capture_in(&scratch, |it| it.zeros::<u32>(5).map(|it| escaped = Some(it)));
    assert_refused(captured, &["20 bytes", "still held", "before the capture"]);
    assert_refused(stream.download(&escaped.unwrap()), &["outlived the capture"]);
    let strange = Scratch::new(&own_context()?);
    assert_refused(stream.capture_in(&strange, |_| Ok(())), &["another context"]);

    let pool = stream.context().memory_pool()?;
    let mut own = None;
    let graph = stream.capture_in(&scratch, |it| {
        scribble(it, 5)?;
        it.fill(own.insert(it.alloc_in(&pool, 5)?), 1_u32)?;
        scribble(it, 5).map(drop)
    })?;
    graph.launch(&stream)?;
    assert_eq!(stream.download(&own.unwrap())?, [1; 5]);
    Ok(())
}

/// Two counters take a temporary's memory in turn. They outlive the capture, and replays add to them.
fn counters_keep_their_contents(stream: &Stream) -> Result<()> {
    let mut counters = Vec::new();
    let mut count = |main: &Stream| {
        let side = main.fork()?;
        for (stream, len) in [(main, 4), (&side, 400)] {
            let address = scribble(stream, len)?;
            let mut counter = stream.alloc(len)?.into_slice(..2);
            assert_eq!(counter.ptr(), address);
            add(&main.fork()?, 1, &mut counter)?;
            counters.push(counter);
        }
        Ok(())
    };
    let mut graph = stream.capture(&mut count)?;
    graph.recapture(&mut count)?;
    let mut builder = GraphBuilder::new(stream.context())?;
    builder.add(&[], count)?;
    let built = builder.build()?;
    counters.iter_mut().try_for_each(|counter| stream.upload_into(&[10, 20], counter))?;
    (0..3).try_for_each(|_| graph.launch(stream).and(built.launch(stream)))?;
    let found = counters.iter().map(|it| stream.download(it)).collect::<Result<Vec<_>>>()?;
    assert_eq!(found, [[10, 20], [10, 20], [13, 23], [13, 23], [13, 23], [13, 23]]);
    Ok(())
}

#[test]
fn a_buffer_that_outlives_its_capture_keeps_its_contents_between_replays() -> Result<()> {
    counters_keep_their_contents(&stream()?)?;
    for (seed, version) in [(1, 12000), (2, 13000), (3, 13000)] {
        let simulator = Simulator::builder().seed(seed).driver_version(version).build().unwrap();
        counters_keep_their_contents(&context_on(&simulator, 0)?.new_stream()?)?;
        assert_eq!(simulator.leaks(), []);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0"]
fn such_a_buffer_keeps_its_contents_among_launches_that_overlap() -> Result<()> {
    #[kernel]
    fn count(value: &mut [u32]) {
        r#"asm volatile("griddepcontrol.wait;" ::: "memory"); value[0] += 1;"#
    }
    // SAFETY: the kernel waits before it touches memory.
    let launch = |stream: &Stream, value: &mut DeviceSlice<u32>| unsafe {
        count(stream, LaunchConfig::new(1, 1).overlap_previous(), value)
    };
    let stream = stream()?;
    let mut counter = None;
    let graph = stream.capture(|stream| {
        let mut temporary = stream.zeros(1)?;
        (0..2).try_for_each(|_| launch(stream, &mut temporary))?;
        drop(temporary);
        launch(stream, counter.insert(stream.alloc(1)?))
    })?;
    let mut counter = counter.unwrap();
    stream.fill(&mut counter, 10)?;
    (0..2).try_for_each(|_| graph.launch(&stream))?;
    assert_eq!(stream.download(&counter)?, [12]);
    Ok(())
}

#[test]
fn a_dropped_buffer_that_a_running_stream_filled_keeps_its_contents() -> Result<()> {
    let stream = stream()?;
    let mut total = stream.zeros::<u32>(2)?;
    let graph = stream.capture(|captured| {
        scribble(captured, 2)?;
        let mut constants = captured.alloc(2)?;
        let loader = stream.context().new_stream()?;
        loader.upload_into(&[5, 6], &mut constants)?;
        drop(loader);
        stream.context().synchronize()?;
        layer(captured, LaunchConfig::new(1, 2), &constants, &mut total)?;
        drop(constants);
        scribble(captured, 2).map(drop)
    })?;
    (0..2).try_for_each(|_| graph.launch(&stream))?;
    assert_eq!(stream.download(&total)?, [6, 7]);
    Ok(())
}

#[test]
fn a_branch_takes_only_memory_whose_work_it_already_follows() -> Result<()> {
    let stream = stream()?;
    _ = stream.capture(|main| {
        let side = main.fork()?;
        let on_main = scribble(main, 100)?;
        let on_side = scribble(&side, 100)?;
        assert_ne!(on_side, on_main);
        let later = main.fork()?;
        assert_eq!([scribble(&later, 50)?, scribble(&side, 100)?], [on_main, on_side]);
        for len in [49, 101] {
            assert_ne!(scribble(&later, len)?, on_main, "it does not suit {len} elements");
        }
        Ok(())
    })?;
    Ok(())
}

/// Random branches allocate, compute and drop, and some buffers are left at the end.
#[test]
fn random_captures_compute_what_the_host_does() -> Result<()> {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let simulator = Simulator::builder().seed(seed).build().unwrap();
        let stream = context_on(&simulator, 0)?.new_stream()?;
        // Each buffer has the value that it will have, or `None` and what a replay adds to it.
        let mut live: Vec<(DeviceBuffer<u32>, Option<u32>, u32)> = Vec::new();
        let graph = stream.capture(|main| {
            let mut branches = vec![main.clone()];
            for step in 0..60 {
                let branch = random.choice(&branches).unwrap().clone();
                let at = random.usize(..live.len().max(1));
                match random.u8(..10) {
                    0 if branches.len() < 4 => branches.push(branch.fork()?),
                    1 => branch.wait(&random.choice(&branches).unwrap().record()?)?,
                    2..5 if !live.is_empty() => drop(live.swap_remove(at)),
                    5..7 if !live.is_empty() => {
                        add(&branch, step, &mut live[at].0)?;
                        live[at].2 += step;
                    }
                    7 => live.push((branch.alloc(random.usize(1..4))?, None, 0)),
                    _ => {
                        let mut buffer = branch.alloc(random.usize(1..4))?;
                        branch.fill(&mut buffer, step)?;
                        live.push((buffer, Some(step), 0));
                    }
                }
            }
            Ok(())
        })?;
        live.iter_mut().try_for_each(|(buffer, ..)| stream.fill(buffer, 1000))?;
        (0..2).try_for_each(|_| graph.launch(&stream))?;
        for (buffer, filled, added) in live {
            let expected = filled.map_or(1000 + 2 * added, |value| value + added);
            assert_eq!(stream.download(&buffer)?, vec![expected; buffer.len()], "seed {seed}");
        }
        drop((graph, stream));
        assert_clean(&simulator);
    }
    Ok(())
}
