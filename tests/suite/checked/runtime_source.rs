//! Checked kernels that are made while the program runs.

use cuda_rt::compile::KernelSource;
use cuda_rt::module::ArgumentList;
use cuda_rt::prelude::*;
use cuda_rt::{KernelHandle, Result};

use super::{assert_caught, assert_fails, threads};
use crate::support::{assert_refused, stream};

const SOURCE: &str = "__device__ int step = 1;
                      __global__ void advance(int* x) { x[threadIdx.x] += step; }";

#[test]
fn checked_and_unchecked_kernels_of_one_source_never_share_code() -> Result<()> {
    let stream = stream()?;
    let mut x = stream.zeros::<i32>(2)?;
    let source = KernelSource::new(SOURCE);
    let unchecked = || source.kernel::<(DevicePtr<i32>,)>("advance");
    let before = unchecked()?;
    // SAFETY: there is an element for each thread.
    unsafe { before.launch(&stream, threads(2), (&mut x,))? };

    let checked = source.kernel::<(&mut [i32],)>("advance")?.checked()?;
    checked.launch(&stream, threads(2), (&mut x.slice_mut(..1),))?;
    assert_caught(stream.synchronize(), &["`advance`", "`#1`", "source.cu:2"]);

    drop(before);
    // SAFETY: as above.
    unsafe { unchecked()?.launch(&stream, threads(2), (&mut x,))? };
    assert_eq!(stream.download(&x)?, [3, 2]);
    Ok(())
}

#[test]
fn a_report_outlives_its_kernel() -> Result<()> {
    let stream = stream()?;
    let kernel = KernelSource::new(SOURCE).kernel::<(&[i32],)>("advance")?.checked()?;
    kernel.launch(&stream, threads(1), (&stream.zeros::<i32>(1)?,))?;
    drop(kernel);
    assert_caught(stream.synchronize(), &["`advance`", "write", "source.cu:2"]);
    Ok(())
}

#[test]
fn other_defines_leave_a_kernel_checked() -> Result<()> {
    #[kernel(checked, defines(AT = 0))]
    fn mark(data: &mut [u8]) {
        "data.data()[AT] = 1;"
    }
    let stream = stream()?;
    let mut data = stream.zeros::<u8>(2)?;
    let at = |index: i32| mark_handle().with_defines::<(&mut [u8],)>([("AT", index)])?.checked();
    at(1)?.launch(&stream, threads(1), (&mut data,))?;
    assert_eq!(stream.download(&data)?, [0, 1]);
    at(2)?.launch(&stream, threads(1), (&mut data,))?;
    assert_caught(stream.synchronize(), &["`mark`", "`data`"]);
    Ok(())
}

#[test]
fn pointers_are_refused() -> Result<()> {
    let source = KernelSource::new("__global__ void k(int n, int* x, int** y) {}");
    let kernel = source.kernel::<(i32, DevicePtr<i32>, &[DevicePtr<i32>])>("k")?;
    assert_fails(kernel.checked(), &["parameter 2", "parameter 3", "take a slice"]);
    Ok(())
}

#[test]
fn a_list_of_arguments_is_safe_only_for_a_checked_kernel() -> Result<()> {
    let stream = stream()?;
    let mut x = stream.zeros::<i32>(1)?;
    let mut arguments = ArgumentList::new();
    arguments.push::<&mut [i32]>(&mut x);
    let source = KernelSource::new(
        "__global__ void k(cuda_rt::slice<int> x) { x.data()[threadIdx.x] = 4; }",
    );
    let handle = source.handle("k", arguments.types())?;
    let mut launch = |handle: &KernelHandle| {
        handle.load(stream.context())?.launch_checked(&stream, threads(2), &mut arguments)
    };
    assert_refused(launch(&handle), &["not checked"]);
    launch(&handle.checked()?)?;
    assert_caught(stream.synchronize(), &["`k`", "offset 4"]);
    drop(arguments);
    assert_eq!(stream.download(&x)?, [4]);
    Ok(())
}

#[test]
fn its_variables_are_written_only_once_their_types_are_proved() -> Result<()> {
    let stream = stream()?;
    let kernel = KernelSource::new(SOURCE).kernel::<(&mut [i32],)>("advance")?.checked()?;
    assert_refused(kernel.load(stream.context())?.module().variable::<i32>("step"), &["handle"]);
    kernel.variable::<i32>("step").write(&stream, &8)?;
    let mut x = stream.zeros::<i32>(1)?;
    kernel.launch(&stream, threads(1), (&mut x,))?;
    assert_eq!(stream.download(&x)?, [8]);
    Ok(())
}
