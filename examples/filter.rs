//! An image filter: a kernel samples a picture through a texture, at swirled coordinates, and writes
//! the result to a surface. The texture unit converts the bytes, blends them and mirrors the edges.
//!
//! `cargo run --example filter [FILE]` writes the picture and the result, side by side, to a PNG.

use std::error::Error;
use std::fs::File;
use std::path::Path;

use cuda_rt::prelude::*;
use cuda_rt::texture::{ArrayOptions, Edge, Filter, Sampling, Surface, Texture};
use cuda_rt::vector::{Float4, UChar4};

const SIDE: usize = 250;
/// How far the centre is turned, in radians.
const TWIST: f32 = 4.0;

#[kernel(checked)]
fn swirl(picture: Texture<Float4, 2>, result: Surface<UChar4, 2>, side: u32, twist: f32) {
    r#"
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= side || y >= side) return;

    float u = (x + 0.5f) / side - 0.5f, v = (y + 0.5f) / side - 0.5f;
    float angle = twist / (1 + 24 * (u * u + v * v));
    float sine = sinf(angle), cosine = cosf(angle);
    float4 colour = tex2D<float4>(picture, 0.5f + u * cosine - v * sine, 0.5f + u * sine + v * cosine);

    auto byte = [](float level) { return (unsigned char)(255 * level + 0.5f); };
    uchar4 pixel = {byte(colour.x), byte(colour.y), byte(colour.z), byte(colour.w)};
    surf2Dwrite(pixel, result, x * sizeof pixel, y, cudaBoundaryModeZero);
    "#
}

/// A chequerboard over a gradient.
fn picture(x: usize, y: usize) -> [u8; 4] {
    let [red, green] = [x, y].map(|at| (at * 255 / SIDE) as u8);
    if (x / 25 + y / 25).is_multiple_of(2) { [red, green, 220, 255] } else { [20, 24, 48, 255] }
}

/// What the kernel should make of a pixel.
fn swirl_on_host(x: usize, y: usize) -> [f32; 4] {
    let [u, v] = [x, y].map(|at| (at as f32 + 0.5) / SIDE as f32 - 0.5);
    let (sine, cosine) = (TWIST / (1.0 + 24.0 * (u * u + v * v))).sin_cos();
    let [columns, rows] = [u * cosine - v * sine, u * sine + v * cosine].map(|at| {
        let at = (at + 0.5) * SIDE as f32 - 0.5;
        let first = at.floor() as isize;
        let weight = at - at.floor();
        let period = 2 * SIDE as isize;
        let mirrored = |at: isize| at.rem_euclid(period).min((-1 - at).rem_euclid(period)) as usize;
        [(mirrored(first), 1.0 - weight), (mirrored(first + 1), weight)]
    });
    std::array::from_fn(|channel| {
        let blend_row = |y| columns.map(|(x, weight)| weight * f32::from(picture(x, y)[channel]));
        rows.iter().map(|&(y, weight)| weight * blend_row(y).iter().sum::<f32>()).sum()
    })
}

fn run(path: &Path) -> Result<(), Box<dyn Error>> {
    let pixels = || (0..SIDE).flat_map(|y| (0..SIDE).map(move |x| (x, y)));
    let before: Vec<UChar4> = pixels().map(|(x, y)| picture(x, y).into()).collect();

    let context = Context::auto()?;
    let stream = context.new_stream()?;
    let sampling = Sampling::new().filter(Filter::Linear).normalized(true).edge(Edge::Mirror);
    let texture = stream.upload_array(&before, [SIDE, SIDE])?.texture(sampling)?;
    let mut result = context.alloc_array_with([SIDE, SIDE], ArrayOptions::new().surface(true))?;
    let config = LaunchConfig::cover([SIDE, SIDE], [16, 16]);
    swirl(&stream, config, &texture, &result.surface()?, SIDE as u32, TWIST)?;
    let after = stream.download_array(&result)?;

    for ((x, y), &pixel) in pixels().zip(&after) {
        // The texture unit's weights have only eight bits.
        let got = <[u8; 4]>::from(pixel);
        let expected = swirl_on_host(x, y);
        let is_close = (0..4).all(|at| (f32::from(got[at]) - expected[at]).abs() < 2.5);
        assert!(is_close, "pixel ({x}, {y}) is {got:?}, and {expected:?} on the host");
    }

    let rows = before.chunks(SIDE).zip(after.chunks(SIDE)).flat_map(|(left, right)| [left, right]);
    let bytes: Vec<u8> = rows.flatten().flat_map(|&pixel| <[u8; 4]>::from(pixel)).collect();
    let file = File::create(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut encoder = png::Encoder::new(file, 2 * SIDE as u32, SIDE as u32);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&bytes)?;
    writer.finish()?;
    println!("wrote {}; every pixel is as on the host", path.display());
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    run(std::env::args_os().nth(1).unwrap_or("filter.png".into()).as_ref())
}

#[test]
fn examples_filter() -> Result<(), Box<dyn Error>> {
    swirl_handle().check("sm_90")?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("filter.png");
    run(&path)?;
    let reader = png::Decoder::new(std::io::BufReader::new(File::open(path)?)).read_info()?;
    assert_eq!(reader.info().size(), (2 * SIDE as u32, SIDE as u32));
    Ok(())
}
