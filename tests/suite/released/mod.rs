//! What users stored with a release still serves, with no NVRTC and no new tuning.
//!
//! Each folder holds what one release wrote of `kernels` and, if it had those, of `checked`. Never
//! write one again. `CUDA_RT_STORE_RELEASE=FOLDER` makes the test write a new one first.

mod checked;
mod kernels;

use std::path::{Path, PathBuf};
use std::{env, fs};

use cuda_rt::compile::Bundle;
use cuda_rt::prelude::*;
use cuda_rt::tune::Tuner;
use cuda_rt::types::Complex32;
use cuda_rt::vector::Float4;
use cuda_rt::{ErrorKind, KernelHandle, Result};

use self::kernels::*;
use crate::support::{child, expect_pass, is_child, stream};

const BUNDLE_FILE: &str = "kernels.bundle";
const CHECKED_FILE: &str = "checked.bundle";
const PROBLEM: [usize; 2] = [4096, 512];

/// The name and the contents of each file of a release.
macro_rules! files {
    ($release:literal: $($name:literal),*) => {
        &[$(($name, include_bytes!(concat!($release, "/", $name)))),*]
    };
}

type Files = &'static [(&'static str, &'static [u8])];

const RELEASES: &[Files] = &[
    files!("0.1.0": "kernels.bundle", "released-2dbd9723c8854263fe1497890a08853a.txt"),
    files!("format-2": "kernels.bundle", "checked.bundle", "released-2dbd9723c8854263fe1497890a08853a.txt"),
];

#[test]
fn the_files_of_each_release_serve_without_nvrtc() -> Result<()> {
    if is_child() {
        return run_from(&PathBuf::from(env::var_os("STORED").unwrap()));
    }
    if let Some(folder) = env::var_os("CUDA_RT_STORE_RELEASE") {
        store(Path::new(&folder))?;
    }
    for files in RELEASES {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in *files {
            fs::write(folder.path().join(name), bytes).unwrap();
        }
        let run = || child().env("STORED", folder.path()).env("CUDA_RT_NVRTC", "none").spawn();
        expect_pass(run());

        // A bundle that this release opens and saves again loses nothing.
        for (name, _) in files.iter().filter(|(name, _)| name.ends_with(".bundle")) {
            let path = folder.path().join(name);
            Bundle::load(&path)?.save(&path)?;
        }
        expect_pass(run());
    }
    Ok(())
}

fn store(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).unwrap();
    bundle()?.save(folder.join(BUNDLE_FILE))?;
    checked::bundle()?.save(folder.join(CHECKED_FILE))?;
    let stream = Context::simulated()?.new_stream()?;
    let mut out = stream.zeros(1)?;
    let tuner = tuner(folder)?;
    let launch = |stream: &Stream, &repeats: &u32| {
        (0..repeats).try_for_each(|_| body(stream, LaunchConfig::new(1, 1), 1, &mut out))
    };
    tuner.choose(&stream, &PROBLEM, launch).map(drop)
}

/// Each candidate is a number of launches, so the second is the fastest.
fn tuner(folder: &Path) -> Result<Tuner<u32>> {
    let described = [
        body_handle(),
        source_handle(),
        from_file_handle(),
        module::shift_handle(),
        generated_types_handle(),
        generic_handle::<f16, 32>(),
        builtin_types_handle(),
    ];
    let made = [KernelHandle::clone(&*scale_by(5)?), KernelHandle::clone(&*made_at_run_time()?)];
    Ok(Tuner::new("released")
        .store_in(folder)
        .candidate("many", made, 300)
        .candidate("one", described, 1)
        .candidate("some", [body_handle()], 100))
}

fn run_from(folder: &Path) -> Result<()> {
    Bundle::load(folder.join(BUNDLE_FILE))?.install();
    let stream = stream()?;
    run_each_form(&stream)?;
    run_each_type(&stream)?;
    if folder.join(CHECKED_FILE).exists() {
        Bundle::load(folder.join(CHECKED_FILE))?.install();
        checked::run(&stream)?;
    }

    let mut short = stream.zeros(1)?;
    body(&stream, LaunchConfig::new(1, 2), 1, &mut short)?;
    let error = stream.download(&short).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadIndex);
    assert!(error.to_string().contains("index 1 is out of bounds for parameter `out`"), "{error}");
    stream.synchronize()?;

    let simulated = Context::simulated()?.new_stream()?;
    let tuner = tuner(folder)?;
    assert_eq!(*tuner.choose(&simulated, &PROBLEM, |_, _| panic!("tuned again"))?, 1);
    Ok(())
}

fn run_each_form(stream: &Stream) -> Result<()> {
    let one = LaunchConfig::new(1, 1);
    let mut sum = stream.zeros(1)?;
    let mut out = stream.zeros(1)?;
    module::OFFSET.write(stream, &100)?;
    body(stream, one, 1, &mut sum)?;
    module::shift(stream, one, &mut sum)?;
    // SAFETY: each kernel touches one element of each buffer.
    unsafe {
        source(stream, one, &mut sum)?;
        from_file(stream, one, &mut sum)?;
        module::twice::<u32>(stream, one, &mut sum)?;
        module::advance::<u32>(stream, one, &mut sum)?;
        respelled(stream, one, &mut sum, 7, &mut out)?;
        scale_by(5)?.launch(stream, one, (&mut out,))?;
    }
    assert_eq!(stream.download(&out)?, [((1 + 100 + 20 + 3) * 2 + 3) * 7 * 5]);

    let made = made_at_run_time()?;
    extra(&made).write(stream, &1000)?;
    // SAFETY: the kernel only indexes its slice.
    unsafe { made.launch(stream, one, (&mut out,))? };
    assert_eq!(stream.download(&out)?, [(10 - 3 + 10 + 4) + 1000 + 3]);
    Ok(())
}

fn run_each_type(stream: &Stream) -> Result<()> {
    let one = LaunchConfig::new(1, 1);
    let mut out = stream.zeros(5)?;
    let padded = Padded { scale: 1.5, count: 10 };
    let node = Node { values: [1, 4], padded, next: DevicePtr::null() };
    // SAFETY: the kernel does not follow the pointer.
    unsafe { generated_types(stream, one, node, Sign::Minus, &mut out.slice_mut(0..))? };
    own_types(stream, one, padded, Sign::Plus, &mut out.slice_mut(1..))?;
    hidden_type(stream, one, padded, &mut out.slice_mut(2..))?;
    let half = f16::from_f32(0.5);
    generic::<f16, 32>(stream, LaunchConfig::new(1, 32), half, &mut out.slice_mut(3..))?;
    let vector = Float4 { x: 0.0, y: 0.0, z: 0.0, w: 1.0 };
    let complex = Complex32::new(0.0, 20.0);
    builtin_types(stream, one, vector, complex, 300 << 64, [0, 0, 4000], &mut out.slice_mut(4..))?;
    assert_eq!(stream.download(&out)?, [6, 16, 10, 25, 4321]);
    Ok(())
}
