//! What each thread of a block is ordered after.
//!
//! Whole blocks and whole warps meet most of the time, and a number for each records that. Only
//! the rest (parts of warps, named barriers, atomics) needs vector clocks.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use super::ThreadId;
use super::clock::{Clock, Group};
use crate::isa::LANES;
use crate::machine::run::lanes;

/// The logical time of the blocks on one core. It starts at 1.
#[derive(Clone)]
pub(in crate::machine) struct Time(Rc<Cell<u64>>);

impl Default for Time {
    fn default() -> Self {
        Self(Rc::new(Cell::new(1)))
    }
}

impl Time {
    fn tick(&self) -> u64 {
        self.0.set(self.0.get() + 1);
        self.0.get()
    }
}

/// What has been released at each address.
#[derive(Default)]
pub(in crate::machine) struct Releases(HashMap<u64, Clock>);

impl Releases {
    pub(in crate::machine) fn clear(&mut self) {
        self.0.clear();
    }

    /// Ends a phase of the barrier at `address`. What has been released there so far can then be
    /// acquired at [`ended`], apart from the arrivals of the next phase, which may come first.
    pub(in crate::machine) fn end_phase(&mut self, address: u64) {
        if let Some(released) = self.0.get(&address).cloned() {
            self.0.insert(ended(address), released);
        }
    }
}

/// Where the ended phases of a barrier are acquired. Barriers are aligned, so it is no other's address.
pub(in crate::machine) fn ended(barrier: u64) -> u64 {
    barrier + 1
}

pub(in crate::machine) struct Order {
    time: Time,
    block: u64,
    /// Whether no other block can reach its shared memory.
    is_alone: bool,
    started: u64,
    /// When the whole block last met.
    block_met: u64,
    /// When each whole warp last met.
    warp_met: [u64; 32],
    /// What each thread knows besides. Empty until one does.
    clocks: Vec<Clock>,
    threads: usize,
}

/// One thread's view of the past.
#[derive(Clone, Copy)]
pub(in crate::machine) struct View<'a> {
    pub(super) thread: ThreadId,
    pub(super) now: u64,
    /// Nothing before this matters, whoever did it.
    horizon: u64,
    block_met: u64,
    warp_met: u64,
    clocks: &'a [Clock],
}

impl View<'_> {
    /// Whether what `thread` did at `time` happened before now.
    #[inline(always)]
    pub(super) fn follows(&self, thread: ThreadId, time: u64) -> bool {
        time < self.horizon
            || thread == self.thread
            || (time < self.warp_met && thread.warp() == self.thread.warp())
            || (time < self.block_met && thread.block() == self.thread.block())
            || self.clocks.get(self.thread.thread()).is_some_and(|clock| clock.covers(thread, time))
    }

    /// The view of another lane of the warp, of which this is lane 0's.
    #[inline(always)]
    pub(in crate::machine) fn of_lane(self, lane: usize) -> Self {
        Self { thread: ThreadId(self.thread.0 | lane as u32), ..self }
    }
}

impl Order {
    pub(in crate::machine) fn new(time: Time, threads: usize, is_alone: bool) -> Self {
        Self {
            time,
            block: 0,
            is_alone,
            started: 0,
            block_met: 0,
            warp_met: [0; 32],
            clocks: Vec::new(),
            threads,
        }
    }

    pub(in crate::machine) fn start(&mut self, block: u64) {
        self.block = block;
        self.started = self.time.tick();
        self.block_met = self.started;
        self.clocks.clear();
    }

