use cuda_rt::prelude::*;

type Count = i64;

#[kernel]
fn types(n: Count, out: DeviceConstPtr<f32>, x: &[f32], h: DevicePtr<f32>, p: u64) {
    r#"
    __global__ void types(int n, float* out, const float* x, __half* h, Particle* p) {}
    "#
}

#[kernel]
fn too_many(a: i32, b: i32) { "__global__ void too_many(int a) {}" }

#[kernel]
fn too_few(a: i32) { "__global__ void too_few(int a, const float* b) {}" }

#[kernel]
fn misspelled() { "__global__ void mispelled() {} __global__ void other() {}" }

#[kernels(source = "", bind_all)]
mod without_the_feature {}

#[kernel(file = "kernels/absent.cu", include_dirs("absent"))]
fn no_file();

#[kernel(file = "Cargo.toml")]
fn file_and_body() { "" }

#[kernels(file = "Cargo.toml", source = "")]
mod file_and_source {}

#[kernel]
fn no_header() { "#include \"absent.cuh\"" }

#[kernel]
fn nul() { "int a;\0" }

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Nested { inner: [DevicePtr<f32>; 2] }

#[kernel(unsafe(trusted))]
fn trusted_pointers(a: DeviceConstPtr<f32>, b: &[Nested]) { "" }

fn main() {}
