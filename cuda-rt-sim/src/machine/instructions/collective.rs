//! Instructions in which the lanes named by a mask meet: shuffles, votes, `match`, `redux`, `elect`
//! and `bar.warp.sync`. The lanes may arrive at different times, and at different instructions.

use cuda_rt_sys::driver::CUDA_ERROR_ILLEGAL_INSTRUCTION;

use super::Op;
use crate::isa::{Atomic, LANES, Register, Type};
use crate::machine::decode::{Decoded, Decoder, Modifiers, Refusal};
use crate::machine::program::Slots;
use crate::machine::run::{Cause, Executor, Flow, Path, Source, Step, TRIALS, lanes, vary};
use crate::memory::POISON;
use cuda_rt_ptx::Operand;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Sync,
    Elect,
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndexed,
    VoteAll,
    VoteAny,
    VoteUniform,
    Ballot,
    MatchAny,
    MatchAll,
    Reduce,
}

impl Kind {
    fn is_shuffle(self) -> bool {
        matches!(
            self,
            Self::ShuffleUp | Self::ShuffleDown | Self::ShuffleButterfly | Self::ShuffleIndexed
        )
    }
}

/// Its last input is the mask. Its outputs are a value, then perhaps a predicate.
#[derive(Debug)]
pub(in crate::machine) struct Collective {
    kind: Kind,
    reduction: Option<Box<Atomic>>,
}

