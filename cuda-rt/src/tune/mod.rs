//! Autotuning: timing several ways to do one job, and remembering the fastest.
//!
//! A [`Tuner`] holds the candidates, and runs the best one for each device and problem size.

// `contest` compiles the candidates and compares them. A `trial` times one as a graph, whose
// footprint tells a `backup` what to put back, and `results` says whether it is right. `store` keeps
// the choice on disk, under a name to which a fingerprint adds the kernels' sources, and `bundle`
// ships it.
mod backup;
mod bundle;
mod contest;
mod progress;
mod results;
mod store;
mod trial;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use cuda_rt_compile::description::Fingerprint;
pub use progress::{TuningProgress, TuningStep};
use rustc_hash::{FxHashMap, FxHashSet};
use store::Subject;

use crate::sync::lock;
use crate::{Device, Error, KernelHandle, Result, Stream};

/// Picks the fastest of several candidates for each problem and GPU, and remembers it.
///
/// A candidate is any value `C` from which your closure can launch the work: a block size, a
/// function that is one instance of a generic kernel, or a kernel with other defines. A problem is
/// the numbers on which the best choice depends, such as a matrix's sides.
///
/// ```
/// use cuda_rt::tune::Tuner;
/// use cuda_rt::prelude::*;
///
/// #[kernel(checked)]
/// fn double(data: &mut [f32]) {
///     r#"
///     size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
///     if (i < data.size()) data[i] *= 2;
///     "#
/// }
///
/// let mut tuner = Tuner::new("double");
/// for block in [64, 256, 1024] {
///     tuner = tuner.candidate(format!("{block} threads"), [double_handle()], block);
/// }
///
/// let stream = Context::auto()?.new_stream()?;
/// let mut data = stream.upload(&[1.0; 2000])?;
/// tuner.run(&stream, &[2000], |stream, &block| {
///     double(stream, LaunchConfig::new(2000_usize.div_ceil(block), block), &mut data)
/// })?;
/// assert_eq!(stream.download(&data)?, [2.0; 2000]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[must_use]
pub struct Tuner<C> {
    name: String,
    candidates: Vec<Candidate<C>>,
    /// `None` if nothing is stored.
    folder: Option<PathBuf>,
    progress: Option<Box<Reporter>>,
    fingerprint: OnceLock<u128>,
    choices: RwLock<Vec<(Device, Choices)>>,
    /// The choices that are fit to store, by their subjects.
    results: Mutex<BTreeMap<String, usize>>,
    /// Held while it tunes, so that threads with the same problem wait for one result.
    tuning: Mutex<()>,
    marks: results::Marks,
}

type Reporter = dyn Fn(TuningProgress<'_>) + Send + Sync;

/// The position of the chosen candidate, by problem.
type Choices = FxHashMap<Box<[usize]>, usize>;

struct Candidate<C> {
    label: String,
    kernels: Vec<KernelHandle>,
    value: C,
}

/// What [`Tuner::retune`] measured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The position of the fastest candidate.
    pub best: usize,
    /// Each candidate's median time, or why it was skipped.
    pub times: Vec<Result<Duration>>,
}

