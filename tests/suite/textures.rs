//! Arrays, textures and surfaces.

use cuda_rt::memory::PitchedLayout;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::texture::{
    ArrayOptions, DeviceArray, Edge, Filter, LinearTexture, Sampling, Surface, Texture,
    TextureSource,
};
use cuda_rt::tune::Tuner;
use cuda_rt::vector::{Float2, Float4, Short2, UChar4};
use cuda_rt::{Device, ErrorKind, Result, sys};

use crate::support::{Gate, assert_refused, own_context, stream};

#[kernels]
mod probes {
    use super::*;

    #[kernel(unsafe(trusted))]
    pub fn line(texture: Texture<f32, 1>, x: f32, sample: &mut [f32]) {
        "sample[0] = tex1D<float>(texture, x);"
    }

    #[kernel(unsafe(trusted))]
    pub fn plane(texture: Texture<f32, 2>, x: f32, y: f32, sample: &mut [f32]) {
        "sample[0] = tex2D<float>(texture, x, y);"
    }

    #[kernel(unsafe(trusted))]
    pub fn volume(texture: Texture<f32, 3>, x: f32, y: f32, z: f32, sample: &mut [f32]) {
        "sample[0] = tex3D<float>(texture, x, y, z);"
    }

    #[kernel]
    pub fn add_position(surface: Surface<u32, 3>) {
        r#"
        auto [x, y, z] = threadIdx;
        unsigned old = surf3Dread<unsigned>(surface, 4 * x, y, z);
        surf3Dwrite(old + 100 * z + 10 * y + x, surface, 4 * x, y, z);
        "#
    }

    #[kernel]
    pub fn store(surface: Surface<f32, 1>, value: f32) {
        "surf1Dwrite(value, surface, 0);"
    }
}

#[kernel(unsafe(trusted))]
fn fetch<T: DeviceCopy>(texture: LinearTexture<T>, samples: &mut [T]) {
    "samples[threadIdx.x] = tex1Dfetch<T>(texture, threadIdx.x);"
}

fn one() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

/// The sample that `launch` stores.
fn sample(stream: &Stream, launch: impl Fn(&mut DeviceSlice<f32>) -> Result<()>) -> Result<f32> {
    let mut sample = stream.zeros(1)?;
    launch(&mut sample)?;
    Ok(stream.download(&sample)?[0])
}

fn fetched<T: DeviceCopy>(
    stream: &Stream,
    texture: &LinearTexture<T>,
    len: usize,
) -> Result<Vec<T>> {
    let mut samples = stream.alloc(len)?;
    fetch::<T>(stream, LaunchConfig::new(1, len), texture, &mut samples)?;
    stream.download(&samples)
}

/// An array that holds one number, and a surface for it.
fn cell(stream: &Stream, value: f32) -> Result<(DeviceArray<f32, 1>, Surface<f32, 1>)> {
    let mut array = stream.context().alloc_array_with([1], ArrayOptions::new().surface(true))?;
    stream.copy_to_array(
        &*stream.upload(&[value])?,
        PitchedLayout::rows(1),
        &mut array,
        [0],
        [1],
    )?;
    array.surface().map(|surface| (array, surface))
}

#[test]
fn arrays_of_each_rank_give_back_what_went_in() -> Result<()> {
    let stream = stream()?;
    let bytes: Vec<u8> = (0..105).collect();
    let pairs: Vec<_> = (0..105).map(|n| Short2::new(n, -n)).collect();
    let quads: Vec<_> = (0..105).map(|n| Float4::new(n as f32, 1.0, 2.0, 3.0)).collect();
    assert_eq!(stream.download_array(&stream.upload_array(&quads, [105])?)?, quads);
    assert_eq!(stream.download_array(&stream.upload_array(&pairs, [15, 7])?)?, pairs);
    assert_eq!(stream.download_array(&stream.upload_array(&bytes, [3, 5, 7])?)?, bytes);
    Ok(())
}

