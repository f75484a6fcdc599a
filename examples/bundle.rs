//! Ships kernels to a machine that has the driver and no NVRTC.
//!
//! ```text
//! cargo run --example bundle -- build kernels.bundle    # needs NVRTC, but no GPU
//! cargo run --example bundle -- run kernels.bundle      # needs no NVRTC
//! ```
//!
//! Without arguments it does one after the other.

use std::env;

use cuda_rt::Result;
use cuda_rt::compile::Bundle;
use cuda_rt::prelude::*;

#[kernel(checked)]
fn scale<T: DeviceCopy>(factor: T, data: &mut [T]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < data.size()) data[i] *= factor;
    "#
}

/// Each instance of a generic kernel is listed. Later GPUs make do with the PTX for `sm_90`.
fn build() -> Result<Bundle> {
    let mut bundle = Bundle::new();
    bundle.add([scale_handle::<f32>(), scale_handle::<i64>()], &["sm_75", "sm_80", "sm_90"])?;
    Ok(bundle)
}

fn run(bundle: Bundle) -> Result<()> {
    bundle.install();

    let stream = Context::auto()?.new_stream()?;
    let mut floats = stream.upload(&[1.0_f32, -2.0, 3.0])?;
    let mut integers = stream.upload(&[1_i64 << 40, -5])?;
    scale(&stream, LaunchConfig::linear(3), 0.5, &mut floats)?;
    scale(&stream, LaunchConfig::linear(2), 3, &mut integers)?;
    assert_eq!(stream.download(&floats)?, [0.5, -1.0, 1.5]);
    assert_eq!(stream.download(&integers)?, [3 << 40, -15]);

    let origin = scale_handle::<f32>().image("sm_80")?.provenance();
    println!("both results are right; the code came from: {origin:?}");
    Ok(())
}

fn main() -> Result<()> {
    match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => run(Bundle::from_bytes(&build()?.to_bytes())?),
        [mode, path] if mode == "build" => build()?.save(path),
        [mode, path] if mode == "run" => run(Bundle::load(path)?),
        _ => {
            eprintln!("usage: bundle [build FILE | run FILE]");
            std::process::exit(2)
        }
    }
}

#[test]
fn examples_bundle() -> Result<()> {
    run(Bundle::from_bytes(&build()?.to_bytes())?)?;
    assert_eq!(
        scale_handle::<i64>().image("sm_90")?.provenance(),
        cuda_rt::compile::Provenance::Bundle
    );
    Ok(())
}
