//! Tensor maps as kernel parameters.

use cuda_rt::prelude::*;
use cuda_rt::tensor_map::{L2Promotion, Swizzle, TensorLayout, TensorMap, TensorMapMut};
use cuda_rt::{ErrorKind, Result};

use super::{assert_fails, threads};
use crate::support::{Gate, assert_refused, hopper_context};

const TILE: [usize; 2] = [64, 8];

/// Loads the tile at `x`, `y`, shows it as shared memory has it, and stores it at the origin.
#[kernel]
fn move_tile(from: TensorMap<bf16>, to: TensorMapMut<bf16>, x: i32, y: i32, shown: &mut [bf16]) {
    r#"__shared__ alignas(1024) __nv_bfloat16 tile[64 * 8];
       __shared__ alignas(8) unsigned long long barrier;
       unsigned at = __cvta_generic_to_shared(tile), arrived = __cvta_generic_to_shared(&barrier);
       asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" :: "r"(arrived) : "memory");
       asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 1024;" :: "r"(arrived) : "memory");
       asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                    " [%0], [%1, {%2, %3}], [%4];"
                    :: "r"(at), "l"(&from), "r"(x), "r"(y), "r"(arrived) : "memory");
       for (unsigned done = 0; !done;) {
           asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                        " selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(arrived) : "memory");
       }
       for (int i = 0; i < 64 * 8; i++) shown[i] = tile[i];
       asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];"
                    "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                    :: "l"(&to), "r"(at) : "memory");"#
}

#[test]
fn a_map_is_a_grid_constant_that_is_never_copied() -> Result<()> {
    let image = move_tile_handle().image("sm_90")?;
    let ptx = image.ptx();
    assert!(ptx.contains("cvta.param") && !ptx.contains(".local"), "{ptx}");
    Ok(())
}

#[test]
fn a_layout_that_the_hardware_cannot_take_is_refused_with_the_rule() -> Result<()> {
    let context = Context::simulated()?;
    let buffer = context.new_stream()?.zeros::<u16>(128 * 16)?;
    let dense = TensorLayout::new([128, 16], TILE);
    for (layout, words) in [
        (TensorLayout::new([128, 17], TILE), "spans 2176 elements"),
        (TensorLayout::new([128, 0], TILE), "dimension 1 has an extent of 0"),
        (TensorLayout::new([100, 16], TILE), "stride of 200 bytes"),
        (TensorLayout::new([128, 16], [64, 257]), "tile of 257"),
        (TensorLayout::new([128, 16], [4, 8]), "has 8 bytes"),
        (dense.swizzle(Swizzle::Bytes64), "128 bytes, more than the 64"),
        (dense.strides([2, 128]), "dimension 0 has a stride of 2"),
        (dense.strides([1, usize::MAX]), "dimension 1 has a stride"),
        (dense.steps([1, 9]), "step of 9"),
        (dense.nan_fill(true), "NaN"),
    ] {
        assert_refused(context.tensor_map(&buffer, layout), &[words]);
    }
    assert_refused(
        context.tensor_map(&buffer.slice(1..), TensorLayout::new([8], [8])),
        &["aligned"],
    );
    assert_fails(context.tensor_map(&buffer, dense), ErrorKind::Unsupported, &["9.0"]);
    Ok(())
}

#[test]
fn tiles_move_swizzled_and_in_the_order_of_their_buffers() -> Result<()> {
    const STRIDE: usize = 104;
    let columns = 100;
    let rows = 20;
    let x = 48;
    let y = 15;
    let context = hopper_context()?;
    move_tile_handle().load(&context)?;
    let [producer, mover, consumer] = [(); 3].map(|()| context.new_stream().unwrap());
    let numbered: Vec<_> = (1..=STRIDE * rows).map(|n| bf16::from_bits(n as u16)).collect();
    let staged = producer.upload(&numbered)?;
    let mut source = producer.zeros(numbered.len())?;
    let mut target = producer.zeros(64 * 8)?;
    let mut shown = producer.zeros(64 * 8)?;

    let padded = TensorLayout::new([columns, rows], TILE).strides([1, STRIDE]);
    let padded = padded.swizzle(Swizzle::Bytes128).l2_promotion(L2Promotion::Bytes128);
    let from = context.tensor_map(&source, padded)?;
    let whole = TensorLayout::new(TILE, TILE).swizzle(Swizzle::Bytes128);
    let to = context.tensor_map_mut(&mut target, whole)?;
    let gate = Gate::close(&producer)?;
    producer.copy(&staged, &mut source)?;
    drop(source);
    unsafe { move_tile(&mover, threads(1), &from, &to, x as i32, y as i32, &mut shown)? };
    consumer.foreign_work().reads(&target).run(drop)?;
    assert!(gate.holds(&mover)? && gate.holds(&consumer)?);
    gate.open();

    let target = consumer.download(&target)?;
    let shown = consumer.download(&shown)?;
    for (row, column) in (0..8).flat_map(|row| (0..64).map(move |column| (row, column))) {
        let inside = x + column < columns && y + row < rows;
        let expected = if inside { numbered[(y + row) * STRIDE + x + column].to_bits() } else { 0 };
        assert_eq!(target[row * 64 + column].to_bits(), expected);
        // The swizzle is an exclusive or of the row with the number of the 16-byte piece.
        assert_eq!(shown[row * 64 + (column ^ (row * 8))].to_bits(), expected);
    }
    let others = (context.tensor_map(&staged, TensorLayout::new([64], [8]).nan_fill(true))).and(
        context.tensor_map(
            &staged,
            TensorLayout::new([8, 2, 2, 2, 2], [8, 2, 1, 1, 1]).steps([1, 2, 1, 1, 1]),
        ),
    );
    others.map(drop)
}
