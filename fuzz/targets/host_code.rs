//! The reader that sets host code aside.

#![no_main]

use cuda_rt_compile::source::without_host_code;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let wanted: Vec<_> = text.lines().take(1).map(str::to_owned).collect();
    let device_code = without_host_code(text, &wanted);
    assert_eq!(device_code.matches('\n').count(), text.matches('\n').count(), "no line moves");
});
