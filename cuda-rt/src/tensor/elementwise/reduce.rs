//! Deals out the elements of a reduction.
//!
//! Only the way of loading may depend on addresses, and nothing on the device. So
//! the same shapes and strides give the same bits.

use cuda_rt_compile::elementwise::{Grain, THREADS};

use super::operand::{Kind, Operand};
use super::packs::{has_runs, product, set_accesses, set_axes, set_packs, split_first};
use super::plan::{Plan, Walk};
use super::space::Space;

/// A reduction is cut into parts until it has about so many blocks. With runs, those that a large GPU
/// holds at once fill its bus, and a second wave would leave it half idle.
const ENOUGH_BLOCKS: usize = 256;
const ENOUGH_BLOCKS_WITHOUT_RUNS: usize = 2048;
/// A block goes round so often in the time that a second launch would take.
const MAX_ROUNDS_UNCUT: usize = 8;
/// With fewer rounds, a block spends too much of its time combining its lanes.
const MIN_ROUNDS: usize = 4;
/// The packs that lie side by side in one access to memory, along a row and across columns. Fewer would
/// waste part of it.
const MIN_ROW_LANES: usize = 4;
const MIN_ABREAST: usize = 8;

/// Plans the first launch, and gives its blocks for each part and the number of parts.
pub(super) fn schedule<const C: usize>(
    plan: &mut Plan<C>,
    space: &Space<C>,
    operands: &[Operand<'_>; C],
    grain: Grain,
) -> (usize, usize) {
    let (kept, more_kept) = split_first(space.kept());
    let (reduced, more_reduced) = split_first(space.reduced());
    // A row that is shorter than a pack would leave each thread with next to nothing.
    let is_rows =
        space.is_finest_reduced && (reduced.extent >= grain.pack || kept.extent < grain.pack);
    set_axes(plan, 2, more_kept);
    set_axes(plan, 2 + more_kept.len(), more_reduced);
    plan.kept_end = 2 + more_kept.len() as u32;
    plan.reduced_end = plan.kept_end + more_reduced.len() as u32;
    let (packed, unpacked) = if is_rows { (reduced, kept) } else { (kept, reduced) };
    let others = more_kept.iter().chain(more_reduced).chain([unpacked]);
    set_accesses(plan, operands, packed, others.clone(), grain);
    if is_rows {
        plan.walk = Walk::Rows;
        plan.set_axis(0, kept);
        plan.kept_count = product(space.kept());
        plan.reduced_count = set_packs(plan, 1, reduced, grain, false) * product(more_reduced);
    } else {
        plan.walk = Walk::Columns;
        plan.set_axis(1, reduced);
        plan.kept_count = set_packs(plan, 0, kept, grain, false) * product(more_kept);
        plan.reduced_count = product(space.reduced());
    }

    // Whether there are runs depends on addresses, so this goes by whether the strides allow them.
    let is_even = |column: usize| match packed.strides[column] {
        0 => true,
        1 => others.clone().all(|axis| axis.strides[column] % grain.pack.cast_signed() == 0),
        _ => grain.pack == 1,
    };
    let may_run = plan.whole_packs > 0
        && more_reduced.is_empty()
        && (0..C).filter(|&column| operands[column].is_stream()).all(is_even);
    let enough = if may_run { ENOUGH_BLOCKS } else { ENOUGH_BLOCKS_WITHOUT_RUNS };
    let turns = plan.reduced_count.div_ceil(grain.depth);
    // Each result gets the lanes that it takes to fill the GPU, as far as it has work for them. A
    // long row gets more, since its lanes read side by side.
    let filling = (enough * THREADS).div_ceil(plan.kept_count.max(1)).min(turns);
    let wanted = match is_rows {
        true => filling.max(turns / MIN_ROUNDS).max(MIN_ROW_LANES.min(plan.reduced_count)),
        false => filling,
    };
    let (blocks, lanes) = set_lanes(plan, wanted);
    plan.set_leaps(1, lanes);
    if more_reduced.is_empty() && has_runs(plan, operands, grain) {
        plan.run_end = if is_rows { plan.whole_packs } else { plan.reduced_count };
    }
    let rounds = turns.div_ceil(lanes);
    let parts = (enough / blocks.max(1)).min(rounds / MIN_ROUNDS);
    if rounds <= MAX_ROUNDS_UNCUT || parts <= 1 || blocks == 0 {
        return (blocks, 1);
    }
    let evened = rounds.div_ceil(rounds.div_ceil(parts));
    // The second launch reads whole packs.
    (blocks, if is_rows { evened.next_multiple_of(grain.pack) } else { evened })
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
    set_lanes(plan, plan.reduced_count).0
}

/// Gives each result up to `wanted` lanes of a block. Returns the blocks and the lanes.
fn set_lanes<const C: usize>(plan: &mut Plan<C>, wanted: usize) -> (usize, usize) {
    let is_rows = plan.walk == Walk::Rows;
    let least_results =
        if is_rows { 1 } else { plan.kept_count.next_power_of_two().min(MIN_ABREAST) };
    let lanes = 1 << wanted.clamp(1, THREADS / least_results).ilog2();
    let results = THREADS / lanes;
    plan.low_bits = if is_rows { lanes.ilog2() } else { results.ilog2() };
    (plan.kept_count.div_ceil(results), lanes)
}
