//! Tensor views and elementwise kernels.

mod elementwise;
mod kernels;
mod large;
mod properties;
mod reductions;
mod views;

use cuda_rt::{ErrorKind, Result};

/// Checks that a wait reported a bad index, in a message that has all of `words`.
#[track_caller]
fn assert_bad_index(result: Result<()>, words: &[&str]) {
    let error = result.expect_err("a bad index");
    assert_eq!(error.kind(), ErrorKind::BadIndex, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in: {error}");
}

fn counting(len: usize) -> Vec<i32> {
    (0..len as i32).collect()
}
