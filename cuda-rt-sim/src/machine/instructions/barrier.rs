//! A block's barriers: `bar` and `barrier`.

use cuda_rt_sys::driver::{CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_LAUNCH_FAILED};

use super::Op;
use crate::isa::{LANES, Type};
use crate::machine::Failure;
use crate::machine::decode::{Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::run::{
    Block, BlockState, ClusterState, Executor, Flow, Path, Run, Step, Warp, lanes,
};
use cuda_rt_ptx::{Literal, Operand};

const BARRIERS: usize = 16;
/// Each warpgroup has one more, at which it finishes its `wgmma`.
const WARPGROUPS: usize = 8;
pub(super) const WARPS_IN_GROUP: usize = 4;

/// What threads do at a barrier. The inputs are its number, the number of threads (0 for all),
/// and for the last three a predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::machine) enum Arrival {
    /// Arrive without waiting.
    Pass,
    Wait,
    /// Wait, at an instruction that the whole block is meant to execute: `__syncthreads()`.
    Together,
    /// Wait for the rest of the warpgroup, whatever the inputs.
    Warpgroup,
    Count,
    All,
    Any,
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// The lanes of each warp that have arrived.
    arrived: [u32; 32],
    arrivals: u32,
    /// How many of them brought a true predicate.
    votes: u32,
    /// How many threads it is for; 0 for all.
    expected: u32,
    /// Where a thread waits that arrived [`Arrival::Together`], and which.
    first: Option<(u32, usize)>,
}

#[derive(Default)]
pub(in crate::machine) struct Barriers {
    each: [Barrier; BARRIERS + WARPGROUPS],
    /// A bit for each that a thread has arrived at.
    in_use: u32,
}

impl Barriers {
    pub(in crate::machine) fn clear(&mut self) {
        lanes(std::mem::take(&mut self.in_use)).for_each(|n| self.each[n] = Barrier::default());
    }
}

impl Decoder<'_> {
    pub(super) fn barrier(
        &mut self,
        opcode: &str,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        let is_aligned = modifiers.take("aligned") || opcode == "bar";
        modifiers.ignore(&["cta"]);
        let (arrival, result, place, predicate) = match (modifiers.rest(), operands) {
            (["cluster", ..], []) => return self.cluster_barrier(modifiers),
            (["warp", "sync"], _) => return self.sync_warp(operands),
            (["sync"], [Operand::Literal(Literal::Integer(0))]) if is_aligned => {
                (Arrival::Together, None, operands, None)
            }
            (["sync"], _) => (Arrival::Wait, None, operands, None),
            (["arrive"], _) => (Arrival::Pass, None, operands, None),
            (["red", function, _], [result, place @ .., predicate]) => {
                let arrival = match *function {
                    "popc" => Arrival::Count,
                    "and" => Arrival::All,
                    "or" => Arrival::Any,
                    _ => return Err(Refusal::UnknownForm),
                };
                (arrival, Some(result), place, Some(predicate))
            }
            _ => return Err(Refusal::UnknownForm),
        };
        let mut inputs = match place {
            [number] => vec![self.input(number, Type::U32)?, self.constant(0)],
            [number, count] => vec![self.input(number, Type::U32)?, self.input(count, Type::U32)?],
            _ => return Err(Refusal::UnknownForm),
        };
        inputs.extend(predicate.map(|operand| self.input(operand, Type::Pred)).transpose()?);
        let output = result.map(|operand| self.output(operand)).transpose()?;
        self.emit(Op::Barrier(arrival), output.as_slice(), &inputs)
    }
}

impl Executor<'_> {
    pub(super) fn barrier(&mut self, &arrival: &Arrival, slots: Slots<'_>) -> Step<Flow> {
        let first = self.first_lane();
        let active = self.active;
        let [number, count] = [0, 1].map(|index| self.read(slots.inputs[index])[first] as u32);
        if number as usize >= BARRIERS || !count.is_multiple_of(LANES as u32) {
            let problem = format!("there is no barrier {number} for {count} threads");
            let advice = "Barriers are numbered 0 to 15, and count threads in multiples of 32.";
            return Err(self.fault(first, CUDA_ERROR_ILLEGAL_INSTRUCTION, &problem, advice));
        }
        let (number, count) = match arrival {
            Arrival::Warpgroup => (
                (BARRIERS + self.warp.index / WARPS_IN_GROUP) as u32,
                (WARPS_IN_GROUP * LANES) as u32,
            ),
            _ => (number, count),
        };
        let votes = slots.inputs.get(2).map_or(0, |&predicate| {
            lanes(active).map(|lane| self.read(predicate)[lane] as u32 & 1).sum()
        });
        if arrival == Arrival::Together && self.run.is_judged_strictly() {
            self.require_same_call(number as usize)?;
        }
        let barrier = &mut self.block.barriers.each[number as usize];
        barrier.arrived[self.warp.index] |= active;
        barrier.arrivals += active.count_ones();
        barrier.votes += votes;
        barrier.expected = count;
        self.block.barriers.in_use |= 1 << number;
        if arrival == Arrival::Pass {
            // Barriers open between turns, and this one must before the warp can use it again.
            self.path.next(active).join(&mut self.warp.resting);
        } else {
            self.warp.waiting.push((Path { lanes: active, ..self.path }, number as usize));
        }
        Ok(Flow::Leave)
    }

    /// Faults if other threads wait at another `__syncthreads()`. Compilers and guards copy code, so
    /// this compares places in the source.
    fn require_same_call(&mut self, number: usize) -> Step {
        let lane = self.first_lane();
        let own = (self.path.pc, self.thread(lane));
        let (pc, thread) = *self.block.barriers.each[number].first.get_or_insert(own);
        let program = self.run.program;
        if !program.origins[pc as usize].differs_from(&program.origins[self.path.pc as usize]) {
            return Ok(());
        }
        let advice = format!(
            "The one at {} is where {} waits.\n  All threads must reach the same one: move it out of \
             the branch.",
            program.describe(pc),
            self.run.name_thread(self.block.index, thread),
        );
        let problem =
            "divergent barrier: the threads of a block are at different `__syncthreads()`";
        Err(self.fault(lane, CUDA_ERROR_LAUNCH_FAILED, problem, &advice))
    }
}

