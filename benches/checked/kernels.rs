//! What `checked` costs the kernels of `ordinary.cu`, when they run and when they first compile.

use std::time::{Duration, Instant, UNIX_EPOCH};

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::vector::Float4;

use crate::measure::{LEN, compare};

const COMPILES: usize = 3;

/// The file with only this kernel, and a variable that keeps the cache from answering.
fn source_of(name: &str) -> KernelSource {
    let mut parts = include_str!("ordinary.cu").split("\nK ");
    let helpers = parts.next().unwrap();
    let kernel = parts.find(|part| part.starts_with(&format!("{name}("))).unwrap();
    let run = UNIX_EPOCH.elapsed().unwrap().as_nanos();
    KernelSource::new(format!("{helpers}\n__device__ int run_{run};\nK {kernel}"))
}

/// What `load` gives last, and its best time.
fn timed<T>(load: impl Fn() -> Result<T>) -> Result<(T, Duration)> {
    let once = || {
        let start = Instant::now();
        load().map(|loaded| (loaded, start.elapsed()))
    };
    (1..COMPILES)
        .try_fold(once()?, |(_, best), _| once().map(|(loaded, time)| (loaded, time.min(best))))
}

fn summarise(what: &str, ratios: impl Iterator<Item = f64> + Clone) {
    let mean = ratios.clone().map(f64::ln).sum::<f64>() / ratios.clone().count() as f64;
    println!("{what}: geometric mean {:.3}, worst {:.3}", mean.exp(), ratios.fold(0.0, f64::max));
}

pub(crate) fn run(stream: &Stream) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<f32> = (0..LEN).map(|_| random.f32()).collect();
    let fours: Vec<Float4> = values.as_chunks().0.iter().map(|&four| four.into()).collect();
    let indices: Vec<i32> = (0..LEN).map(|_| random.i32(0..LEN as i32)).collect();
    let x = &stream.upload(&values)?;
    let x4 = &stream.upload(&fours)?;
    let indices = &stream.upload(&indices)?;

    let mut ratios = Vec::new();
    macro_rules! case {
        ($name:literal, $grid:expr, $block:expr, $n:expr, $x:ident: $element:ty $(, $more:ident: $index:ty)?) => {{
            type Pointers = (DeviceConstPtr<$element>, DevicePtr<$element>, $(DeviceConstPtr<$index>,)? i32);
            type Slices<'a> = (&'a [$element], &'a mut [$element], $(&'a [$index],)? i32);
            let (plain, plain_time) = timed(|| {
                let kernel = source_of($name).kernel::<Pointers>($name)?;
                kernel.load(stream.context()).map(|_| kernel)
            })?;
            let (checked, checked_time) = timed(|| {
                let kernel = source_of($name).kernel::<Slices<'_>>($name)?.checked()?;
                kernel.load(stream.context()).map(|_| kernel)
            })?;
            let config = LaunchConfig::new($grid, $block);
            let running = compare(stream, $name, $x.len(), |is_checked, y| match is_checked {
                true => checked.launch(stream, config, ($x, y, $($more,)? $n as i32)),
                // SAFETY: the checked kernel runs first, and would have reported a bad access.
                false => unsafe { plain.launch(stream, config, ($x, y, $($more,)? $n as i32)) },
            })?;
            let compiling = checked_time.div_duration_f64(plain_time);
            println!("{:<28} {plain_time:>12.1?} {checked_time:>12.1?} {compiling:>8.3}", "  its first compile");
            ratios.push((running, compiling));
        }};
    }
    case!("saxpy", 1 << 19, 256, LEN, x: f32);
    case!("saxpy4", 1 << 17, 256, LEN, x4: Float4);
    case!("sum", 2112, 256, LEN, x: f32);
    case!("stencil", (32, 8192), 256, 8192, x: f32);
    case!("transpose", (256, 256), (32, 8), 8192, x: f32);
    case!("gather", 1 << 19, 256, LEN, x: f32, indices: i32);
    case!("spmv", 1 << 17, 256, LEN, x: f32, indices: i32);
    case!("layernorm", 21845, 256, 768, x: f32);
    case!("convolve", (32, 8192), 256, 8192, x: f32);
    case!("naive_gemm", (64, 256), (32, 8), 2048, x: f32);
    case!("blocked_gemm", (32, 32), 256, 4096, x: f32);
    case!("nbody", 264, 256, 67584, x4: Float4);
    summarise("running", ratios.iter().map(|it| it.0));
    summarise("first compile", ratios.iter().map(|it| it.1));
    Ok(())
}
