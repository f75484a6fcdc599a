//! What a tuner tells while it works.

use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

use crate::{KernelHandle, Result};

/// One step of tuning, for [`Tuner::on_progress`](super::Tuner::on_progress). It prints as a line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TuningProgress<'a> {
    /// The tuner's name.
    pub tuner: &'a str,
    /// What it is tuning for.
    pub problem: &'a [usize],
    /// What has just happened.
    pub step: TuningStep<'a>,
}

/// What a tuner has just done.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum TuningStep<'a> {
    /// The compiler has finished with a kernel. If it failed, its candidates will be skipped.
    Compiled {
        /// The kernel.
        kernel: &'a KernelHandle,
        /// How many kernels are finished, this one included.
        done: usize,
        /// How many there are.
        total: usize,
    },
    /// A candidate was timed, or skipped.
    Timed {
        /// The candidate's label.
        label: &'a str,
        /// Its median time, or why it was skipped.
        time: &'a Result<Duration>,
        /// How many candidates are finished, this one included.
        done: usize,
        /// How many there are.
        total: usize,
    },
    /// The fastest candidate is known.
    Chose {
        /// Its label.
        label: &'a str,
    },
    /// The choice did not go to disk, so the next process will tune again. Without a callback, this
    /// goes to stderr.
    NotStored {
        /// Why not.
        reason: &'a str,
    },
}

impl fmt::Display for TuningProgress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tuning {} for {:?}: ", self.tuner, self.problem)?;
        match self.step {
            TuningStep::Compiled { kernel, done, total } => {
                write!(f, "compiling {done}/{total}, {}", kernel.name())
            }
            TuningStep::Timed { label, time: Ok(time), done, total } => {
                write!(f, "timing {done}/{total}, {label}: {time:.1?}")
            }
            TuningStep::Timed { label, time: Err(error), done, total } => {
                write!(f, "timing {done}/{total}, {label}: skipped: {error}")
            }
            TuningStep::Chose { label } => write!(f, "chose {label}"),
            TuningStep::NotStored { reason } => write!(f, "not stored: {reason}"),
        }
    }
}

impl TuningProgress<'_> {
    pub(super) fn log(&self) {
        #[cfg(feature = "log")]
        {
            let level = match self.step {
                TuningStep::Timed { time: Err(_), .. } | TuningStep::NotStored { .. } => {
                    log::Level::Warn
                }
                _ => log::Level::Info,
            };
            log::log!(target: "cuda_rt::tuning", level, "{self}");
        }
    }
}

pub(super) fn print(progress: TuningProgress<'_>) {
    // A closed stderr is no reason to stop.
    let _ = writeln!(io::stderr(), "cuda-rt: {progress}");
}
