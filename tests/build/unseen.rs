//! Correct kernels whose C++ depends on what `build-check` cannot see.

#![deny(missing_docs)]
#![forbid(unsafe_code)]

extern crate gpu as cuda_rt;

use cuda_rt::prelude::*;

/// Defined in C++ only at run time.
#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
pub struct Particle {
    mass: f32,
}

type Halves = DevicePtr<f16>;

#[kernel]
pub fn struct_in_body(all: &mut [Particle]) {
    "Particle& p = all[0]; p.mass = Particle{1}.mass;"
}

#[kernel]
pub fn struct_in_source(p: Particle) {
    "__global__ void struct_in_source(Particle p) {}"
}

#[kernel]
pub fn alias(x: Halves) {
    "*x = __half(1.0f);"
}

#[kernel]
pub fn generic<T: DeviceCopy, const N: usize>(x: &mut [T]) {
    "T tile[N]; tile[0] = x[0]; x[1] = tile[0];"
}

#[kernel]
pub fn only_on_hopper() {
    "static_assert(__CUDA_ARCH__ == 900);"
}

/// One kernel's parameter brings the definition that another uses.
#[kernels]
pub mod shared {
    pub fn takes(p: super::Particle) {
        ""
    }
    pub fn mentions(x: &mut [f32]) {
        "x[0] = sizeof(Particle);"
    }
    #[cfg(any())]
    pub fn never_built() {
        "not C++ @"
    }
}
