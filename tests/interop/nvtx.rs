//! What a profiler is told.

use std::process::Command;
use std::{env, fs};

use cuda_rt::Result;
use cuda_rt::interop::nvtx;
use cuda_rt::prelude::*;

use crate::support::stream;

const PROFILED: &str = "CUDA_RT_TEST_PROFILED";

#[kernel(unsafe(trusted))]
fn brighten(x: &mut [f32]) {
    "x[0] += 1;"
}

/// Runs `test` again under `command`, and gives what was printed.
fn profile(command: &mut Command, test: &str) -> String {
    let output = command.args([test, "--include-ignored"]).env(PROFILED, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{printed}");
    assert!(output.status.success());
    printed
}

fn annotated_program() -> Result<()> {
    let stream = stream()?;
    stream.set_name("pixel stream");
    let mut x = stream.zeros(1)?;
    let _frame = nvtx::range(format_args!("frame {}", 7));
    drop(nvtx::range("over"));
    let _inner = nvtx::range("shading");
    nvtx::mark("100%s\0");
    brighten(&stream, LaunchConfig::new(1, 1), &mut x)?;
    stream.synchronize()
}

#[test]
fn ranges_and_marks_reach_an_injected_library() -> Result<()> {
    if env::var_os(PROFILED).is_some() {
        return annotated_program();
    }
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("profiler.c"), folder.path().join("profiler.so"));
    fs::write(&source, include_str!("profiler.c")).unwrap();
    let built =
        Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status();
    assert!(built.unwrap().success());

    let mut command = Command::new(env::current_exe().unwrap());
    let printed =
        profile(command.env("NVTX_INJECTION64_PATH", library), "reach_an_injected_library");
    assert!(printed.contains("(frame 7 (over )(shading [100%s\u{fffd}]))"));
    Ok(())
}

#[test]
#[ignore = "needs a GPU and ncu"]
fn nsight_compute_shows_ranges_and_names() -> Result<()> {
    if env::var_os(PROFILED).is_some() {
        return annotated_program();
    }
    let mut ncu = Command::new("ncu");
    ncu.args(["--nvtx", "--nvtx-include", "frame 7/shading/", "--clock-control", "none"]);
    ncu.args(["--metrics", "launch__block_size"]).arg(env::current_exe().unwrap());
    let printed = profile(&mut ncu, "nsight_compute_shows_ranges_and_names");
    for name in ["kernel_brighten", "frame 7", "shading", "pixel stream"] {
        assert!(printed.contains(name), "no {name:?}");
    }
    Ok(())
}
