//! Spreads the blocks of a launch over the cores.
//!
//! Each core takes the next block and runs it to its end. Only while its blocks wait for
//! something does it take more, so memory grows with the blocks in flight and not with the grid.
//! Where a launch has clusters, each of those takes the place of a block here.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;

use cuda_rt_sys::driver::{
    CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_OUT_OF_MEMORY,
};

use super::cluster::{Cluster, Progress};
use super::loans::Loans;
use super::regions::Regions;
use super::{Target, Usage, coordinates};
use crate::isa::{LANES, Register};
use crate::machine::address::{CLUSTER_SLOTS, MAX_SLOT_BYTES};
use crate::machine::program::{Area, Program, SharedKind};
use crate::machine::race::{GlobalShadow, Releases, Time, unit_shift};
use crate::machine::{Failure, Kernel, Launch};
use crate::memory::{Kind, Memory};
use crate::profile::Counts;

/// What an A100 holds at once, which is as many blocks as may wait for each other.
const RESIDENT_WARPS: usize = 108 * 64;
const RESIDENT_SHARED_BYTES: usize = 108 * (164 << 10);
/// How much shared memory the driver sets aside in each block.
const RESERVED_SHARED_BYTES: usize = 1024;
/// The warp instructions after which a launch is worth starting threads for.
const SOLO_STEPS: u64 = 20_000;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// What all the blocks of a launch share.
pub(in crate::machine) struct Run<'a> {
    pub(in crate::machine) kernel: &'a Kernel,
    pub(in crate::machine) program: &'a Program,
    pub(in crate::machine) memory: &'a Memory,
    pub(in crate::machine) launch: &'a Launch<'a>,
    /// The arguments, aligned.
    pub(super) parameters: Vec<u64>,
    pub(super) threads: usize,
    /// For each warp, the x, y and z of its threads.
    pub(in crate::machine) thread_ids: Vec<[Register; 3]>,
    /// Where each shared variable lies in a block's memory.
    pub(super) shared: Vec<Area>,
    pub(in crate::machine) cluster_blocks: usize,
    pub(super) shared_bytes: usize,
    pub(super) shared_shift: u32,
    pub(super) global_shift: u32,
    /// Whether there is any memory in which races are looked for.
    pub(in crate::machine) finds_races: bool,
    /// Whether each instruction takes the way through `watch`.
    pub(super) is_watched: bool,
    /// Whether a thread of a watched launch has reported a bad index.
    pub(super) had_incident: AtomicBool,
    /// What the cores that have finished counted, for each instruction if the launch is profiled.
    counts: Mutex<Vec<Counts>>,
    /// The address of the barrier for the whole grid, or 0.
    pub(in crate::machine) grid_workspace: u64,
    blocks: u64,
    next_block: AtomicU64,
    /// How many turns blocks have spent on work, as opposed to waiting.
    busy_turns: AtomicU64,
    /// The lowest block that has faulted, and its fault.
    faulty_block: AtomicU64,
    fault: Mutex<Option<Failure>>,
}

/// What the blocks on one core share. A strict launch has just one.
#[derive(Default)]
pub(in crate::machine) struct Core {
    pub(super) regions: Regions,
    pub(super) time: Time,
    pub(super) shadow: GlobalShadow,
    pub(super) releases: Releases,
    pub(super) loans: Loans,
    /// The accesses of the current instruction, in a launch that is watched.
    pub(super) touched: Vec<(Target, Usage)>,
    /// For each instruction, in a launch that is profiled.
    pub(super) counts: Vec<Counts>,
    /// Whether it has read what fresh memory holds.
    pub(super) read_fresh: bool,
    /// Whether it has waited for a value in the host's memory.
    pub(super) polls_host: bool,
    /// How many warp instructions it has executed.
    pub(super) steps: u64,
}

