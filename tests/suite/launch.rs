//! Launch shapes, and the pointers that a launch accepts.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use crate::support::{assert_refused, own_context, stream};

#[kernel(unsafe(trusted))]
fn report_shape(out: &mut [u32]) {
    r#"
    unsigned shared_bytes;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes));
    unsigned shape[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z, shared_bytes};
    if (threadIdx.x + threadIdx.y + threadIdx.z + blockIdx.x + blockIdx.y + blockIdx.z == 0)
        for (int i = 0; i < 7; ++i) out[i] = shape[i];
    "#
}

#[kernel(unsafe(trusted), block = 96, shared_bytes = 384)]
fn reverse_each_block(data: &mut [u32]) {
    r#"
    extern __shared__ unsigned tile[];
    size_t i = blockIdx.x * size_t(96) + threadIdx.x;
    tile[threadIdx.x] = data[i];
    __syncthreads();
    data[i] = tile[95 - threadIdx.x];
    "#
}

/// Passes a value through the last word of dynamic shared memory, beside 40 KiB of static.
#[kernel]
fn through_shared(words: u32, out: &mut [u32]) {
    r#"
    __shared__ volatile unsigned fixed[10240];
    extern __shared__ volatile unsigned dynamic[];
    fixed[words % 10240] = words;
    dynamic[words - 1] = fixed[words % 10240];
    out[0] = dynamic[words - 1];
    "#
}

#[kernel]
fn count_between(begin: DeviceConstPtr<u32>, end: DeviceConstPtr<u32>, out: &mut [i64]) {
    "out[0] = end - begin;"
}

fn shape_of(config: LaunchConfig) -> Result<Vec<u32>> {
    let stream = stream()?;
    let mut out = stream.zeros(7)?;
    report_shape(&stream, config, &mut out)?;
    stream.download(&out)
}

fn distance(stream: &Stream, begin: DevicePtr<u32>, end: DevicePtr<u32>) -> Result<i64> {
    let mut out = stream.zeros(1)?;
    // SAFETY: the kernel follows neither pointer.
    unsafe { count_between(stream, LaunchConfig::new(1, 1), begin, end, &mut out)? };
    Ok(stream.download(&out)?[0])
}

#[test]
fn shapes_reach_the_kernel() -> Result<()> {
    assert_eq!(shape_of(LaunchConfig::new((2, 3, 4), [5_u32, 6]))?, [2, 3, 4, 5, 6, 1, 0]);
    assert_eq!(shape_of(LaunchConfig::linear(513).shared_bytes(12))?, [3, 1, 1, 256, 1, 1, 12]);
    assert_eq!(shape_of(LaunchConfig::cover((33, 16, 1), (16, 8, 2)))?, [3, 2, 1, 16, 8, 2, 0]);
    Ok(())
}

#[test]
fn an_empty_grid_does_nothing() -> Result<()> {
    for config in [LaunchConfig::new((4, 0), 32), LaunchConfig::linear(0)] {
        assert_eq!(shape_of(config)?, [0; 7]);
    }
    Ok(())
}

#[test]
fn shapes_past_a_limit_name_the_value_and_the_limit() {
    let refused = |config, words: &[&str]| assert_refused(shape_of(config), words);
    refused(LaunchConfig::new(1, 1025), &["`report_shape`", "block", "1025", "1024"]);
    refused(LaunchConfig::new(1, (64, 32)), &["2048 threads", "1024"]);
    refused(LaunchConfig::new(1, (1, 1, 65)), &["z = 65", "64"]);
    refused(LaunchConfig::new(1, 0), &["block", "x = 0"]);
    refused(LaunchConfig::new((1, 65536), 1), &["grid", "y = 65536", "65535"]);
    refused(LaunchConfig::new((1_usize << 32) + 1, 1), &["4294967297", "2147483647"]);
    refused(LaunchConfig::cover(-5, 32), &["x = -5"]);
    refused(LaunchConfig::linear(usize::MAX), &["grid", "2147483647"]);
    refused(LaunchConfig::new(1, 1).shared_bytes(1 << 32), &["4294967296", "limit"]);
}

#[test]
fn a_kernels_block_and_shared_memory_are_the_default_and_are_enforced() -> Result<()> {
    let stream = stream()?;
    let mut data = stream.upload(&(0..192).collect::<Vec<u32>>())?;
    let mut launch = |config| reverse_each_block(&stream, config, &mut data);
    assert_refused(launch(LaunchConfig::new(1, 64)), &["(96, 1, 1)", "(64, 1, 1)"]);
    assert_refused(launch(LaunchConfig::new(1, 96).shared_bytes(383)), &["384", "383"]);
    launch(LaunchConfig::linear(192))?;
    assert_eq!(stream.download(&data)?, (0..96).rev().chain((96..192).rev()).collect::<Vec<u32>>());
    Ok(())
}

#[test]
fn large_shared_memory_needs_no_opt_in() -> Result<()> {
    let stream = stream()?;
    let mut out = stream.zeros(1)?;
    // The first is under 48 KiB, but not together with the static memory.
    for words in [4 * 1024, 14 * 1024] {
        let config = LaunchConfig::new(1, 1).shared_bytes(4 * words as usize);
        // SAFETY: there are that many words.
        unsafe { through_shared(&stream, config, words, &mut out)? };
        assert_eq!(stream.download(&out)?, [words]);
    }
    Ok(())
}

#[test]
fn null_interior_and_end_pointers_pass() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let buffer = stream.zeros::<u32>(1024)?;
    let neighbour = stream.zeros::<u32>(1024)?;
    let _behind_the_gap = stream.zeros::<u32>(1024)?;
    let begin = buffer.ptr();
    let end = buffer.ptr().offset(1024);
    assert_eq!(distance(&stream, DevicePtr::null(), DevicePtr::null())?, 0);
    assert_eq!(distance(&stream, begin.offset(24), end)?, 1000);
    assert_eq!(distance(&stream, end, end)?, 0);
    drop(neighbour);
    assert_eq!(distance(&stream, begin, end)?, 1024);
    Ok(())
}

#[test]
fn a_freed_pointer_names_the_kernel_and_the_parameter() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let mut out = stream.zeros(128)?;
    let freed = stream.zeros::<u32>(1024)?;
    let pointer = freed.ptr();
    let mut launch = |end: DevicePtr<u32>| {
        // SAFETY: the kernel follows neither pointer.
        unsafe { count_between(&stream, LaunchConfig::new(1, 1), DevicePtr::null(), end, &mut out) }
    };
    launch(pointer.offset(5))?;
    drop(freed);
    assert_refused(launch(pointer.offset(5)), &["`count_between`", "`end`", "freed"]);
    assert_refused(launch(DevicePtr::from_address(0x1000)), &["`end`", "no live buffer"]);
    Ok(())
}

#[test]
fn another_contexts_memory_is_refused() -> Result<()> {
    let ours = stream()?;
    let theirs = own_context()?.new_stream()?;
    let mut foreign = theirs.zeros::<u32>(7)?;
    let launched = report_shape(&ours, LaunchConfig::new(1, 1), &mut foreign);
    assert_refused(launched, &["`report_shape`", "`out`", "another context"]);
    assert_refused(distance(&ours, foreign.ptr(), foreign.ptr()), &["`begin`", "another context"]);
    assert_refused(ours.fill(&mut foreign, 1), &["another context"]);
    assert_eq!(theirs.download(&foreign)?, [0; 7]);
    Ok(())
}
