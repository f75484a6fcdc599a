//! The reader of C++ declarations.

#![no_main]

use cuda_rt_compile::source::declaration::Index;

fn index(text: &str) -> Index<'_> {
    let mut index = Index::default();
    index.read(0, 1, text);
    index
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let commented = format!("/* __global__ void k(int); */{text}");
    let plain = index(text);
    let commented = index(&commented);
    assert_eq!(plain.kernel_names(), commented.kernel_names());
    for name in plain.kernel_names().into_iter().chain(text.lines().next()) {
        assert_eq!(plain.lookup(name), commented.lookup(name), "a comment changes nothing");
    }
});
