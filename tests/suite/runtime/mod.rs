//! Devices, contexts, streams, modules, special launches, other libraries, and debugging.

mod awaiting;
mod contexts;
mod debugging;
mod foreign;
mod host_closures;
mod modules;
mod occupancy;
mod special_launches;
mod streams;
mod tensor_maps;

use std::process::Command;

use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

const IN_CHILD: &str = "CUDA_RT_TEST_CHILD";

/// Runs the body of a test in a process of its own, which it may ruin or hook.
fn isolated(variables: &[(&str, &str)], body: impl FnOnce() -> Result<()>) -> Result<()> {
    if std::env::var_os(IN_CHILD).is_some() {
        return body();
    }
    let (_crate, closure) = std::any::type_name_of_val(&body).split_once("::").expect("a path");
    let output = Command::new(std::env::current_exe().expect("the test binary"))
        .args(["--exact", closure.trim_end_matches("::{{closure}}"), "--include-ignored"])
        .envs(variables.iter().copied().chain([(IN_CHILD, "1")]))
        .output()
        .expect("a child process");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    Ok(())
}

/// Checks that a call failed with `kind`, in a message that has all of `words`.
#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = result else { panic!("no error, where one should say {words:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in: {error}");
}

#[kernels]
mod shared {
    #[kernel(unsafe(trusted))]
    pub fn add(data: &mut [u32], amount: u32) {
        "data[blockIdx.x * blockDim.x + threadIdx.x] += amount;"
    }

    #[kernel]
    pub fn add_through(data: cuda_rt::DevicePtr<u32>, amount: u32) {
        "data[threadIdx.x] += amount;"
    }

    #[kernel]
    pub fn crash() {
        "*(volatile int*)16 = 1;"
    }
}

fn threads(count: usize) -> LaunchConfig {
    LaunchConfig::new(1, count)
}

/// Ruins the device for this process, once the stream gets there.
fn crash(stream: &Stream) -> Result<()> {
    unsafe { shared::crash(stream, threads(1)) }
}

/// A stream of a context whose kernels are loaded, since a load may wait for a gate.
fn ready_stream(context: &Context) -> Result<Stream> {
    for kernel in [shared::add_handle(), shared::add_through_handle(), shared::crash_handle()] {
        kernel.load(context)?;
    }
    context.new_stream()
}
