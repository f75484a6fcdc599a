//! Autotuning. Tests of who wins run on the simulator, whose clock counts work and not real time.

use std::fs;
use std::sync::{Arc, Mutex};

use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::tune::{Tuner, TuningStep};
use cuda_rt::{Device, ErrorKind, KernelHandle, Result};

use crate::support::{assert_refused, own_context, stream};

const SLOW: u32 = 40_000;

#[kernels(source = "__device__ unsigned RUNS;")]
mod counting {
    pub static RUNS: u32;

    /// Adds one to an element, after `delay` steps that the compiler cannot drop.
    #[kernel(unsafe(trusted))]
    pub fn increment(data: &mut [u32], index: usize, delay: u32) {
        r#"
        unsigned noise = 1;
        for (unsigned step = 0; step < delay; step++) noise = noise * noise + step;
        data[index] += 1 + (noise == 2 && delay == 0x7fffffff);
        atomicAdd(&RUNS, 1);
        "#
    }
}

fn increment(stream: &Stream, data: &mut DeviceSlice<u32>, delay: u32) -> Result<()> {
    counting::increment(stream, LaunchConfig::new(1, 1), data, 0, delay)
}

/// A tuner whose candidates are delays.
fn delays(delays: &[u32]) -> Tuner<u32> {
    delays.iter().fold(Tuner::new("delays").store_nothing(), |tuner, &delay| {
        tuner.candidate(format!("delay {delay}"), [counting::increment_handle()], delay)
    })
}

/// Collects the lines that a tuner reports, but for those about compiling.
fn listen<C>(tuner: Tuner<C>) -> (Tuner<C>, impl Fn() -> Vec<String>) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let heard = lines.clone();
    let tuner = tuner.on_progress(move |progress| {
        if !matches!(progress.step, TuningStep::Compiled { .. }) {
            heard.lock().unwrap().push(progress.to_string());
        }
    });
    (tuner, move || std::mem::take(&mut *lines.lock().unwrap()))
}

/// Whether `choose` had to time anything.
fn tunes<C>(tuner: &Tuner<C>, stream: &Stream, problem: &[usize]) -> Result<bool> {
    let mut launched = false;
    tuner.choose(stream, problem, |stream, _| {
        launched = true;
        stream.zeros::<u8>(1).map(drop)
    })?;
    Ok(launched)
}

#[test]
fn the_choice_runs_once_and_leaves_no_other_trace() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let mut data = stream.upload(&[10, 20])?;
    let tuner = delays(&[SLOW, 0, 2 * SLOW]);
    let mut last = None;
    tuner.run(&stream, &[2], |stream, &delay| {
        last = Some(delay);
        increment(stream, &mut data, delay)
    })?;
    assert_eq!(last, Some(*tuner.choose(&stream, &[2], |_, _| panic!("it is remembered"))?));
    assert_eq!(stream.download(&data)?, [11, 20]);
    assert_eq!(counting::RUNS.read(&stream)?, 1);
    Ok(())
}

#[test]
fn each_problem_has_its_own_choice() -> Result<()> {
    let stream = Context::simulated()?.new_stream()?;
    let tuner = delays(&[0, SLOW]);
    let mut data = stream.zeros(1)?;
    let plain = *tuner.choose(&stream, &[1], |stream, &n| increment(stream, &mut data, n))?;
    let reversed = *tuner.choose(&stream, &[2], |s, &n| increment(s, &mut data, SLOW - n))?;
    assert_eq!((plain, reversed), (0, SLOW));
    assert_eq!(tuner.choose(&stream, &[2], |_, _| panic!("it is remembered"))?, &SLOW);

    let again = tuner.retune(&stream, &[2], |stream, &n| increment(stream, &mut data, n))?;
    assert_eq!((again.best, again.times.len()), (0, 2));
    assert_eq!(tuner.choose(&stream, &[2], |_, _| panic!("it is remembered"))?, &0);
    assert_eq!(stream.download(&data)?, [0]);
    Ok(())
}

