use std::rc::Rc;

use cuda_rt::prelude::*;
use cuda_rt::memory::PinnedBuffer;
use cuda_rt::Result;

fn swapping_the_memory_of_two_buffers(mut pinned: PinnedBuffer<u32>, mut other: DeviceBuffer<u32>) {
    std::mem::swap::<DeviceSlice<u32>>(&mut pinned, &mut other);
}

fn a_closure_that_must_stay_on_its_thread(stream: &Stream, shared: Rc<u32>) -> Result<()> {
    stream.run_on_host(move || drop(shared))
}

#[derive(Clone, Copy)]
#[repr(C)]
struct WithoutItsDerive(f32);

#[kernel]
fn in_a_slice(all: &mut [WithoutItsDerive]) {
    ""
}

fn main() {}
