use cuda_rt::prelude::*;
use cuda_rt::memory::PinnedBuffer;
use cuda_rt::Result;

#[kernel(unsafe(trusted))]
fn add(source: &[u32], target: &mut [u32]) {
    "target[0] += source[0];"
}

fn one_buffer_on_both_sides(stream: &Stream, mut data: DeviceBuffer<u32>) -> Result<()> {
    add(stream, LaunchConfig::new(1, 1), &data, &mut data)
}

fn overlapping_views(stream: &Stream, mut data: DeviceBuffer<u32>) -> Result<()> {
    stream.copy(&data.slice(..2), &mut data.slice_mut(1..3))
}

fn a_write_under_a_guard(stream: &Stream, mut pinned: PinnedBuffer<u32>) -> Result<u32> {
    let guard = pinned.read()?;
    stream.fill(&mut pinned, 1)?;
    Ok(guard[0])
}

fn a_reference_past_its_guard(pinned: &PinnedBuffer<u32>) -> Result<&u32> {
    Ok(&pinned.read()?[0])
}

fn a_closure_that_borrows(stream: &Stream, mut count: u32) -> Result<()> {
    stream.run_on_host(|| count += 1)
}

fn pinning_borrowed_memory(context: &Context, memory: &mut [u32]) {
    std::mem::forget(context.register(memory));
}

fn a_part_beside_the_view_that_it_used_up(stream: &Stream, data: &mut DeviceSlice<u32>) -> Result<()> {
    let whole = data.slice_mut(..);
    let (mut front, _) = whole.into_split_at(1);
    stream.copy(&whole.slice(..1), &mut front)
}

fn each_mutable_chunk_twice(data: &mut DeviceSlice<u32>) {
    let chunks = data.chunks_mut(1);
    let again = data.chunks_mut(1);
    drop((chunks, again));
}

fn a_tensor_beside_a_write_to_its_buffer(stream: &Stream, data: &mut DeviceSlice<u32>) -> Result<()> {
    let front = data.slice(..4).tensor([2, 2])?;
    stream.copy_tensor(&front, &mut data.slice_mut(..4).into_tensor([2, 2])?)
}

fn main() {}
