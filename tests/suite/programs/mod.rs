//! `.cu` files as nvcc takes them: their host code, their headers, their bindings and their linking.

mod bindings;
mod headers;
mod host_code;
mod linking;

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;

use crate::support::stream;

/// What one thread of `k(float*)` leaves in a number that starts as 2.
fn result_of(source: KernelSource) -> Result<f32> {
    let stream = stream()?;
    let mut x = stream.upload(&[2.0_f32])?;
    let k = source.kernel::<(DevicePtr<f32>,)>("k")?;
    // SAFETY: each kernel of these tests touches only that number.
    unsafe { k.launch(&stream, LaunchConfig::new(1, 1), (&mut x,))? };
    Ok(stream.download(&x)?[0])
}

/// Checks that `k(float*)` does not compile, for a reason that has all of `words`.
#[track_caller]
fn assert_fails(source: KernelSource, words: &[&str]) {
    let kernel = source.kernel::<(DevicePtr<f32>,)>("k");
    let message = kernel.and_then(|k| k.check("sm_80")).unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} in: {message}");
}
