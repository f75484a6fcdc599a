//! One warp, whose lanes may be at different places.
//!
//! Lanes at the same place form a path and execute together. Of a warp's paths, the one that is
//! deepest in calls and then furthest behind goes first, so they join again where branches do. A
//! path that spins or runs for long rests until the warp's next turn, so every lane progresses.

use std::cmp::Reverse;

use super::grid::Core;
use super::undefined::Shadow;
use super::{BlockState, ClusterState, Frame, Run, Stack, Step, lanes};
use crate::isa::{LANES, Register};
use crate::machine::instructions::{AsyncCopies, BulkStores, ClusterMeeting, Products};
use crate::machine::program::{Guard, Program, Slot};
use crate::memory::HOST_ADDRESS_LIMIT;

/// The instructions, and the fruitless polls, after which a warp lets others run.
const STEPS_PER_TURN: u64 = 1 << 18;
const POLLS_PER_TURN: u32 = 16;

/// Lanes that are at the same place.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::machine) struct Path {
    pub(in crate::machine) pc: u32,
    pub(in crate::machine) lanes: u32,
    /// The first register of the current call, and how many calls lie beneath it.
    pub(in crate::machine) base: u32,
    pub(in crate::machine) depth: u32,
}

impl Path {
    /// The `lanes` of this path, at the next instruction.
    pub(in crate::machine) fn next(self, lanes: u32) -> Self {
        Self { pc: self.pc + 1, lanes, ..self }
    }

    /// Adds this to `paths`, joining one at the same place.
    pub(in crate::machine) fn join(self, paths: &mut Vec<Self>) {
        let place = |path: &Self| (path.pc, path.base, path.depth);
        match paths.iter_mut().find(|path| place(path) == place(&self)) {
            Some(path) => path.lanes |= self.lanes,
            None if self.lanes != 0 => paths.push(self),
            None => {}
        }
    }
}

/// What a path does after an instruction.
pub(in crate::machine) enum Flow {
    Next,
    /// All its lanes go here.
    Jump(u32),
    /// The instruction has taken care of the lanes that executed it.
    Leave,
}

/// Why a warp's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Turn {
    /// Its lanes have exited, or reached barriers.
    Blocked,
    Spinning,
    Expired,
}

#[derive(Default)]
pub(in crate::machine) struct Warp {
    pub(in crate::machine) index: usize,
    /// The lanes that have not exited.
    pub(in crate::machine) live: u32,
    /// A stack. Each lane uses its own column, at its own depth.
    pub(in crate::machine) registers: Vec<Register>,
    /// One for each register in a strict launch, else none.
    pub(super) shadows: Vec<Shadow>,
    /// One for each lane, unless the kernel needs none.
    pub(in crate::machine) stacks: Vec<Stack>,
    pub(in crate::machine) ready: Vec<Path>,
    /// Ready, from the next turn on.
    pub(in crate::machine) resting: Vec<Path>,
    /// At an instruction that needs other lanes of the warp.
    pub(in crate::machine) gathering: Vec<Path>,
    /// At the block's barrier with this number.
    pub(in crate::machine) waiting: Vec<(Path, usize)>,
    pub(in crate::machine) copies: AsyncCopies,
    pub(in crate::machine) stores: BulkStores,
    pub(in crate::machine) products: Products,
    pub(in crate::machine) meeting: ClusterMeeting,
    steps: u64,
    polls: u32,
    /// What recent polls saw, by their position.
    polled: [u64; 8],
    /// Sums up its registers as they were at the end of a turn.
    pub(super) digest: u64,
}

impl Warp {
    pub(super) fn new(index: usize) -> Self {
        Self { index, ..Self::default() }
    }

