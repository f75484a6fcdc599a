//! Cutting an axis into packs, and how those lie in each operand.

use cuda_rt_compile::elementwise::Grain;

use super::operand::Operand;
use super::plan::{Access, Plan};
use super::space::Axis;

/// Cuts `axis` into packs, puts it in `slot`, and gives their number.
///
/// Packs that are moved an element at a time had better interleave, so that neighbouring threads
/// still touch neighbouring elements.
pub(super) fn set_packs<const C: usize>(
    plan: &mut Plan<C>,
    slot: usize,
    axis: &Axis<C>,
    grain: Grain,
    interleaves: bool,
) -> usize {
    plan.whole_packs = axis.extent / grain.pack;
    plan.tail_length = (axis.extent % grain.pack) as u32;
    let mut packed = *axis;
    packed.extent = axis.extent.div_ceil(grain.pack);
    if interleaves && grain.pack > 1 {
        plan.spacing = plan.whole_packs;
        plan.tail_shift = plan.whole_packs * (grain.pack - 1);
        let whole = plan.columns.iter_mut().filter(|column| column.access == Access::Whole);
        whole.for_each(|column| column.access = Access::Apart);
    } else {
        packed.strides = axis.strides.map(|stride| stride * grain.pack.cast_signed());
    }
    plan.set_axis(slot, &packed);
    packed.extent
}

pub(super) fn set_axes<const C: usize>(plan: &mut Plan<C>, first_slot: usize, axes: &[Axis<C>]) {
    (first_slot..).zip(axes).for_each(|(slot, axis)| plan.set_axis(slot, axis));
}

pub(super) fn set_accesses<'a, const C: usize>(
    plan: &mut Plan<C>,
    operands: &[Operand<'_>; C],
    packed: &Axis<C>,
    others: impl IntoIterator<Item = &'a Axis<C>> + Clone,
    grain: Grain,
) {
    for (position, (column, operand)) in plan.columns.iter_mut().zip(operands).enumerate() {
        let strides = others.clone().into_iter().map(|axis| axis.strides[position]);
        column.origin = operand.covered.origin;
        column.along = packed.strides[position];
        column.access = access(operand, column.along, strides, grain);
    }
}

/// How packs lie that run with the stride `along`, and start at multiples of the `others`.
pub(super) fn access(
    operand: &Operand<'_>,
    along: isize,
    others: impl Iterator<Item = isize>,
    grain: Grain,
) -> Access {
    let first = operand.covered.address as usize + operand.covered.origin * operand.element_bytes;
    let starts = others.fold(first, |all, stride| {
        all | stride.cast_unsigned().wrapping_mul(operand.element_bytes)
    });
    match along {
        0 => Access::Repeated,
        // Where a pack has several elements, its size is a power of two.
        1 if starts & (grain.pack * operand.element_bytes).wrapping_sub(1) == 0 => Access::Whole,
        _ => Access::Apart,
    }
}

pub(super) fn split_first<const C: usize>(axes: &[Axis<C>]) -> (&Axis<C>, &[Axis<C>]) {
    axes.split_first().unwrap_or((&Axis::SINGLE, &[]))
}

pub(super) fn product<const C: usize>(axes: &[Axis<C>]) -> usize {
    axes.iter().map(|axis| axis.extent).product()
}

/// Whether every operand that is read can be loaded in runs.
pub(super) fn has_runs<const C: usize>(
    plan: &Plan<C>,
    operands: &[Operand<'_>; C],
    grain: Grain,
) -> bool {
    let mut streams = plan.columns.iter().zip(operands).filter(|(_, it)| it.is_stream());
    grain.pack == 1
        || streams.all(|(column, _)| column.access != Access::Apart || column.is_staged != 0)
}
