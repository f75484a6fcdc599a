//! Confirms, from its text alone, that a guarded kernel cannot touch what it must not.
//!
//! It knows nothing of the plan, the groups' tests or the printer. It reads the kernel anew, takes
//! as facts the conditions of the branches that lead to each access, and proves from those that the
//! access is aligned and inside a region that permits it. What it shares with the pass is the
//! reading of instructions and the algebra.

use std::collections::{HashMap, HashSet};

use super::algebra::{Algebra, Atom, AtomId, Linear, Range, Test, Width};
use super::code::{BlockId, End, Kind, Target};
use super::groups::{Ends, small};
use super::kernel::{AccessId, Kernel};
use super::lower::{Input, lower};
use super::print::ABORTED_OFFSET;
use super::regions::Region;
use super::sweep::{Span, Sweep};
use super::values::Reach;
use super::{Contract, Module, Parameter, Refusal};
use crate::{Function, StateSpace};

/// Says what could not be confirmed of `entry`, which is guarded for `contract`.
pub(super) fn verify(
    module: &Module<'_>,
    entry: &Function,
    contract: &Contract,
) -> Result<(), Refusal> {
    let doubt = |origin, what: &str| {
        module.refusal(origin, format!("{what} could not be confirmed; this is a fault of cuda-rt"))
    };
    let (kernel, mut algebra) =
        Kernel::analyse(lower(module, entry, contract, Input::Guarded)?, contract);
    check_handles(module, &kernel, &algebra)?;
    if !kernel.unset.is_empty() {
        return Err(doubt(Default::default(), "that each register is set before it is read"));
    }
    let mut verifier = Verifier { kernel: &kernel, algebra: &mut algebra, facts: Facts::default() };
    // The blocks above the current one, each with how many facts hold in it.
    let mut path: Vec<(BlockId, usize)> = Vec::new();
    for &block in &kernel.flow.preorder {
        while path.pop_if(|(above, _)| *above != kernel.flow.dominators[block]).is_some() {}
        verifier.facts.truncate(path.last().map_or(0, |&(_, count)| count));
        let entered = verifier.condition_of_entry(block);
        let steps = &kernel.code.blocks[block].steps;
        if let Some(step) = steps.iter().find(|it| it.kind == Kind::Matrix)
            && !verifier.is_whole_warp(&entered)
        {
            return Err(doubt(step.origin, "that the warp is whole"));
        }
        verifier.facts.assume(entered);
        path.push((block, verifier.facts.order.len()));
        if let Some(access) = kernel.accesses_in(block).find(|&it| !verifier.is_safe(it)) {
            return Err(doubt(steps[access.step].origin, "the check of an access"));
        }
    }
    Ok(())
}

/// A handle says which memory is used, so it must be one that the kernel was given.
pub(super) fn check_handles(
    module: &Module<'_>,
    kernel: &Kernel<'_>,
    algebra: &Algebra,
) -> Result<(), Refusal> {
    for (block, facts) in kernel.code.blocks.iter().zip(&kernel.values.blocks) {
        for (step, facts) in block.steps.iter().zip(&facts.steps) {
            let (wanted, name) = match step.kind {
                Kind::Texture => (Parameter::Texture, "texture"),
                Kind::Surface => (Parameter::Surface, "surface"),
                _ => continue,
            };
            let handle =
                facts.handle.as_ref().filter(|it| it.constant == 0).and_then(Linear::only_atom);
            let is_given = match handle.map(|atom| &algebra[atom]) {
                Some(&Atom::Parameter(position, 0, _)) => {
                    kernel.contract.parameters.get(position) == Some(&wanted)
                }
                _ => false,
            };
            // Without a promise of safety, any handle will do.
            if !is_given && !kernel.contract.allocations {
                let text =
                    format!("this {name} could be any; use a parameter of that type, as it is");
                return Err(module.refusal(step.origin, text));
            }
        }
    }
    Ok(())
}

/// What is known to hold.
#[derive(Default)]
struct Facts {
    order: Vec<Test>,
    all: HashSet<Test>,
    /// For each `x`, the `c` and the `y` of each `x + c < y`, and whether that is signed.
    less: HashMap<Linear, Vec<(i64, Linear, bool)>>,
    /// The `x` and the `y` of each unsigned `x < y`, under each of the [`lines`] that `x` is on.
    along: HashMap<(Linear, AtomId), Vec<(Linear, Linear)>>,
}

/// Each atom of `value`, with its other terms.
fn lines(value: &Linear) -> impl Iterator<Item = (Linear, AtomId)> {
    value.terms.iter().map(|&(atom, _)| {
        let mut rest = value.without_constant();
        rest.terms.retain(|it| it.0 != atom);
        (rest, atom)
    })
}

impl Facts {
    fn assume(&mut self, test: Test) {
        for part in test.into_parts() {
            if self.all.insert(part.clone()) {
                if let Test::Less { signed, left, right } = &part {
                    let bounds = self.less.entry(left.without_constant()).or_default();
                    bounds.push((left.constant, right.clone(), *signed));
                    for line in lines(left).filter(|_| !signed) {
                        self.along.entry(line).or_default().push((left.clone(), right.clone()));
                    }
                }
                self.order.push(part);
            }
        }
    }

