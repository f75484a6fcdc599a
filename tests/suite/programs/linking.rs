//! Several files in one module, and kernels that need the device runtime.

use std::fs;

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;

use super::{assert_fails, result_of};
use crate::support::stream;

const CALLER: &str =
    "__device__ float twice(float);\n__global__ void k(float* x) { *x = twice(*x); }";
const CALLEE: &str = "__device__ float twice(float x) { return 2 * x; }";
const PARENT: &str = "__global__ void child(float* x) { *x = 9; }
                      __global__ void k(float* x) { child<<<1, 1>>>(x); }";

#[kernels(file = ["tests/kernels/linked/main.cu", "tests/kernels/linked/library.cu"])]
mod linked {
    use cuda_rt::DevicePtr;

    #[kernel(name = "offset")]
    pub static OFFSET: i32;
    pub fn first(out: DevicePtr<i32>);
    pub fn second(out: DevicePtr<i32>);
}

#[test]
fn linked_files_share_functions_and_variables_but_not_static_ones() -> Result<()> {
    let stream = stream()?;
    let mut out = stream.upload(&[5])?;
    // SAFETY: it touches the one element.
    unsafe { linked::first(&stream, LaunchConfig::new(1, 1), &mut out)? };
    assert_eq!(stream.download(&out)?, [111]);

    linked::OFFSET.write(&stream, &11)?;
    // SAFETY: as above.
    unsafe { linked::second(&stream, LaunchConfig::new(1, 1), &mut out)? };
    assert_eq!(stream.download(&out)?, [100]);
    Ok(())
}

#[test]
fn a_function_has_to_be_defined_exactly_once() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [one, other, empty] =
        [("one.cu", CALLEE), ("other.cu", CALLEE), ("empty.cu", "")].map(|(name, text)| {
            let path = folder.path().join(name);
            fs::write(&path, text).unwrap();
            path
        });
    let caller = || KernelSource::new(CALLER);
    assert_eq!(result_of(caller().link(&one))?, 4.0);
    assert_fails(caller(), &["`twice` is declared but not defined", "`KernelSource::link`"]);
    assert_fails(caller().link(empty), &["none of its files defines `twice`"]);
    assert_fails(caller().link(one).link(other), &["two files define `twice`"]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_launches_a_kernel() -> Result<()> {
    assert_eq!(result_of(KernelSource::new(PARENT))?, 9.0);
    assert_eq!(result_of(KernelSource::new(PARENT).option("-rdc=true"))?, 9.0);
    let allocates =
        "__global__ void k(float* x) { void* p; *x = cudaMalloc(&p, 8) + 9; cudaFree(p); }";
    assert_eq!(result_of(KernelSource::new(format!("{allocates} int main() {{}}")))?, 9.0);
    Ok(())
}

#[test]
fn a_kernel_that_launches_a_kernel_compiles_without_an_option() -> Result<()> {
    KernelSource::new(PARENT).kernel::<(DevicePtr<f32>,)>("k")?.check("sm_80")
}