#[test]
fn every_kind_of_memory_is_put_back_before_each_run() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let mut pinned = context.alloc_pinned(2)?;
    let mut managed = context.alloc_managed(2)?;
    let mut growable = context.alloc_growable(1 << 36)?;
    let mut plain = stream.alloc(2)?;
    growable.resize(2)?;
    let mut all: [&mut DeviceSlice<u32>; 4] =
        [&mut pinned, &mut managed, &mut growable, &mut plain];
    all.iter_mut().try_for_each(|data| stream.fill(data, 5))?;
    delays(&[0, 1]).run(&stream, &[], |stream, &delay| {
        let branch = stream.fork()?;
        all.iter_mut().try_for_each(|data| increment(&branch, &mut data.slice_mut(1..), delay))
    })?;
    all.iter().try_for_each(|data| stream.download(data).map(|data| assert_eq!(data, [5, 6])))
}

#[test]
fn another_threads_writes_to_the_same_allocation_survive() -> Result<()> {
    let stream = stream()?;
    let mut data = stream.zeros(2)?;
    let (mut ours, mut theirs) = data.split_at_mut(1);
    let count = std::thread::scope(|scope| {
        let tuning = scope.spawn(|| {
            delays(&[0, SLOW]).run(&stream, &[], |stream, &n| increment(stream, &mut ours, n))
        });
        let other = stream.context().new_stream()?;
        let mut count = 0;
        while !tuning.is_finished() {
            increment(&other, &mut theirs, 0)?;
            other.synchronize()?;
            count += 1;
        }
        tuning.join().unwrap().map(|()| count)
    })?;
    assert_eq!(stream.download(&data)?, [1, count]);
    Ok(())
}

#[test]
fn the_copy_takes_from_the_pool_only_what_a_view_covers() -> Result<()> {
    const MIB: usize = 1 << 20;
    let stream = own_context()?.new_stream()?;
    let pool = stream.context().memory_pool()?;
    let mut arena = stream.zeros::<u32>(4 * MIB)?;
    let ones = stream.upload(&[1; 16])?;
    delays(&[0, 1]).choose(&stream, &[], |stream, &delay| {
        let mut parts = arena.chunks_mut(MIB).map(|part| part.into_slice(8..24));
        let mut next = || parts.next().unwrap();
        increment(stream, &mut next(), delay)?;
        stream.fill(&mut next(), 1)?;
        stream.copy(&ones, &mut next())?;
        stream.foreign_work().writes(&mut next()).run(|_| ())?;
        let mut rows = arena.tensor_mut([4, MIB])?.narrow(0, 1..2).narrow(1, 24..26);
        stream.copy_tensor(&ones.slice(..1), &mut rows)?;
        // Nobody reads a temporary afterwards.
        stream.zeros::<u8>(MIB).map(drop)
    })?;
    // Both candidates may be timed together.
    assert!(pool.usage()?.peak_used < 18 * MIB + 4096, "{:?}", pool.usage()?);
    for part in arena.chunks(MIB) {
        assert_eq!(stream.download(&part.slice(..32))?, [0; 32]);
    }
    Ok(())
}

#[test]
fn all_of_an_allocation_is_put_back_after_a_pointer_into_it() -> Result<()> {
    #[kernel]
    fn around(middle: DevicePtr<u32>) {
        "middle[-1] += 1; middle[1] += 1;"
    }
    let stream = stream()?;
    let data = stream.zeros::<u32>(3)?;
    // SAFETY: both neighbours are in the buffer.
    let launch = |stream: &Stream, _: &u32| unsafe {
        around(stream, LaunchConfig::new(1, 1), data.ptr().offset(1))
    };
    delays(&[0, 1]).run(&stream, &[], launch)?;
    assert_eq!(stream.download(&data)?, [1, 0, 1]);
    Ok(())
}

