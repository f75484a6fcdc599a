//! Bounds all that a formula can be during a loop, with formulas that are known before it.
//!
//! A [`Span`] says that the formula is `low + d`, wrapping around, for some `d` from 0 to `extent`.
//! That holds if the sweep's tests do. They keep each extent far from wrapping, and each narrow
//! number that is made wide from passing the end of its type.
//!
//! The number of turns is only guessed. One of the tests is the loop's own exit, evaluated for that
//! turn, so a wrong guess can only fail the tests.

use std::collections::HashMap;

use super::algebra::{Algebra, Atom, AtomId, Linear, Operation, Test, Width};
use super::code::End;
use super::flow::LoopId;
use super::kernel::{Induction, Kernel};

/// A stride, and what it multiplies, must be below this for their product not to wrap.
const MAX_FACTOR: i64 = 1 << 32;
const MAX_EXTENT: i64 = 1 << 48;

pub(super) struct Span {
    pub(super) low: Linear,
    /// Wide.
    pub(super) extent: Linear,
}

pub(super) struct Sweep<'a> {
    pub(super) kernel: &'a Kernel<'a>,
    pub(super) algebra: &'a mut Algebra,
    /// The outermost loop that is swept.
    pub(super) region: LoopId,
    /// Whether a number may be bounded by its type or its mask. It may never come near that bound.
    pub(super) uses_ranges: bool,
    /// Whether an exit of a loop may be used, given the test that it needs.
    pub(super) accepts: &'a dyn Fn(&Test) -> bool,
    pub(super) tests: Vec<Test>,
    pub(super) turns: HashMap<LoopId, Option<Linear>>,
}

impl<'a> Sweep<'a> {
    pub(super) fn new(kernel: &'a Kernel<'a>, algebra: &'a mut Algebra, region: LoopId) -> Self {
        let tests = Vec::new();
        Self {
            kernel,
            algebra,
            region,
            uses_ranges: true,
            accepts: &|_| true,
            tests,
            turns: HashMap::new(),
        }
    }

    fn is_steady(&self, value: &Linear) -> bool {
        self.kernel.is_before(self.region, self.algebra.latest(value))
    }

    pub(super) fn span(&mut self, value: &Linear) -> Option<Span> {
        let mut sum =
            Span { low: Linear::constant(value.width, value.constant), extent: Linear::wide(0) };
        for &(atom, coefficient) in &value.terms {
            let span = self.of_atom(atom)?;
            let span = Span { low: self.algebra.resized(false, &span.low, value.width), ..span };
            let term = self.scaled(span, Linear::constant(value.width, coefficient));
            sum = Span { low: sum.low + &term.low, extent: sum.extent + &term.extent };
        }
        Some(sum)
    }

    fn of_atom(&mut self, id: AtomId) -> Option<Span> {
        let atom = self.algebra[id].clone();
        let whole = Linear::atom(atom.width(), id);
        if self.is_steady(&whole) {
            return Some(Span { low: whole, extent: Linear::wide(0) });
        }
        if let Some((owner, Induction { first, step, .. })) = self.induction(id) {
            let turns = self.turns_of(owner)?;
            let extent = self.algebra.widened(&turns);
            let advance = self.scaled(Span { low: Linear::constant(step.width, 0), extent }, step);
            let first = self.span(&first)?;
            return Some(Span {
                low: first.low + &advance.low,
                extent: first.extent + &advance.extent,
            });
        }
        if let Some((steady, moving)) = self.factors(id) {
            let span = self.span(&moving)?;
            return Some(self.scaled(span, steady));
        }
        match atom {
            Atom::Extended { signed, inner } => {
                let Span { low, extent } = self.span(&inner)?;
                let from_bottom =
                    self.algebra.widened(&(low.clone() + if signed { 1 << 31 } else { 0 }));
                self.tests.push(self.algebra.below(from_bottom + &extent, 1 << 32));
                Some(Span { low: self.algebra.resized(signed, &low, Width::Wide), extent })
            }
            _ => {
                /// A range that is wider says nothing of any use.
                const WIDEST: i128 = 1 << 20;
                let range = self.algebra.range_of(id);
                let extent = range
                    .high
                    .checked_sub(range.low)
                    .filter(|&it| it < WIDEST && self.uses_ranges)?;
                let low = Linear::constant(whole.width, range.low as i64);
                Some(Span { low, extent: Linear::wide(extent as i64) })
            }
        }
    }

    /// The factor of a product that stays the same, and the other.
    fn factors(&self, id: AtomId) -> Option<(Linear, Linear)> {
        match &self.algebra[id] {
            Atom::Product(steady, moving) | Atom::Product(moving, steady)
                if self.is_steady(steady) =>
            {
                Some((steady.clone(), moving.clone()))
            }
            _ => None,
        }
    }

    /// The loop that counts with this atom, if it does so by the same step throughout the sweep.
    fn induction(&self, atom: AtomId) -> Option<(LoopId, Induction)> {
        let Atom::Value(value, _) = self.algebra[atom] else { return None };
        let owner = self.kernel.flow.loop_headed_by(self.kernel.values.all[value].block)?;
        let found =
            self.kernel.inductions(owner, self.algebra).into_iter().find(|it| it.atom == atom)?;
        self.is_steady(&found.step).then_some((owner, found))
    }

