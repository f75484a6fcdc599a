//! One cluster in flight: blocks that run at once, and can reach each other's shared memory. In an
//! ordinary launch each block is a cluster of its own.

use super::block::Block;
use super::grid::Core;
use super::scratch::Scratch;
use super::warp::Turn;
use super::{Run, Step, coordinates};
use crate::machine::instructions::{BulkLoads, deadlock, open_cluster_barrier};
use crate::machine::program::SharedKind;
use crate::machine::race::{Cell, InFlight, Releases};

/// How a cluster's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Finished,
    /// It has more to do.
    Busy,
    /// It seems to be waiting for another cluster, or for the host.
    Waiting,
}

/// What the blocks of a cluster share.
#[derive(Default)]
pub(in crate::machine) struct ClusterState {
    /// The shared memory of each block in turn.
    pub(super) shared: Scratch,
    pub(super) shadow: Vec<Cell>,
    pub(in crate::machine) in_flight: InFlight,
    pub(in crate::machine) loads: BulkLoads,
    pub(in crate::machine) releases: Releases,
    /// Whether a thread has arrived at the cluster's barrier since that last opened.
    pub(in crate::machine) is_meeting: bool,
    /// A bit for each block that has ended.
    pub(super) ended: u32,
    /// How much of its budget is used.
    pub(super) steps: u64,
}

pub(super) struct Cluster {
    pub(super) index: u64,
    state: ClusterState,
    blocks: Vec<Block>,
    /// The headway of the other clusters when this one last waited, and its own share in the total.
    headway_when_waiting: u64,
    busy_turns: u64,
}

impl Run<'_> {
    /// How many clusters the grid has along each axis.
    pub(in crate::machine) fn cluster_grid(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.launch.grid[axis] / self.launch.cluster_shape()[axis])
    }

    /// The index and the coordinates in the grid of a block of the cluster with this index.
    pub(in crate::machine) fn place_of(&self, cluster: u64, rank: usize) -> (u64, [u32; 3]) {
        if self.cluster_blocks == 1 {
            return (cluster, coordinates(cluster, self.launch.grid));
        }
        let shape = self.launch.cluster_shape();
        let corner = coordinates(cluster, self.cluster_grid());
        let within = coordinates(rank as u64, shape);
        let id = [0, 1, 2].map(|axis| corner[axis] * shape[axis] + within[axis]);
        let [x, y, z] = id.map(u64::from);
        let [width, height, _] = self.launch.grid.map(u64::from);
        (x + width * (y + height * z), id)
    }
}

impl Cluster {
    pub(super) fn new(run: &Run<'_>, core: &Core) -> Self {
        let cells = (run.cluster_blocks * run.shared_bytes) >> run.shared_shift;
        Self {
            index: 0,
            state: ClusterState { shadow: vec![Cell::default(); cells], ..ClusterState::default() },
            blocks: (0..run.cluster_blocks).map(|rank| Block::new(run, core, rank)).collect(),
            headway_when_waiting: 0,
            busy_turns: 0,
        }
    }

    /// Becomes the cluster with this `index`, about to execute its first instruction.
    pub(super) fn start(&mut self, run: &Run<'_>, index: u64) {
        self.index = index;
        let state = &mut self.state;
        let bytes = run.cluster_blocks * run.shared_bytes;
        state.steps = 0;
        state.ended = 0;
        state.is_meeting = false;
        state.releases.clear();
        state.loads.clear();
        state.in_flight.start(if run.program.is_asynchronous { bytes } else { 0 });
        state.shared.resize(0, false);
        state.shared.resize(bytes, run.launch.settings.strict);
        for (rank, block) in self.blocks.iter_mut().enumerate() {
            for (variable, area) in run.program.shared.iter().zip(&run.shared) {
                if variable.kind == SharedKind::Reserved {
                    state.shared.undefined(rank * run.shared_bytes + area.start, area.len).fill(0);
                }
            }
            block.start(run, index);
        }
    }

    /// Runs until all its blocks end, or one of their warps has used up its time.
    pub(super) fn run(&mut self, run: &Run<'_>, core: &mut Core) -> Step<Progress> {
        let Self { state, blocks, .. } = self;
        let count = blocks.len();
        let first = (run.launch.settings.seed % count as u64) as usize;
        loop {
            let mut round = None;
            for rank in (first..count).chain(0..first) {
                round = round.max(blocks[rank].run(run, core, state)?);
                state.ended |= u32::from(blocks[rank].state.live_threads == 0) << rank;
            }
            if state.is_meeting && open_cluster_barrier(state, blocks) {
                round = round.max(Some(Turn::Blocked));
            }
            match round {
                _ if state.ended.count_ones() as usize == count => return Ok(Progress::Finished),
                Some(Turn::Blocked) => {}
                Some(Turn::Expired) => {
                    self.busy_turns += 1;
                    run.note_busy_turn();
                    return Ok(Progress::Busy);
                }
                Some(Turn::Spinning) => {
                    // Waiting is no runaway while the rest of the grid advances.
                    let headway = run.headway() - self.busy_turns;
                    if std::mem::replace(&mut self.headway_when_waiting, headway) != headway {
                        state.steps = 0;
                    }
                    return Ok(Progress::Waiting);
                }
                None => {
                    let open = |block: &mut Block| {
                        block.state.open_barriers(run, state, &mut block.warps, true)
                    };
                    if !blocks.iter_mut().any(open) {
                        return Err(deadlock(run, blocks));
                    }
                }
            }
        }
    }
}
