//! A kernel's `printf` and `assert` reach the user. Each runs in a process of its own, since one
//! writes to the real standard output and the other ruins its context.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{stream, threads};
use crate::support::output_of;

#[test]
fn printf_reaches_standard_output() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn greet(value: f32) {
        r#"printf("thread %u has %.2f\n", threadIdx.x, value);"#
    }
    let output = output_of(&[], || {
        let stream = stream();
        greet(&stream, threads(2), 1.5)?;
        stream.synchronize()
    })?;
    if let Some(text) = output {
        assert!(text.contains("thread 0 has 1.50") && text.contains("thread 1 has 1.50"), "{text}");
    }
    Ok(())
}

#[test]
fn a_failed_assert_names_the_rust_line() -> Result<()> {
    let line = line!() + 3;
    #[kernel(unsafe(trusted))]
    fn insist(value: i32) {
        "assert(value > 0);"
    }
    let output = output_of(&[], || {
        let stream = stream();
        let error =
            insist(&stream, threads(1), -1).and_then(|()| stream.synchronize()).unwrap_err();
        assert!(!error.context_is_usable());
        println!("{error}");
        Ok(())
    })?;
    if let Some(text) = output {
        let place = format!("device_output.rs:{line}");
        assert!(text.contains(&place) && text.contains("value > 0"), "{text}");
    }
    Ok(())
}
