//! Holding each candidate's results to those of the first.

use std::any::{Any, type_name};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use super::Tuner;
use crate::memory::Span;
use crate::sync::lock;
use crate::{DeviceCopy, DeviceSlice, Error, Result, Stream};

impl<C> Tuner<C> {
    /// Inside the closure that launches a candidate, marks `result` as something on which all
    /// candidates must agree. It does nothing unless this tuner is tuning on `stream`.
    ///
    /// `agree` gets an element as the first candidate that ran leaves it, and as this one does. If
    /// it says no to any, this candidate is skipped.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// # use cuda_rt::tune::Tuner;
    /// # let stream = Context::auto()?.new_stream()?;
    /// let tuner = Tuner::new("fill").candidate("right", [], 1.0).candidate("wrong", [], 1.5);
    /// # let tuner = tuner.store_nothing();
    /// let mut out = stream.zeros::<f32>(100)?;
    /// tuner.run(&stream, &[100], |stream, &value| {
    ///     tuner.compare(stream, &out, |expected, found| (expected - found).abs() <= 1e-5);
    ///     stream.fill(&mut out, value)
    /// })?;
    /// assert_eq!(stream.download(&out)?, [1.0; 100]);
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    #[inline]
    pub fn compare<T: DeviceCopy + Debug>(
        &self,
        stream: &Stream,
        result: &DeviceSlice<T>,
        agree: impl Fn(T, T) -> bool + Send + Sync + 'static,
    ) {
        let Some(capture) = capture_of(stream) else { return };
        let mut open = lock(&self.marks.0);
        let Some((_, marked)) = open.as_mut().filter(|(own, _)| *own == capture) else { return };
        let len = result.len();
        let agree = Arc::new(agree);
        let fetch = move |stream: &Stream, copy: Span| -> Result<Box<dyn Values>> {
            let elements = stream.download::<T>(Span { len, ..copy }.as_slice())?;
            Ok(Box::new(Elements { elements, agree: agree.clone() }))
        };
        marked.push(Marked { memory: result.bytes(), fetch: Box::new(fetch) });
    }
}

/// Tells the capture that `stream` belongs to from all others that are open.
#[inline]
fn capture_of(stream: &Stream) -> Option<usize> {
    stream.recording().map(|recording| Arc::as_ptr(recording).addr())
}

/// The capture of the candidate that a tuner is looking at, and what that has marked so far.
#[derive(Default)]
pub(super) struct Marks(Mutex<Option<(usize, Vec<Marked>)>>);

impl Marks {
    /// Runs `issue`, and gives what it marks in the capture of `stream`.
    pub(super) fn collect(
        &self,
        stream: &Stream,
        issue: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<Marked>> {
        /// Stops collecting after a panic too, since another capture may get the same address.
        struct Close<'a>(&'a Marks);
        impl Drop for Close<'_> {
            fn drop(&mut self) {
                *lock(&self.0.0) = None;
            }
        }
        *lock(&self.0) = capture_of(stream).map(|capture| (capture, Vec::new()));
        let _close = Close(self);
        issue()?;
        Ok(lock(&self.0).take().map(|(_, marked)| marked).unwrap_or_default())
    }
}

/// A result to compare.
pub(super) struct Marked {
    /// Its `len` is in bytes.
    pub(super) memory: Span,
    /// Downloads a copy of that memory.
    pub(super) fetch: Box<Fetch>,
}

type Fetch = dyn Fn(&Stream, Span) -> Result<Box<dyn Values>> + Send + Sync;

/// One result of one candidate, on the host.
pub(super) trait Values: Any {
    /// Its length and type.
    fn shape(&self) -> String;

    /// How it differs from `expected`, if it does.
    fn difference(&self, expected: &dyn Values) -> Option<String>;
}

struct Elements<T> {
    elements: Vec<T>,
    agree: Arc<dyn Fn(T, T) -> bool>,
}

impl<T: DeviceCopy + Debug> Values for Elements<T> {
    fn shape(&self) -> String {
        format!("{} elements of `{}`", self.elements.len(), type_name::<T>())
    }

    fn difference(&self, expected: &dyn Values) -> Option<String> {
        let found = &self.elements;
        let alike = (expected as &dyn Any).downcast_ref::<Self>().map(|it| &it.elements);
        let Some(expected) = alike.filter(|it| it.len() == found.len()) else {
            return Some(format!("it has {}, and not {}", self.shape(), expected.shape()));
        };
        let mut wrong = (0..found.len()).filter(|&at| !(self.agree)(expected[at], found[at]));
        let first = wrong.next()?;
        Some(format!(
            "element {first} is {:?}, and not {:?} ({} of {} differ)",
            found[first],
            expected[first],
            1 + wrong.count(),
            found.len()
        ))
    }
}

/// The results of the first candidate that ran.
pub(super) struct Reference<'a> {
    pub(super) label: &'a str,
    pub(super) results: Vec<Box<dyn Values>>,
}

impl Reference<'_> {
    /// Fails unless another candidate's `results` agree with these.
    pub(super) fn check(&self, results: &[Box<dyn Values>]) -> Result<()> {
        let label = self.label;
        if results.len() != self.results.len() {
            return Err(Error::invalid(format_args!(
                "it marks {} results, and {label:?} marks {}; call `compare` alike for every candidate",
                results.len(),
                self.results.len()
            )));
        }
        for (position, (found, expected)) in results.iter().zip(&self.results).enumerate() {
            if let Some(difference) = found.difference(&**expected) {
                return Err(Error::invalid(format_args!(
                    "its result {position} differs from that of {label:?}: {difference}"
                )));
            }
        }
        Ok(())
    }
}
