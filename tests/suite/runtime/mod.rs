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

use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

use crate::support::isolated;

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