#[test]
fn regions_are_copied_in_out_and_between() -> Result<()> {
    let stream = stream()?;
    let mut cube = stream.upload_array(&[0_u16; 27], [3, 3, 3])?;
    let source = stream.upload(&(0..24).collect::<Vec<u16>>())?;
    let from = PitchedLayout::planes(4, 3).at([1, 2, 0]);
    stream.copy_to_array(&source, from, &mut cube, [1, 0, 1], [2, 1, 2])?;
    let mut expected = [0; 27];
    [expected[10], expected[11], expected[19], expected[20]] = [9, 10, 21, 22];
    assert_eq!(stream.download_array(&cube)?, expected);

    let mut column = stream.upload_array(&[7; 3], [1, 1, 3])?;
    stream.copy_between_arrays(&cube, [2, 0, 1], &mut column, [0, 0, 0], [1, 1, 2])?;
    let mut pinned = stream.context().alloc_pinned(6)?;
    stream.fill(&mut pinned, 1)?;
    let to = PitchedLayout::planes(2, 1).at([1, 0, 0]);
    stream.copy_from_array(&column, [0; 3], &mut pinned, to, [1, 1, 3])?;
    assert_eq!(*pinned.read()?, [1, 10, 1, 22, 1, 7]);
    Ok(())
}

#[test]
fn each_edge_and_filter_samples_as_documented() -> Result<()> {
    let stream = stream()?;
    let row = stream.upload_array(&[0.0_f32, 8.0, 16.0, 32.0], [4, 1])?;
    let plain = Sampling::new();
    let unit = Sampling::new().normalized(true);
    let cases = [
        (plain, 2.9, 16.0),
        (plain, 9.0, 32.0),
        (plain.filter(Filter::Linear), 2.75, 20.0),
        (plain.border([5.0; 4]), 4.5, 5.0),
        (unit, 0.3, 8.0),
        (unit.edge(Edge::Wrap), 1.3, 8.0),
        (unit.edge(Edge::Mirror), 1.3, 16.0),
    ];
    for (sampling, x, expected) in cases {
        let texture = row.texture(sampling)?;
        let got = sample(&stream, |out| probes::plane(&stream, one(), &texture, x, 0.5, out))?;
        assert_eq!(got, expected, "{sampling:?} at {x}");
        assert_eq!(texture.sampling()?, sampling);
    }
    Ok(())
}

#[test]
fn a_volume_is_blended_along_all_three_axes() -> Result<()> {
    let stream = stream()?;
    let corners: Vec<f32> = (0..8).map(|n| n as f32).collect();
    let smooth = Sampling::new().filter(Filter::Linear);
    let texture = stream.upload_array(&corners, [2, 2, 2])?.texture(smooth)?;
    let got =
        sample(&stream, |out| probes::volume(&stream, one(), &texture, 0.75, 1.0, 1.25, out))?;
    assert_eq!(got, 0.25 + 2.0 * 0.5 + 4.0 * 0.75);
    Ok(())
}

#[test]
fn the_sample_type_says_how_texels_are_read() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let colours = stream.upload(&[UChar4::new(0, 255, 51, 255)])?;
    let raw: Vec<UChar4> = fetched(&stream, &context.linear_texture(&colours)?, 2)?;
    assert_eq!(raw, [UChar4::new(0, 255, 51, 255), UChar4::default()]);
    let floats: Vec<Float4> = fetched(&stream, &context.linear_texture(&colours)?, 1)?;
    assert_eq!(floats, [Float4::new(0.0, 1.0, 0.2, 1.0)]);

    let signed = context.linear_texture(&*stream.upload(&[Short2::new(-32767, 32767)])?)?;
    assert_eq!(fetched::<Float2>(&stream, &signed, 1)?, [Float2::new(-1.0, 1.0)]);
    let halves = context.linear_texture(&*stream.upload(&[[f16::from_f32(1.5); 4]])?)?;
    assert_eq!(fetched(&stream, &halves, 1)?, [Float4::from([1.5; 4])]);
    Ok(())
}

