//! Runs queued work, never under the machine's lock.
//!
//! A thread that waits runs the kernels and copies that it needs. A host function always gets a
//! thread of its own, since it may block. Work that must progress with nobody waiting gets an
//! attendant: one thread for each such stream, which ends when the work has run.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use cuda_rt_sys::driver::*;

use super::schedule::{Mark, Source};
use super::work::Work;
use crate::driver::builder::Config;
use crate::driver::{Failure, Result, State};

type Guard<'a> = MutexGuard<'a, State>;
type Conclusion = Box<dyn FnOnce(&mut State) -> Result>;

/// The rest of a call: work that must finish, and then a step that gives the call's result.
#[derive(Default)]
pub(crate) struct Wait {
    goals: Vec<Mark>,
    then: Option<Conclusion>,
}

impl Wait {
    pub(crate) fn new(goals: Vec<Mark>, then: impl FnOnce(&mut State) -> Result + 'static) -> Self {
        Self { goals, then: Some(Box::new(then)) }
    }
}

impl From<()> for Wait {
    fn from((): ()) -> Self {
        Self::default()
    }
}

pub(crate) struct Executor {
    state: Mutex<State>,
    /// Signalled when an operation finishes, or an attendant gets new orders.
    changed: Condvar,
    /// By stream: how far its attendant must get, and from when. Locked only under `state`.
    attendants: Mutex<HashMap<u64, (Mark, Instant)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Executor {
    pub(crate) fn new(config: Config) -> Arc<Self> {
        let state = Mutex::new(State::new(config));
        Arc::new(Self { state, changed: Condvar::new(), attendants: Mutex::default() })
    }

    pub(crate) fn lock(&self) -> Guard<'_> {
        lock(&self.state)
    }

    /// Does what a call has asked for, and gives its result.
    pub(crate) fn conclude<'a>(
        self: &'a Arc<Self>,
        mut state: Guard<'a>,
        wait: Result<Wait>,
    ) -> (Guard<'a>, Result) {
        for (goal, due) in std::mem::take(&mut state.schedule.unattended) {
            self.assign_attendant(goal, due);
        }
        let hurried = std::mem::take(&mut state.schedule.hurried);
        state = self.advance(state, &hurried, false);
        match wait {
            Ok(Wait { goals, then }) => {
                state = self.advance(state, &goals, true);
                let outcome = then.map_or(Ok(()), |then| then(&mut state));
                (state, outcome)
            }
            Err(refusal) => (state, Err(refusal)),
        }
    }

    /// Runs what `goals` need. Unless it may `block`, it stops where only other threads can go on.
    fn advance<'a>(
        self: &'a Arc<Self>,
        mut state: Guard<'a>,
        goals: &[Mark],
        block: bool,
    ) -> Guard<'a> {
        let needed = state.schedule.needed_for(goals);
        let mut goals = goals.iter().peekable();
        while let Some(&&goal) = goals.peek() {
            if state.schedule.reached(goal) {
                goals.next();
                continue;
            }
            state = match state.schedule.start(&needed) {
                Some((source, work @ (Work::HostFunction(..) | Work::Callback(..)))) => {
                    self.spawn(move |executor| drop(executor.run(executor.lock(), source, work)));
                    state
                }
                Some((source, work)) => self.run(state, source, work),
                None if block => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
                None => break,
            };
        }
        state
    }

    fn run<'a>(&'a self, mut state: Guard<'a>, source: Source, work: Work) -> Guard<'a> {
        let status =
            state.healthy(source.context).map_or_else(|fault| fault.code, |_| CUDA_SUCCESS);
        let memory = state.memory.clone();
        if let Work::Allocate { address } = work {
            state.begin_lifetime(address);
        } else if status == CUDA_SUCCESS || matches!(work, Work::Callback(..)) {
            drop(state);
            // A panic must not leave the stream running for ever.
            let outcome = catch_unwind(AssertUnwindSafe(|| work.run(&memory, status)));
            let fault = outcome.map_or_else(|_| Some(internal_error()), Result::err);
            drop(work);
            state = self.lock();
            state.deliver_multicasts();
            let device = state.contexts.get(&source.context).map(|context| context.device);
            if let Some((device, fault)) = device.zip(fault) {
                state.devices[device].fault.get_or_insert(fault);
            }
        }
        state.schedule.finish(source.stream, &memory);
        self.changed.notify_all();
        state
    }

    fn assign_attendant(self: &Arc<Self>, goal: Mark, due: Instant) {
        let mut attendants = lock(&self.attendants);
        if let Some(orders) = attendants.get_mut(&goal.stream) {
            *orders = (goal, due.min(orders.1));
            self.changed.notify_all();
        } else {
            attendants.insert(goal.stream, (goal, due));
            self.spawn(move |executor| executor.attend(goal.stream));
        }
    }

    fn attend(self: &Arc<Self>, stream: u64) {
        let mut state = self.lock();
        loop {
            let (goal, due) = lock(&self.attendants)[&stream];
            if state.schedule.reached(goal) {
                lock(&self.attendants).remove(&stream);
                return;
            }
            state = match due.checked_duration_since(Instant::now()) {
                Some(time) => {
                    self.changed.wait_timeout(state, time).unwrap_or_else(PoisonError::into_inner).0
                }
                None => self.advance(state, &[goal], true),
            };
        }
    }

    fn spawn(self: &Arc<Self>, task: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let executor = self.clone();
        thread::spawn(move || task(&executor));
    }
}

fn internal_error() -> Failure {
    let report = "the simulator panicked, which is a bug in cuda-rt and not in the kernel".into();
    Failure { code: CUDA_ERROR_UNKNOWN, report }
}
