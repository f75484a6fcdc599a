//! Compiling and loading kernels before their first launch, in the background.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::{fmt, panic};

use super::KernelHandle;
use crate::sync::lock;
use crate::{Context, Error, ErrorKind, Result};

/// NVRTC parses one program at a time, so more threads would only cost memory.
const MAX_THREADS: usize = 8;

/// Kernels that are being compiled in the background, from [`Context::warm_up`].
///
/// Dropping it gives up on the kernels that have not been started, and waits for the others.
#[must_use = "dropping a warm-up cancels it"]
pub struct WarmUp {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

/// What a warm-up reports each time that it has finished with a kernel.
#[derive(Debug)]
#[non_exhaustive]
pub struct WarmUpProgress<'a> {
    /// The kernel.
    pub kernel: &'a KernelHandle,
    /// Why it could not be compiled or loaded, if so.
    pub error: Option<&'a Error>,
    /// How many kernels are finished, this one included.
    pub done: usize,
    /// How many there are.
    pub total: usize,
}

struct Shared {
    waiting: Mutex<VecDeque<KernelHandle>>,
    total: usize,
    tally: Mutex<Tally>,
}

struct Tally {
    done: usize,
    first_error: Option<Error>,
    report: Box<dyn FnMut(WarmUpProgress<'_>) + Send>,
}

impl Context {
    /// Starts to compile and load kernels on other threads, in the order given.
    ///
    /// `progress` is called on those threads, one call at a time. Launches go on meanwhile: one
    /// that needs a kernel which is being compiled waits for that kernel alone.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// #[kernel]
    /// fn clear<T: DeviceCopy>(data: &mut [T]) {
    ///     "data[threadIdx.x] = 0;"
    /// }
    ///
    /// let context = Context::auto()?;
    /// let kernels = [clear_handle::<f32>(), clear_handle::<u8>()];
    /// let warm_up = context.warm_up(kernels, |step| {
    ///     println!("{} of {}: {}", step.done, step.total, step.kernel.name());
    /// })?;
    /// // Other start-up work goes here.
    /// warm_up.wait()?;
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    pub fn warm_up(
        &self,
        kernels: impl IntoIterator<Item = KernelHandle>,
        progress: impl FnMut(WarmUpProgress<'_>) + Send + 'static,
    ) -> Result<WarmUp> {
        let waiting: VecDeque<_> = kernels.into_iter().collect();
        let total = waiting.len();
        let tally = Mutex::new(Tally { done: 0, first_error: None, report: Box::new(progress) });
        let shared = Arc::new(Shared { waiting: Mutex::new(waiting), total, tally });
        let mut warm_up = WarmUp { shared, threads: Vec::new() };

        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        for _ in 0..cores.min(MAX_THREADS).min(total) {
            let shared = warm_up.shared.clone();
            let context = self.clone();
            let builder = thread::Builder::new().name("cuda-rt warm-up".into());
            let thread = builder.spawn(move || shared.work(&context)).map_err(|error| {
                Error::new(
                    ErrorKind::OutOfMemory,
                    format_args!("could not start a warm-up thread: {error}"),
                )
            })?;
            warm_up.threads.push(thread);
        }
        Ok(warm_up)
    }
}

impl Shared {
    fn work(&self, context: &Context) {
        let next = || lock(&self.waiting).pop_front();
        while let Some(kernel) = next() {
            let error = kernel.load(context).err();
            let mut tally = lock(&self.tally);
            tally.done += 1;
            let done = tally.done;
            let total = self.total;
            (tally.report)(WarmUpProgress { kernel: &kernel, error: error.as_ref(), done, total });
            tally.first_error = tally.first_error.take().or(error);
        }
    }
}

impl WarmUp {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_finished(&self) -> bool {
        self.threads.iter().all(JoinHandle::is_finished)
    }

    /// Waits for every kernel, and returns the first error. One failure does not stop the rest.
    ///
    /// # Panics
    /// If the progress callback did.
    pub fn wait(mut self) -> Result<()> {
        while let Some(thread) = self.threads.pop() {
            thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
        lock(&self.shared.tally).first_error.take().map_or(Ok(()), Err)
    }
}

impl Drop for WarmUp {
    fn drop(&mut self) {
        lock(&self.shared.waiting).clear();
        // The callback may be what drops this, and the other threads would wait for it to return.
        if self.threads.iter().all(|thread| thread.thread().id() != thread::current().id()) {
            self.threads.drain(..).for_each(|thread| drop(thread.join()));
        }
    }
}

impl fmt::Debug for WarmUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WarmUp").field("total", &self.shared.total).finish_non_exhaustive()
    }
}
