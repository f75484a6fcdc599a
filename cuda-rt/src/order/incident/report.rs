//! Who is told of an incident.
//!
//! The first wait for its stream, or the first read of anything that may come from it, reports it,
//! and from then on it fails no new work. If a read got it, those whom it concerns most have not
//! heard yet. So its stream's next wait repeats it, as does the next read of each buffer that the
//! failed launch wrote, unless they are given other work first.

use std::sync::Arc;

use smallvec::SmallVec;

use super::ledger::Taken;
use super::{Coverage, Scope};
use crate::error::{Error, ErrorKind, Result};
use crate::order::resource::Key;
use crate::order::{Access, Directory, Ranked, Reaper, Stamp, Timeline};

/// How many incidents one error spells out.
const SHOWN: usize = 8;

/// An incident that a read reported, for its stream's next wait.
pub(in crate::order) struct Echo {
    error: Error,
    operation: u64,
    /// The id and the latest operation of each stream of the context, at the report.
    since: Vec<(u64, u64)>,
}

impl Echo {
    /// The error, unless any of `timelines` has been given work since the report.
    fn unless_superseded(self, timelines: &[Arc<Timeline>]) -> Option<Error> {
        let has_worked = |timeline: &Arc<Timeline>| {
            let then = self.since.iter().find(|(id, _)| *id == timeline.id).map_or(0, |it| it.1);
            timeline.lock().leases.iter().any(|lease| lease.used > then)
        };
        (!timelines.iter().any(has_worked)).then_some(self.error)
    }
}

impl Coverage {
    /// The error for what has failed in this work so far, which stays to be reported.
    pub(crate) fn peek(&self) -> Option<Error> {
        combine(self.0.iter().flat_map(|covered| covered.ledger.peek(covered.number)))
    }

    /// Takes the incidents of this work, which is done.
    fn take(&self) -> impl Iterator<Item = Taken> {
        self.0.iter().flat_map(|covered| covered.ledger.take(covered.number, covered.finished()))
    }
}

impl Stamp {
    pub(crate) fn coverage(&self, scope: Scope) -> Coverage {
        self.timeline.coverage(&self.timeline.lock(), self.number, scope)
    }
}

impl Timeline {
    /// Reports what went wrong in the operations up to `number`, for which the host has waited.
    pub(crate) fn report(self: &Arc<Self>, number: u64) -> Result<()> {
        combine(self.take_errors(number, std::slice::from_ref(self))).map_or(Ok(()), Err)
    }

    /// `waited_for` are the streams whose new work would supersede an echo.
    fn take_errors(&self, number: u64, waited_for: &[Arc<Timeline>]) -> Vec<Error> {
        let mut state = self.lock();
        let echo = state.echo.take_if(|echo| echo.operation <= number);
        if self.settle(&mut state) && echo.is_none() {
            return Vec::new();
        }
        let coverage = self.coverage(&state, number, Scope::Stream);
        drop(state);
        let echo = echo.and_then(|echo| echo.unless_superseded(waited_for));
        echo.into_iter().chain(coverage.take().map(|taken| taken.error)).collect()
    }
}

impl Reaper {
    /// Reports what went wrong on the streams that were dropped, and have no other wait left.
    pub(crate) fn report_of_dropped(&self) -> Result<()> {
        let all = self.timelines();
        let done = self.closed().into_iter().filter(|last| last.timeline.has_finished(last.number));
        combine(done.flat_map(|last| last.timeline.take_errors(last.number, &all)))
            .map_or(Ok(()), Err)
    }

    /// All that is unreported, as a likely cause of whatever else has gone wrong.
    pub(crate) fn unreported(&self) -> Option<Error> {
        let mut errors = Vec::new();
        for timeline in self.timelines() {
            for covered in timeline.now().coverage(Scope::Stream).0 {
                errors.extend(covered.ledger.peek(covered.number));
                covered.ledger.note_mentioned();
            }
        }
        combine(errors)
    }
}

/// A read by the host, from before it is issued until its data may be handed over.
pub(crate) struct Reading {
    key: Key,
    /// Each stream's last write.
    writes: SmallVec<[Stamp; 1]>,
    /// What an earlier report left for this read to repeat.
    spoilt: Option<Error>,
}

