//! The check that a cubin, a fatbin or PTX is whole, before a driver sees it.

#![no_main]

#[allow(dead_code, reason = "the runtime uses the rest")]
#[path = "../../cuda-rt/src/module/image.rs"]
mod image;

use cuda_rt_sys::driver::CU_JIT_INPUT_PTX;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(code) = image::Code::new(bytes) else { return };
    let copy = code.as_bytes();
    match code.kind {
        CU_JIT_INPUT_PTX => assert_eq!(copy.iter().position(|&b| b == 0), Some(copy.len() - 1)),
        _ => assert_eq!(copy, bytes),
    }
});
