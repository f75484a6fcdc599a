use cuda_rt::prelude::*;
use cuda_rt::tensor_map::TensorMap;

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Row {
    values: DevicePtr<f32>,
}

#[kernel(checked)]
fn pointers(plain: DevicePtr<f32>, inside: Row, elements: Option<&[Row]>, map: TensorMap<f32>) { "" }

#[kernel(checked)]
fn other_elements(x: &[f32]) { "__global__ void other_elements(int* x) {}" }

#[kernel(checked, unsafe(trusted))]
fn both() { "" }

#[kernel(checked)]
unsafe fn not_safe() { "" }

#[kernels(checked)]
mod inherited {
    #[kernel(unsafe(trusted))]
    pub fn k() { "" }
}

#[kernel]
fn places(#[in_place] a: &[u8], #[in_place(a)] b: &[u8], #[in_place(d)] c: u8, d: &mut [u8]) { "" }

fn main() {}
