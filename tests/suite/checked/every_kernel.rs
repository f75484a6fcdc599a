//! `CUDA_RT_CHECK`, which guards kernels that are not checked.
//!
//! These kernels break the promises of their launches, which the guards make harmless.

#![allow(clippy::undocumented_unsafe_blocks)]

use cuda_rt::Result;
use cuda_rt::compile::{Bundle, KernelSource};
use cuda_rt::prelude::*;

use super::{assert_caught, threads};
use crate::support::{isolated, output_of, own_context, stream};

const ON: &[(&str, &str)] = &[("CUDA_RT_CHECK", "1")];

#[kernel]
fn copy(from: DeviceConstPtr<u32>, to: DevicePtr<u32>, index: i32) {
    "to[index] = *from;"
}

#[kernel]
fn follow(pointers: &[DevicePtr<u32>], index: i32) {
    "pointers[0][index] += 1;"
}

#[test]
fn a_pointer_reaches_all_of_its_allocation_and_nothing_else() -> Result<()> {
    isolated(ON, || {
        let stream = stream()?;
        let from = stream.upload(&[7])?;
        let mut to = stream.zeros::<u32>(3)?;
        unsafe { copy(&stream, threads(1), &from, to.ptr().offset(1), -1)? };
        unsafe { copy(&stream, threads(1), &from, &mut to, 2)? };
        assert_eq!(stream.download(&to)?, [7, 0, 7]);

        unsafe { copy(&stream, threads(1), &from, &mut to, 3)? };
        assert_caught(stream.synchronize(), &["`copy`", "`to`", "every_kernel.rs:"]);
        unsafe { copy(&stream, threads(1), DeviceConstPtr::null(), &mut to, 0)? };
        assert_caught(stream.synchronize(), &["`from`"]);
        Ok(())
    })
}

#[test]
fn a_pointer_from_memory_reaches_what_is_alive_at_each_launch_or_replay() -> Result<()> {
    isolated(ON, || {
        let stream = stream()?;
        let mut pointers = stream.zeros::<DevicePtr<u32>>(1)?;
        let graph = stream.capture(|stream| unsafe { follow(stream, threads(1), &pointers, 2) })?;
        for replays in [false, true] {
            let run = |pointers: &DeviceSlice<_>| match replays {
                true => graph.launch(&stream),
                false => unsafe { follow(&stream, threads(1), pointers, 2) },
            };
            let long = stream.zeros::<u32>(3)?;
            stream.upload_into(&[long.ptr()], &mut pointers)?;
            run(&pointers)?;
            assert_eq!(stream.download(&long)?, [0, 0, 1]);

            stream.upload_into(&[long.ptr().offset(1)], &mut pointers)?;
            run(&pointers)?;
            assert_caught(stream.synchronize(), &["`follow`"]);

            stream.upload_into(&[long.ptr()], &mut pointers)?;
            drop(long);
            run(&pointers)?;
            assert_caught(stream.synchronize(), &["`follow`"]);
        }
        Ok(())
    })
}

#[test]
fn the_table_grows_with_the_allocations() -> Result<()> {
    isolated(ON, || {
        let stream = stream()?;
        let mut buffers = Vec::new();
        for count in [1, 5000] {
            buffers.extend((0..count).map(|_| stream.zeros::<u32>(1).unwrap()));
            let highest = buffers.iter().max_by_key(|buffer| buffer.ptr().address()).unwrap();
            let pointers = stream.upload(&[highest.ptr()])?;
            unsafe { follow(&stream, threads(1), &pointers, 0)? };
            stream.synchronize()?;
            unsafe { follow(&stream, threads(1), &pointers, -1)? };
            assert_caught(stream.synchronize(), &["`follow`"]);
        }
        Ok(())
    })
}

#[test]
fn families_and_source_that_is_made_at_run_time_are_guarded() -> Result<()> {
    const SOURCE: &str =
        r#"extern "C" __global__ void one_u32(unsigned* x) { x[threadIdx.x] = 1; }"#;
    #[kernels(
        source = r#"extern "C" __global__ void one_u32(unsigned* x) { x[threadIdx.x] = 1; }"#
    )]
    mod family {
        #[kernel(name = "one_{T}")]
        pub fn one<T: cuda_rt::DeviceCopy>(x: cuda_rt::DevicePtr<T>);
    }
    isolated(ON, || {
        let stream = stream()?;
        let mut x = stream.zeros::<u32>(1)?;
        unsafe { family::one::<u32>(&stream, threads(2), &mut x)? };
        assert_caught(stream.synchronize(), &["`one<u32>`", "`x`"]);
        let kernel = KernelSource::new(SOURCE).kernel::<(DevicePtr<u32>,)>("one_u32")?;
        unsafe { kernel.launch(&stream, threads(2), (&mut x,))? };
        assert_caught(stream.synchronize(), &["`one_u32`"]);
        Ok(())
    })
}

#[test]
fn a_kernel_that_cannot_be_guarded_runs_as_it_is_and_is_named_once() -> Result<()> {
    #[kernel]
    fn scratch(out: DevicePtr<u32>) {
        "auto p = (volatile unsigned*)malloc(4); *p = 6; *out = *p; free((void*)p);"
    }
    let output = output_of(ON, || {
        for _ in 0..2 {
            let stream = own_context()?.new_stream()?;
            let mut out = stream.zeros(1)?;
            unsafe { scratch(&stream, threads(1), &mut out)? };
            assert_eq!(stream.download(&out)?, [6]);
        }
        Ok(())
    })?;
    if let Some(output) = output {
        assert_eq!(output.matches("leaves `scratch` unguarded").count(), 1, "{output}");
        assert!(output.contains("every_kernel.rs:"), "{output}");
    }
    Ok(())
}

#[test]
fn a_bundle_neither_takes_these_guards_nor_keeps_them_off() -> Result<()> {
    isolated(ON, || {
        let stream = stream()?;
        let (major, minor) = stream.context().device().compute_capability()?;
        let arch = format!("sm_{major}{minor}");
        follow_handle().load(stream.context())?;
        let mut bundle = Bundle::new();
        bundle.add([follow_handle(), copy_handle()], &[&arch])?;
        bundle.install();
        assert_eq!(follow_handle().image(&arch)?.ptx().matches(".entry").count(), 1);

        let mut to = stream.zeros::<u32>(1)?;
        unsafe { copy(&stream, threads(1), to.ptr(), &mut to, 1)? };
        assert_caught(stream.synchronize(), &["`to`"]);
        Ok(())
    })
}