    fn truncate(&mut self, count: usize) {
        for test in self.order.drain(count..).rev() {
            if let Test::Less { signed, left, .. } = &test {
                self.less.entry(left.without_constant()).or_default().pop();
                for line in lines(left).filter(|_| !signed) {
                    self.along.entry(line).or_default().pop();
                }
            }
            self.all.remove(&test);
        }
    }

    fn imply(&self, test: &Test) -> bool {
        self.all.contains(test)
            || match test {
                Test::All(parts) => parts.iter().all(|part| self.imply(part)),
                Test::Any(parts) => parts.iter().any(|part| self.imply(part)),
                _ => false,
            }
    }

    /// Each fact `value + d < y`, as `d` and `y`.
    fn above(&self, value: &Linear, signed: bool) -> impl Iterator<Item = (i64, &Linear)> {
        let bounds = self.less.get(&value.without_constant()).into_iter().flatten();
        let distance =
            |constant: i64| Linear::constant(value.width, constant.wrapping_sub(value.constant));
        bounds
            .filter(move |it| it.2 == signed)
            .map(move |(constant, y, _)| (distance(*constant).constant, y))
    }

    /// Whether `value + d` is below a region's `length` for some `d` that `suits`, by a fact or by
    /// lying between two.
    fn is_below(
        &self,
        algebra: &Algebra,
        (value, length): (&Linear, &Linear),
        suits: impl Fn(i64) -> bool,
    ) -> bool {
        let is_enclosed = |line: (Linear, AtomId)| {
            let at_rest = self.above(&line.0, false).map(|(d, limit)| (line.0.clone() + d, limit));
            let others = self.along.get(&line).into_iter().flatten().map(|(x, y)| (x.clone(), y));
            let inside: Vec<_> = at_rest.chain(others).filter(|it| it.1 == length).collect();
            inside.iter().any(|(first, _)| {
                let distance = first.constant.wrapping_sub(value.constant);
                let middle = value.clone() + distance;
                suits(distance)
                    && inside
                        .iter()
                        .any(|(last, _)| algebra.stride_through([first, &middle, last]).is_some())
            })
        };
        self.above(value, false).any(|(distance, limit)| limit == length && suits(distance))
            || lines(value).any(is_enclosed)
    }
}

struct Verifier<'a> {
    kernel: &'a Kernel<'a>,
    algebra: &'a mut Algebra,
    facts: Facts,
}