#[test]
fn a_pitched_buffer_is_sampled_in_place() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let smooth = Sampling::new().filter(Filter::Linear);
    let mut image = stream.upload_pitched(&[1.0_f32, 2.0, 3.0, 5.0, 6.0, 7.0], [3, 2])?;
    let whole = context.pitched_texture(&image, image.layout(), [3, 2], smooth)?;
    let last_row = context.pitched_texture(&image, image.layout().at([0, 1, 0]), [3, 1], smooth)?;
    let at =
        |texture, x, y| sample(&stream, |out| probes::plane(&stream, one(), texture, x, y, out));
    assert_eq!([at(&whole, 2.5, 1.0)?, at(&last_row, 1.5, 0.5)?], [5.0, 6.0]);
    stream.fill(&mut image, 9.0)?;
    assert_eq!(at(&whole, 2.5, 1.0)?, 9.0);
    Ok(())
}

#[test]
fn a_surface_is_read_and_written() -> Result<()> {
    let stream = stream()?;
    let mut array =
        stream.context().alloc_array_with([2, 1, 2], ArrayOptions::new().surface(true))?;
    let thousands = stream.upload_array(&[1000, 2000, 3000, 4000], [2, 1, 2])?;
    stream.copy_between_arrays(&thousands, [0; 3], &mut array, [0; 3], [2, 1, 2])?;
    let surface = array.surface()?;
    let config = LaunchConfig::new(1, [2, 1, 2]);
    // Tuning runs it many times, and puts the array back.
    let tuner = Tuner::new("surface").store_nothing().candidate("only", [], ());
    // SAFETY: the block has the array's extent.
    tuner.run(&stream, &[], |stream, ()| unsafe {
        probes::add_position(stream, config, &surface)
    })?;
    assert_eq!(stream.download_array(&array)?, [1000, 2001, 3100, 4101]);
    Ok(())
}

#[test]
fn descriptors_are_read_back() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let options = ArrayOptions::new().surface(true);
    let array = context.alloc_array_with::<Short2, 2>([5, 3], options)?;
    let it = array.descriptor()?;
    assert_eq!([it.Width, it.Height, it.Depth], [5, 3, 0]);
    let expected = [sys::CU_AD_FORMAT_SIGNED_INT16, 2, sys::CUDA_ARRAY3D_SURFACE_LDST];
    assert_eq!([it.Format, it.NumChannels, it.Flags], expected);
    let texture = array.texture::<Short2>(Sampling::new())?;
    assert_eq!(texture.source()?, TextureSource::Array(array.as_raw()));

    let buffer = stream.zeros::<f32>(100)?;
    let start = buffer.ptr().address();
    let linear = context.linear_texture(&buffer)?.source()?;
    assert!(matches!(linear, TextureSource::Linear { address, bytes: 400 } if address == start));
    let rows =
        context.pitched_texture(&buffer, PitchedLayout::rows(16), [9, 4], Sampling::new())?;
    let expected = TextureSource::Pitched { address: start, extent: [9, 4], pitch_bytes: 64 };
    assert_eq!(rows.source()?, expected);
    Ok(())
}

#[test]
fn a_texture_waits_for_a_surface_and_a_surface_for_a_texture() -> Result<()> {
    let context = own_context()?;
    let writer = context.new_stream()?;
    let reader = context.new_stream()?;
    let (array, surface) = cell(&writer, 1.0)?;
    let texture = array.texture(Sampling::new())?;
    let mut seen = reader.zeros(1)?;
    probes::store_handle().load(&context)?;
    probes::line_handle().load(&context)?;
    // SAFETY: the array has a first element.
    let store = |value| unsafe { probes::store(&writer, one(), &surface, value) };

    let gate = Gate::close(&writer)?;
    store(2.0)?;
    probes::line(&reader, one(), &texture, 0.5, &mut seen)?;
    assert!(gate.holds(&reader)?);
    gate.open();
    assert_eq!(reader.download(&seen)?, [2.0]);

    let gate = Gate::close(&reader)?;
    probes::line(&reader, one(), &texture, 0.5, &mut seen)?;
    store(3.0)?;
    assert!(gate.holds(&writer)?);
    gate.open();
    assert_eq!((reader.download(&seen)?, reader.download_array(&array)?), (vec![2.0], vec![3.0]));
    Ok(())
}

