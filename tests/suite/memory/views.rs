//! Views of views, casts, owned parts and clones.

use std::marker::PhantomData;
use std::num::{Saturating, Wrapping};

use cuda_rt::prelude::*;
use cuda_rt::sim::{Resource, Simulator};
use cuda_rt::vector::Float4;
use cuda_rt::{DeviceView, DeviceViewMut, ErrorKind, Result};

use super::{assert_clean, context_on};
use crate::support::{Gate, assert_refused, own_context, stream};

fn head(cache: &DeviceSlice<u32>, layer: usize, head: usize) -> DeviceView<'_, u32> {
    cache.slice(layer * 64..(layer + 1) * 64).slice(head * 16..(head + 1) * 16)
}

fn per_layer(cache: &mut DeviceSlice<u32>, len: usize) -> Vec<DeviceViewMut<'_, u32>> {
    let mut rest = cache.slice_mut(..);
    let mut layers = Vec::new();
    while !rest.is_empty() {
        let (layer, later) = rest.into_split_at(len);
        layers.push(layer);
        rest = later;
    }
    layers
}

#[test]
fn views_of_views_outlive_the_views_that_they_came_from() -> Result<()> {
    let stream = stream()?;
    let mut cache = stream.upload(&Vec::from_iter(0..128))?;
    assert_eq!(stream.download(&head(&cache, 1, 2))?, Vec::from_iter(96..112));
    let (front, back) = cache.slice(10..).get(..4).unwrap().split_at(1);
    assert_eq!([stream.download(&front)?, stream.download(&back)?], [vec![10], vec![11, 12, 13]]);
    assert!(cache.split_at_checked(129).is_none() && back.split_at_checked(4).is_none());

    for (number, mut layer) in (0..).zip(per_layer(&mut cache, 32)) {
        stream.fill(&mut layer, number)?;
    }
    let last: DeviceView<'_, u32> = cache.slice_mut(90..).into_slice(5..7).into();
    assert_eq!(stream.download(&last)?, [2, 3]);
    Ok(())
}

#[test]
fn a_mutable_view_can_be_used_again_after_a_split_that_borrows_it() -> Result<()> {
    let stream = stream()?;
    let mut buffer = stream.upload(&[1, 2, 3, 4])?;
    let mut view = buffer.slice_mut(1..);
    let (front, mut back) = view.split_at_mut(1);
    stream.copy(&front, &mut back.slice_mut(1..))?;
    assert_eq!(stream.download(&view)?, [2, 3, 2]);
    Ok(())
}

#[test]
fn chunks_are_those_of_a_slice_from_either_end() -> Result<()> {
    let stream = stream()?;
    for (total, len) in [(0, 3), (1, 3), (6, 3), (7, 3), (7, 1), (5, usize::MAX)] {
        let host = Vec::from_iter(0..total as u16);
        let mut buffer = stream.upload(&host)?;
        let expected: Vec<_> = host.chunks(len).collect();
        let read = |part: &DeviceSlice<u16>| stream.download(part).unwrap();
        assert_eq!(buffer.chunks(len).len(), expected.len());
        assert_eq!(Vec::from_iter(buffer.chunks(len).map(|it| read(&it))), expected);
        let second = buffer.slice(..).chunks(len).nth(1);
        assert_eq!(second.map(|it| read(&it)).as_deref(), expected.get(1).copied());
        let backwards = buffer.chunks_mut(len).rev().map(|it| read(&it));
        assert!(backwards.eq(host.chunks(len).rev()), "{total} in chunks of {len}");
        assert_eq!(Vec::from_iter(buffer.into_chunks(len).map(|it| read(&it))), expected);
    }
    Ok(())
}

#[test]
#[should_panic(expected = "a chunk must have at least one element")]
fn chunks_of_nothing_panic() {
    _ = stream().unwrap().zeros::<u8>(4).unwrap().chunks(0);
}

#[test]
fn a_cast_is_the_same_bytes_and_a_checked_kernel_stays_within_them() -> Result<()> {
    #[kernel(checked)]
    fn reverse(quads: &mut [Float4]) {
        "float4 it = quads[threadIdx.x]; quads[threadIdx.x] = make_float4(it.w, it.z, it.y, it.x);"
    }
    let stream = stream()?;
    let mut floats = stream.upload(&Vec::from_iter((0..16).map(|n| n as f32)))?;
    let mut quads = floats.slice_mut(4..12).into_cast::<Float4>()?;
    assert_eq!(quads.len(), 2);
    reverse(&stream, LaunchConfig::new(1, 3), &mut quads)?;
    assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::BadIndex);
    let expected = [0, 1, 2, 3, 7, 6, 5, 4, 11, 10, 9, 8, 12, 13, 14, 15].map(|n| n as f32);
    assert_eq!(stream.download(&floats)?, expected);

    assert_eq!(stream.download(&*floats.slice(1..2).cast::<u8>()?)?, 1_f32.to_le_bytes());
    stream.fill(&mut *floats.cast_mut::<bf16>()?, bf16::ONE)?;
    assert_eq!(stream.download(&floats)?, [f32::from_bits(0x3f80_3f80); 16]);
    Ok(())
}