impl Verifier<'_> {
    fn condition_of_entry(&self, block: BlockId) -> Test {
        let [from] = self.kernel.flow.predecessors[block][..] else { return Test::TRUE };
        match (&self.kernel.code.blocks[from].end, self.kernel.condition(from)) {
            (&End::Branch(_, [taken, _]), Some(test)) if taken == block => test.clone(),
            (End::Branch(..), Some(test)) => !test.clone(),
            _ => Test::TRUE,
        }
    }

    /// Whether a test says that a ballot has all lanes.
    fn is_whole_warp(&self, test: &Test) -> bool {
        let Test::Zero(ballot @ Linear { constant: 1, .. }) = test else { return false };
        let Some(&Atom::Value(value, _)) = ballot.only_atom().map(|it| &self.algebra[it]) else {
            return false;
        };
        let value = &self.kernel.values.all[value];
        value
            .step
            .is_some_and(|step| self.kernel.code.blocks[value.block].steps[step].has("ballot"))
    }

    fn is_safe(&mut self, access: AccessId) -> bool {
        /// A choice of regions may stand inside the choice of whether the access happens.
        const CASE_DEPTH: usize = 2;
        let reach = self.kernel.reach(access);
        let record = Atom::Parameter(self.kernel.contract.parameters.len(), 0, Width::Wide);
        if reach.address == self.algebra.atom(record) + ABORTED_OFFSET
            && reach.bytes == 8
            && !reach.writes
        {
            return true;
        }
        let count = self.facts.order.len();
        self.facts.assume(reach.when.clone());
        let is_safe = self.holds_in_all_cases(access, 0, CASE_DEPTH);
        self.facts.truncate(count);
        is_safe
    }

    /// Proves it outright, or for each way in which one of the facts from `first` on can hold.
    fn holds_in_all_cases(&mut self, access: AccessId, first: usize, depth: usize) -> bool {
        let reach = self.kernel.reach(access);
        let is_absurd = |fact: &Test| *fact == Test::FALSE || self.facts.imply(&!fact.clone());
        // Only what is new can have brought a contradiction.
        let new = if first == 0 { &[] } else { &self.facts.order[first..] };
        let is_impossible = new.iter().chain([&reach.when]).any(is_absurd);
        if is_impossible || self.holds(access) {
            return true;
        }
        let count = self.facts.order.len();
        (first..count).rev().filter(|_| depth > 0).any(|position| {
            let Test::Any(cases) = self.facts.order[position].clone() else { return false };
            cases.into_iter().all(|case| {
                self.facts.assume(case);
                let holds = self.holds_in_all_cases(access, count, depth - 1);
                self.facts.truncate(count);
                holds
            })
        })
    }

    fn holds(&mut self, access: AccessId) -> bool {
        let reach = self.kernel.reach(access);
        if !self.facts.imply(&reach.conditions) {
            return false;
        }
        let is_aligned = self.algebra.aligned(&reach.address, reach.alignment);
        let mut forms = self.forms_of(&reach.address).into_iter();
        if self.facts.imply(&is_aligned)
            && forms.any(|low| self.is_placed(reach, Span { low, extent: Linear::wide(0) }))
        {
            return true;
        }
        self.kernel.flow.loops_around(access.block).any(|id| {
            let facts = &self.facts;
            let accepts = |test: &Test| facts.imply(test);
            let mut sweep =
                Sweep { accepts: &accepts, ..Sweep::new(self.kernel, self.algebra, id) };
            let span = sweep.span(&reach.address);
            let span =
                span.filter(|_| sweep.keep_aligned(&reach.address, reach.alignment).is_some());
            span.filter(|_| sweep.tests.iter().all(accepts))
                .is_some_and(|span| self.is_placed(reach, span))
        })
    }

    /// Formulas that equal `address`. Where `i + 2` is known not to wrap, its wide form is `i`'s and 2.
    fn forms_of(&mut self, address: &Linear) -> Vec<Linear> {
        const MAX_FORMS: usize = 256;
        let mut forms = vec![address.clone()];
        for &(atom, scale) in &address.terms {
            let Atom::Extended { signed, inner } = self.algebra[atom].clone() else { continue };
            let all = Range::of_bits(signed, 32);
            let mut changes = Vec::new();
            for (distance, limit) in self.facts.above(&inner, signed) {
                let highest = self.algebra.range_as(signed, limit).high - 1;
                if distance < 0 && highest - i128::from(distance) <= all.high {
                    let first = self
                        .algebra
                        .atom(Atom::Extended { signed, inner: inner.clone() + distance });
                    changes.push((first + -distance - &Linear::atom(Width::Wide, atom)) * scale);
                }
            }
            let changed = forms.iter().flat_map(|form| changes.iter().map(|it| form.clone() + it));
            forms.extend(changed.take(MAX_FORMS).collect::<Vec<_>>());
        }
        forms
    }

    /// Whether the access is inside a region that permits it, wherever in `span` it starts.
    fn is_placed(&mut self, reach: &Reach, span: Span) -> bool {
        let kernel = self.kernel;
        let extent = span.extent + &reach.extent;
        let likely = kernel.candidates(self.algebra, &reach.address, reach.target).regions;
        let regions = likely.iter().map(|&id| &kernel.regions.all[id]).chain(&kernel.regions.all);
        let mut permitted =
            regions.filter(|it| it.serves(reach.target) && (it.is_mutable || !reach.writes));
        let is_too_narrow = span.low.width == Width::Narrow
            && !matches!(
                reach.target,
                Target::In(StateSpace::Shared | StateSpace::Local | StateSpace::Constant)
            );
        reach.bytes == 0
            || (!is_too_narrow
                && permitted.any(|region| {
                    let offset = region.offset(self.algebra, reach.target, &span.low);
                    self.is_inside(region, offset, &extent, reach.bytes.into())
                }))
    }

    fn is_inside(&mut self, region: &Region, offset: Linear, extent: &Linear, bytes: i64) -> bool {
        let small = small(offset.width);
        if let (Some(length), Some(extent)) = (region.bytes().as_constant(), extent.as_constant()) {
            let room = i128::from(length) - i128::from(extent as u64) - i128::from(bytes);
            let mut bounds = self
                .facts
                .above(&offset, false)
                .filter(|(distance, _)| (-small..=0).contains(distance));
            return self.algebra.range_as(false, &offset).high <= room
                || bounds.any(|(distance, limit)| {
                    self.algebra.range_as(false, limit).high - 1 - i128::from(distance) <= room
                });
        }
        // If two units are inside and the distance between them is small, so are all between.
        let is_small = self.algebra.below(extent.clone(), small);
        if offset.width == Width::Narrow && !self.facts.imply(&is_small) {
            return false;
        }
        let ends = Ends::of(self.algebra, region, offset, extent, bytes);
        let Ends { first, last, length } = &ends;
        let is_in_line = |distance| distance >= 0 && ends.share_a_line(self.algebra, distance);
        if self.facts.is_below(self.algebra, (last, length), is_in_line) {
            return true;
        }
        let is_below = |value: &Linear, distances: std::ops::RangeInclusive<i64>| {
            self.algebra.less(false, value.clone(), length.clone()) == Test::TRUE
                || self.facts.is_below(self.algebra, (value, length), |it| distances.contains(&it))
        };
        let starts_low = self.algebra.range_as(false, first).high < 2 * i128::from(small);
        (starts_low || is_below(first, -small..=0)) && is_below(last, 0..=small)
    }
}
