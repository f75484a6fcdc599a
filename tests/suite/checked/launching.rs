//! Each way to launch a checked kernel, and what comes after its failure.

use cuda_rt::graph::GraphBuilder;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::texture::{ArrayOptions, Sampling, Surface, Texture};
use cuda_rt::tune::Tuner;
use cuda_rt::{Device, ErrorKind, Result};

use super::{assert_caught, assert_fails, threads};
use crate::support::{Gate, isolated, own_context, stream};

#[kernel(checked)]
fn add(amount: u32, totals: &mut [u32]) {
    "__global__ void add(unsigned amount, unsigned* totals) { totals[threadIdx.x] += amount; }"
}

#[test]
fn each_launch_has_its_own_bounds_however_often_the_stream_has_seen_the_buffer() -> Result<()> {
    let stream = stream()?;
    let mut totals = stream.zeros(3)?;
    for _ in 0..3 {
        add(&stream, threads(3), 1, &mut totals)?;
        stream.synchronize()?;
        add(&stream, threads(3), 10, &mut totals.slice_mut(..2))?;
        assert_caught(stream.synchronize(), &["`add`", "`totals`", "offset 8"]);
    }
    assert_eq!(stream.download(&totals)?, [33, 33, 3]);
    Ok(())
}

#[test]
fn what_a_failed_launch_wrote_is_not_handed_over_as_sound() -> Result<()> {
    let stream = stream()?;
    let mut totals = stream.zeros(1)?;
    add(&stream, threads(2), 1, &mut totals)?;
    assert_caught(stream.context().new_stream()?.download(&totals), &["`add`"]);
    Ok(())
}

#[test]
fn two_kernels_of_one_name_keep_their_reports_apart() -> Result<()> {
    #[kernel(checked)]
    fn add(other: &mut [u32]) {
        "__shared__ volatile unsigned tile[2]; other[0] = 1; tile[threadIdx.x] = 1;"
    }
    let stream = stream()?;
    let mut data = stream.zeros(1)?;
    add(&stream, threads(3), &mut data)?;
    self::add(&stream, threads(2), 1, &mut data)?;
    assert_caught(stream.synchronize(), &["`tile`", "`totals`"]);
    Ok(())
}

#[test]
fn an_unchecked_kernel_shares_a_module_with_checked_ones() -> Result<()> {
    #[kernels(
        source = "__device__ int n; __global__ void step(int* x) { x[threadIdx.x] = ++n; }",
        checked
    )]
    mod mixed {
        pub fn step(x: &mut [i32]);
        #[kernel(name = "step")]
        pub unsafe fn step_unchecked(x: cuda_rt::DevicePtr<i32>);
        pub unsafe fn store(x: &mut [i32]) {
            "x[threadIdx.x] = n;"
        }
    }
    let stream = own_context()?.new_stream()?;
    let mut x = stream.zeros(1)?;
    mixed::step(&stream, threads(1), &mut x)?;
    // SAFETY: it writes one element.
    unsafe { mixed::step_unchecked(&stream, threads(1), &mut x)? };
    assert_eq!(stream.download(&x)?, [2]);
    // SAFETY: a slice checks its indices.
    unsafe { mixed::store(&stream, threads(2), &mut x)? };
    assert_caught(stream.synchronize(), &["index 1"]);
    Ok(())
}

#[test]
fn a_graph_has_the_bounds_of_its_latest_update() -> Result<()> {
    let stream = stream()?;
    let mut totals = stream.zeros(3)?;
    let mut graph =
        stream.capture(|stream| add(stream, threads(3), 1, &mut totals.slice_mut(..2)))?;
    graph.launch(&stream)?;
    assert_caught(stream.synchronize(), &["`add`", "`totals`"]);
    graph.recapture(|stream| add(stream, threads(3), 10, &mut totals))?;
    graph.launch(&stream)?;

    let mut builder = GraphBuilder::new(stream.context())?;
    let node = builder.add(&[], |stream| add(stream, threads(3), 100, &mut totals))?;
    let mut graph = builder.build()?;
    graph.launch(&stream)?;
    stream.synchronize()?;
    graph.update(node, |stream| add(stream, threads(3), 1000, &mut totals.slice_mut(..1)))?;
    graph.launch(&stream)?;
    assert_caught(stream.synchronize(), &["`add`"]);
    assert_eq!(stream.download(&totals)?, [1111, 111, 110]);
    Ok(())
}

