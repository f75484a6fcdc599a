//! Timing contestants in turns, so that whatever else the machine does hits them all alike.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::Outcome;

/// A name, and a sample: it does the job once and returns how long that took.
pub type Contestant<'a> = (&'a str, &'a mut dyn FnMut() -> Outcome<Duration>);

/// Takes `rounds` samples of each contestant, and prints the medians, with the speed of each
/// cuda-rt contestant relative to each of the others. Returns the medians.
pub fn compare(
    job: &str,
    rounds: usize,
    contestants: &mut [Contestant<'_>],
) -> Outcome<Vec<Duration>> {
    let count = contestants.len();
    let mut samples = vec![Vec::with_capacity(rounds); count];
    let mut order: Vec<usize> = (0..count).collect();
    // The first round warms up, and each has its own order, so nobody always follows another.
    for round in 0..=rounds {
        fastrand::shuffle(&mut order);
        for &turn in &order {
            let time = (contestants[turn].1)()?;
            samples[turn].extend((round > 0).then_some(time));
        }
    }
    samples.iter_mut().for_each(|times| times.sort());
    let medians: Vec<Duration> = samples.iter().map(|times| times[rounds / 2]).collect();

    println!("\n{job} (median of {rounds})");
    let results = || contestants.iter().map(|(name, _)| *name).zip(&medians);
    let is_ours = |name: &str| name.starts_with("cuda-rt");
    for (name, time) in results() {
        print!("  {name:<42} {time:>10.3?}");
        for (peer, theirs) in results().filter(|(peer, _)| is_ours(name) && !is_ours(peer)) {
            print!("  {:.3}x {peer}", theirs.div_duration_f64(*time));
        }
        println!();
    }
    Ok(medians)
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64)
}

/// The mean time of `count` calls in a row.
pub fn time<E>(count: u32, mut call: impl FnMut() -> Result<(), E>) -> Result<Duration, E> {
    let start = Instant::now();
    (0..count).try_for_each(|_| call())?;
    Ok(start.elapsed() / count)
}

/// How many heap allocations Rust code on this thread has made.
pub fn allocations() -> u64 {
    ALLOCATIONS.get()
}

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's duties are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}
