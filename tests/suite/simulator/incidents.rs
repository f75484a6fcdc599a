//! A bad index is the only error, however closely the simulator looks at what follows it.

use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

use super::{on, settings};

#[kernel(checked, block = 32)]
fn reverse(input: &[f32], output: &mut [f32]) {
    "__shared__ float tile[32];
     tile[threadIdx.x] = input[threadIdx.x];
     __syncthreads();
     output[threadIdx.x] = 2 * tile[31 - threadIdx.x];"
}

#[kernel(unsafe(trusted), block = 32)]
fn double(input: &[f32], output: &mut [f32]) {
    "output[threadIdx.x] = 2 * input[threadIdx.x];"
}

fn warp() -> LaunchConfig {
    LaunchConfig::new(1, 32)
}

#[track_caller]
fn assert_bad_index<T>(result: Result<T>) {
    let error = result.err().expect("an error");
    assert!(error.kind() == ErrorKind::BadIndex && error.context_is_usable(), "{error}");
}

#[test]
fn other_threads_may_use_what_a_failed_one_left_unwritten() -> Result<()> {
    for settings in [settings().strict(true), settings().stop_at_nan(true)] {
        let stream = on(&settings.build().unwrap())?;
        let input = stream.upload(&[1.0; 32])?;
        let mut output = stream.alloc(32)?;
        reverse(&stream, warp(), &input.slice(..20), &mut output)?;
        assert_bad_index(stream.download(&output));

        reverse(&stream, warp(), &input, &mut output)?;
        assert_eq!(stream.download(&output)?, [2.0; 32]);
    }
    Ok(())
}

#[test]
fn a_missed_barrier_of_the_grid_is_no_race() -> Result<()> {
    #[kernel(checked)]
    fn shift(x: &mut [u32]) {
        "#include <cooperative_groups.h>
         int i = blockIdx.x * blockDim.x + threadIdx.x;
         unsigned left = x[i - 1];
         cooperative_groups::this_grid().sync();
         x[i] = left;"
    }
    let stream = on(&settings().strict(true).build().unwrap())?;
    shift(&stream, LaunchConfig::new(2, 32).cooperative(), &mut stream.zeros(64)?)?;
    assert_bad_index(stream.synchronize());
    Ok(())
}

#[test]
fn later_launches_of_a_stream_or_a_graph_may_use_a_failed_ones_outputs() -> Result<()> {
    let stream = on(&settings().strict(true).build().unwrap())?;
    let input = stream.upload(&[1.0; 20])?;
    let mut output = stream.alloc(32)?;
    let mut issue = |stream: &Stream| {
        let mut first = stream.alloc(32)?;
        let mut second = stream.alloc(32)?;
        reverse(stream, warp(), &input, &mut first)?;
        double(stream, warp(), &first.slice(..30), &mut second)?;
        double(stream, warp(), &second, &mut output)
    };
    issue(&stream)?;
    assert_bad_index(stream.synchronize());
    stream.capture(issue)?.launch(&stream)?;
    assert_bad_index(stream.download(&output));
    Ok(())
}

#[test]
fn an_output_behind_a_bare_pointer_is_excused_too() -> Result<()> {
    #[kernel]
    fn copy(input: &[f32], output: DevicePtr<f32>) {
        "output[threadIdx.x] = input[threadIdx.x];"
    }
    let stream = on(&settings().strict(true).build().unwrap())?;
    let output = stream.alloc::<f32>(32)?;
    // SAFETY: it writes an element for each thread.
    unsafe { copy(&stream, warp(), &stream.zeros(20)?, output.ptr())? };
    assert_bad_index(stream.download(&output));
    Ok(())
}

#[test]
fn memory_that_a_failed_launch_could_not_write_is_still_unwritten() -> Result<()> {
    let stream = on(&settings().strict(true).build().unwrap())?;
    let mut both = stream.alloc(64)?;
    reverse(&stream, warp(), &stream.zeros(20)?, &mut both.slice_mut(..32))?;
    assert_bad_index(stream.synchronize());

    reverse(&stream, warp(), &both.slice(32..), &mut stream.alloc(32)?)?;
    let error = stream.synchronize().unwrap_err();
    assert!(error.to_string().contains("read of unwritten memory"), "{error}");
    Ok(())
}

#[test]
fn a_report_is_not_in_the_profile_as_the_kernels_traffic() -> Result<()> {
    let simulator = settings().profile(true).build().unwrap();
    let stream = on(&simulator)?;
    reverse(&stream, warp(), &stream.zeros(0)?, &mut stream.zeros(32)?)?;
    assert_bad_index(stream.synchronize());
    let total = simulator.profile().kernel("reverse").unwrap().total();
    assert_eq!((total.atomics, total.global_sectors), (0, 0));
    Ok(())
}