/// The second warp waits for the first, which counts for a while and then reads `keys[keys[0]]`.
#[kernel(checked, block = 64)]
fn hand_over(keys: &[u32], out: &mut [u32]) {
    r#"
    __shared__ unsigned ready, steps;
    if (threadIdx.x == 0) ready = steps = 0;
    __syncthreads();
    if (threadIdx.x == 0) {
        while (atomicAdd(&steps, 0) < 10000) {}
        atomicExch(&ready, 1 + keys[keys[0]]);
    } else if (threadIdx.x == 32) {
        while (!atomicAdd(&ready, 0)) atomicAdd(&steps, 1);
        out[0] = atomicAdd(&ready, 0);
    }
    "#
}

#[test]
fn a_wait_gives_up_in_a_failed_launch_and_in_no_later_one() -> Result<()> {
    let stream = stream()?;
    let mut keys = stream.zeros(2)?;
    let mut out = stream.zeros(1)?;
    let graph = stream.capture(|stream| hand_over(stream, threads(64), &keys, &mut out))?;
    for replays in [false, true] {
        for first in [2, 1, 2, 1] {
            stream.upload_into(&[first, 6], &mut keys)?;
            stream.fill(&mut out, 0)?;
            match replays {
                true => graph.launch(&stream)?,
                false => hand_over(&stream, threads(64), &keys, &mut out)?,
            }
            match first {
                2 => assert_caught(stream.download(&out), &["`hand_over`", "`keys`"]),
                _ => assert_eq!(stream.download(&out)?, [7]),
            }
        }
    }
    Ok(())
}

#[test]
fn a_wait_gives_up_even_when_there_is_no_room_for_another_report() -> Result<()> {
    isolated(&[], || {
        let stream = stream()?;
        let keys = stream.upload(&[2, 6])?;
        let mut out = stream.zeros(1)?;
        hand_over_handle().load(stream.context())?;
        let gate = Gate::close(&stream)?;
        for _ in 0..20 {
            hand_over(&stream, threads(64), &keys, &mut out)?;
        }
        gate.open();
        assert_caught(stream.synchronize(), &["`hand_over`"]);
        Ok(())
    })
}

#[test]
fn a_failure_whose_place_is_taken_still_spoils_its_output() -> Result<()> {
    #[kernel(checked)]
    fn poke(out: &mut [u32], at: u32) {
        "out[at] = 1;"
    }
    let stream = stream()?;
    for between in 12..17 {
        let mut outputs = [stream.zeros(1)?, stream.zeros(1)?, stream.zeros(1)?];
        let [first, good, second] = &mut outputs;
        poke(&stream, threads(1), first, 7)?;
        (0..between).try_for_each(|_| poke(&stream, threads(1), good, 0))?;
        poke(&stream, threads(1), second, 8)?;
        assert_caught(stream.download(first), &["element 7"]);
        assert_caught(stream.download(second), &["`poke`"]);
    }
    Ok(())
}

