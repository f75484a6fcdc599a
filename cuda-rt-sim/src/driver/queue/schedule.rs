//! Queued work, and the order in which it runs.
//!
//! Work runs as late as is legal: only when something waits for it, and then newest first, or in
//! an order drawn from the seed. Frees run as early as is legal. Both expose a missing wait.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use cuda_rt_sys::driver::CUcontext;

use super::work::Work;
use crate::memory::Memory;

/// A queue is run down to this length whenever it has grown by as much again.
const QUEUE_DEPTH: usize = 1024;
/// Queued frees are hurried once they hold this much of the host's memory.
const UNFREED_BYTES: usize = 64 << 20;
/// The poll of a queue from which on polling runs its work.
const POLLS_BEFORE_PROGRESS: u32 = 3;

/// A seed chooses among this many of the newest operations that are ready.
const MAX_CHOICES: usize = 64;

/// The point in a stream just after one operation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    pub(crate) stream: u64,
    /// Operations are numbered across the machine, in the order in which they were issued.
    pub(crate) serial: u64,
}

/// What a queue must know of its stream, which may be destroyed before the queue has run.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub(crate) stream: u64,
    pub(crate) context: CUcontext,
    /// Whether it synchronizes with the legacy stream.
    pub(crate) blocking: bool,
}

struct Operation {
    serial: u64,
    after: Vec<Mark>,
    work: Work,
}

struct Queue {
    source: Source,
    /// Never empty. An operation stays at the front while it runs.
    operations: VecDeque<Operation>,
    polls: u32,
}

/// For each stream, the serial of the last operation that some wait needs.
pub(crate) struct Needed(BTreeMap<u64, u64>);

pub(crate) struct Schedule {
    /// By stream id, for the streams that have unfinished work.
    queues: BTreeMap<u64, Queue>,
    /// The serial and the stream of each front of a queue that could start now.
    ready: BTreeSet<(u64, u64)>,
    /// For the serial of an unfinished operation, the streams whose fronts wait for it.
    waiting: BTreeMap<u64, Vec<u64>>,
    issued: u64,
    pub(crate) chooser: Chooser,
    /// The last queued free of each stream, and how much all queued frees will give back.
    frees: BTreeMap<u64, Mark>,
    unfreed_bytes: usize,
    /// Work that the current call should run, as far as it can without blocking.
    pub(crate) hurried: Vec<Mark>,
    /// Work that must run from the given time on, even if nobody waits for it.
    pub(crate) unattended: Vec<(Mark, Instant)>,
}

