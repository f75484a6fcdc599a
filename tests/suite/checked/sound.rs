//! Sound kernels in unusual forms, which must be neither refused nor reported.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::threads;
use crate::support::stream;

/// Tests that a kernel gives these results in four threads, for the input 0 to 63 and an `at` of 1.
macro_rules! results {
    ($($test:ident: $kernel:ident => $expected:expr;)*) => {
        #[kernels(file = "tests/kernels/sound.cu", checked)]
        mod file {
            $(pub fn $kernel(input: &[i32], out: &mut [i32], at: i32);)*
        }
        $(
            #[test]
            fn $test() -> Result<()> {
                let stream = stream()?;
                let input = stream.upload(&Vec::from_iter(0..64))?;
                let mut out = stream.zeros(4)?;
                file::$kernel(&stream, threads(4), &input, &mut out, 1)?;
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