impl<C> Tuner<C> {
    /// A tuner with no candidates yet. `name` appears in messages and in the names of its files.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            candidates: Vec::new(),
            folder: store::default_folder(),
            progress: None,
            fingerprint: OnceLock::new(),
            choices: RwLock::default(),
            results: Mutex::default(),
            tuning: Mutex::default(),
            marks: results::Marks::default(),
        }
    }

    /// Adds a candidate, with the kernels that it launches.
    ///
    /// A stored choice holds until a label or one of those kernels changes, so the label should
    /// spell out whatever else `value` decides, such as the launch shape.
    pub fn candidate(
        mut self,
        label: impl Into<String>,
        kernels: impl IntoIterator<Item = KernelHandle>,
        value: C,
    ) -> Self {
        let label = label.into();
        let kernels = kernels.into_iter().collect();
        self.candidates.push(Candidate { label, kernels, value });
        Self {
            fingerprint: OnceLock::new(),
            choices: RwLock::default(),
            results: Mutex::default(),
            ..self
        }
    }

    /// Keeps the results in `folder`, in place of the user's cache folder.
    pub fn store_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Neither reads nor writes results on disk.
    pub fn store_nothing(self) -> Self {
        Self { folder: None, ..self }
    }

    /// Calls `report` at each step of tuning, on the thread that tunes. It must not use this tuner.
    pub fn on_progress(self, report: impl Fn(TuningProgress<'_>) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Box::new(report)), ..self }
    }

    /// Prints each step of tuning to stderr.
    pub fn show_progress(self) -> Self {
        self.on_progress(progress::print)
    }

    /// Runs the fastest candidate for `problem` on `stream`, once, and tunes first if need be.
    ///
    /// `launch` issues a candidate's work on the stream that it is passed. While tuning, that stream
    /// is a [capture](Stream::capture), the call blocks, and what each timed run wrote is put back.
    pub fn run(
        &self,
        stream: &Stream,
        problem: &[usize],
        mut launch: impl FnMut(&Stream, &C) -> Result<()>,
    ) -> Result<()> {
        let best = self.choose(stream, problem, &mut launch)?;
        launch(stream, best)
    }

    /// Like [`Tuner::run`], but only returns the fastest candidate. Buffers stay as they are.
    pub fn choose(
        &self,
        stream: &Stream,
        problem: &[usize],
        mut launch: impl FnMut(&Stream, &C) -> Result<()>,
    ) -> Result<&C> {
        let best = match self.remembered(stream.context().device(), problem) {
            Some(best) => best,
            None => self.load_or_tune(stream, problem, &mut launch)?,
        };
        Ok(&self.candidates[best].value)
    }

    /// Times the candidates even if a choice is known, and replaces that. Buffers stay as they are.
    pub fn retune(
        &self,
        stream: &Stream,
        problem: &[usize],
        mut launch: impl FnMut(&Stream, &C) -> Result<()>,
    ) -> Result<Tuning> {
        let subject = self.subject(stream.context().device(), problem)?;
        self.refuse_capture(stream, problem)?;
        let _alone = lock(&self.tuning);
        self.tune(stream, &subject, &mut launch)
    }

    #[inline]
    fn remembered(&self, device: &Device, problem: &[usize]) -> Option<usize> {
        let all = self.choices.read().unwrap_or_else(PoisonError::into_inner);
        all.iter().find(|(known, _)| known == device)?.1.get(problem).copied()
    }

    fn remember(&self, device: &Device, problem: &[usize], best: usize) {
        let mut all = self.choices.write().unwrap_or_else(PoisonError::into_inner);
        let position = all.iter().position(|(known, _)| known == device).unwrap_or_else(|| {
            all.push((device.clone(), Choices::default()));
            all.len() - 1
        });
        all[position].1.insert(problem.into(), best);
    }

    #[cold]
    fn load_or_tune(
        &self,
        stream: &Stream,
        problem: &[usize],
        launch: &mut contest::Launch<'_, C>,
    ) -> Result<usize> {
        let context = stream.context();
        let subject = self.subject(context.device(), problem)?;
        let stored = self.folder.as_ref().and_then(|folder| subject.load(folder));
        let stored = stored.or_else(|| bundle::installed_choice(&subject));
        // Another compiler may refuse what an earlier one took.
        let still_loads = |candidate: &Candidate<C>| {
            candidate.kernels.iter().all(|kernel| kernel.load(context).is_ok())
        };
        if let Some(best) = stored.filter(|&at| self.candidates.get(at).is_some_and(still_loads)) {
            self.remember(context.device(), problem, best);
            lock(&self.results).insert(subject.heading(), best);
            return Ok(best);
        }
        self.refuse_capture(stream, problem)?;
        let _alone = lock(&self.tuning);
        match self.remembered(context.device(), problem) {
            Some(best) => Ok(best),
            None => Ok(self.tune(stream, &subject, launch)?.best),
        }
    }

    fn tune(
        &self,
        stream: &Stream,
        subject: &Subject<'_>,
        launch: &mut contest::Launch<'_, C>,
    ) -> Result<Tuning> {
        let problem = subject.problem;
        let tuning = contest::hold(self, stream, problem, launch)?;
        let label = &self.candidates[tuning.best].label;
        self.remember(stream.context().device(), problem, tuning.best);
        let mut outcomes = self.candidates.iter().zip(&tuning.times);
        let skipped =
            outcomes.find_map(|(candidate, time)| Some((&candidate.label, time.as_ref().err()?)));
        if skipped.is_none() {
            lock(&self.results).insert(subject.heading(), tuning.best);
        }
        let stored = match (&self.folder, skipped) {
            (None, _) => Ok(()),
            (Some(_), Some((label, error))) => {
                Err(format!("it was made without {label:?}: {error}"))
            }
            (Some(folder), None) => subject.save(folder, tuning.best, label),
        };
        self.report(problem, TuningStep::Chose { label });
        if let Err(reason) = &stored {
            self.report(problem, TuningStep::NotStored { reason });
        }
        Ok(tuning)
    }

    /// Checks the candidates, and names the result for this device and problem.
    fn subject<'a>(&'a self, device: &Device, problem: &'a [usize]) -> Result<Subject<'a>> {
        let refuse = |reason| Error::invalid(format!("could not tune `{}`: {reason}", self.name));
        let mut labels = FxHashSet::default();
        if self.candidates.is_empty() {
            return Err(refuse("it has no candidates; add some with `candidate`".to_owned()));
        }
        if let Some(twin) = self.candidates.iter().find(|each| !labels.insert(&each.label)) {
            return Err(refuse(format!("two candidates have the label {:?}", twin.label)));
        }
        let (major, minor) = device.compute_capability()?;
        let name = device.name()?;
        let multiprocessors = device.multiprocessor_count()?;
        Ok(Subject {
            tuner: &self.name,
            candidates: self.fingerprint(),
            device: format!("{name}, sm_{major}{minor}, {multiprocessors} multiprocessors"),
            problem,
        })
    }

    fn fingerprint(&self) -> u128 {
        *self.fingerprint.get_or_init(|| fingerprint(&self.candidates))
    }

    fn refuse_capture(&self, stream: &Stream, problem: &[usize]) -> Result<()> {
        if !stream.is_capturing() {
            return Ok(());
        }
        Err(Error::invalid(format_args!(
            "could not tune `{}` for {problem:?} inside a capture, where its inputs are not yet \
             computed: call `choose` for this problem first",
            self.name
        )))
    }

    fn report(&self, problem: &[usize], step: TuningStep<'_>) {
        let progress = TuningProgress { tuner: &self.name, problem, step };
        progress.log();
        match (&self.progress, step) {
            (Some(report), _) => report(progress),
            // Otherwise each run would tune again, and nobody would know why.
            (None, TuningStep::NotStored { .. }) => progress::print(progress),
            (None, _) => {}
        }
    }
}

fn fingerprint<C>(candidates: &[Candidate<C>]) -> u128 {
    let mut fingerprint = Fingerprint::default();
    for candidate in candidates {
        fingerprint.add_candidate(&candidate.label);
        for kernel in &candidate.kernels {
            kernel.describe(|kernel| fingerprint.add_kernel(kernel));
        }
    }
    fingerprint.finish()
}

impl<C> fmt::Debug for Tuner<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels: Vec<_> = self.candidates.iter().map(|candidate| &candidate.label).collect();
        f.debug_struct("Tuner").field("name", &self.name).field("candidates", &labels).finish()
    }
}
