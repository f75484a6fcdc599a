//! Checked kernels: safe to launch, whatever their C++ does.

mod accesses;
mod bindings;
mod deployment;
mod every_kernel;
mod forms;
mod generated;
mod launching;
mod runtime_source;
mod signatures;
mod sound;

use cuda_rt::{ErrorKind, LaunchConfig, Result};

fn threads(count: u32) -> LaunchConfig {
    LaunchConfig::new(1, count)
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, words: &[&str]) -> cuda_rt::Error {
    let Err(error) = result else { panic!("no error, but one should say {words:?}") };
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in:\n{error}");
    }
    error
}

/// Checks that a wait reported a bad access, in a message that has all of `words`.
#[track_caller]
fn assert_caught<T>(result: Result<T>, words: &[&str]) {
    let error = assert_fails(result, words);
    assert!(error.kind() == ErrorKind::BadIndex && error.context_is_usable(), "{error}");
}