pub(in crate::machine) fn launch(
    kernel: &Kernel,
    memory: &Memory,
    launch: &Launch<'_>,
) -> Result<Vec<Counts>, Failure> {
    let mut run = Run::new(kernel, memory, launch)?;
    if launch.cooperative {
        let workspace = memory.allocate(Kind::Device, launch.device, 8);
        let workspace = workspace.filter(|&address| memory.write(address, &[0; 8]).is_ok());
        run.grid_workspace = workspace.ok_or_else(|| Failure {
            code: CUDA_ERROR_OUT_OF_MEMORY,
            report: "no memory for a cooperative launch".into(),
        })?;
    }
    thread::scope(|scope| {
        let mut alone = !launch.settings.strict;
        run.work(|steps| {
            if alone && steps > SOLO_STEPS {
                alone = false;
                for _ in 0..(run.blocks - run.started()).min(*CORES as u64 - 1) {
                    // The launch finishes with however many threads the host grants.
                    let _ = thread::Builder::new().spawn_scoped(scope, || run.work(drop));
                }
            }
        });
    });
    if launch.cooperative {
        memory.free(run.grid_workspace);
    }
    run.excuse_outputs();
    let counts = run.counts.into_inner().unwrap_or_else(PoisonError::into_inner);
    let fault = run.fault.into_inner().unwrap_or_else(PoisonError::into_inner);
    let Some(mut fault) = fault else { return Ok(counts) };
    if let Some(place) = memory.fresh_read() {
        fault.report += &format!(
            "\n  The cause may lie earlier: the pattern of fresh memory was read {place}.\n  Strict \
             mode (CUDA_RT_SIM_STRICT=1) finds where unwritten memory is used."
        );
    }
    Err(fault)
}

impl<'a> Run<'a> {
    fn new(
        kernel: &'a Kernel,
        memory: &'a Memory,
        launch: &'a Launch<'a>,
    ) -> Result<Self, Failure> {
        let volume =
            |shape: [u32; 3]| shape.map(u64::from).into_iter().fold(1, u64::saturating_mul);
        let program = &kernel.program;
        let threads = volume(launch.block) as usize;
        if !(1..=1024).contains(&threads) || launch.dynamic_shared_bytes > MAX_SLOT_BYTES {
            let block = launch.block;
            let bytes = launch.dynamic_shared_bytes;
            let report = format!("no GPU runs a block of {block:?} with {bytes} shared bytes");
            return Err(Failure { code: CUDA_ERROR_INVALID_VALUE, report });
        }
        let cluster_blocks = volume(launch.cluster_shape()) as usize;
        if cluster_blocks > 1 && program.shared.len() > CLUSTER_SLOTS {
            let report = format!(
                "the simulator runs clusters with at most {CLUSTER_SLOTS} shared variables"
            );
            return Err(Failure { code: CUDA_ERROR_NOT_SUPPORTED, report });
        }
        let mut shared_bytes = 0;
        let shared = program.shared.iter().map(|variable| {
            let len = match variable.kind {
                SharedKind::Static(len) => len,
                SharedKind::Dynamic => launch.dynamic_shared_bytes,
                SharedKind::Reserved => RESERVED_SHARED_BYTES,
            };
            let start = shared_bytes;
            shared_bytes += len.next_multiple_of(32);
            Area { start, len }
        });
        let shared = shared.collect();
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let thread_ids = |warp: usize| {
            let ids: [_; LANES] =
                std::array::from_fn(|lane| coordinates((warp * LANES + lane) as u64, launch.block));
            [0, 1, 2].map(|axis| ids.map(|id| id[axis].into()))
        };
        let profiled = if launch.settings.profile { program.instructions.len() } else { 0 };
        Ok(Self {
            kernel,
            program,
            memory,
            launch,
            parameters: launch.parameters.chunks(8).map(word).collect(),
            threads,
            thread_ids: (0..threads.div_ceil(LANES)).map(thread_ids).collect(),
            shared,
            cluster_blocks,
            shared_bytes,
            shared_shift: unit_shift(program.shared_sizes),
            global_shift: unit_shift(program.global_sizes),
            finds_races: shared_bytes > 0 || launch.settings.strict,
            is_watched: launch.settings.is_watchful() || program.is_asynchronous,
            had_incident: AtomicBool::new(false),
            counts: Mutex::new(vec![Counts::default(); profiled]),
            grid_workspace: 0,
            blocks: volume(launch.grid) / cluster_blocks as u64,
            next_block: AtomicU64::new(0),
            busy_turns: AtomicU64::new(0),
            faulty_block: AtomicU64::new(u64::MAX),
            fault: Mutex::new(None),
        })
    }

