//! What a profiler is told.

use std::fs;
use std::process::{Command, Stdio};

use cuda_rt::Result;
use cuda_rt::interop::nvtx;
use cuda_rt::prelude::*;

use crate::support::{child, expect_pass, is_child, stream};

#[kernel(unsafe(trusted))]
fn brighten(x: &mut [f32]) {
    "x[0] += 1;"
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
    if is_child() {
        return annotated_program();
    }
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("profiler.c");
    let library = folder.path().join("profiler.so");
    fs::write(&source, include_str!("profiler.c")).unwrap();
    let built =
        Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status();
    assert!(built.unwrap().success());

    let printed = expect_pass(child().env("NVTX_INJECTION64_PATH", library).spawn());
    assert!(printed.contains("(frame 7 (over )(shading [100%s\u{fffd}]))"));
    Ok(())
}

#[test]
#[ignore = "needs a GPU and ncu"]
fn nsight_compute_shows_ranges_and_names() -> Result<()> {
    if is_child() {
        return annotated_program();
    }
    let mut ncu = Command::new("ncu");
    ncu.args(["--nvtx", "--nvtx-include", "frame 7/shading/", "--clock-control", "none"]);
    ncu.args(["--metrics", "launch__block_size"]);
    let test = child();
    ncu.arg(test.get_program()).args(test.get_args());
    ncu.envs(test.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let printed = expect_pass(ncu.stdout(Stdio::piped()).spawn());
    for name in ["kernel_brighten", "frame 7", "shading", "pixel stream"] {
        assert!(printed.contains(name), "no {name:?}");
    }
    Ok(())
}