#[test]
fn a_candidate_whose_results_differ_from_the_first_is_skipped() -> Result<()> {
    let stream = Context::simulated()?.new_stream()?;
    let mut counts = stream.upload(&[10, 20, 30])?;
    let mut sums = stream.zeros::<f32>(4)?;
    let tuner = Tuner::new("sums").store_nothing();
    // The index to increment, the delay, the sum, and how many sums are marked.
    let tuner = tuner
        .candidate("broken", [], (9, 0, 1.0, 4))
        .candidate("plain", [], (1, 2 * SLOW, 1.0, 4))
        .candidate("rounded", [], (1, SLOW, 1.000_001, 4))
        .candidate("misplaced", [], (2, 0, 1.0, 4))
        .candidate("not a number", [], (1, 0, f32::NAN, 4))
        .candidate("short", [], (1, 0, 1.0, 3));
    let mut launch = |stream: &Stream, &(index, delay, sum, len): &(usize, u32, f32, usize)| {
        tuner.compare(stream, &counts, |expected, found| expected == found);
        tuner
            .compare(stream, &sums.slice(..len), |expected, found| (expected - found).abs() < 1e-4);
        counting::increment(stream, LaunchConfig::new(1, 1), &mut counts, index, delay)?;
        stream.fill(&mut sums, sum)
    };
    let tuning = tuner.retune(&stream, &[], &mut launch)?;
    assert_eq!(tuning.best, 2);
    let [broken, plain, _, misplaced, nan, short] = tuning.times.try_into().unwrap();
    assert!(broken.is_err_and(|error| error.kind() == ErrorKind::BadIndex) && plain.is_ok());
    assert_refused(misplaced, &["result 0", "\"plain\"", "element 1 is 20, and not 21 (2 of 3"]);
    assert_refused(nan, &["result 1", "element 0 is NaN, and not 1.0 (4 of 4"]);
    assert_refused(short, &["3 elements of `f32`, and not 4"]);

    tuner.run(&stream, &[], launch)?;
    assert_eq!(stream.download(&counts)?, [10, 21, 30]);
    Ok(())
}

#[test]
fn a_full_device_keeps_the_copy_on_the_host() -> Result<()> {
    let simulator = Simulator::builder().memory_limit(8 << 20).build().unwrap();
    let stream = Device::simulated(&simulator, 0)?.new_context()?.new_stream()?;
    let mut data = stream.zeros(3 << 19)?;
    assert_eq!(stream.alloc::<u32>(data.len()).unwrap_err().kind(), ErrorKind::OutOfMemory);
    delays(&[0, 1]).run(&stream, &[], |stream, &delay| increment(stream, &mut data, delay))?;
    assert_eq!(stream.download(&data.slice(..2))?, [1, 0]);
    Ok(())
}

#[test]
fn candidates_that_fail_are_skipped_and_reported() -> Result<()> {
    let stream = stream()?;
    let mut data = stream.zeros(1)?;
    let broken = KernelSource::new("__global__ void broken() { typo; }").kernel::<()>("broken")?;
    let good = || [counting::increment_handle()];
    let (tuner, lines) = listen(
        Tuner::new("mixed")
            .store_nothing()
            .candidate("typo", [KernelHandle::clone(&broken)], (1, 0, 0))
            .candidate("huge block", good(), (4096, 0, 0))
            .candidate("bad index", good(), (1, 7, 0))
            .candidate("slow", good(), (1, 0, SLOW)),
    );
    tuner.run(&stream, &[1], |stream, &(block, index, delay)| {
        counting::increment(stream, LaunchConfig::new(1, block), &mut data, index, delay)
    })?;
    assert_eq!(stream.download(&data)?, [1]);

    let expected = [
        ["1/4, typo: skipped", "\"typo\" is undefined"],
        ["2/4, huge block: skipped", "4096"],
        ["3/4, bad index: skipped", "index 7"],
        ["tuning mixed for [1]", "4/4, slow"],
        ["tuning mixed for [1]", "chose slow"],
    ];
    let lines = lines();
    assert_eq!(lines.len(), expected.len(), "{lines:?}");
    for (line, words) in lines.iter().zip(expected) {
        assert!(words.iter().all(|word| line.contains(word)), "{words:?} in: {line}");
    }
    Ok(())
}

#[test]
fn a_fault_ends_the_tuning_and_names_its_candidate() -> Result<()> {
    let stream = Context::simulated()?.new_stream()?;
    let trap = KernelSource::new("__global__ void stop() { __trap(); }").kernel::<()>("stop")?;
    // SAFETY: it ruins only a simulated device of its own.
    let launch =
        |stream: &Stream, _: &u32| unsafe { trap.launch(stream, LaunchConfig::new(1, 1), ()) };
    let error = delays(&[0, 1]).run(&stream, &[], launch).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault);
    assert!(error.to_string().ends_with("`delays` was timing \"delay 0\"."), "{error}");
    Ok(())
}