/// Drops arrays, buffers, textures and surfaces while queued work and a graph still need them.
fn outlive_their_owners(context: &Context) -> Result<()> {
    let stream = context.new_stream()?;
    let mut queued = stream.zeros(1)?;
    let mut replayed = stream.zeros(1)?;
    let (array, surface) = cell(&stream, 1.0)?;
    let texture = array.texture(Sampling::new())?;
    let graph = stream.capture(|stream| {
        // SAFETY: the array has a first element.
        unsafe { probes::store(stream, one(), &surface, 4.0)? };
        probes::line(stream, one(), &texture, 0.5, &mut replayed)
    })?;
    let linear = context.linear_texture(&*stream.upload(&[7.0_f32])?)?;
    fetch_handle::<f32>().load(context)?;
    graph.preload(&stream)?;

    let gate = Gate::close(&stream)?;
    fetch::<f32>(&stream, one(), &linear, &mut queued)?;
    drop((array, surface, texture, linear));
    graph.launch(&stream)?;
    drop(graph);
    assert!(gate.holds(&stream)?, "dropping must not wait");
    gate.open();
    assert_eq!([stream.download(&queued)?, stream.download(&replayed)?], [[7.0], [4.0]]);
    Ok(())
}

#[test]
fn work_keeps_its_textures_alive() -> Result<()> {
    outlive_their_owners(&own_context()?)
}

#[test]
fn everything_is_released_and_dropped_arrays_make_room() -> Result<()> {
    let simulator = Simulator::builder().memory_limit(8 << 20).build().unwrap();
    let context = Device::simulated(&simulator, 0)?.new_context()?;
    outlive_their_owners(&context)?;
    assert_eq!(simulator.failures(), []);

    let large = || context.alloc_array::<f32, 2>([1024, 1280]);
    let first = large()?.texture::<f32>(Sampling::new())?;
    assert_eq!(large().unwrap_err().kind(), ErrorKind::OutOfMemory);
    drop(first);
    drop(large()?);
    drop(context);
    assert_eq!(simulator.leaks(), []);
    Ok(())
}

#[test]
fn impossible_arrays_and_regions_are_refused() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let plain = ArrayOptions::new();
    let flat = |extent, options| context.alloc_array_with::<f32, 2>(extent, options);
    let solid = |extent, options| context.alloc_array_with::<f32, 3>(extent, options);
    assert_refused(flat([4, 0], plain), &["[4, 0] `f32`", "empty"]);
    assert_refused(flat([usize::MAX, 2], plain), &["at most [131072, 65536]"]);
    assert_refused(solid([2, 2, 1 << 20], plain.surface(true)), &["at most [16384, 16384, 16384]"]);
    assert_refused(flat([4, 4], plain.layered(true)), &["need a 3D array"]);
    assert_refused(solid([4, 4, 4], plain.gather(true)), &["needs a 2D array"]);
    assert_refused(solid([4, 5, 6], plain.cubemap(true)), &["square"]);
    assert_refused(solid([4, 4, 12], plain.cubemap(true)), &["6 planes"]);
    assert_refused(stream.upload_array(&[0.0_f32; 5], [2, 3]), &["5 elements into 6", "[2, 3]"]);

    let mut array = flat([4, 4], plain)?;
    let mut buffer = stream.zeros(8)?;
    let rows = PitchedLayout::rows(4);
    assert_refused(array.surface(), &["ArrayOptions::new().surface(true)"]);
    let beyond = stream.copy_to_array(&buffer, rows, &mut array, [usize::MAX, 0], [4, 2]);
    assert_refused(beyond, &["in the target", "extent is [4, 4]"]);
    let short = stream.copy_from_array(&array, [0, 0], &mut buffer, rows, [4, 3]);
    assert_refused(short, &["in the target", "the slice has 8"]);
    stream.copy_from_array(&array, [0, 0], &mut buffer, rows, [0, 3])
}

