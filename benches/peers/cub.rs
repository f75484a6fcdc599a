//! cuda-rt-algorithms beside CUB, which nvcc builds from `benches/cub.cu` and this process loads.

use std::ffi::c_int;
use std::process::Command;
use std::time::Duration;

use cuda_rt::prelude::*;
use cuda_rt::sys::CUstream;
use cuda_rt_algorithms::*;
use libloading::Library;

use crate::Outcome;
use crate::measure::{compare, geometric_mean};

const LARGE: usize = 1 << 28;
const SMALL: [usize; 3] = [1 << 12, 1 << 16, 1 << 20];

/// `cub.cu` has the same order.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
enum Kind {
    Sum,
    Scan,
    Select,
    Histogram,
    Sort,
    SortPairs,
}
use Kind::*;

#[repr(C)]
struct Job {
    kind: Kind,
    len: c_int,
    x: DevicePtr<u32>,
    values: DevicePtr<u32>,
    out: DevicePtr<u32>,
    values_out: DevicePtr<u32>,
    scratch: DevicePtr<u8>,
    scratch_bytes: usize,
    stream: CUstream,
}

#[kernel(elementwise)]
fn count_differences(a: &u32, b: &u32, #[reduce(sum)] count: &mut u32) {
    "count = a != b;"
}

fn build(context: &Context) -> Outcome<Library> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("cub.cu"), include_str!("../cub.cu"))?;
    let (major, minor) = context.device().compute_capability()?;
    let status = Command::new("nvcc")
        .current_dir(&folder)
        .args(["-O3", "-std=c++17", "-shared", "-Xcompiler=-fPIC", "-o", "cub.so", "cub.cu"])
        .arg(format!("-arch=sm_{major}{minor}"))
        .status()
        .map_err(|error| format!("could not start nvcc, which builds CUB: {error}"))?;
    if !status.success() {
        return Err("nvcc could not build CUB".into());
    }
    // SAFETY: loading it only registers its kernels.
    Ok(unsafe { Library::new(folder.path().join("cub.so")) }?)
}

pub fn run(context: &Context) -> Outcome {
    let library = build(context)?;
    // SAFETY: `cub.cu` gives it this signature.
    let version = unsafe { library.get::<extern "C" fn() -> c_int>(b"version") }?();
    println!("\nCUB {}.{}.{}", version / 100_000, version / 100 % 1000, version % 100);
    let stream = context.new_stream()?;
    let mut means = Vec::new();
    for (name, lengths, burst) in
        [("2^28", &[LARGE][..], 1), ("2^12 to 2^20", &SMALL, 1), ("the same in bursts", &SMALL, 20)]
    {
        let mut ratios = Vec::new();
        for &len in lengths {
            for kind in [Sum, Scan, Select, Histogram, Sort] {
                ratios.push(race(&stream, &library, kind, len, burst)?);
            }
            race(&stream, &library, SortPairs, len, burst)?;
        }
        means.push(format!(
            "{name}: {:.3}x CUB in the geometric mean, without pairs",
            geometric_mean(&ratios)
        ));
    }
    println!("\n{}", means.join("\n"));
    // CUDA's runtime is part of it, and has to last until the process exits.
    std::mem::forget(library);
    Ok(())
}

/// Times both on the same random numbers, compares their results, and gives CUB's time over ours.
fn race(stream: &Stream, library: &Library, kind: Kind, len: usize, burst: u32) -> Outcome<f64> {
    let mut random = Random::new(1);
    let mut noise = || -> Outcome<_> {
        let mut buffer = stream.alloc(len)?;
        random.fill_integers(stream, &mut buffer, 0..=u32::MAX)?;
        Ok(buffer)
    };
    let x = noise()?;
    let values = noise()?;
    let theirs = [stream.zeros::<u32>(len)?, stream.zeros(len)?];
    let scratch = stream.alloc::<u8>(10 * len + (1 << 24))?;
    let job = Job {
        kind,
        len: len.try_into()?,
        x: x.ptr(),
        values: values.ptr(),
        out: theirs[0].ptr(),
        values_out: theirs[1].ptr(),
        scratch: scratch.ptr(),
        scratch_bytes: scratch.len(),
        stream: stream.as_raw(),
    };
    // SAFETY: `cub.cu` gives it this signature.
    let cub = unsafe { library.get::<unsafe extern "C" fn(&Job) -> c_int>(b"run") }?;

    // Our sorts work in place, so each call of a sample gets its own unsorted copy, outside the time.
    let mut outputs: Vec<_> =
        (0..burst).map(|_| Ok([stream.zeros(len)?, stream.zeros(len)?])).collect::<Outcome<_>>()?;
    let mut count = stream.alloc(1)?;
    let mut bins = stream.alloc(256)?;
    let sum = Operator::sum();
    let is_odd = Predicate::new("x & 1");
    let bytes = x.cast::<u8>()?.slice(..len);
    let mut our_sample = || {
        for [out, values_out] in outputs.iter_mut().filter(|_| matches!(kind, Sort | SortPairs)) {
            stream.copy(&x, out)?;
            stream.copy(&values, values_out)?;
        }
        between_events(stream, outputs.iter_mut(), |[out, values_out]| {
            Ok(match kind {
                Sum => reduce_into(stream, &x, &sum, &mut out.slice_mut(..1)),
                Scan => inclusive_scan_into(stream, &x, &sum, out),
                Select => select_into(stream, &x, &is_odd, out, &mut count),
                Histogram => histogram_into(stream, &bytes, 0..=255, &mut bins),
                Sort => sort(stream, out),
                SortPairs => sort_by_key(stream, out, values_out),
            }?)
        })
    };
    let mut their_sample = || {
        // SAFETY: the job's buffers are large enough and alive, and all work on them is on this stream.
        between_events(stream, 0..burst, |_| match unsafe { cub(&job) } {
            0 => Ok(()),
            code => Err(format!("CUB failed with the code {code}").into()),
        })
    };
    let title = format!("{kind:?} of 2^{}, {burst} in a row", len.ilog2());
    let rounds = if len == LARGE { 15 } else { 101 };
    let times = stream.context().while_current(|| {
        compare(&title, rounds, &mut [("cuda-rt", &mut our_sample), ("CUB", &mut their_sample)])
    })??;

    let ours = &mut outputs[0];
    if kind == Histogram {
        let narrow: Vec<_> =
            stream.download(&bins)?.into_iter().map(|count| count as u32).collect();
        stream.upload_into(&narrow, &mut ours[0].slice_mut(..256))?;
    }
    let mut differences = stream.alloc(1)?;
    for (ours, theirs) in ours.iter().zip(&theirs).take(if kind == SortPairs { 2 } else { 1 }) {
        count_differences(stream, ours, theirs, &mut differences)?;
        if stream.download(&differences)? != [0] {
            return Err(format!("the results of {title} differ").into());
        }
    }
    Ok(times[1].div_duration_f64(times[0]))
}

/// The mean time of a call for each item, from an idle stream on.
fn between_events<I: ExactSizeIterator>(
    stream: &Stream,
    mut items: I,
    call: impl FnMut(I::Item) -> Outcome,
) -> Outcome<Duration> {
    let count = items.len() as u32;
    stream.synchronize()?;
    let start = stream.record_timed()?;
    items.try_for_each(call)?;
    let end = stream.record_timed()?;
    end.synchronize()?;
    Ok(end.elapsed_since(&start)? / count)
}
