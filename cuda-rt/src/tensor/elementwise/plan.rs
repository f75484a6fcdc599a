//! What a launch tells an elementwise kernel, as `elementwise/plan.cuh` of the compiler crate reads it.
//!
//! One axis is cut into packs, and counts those. A thread takes its packs as a run if they are whole
//! and evenly spaced, and no operand has them [`Access::Apart`]. A change of meaning here needs a new `CONVENTION`.

use cuda_rt_compile::elementwise::plan_words;

use super::space::{Axis, MAX_AXES};
use crate::launch::{Argument, Layout};

/// A reduction keeps a slot for a kept axis and one for a reduced axis, even if it has only one kind.
const SLOTS: usize = MAX_AXES + 1;

/// The plan for `C` operands.
#[repr(C)]
#[expect(missing_debug_implementations, reason = "only the macros' output has one")]
pub struct Plan<const C: usize> {
    pub(super) walk: Walk,
    /// Whether this launch combines the partial totals of the one before.
    pub(super) is_finishing: u32,
    /// Slot 0 has the first kept axis, and in a reduction slot 1 the first reduced one. The other
    /// kept axes follow up to this slot, and then the other reduced ones up to the next.
    pub(super) kept_end: u32,
    pub(super) reduced_end: u32,
    /// How many low bits of a thread's number go along the packed axis, in a reduction.
    pub(super) low_bits: u32,
    /// How many elements follow the whole packs.
    pub(super) tail_length: u32,
    /// The products of the kept extents and of the reduced ones.
    pub(super) kept_count: usize,
    pub(super) reduced_count: usize,
    pub(super) whole_packs: usize,
    /// The length of the axis in slot 1, where the slots count tiles.
    pub(super) tiled_rows: usize,
    /// The coordinate below which a run must end, on the first kept axis or in a reduction on the
    /// first reduced one. It is zero if there are no runs.
    pub(super) run_end: usize,
    /// How far a run goes along the first axis, in the walk of packs.
    pub(super) run_packs: usize,
    /// How far apart on their axis the elements of a pack are.
    pub(super) spacing: usize,
    /// How far the tail is from where one more pack would start.
    pub(super) tail_shift: usize,
    /// How many packs apart those of one thread are, in the walk of packs.
    pub(super) span: Divisor,
    pub(super) extents: [Divisor; SLOTS],
    pub(super) columns: [Column; C],
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Walk {
    Packs,
    Tiles,
    /// A reduction whose packed axis is reduced.
    Rows,
    /// A reduction whose packed axis is kept.
    Columns,
}

/// How the elements of a pack lie in memory.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Access {
    /// Side by side, and aligned for one instruction.
    #[default]
    Whole,
    /// They are all one.
    Repeated,
    Apart,
}

/// The part of a plan that is about one operand. Its distances count elements.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Column {
    pub(super) origin: usize,
    /// The stride of the packed axis, from one element to the next.
    pub(super) along: isize,
    /// The distance from one pack of a run to the next.
    pub(super) leap: isize,
    pub(super) access: Access,
    /// Whether its runs have whole packs along slot 1, and are turned in shared memory.
    pub(super) is_staged: u32,
    /// For a reduced output, the byte of the scratch memory at which its partial totals start.
    pub(super) partials: usize,
    pub(super) strides: [isize; SLOTS],
}

/// A number, and how to divide by it with one multiplication: `(2 * n * multiplier) >> (64 + shift)`.
///
/// That is exact for `n` below 2^63, by theorem 4.2 of Granlund and Montgomery's "Division by
/// invariant integers using multiplication".
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Divisor {
    value: u64,
    multiplier: u64,
    shift: u64,
}

impl Divisor {
    /// Nothing is looked up along an empty axis, so zero counts as one.
    pub(super) fn new(value: usize) -> Self {
        let value = value.max(1) as u64;
        let shift = value.next_power_of_two().ilog2();
        let multiplier = (1_u128 << (63 + shift)).div_ceil(value.into()) as u64;
        Self { value, multiplier, shift: shift.into() }
    }
}

impl<const C: usize> Default for Plan<C> {
    #[inline]
    fn default() -> Self {
        const { assert!(size_of::<Self>() == plan_words(C) * size_of::<u64>()) };
        Self {
            walk: Walk::Packs,
            is_finishing: 0,
            kept_end: 0,
            reduced_end: 0,
            low_bits: 0,
            tail_length: 0,
            kept_count: 0,
            reduced_count: 0,
            whole_packs: 0,
            tiled_rows: 0,
            run_end: 0,
            run_packs: 0,
            span: Divisor::default(),
            spacing: 1,
            tail_shift: 0,
            extents: Default::default(),
            columns: [Column::default(); C],
        }
    }
}

impl<const C: usize> Plan<C> {
    /// The plan, as a launch takes it.
    #[inline]
    pub fn argument(&mut self) -> Argument<'_> {
        Argument::new(self, None, Layout::Plain)
    }

    /// Has the packs of a run lie so many steps apart along `slot`.
    pub(super) fn set_leaps(&mut self, slot: usize, steps: usize) {
        for column in &mut self.columns {
            column.leap = column.strides[slot].wrapping_mul(steps.cast_signed());
        }
    }

    pub(super) fn set_axis(&mut self, slot: usize, axis: &Axis<C>) {
        self.extents[slot] = Divisor::new(axis.extent);
        for (column, stride) in self.columns.iter_mut().zip(axis.strides) {
            column.strides[slot] = stride;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multiplication_divides_exactly_up_to_the_limit() {
        let edges =
            |bits: u32| [(1_u64 << bits) - 1, 1 << bits, (1 << bits) + 1, (1 << bits) / 3 + 1];
        for value in (1..56).flat_map(edges) {
            let Divisor { multiplier, shift, .. } = Divisor::new(value as usize);
            let near_multiples = (1..63).flat_map(edges).map(|n| n / value * value);
            for n in near_multiples.flat_map(|n| [n.saturating_sub(1), n, n + 1]) {
                let quotient = (u128::from(2 * n) * u128::from(multiplier)) >> (64 + shift);
                assert_eq!(quotient, u128::from(n / value), "{n} / {value}");
            }
        }
    }
}
