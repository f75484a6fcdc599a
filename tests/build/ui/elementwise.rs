use cuda_rt::prelude::*;
use cuda_rt::Result;

#[kernel(elementwise, block = 64, name = "other", unsafe(trusted))]
fn options(x: &mut f32) { "" }

#[kernel(elementwise)]
unsafe fn not_safe(x: &mut f32) { "" }

#[kernel(elementwise)]
fn no_element(x: &mut [f32]) { "" }

#[kernel(elementwise)]
fn no_body(x: &mut f32);

#[kernel(elementwise)]
fn source(x: &mut f32) { "__global__ void source(float* x) {}" }

#[kernel(elementwise)]
fn marks(#[reduce(sum)] x: &f32, #[reduce(mean)] y: &mut f32, #[reduce("a * b")] z: &mut f32, #[index] i: u32) { "" }

#[kernel(elementwise)]
fn places(#[in_place(total)] x: &f32, #[reduce(sum)] total: &mut f32, #[grid_constant] y: &f32) { "" }

#[kernel]
fn plain(#[index] i: usize) { "" }

#[kernel(elementwise)]
fn pointers(x: &mut DevicePtr<f32>) { "" }

#[kernel(elementwise)]
fn double(x: &f32, out: &mut f32) { "out = 2 * x;" }

fn one_buffer_on_both_sides(stream: &Stream, mut data: DeviceBuffer<f32>) -> Result<()> {
    double(stream, &data.tensor([2])?.flip(0), &mut data)
}

fn writing_a_broadcast(stream: &Stream, x: DeviceBuffer<f32>, out: DeviceBuffer<f32>) -> Result<()> {
    double(stream, &x, &mut out.tensor([1])?.broadcast([2])?)
}

fn another_element_type(stream: &Stream, x: DeviceBuffer<f64>, mut out: DeviceBuffer<f32>) -> Result<()> {
    double(stream, &x, &mut out)
}

fn main() {}
