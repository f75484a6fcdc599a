//! Waiting without blocking a thread, under any executor.
//!
//! A future owns nothing that the device uses, so it may be dropped or forgotten at any time.

use std::fmt;
use std::iter::empty;
use std::pin::Pin;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{self, Poll, Waker, ready};

use cuda_rt_sys::driver::*;

use super::host::add_raw_callback;
use super::{Event, Stream};
use crate::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::host_function::{as_host_function, drop_quietly};
use crate::order::Stamp;
use crate::raw::Owned;
use crate::sync::lock;

/// A future for a point in a stream. It gives what a blocking wait for that point would.
#[must_use = "the work runs either way, but only awaiting this waits for it"]
pub struct Completion(Result<Option<Pending>>);

struct Pending {
    context: Context,
    status: Arc<Signal<CUresult>>,
    /// The point whose incidents it reports.
    stamp: Option<Stamp>,
    /// The stream that waits for an event on the future's behalf.
    _watcher: Option<Owned<CUstream>>,
}

impl Stream {
    /// A future for the work issued so far. `(&stream).await` is the same.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// async fn clear(stream: &Stream, buffer: &mut DeviceSlice<f32>) -> cuda_rt::Result<()> {
    ///     stream.fill(buffer, 0.0)?;
    ///     stream.finished().await
    /// }
    /// ```
    pub fn finished(&self) -> Completion {
        const DOING: &str = "await the stream";
        Completion(self.refuse_while_recording(DOING).and_then(|()| {
            // SAFETY: the stream is alive, and its context is current.
            let (status, number) = self
                .try_enqueue(empty(), |driver, stream, state| unsafe {
                    Ok((signal_after(driver, stream)?, state.issued))
                })
                .map_err(|refusal| self.explain(&DOING, refusal, |_| String::new()))?;
            let stamp = Some(Stamp { timeline: self.timeline().clone(), number });
            Ok(Some(Pending { context: self.context().clone(), status, stamp, _watcher: None }))
        }))
    }
}

impl Event {
    /// A future for this event. `(&event).await` is the same.
    pub fn reached(&self) -> Completion {
        Completion(self.is_reached().and_then(|reached| match reached {
            true => Ok(None),
            false => self.context.call("await an event", |driver| {
                let watcher = Owned::stream(self.context.raw_context())?;
                // SAFETY: the stream and the event are alive, and their context is current.
                let status = unsafe {
                    driver.cuStreamWaitEvent(watcher.raw, self.as_raw(), CU_EVENT_WAIT_DEFAULT)?;
                    signal_after(driver, watcher.raw)?
                };
                let context = self.context.clone();
                let stamp = self.stamp.clone();
                Ok(Some(Pending { context, status, stamp, _watcher: Some(watcher) }))
            }),
        }))
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Result<()>> {
        if let Ok(Some(pending)) = &self.0 {
            let code = ready!(pending.status.poll(task));
            self.0 = pending.conclude(code).map(|()| None);
        }
        Poll::Ready(self.0.as_ref().map(drop).map_err(Error::clone))
    }
}

impl Pending {
    fn conclude(&self, code: CUresult) -> Result<()> {
        if code != CUDA_SUCCESS {
            let driver = &self.context.raw_context().driver;
            let error = Error::of_device(driver, "finish the awaited work", code);
            return Err(self.context.add_circumstances(error));
        }
        let Some(Stamp { timeline, number }) = &self.stamp else { return Ok(()) };
        timeline.finish(*number);
        self.context.collect();
        timeline.report(*number)
    }
}

impl IntoFuture for &Stream {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        self.finished()
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        self.reached()
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").finish_non_exhaustive()
    }
}

/// A value that one thread gives, once, to a task.
struct Signal<T>(Mutex<(Option<T>, Option<Waker>)>);

impl<T> Signal<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new((None, None))))
    }

    /// Gives the value, and returns whom to wake.
    fn give(&self, value: T) -> Option<Waker> {
        std::mem::replace(&mut *lock(&self.0), (Some(value), None)).1
    }

    fn poll(&self, task: &task::Context<'_>) -> Poll<T> {
        // The executor's code, which clones and drops wakers, runs outside the lock.
        let mut waker = Some(task.waker().clone());
        let mut state = lock(&self.0);
        let value = state.0.take();
        if value.is_none() {
            std::mem::swap(&mut state.1, &mut waker);
        }
        drop(state);
        value.map_or(Poll::Pending, Poll::Ready)
    }
}

/// A signal that gets the stream's status after its work so far, even if the device faults.
///
/// # Safety
/// The stream must be alive, and its context current.
unsafe fn signal_after(
    driver: &Driver,
    stream: CUstream,
) -> Result<Arc<Signal<CUresult>>, DriverError> {
    let status = Signal::new();
    let giver = status.clone();
    let callback = Box::new(move |code| {
        let _ = as_host_function(|| giver.give(code).into_iter().for_each(wake_elsewhere));
    });
    // SAFETY: the caller's duty.
    unsafe { add_raw_callback(driver, stream, callback) }.map_err(|(error, _)| error)?;
    Ok(status)
}

/// Wakes a task from another thread than the driver's, since a waker may block or run the task.
fn wake_elsewhere(waker: Waker) {
    static WAKERS: LazyLock<Sender<Waker>> = LazyLock::new(|| {
        let (sender, wakers) = channel::<Waker>();
        let wake = |waker: Waker| drop_quietly(std::panic::catch_unwind(|| waker.wake()));
        let thread = std::thread::Builder::new().name("cuda-rt wake".into());
        // Without the thread, each send fails.
        let _ = thread.spawn(move || wakers.into_iter().for_each(wake));
        sender
    });
    WAKERS.send(waker).unwrap_or_else(|unsent| unsent.0.wake());
}

/// Runs a blocking download on a new thread.
pub(crate) async fn on_own_thread<T: Send + 'static>(
    download: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let result = Signal::new();
    let giver = result.clone();
    let thread = std::thread::Builder::new().name("cuda-rt download".into());
    thread.spawn(move || giver.give(download()).map(Waker::wake)).map_err(|error| {
        let message = format!("could not start a thread for a download: {error}");
        Error::new(ErrorKind::OutOfMemory, message)
    })?;
    std::future::poll_fn(|task| result.poll(task)).await
}
