//! Deals out the elements of a reduction.
//!
//! Only the way of loading may depend on addresses, and nothing on the device. So
//! the same shapes and strides give the same bits.

use cuda_rt_compile::elementwise::{Grain, THREADS};

use super::operand::{Kind, Operand};
use super::packs::{has_runs, product, set_accesses, set_axes, set_packs, split_first};
use super::plan::{Plan, Walk};
use super::space::Space;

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

/// Plans the first launch, and gives its blocks for each part and the number of parts.
pub(super) fn schedule<const C: usize>(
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
    plan.set_leaps(1, lanes);
    if more_reduced.is_empty() && has_runs(plan, operands, grain) {
        plan.run_end = if space.is_rows { plan.whole_packs } else { plan.reduced_count };
    }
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