    pub(super) fn start(&mut self, run: &Run<'_>) {
        let kernel = &run.program.functions[0];
        let strict = run.launch.settings.strict;
        self.live = u32::MAX >> (LANES - LANES.min(run.threads - self.index * LANES));
        self.shadows.clear();
        self.reserve(kernel.registers, strict);
        if kernel.variable_bytes + kernel.parameter_bytes > 0 || run.program.makes_calls {
            self.stacks.resize_with(LANES, Stack::default);
            for stack in &mut self.stacks {
                stack.truncate(0, strict);
                stack.push(Frame { function: 0, call: 0, caller_base: 0 }, kernel, strict);
            }
        }
        self.ready.clear();
        self.resting.clear();
        self.gathering.clear();
        self.waiting.clear();
        self.copies.clear();
        self.meeting.clear();
        if run.program.is_asynchronous {
            self.stores = BulkStores::default();
            self.products = Products::default();
        }
        self.ready.push(Path { lanes: self.live, ..Path::default() });
        self.steps = 0;
        self.polls = 0;
    }

    /// Makes room for this many registers in all.
    pub(in crate::machine) fn reserve(&mut self, registers: u32, strict: bool) {
        self.registers.resize(self.registers.len().max(registers as usize), [0; LANES]);
        if strict {
            self.shadows.resize(self.registers.len(), Shadow::UNSET);
        }
    }

    pub(super) fn is_runnable(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The path to follow next, and the rank at which it would overtake another.
    fn take_path(&mut self, program: &Program) -> Option<(Path, u32)> {
        let rank = |path: &Path| program.instructions[path.pc as usize].rank;
        let priority = |(_, path): &(usize, &Path)| (Reverse(path.depth), rank(path));
        let (index, _) = self.ready.iter().enumerate().min_by_key(priority)?;
        let path = self.ready.swap_remove(index);
        let others = self.ready.iter().filter(|other| other.depth == path.depth).map(rank);
        Some((path, others.filter(|&other| other > rank(&path)).min().unwrap_or(u32::MAX)))
    }

    /// The register `slot` of the call that `path` is in.
    #[inline]
    pub(in crate::machine) fn register(&mut self, path: Path, slot: Slot) -> &mut Register {
        let Slot::Register(number) = slot else { unreachable!("outputs are registers") };
        &mut self.registers[(path.base + number) as usize]
    }
}

/// A warp during its turn, with all that its instructions can reach.
pub(in crate::machine) struct Executor<'a> {
    pub(in crate::machine) run: &'a Run<'a>,
    pub(super) core: &'a mut Core,
    pub(in crate::machine) cluster: &'a mut ClusterState,
    pub(in crate::machine) block: &'a mut BlockState,
    pub(in crate::machine) warp: &'a mut Warp,
    pub(in crate::machine) path: Path,
    /// The lanes of the path that execute the current instruction. Never none.
    pub(in crate::machine) active: u32,
    turn: Turn,
}

impl<'a> Executor<'a> {
    pub(super) fn new(
        run: &'a Run<'a>,
        core: &'a mut Core,
        cluster: &'a mut ClusterState,
        block: &'a mut BlockState,
        warp: &'a mut Warp,
    ) -> Self {
        Self {
            run,
            core,
            cluster,
            block,
            warp,
            path: Path::default(),
            active: 0,
            turn: Turn::Blocked,
        }
    }

    /// Runs until every lane has exited, waits or rests.
    pub(super) fn take_turn(mut self) -> Step<Turn> {
        while let Some((path, meeting_point)) = self.warp.take_path(self.run.program) {
            self.path = path;
            self.follow_path(meeting_point)?;
            if !self.warp.gathering.is_empty() {
                self.complete_gatherings();
            }
        }
        std::mem::swap(&mut self.warp.ready, &mut self.warp.resting);
        Ok(self.turn)
    }

    fn follow_path(&mut self, meeting_point: u32) -> Step {
        let program = self.run.program;
        while let instruction = &program.instructions[self.path.pc as usize]
            && instruction.rank < meeting_point
        {
            self.warp.steps += 1;
            self.core.steps += 1;
            self.active = self.path.lanes;
            if let Some(guard) = instruction.guard {
                self.active &= self.passing(guard);
            }
            let flow = match self.active {
                _ if self.run.is_watched => self.execute_watched(instruction)?,
                0 => Flow::Next,
                _ => self.execute(instruction)?,
            };
            match flow {
                Flow::Next => self.path.pc += 1,
                Flow::Jump(pc) if pc > self.path.pc || !self.is_due_to_rest() => self.path.pc = pc,
                Flow::Jump(pc) => return self.transfer(Path { pc, ..self.path }),
                Flow::Leave => {
                    self.path.next(self.path.lanes & !self.active).join(&mut self.warp.ready);
                    return Ok(());
                }
            }
        }
        self.path.join(&mut self.warp.ready);
        Ok(())
    }

