//! One block in flight, whose warps take turns.

use super::grid::Core;
use super::scratch::Scratch;
use super::warp::Turn;
use super::{Executor, Run, Step, Warp, coordinates};
use crate::machine::instructions::Barriers;
use crate::machine::program::SharedKind;
use crate::machine::race::{Cell, Order, Releases};

/// How a block's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Finished,
    /// It has more to do.
    Busy,
    /// It seems to be waiting for another block, or for the host.
    Waiting,
}

/// What the warps of a block share.
pub(in crate::machine) struct BlockState {
    pub(in crate::machine) index: u64,
    pub(in crate::machine) id: [u32; 3],
    pub(in crate::machine) live_threads: u32,
    pub(in crate::machine) barriers: Barriers,
    pub(in crate::machine) order: Order,
    pub(in crate::machine) releases: Releases,
    /// Whether a thread has executed a fence, which makes later atomic writes releases.
    pub(in crate::machine) fenced: bool,
    pub(super) shared: Scratch,
    pub(super) shadow: Vec<Cell>,
    /// How much of its budget is used.
    pub(super) steps: u64,
}

pub(super) struct Block {
    state: BlockState,
    warps: Vec<Warp>,
    /// The headway of the other blocks when this one last waited, and its own share in the total.
    headway_when_waiting: u64,
    busy_turns: u64,
}

impl Block {
    pub(super) fn new(run: &Run<'_>, core: &Core) -> Self {
        let state = BlockState {
            index: 0,
            id: [0; 3],
            live_threads: 0,
            barriers: Barriers::default(),
            order: Order::new(core.time.clone(), run.threads),
            releases: Releases::default(),
            fenced: false,
            shared: Scratch::default(),
            shadow: vec![Cell::default(); run.shared_bytes >> run.shared_shift],
            steps: 0,
        };
        let warps = (0..run.thread_ids.len()).map(Warp::new).collect();
        Self { state, warps, headway_when_waiting: 0, busy_turns: 0 }
    }

    pub(super) fn index(&self) -> u64 {
        self.state.index
    }

    /// Becomes the block with this `index`, about to execute its first instruction.
    pub(super) fn start(&mut self, run: &Run<'_>, index: u64) {
        let state = &mut self.state;
        state.index = index;
        state.id = coordinates(index, run.launch.grid);
        state.live_threads = run.threads as u32;
        state.fenced = false;
        state.steps = 0;
        state.barriers.clear();
        state.order.start(index);
        state.releases.clear();
        state.shared.resize(0, false);
        state.shared.resize(run.shared_bytes, run.launch.settings.strict);
        for (variable, area) in run.program.shared.iter().zip(&run.shared) {
            if variable.kind == SharedKind::Reserved {
                state.shared.undefined(area.start, area.len).fill(0);
            }
        }
        self.warps.iter_mut().for_each(|warp| warp.start(run));
    }

    /// Runs until the block ends, or one of its warps has used up its time.
    pub(super) fn run(&mut self, run: &Run<'_>, core: &mut Core) -> Step<Progress> {
        let count = self.warps.len();
        let first = (run.launch.settings.seed % count as u64) as usize;
        loop {
            let mut round = None::<Turn>;
            for index in (first..count).chain(0..first) {
                if self.warps[index].is_runnable() {
                    let warp = &mut self.warps[index];
                    let turn = Executor::new(run, core, &mut self.state, warp).take_turn()?;
                    round = round.max(Some(turn));
                    self.state.open_barriers(run, &mut self.warps, false);
                }
            }
            match round {
                _ if self.state.live_threads == 0 => return Ok(Progress::Finished),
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
                        self.state.steps = 0;
                    }
                    return Ok(Progress::Waiting);
                }
                None if self.state.open_barriers(run, &mut self.warps, true) => {}
                None => return Err(self.state.deadlock(run, &self.warps)),
            }
        }
    }
}
