//! A path tracer. The picture is small by default, so that the simulator can draw it too.
//!
//! `cargo run --release --example path_tracer -- [WIDTH] [PASSES] [FILE]`

mod scene;

use std::error::Error;
use std::fs::File;
use std::io::{BufWriter, IsTerminal, stderr};

use cuda_rt::prelude::*;
use cuda_rt::vector::Float3;
use scene::{Camera, Sky, Sphere};

#[kernel(checked, file = "examples/path_tracer/trace.cu")]
fn trace(camera: Camera, sky: Sky, scene: &[Sphere], pass: u32, film: &mut [Float3]);

/// The mean light at each pixel over `passes` paths.
fn render(
    camera: Camera,
    sky: Sky,
    scene: &[Sphere],
    passes: u32,
) -> cuda_rt::Result<Vec<[f32; 3]>> {
    let stream = Context::auto()?.new_stream()?;
    let scene = stream.upload(scene)?;
    let mut film = stream.zeros(camera.width as usize * camera.height as usize)?;
    let config = LaunchConfig::cover((camera.width, camera.height), (8, 8));

    for pass in 1..=passes {
        trace(&stream, config, camera, sky, &scene, pass, &mut film)?;
        if pass == passes || pass % passes.div_ceil(BAR as u32) == 0 {
            stream.synchronize()?;
            show_progress(pass, passes);
        }
    }
    let mean = |sum: Float3| [sum.x, sum.y, sum.z].map(|channel| channel / passes as f32);
    Ok(stream.download(&film)?.into_iter().map(mean).collect())
}

const BAR: usize = 40;

fn show_progress(done: u32, all: u32) {
    if stderr().is_terminal() {
        let bar = "#".repeat(BAR * done as usize / all as usize);
        eprint!("\r[{bar:BAR$}] {done} of {all} passes{}", if done == all { "\n" } else { "" });
    }
}

fn save(path: &str, camera: Camera, pixels: &[[f32; 3]]) -> Result<(), Box<dyn Error>> {
    let file = File::create(path).map_err(|error| format!("could not create {path}: {error}"))?;
    let mut encoder = png::Encoder::new(BufWriter::new(file), camera.width, camera.height);
    encoder.set_color(png::ColorType::Rgb);
    let gamma = |light: &f32| (255.0 * light.powf(1.0 / 2.2)).round() as u8;
    let bytes: Vec<u8> = pixels.as_flattened().iter().map(gamma).collect();
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&bytes)?;
    Ok(writer.finish()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut number = |name, default, least| match arguments.next().map(|text| text.parse::<u32>()) {
        None => Ok(default),
        Some(Ok(value)) if value >= least => Ok(value),
        Some(_) => Err(format!("usage: [WIDTH] [PASSES] [FILE], where {name} is {least} or more")),
    };
    let width = number("WIDTH", 240, 3)?;
    let passes = number("PASSES", 16, 1)?;
    let path = arguments.next().unwrap_or("path_tracer.png".into());

    let camera = Camera::new(width, width / 3);
    save(&path, camera, &render(camera, scene::DUSK, &scene::spheres(), passes)?)?;
    println!("wrote {path}");
    Ok(())
}

/// Under an even sky, a lone convex surface shows its colour exactly, however it scatters.
#[test]
fn examples_path_tracer_keeps_the_energy_of_an_even_sky() -> cuda_rt::Result<()> {
    use scene::{Material, xyz};

    trace_handle().check("sm_90")?;
    let sky = Sky { horizon: xyz(1.0, 1.0, 1.0), zenith: xyz(1.0, 1.0, 1.0) };
    let material = Material::opaque(xyz(0.25, 0.5, 0.75), 1.0);
    let scene = [Sphere { centre: xyz(0.0, 0.8, 0.0), radius: 2.0, material }];
    let pixels = render(Camera::new(15, 15), sky, &scene, 4)?;

    let is = |pixel: [f32; 3], want: [f32; 3]| (0..3).all(|i| (pixel[i] - want[i]).abs() < 1e-5);
    assert!(is(pixels[7 * 15 + 7], [0.25, 0.5, 0.75]) && is(pixels[0], [1.0; 3]), "{pixels:?}");
    Ok(())
}
