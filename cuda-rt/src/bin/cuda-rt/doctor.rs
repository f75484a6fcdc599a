//! Tries each thing that a program needs, and says what is wrong and how to mend it.

use std::env;
use std::io::Write;

use cuda_rt::prelude::*;
use cuda_rt_compile::Cache;
use cuda_rt_sys::nvrtc;

use crate::{Result, describe_cache, devices, driver_version, needs_of_first_gpu};

#[kernel(unsafe(trusted))]
fn square(values: &mut [u32]) {
    "values[threadIdx.x] = threadIdx.x * threadIdx.x;"
}

/// Fails if any check does.
pub(crate) fn run(out: &mut impl Write) -> Result {
    let mut problems = Vec::new();
    let mut report = |topic: &'static str, finding: Result<String>| {
        let text = finding.unwrap_or_else(|error| {
            problems.push(topic);
            format!("PROBLEM: {error}")
        });
        writeln!(out, "{topic:<9}{}", text.replace('\n', "\n         "))
    };

    let mut driver = None;
    if env::var("CUDA_RT_DEVICE").is_ok_and(|device| device.trim().eq_ignore_ascii_case("sim")) {
        report("driver", Ok("not needed: CUDA_RT_DEVICE chooses the simulator".into()))?;
    } else {
        let version = driver_version();
        driver = version.as_ref().ok().copied();
        report("driver", version.and_then(describe_driver))?;
        if driver.is_some() {
            report("devices", devices())?;
        }
    }
    let needs = needs_of_first_gpu(driver);
    report("NVRTC", describe_nvrtc(needs))?;
    if let Ok(install) = nvrtc::find(needs) {
        report("headers", describe_headers(install))?;
        let places: Vec<_> = nvrtc::survey(needs).iter().map(ToString::to_string).collect();
        report("searched", Ok(places.join("\n")))?;
    }
    report("cache", Cache::open().map(|cache| describe_cache(&cache)).map_err(Into::into))?;
    report("kernel", run_kernel())?;
    if problems.is_empty() {
        return Ok(());
    }
    Err(format!("found problems with: {}", problems.join(", ")).into())
}

fn describe_driver(version: u32) -> Result<String> {
    let text = format!("for CUDA {}.{}", version / 1000, version % 1000 / 10);
    if version < 12000 {
        return Err(format!("it is {text}; update it to one for CUDA 12.0 or later").into());
    }
    Ok(text)
}

fn describe_nvrtc(needs: nvrtc::Needs) -> Result<String> {
    let install = nvrtc::find(needs)?;
    let library = install.load()?;
    let (major, minor) = library.version();
    let archs: Vec<_> = library.archs().iter().map(|arch| format!("sm_{arch}")).collect();
    Ok(format!("{major}.{minor} at {}\nfor {}", install.library().display(), archs.join(" ")))
}

fn describe_headers(install: &nvrtc::Install) -> Result<String> {
    let missing = install.missing_headers().join(", ");
    if !missing.is_empty() {
        return Err(format!(
            "those of {missing} are missing, and a kernel that includes one will not compile. \
             Run `cuda-rt install`, or set CUDA_RT_NVRTC to a complete install."
        )
        .into());
    }
    let folders = install.include_dirs().iter().map(|folder| folder.display().to_string());
    Ok(folders.collect::<Vec<_>>().join("\n"))
}

fn run_kernel() -> Result<String> {
    const THREADS: u32 = 64;
    let context = Context::auto()?;
    let stream = context.new_stream()?;
    let mut values = stream.zeros(THREADS as usize)?;
    square(&stream, LaunchConfig::new(1, THREADS), &mut values)?;
    let values = stream.download(&values)?;
    let device = context.device().name()?;
    if !values.iter().copied().eq((0..THREADS).map(|n| n * n)) {
        return Err(format!("{device} gave {values:?} for the squares from 0 on").into());
    }
    Ok(format!("ran correctly on {device}"))
}