impl Reading {
    pub(in crate::order) fn new(directory: &Ranked<Directory>, key: Key) -> Self {
        let mut directory = directory.lock();
        let Some(entry) = directory.entry(key) else {
            return Self { key, writes: SmallVec::new(), spoilt: None };
        };
        let last_write = |timeline: &Arc<Timeline>| {
            let number = timeline.lock().leases.get(&key)?.written;
            (number > 0).then(|| Stamp { timeline: timeline.clone(), number })
        };
        let writes = entry.holders.iter().filter_map(last_write).collect();
        Self { key, writes, spoilt: entry.spoilt.take() }
    }

    /// Reports what may have spoilt the data, once the read is done. `copy` is the operation that
    /// fetched it, if one did. `reaper` is that of the reader's context.
    pub(crate) fn conclude(
        self,
        directory: &Ranked<Directory>,
        reaper: &Reaper,
        copy: Option<Stamp>,
    ) -> Result<()> {
        let mut taken = Vec::new();
        for write in &self.writes {
            taken.extend(write.coverage(Scope::All).take());
        }
        if let Some(Stamp { timeline, number }) = &copy {
            let mut state = timeline.lock();
            // A kernel can also write through a pointer that it finds on the device, with no stamp.
            if !timeline.settle(&mut state) && taken.is_empty() && self.spoilt.is_none() {
                let coverage = timeline.coverage(&state, *number, Scope::All);
                drop(state);
                taken.extend(coverage.take());
            }
        }
        for Taken { error, origin } in &taken {
            let Some(origin) = origin else { continue };
            if !self.writes.contains(origin) {
                self.mark_outputs(directory, origin, error);
            }
            if copy.as_ref().is_none_or(|copy| copy.timeline.id != origin.timeline.id) {
                leave_echo(reaper, origin, error);
            }
        }
        combine(self.spoilt.into_iter().chain(taken.into_iter().map(|it| it.error)))
            .map_or(Ok(()), Err)
    }

    /// Has the next read of each other buffer that `origin` wrote last fail with `error`.
    fn mark_outputs(&self, directory: &Ranked<Directory>, origin: &Stamp, error: &Error) {
        let mut directory = directory.lock();
        let mut state = origin.timeline.lock();
        let outputs = state.leases.iter_mut().filter(|lease| lease.written == origin.number);
        for lease in outputs.filter(|lease| lease.written > 0 && lease.key != self.key) {
            // The next write has to come by the directory, which takes the mark away.
            lease.allowed = lease.allowed.min(Some(Access::Read));
            directory
                .entry(lease.key)
                .into_iter()
                .for_each(|entry| entry.spoilt = Some(error.clone()));
        }
    }
}

fn leave_echo(reaper: &Reaper, origin: &Stamp, error: &Error) {
    let timelines = reaper.timelines().into_iter().chain([origin.timeline.clone()]);
    let since = timelines.map(|timeline| (timeline.id, timeline.lock().issued)).collect();
    origin.timeline.lock().echo =
        Some(Echo { error: error.clone(), operation: origin.number, since });
}

/// One error for all of them, of the kind of the first.
pub(super) fn combine(errors: impl IntoIterator<Item = Error>) -> Option<Error> {
    let mut errors = errors.into_iter();
    let mut combined = errors.next()?;
    let mut texts = vec![combined.to_string()];
    let mut has_bad_index = combined.kind() == ErrorKind::BadIndex;
    for error in errors {
        has_bad_index |= error.kind() == ErrorKind::BadIndex;
        if !texts.contains(&error.to_string()) {
            texts.push(error.to_string());
        }
    }
    for text in texts.iter().take(SHOWN).skip(1) {
        combined = combined.note(format_args!("Also: {text}"));
    }
    if texts.len() > SHOWN {
        combined = combined.note(format_args!("And {} more.", texts.len() - SHOWN));
    }
    if has_bad_index {
        combined = combined
            .note("A thread ends at a bad index without touching memory, and the others go on.");
    }
    Some(combined)
}
