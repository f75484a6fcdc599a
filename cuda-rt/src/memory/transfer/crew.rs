//! Threads that help with transfers. They start when first wanted, and end when left idle.
//!
//! A caller never waits for a helper to become free, so one that is stuck behind another stream's
//! work costs only speed. That is what a general thread pool does not offer.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use crate::sync::lock;

/// Waking a thread can take this long, so a shorter wait is spent awake.
const SPIN: Duration = Duration::from_micros(200);
const IDLE_LIMIT: Duration = Duration::from_secs(5);

struct Crew {
    /// A job for each helper that it wants.
    wanted: VecDeque<Arc<Job>>,
    size: usize,
}

static CREW: Mutex<Crew> = Mutex::new(Crew { wanted: VecDeque::new(), size: 0 });
static POSTED: Condvar = Condvar::new();

struct Job {
    /// Helpers hold a read lock while they run it. `None` once its caller has left.
    work: RwLock<Option<&'static (dyn Fn() + Sync)>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Runs `work` on this thread, and on up to `helpers` others that become free before it returns
/// here. Returns when all of them are done.
pub(super) fn run_with_helpers(helpers: usize, work: &(dyn Fn() + Sync)) {
    // SAFETY: the reference is used only under the job's lock, and is taken out of it below.
    // Nothing in between unwinds.
    let work =
        unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
    let job = Arc::new(Job { work: RwLock::new(Some(work)), panic: Mutex::new(None) });
    post(&job, helpers);
    job.run();

    lock(&CREW).wanted.retain(|other| !Arc::ptr_eq(other, &job));
    let alone = spin(SPIN, || job.work.try_write().ok());
    *alone.unwrap_or_else(|| job.work.write().unwrap_or_else(PoisonError::into_inner)) = None;
    if let Some(panic) = lock(&job.panic).take() {
        resume_unwind(panic);
    }
}

fn post(job: &Arc<Job>, helpers: usize) {
    let mut crew = lock(&CREW);
    crew.wanted.extend(std::iter::repeat_n(job, helpers).cloned());
    let thread = || std::thread::Builder::new().name("cuda-rt transfer".into());
    while crew.size < helpers && thread().spawn(help).is_ok() {
        crew.size += 1;
    }
    drop(crew);
    POSTED.notify_one();
}

fn help() {
    while let Some(job) =
        spin(SPIN, || CREW.try_lock().ok()?.wanted.pop_front()).or_else(sleep_for_job)
    {
        // Waking takes time from whoever does it, so helpers wake each other. Each wakes two, which
        // doubles the number at work with every step.
        if !lock(&CREW).wanted.is_empty() {
            POSTED.notify_one();
            POSTED.notify_one();
        }
        job.run();
    }
}

/// `None` if the helper has left the crew.
fn sleep_for_job() -> Option<Arc<Job>> {
    let woken = POSTED.wait_timeout_while(lock(&CREW), IDLE_LIMIT, |crew| crew.wanted.is_empty());
    let (mut crew, _) = woken.unwrap_or_else(PoisonError::into_inner);
    let job = crew.wanted.pop_front();
    crew.size -= usize::from(job.is_none());
    job
}

/// Repeats `attempt` without sleeping, until it succeeds or `limit` has passed.
pub(super) fn spin<R>(limit: Duration, attempt: impl Fn() -> Option<R>) -> Option<R> {
    let mut start = None;
    loop {
        match attempt() {
            None if start.get_or_insert_with(Instant::now).elapsed() < limit => {
                std::thread::yield_now()
            }
            outcome => return outcome,
        }
    }
}

impl Job {
    fn run(&self) {
        let work = self.work.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(panic)) = work.map(|work| catch_unwind(AssertUnwindSafe(work))) {
            lock(&self.panic).get_or_insert(panic);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn helpers_finish_before_the_return_and_their_panic_reaches_the_caller() {
        let caller = std::thread::current().id();
        let all = Barrier::new(3);
        let done = AtomicUsize::new(0);
        let work = || {
            all.wait();
            done.fetch_add(1, Ordering::Relaxed);
            assert_eq!(std::thread::current().id(), caller);
        };
        assert!(catch_unwind(|| run_with_helpers(2, &work)).is_err());
        assert_eq!(done.into_inner(), 3);
    }
}