impl Schedule {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            queues: BTreeMap::new(),
            ready: BTreeSet::new(),
            waiting: BTreeMap::new(),
            issued: 0,
            chooser: Chooser((seed != 0).then_some(seed)),
            frees: BTreeMap::new(),
            unfreed_bytes: 0,
            hurried: Vec::new(),
            unattended: Vec::new(),
        }
    }

    /// Queues `work`, to run after the stream's earlier work and the marks in `after`.
    pub(crate) fn push(
        &mut self,
        source: Source,
        after: Vec<Mark>,
        work: Work,
        memory: &Memory,
    ) -> Mark {
        self.issued += 1;
        let mark = Mark { stream: source.stream, serial: self.issued };
        if let Some(patience) = work.patience() {
            self.unattended.push((mark, Instant::now() + patience));
        }
        if let Work::Free { len, .. } = work {
            self.note_free(mark, len);
        }
        let empty = || Queue { source, operations: VecDeque::new(), polls: 0 };
        let operations = &mut self.queues.entry(source.stream).or_insert_with(empty).operations;
        operations.push_back(Operation { serial: mark.serial, after, work });
        let len = operations.len();
        if len > QUEUE_DEPTH && len.is_multiple_of(QUEUE_DEPTH) {
            self.hurried.push(Mark { serial: operations[len - QUEUE_DEPTH - 1].serial, ..mark });
        }
        if len == 1 {
            self.settle(vec![source.stream], memory);
        }
        mark
    }

    fn note_free(&mut self, mark: Mark, len: usize) {
        self.frees.insert(mark.stream, mark);
        self.unfreed_bytes += len;
        if self.unfreed_bytes > UNFREED_BYTES {
            self.hurried.extend(std::mem::take(&mut self.frees).into_values());
            self.unfreed_bytes = 0;
        }
    }

    pub(crate) fn hurry_pageable_copies(&mut self) {
        for (&stream, queue) in &self.queues {
            let last = queue.operations.iter().rfind(|operation| operation.work.is_pageable());
            self.hurried.extend(last.map(|operation| Mark { stream, serial: operation.serial }));
        }
    }

    /// Notes that the host has asked about `mark`. If it keeps asking, the work runs.
    pub(crate) fn poll(&mut self, mark: Mark) {
        if self.reached(mark) {
            return;
        }
        if let Some(queue) = self.queues.get_mut(&mark.stream) {
            queue.polls = queue.polls.saturating_add(1);
            if queue.polls >= POLLS_BEFORE_PROGRESS {
                self.hurried.push(mark);
            }
        }
    }

    pub(crate) fn reached(&self, mark: Mark) -> bool {
        self.queues.get(&mark.stream).is_none_or(|queue| queue.operations[0].serial > mark.serial)
    }

    /// The end of a stream's unfinished work, if it has any.
    pub(crate) fn end(&self, stream: u64) -> Option<Mark> {
        Some(Mark { stream, serial: self.queues.get(&stream)?.operations.back()?.serial })
    }

    /// The ends of the unfinished work of some streams.
    pub(crate) fn ends(&self, wanted: impl Fn(&Source) -> bool) -> Vec<Mark> {
        let queues = self.queues.values().filter(|queue| wanted(&queue.source));
        queues.filter_map(|queue| self.end(queue.source.stream)).collect()
    }

    /// Everything that must run for `goals` to be reached.
    pub(crate) fn needed_for(&self, goals: &[Mark]) -> Needed {
        let mut needed = BTreeMap::new();
        let mut marks = goals.to_vec();
        while let Some(Mark { stream, serial }) = marks.pop() {
            let Some(Queue { operations, .. }) = self.queues.get(&stream) else { continue };
            let known = needed.entry(stream).or_insert(0);
            if serial > *known {
                let [start, end] =
                    [*known, serial].map(|last| operations.partition_point(|o| o.serial <= last));
                marks.extend(operations.range(start..end).flat_map(|operation| &operation.after));
                *known = serial;
            }
        }
        Needed(needed)
    }

    /// Picks an operation that is needed and ready. The caller must run it, then `finish` it.
    pub(crate) fn start(&mut self, needed: &Needed) -> Option<(Source, Work)> {
        let is_needed = |&(serial, stream): &(u64, u64)| needed.0.get(&stream) >= Some(&serial);
        // Whichever is shorter is searched: a wait for one of many streams needs few of them.
        let mut candidates: Vec<_> = if needed.0.len() < self.ready.len() {
            let fronts = needed.0.keys().filter_map(|&stream| {
                Some((self.queues.get(&stream)?.operations[0].serial, stream))
            });
            fronts.filter(|front| self.ready.contains(front)).filter(is_needed).collect()
        } else {
            self.ready.iter().rev().copied().filter(is_needed).take(MAX_CHOICES).collect()
        };
        candidates.sort_unstable();
        let front @ (_, stream) = self.chooser.take(&mut candidates)?;
        self.ready.remove(&front);
        let queue = self.queues.get(&stream)?;
        Some((queue.source, queue.operations[0].work.clone()))
    }

    pub(crate) fn finish(&mut self, stream: u64, memory: &Memory) {
        let affected = self.pop(stream);
        self.settle(affected, memory);
    }

    /// Files the fronts of `streams` as waiting or ready, or completes those of a kind that never
    /// lingers. None of them is running or filed.
    fn settle(&mut self, mut streams: Vec<u64>, memory: &Memory) {
        while let Some(stream) = streams.pop() {
            let Some(queue) = self.queues.get(&stream) else { continue };
            let front = &queue.operations[0];
            // The newest work runs first, so the oldest mark is the likeliest to be reached last.
            let unreached = front.after.iter().filter(|&&mark| !self.reached(mark));
            if let Some(serial) = unreached.map(|mark| mark.serial).min() {
                self.waiting.entry(serial).or_default().push(stream);
            } else if front.work.run_if_prompt(memory) {
                streams.extend(self.pop(stream));
            } else {
                self.ready.insert((front.serial, stream));
            }
        }
    }

    /// Removes the front of a queue, and gives the streams that may now get further.
    fn pop(&mut self, stream: u64) -> Vec<u64> {
        let Some(queue) = self.queues.get_mut(&stream) else { return Vec::new() };
        let Some(done) = queue.operations.pop_front() else { return Vec::new() };
        if let Work::Free { len, .. } = done.work {
            self.unfreed_bytes = self.unfreed_bytes.saturating_sub(len);
        }
        if queue.operations.is_empty() {
            self.queues.remove(&stream);
            self.frees.remove(&stream);
        }
        let mut affected = self.waiting.remove(&done.serial).unwrap_or_default();
        affected.push(stream);
        affected
    }
}

/// Decides among legal orders. It holds the state of a SplitMix64 generator, unless the seed is 0.
pub(crate) struct Chooser(Option<u64>);

impl Chooser {
    /// Takes one of `candidates`, which are listed oldest first.
    pub(crate) fn take<T>(&mut self, candidates: &mut Vec<T>) -> Option<T> {
        let Some(state) = self.0.as_mut().filter(|_| candidates.len() > 1) else {
            return candidates.pop();
        };
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        let index = (mixed ^ (mixed >> 31)) % candidates.len() as u64;
        Some(candidates.swap_remove(index as usize))
    }
}
