//! The kernel language, from a Rust signature to results on the device.

mod checked_slices;
mod defines;
mod device_output;
mod disguises;
mod forms;
mod generics;
mod mistakes;
mod proof;
mod runtime_source;
mod structs;
mod values;
mod variables;

use cuda_rt::prelude::*;

fn stream() -> Stream {
    Context::auto().and_then(|context| context.new_stream()).expect("a device")
}

fn threads(count: u32) -> LaunchConfig {
    LaunchConfig::new(1, count)
}

#[track_caller]
fn assert_fails<T>(result: cuda_rt::Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("no error, but one should say {parts:?}") };
    let message = error.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in:\n{message}");
    }
}