    fn passing(&self, guard: Guard) -> u32 {
        let predicate = self.read(guard.predicate);
        // Lanes mostly agree, which is quicker to see than who says what.
        let (all, any) =
            predicate.iter().fold((1, 0), |(all, any), value| (all & value, any | value));
        let set = match (all, any) {
            (1, _) => u32::MAX,
            (_, 0) => 0,
            _ => predicate.iter().rfold(0, |set, &value| set << 1 | value as u32 & 1),
        };
        if guard.negated { !set } else { set }
    }

    fn is_due_to_rest(&self) -> bool {
        self.warp.steps >= STEPS_PER_TURN.min(self.run.launch.settings.budget)
            || self.warp.polls >= POLLS_PER_TURN
    }

    /// Sends lanes somewhere else. Every loop and recursion passes here, so turns end here.
    pub(in crate::machine) fn transfer(&mut self, to: Path) -> Step {
        let is_forward = to.depth == self.path.depth && to.pc > self.path.pc;
        if is_forward || !self.is_due_to_rest() {
            to.join(&mut self.warp.ready);
            return Ok(());
        }
        let spinning = std::mem::take(&mut self.warp.polls) >= POLLS_PER_TURN;
        self.turn = self.turn.max(if spinning { Turn::Spinning } else { Turn::Expired });
        let steps = std::mem::take(&mut self.warp.steps);
        self.charge(steps, to, spinning)?;
        to.join(&mut self.warp.resting);
        Ok(())
    }

    /// Notes an instruction that waiting loops use. `seen` sums up where it looked and what it
    /// found: while that changes, the loop is getting somewhere.
    pub(in crate::machine) fn poll(&mut self, seen: u64) {
        let last = &mut self.warp.polled[self.path.pc as usize % 8];
        let seen = seen ^ u64::from(self.path.pc) << 40;
        self.warp.polls += u32::from(std::mem::replace(last, seen) == seen);
    }

    /// As `poll`, for a `value` that was found at `address`.
    pub(in crate::machine) fn poll_memory(&mut self, address: u64, value: u64) {
        self.core.polls_host |= address < HOST_ADDRESS_LIMIT && address >> 32 != 0;
        self.poll(address ^ value.rotate_left(32));
    }

    /// The index in its block of the thread in `lane`.
    pub(in crate::machine) fn thread(&self, lane: usize) -> usize {
        self.warp.index * LANES + lane
    }

    pub(in crate::machine) fn first_lane(&self) -> usize {
        self.active.trailing_zeros() as usize % LANES
    }

    #[inline]
    pub(in crate::machine) fn read(&self, slot: Slot) -> &Register {
        self.read_on(self.path, slot)
    }

    #[inline]
    pub(in crate::machine) fn read_on(&self, path: Path, slot: Slot) -> &Register {
        match slot {
            Slot::Register(number) => &self.warp.registers[(path.base + number) as usize],
            Slot::Constant(number) => &self.run.program.constants[number as usize],
        }
    }

    #[inline]
    pub(in crate::machine) fn register(&mut self, slot: Slot) -> &mut Register {
        self.warp.register(self.path, slot)
    }

    /// Gives each active lane of a register a value.
    #[inline(always)]
    pub(in crate::machine) fn assign(&mut self, slot: Slot, mut value: impl FnMut(usize) -> u64) {
        let active = self.active;
        let register = self.register(slot);
        if active == u32::MAX {
            for (lane, element) in register.iter_mut().enumerate() {
                *element = value(lane);
            }
        } else {
            for lane in lanes(active) {
                register[lane] = value(lane);
            }
        }
    }
}
