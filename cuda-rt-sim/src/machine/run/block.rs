//! One block in flight, whose warps take turns.

use super::grid::Core;
use super::warp::Turn;
use super::{ClusterState, Executor, Run, Step, Warp};
use crate::machine::instructions::Barriers;
use crate::machine::race::Order;

/// What the warps of a block share.
pub(in crate::machine) struct BlockState {
    pub(in crate::machine) index: u64,
    pub(in crate::machine) id: [u32; 3],
    /// Its number within its cluster.
    pub(in crate::machine) rank: usize,
    pub(in crate::machine) live_threads: u32,
    pub(in crate::machine) barriers: Barriers,
    pub(in crate::machine) order: Order,
    /// Whether a thread has executed a fence, which makes later atomic writes releases.
    pub(in crate::machine) fenced: bool,
}

pub(in crate::machine) struct Block {
    pub(in crate::machine) state: BlockState,
    pub(in crate::machine) warps: Vec<Warp>,
}

impl Block {
    pub(super) fn new(run: &Run<'_>, core: &Core, rank: usize) -> Self {
        let state = BlockState {
            index: 0,
            id: [0; 3],
            rank,
            live_threads: 0,
            barriers: Barriers::default(),
            order: Order::new(core.time.clone(), run.threads, run.cluster_blocks == 1),
            fenced: false,
        };
        Self { state, warps: (0..run.thread_ids.len()).map(Warp::new).collect() }
    }

    /// Becomes a block of the cluster with this index, about to execute its first instruction.
    pub(super) fn start(&mut self, run: &Run<'_>, cluster: u64) {
        let state = &mut self.state;
        (state.index, state.id) = run.place_of(cluster, state.rank);
        state.live_threads = run.threads as u32;
        state.fenced = false;
        state.barriers.clear();
        state.order.start(state.index);
        self.warps.iter_mut().for_each(|warp| warp.start(run));
    }

    /// Gives each warp that can run a turn, and says how the one that did most ended.
    pub(super) fn run(
        &mut self,
        run: &Run<'_>,
        core: &mut Core,
        cluster: &mut ClusterState,
    ) -> Step<Option<Turn>> {
        let count = self.warps.len();
        let first = (run.launch.settings.seed % count as u64) as usize;
        let mut round = None;
        for index in (first..count).chain(0..first) {
            if self.warps[index].is_runnable() {
                let warp = &mut self.warps[index];
                let turn = Executor::new(run, core, cluster, &mut self.state, warp).take_turn()?;
                round = round.max(Some(turn));
                self.state.open_barriers(run, cluster, &mut self.warps, false);
            }
        }
        Ok(round)
    }
}
