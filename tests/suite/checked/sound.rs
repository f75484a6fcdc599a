//! Sound kernels in unusual forms, which must be neither refused nor reported.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{assert_caught, threads};
use crate::support::stream;

/// Tests that a kernel gives these results in four threads, with guards and without, for the input 0 to 63
/// and an `at` of 1.
macro_rules! results {
    ($($test:ident: $kernel:ident => $expected:expr;)*) => {
        #[kernels(file = "tests/kernels/sound.cu", checked)]
        mod file {
            $(pub fn $kernel(input: &[i32], out: &mut [i32], at: i32);)*
        }
        #[kernels(file = "tests/kernels/sound.cu")]
        mod unchecked {
            use super::*;
            $(pub fn $kernel(input: DeviceConstPtr<i32>, out: DevicePtr<i32>, at: i32);)*
        }
        $(
            #[test]
            fn $test() -> Result<()> {
                let stream = stream()?;
                let input = stream.upload(&Vec::from_iter(0..64))?;
                let mut out = stream.zeros(4)?;
                file::$kernel(&stream, threads(4), &input, &mut out, 1)?;
                assert_eq!(stream.download(&out)?, $expected);
                let mut out = stream.zeros(4)?;
                // SAFETY: the checked launch has shown that it keeps to these buffers.
                unsafe { unchecked::$kernel(&stream, threads(4), &input, &mut out, 1) }?;
                assert_eq!(stream.download(&out)?, $expected);
                Ok(())
            }
        )*
    };
}

results! {
    a_distance_within_one_array_may_index_another: distance => [8, 9, 10, 11];
    a_pointer_to_a_parameter_may_pass_through_memory: stored_parameter => [5, 1, 7, 5];
    a_function_may_read_parts_of_an_argument: argument_parts => [7, 2, 8, 3];
    an_async_copy_may_be_skipped_by_a_negated_predicate: negated_skip => [62, 63, 0, 0];
}

#[test]
#[ignore = "needs a GPU"]
fn a_matrix_of_bytes_may_be_dense() -> Result<()> {
    #[kernel(checked, block = 32)]
    fn multiply(a: &[i8], b: &[i8], out: &mut [i32]) {
        r#"
        #include <mma.h>
        using namespace nvcuda::wmma;
        fragment<matrix_a, 8, 32, 16, signed char, col_major> left;
        fragment<matrix_b, 8, 32, 16, signed char, row_major> right;
        fragment<accumulator, 8, 32, 16, int> sum;
        fill_fragment(sum, 0);
        load_matrix_sync(left, a.data(), 8);
        load_matrix_sync(right, b.data(), 32);
        mma_sync(sum, left, right, sum);
        store_matrix_sync(out.data(), sum, 32, mem_row_major);
        "#
    }
    let stream = stream()?;
    let mut out = stream.zeros(256)?;
    let [a, b] = [stream.upload(&[2; 128])?, stream.upload(&[3; 512])?];
    multiply(&stream, threads(32), &a, &b, &mut out)?;
    assert_eq!(stream.download(&out)?, [2 * 3 * 16; 256]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0"]
fn an_atomic_on_a_vector_works_in_global_memory_and_is_caught_in_shared() -> Result<()> {
    #[kernel(checked)]
    fn add(index: &[u32], out: &mut [f32], in_shared: bool) {
        r#"
        __shared__ float2 tile[2];
        float2* pair = (in_shared ? tile : (float2*)out.data()) + index[0];
        float x = 1, y = 2;
        asm volatile("atom.add.v2.f32 {%0, %1}, [%2], {%0, %1};" : "+f"(x), "+f"(y) : "l"(pair) : "memory");
        "#
    }
    let stream = stream()?;
    let index = stream.upload(&[1])?;
    let mut out = stream.zeros(4)?;
    add(&stream, threads(1), &index, &mut out, false)?;
    assert_eq!(stream.download(&out)?, [0.0, 0.0, 1.0, 2.0]);
    add(&stream, threads(1), &index, &mut out, true)?;
    assert_caught(stream.synchronize(), &["`add`"]);
    Ok(())
}
