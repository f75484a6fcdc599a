//! What lets real signatures do without pointers: optional slices, sub-slices and work in place.

use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::types::InPlace;
use cuda_rt::{DeviceSlice, Result};

use super::{assert_caught, threads};
use crate::support::{Gate, own_context, stream};

#[kernel(checked)]
fn add_bias(bias: Option<&[i32]>, x: &mut [i32], old: Option<&mut [i32]>) {
    r#"
    __global__ void add_bias(const int* bias, int* x, int* old) {
        if (old) old[threadIdx.x] = x[threadIdx.x];
        x[threadIdx.x] += bias ? bias[threadIdx.x] : 100;
    }
    "#
}

#[test]
fn none_is_a_null_pointer_and_some_has_its_bounds() -> Result<()> {
    let stream = stream()?;
    let bias = stream.upload(&[1, 2])?;
    let mut x = stream.zeros(2)?;
    let mut old = stream.zeros(2)?;
    add_bias(&stream, threads(2), None, &mut x, None)?;
    add_bias(&stream, threads(2), Some(&bias), &mut x, Some(&mut old))?;
    assert_eq!(stream.download(&x)?, [101, 102]);
    assert_eq!(stream.download(&old)?, [100, 100]);
    add_bias(&stream, threads(2), Some(&bias.slice(1..)), &mut x, None)?;
    assert_caught(stream.synchronize(), &["`bias`"]);
    Ok(())
}

#[test]
fn none_is_an_empty_slice_in_any_kernel() -> Result<()> {
    let source = KernelSource::new(
        "__global__ void k(cuda_rt::slice<const float> x, size_t* out) { *out = x.size() + !x.data(); }",
    );
    let kernel = source.kernel::<(Option<&[f32]>, DevicePtr<usize>)>("k")?;
    let stream = stream()?;
    let x = stream.zeros::<f32>(5)?;
    let mut out = stream.zeros::<usize>(1)?;
    for (x, expected) in [(None, 1), (Some(&x), 5)] {
        // SAFETY: it writes one element.
        unsafe { kernel.launch(&stream, threads(1), (x, &mut out))? };
        assert_eq!(stream.download(&out)?, [expected]);
    }
    Ok(())
}

#[test]
fn an_optional_slice_is_ordered_like_any_other() -> Result<()> {
    let context = own_context()?;
    let writer = context.new_stream()?;
    let reader = context.new_stream()?;
    let mut bias = writer.zeros(1)?;
    let mut x = reader.zeros(1)?;
    add_bias_handle().load(&context)?;
    let gate = Gate::close(&writer)?;
    writer.fill(&mut bias, 7)?;
    add_bias(&reader, threads(1), Some(&bias), &mut x, None)?;
    assert!(gate.holds(&reader)?);
    gate.open();
    assert_eq!(reader.download(&x)?, [7]);
    Ok(())
}

#[test]
fn a_sub_slice_has_its_own_bounds_whether_or_not_the_kernel_is_checked() -> Result<()> {
    macro_rules! mark {
        ($name:ident, $($options:tt)*) => {
            #[kernel($($options)*)]
            fn $name(data: &mut [u64], start: i64, count: i64, index: i64) {
                "auto rest = data.subslice(start); rest.subslice(0, count)[index] = rest.size();"
            }
        };
    }
    mark!(checked, checked);
    mark!(trusted, unsafe(trusted));
    type Launcher = fn(&Stream, LaunchConfig, &mut DeviceSlice<u64>, i64, i64, i64) -> Result<()>;

    let stream = stream()?;
    // An older NVRTC does not tell `[]` which line it is on. A checked kernel has its line anyway.
    let version = stream.context().device().compiler_version()?;
    let place = if (version.major, version.minor) < (12, 9) { "`data`" } else { "signatures.rs:" };
    for (launch, place) in [(checked as Launcher, "signatures.rs:"), (trusted, place)] {
        let mut data = stream.zeros(5)?;
        for [start, count, index] in
            [[1, 2, 2], [1, 2, -1], [1, 5, 0], [6, 0, 0], [-1, 2, 1], [1, -1, 0]]
        {
            launch(&stream, threads(1), &mut data, start, count, index)?;
            assert_caught(stream.synchronize(), &[place]);
        }
        launch(&stream, threads(1), &mut data, 1, 2, 1)?;
        launch(&stream, threads(1), &mut data, 2, 3, 2)?;
        assert_eq!(stream.download(&data)?, [0, 0, 4, 0, 3]);
    }
    Ok(())
}

#[test]
fn inputs_that_allow_it_read_the_memory_of_the_output() -> Result<()> {
    #[kernel(checked)]
    fn multiply<T: DeviceCopy>(#[in_place(out)] a: &[T], #[in_place(out)] b: &[T], out: &mut [T]) {
        "template <class T> __global__ void multiply(const T* a, const T* b, T* out) {
             out[threadIdx.x] = a[threadIdx.x] * b[threadIdx.x];
         }"
    }
    let stream = stream()?;
    let x = stream.upload(&[2_i32, 3])?;
    let mut y = stream.zeros(2)?;
    multiply(&stream, threads(2), &x, &x.slice(..), &mut y)?;
    multiply(&stream, threads(2), InPlace, &*x, &mut y)?;
    multiply(&stream, threads(1), InPlace, InPlace, &mut y.slice_mut(1..))?;
    assert_eq!(stream.download(&y)?, [8, 27 * 27]);
    multiply(&stream, threads(2), InPlace, &x, &mut y.slice_mut(..1))?;
    assert_caught(stream.synchronize(), &["`a`"]);
    Ok(())
}