#[test]
fn a_thread_that_leaves_shared_memory_unwritten_ruins_nothing() -> Result<()> {
    #[kernel(checked, block = 32)]
    fn count(keys: &[u32], out: &mut [u32]) {
        r#"
        __shared__ unsigned bin[32], total[16];
        unsigned t = threadIdx.x;
        bin[t] = keys[t] % 16;
        __syncthreads();
        if (t == 0) {
            for (int b = 0; b < 16; b++) total[b] = 0;
            for (int j = 0; j < 32; j++) total[bin[j]]++;
            for (int b = 0; b < 16; b++) out[b] = total[b];
        }
        "#
    }
    let stream = stream()?;
    let keys = stream.upload(&Vec::from_iter(0..32))?;
    let mut out = stream.zeros(16)?;
    count(&stream, threads(32), &keys.slice(..31), &mut out)?;
    assert_caught(stream.synchronize(), &["`count`", "`keys`", "thread (31, 0, 0)"]);
    count(&stream, threads(32), &keys, &mut out)?;
    assert_eq!(stream.download(&out)?, [2; 16]);
    Ok(())
}

#[test]
fn a_thread_that_misses_a_barrier_of_the_grid_hangs_nothing() -> Result<()> {
    #[kernel(checked)]
    fn shift(x: &mut [u32], first: i32) {
        r#"
        #include <cooperative_groups.h>
        int i = first + blockIdx.x * blockDim.x + threadIdx.x;
        unsigned left = x[i - 1];
        cooperative_groups::this_grid().sync();
        x[i] = left;
        "#
    }
    let stream = stream()?;
    let config = LaunchConfig::new(2, 32).cooperative();
    let numbers = Vec::from_iter(0..65);
    shift(&stream, config, &mut stream.upload(&numbers)?, 0)?;
    assert_caught(stream.synchronize(), &["`shift`", "`x`", "block (0, 0, 0), thread (0, 0, 0)"]);

    let mut x = stream.upload(&numbers)?;
    shift(&stream, config, &mut x, 1)?;
    assert_eq!(stream.download(&x)?[1..], numbers[..64]);
    Ok(())
}

#[test]
fn the_simulator_still_finds_races() -> Result<()> {
    #[kernel(checked)]
    fn reverse(out: &mut [u32]) {
        "__shared__ unsigned tile[64]; tile[threadIdx.x] = threadIdx.x; out[threadIdx.x] = tile[63 - threadIdx.x];"
    }
    let simulator = Simulator::builder().build().unwrap();
    let stream = Device::simulated(&simulator, 0)?.primary_context()?.new_stream()?;
    reverse(&stream, threads(64), &mut stream.zeros(64)?)?;
    let error = assert_fails(stream.synchronize(), &["`reverse`", "launching.rs:", "`tile`"]);
    assert_eq!(error.kind(), ErrorKind::Fault, "{error}");
    Ok(())
}

#[test]
fn the_tuner_passes_over_a_candidate_that_leaves_its_arguments() -> Result<()> {
    let tuner = Tuner::new("checked").store_nothing();
    let tuner =
        tuner.candidate("too many", [add_handle()], 3).candidate("right", [add_handle()], 2);
    let stream = stream()?;
    let mut totals = stream.zeros(2)?;
    let mut launch = |stream: &Stream, &count: &u32| add(stream, threads(count), 5, &mut totals);
    let tuning = tuner.retune(&stream, &[2], &mut launch)?;
    assert_caught(tuning.times[0].clone(), &["`totals`"]);
    tuner.run(&stream, &[2], launch)?;
    assert_eq!(stream.download(&totals)?, [5, 5]);
    Ok(())
}

#[test]
fn textures_and_surfaces_are_arguments_too() -> Result<()> {
    #[kernel(checked)]
    fn double(image: Texture<f32, 2>, out: Surface<f32, 2>) {
        "surf2Dwrite(2 * tex2D<float>(image, threadIdx.x, 0), out, 4 * threadIdx.x, 0, cudaBoundaryModeZero);"
    }
    let stream = stream()?;
    let image = stream.upload_array(&[1.0_f32, 2.0], [2, 1])?.texture(Sampling::new())?;
    let mut out = stream.context().alloc_array_with([2, 1], ArrayOptions::new().surface(true))?;
    double(&stream, threads(64), &image, &out.surface()?)?;
    assert_eq!(stream.download_array(&out)?, [2.0, 4.0]);
    Ok(())
}