#[test]
fn textures_that_would_sample_wrongly_are_refused() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let plain = Sampling::new();
    let bytes = stream.upload_array(&[1_u8, 2], [2])?;
    assert_refused(bytes.texture::<f32>(plain.edge(Edge::Wrap)), &["add `normalized`"]);
    assert_refused(bytes.texture::<u8>(plain.filter(Filter::Linear)), &["read them as floats"]);
    assert_refused(bytes.texture::<u8>(plain.border([1.0; 4])), &["border"]);
    assert_refused(bytes.texture::<u8>(plain.srgb(true)), &["`srgb` needs"]);

    let buffer = stream.zeros::<f32>(100)?;
    let rows =
        |pitch, extent| context.pitched_texture(&buffer, PitchedLayout::rows(pitch), extent, plain);
    assert_refused(context.linear_texture(&buffer.slice(1..)), &["aligned to 512 bytes"]);
    assert_refused(context.linear_texture(&buffer.slice(..0)), &["0 texels"]);
    assert_refused(rows(10, [10, 10]), &["40 bytes apart", "multiple of 32"]);
    assert_refused(rows(16, [16, 7]), &["[16, 7]", "the slice has 100"]);
    assert_refused(rows(16, [0, 2]), &["its extent is [0, 2]"]);

    let other = own_context()?.new_stream()?;
    let texture = bytes.texture(plain)?;
    assert_refused(other.context().linear_texture(&buffer), &["another context"]);
    assert_refused(other.download_array(&bytes), &["another context"]);
    let elsewhere = sample(&other, |out| probes::line(&other, one(), &texture, 0.5, out));
    assert_refused(elsewhere, &["parameter `texture`", "another context"]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn layers_cubes_gathers_and_srgb_work() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn special(
        layers: Texture<f32, 3>,
        cube: Texture<f32, 3>,
        square: Texture<f32, 2>,
        grey: Texture<f32, 1>,
        samples: &mut [f32],
    ) {
        r#"
        samples[0] = tex2DLayered<float>(layers, 0.5f, 0.5f, 4);
        samples[1] = texCubemap<float>(cube, 0, -1, 0);
        float4 four = tex2Dgather<float4>(square, 1, 1);
        samples[2] = four.x + four.y + four.z + four.w;
        samples[3] = roundf(100 * tex1D<float>(grey, 0.5f));
        "#
    }

    let stream = stream()?;
    let context = stream.context();
    let options = ArrayOptions::new();
    let plain = Sampling::new();
    let numbers = stream.upload(&[1.0_f32, 2.0, 4.0, 8.0, 16.0, 32.0])?;
    let planes = |options| {
        let mut array = context.alloc_array_with([1, 1, 6], options)?;
        stream.copy_to_array(
            &numbers,
            PitchedLayout::planes(1, 1),
            &mut array,
            [0; 3],
            [1, 1, 6],
        )?;
        array.texture(plain)
    };
    let layers = planes(options.layered(true))?;
    let cube = planes(options.cubemap(true))?;
    let mut square = context.alloc_array_with([2, 2], options.gather(true))?;
    stream.copy_to_array(&numbers, PitchedLayout::rows(2), &mut square, [0, 0], [2, 2])?;
    let grey = stream.upload_array(&[128_u8], [1])?.texture(plain.srgb(true))?;

    let mut samples = stream.zeros(4)?;
    special(&stream, one(), &layers, &cube, &square.texture(plain)?, &grey, &mut samples)?;
    // The fourth face is -y, and sRGB's 128 is 21.6% of white.
    assert_eq!(stream.download(&samples)?, [16.0, 8.0, 15.0, 22.0]);
    Ok(())
}
