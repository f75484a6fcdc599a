//! How far each operation of a stream follows other streams and graphs.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Ledger;
use crate::order::{Timeline, TimelineState};

/// How many waits for one ledger are told apart. Older ones merge, which only makes reports early.
const MAX_LINKS: usize = 64;
/// From this many ledgers on, each doubling looks for those that can go.
const MIN_SWEEP: usize = 16;

/// It is flat: a wait for a stream also copies all that this stream follows.
#[derive(Default)]
pub(in crate::order) struct Lineage(FxHashMap<u64, Ancestor>);

struct Ancestor {
    ledger: Arc<Ledger>,
    /// Whether it is a graph that was replayed on this very stream.
    is_own: bool,
    /// Both `from` and `number` ascend.
    links: SmallVec<[Link; 1]>,
}

/// Operations from `from` on may follow the ancestor's work up to `number`, and those from
/// `surely_from` on do.
#[derive(Clone, Copy)]
struct Link {
    from: u64,
    surely_from: u64,
    number: u64,
}

/// Whose incidents concern an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Those of its stream, and of the graphs that were replayed there.
    Stream,
    /// Also those of all that its stream has waited for.
    All,
}

/// The work that comes before one operation, or is that operation.
#[derive(Clone, Default)]
pub(crate) struct Coverage(pub(super) SmallVec<[Covered; 2]>);

#[derive(Clone)]
pub(super) struct Covered {
    pub(super) ledger: Arc<Ledger>,
    pub(super) number: u64,
    /// Whether all of it is done once the operation is.
    is_sure: bool,
}

impl Covered {
    /// How much is done once the operation is.
    pub(super) fn finished(&self) -> u64 {
        if self.is_sure { self.number } else { 0 }
    }
}

impl Coverage {
    /// The same work, for an event that other code may have moved.
    pub(crate) fn doubtful(mut self) -> Self {
        self.0.iter_mut().for_each(|covered| covered.is_sure = false);
        self
    }
}

impl Timeline {
    /// What comes before operation `number`. `state` is this timeline's.
    pub(crate) fn coverage(&self, state: &TimelineState, number: u64, scope: Scope) -> Coverage {
        let mut coverage = Coverage::default();
        coverage.0.push(Covered { ledger: self.ledger.clone(), number, is_sure: true });
        for Ancestor { ledger, is_own, links } in state.lineage.0.values() {
            let link = links.iter().rev().find(|link| link.from <= number);
            if let Some(link) = link.filter(|_| *is_own || scope == Scope::All) {
                let is_sure = link.surely_from <= number;
                coverage.0.push(Covered { ledger: ledger.clone(), number: link.number, is_sure });
            }
        }
        coverage
    }

    /// Notes that the latest operation follows `coverage`. `state` is this timeline's.
    pub(crate) fn inherit(&self, state: &mut TimelineState, coverage: &Coverage) {
        let may_fail = |it: &&Covered| it.number > 0 && it.ledger.is_armed();
        for covered in
            coverage.0.iter().filter(may_fail).filter(|it| it.ledger.id != self.ledger.id)
        {
            self.link(state, &covered.ledger, covered.number, covered.is_sure);
        }
    }

    /// Notes that the latest operation replays the graph that has this ledger.
    pub(crate) fn note_replay(self: &Arc<Self>, state: &mut TimelineState, graph: &Arc<Ledger>) {
        let number = graph.count_replay(self, state.issued);
        self.link(state, graph, number, true).is_own = true;
    }

    /// Forgets the ancestors that have nothing to report. Returns whether that leaves nothing to
    /// report of any operation that is known to be done.
    pub(in crate::order) fn settle(&self, state: &mut TimelineState) -> bool {
        let finished = self.last_finished();
        state.lineage.0.retain(|_, Ancestor { ledger, links, .. }| {
            let done = links.iter().rev().find(|link| link.surely_from <= finished);
            let settled = ledger.survey(done.map_or(0, |link| link.number));
            links.retain(|link| link.number > settled);
            !links.is_empty()
        });
        let is_clean =
            |it: &Ancestor| it.ledger.peek(it.links[it.links.len() - 1].number).is_empty();
        self.ledger.survey(finished) >= finished && state.lineage.0.values().all(is_clean)
    }

    fn link<'l>(
        &self,
        state: &'l mut TimelineState,
        ledger: &Arc<Ledger>,
        number: u64,
        is_sure: bool,
    ) -> &'l mut Ancestor {
        let count = state.lineage.0.len();
        // A program need never wait.
        if count >= MIN_SWEEP
            && count.is_power_of_two()
            && !state.lineage.0.contains_key(&ledger.id)
        {
            self.settle(state);
        }
        let new = || Ancestor { ledger: ledger.clone(), is_own: false, links: SmallVec::new() };
        let ancestor = state.lineage.0.entry(ledger.id).or_insert_with(new);
        let links = &mut ancestor.links;
        if links.last().is_none_or(|latest| latest.number < number) {
            if links.len() == MAX_LINKS {
                links[1].from = links[0].from;
                links.remove(0);
            }
            let surely_from = if is_sure { state.issued } else { u64::MAX };
            links.push(Link { from: state.issued, surely_from, number });
        }
        ancestor
    }
}
