//! From source to the end of the first launch, in fresh processes, against cudarc.
//!
//! Each process makes its context, stream and buffers before its clock starts. The cases take
//! turns, and the medians are reported. This needs a GPU, and NVRTC where cudarc finds it.
//!
//! `cargo bench --bench startup -- [ROUNDS]`

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use cuda_rt::compile::{Bundle, KernelSource};
use cuda_rt::prelude::*;
use cudarc::driver::PushKernelArg;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const N: usize = 256;

/// What cudarc compiles: the same as `saxpy`.
const SOURCE: &str = r#"
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"#;

#[kernel]
fn saxpy(a: f32, x: DeviceConstPtr<f32>, y: DevicePtr<f32>, n: i32) {
    r#"
    extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] += a * x[i];
    }"#
}

const CASES: [&str; 5] =
    ["cuda-rt warm", "cudarc warm", "cuda-rt cold", "cudarc cold", "cuda-rt bundle"];

fn main() -> Result {
    if let Ok(case) = env::var("STARTUP_CASE") {
        let time = if case.starts_with("cudarc") { with_cudarc()? } else { with_cuda_rt()? };
        println!("{}", time.as_secs_f64() * 1e3);
        return Ok(());
    }
    let rounds = env::args().find_map(|argument| argument.parse().ok()).unwrap_or(9_usize).max(1);
    let folder = tempfile::tempdir()?;
    let context = Context::new(0)?;
    let (major, minor) = context.device().compute_capability()?;
    let arch = format!("sm_{major}{minor}");
    let mut bundle = Bundle::new();
    bundle.add([saxpy_handle()], &[&arch])?;
    bundle.save(folder.path().join("bundle"))?;

    for case in CASES.iter().filter(|case| case.ends_with("warm")) {
        in_fresh_process(case, folder.path(), 0)?;
    }
    let mut times = CASES.map(|_| Vec::new());
    for round in 0..rounds {
        for (case, times) in CASES.iter().zip(&mut times) {
            times.push(in_fresh_process(case, folder.path(), round)?);
        }
    }
    println!("{}, {rounds} processes for each case", context.device().name()?);
    for (case, times) in CASES.iter().zip(&mut times) {
        times.sort_by(f64::total_cmp);
        println!(
            "{case:<15}{:9.3} ms   ({:.3} to {:.3})",
            times[rounds / 2],
            times[0],
            times[rounds - 1]
        );
    }
    let ratio = |ours: usize| times[ours + 1][rounds / 2] / times[ours][rounds / 2];
    println!("cudarc's time over ours: warm {:.1}, cold {:.2}", ratio(0), ratio(2));
    cub_kernels(&arch)
}

/// Returns milliseconds. A cold case has an empty cache of ours, and the driver's switched off.
fn in_fresh_process(case: &str, folder: &Path, round: usize) -> Result<f64> {
    let mut command = Command::new(env::current_exe()?);
    command.env("STARTUP_CASE", case).env("CUDA_CACHE_PATH", folder.join("driver"));
    match case.rsplit(' ').next() {
        Some("cold") => command
            .env("CUDA_RT_CACHE_DIR", folder.join(format!("cold {round}")))
            .env("CUDA_CACHE_DISABLE", "1"),
        Some("bundle") => {
            command.env("STARTUP_BUNDLE", folder.join("bundle")).env("CUDA_RT_NVRTC", "none")
        }
        _ => command.env("CUDA_RT_CACHE_DIR", folder.join("warm")),
    };
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{case}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

fn with_cuda_rt() -> Result<Duration> {
    let stream = Context::new(0)?.new_stream()?;
    let x = stream.upload(&[1.0; N])?;
    let mut y = stream.upload(&[2.0; N])?;
    stream.synchronize()?;

    let start = Instant::now();
    if let Some(path) = env::var_os("STARTUP_BUNDLE") {
        Bundle::load(path)?.install();
    }
    // SAFETY: both buffers hold `N` floats.
    unsafe { saxpy(&stream, LaunchConfig::new(1, N), 3.0, &x, &mut y, N as i32) }?;
    stream.synchronize()?;
    let time = start.elapsed();

    assert_eq!(stream.download(&y)?, [5.0; N]);
    Ok(time)
}

fn with_cudarc() -> Result<Duration> {
    let context = cudarc::driver::CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let x = stream.clone_htod(&[1.0_f32; N])?;
    let mut y = stream.clone_htod(&[2.0_f32; N])?;
    stream.synchronize()?;

    let start = Instant::now();
    let function =
        context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?.load_function("saxpy")?;
    let config = cudarc::driver::LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (N as u32, 1, 1),
        shared_mem_bytes: 0,
    };
    let a = 3.0_f32;
    let n = N as i32;
    // SAFETY: the arguments are the kernel's, and both buffers hold `N` floats.
    unsafe { stream.launch_builder(&function).arg(&a).arg(&x).arg(&mut y).arg(&n).launch(config) }?;
    stream.synchronize()?;
    let time = start.elapsed();

    assert_eq!(stream.clone_dtoh(&y)?, [5.0; N]);
    Ok(time)
}

/// What precompiled headers save: the first CUB kernel of a process against the next ones.
fn cub_kernels(arch: &str) -> Result {
    let text = r#"
        #include <cub/block/block_reduce.cuh>
        __global__ void sum(float* x) {
            using Reduce = cub::BlockReduce<float, THREADS>;
            __shared__ Reduce::TempStorage shared;
            x[0] = Reduce(shared).Sum(x[threadIdx.x]);
        }"#;
    // Keeps the disk cache from answering.
    let source = KernelSource::new(text).define("RUN", std::time::UNIX_EPOCH.elapsed()?.as_nanos());
    let mut times = Vec::new();
    for threads in [64, 128, 256, 512] {
        let start = Instant::now();
        source
            .clone()
            .define("THREADS", threads)
            .kernel::<(DevicePtr<f32>,)>("sum")?
            .check(arch)?;
        times.push(start.elapsed());
    }
    times[1..].sort();
    let first = times[0];
    let later = times[2];
    println!(
        "CUB kernels: first {} ms, later ones {} ms, ratio {:.2}",
        first.as_millis(),
        later.as_millis(),
        later.div_duration_f64(first)
    );
    Ok(())
}