    /// A factor that is negative against its looks is taken as huge, which fails the tests.
    fn scaled(&mut self, Span { mut low, extent }: Span, factor: Linear) -> Span {
        let mut size = factor.clone();
        if factor.looks_negative() {
            size = -size;
            low = low + &self.algebra.resized(false, &extent, factor.width);
        }
        let low = self.algebra.product(low, factor);
        let size = self.algebra.widened(&size);
        if extent.as_constant() == Some(0) || size.as_constant() == Some(1) {
            return Span { low, extent };
        }
        let product = self.algebra.product(size.clone(), extent.clone());
        for (value, limit) in
            [(size, MAX_FACTOR), (extent, MAX_FACTOR), (product.clone(), MAX_EXTENT)]
        {
            self.tests.push(self.algebra.below(value, limit));
        }
        Span { low, extent: product }
    }

    /// Adds the tests for `value` to be a multiple of `alignment` throughout.
    pub(super) fn keep_aligned(&mut self, value: &Linear, alignment: u32) -> Option<()> {
        let residue = self.algebra.residue(value, alignment);
        let is_moving =
            |&&(atom, _): &&(AtomId, i64)| !self.is_steady(&Linear::atom(Width::Narrow, atom));
        // The innermost goes first, since its start may hold the others.
        let Some(&(atom, coefficient)) = residue.terms.iter().rfind(is_moving) else {
            self.tests.push(self.algebra.aligned(&residue, alignment));
            return Some(());
        };
        let mut rest = residue - &(Linear::atom(Width::Narrow, atom) * coefficient);
        let step = match self.induction(atom) {
            Some((_, Induction { first, step, .. })) => {
                rest = rest + &(self.algebra.narrowed(&first) * coefficient);
                step
            }
            None => self.factors(atom)?.0,
        };
        self.tests.push(self.algebra.aligned(&(step * coefficient), alignment));
        self.keep_aligned(&rest, alignment)
    }

    /// How often at most a loop goes back to its start. This is narrow.
    pub(super) fn turns_of(&mut self, id: LoopId) -> Option<Linear> {
        if let Some(known) = self.turns.get(&id) {
            return known.clone();
        }
        let Kernel { code, flow, .. } = self.kernel;
        let inductions = self.kernel.inductions(id, self.algebra);
        let blocks = flow.loops[id].blocks.iter().rev().filter(|&&it| flow.always_passes(id, it));
        let exits = blocks.filter_map(|&block| {
            let End::Branch(_, targets) = code.blocks[block].end else { return None };
            match targets.map(|target| flow.contains(id, target)) {
                [false, true] => Some(!self.kernel.condition(block)?.clone()),
                [true, false] => self.kernel.condition(block).cloned(),
                _ => None,
            }
        });
        let stays: Vec<_> = exits.flat_map(Test::into_parts).collect();
        let turns = stays.iter().find_map(|stays| self.turns_while(stays, &inductions));
        self.turns.insert(id, turns.clone());
        turns
    }

    fn turns_while(&mut self, stays: &Test, inductions: &[Induction]) -> Option<Linear> {
        let (test, is_negated) = match stays {
            Test::Not(test) => (&**test, true),
            test => (test, false),
        };
        // How far the loop has still to go.
        let gap = match (test, is_negated) {
            (Test::Less { left, right, .. }, false) => right.clone() - left,
            (Test::Less { left, right, .. }, true) => left.clone() - right + 1,
            (Test::Zero(difference), true) => difference.clone(),
            _ => return None,
        };
        let gap = self.algebra.narrowed(&gap);
        let [first, second] =
            [0, 1].map(|it| self.at(&gap, inductions, &Linear::constant(Width::Narrow, it)));
        let (first, stride) = match first.clone() - &second {
            stride if !stride.looks_negative() => (first, stride),
            stride if matches!(test, Test::Zero(_)) => (-first, -stride),
            _ => return None,
        };
        if stride.as_constant() == Some(0) || !self.is_steady(&first) || !self.is_steady(&stride) {
            return None;
        }
        let one = Linear::constant(Width::Narrow, 1);
        let divisor = self.algebra.operation(Operation::Max { signed: false }, stride.clone(), one);
        let turns = self.algebra.operation(
            Operation::Quotient { signed: false },
            first + &stride + -1,
            divisor,
        );

        let then = match test {
            Test::Less { signed, left, right } => {
                let [left, right] = [left, right].map(|side| self.at(side, inductions, &turns));
                self.algebra.less(*signed, left, right)
            }
            Test::Zero(difference) => Test::zero(self.at(difference, inductions, &turns)),
            _ => return None,
        };
        let ends = if is_negated { then } else { !then };
        let is_steady = self.kernel.is_before(self.region, self.algebra.latest_in(&ends));
        if !is_steady || ends == Test::FALSE || !(self.accepts)(&ends) {
            return None;
        }
        self.tests.push(ends);
        Some(turns)
    }

    /// What `value` is after so many turns.
    fn at(&mut self, value: &Linear, inductions: &[Induction], turns: &Linear) -> Linear {
        let after = |Induction { atom, first, step }: &Induction| {
            let turns = self.algebra.resized(false, turns, step.width);
            (*atom, self.algebra.product(step.clone(), turns) + first)
        };
        let replacements: Vec<_> = inductions.iter().map(after).collect();
        self.algebra.substituted(value, &replacements)
    }
}
