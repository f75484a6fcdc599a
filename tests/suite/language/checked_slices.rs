//! A bad index touches no memory, and is reported.

use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

use super::{assert_fails, stream, threads};

#[kernel(unsafe(trusted))]
fn store<I: DeviceCopy>(index: I, data: &mut [u32]) {
    "data[index] = 1; data[0] = 2;"
}

#[test]
fn a_bad_index_ends_the_thread_and_the_context_goes_on() -> Result<()> {
    let stream = stream();
    let mut data = stream.zeros::<u32>(8)?;
    store::<u32>(&stream, threads(1), 4, &mut data.slice_mut(..4))?;
    let error = stream.synchronize().unwrap_err();
    assert!(error.kind() == ErrorKind::BadIndex && error.context_is_usable(), "{error}");
    assert_fails::<()>(Err(error), &["store<u32>", "`data`", "index 4", "length is 4"]);

    store::<u32>(&stream, threads(1), 1, &mut data.slice_mut(6..))?;
    stream.synchronize()?;
    assert_eq!(stream.download(&data)?, [0, 0, 0, 0, 0, 0, 2, 1]);
    Ok(())
}

#[test]
fn no_index_is_truncated_into_range() -> Result<()> {
    fn fails<I: DeviceCopy>(index: I, len: usize, shown: &str) -> Result<()> {
        let stream = stream();
        let mut data = stream.zeros::<u32>(len)?;
        store::<I>(&stream, threads(1), index, &mut data)?;
        assert_fails(stream.synchronize(), &[shown]);
        Ok(())
    }
    fails(-1_i8, 300, "index -1")?;
    fails(1_u64 << 32, 4, "index 4294967296")?;
    fails(1_u128 << 64, 4, "`data`")?;
    fails(0_u32, 0, "length is 0")
}

#[test]
fn a_float_is_no_index() {
    assert_fails(store_handle::<f32>().check("sm_80"), &["checked_slices.rs", "data[index]"]);
}

#[test]
fn the_parameter_at_fault_is_named_even_through_a_helper() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn add(first: &[f32], second: &mut [f32], out: &mut [f32]) {
        r"
        __device__ float at(cuda_rt::slice<const float> values, int i) { return values[i]; }

        __global__ void add(cuda_rt::slice<const float> first, cuda_rt::slice<float> second,
                            cuda_rt::slice<float> out) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            out[i] = at(first, i) + at(second, i);
        }
        "
    }
    let stream = stream();
    let first = stream.zeros(4096)?;
    let mut second = stream.zeros(100)?;
    let mut out = stream.zeros(4096)?;
    add(&stream, LaunchConfig::new(16, 256), &first, &mut second, &mut out)?;
    assert_fails(stream.download(&out), &["`add`", "`second`", "length is 100"]);
    Ok(())
}

#[test]
fn threads_at_a_barrier_do_not_wait_for_one_that_ended() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn count(input: &[u32], out: &mut [u32]) {
        "unsigned value = input[threadIdx.x]; __syncthreads(); atomicAdd(&out[0], value);"
    }
    let stream = stream();
    let input = stream.upload(&[1; 40])?;
    let mut out = stream.zeros(1)?;
    count(&stream, threads(96), &input, &mut out)?;
    assert_fails(stream.synchronize(), &["`input`", "length is 40"]);
    Ok(())
}

#[test]
fn a_slice_can_be_iterated_and_viewed_as_a_pointer() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn total(values: &[u32], out: &mut [u32]) {
        "for (unsigned value : values) out[0] += value; if (values.size()) out[1] = *values.data();"
    }
    let stream = stream();
    let values = stream.upload(&[9, 1, 2, 3])?;
    let mut out = stream.zeros(2)?;
    total(&stream, threads(1), &values.slice(1..), &mut out)?;
    assert_eq!(stream.download(&out)?, [6, 1]);
    Ok(())
}