    /// How `thread` sees memory that is `private` to its cluster, or memory that is not.
    #[inline]
    pub(in crate::machine) fn view(&self, thread: usize, private: bool) -> View<'_> {
        View {
            thread: ThreadId::new(self.block, thread),
            now: self.time.0.get(),
            horizon: match (private, self.is_alone) {
                (true, true) => self.block_met,
                (true, false) => self.started,
                (false, _) => 1,
            },
            block_met: self.block_met,
            warp_met: self.warp_met[thread / LANES % 32],
            clocks: &self.clocks,
        }
    }

    /// The view of the copy engine as it serves the barrier with this number. To the threads, it is
    /// one more thread for each barrier, in a block that is far from theirs.
    pub(in crate::machine) fn engine_view(&self, barrier: usize) -> View<'_> {
        View { thread: ThreadId::new(self.block ^ 1 << 21, barrier % 1024), ..self.view(0, true) }
    }

    /// Leaves all that an `engine` has done at `address`.
    pub(in crate::machine) fn release_engine(
        &self,
        engine: &View<'_>,
        address: u64,
        into: &mut Releases,
    ) {
        let released = into.0.entry(address).or_default();
        *released =
            released.join(&Clock::new(vec![(Group::Thread(engine.thread.0), self.time.tick())]));
    }

    /// Leaves all that the lanes `members` of a warp have done and know at `address`.
    pub(in crate::machine) fn release_lanes(
        &self,
        warp: usize,
        members: u32,
        address: u64,
        into: &mut Releases,
    ) {
        let id = self.id(warp * LANES);
        let own = vec![
            (Group::Warp(id.warp()), self.time.tick()),
            (Group::Block(id.block()), self.block_met),
        ];
        let known = self.pooled(lanes(members).map(|lane| warp * LANES + lane), own, None);
        let released = into.0.entry(address).or_default();
        *released = released.join(&known);
    }

    /// Every thread meets.
    pub(in crate::machine) fn meet_block(&mut self) {
        self.block_met = self.time.tick();
        if !self.clocks.is_empty() {
            let clock = self.pooled(0..self.threads, Vec::new(), None);
            self.clocks.clear();
            if !clock.entries().is_empty() {
                self.clocks.resize(self.threads, clock);
            }
        }
    }

    /// The lanes `members` of a warp meet. They are `whole` if no other lane is alive.
    pub(in crate::machine) fn meet_lanes(&mut self, warp: usize, members: u32, whole: bool) {
        let now = self.time.tick();
        let threads = lanes(members).map(|lane| warp * LANES + lane);
        let mut news = Vec::new();
        if whole {
            self.warp_met[warp] = now;
            if self.clocks.is_empty() {
                return;
            }
        } else {
            news.extend(threads.clone().map(|thread| (Group::Thread(self.id(thread).0), now)));
        }
        let clock = self.pooled(threads.clone(), news, Some(warp));
        threads.for_each(|thread| *self.clock_mut(thread) = clock.clone());
    }

    /// Some warps meet: those with lanes in `arrived`. The lanes in `waiting` learn of it.
    pub(in crate::machine) fn meet_warps(&mut self, arrived: &[u32; 32], waiting: &[u32; 32]) {
        let now = self.time.tick();
        let threads = |masks: [u32; 32]| {
            (0..32).flat_map(move |warp| lanes(masks[warp]).map(move |lane| warp * LANES + lane))
        };
        let warps = (0..32).filter(|&warp| arrived[warp] != 0);
        let news = warps.map(|warp| (Group::Warp(self.id(warp * LANES).warp()), now)).collect();
        let clock = self.pooled(threads(*arrived), news, None);
        threads(*waiting).for_each(|thread| *self.clock_mut(thread) = clock.clone());
    }

    /// Leaves all that `thread` has done and knows at `address`.
    pub(in crate::machine) fn release(&self, thread: usize, address: u64, into: &mut Releases) {
        let id = self.id(thread);
        let released = into.0.entry(address).or_default();
        let own = [
            (Group::Thread(id.0), self.time.tick()),
            (Group::Warp(id.warp()), self.warp_met[thread / LANES]),
            (Group::Block(id.block()), self.block_met),
        ];
        let known = self.clocks.get(thread).map_or(&[][..], Clock::entries);
        *released = Clock::new([released.entries(), known, &own].concat());
    }

    /// Teaches `thread` what was released at `address`.
    pub(in crate::machine) fn acquire(&mut self, thread: usize, address: u64, from: &Releases) {
        if let Some(released) = from.0.get(&address) {
            let clock = self.clock_mut(thread);
            *clock = clock.join(released);
        }
    }

    fn id(&self, thread: usize) -> ThreadId {
        ThreadId::new(self.block, thread)
    }

    fn clock_mut(&mut self, thread: usize) -> &mut Clock {
        self.clocks.resize(self.threads, Clock::default());
        &mut self.clocks[thread]
    }

    /// What `threads` know between them, and `news`, less what the last meetings of the block,
    /// and of their `warp` if they share one, imply.
    fn pooled(
        &self,
        threads: impl Iterator<Item = usize>,
        mut news: Vec<(Group, u64)>,
        warp: Option<usize>,
    ) -> Clock {
        let block = self.id(0).block();
        let warp = warp.map(|warp| (self.id(warp * LANES).warp(), self.warp_met[warp]));
        let is_implied = |&(group, time): &(Group, u64)| {
            (group.block() == Some(block) && time <= self.block_met)
                || warp.is_some_and(|(warp, met)| group.warp() == Some(warp) && time <= met)
        };
        let mut previous = &Clock::default();
        for clock in threads.filter_map(|thread| self.clocks.get(thread)) {
            if !clock.is(previous) {
                news.extend(clock.entries().iter().filter(|entry| !is_implied(entry)));
            }
            previous = clock;
        }
        Clock::new(news)
    }
}
