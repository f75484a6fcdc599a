//! Compiling a tuner's candidates, and finding the fastest.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::results::Reference;
use super::trial::Trial;
use super::{Candidate, Tuner, Tuning, TuningStep};
use crate::{Context, Error, ErrorKind, Result, Stream};

/// The user's closure.
pub(super) type Launch<'a, C> = dyn FnMut(&Stream, &C) -> Result<()> + 'a;

const MIN_ROUNDS: usize = 3;
const MAX_ROUNDS: usize = 25;
/// Beyond [`MIN_ROUNDS`], each candidate is timed for this long.
const BUDGET: Duration = Duration::from_millis(25);
/// The GPU's clock drifts, so candidates this close to the best are timed again, in turns.
const CLOSE: f64 = 1.15;
const MAX_FINALISTS: usize = 4;

/// Times all of `tuner`'s candidates, after the work that `stream` has been given.
pub(super) fn hold<C>(
    tuner: &Tuner<C>,
    stream: &Stream,
    problem: &[usize],
    launch: &mut Launch<'_, C>,
) -> Result<Tuning> {
    let name = &tuner.name;
    let candidates = &tuner.candidates;
    compile(tuner, stream.context(), problem)?;
    stream.finish("wait for the stream before tuning")?;

    let mut times = Vec::new();
    let mut reference = None;
    for candidate in candidates {
        let label = &candidate.label;
        let time = qualify(tuner, stream, candidate, launch, &mut reference);
        if let Some(fault) = time.as_ref().err().filter(|error| !error.context_is_usable()) {
            return Err(fault.clone().note(format_args!("`{name}` was timing {label:?}.")));
        }
        let done = times.len() + 1;
        let total = candidates.len();
        tuner.report(problem, TuningStep::Timed { label, time: &time, done, total });
        times.push(time);
    }

    let mut finalists = ranking(&times);
    let Some(&(shortest, mut best)) = finalists.first() else {
        return Err(none_ran(tuner, problem, &times));
    };
    finalists.truncate(MAX_FINALISTS);
    finalists.retain(|&(time, _)| time <= shortest.mul_f64(CLOSE));
    if finalists.len() > 1 {
        let prepare = |&(_, at): &(Duration, usize)| {
            let Candidate { kernels, value, .. } = &candidates[at];
            Trial::new(stream, kernels, |stream| launch(stream, value))
        };
        let trials: Result<Vec<_>> = finalists.iter().map(prepare).collect();
        match trials.and_then(|trials| medians(&trials)) {
            Ok(again) => {
                finalists.iter_mut().zip(again).for_each(|((time, _), new)| *time = new);
                finalists.iter().for_each(|&(time, at)| times[at] = Ok(time));
                best = finalists.iter().min().map_or(best, |&(_, at)| at);
            }
            // There may be no memory for all of them at once. The first times stand.
            Err(error) if error.context_is_usable() => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(Tuning { best, times })
}

/// Times a candidate alone, if its results agree with `reference`. Without one, they become that.
fn qualify<'a, C>(
    tuner: &Tuner<C>,
    stream: &Stream,
    candidate: &'a Candidate<C>,
    launch: &mut Launch<'_, C>,
    reference: &mut Option<Reference<'a>>,
) -> Result<Duration> {
    let mut marked = Vec::new();
    let trial = Trial::new(stream, &candidate.kernels, |stream| {
        marked = tuner.marks.collect(stream, || launch(stream, &candidate.value))?;
        Ok(())
    })?;
    let results = if marked.is_empty() { Vec::new() } else { trial.results(&marked)? };
    if let Some(reference) = reference {
        reference.check(&results)?;
    }
    let time = medians(&[trial])?[0];
    reference.get_or_insert(Reference { label: &candidate.label, results });
    Ok(time)
}

/// Compiles every kernel once, on several threads. Each candidate meets its own errors later,
/// but a kernel that is missing from a deployment is no reason to choose another.
fn compile<C>(tuner: &Tuner<C>, context: &Context, problem: &[usize]) -> Result<()> {
    let mut kernels = Vec::new();
    for kernel in tuner.candidates.iter().flat_map(|candidate| &candidate.kernels) {
        if !kernels.iter().any(|known| kernel.is_same_as(known)) {
            kernels.push(kernel.clone());
        }
    }
    let (sender, steps) = mpsc::channel();
    let total = kernels.len();
    let _warm_up = context.warm_up(kernels, move |step| {
        _ = sender.send((step.kernel.clone(), step.error.cloned()))
    })?;
    for (done, (kernel, error)) in (1..=total).zip(steps) {
        if let Some(missing) = error.filter(Error::lacks_compiler) {
            return Err(missing.note(format_args!(
                "`{}` needs it to tune for {problem:?}. `Bundle::add_tuner` adds every candidate.",
                tuner.name
            )));
        }
        tuner.report(problem, TuningStep::Compiled { kernel: &kernel, done, total });
    }
    Ok(())
}

/// Runs the trials in turns, and gives each one's median time.
fn medians(trials: &[Trial]) -> Result<Vec<Duration>> {
    // A graph's first launch also sends it to the device.
    trials.iter().try_for_each(|trial| trial.time().map(drop))?;
    let start = Instant::now();
    let budget = BUDGET * trials.len() as u32;
    let mut samples = vec![Vec::new(); trials.len()];
    for _ in (0..MAX_ROUNDS).take_while(|&round| round < MIN_ROUNDS || start.elapsed() < budget) {
        for (trial, samples) in trials.iter().zip(&mut samples) {
            samples.push(trial.time()?);
        }
    }
    let median = |mut samples: Vec<Duration>| {
        samples.sort();
        samples[samples.len() / 2]
    };
    Ok(samples.into_iter().map(median).collect())
}

/// The times and positions of the candidates that ran, fastest first.
fn ranking(times: &[Result<Duration>]) -> Vec<(Duration, usize)> {
    let timed = times.iter().enumerate().filter_map(|(at, time)| Some((*time.as_ref().ok()?, at)));
    let mut ranking: Vec<_> = timed.collect();
    ranking.sort();
    ranking
}

fn none_ran<C>(tuner: &Tuner<C>, problem: &[usize], times: &[Result<Duration>]) -> Error {
    let errors = || times.iter().filter_map(|time| time.as_ref().err());
    let kind = errors().next().map_or(ErrorKind::InvalidInput, Error::kind);
    let headline = format!("could not tune `{}` for {problem:?}: no candidate ran", tuner.name);
    errors().zip(&tuner.candidates).fold(Error::new(kind, headline), |all, (error, candidate)| {
        all.note(format_args!("{}: {error}", candidate.label))
    })
}
