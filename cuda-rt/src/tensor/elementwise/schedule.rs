//! Deals the elements out to blocks and threads.
//!
//! In a reduction only the way of loading may depend on addresses, and nothing on the device. So
//! the same shapes and strides give the same bits.

use cuda_rt_compile::elementwise::{Grain, THREADS};

use super::operand::{Kind, Operand};
use super::plan::{Access, Divisor, Plan, Walk};
use super::space::{Axis, Space};

const WARP: usize = 32;
/// A reduction with fewer blocks is cut into parts, to fill a large GPU several times over.
const ENOUGH_BLOCKS: usize = 4096;
/// A block goes round so often in the time that a second launch would take.
const MAX_ROUNDS_UNCUT: usize = 8;
/// With fewer rounds, a block spends too much of its time combining its lanes.
const MIN_ROUNDS: usize = 2;
/// The packs that a block takes side by side when it reduces columns, and when it finishes them.
const COLUMNS: usize = 32;
const FINISHING_COLUMNS: usize = 4;

/// Plans a launch that reduces nothing, and gives its blocks.
pub(super) fn map<const C: usize>(
    plan: &mut Plan<C>,
    space: &mut Space<C>,
    operands: &[Operand<'_>; C],
    grain: Grain,
) -> usize {
    let tile_height =
        grain.tile_height().filter(|&height| prepare_tiles(space, operands, grain, height));
    let (first, others) = split_first(space.kept());
    set_axes(plan, 1, others);
    plan.kept_end = 1 + others.len() as u32;
    set_accesses(plan, operands, first, others, grain);

    let Some(height) = tile_height else {
        let is_scattered = |column: usize| {
            operands[column].kind == Kind::Output && plan.columns[column].direct != Access::Whole
        };
        let interleaves = (0..C).any(is_scattered);
        plan.kept_count = set_packs(plan, 0, first, grain, interleaves) * product(others);
        return plan.kept_count.div_ceil(THREADS * grain.depth);
    };
    let down = &others[0];
    for (position, (column, operand)) in plan.columns.iter_mut().zip(operands).enumerate() {
        if is_staged(operand, first.strides[position], down.strides[position]) {
            let across = others[1..].iter().chain([first]).map(|axis| axis.strides[position]);
            column.staged = access(operand, down.strides[position], across, grain);
        }
    }
    set_packs(plan, 0, first, grain, false);
    let tiles = [first.extent.div_ceil(grain.tile_width), down.extent.div_ceil(height)];
    plan.extents[..2].copy_from_slice(&tiles.map(Divisor::new));
    plan.tiled_rows = down.extent;
    plan.walk = Walk::Tiles;
    tiles[0] * tiles[1] * product(&others[1..])
}

/// Whether an input is finer along an axis other than the first, with room for a tile of the two.
/// That axis then becomes the second.
fn prepare_tiles<const C: usize>(
    space: &mut Space<C>,
    operands: &[Operand<'_>; C],
    grain: Grain,
    height: usize,
) -> bool {
    let [first, others @ ..] = space.kept() else { return false };
    let finest_for = |column: usize| {
        let stride = |axis: usize| others[axis].strides[column];
        let is_fit = |&axis: &usize| {
            others[axis].extent >= height
                && is_staged(&operands[column], first.strides[column], stride(axis))
        };
        (0..others.len()).filter(is_fit).min_by_key(|&axis| stride(axis).abs())
    };
    match (0..C).find_map(finest_for) {
        Some(axis) if first.extent >= grain.tile_width => {
            space.make_second(1 + axis);
            true
        }
        _ => false,
    }
}

fn is_staged(operand: &Operand<'_>, across: isize, down: isize) -> bool {
    operand.kind == Kind::Input && down != 0 && down.abs() < across.abs()
}

/// Plans the first launch of a reduction, and gives its blocks for each part and the number of parts.
pub(super) fn reduce<const C: usize>(
    plan: &mut Plan<C>,
    space: &Space<C>,
    operands: &[Operand<'_>; C],
    grain: Grain,
) -> (usize, usize) {
    let (kept, more_kept) = split_first(space.kept());
    let (reduced, more_reduced) = split_first(space.reduced());
    set_axes(plan, 2, more_kept);
    set_axes(plan, 2 + more_kept.len(), more_reduced);
    plan.kept_end = 2 + more_kept.len() as u32;
    plan.reduced_end = plan.kept_end + more_reduced.len() as u32;
    let others = more_kept.iter().chain(more_reduced);
    if space.is_rows {
        plan.walk = Walk::Rows;
        plan.set_axis(0, kept);
        set_accesses(plan, operands, reduced, others.chain([kept]), grain);
        plan.kept_count = product(space.kept());
        plan.reduced_count = set_packs(plan, 1, reduced, grain, false) * product(more_reduced);
    } else {
        plan.walk = Walk::Columns;
        plan.set_axis(1, reduced);
        set_accesses(plan, operands, kept, others.chain([reduced]), grain);
        plan.kept_count = set_packs(plan, 0, kept, grain, false) * product(more_kept);
        plan.reduced_count = product(space.reduced());
    }

    let turns = plan.reduced_count.div_ceil(grain.depth);
    let is_crowded = plan.kept_count >= ENOUGH_BLOCKS;
    let wanted =
        if space.is_rows && is_crowded { (turns / MIN_ROUNDS).max(turns.min(WARP)) } else { turns };
    let (blocks, lanes) = set_lanes(plan, wanted, COLUMNS);
    let rounds = turns.div_ceil(lanes);
    let parts = (ENOUGH_BLOCKS / blocks.max(1)).min(rounds / MIN_ROUNDS);
    if rounds <= MAX_ROUNDS_UNCUT || parts <= 1 || blocks == 0 {
        return (blocks, 1);
    }
    let evened = rounds.div_ceil(rounds.div_ceil(parts));
    // The second launch reads whole packs.
    (blocks, if space.is_rows { evened.next_multiple_of(grain.pack) } else { evened })
}

/// Gives each reduced output its room in the scratch memory, and returns the size of that.
pub(super) fn place_partials<const C: usize>(
    plan: &mut Plan<C>,
    operands: &[Operand<'_>; C],
    grain: Grain,
    parts: usize,
) -> usize {
    /// No element needs more.
    const ALIGNMENT: usize = 256;
    let totals = plan.kept_count * parts * if plan.walk == Walk::Rows { 1 } else { grain.pack };
    let mut bytes = 0;
    for (column, operand) in
        plan.columns.iter_mut().zip(operands).filter(|(_, it)| it.kind == Kind::Reduced)
    {
        column.partials = bytes;
        // Narrow floats are totalled as `float`.
        bytes += (totals * operand.element_bytes.max(size_of::<f32>())).next_multiple_of(ALIGNMENT);
    }
    bytes
}

/// Turns the plan into that of the launch which combines the parts, and gives its blocks.
pub(super) fn finish<const C: usize>(plan: &mut Plan<C>, grain: Grain, parts: usize) -> usize {
    plan.is_finishing = 1;
    plan.reduced_count = if plan.walk == Walk::Rows { parts / grain.pack } else { parts };
    set_lanes(plan, plan.reduced_count, FINISHING_COLUMNS).0
}

/// Gives each result about `wanted` lanes of a block, as far as that leaves room for so many
/// `columns`. Returns the blocks and the lanes.
fn set_lanes<const C: usize>(plan: &mut Plan<C>, wanted: usize, columns: usize) -> (usize, usize) {
    let is_rows = plan.walk == Walk::Rows;
    let least_results = if is_rows { 1 } else { plan.kept_count.next_power_of_two().min(columns) };
    let lanes = wanted.next_power_of_two().min(THREADS / least_results);
    let results = THREADS / lanes;
    plan.low_bits = if is_rows { lanes.ilog2() } else { results.ilog2() };
    (plan.kept_count.div_ceil(results), lanes)
}

/// Cuts `axis` into packs, puts it in `slot`, and gives their number.
///
/// Packs that are moved an element at a time had better interleave, so that neighbouring threads
/// still touch neighbouring elements.
fn set_packs<const C: usize>(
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
        let whole = plan.columns.iter_mut().filter(|column| column.direct == Access::Whole);
        whole.for_each(|column| column.direct = Access::Apart);
    } else {
        packed.strides = axis.strides.map(|stride| stride * grain.pack.cast_signed());
    }
    plan.set_axis(slot, &packed);
    packed.extent
}

fn set_axes<const C: usize>(plan: &mut Plan<C>, first_slot: usize, axes: &[Axis<C>]) {
    (first_slot..).zip(axes).for_each(|(slot, axis)| plan.set_axis(slot, axis));
}

fn set_accesses<'a, const C: usize>(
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
        column.direct = access(operand, column.along, strides, grain);
    }
}

/// How packs lie that run with the stride `along`, and start at multiples of the `others`.
fn access(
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

fn split_first<const C: usize>(axes: &[Axis<C>]) -> (&Axis<C>, &[Axis<C>]) {
    axes.split_first().unwrap_or((&Axis::SINGLE, &[]))
}

fn product<const C: usize>(axes: &[Axis<C>]) -> usize {
    axes.iter().map(|axis| axis.extent).product()
}