#[test]
fn mistakes_are_explained_and_change_nothing() -> Result<()> {
    let stream = stream()?;
    let mut data = stream.zeros(1)?;
    assert_refused(tunes(&delays(&[]), &stream, &[]), &["`delays`", "no candidates"]);
    assert_refused(tunes(&delays(&[3, 3]), &stream, &[]), &["two candidates", "delay 3"]);
    let wrong_stream = delays(&[0, 1]).run(&stream, &[], |_, &n| increment(&stream, &mut data, n));
    assert_refused(wrong_stream, &["no candidate ran", "delay 0:", "delay 1:", "use the stream"]);
    assert_eq!(stream.download(&data)?, [0]);
    Ok(())
}

#[test]
fn a_capture_takes_a_known_choice_and_refuses_to_tune() -> Result<()> {
    let stream = stream()?;
    let tuner = delays(&[0, 1]);
    let mut data = stream.zeros(1)?;
    let mut launch = |stream: &Stream, &delay: &u32| increment(stream, &mut data, delay);
    let early = stream.capture(|stream| tuner.run(stream, &[], &mut launch));
    assert_refused(early, &["inside a capture", "`choose`"]);
    tuner.choose(&stream, &[], &mut launch)?;
    stream.capture(|stream| tuner.run(stream, &[], &mut launch))?.launch(&stream)?;
    assert_eq!(stream.download(&data)?, [1]);
    Ok(())
}

#[test]
fn a_stored_choice_serves_a_new_tuner() -> Result<()> {
    let stream = Context::simulated()?.new_stream()?;
    let folder = tempfile::tempdir().unwrap();
    let tuner = || delays(&[SLOW, 0]).store_in(folder.path().join("made/on demand"));
    let mut data = stream.zeros(1)?;
    tuner().run(&stream, &[8], |stream, &delay| increment(stream, &mut data, delay))?;
    assert_eq!(tuner().choose(&stream, &[8], |_, _| panic!("it is stored"))?, &0);
    assert!(tunes(&tuner(), &stream, &[9])?);
    assert!(tunes(&tuner().candidate("another", [], 5), &stream, &[8])?);
    Ok(())
}

#[test]
fn an_edited_kernel_is_tuned_again() -> Result<()> {
    let stream = stream()?;
    let folder = tempfile::tempdir().unwrap();
    let tunes_with = |text: &str, tile: u32| {
        let kernel = KernelSource::new(text).define("TILE", tile).kernel::<()>("idle")?;
        let tuner = Tuner::new("idle").candidate("only", [KernelHandle::clone(&kernel)], ());
        tunes(&tuner.store_in(folder.path()), &stream, &[])
    };
    assert!(tunes_with("__global__ void idle() {}", 1)?);
    assert!(!tunes_with("__global__ void idle() {}", 1)?);
    assert!(tunes_with("__global__ void idle() {}", 2)?);
    assert!(tunes_with("__global__ void idle() { __syncthreads(); }", 1)?);
    Ok(())
}

#[test]
fn a_folder_that_cannot_be_written_costs_only_time() -> Result<()> {
    let stream = stream()?;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a file");
    fs::write(&file, "in the way").unwrap();
    let (tuner, lines) = listen(delays(&[0]).store_in(file.join("tuning")));
    assert!(tunes(&tuner, &stream, &[])?);
    assert!(lines().last().unwrap().contains("not stored: could not write"));
    assert!(!tunes(&tuner, &stream, &[])?);
    Ok(())
}

#[test]
fn a_choice_among_candidates_that_lacked_memory_is_not_stored() -> Result<()> {
    let stream = stream()?;
    let folder = tempfile::tempdir().unwrap();
    let tuner = Tuner::new("scratch").candidate("greedy", [], 1 << 50).candidate("lean", [], 1);
    let (tuner, lines) = listen(tuner.store_in(folder.path()));
    assert_eq!(tuner.choose(&stream, &[], |stream, &len| stream.zeros::<u8>(len).map(drop))?, &1);
    assert!(lines().last().unwrap().contains("not stored: it was made without"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    Ok(())
}
