use cuda_rt::prelude::*;

#[kernel]
struct NotAFunction;

#[kernels]
fn not_a_module() {}

#[kernel]
const async extern "C" fn qualified(x: i32) -> i32 { "" }

#[kernel(unsafe(trusted))]
unsafe fn both() { "" }

#[kernel]
fn patterns(self, (a, b): Pair, x: i32, x: i32, #[cfg(unix)] y: i32, _: ...) { "" }

#[kernel]
fn host_shapes(a: *mut f32, b: [f32], c: (i32, i32), d: impl Copy, e: fn(), f: &[f32; 4]) { "" }

#[kernel]
#[allow(non_camel_case_types)]
fn keywords<class: DeviceCopy>(new: i32, größe: i32) { "" }

#[kernel]
fn rust_body(x: i32) { let y = x; }

#[kernel]
fn empty_body() {}

#[kernel]
fn no_body();

#[kernels]
mod no_source {
    pub fn k();
}

type Pair = [i32; 2];

// Uses of a refused kernel raise no errors of their own.
fn launch(stream: &Stream) -> cuda_rt::Result<()> {
    let _ = (NotAFunction, keywords_handle::<f32>(), no_source::k_handle());
    unsafe { rust_body(stream, LaunchConfig::new(1, 1), 3) }
}

fn main() {}