#[test]
fn a_cast_needs_whole_aligned_elements_and_loses_nothing() -> Result<()> {
    let stream = stream()?;
    let bytes = stream.upload(&Vec::from_iter(0..40_u8))?;
    for (start, end) in (0..=20).flat_map(|start| (start..=40).map(move |end| (start, end))) {
        let part = bytes.slice(start..end);
        let fits = |size, align| {
            (start % align == 0 && (end - start) % size == 0).then_some((end - start) / size)
        };
        assert_eq!(part.cast::<Float4>().ok().map(|it| it.len()), fits(16, 16));
        assert_eq!(part.cast::<[u16; 3]>().ok().map(|it| it.len()), fits(6, 2));
    }
    assert_refused(
        bytes.slice(..7).cast::<f32>(),
        &["7 elements of `u8` to `f32`", "multiple of 4"],
    );
    assert_refused(bytes.slice(2..6).cast::<f32>(), &["aligned to 4", "2 past", "`try_clone`"]);
    assert_refused(bytes.cast::<[u8; 0]>(), &["no size"]);
    assert!(stream.alloc::<u8>(0)?.cast::<f64>()?.is_empty());

    let refused = bytes.into_slice(1..5).into_cast::<u32>().unwrap_err().value;
    let aligned = refused.try_clone(&stream)?.into_cast::<u32>()?;
    assert_eq!(stream.download(&aligned)?, [0x0403_0201]);
    Ok(())
}

#[test]
fn owned_parts_share_their_order_and_the_last_frees_the_allocation() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    let stream = context_on(&simulator, 0)?.new_stream()?;
    let mut front = stream.upload(&[1, 2, 3, 4, 5])?;
    let mut back = front.split_off(3);
    stream.copy(&front.slice(1..), &mut back)?;
    assert_eq!((front.len(), front.split_off(3).len()), (3, 0));
    drop(front);
    stream.synchronize()?;
    assert_eq!(simulator.live(Resource::DeviceMemory), 1);
    assert_eq!(stream.context().new_stream()?.download(&back)?, [2, 3]);
    drop((back, stream));
    assert_clean(&simulator);
    Ok(())
}

#[test]
fn a_clone_follows_earlier_writes_and_is_apart_from_later_ones() -> Result<()> {
    let context = own_context()?;
    let writer = context.new_stream()?;
    let cloner = context.new_stream()?;
    let mut original = writer.zeros::<u32>(3)?;
    let gate = Gate::close(&writer)?;
    writer.fill(&mut original, 1)?;
    let clone = original.slice(1..).try_clone(&cloner)?;
    writer.fill(&mut original, 2)?;
    gate.open();
    assert_eq!((cloner.download(&clone)?, cloner.download(&original)?), (vec![1; 2], vec![2; 3]));
    Ok(())
}

#[test]
fn markers_and_wrappers_are_plain_data_that_cpp_does_not_see() -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Token {}

    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C)]
    struct Id<Kind> {
        kind: PhantomData<Kind>,
        index: Wrapping<u32>,
        of_floats: PhantomData<f32>,
    }

    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(transparent)]
    struct Step<Kind>(PhantomData<Kind>, Saturating<u32>);

    #[kernel(checked)]
    fn advance(ids: &mut [Id<Token>], step: Step<Token>, sum: &mut [Wrapping<u32>]) {
        "static_assert(sizeof(ids[0]) == 4); ids[0].index += step; sum[0] += ids[0].index;"
    }

    let id =
        |index| Id::<Token> { kind: PhantomData, index: Wrapping(index), of_floats: PhantomData };
    let stream = stream()?;
    let mut ids = stream.upload(&[id(u32::MAX)])?;
    let mut sum = stream.upload(&[Wrapping(3_u32)])?;
    advance(
        &stream,
        LaunchConfig::new(1, 1),
        &mut ids,
        Step(PhantomData, Saturating(5)),
        &mut sum,
    )?;
    assert_eq!((stream.download(&ids)?, stream.download(&sum)?), (vec![id(4)], vec![Wrapping(7)]));
    assert_eq!(stream.download(&*stream.upload(&[PhantomData::<str>; 2])?)?.len(), 2);
    Ok(())
}