impl Decoder<'_> {
    pub(super) fn collective(
        &mut self,
        opcode: &str,
        mut modifiers: Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Decoded {
        if !modifiers.take("sync") {
            return Err(Refusal::UnknownForm);
        }
        let reduction = Atomic::decode(modifiers.rest()).filter(|_| opcode == "redux");
        let ty = modifiers.take_type()?;
        let (kind, sources): (_, &[_]) = match (opcode, modifiers.rest()) {
            ("shfl", ["up"]) => (Kind::ShuffleUp, &[Type::B32; 3]),
            ("shfl", ["down"]) => (Kind::ShuffleDown, &[Type::B32; 3]),
            ("shfl", ["bfly"]) => (Kind::ShuffleButterfly, &[Type::B32; 3]),
            ("shfl", ["idx"]) => (Kind::ShuffleIndexed, &[Type::B32; 3]),
            ("vote", ["all"]) => (Kind::VoteAll, &[Type::Pred]),
            ("vote", ["any"]) => (Kind::VoteAny, &[Type::Pred]),
            ("vote", ["uni"]) => (Kind::VoteUniform, &[Type::Pred]),
            ("vote", ["ballot"]) => (Kind::Ballot, &[Type::Pred]),
            ("match", ["any"]) => (Kind::MatchAny, &[ty]),
            ("match", ["all"]) => (Kind::MatchAll, &[ty]),
            _ if reduction.is_some() && !ty.is_float() => (Kind::Reduce, &[ty]),
            _ => return Err(Refusal::UnknownForm),
        };
        if operands.len() != sources.len() + 2 {
            return Err(Refusal::UnknownForm);
        }
        let outputs = self.output_pair(&operands[0])?;
        let inputs = (operands[1..].iter().zip(sources.iter().chain([&Type::B32])))
            .map(|(operand, &ty)| self.input(operand, ty))
            .collect::<Decoded<Vec<_>>>()?;
        let collective = Collective { kind, reduction: reduction.map(Box::new) };
        self.emit(Op::Collective(collective), &outputs, &inputs)
    }

    pub(super) fn elect(&mut self, operands: &[Operand<'_>]) -> Decoded {
        let [results @ Operand::Pair(_), mask] = operands else { return Err(Refusal::UnknownForm) };
        let outputs = self.output_pair(results)?;
        let mask = self.input(mask, Type::B32)?;
        self.emit(
            Op::Collective(Collective { kind: Kind::Elect, reduction: None }),
            &outputs,
            &[mask],
        )
    }

    pub(super) fn sync_warp(&mut self, operands: &[Operand<'_>]) -> Decoded {
        let [mask] = operands else { return Err(Refusal::UnknownForm) };
        let mask = self.input(mask, Type::B32)?;
        self.emit(Op::Collective(Collective { kind: Kind::Sync, reduction: None }), &[], &[mask])
    }
}

/// The lane that a shuffle reads, if it is in range.
fn shuffle_source(kind: Kind, lane: usize, b: u64, c: u64) -> Option<usize> {
    let lane = lane as i64;
    let b = (b & 31) as i64;
    let clamp = (c & 31) as i64;
    let segment = (c >> 8 & 31) as i64;
    let limit = lane & segment | clamp & !segment;
    let source = match kind {
        Kind::ShuffleUp => return (lane - b >= limit).then(|| (lane - b) as usize),
        Kind::ShuffleDown => lane + b,
        Kind::ShuffleButterfly => lane ^ b,
        _ => lane & segment | b & !segment,
    };
    (source <= limit).then_some(source as usize)
}

impl Collective {
    /// Sets the value and predicate of the lanes in `group`, of the lanes that are `present`. A
    /// shuffle from any other gives `absent`.
    fn evaluate(
        &self,
        group: u32,
        (present, absent): (u32, u64),
        sources: [&Register; 3],
        into: &mut [Register; 2],
    ) {
        let [a, b, c] = sources;
        let holding = |value| lanes(group).fold(0, |set, l| set | u32::from(a[l] == value) << l);
        let (value, predicate) = match self.kind {
            Kind::Sync => return,
            Kind::ShuffleUp | Kind::ShuffleDown | Kind::ShuffleButterfly | Kind::ShuffleIndexed => {
                return lanes(group).for_each(|lane| {
                    let source = shuffle_source(self.kind, lane, b[lane], c[lane]);
                    let from = source.unwrap_or(lane);
                    into[0][lane] = if present >> from & 1 == 1 { a[from] } else { absent >> 32 };
                    into[1][lane] = source.is_some().into();
                });
            }
            Kind::Elect => {
                let leader = group.trailing_zeros().into();
                return lanes(group).for_each(|lane| {
                    into[0][lane] = leader;
                    into[1][lane] = (lane as u64 == leader).into();
                });
            }
            Kind::MatchAny => {
                return lanes(group).for_each(|lane| into[0][lane] = holding(a[lane]).into());
            }
            Kind::VoteAll => ((holding(1) == group).into(), false),
            Kind::VoteAny => ((holding(1) != 0).into(), false),
            Kind::VoteUniform => ([0, group].contains(&holding(1)).into(), false),
            Kind::Ballot => (holding(1).into(), false),
            Kind::MatchAll => {
                let same = holding(a[group.trailing_zeros() as usize]) == group;
                (if same { group.into() } else { 0 }, same)
            }
            Kind::Reduce => {
                let total = self.reduction.as_ref().and_then(|function| {
                    lanes(group).map(|lane| a[lane]).reduce(|x, y| function.apply(x, y, 0, false))
                });
                (total.unwrap_or(0), false)
            }
        };
        lanes(group).for_each(|lane| (into[0][lane], into[1][lane]) = (value, predicate.into()));
    }
}

/// The lanes of `among` whose mask is `mask`.
fn sharing(masks: &Register, among: u32, mask: u64) -> u32 {
    among & (0..LANES).fold(0, |set, lane| set | u32::from(masks[lane] == mask) << lane)
}

impl<'a> Executor<'a> {
    pub(super) fn collective(&mut self, collective: &Collective, slots: Slots<'_>) -> Step<Flow> {
        let masks = *self.read(slots.inputs[slots.inputs.len() - 1]);
        let mut named = 0;
        for lane in lanes(self.active) {
            let mask = masks[lane] as u32;
            if mask >> lane & 1 == 0 {
                let problem = format!("lane {lane} is not in its own mask, {mask:#010x}");
                let advice = "Each lane that executes a `*_sync` function must be in the mask.";
                return Err(self.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, &problem, advice));
            }
            named |= mask;
        }
        // Only `complete` follows undefined values.
        if named & self.warp.live != self.active || self.run.launch.settings.strict {
            Path { lanes: self.active, ..self.path }.join(&mut self.warp.gathering);
            return Ok(Flow::Leave);
        }
        let mut results = [[0; LANES]; 2];
        let mut rest = self.active;
        while rest != 0 {
            let group = sharing(&masks, rest, masks[rest.trailing_zeros() as usize]);
            let sources = [0, 1, 2].map(|n| self.read(slots.inputs[n.min(slots.inputs.len() - 1)]));
            collective.evaluate(group, (self.active, POISON), sources, &mut results);
            self.meet(group);
            rest &= !group;
        }
        for (&slot, values) in slots.outputs.iter().zip(&results) {
            self.assign(slot, |lane| values[lane]);
        }
        Ok(Flow::Next)
    }

    /// Orders the memory accesses of these lanes.
    pub(super) fn meet(&mut self, group: u32) {
        if self.run.finds_races {
            self.block.order.meet_lanes(self.warp.index, group, group == self.warp.live);
        }
    }

    /// The collective that `path` waits at. If there is none, it waits for the whole warp.
    fn collective_at(&self, path: Path) -> Option<(&'a Collective, Slots<'a>)> {
        let instruction = &self.run.program.instructions[path.pc as usize];
        let Op::Collective(collective) = &instruction.op else { return None };
        Some((collective, self.run.program.slots_of(instruction)))
    }

    /// Lets go the waiting lanes whose companions have all arrived or exited.
    pub(in crate::machine) fn complete_gatherings(&mut self) {
        let mut masks = [0; LANES];
        let mut collectives = [None; LANES];
        let mut gathered = 0;
        for &path in &self.warp.gathering {
            let Some((collective, slots)) = self.collective_at(path) else {
                if path.lanes == self.warp.live {
                    return self.warp.ready.append(&mut self.warp.gathering);
                }
                continue;
            };
            let own = self.read_on(path, slots.inputs[slots.inputs.len() - 1]);
            for lane in lanes(path.lanes) {
                masks[lane] = own[lane];
                collectives[lane] = Some(collective);
            }
            gathered |= path.lanes;
        }
        while let Some(first) = lanes(gathered).next() {
            let group = sharing(&masks, gathered, masks[first]);
            gathered &= !group;
            let kind = |lane: usize| collectives[lane].map(|collective| collective.kind);
            if let Some(collective) = collectives[first]
                && group == masks[first] as u32 & self.warp.live
                && lanes(group).all(|lane| kind(lane) == kind(first))
            {
                self.complete(collective, group);
            }
        }
    }

    /// Which bits of the `results` are undefined, found by trying other values as `undefined` does.
    fn undefined_results(
        &self,
        collective: &Collective,
        group: u32,
        members: &[(Path, Slots<'_>)],
        sources: &[Register; 3],
        results: &[Register; 2],
    ) -> Option<([Register; 2], Cause)> {
        let mut undefined = [[0; LANES]; 3];
        let mut cause = None;
        for &(path, slots) in members {
            for (all, &slot) in undefined.iter_mut().zip(slots.inputs) {
                if let Some((bits, found)) = self.warp.undefined(path, slot) {
                    lanes(path.lanes).for_each(|lane| all[lane] = bits[lane]);
                    cause = Some(found);
                }
            }
        }
        if !self.run.launch.settings.strict || (cause.is_none() && group == u32::MAX) {
            return None;
        }
        let mut changed = [[0; LANES]; 2];
        for trial in TRIALS {
            let varied = [0, 1, 2].map(|n| vary(&sources[n], &undefined[n], &[trial; LANES]));
            let mut others = *results;
            collective.evaluate(group, (group, trial), varied.each_ref(), &mut others);
            let pairs = others.as_flattened().iter().zip(results.as_flattened());
            changed.as_flattened_mut().iter_mut().zip(pairs).for_each(|(it, (a, b))| *it |= a ^ b);
        }
        let pc = members.iter().find(|(path, _)| path.lanes != 0)?.0.pc;
        let cause = cause.unwrap_or(Cause::new(Source::Shuffle, pc));
        Some((changed, if collective.kind.is_shuffle() { cause } else { cause.computed() }))
    }

    fn complete(&mut self, collective: &Collective, group: u32) {
        let members = self.warp.gathering.iter().filter_map(|&path| {
            let (_, slots) = self.collective_at(path)?;
            Some((Path { lanes: path.lanes & group, ..path }, slots))
        });
        let members: Vec<_> = members.collect();
        let mut sources = [[0; LANES]; 3];
        let mut results = [[0; LANES]; 2];
        for &(path, slots) in &members {
            for (source, &slot) in sources.iter_mut().zip(slots.inputs) {
                lanes(path.lanes).for_each(|lane| source[lane] = self.read_on(path, slot)[lane]);
            }
        }
        collective.evaluate(group, (group, POISON), sources.each_ref(), &mut results);
        self.meet(group);
        let undefined = self.undefined_results(collective, group, &members, &sources, &results);
        for (path, slots) in members {
            for (index, (&slot, values)) in slots.outputs.iter().zip(&results).enumerate() {
                let undefined = undefined.as_ref().map(|(bits, cause)| (&bits[index], *cause));
                self.warp.set_undefined(path, slot, undefined);
                let register = self.warp.register(path, slot);
                lanes(path.lanes).for_each(|lane| register[lane] = values[lane]);
            }
            path.next(path.lanes).join(&mut self.warp.ready);
        }
        self.warp.gathering.retain_mut(|path| {
            path.lanes &= !group;
            path.lanes != 0
        });
    }
}