impl BlockState {
    /// Opens the barriers that are complete, and says whether there were any.
    ///
    /// A warp that has exited may not have been meant for a barrier with a count, so it counts
    /// towards one only when the block is otherwise `stuck`.
    #[inline]
    pub(in crate::machine) fn open_barriers(
        &mut self,
        run: &Run<'_>,
        cluster: &mut ClusterState,
        warps: &mut [Warp],
        stuck: bool,
    ) -> bool {
        let before = self.barriers.in_use;
        for number in lanes(before) {
            let barrier = &self.barriers.each[number];
            let has_arrived = |warp: &&Warp| {
                let arrived = barrier.arrived[warp.index];
                warp.live & !arrived == 0 && (arrived != 0 || stuck)
            };
            let is_complete = match barrier.expected as usize {
                0 => barrier.arrivals >= self.live_threads,
                expected => warps.iter().filter(has_arrived).count() * LANES >= expected,
            };
            if is_complete {
                self.open(number, run, cluster, warps);
            }
        }
        self.barriers.in_use != before
    }

    #[inline(never)]
    fn open(
        &mut self,
        number: usize,
        run: &Run<'_>,
        cluster: &mut ClusterState,
        warps: &mut [Warp],
    ) {
        let barrier = std::mem::take(&mut self.barriers.each[number]);
        self.barriers.in_use &= !(1 << number);
        let mut released = [0; 32];
        let mut threads = 0;
        for warp in warps {
            let mut waiting = std::mem::take(&mut warp.waiting);
            for (path, _) in waiting.extract_if(.., |(_, at)| *at == number) {
                let instruction = &run.program.instructions[path.pc as usize];
                if let &[slot] = run.program.slots_of(instruction).outputs {
                    let result = match instruction.op {
                        Op::Barrier(Arrival::All) => (barrier.votes == barrier.arrivals).into(),
                        Op::Barrier(Arrival::Any) => (barrier.votes != 0).into(),
                        _ => barrier.votes.into(),
                    };
                    let register = warp.register(path, slot);
                    lanes(path.lanes).for_each(|lane| register[lane] = result);
                }
                released[warp.index] |= path.lanes;
                threads += path.lanes.count_ones();
                path.next(path.lanes).join(&mut warp.ready);
            }
            warp.waiting = waiting;
        }
        if threads == self.live_threads {
            self.order.meet_block();
            if run.cluster_blocks == 1 {
                cluster.releases.clear();
            }
        } else if run.finds_races {
            self.order.meet_warps(&barrier.arrived, &released);
        }
    }
}

/// The report for a cluster in which every thread waits for another.
#[cold]
pub(in crate::machine) fn deadlock(run: &Run<'_>, blocks: &[Block]) -> Box<Failure> {
    let mut report =
        String::from("a barrier cannot complete: the threads of a block wait for each other");
    // For each instruction that threads wait at: how many, the first, and for what.
    let mut groups: Vec<(u32, u32, String)> = Vec::new();
    for Block { state, warps } in blocks {
        for warp in warps {
            let at_barriers = warp.waiting.iter().map(|&(path, number)| {
                let reason = match state.barriers.each[number].expected {
                    _ if number >= BARRIERS => "the rest of the warpgroup".into(),
                    0 => format!("the whole block at barrier {number}"),
                    count => format!("{count} threads at barrier {number}"),
                };
                (path, reason)
            });
            let in_warp =
                warp.gathering.iter().map(|&path| (path, "other lanes of the warp".into()));
            let in_cluster =
                warp.meeting.waiting.iter().map(|&path| (path, "the whole cluster".into()));
            for (path, reason) in at_barriers.chain(in_warp).chain(in_cluster) {
                let lane = path.lanes.trailing_zeros() as usize;
                if groups.is_empty() {
                    report += &format!("\n  {}", run.name_place(state.index, warp, lane, path.pc));
                }
                if let Some(group) = groups.iter_mut().find(|group| group.0 == path.pc) {
                    group.1 += path.lanes.count_ones();
                    continue;
                }
                let line = run.name_line(warp, lane, path.pc);
                let first = run.name_thread(state.index, warp.index * LANES + lane);
                let text = format!("at {line} for {reason}; the first is {first}");
                groups.push((path.pc, path.lanes.count_ones(), text));
            }
        }
    }
    for (_, count, text) in groups {
        report += &format!("\n  {count} waiting {text}.");
    }
    report += "\n  Every thread that a barrier or a mask names must reach it, or exit.";
    Box::new(Failure { code: CUDA_ERROR_LAUNCH_FAILED, report })
}
