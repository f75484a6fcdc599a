//! Deals out the elements of a launch that reduces nothing.

use cuda_rt_compile::elementwise::{Grain, THREADS};

use super::operand::{Kind, Operand};
use super::packs::{access, has_runs, product, set_accesses, set_axes, set_packs, split_first};
use super::plan::{Access, Divisor, Plan, Walk};
use super::space::{Axis, Space};

/// With a row of so many runs, few enough of them straddle its end.
const LONG_ROW: usize = 4;

/// Fills in the plan, and gives the blocks.
pub(super) fn schedule<const C: usize>(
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
    let blocks = match tile_height {
        Some(height) => in_tiles(plan, first, others, operands, grain, height),
        None => in_packs(plan, first, others, operands, grain),
    };
    plan.run_end = if has_runs(plan, operands, grain) { plan.whole_packs } else { 0 };
    blocks
}

/// Runs go along the first axis if that is long, and otherwise along the last, which never wraps.
fn in_packs<const C: usize>(
    plan: &mut Plan<C>,
    first: &Axis<C>,
    others: &[Axis<C>],
    operands: &[Operand<'_>; C],
    grain: Grain,
) -> usize {
    let is_scattered = |column: usize| {
        operands[column].kind == Kind::Output && plan.columns[column].access != Access::Whole
    };
    let interleaves = (0..C).any(is_scattered);
    let row = set_packs(plan, 0, first, grain, interleaves);
    plan.kept_count = row * product(others);
    if plan.kept_count == 0 {
        return 0;
    }
    let span = match others.split_last() {
        Some((last, between)) if row < LONG_ROW * THREADS * grain.depth => {
            let layer = row * product(between);
            let layers = THREADS.div_ceil(layer).min(last.extent);
            plan.set_leaps(others.len(), layers);
            layers * layer
        }
        _ => {
            plan.set_leaps(0, THREADS);
            plan.run_packs = THREADS * (grain.depth - 1);
            THREADS
        }
    };
    plan.span = Divisor::new(span);
    (plan.kept_count.div_ceil(span * grain.depth) * span).div_ceil(THREADS)
}

fn in_tiles<const C: usize>(
    plan: &mut Plan<C>,
    first: &Axis<C>,
    others: &[Axis<C>],
    operands: &[Operand<'_>; C],
    grain: Grain,
    height: usize,
) -> usize {
    let (down, outer) = split_first(others);
    set_packs(plan, 0, first, grain, false);
    plan.set_leaps(1, height / grain.depth);
    for (position, (column, operand)) in plan.columns.iter_mut().zip(operands).enumerate() {
        let stride = down.strides[position];
        let starts = outer.iter().chain([first]).map(|axis| axis.strides[position]);
        if is_finer_down(operand, column.along, stride)
            && (grain.pack == 1 || access(operand, stride, starts, grain) == Access::Whole)
        {
            column.is_staged = 1;
            column.leap = column.along * (grain.tile_width / grain.depth).cast_signed();
        }
    }
    let tiles = [first.extent.div_ceil(grain.tile_width), down.extent.div_ceil(height)];
    plan.extents[..2].copy_from_slice(&tiles.map(Divisor::new));
    plan.tiled_rows = down.extent;
    plan.walk = Walk::Tiles;
    tiles[0] * tiles[1] * product(outer)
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
                && is_finer_down(&operands[column], first.strides[column], stride(axis))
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

fn is_finer_down(operand: &Operand<'_>, across: isize, down: isize) -> bool {
    operand.kind == Kind::Input && down != 0 && down.abs() < across.abs()
}
