//! `__constant__` and `__device__` variables.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{assert_fails, stream, threads};

#[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
#[repr(C)]
struct Line {
    slope: f32,
    offset: f32,
}

#[kernels(source = r#"
    __constant__ Line LINES[2];
    namespace stats { __device__ unsigned calls = 100; }
    __global__ void apply(float* x) {
        x[threadIdx.x] = LINES[threadIdx.x].slope * x[threadIdx.x] + LINES[threadIdx.x].offset;
        atomicAdd(&stats::calls, 1);
    }
"#)]
mod lines {
    use cuda_rt::prelude::*;

    pub static LINES: [super::Line; 2];
    #[kernel(name = "stats::calls")]
    pub static CALLS: u32;
    pub fn apply(x: DevicePtr<f32>);
}

#[test]
fn kernels_and_the_host_share_variables() -> Result<()> {
    let stream = stream();
    let values = [Line { slope: 2.0, offset: 1.0 }, Line { slope: -1.0, offset: 0.5 }];
    lines::LINES.write(&stream, &values)?;
    let mut x = stream.upload(&[3.0_f32, 4.0])?;
    // SAFETY: there is an element and a line for each thread.
    unsafe { lines::apply(&stream, threads(2), &mut x)? };
    assert_eq!(stream.download(&x)?, [7.0, -3.5]);
    assert_eq!(lines::CALLS.read(&stream)?, 102);
    assert_eq!(lines::LINES.read(&stream)?, values);

    let elsewhere = Context::simulated()?.new_stream()?;
    assert_eq!(lines::CALLS.read(&elsewhere)?, 100);
    Ok(())
}

#[test]
fn a_kernel_with_new_defines_has_its_own_variables() -> Result<()> {
    let stream = stream();
    let apply = lines::apply_handle().with_defines::<(DevicePtr<f32>,)>([("UNUSED", 1)])?;
    let mut x = stream.zeros::<f32>(1)?;
    // SAFETY: there is an element and a line for the thread.
    unsafe { apply.launch(&stream, threads(1), (&mut x,))? };
    assert_eq!(apply.variable::<u32>("stats::calls").read(&stream)?, 101);
    Ok(())
}

#[test]
fn writes_launches_and_reads_keep_their_order_across_streams() -> Result<()> {
    #[kernels(source = "__device__ unsigned INPUT, OUTPUT;")]
    mod slow {
        pub static INPUT: u32;
        pub static OUTPUT: u32;

        #[kernel(unsafe(trusted))]
        pub fn copy(delay: u32, out: &mut [u32]) {
            r"
            for (volatile unsigned i = 0; i < delay; ++i) {}
            out[0] = OUTPUT = *(volatile unsigned*)&INPUT;
            "
        }
    }
    let writer = stream();
    let worker = stream();
    let reader = stream();
    let mut out = worker.zeros(3)?;
    for round in 0..3 {
        slow::INPUT.write(&writer, &(round as u32 + 1))?;
        slow::copy(&worker, threads(1), 50_000, &mut out.slice_mut(round..))?;
    }
    assert_eq!(slow::OUTPUT.read(&reader)?, 3);
    assert_eq!(worker.download(&out)?, [1, 2, 3]);
    Ok(())
}

#[kernel(
    unsafe(trusted),
    helpers = "__constant__ int bias[2]; const __constant__ int fixed = 1; extern __device__ int far;"
)]
fn biased(out: &mut [i32]) {
    "out[0] = bias[1] + fixed;"
}

#[test]
fn a_handle_finds_a_variable_by_name() -> Result<()> {
    let stream = stream();
    biased_handle().variable::<[i32; 2]>("bias").write(&stream, &[0, 41])?;
    let mut out = stream.zeros(1)?;
    biased(&stream, threads(1), &mut out)?;
    assert_eq!(stream.download(&out)?, [42]);
    Ok(())
}

#[test]
fn a_variable_of_another_type_or_none_is_refused() {
    let stream = stream();
    let handle = biased_handle();
    let short = handle.variable::<[i32; 1]>("bias").read(&stream);
    assert_fails(short, &["variable `bias`", "`[i32; 1]`", "`int [2]`"]);
    assert_fails(handle.variable::<i32>("fixed").write(&stream, &2), &["remove the `const`"]);
    assert_fails(handle.variable::<i32>("absent").read(&stream), &["has no `absent`"]);
    assert_fails(handle.variable::<i32>("a; b").read(&stream), &["not a C++ name"]);
}

#[test]
fn an_instance_never_gets_a_silent_copy_of_its_modules_variables() -> Result<()> {
    #[kernels(source = r"
        __device__ int SEED;
        template <class T> __global__ void seeded(T* out) { *out = SEED; }
        template __global__ void seeded<float>(float*);
    ")]
    mod seeds {
        use cuda_rt::prelude::*;

        pub static SEED: i32;
        pub fn seeded<T: DeviceCopy>(out: DevicePtr<T>);
    }
    let stream = stream();
    seeds::SEED.write(&stream, &5)?;
    let mut out = stream.zeros::<f32>(1)?;
    // SAFETY: the kernel writes one element.
    unsafe { seeds::seeded::<f32>(&stream, threads(1), &mut out)? };
    assert_eq!(stream.download(&out)?, [5.0]);
    assert_fails(seeds::seeded_handle::<f64>().check("sm_80"), &["seeded<f64>", "copy", "`SEED`"]);
    Ok(())
}