    /// How many blocks have started.
    pub(super) fn started(&self) -> u64 {
        self.next_block.load(Relaxed).min(self.blocks)
    }

    /// A number that grows for as long as the launch gets somewhere.
    pub(super) fn headway(&self) -> u64 {
        self.started() + self.busy_turns.load(Relaxed)
    }

    /// Notes a turn that a block has spent on work.
    pub(super) fn note_busy_turn(&self) {
        self.busy_turns.fetch_add(1, Relaxed);
    }

    fn claim(&self) -> Option<u64> {
        let healthy = self.faulty_block.load(Relaxed) == u64::MAX;
        healthy.then(|| self.next_block.fetch_add(1, Relaxed)).filter(|&index| index < self.blocks)
    }

    /// Keeps the fault of the lowest block, so that the report does not depend on timing.
    fn fail(&self, block: u64, fault: Failure) {
        let mut kept = self.fault.lock().unwrap_or_else(PoisonError::into_inner);
        if block < self.faulty_block.fetch_min(block, Relaxed) {
            *kept = Some(fault);
        }
    }

    /// Gives a block a turn. One that can no longer matter counts as finished.
    fn advance(&self, core: &mut Core, block: &mut Cluster) -> Progress {
        let progress = block.run(self, core).unwrap_or_else(|fault| {
            self.fail(block.index, *fault);
            Progress::Finished
        });
        let faulty = self.faulty_block.load(Relaxed);
        if faulty < block.index || (faulty != u64::MAX && progress == Progress::Waiting) {
            return Progress::Finished;
        }
        progress
    }

    /// Runs blocks until none is left. `on_progress` is told the steps so far.
    fn work(&self, mut on_progress: impl FnMut(u64)) {
        let by_memory = RESIDENT_SHARED_BYTES / self.shared_bytes.max(1);
        let capacity = match self.launch.cooperative {
            true => usize::MAX,
            false => (RESIDENT_WARPS / self.thread_ids.len())
                .min(by_memory)
                .div_ceil(self.cluster_blocks),
        };
        let counts = || self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let zeros = vec![Counts::default(); counts().len()];
        let mut core = Core { counts: zeros, loans: Loans::new(self), ..Core::default() };
        let mut resident = Vec::<Cluster>::new();
        let mut spare = Vec::new();
        let mut wanted = 1;
        loop {
            while resident.len() < wanted
                && let Some(index) = self.claim()
            {
                let mut block = spare.pop().unwrap_or_else(|| Cluster::new(self, &core));
                block.start(self, index);
                resident.push(block);
            }
            if resident.is_empty() {
                return counts().iter_mut().zip(core.counts).for_each(|(sum, own)| *sum += own);
            }
            // The oldest block has every other turn: it is the likeliest to be waited for, and
            // however many blocks run away, one soon exhausts its budget.
            let mut stalled = true;
            let mut turn = 0;
            while turn < (2 * resident.len()).saturating_sub(1) {
                let position = if turn % 2 == 0 { turn / 2 } else { 0 };
                match self.advance(&mut core, &mut resident[position]) {
                    Progress::Finished => {
                        let finished = resident.remove(position);
                        spare.clear();
                        spare.push(finished);
                        stalled = false;
                    }
                    Progress::Busy => stalled &= self.launch.cooperative,
                    Progress::Waiting => {}
                }
                on_progress(core.steps);
                turn += 1;
            }
            wanted = 1;
            if stalled {
                wanted = capacity.min(resident.len() + resident.len().div_ceil(2));
                thread::yield_now();
            }
        }
    }
}
