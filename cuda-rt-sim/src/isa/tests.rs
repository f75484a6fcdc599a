//! What the differential suite cannot see: refusals, masks, aliasing, and the general definitions
//! of the forms that have a fast one.

use std::ptr::null_mut;

use super::*;

fn parse(instruction: &str) -> Option<Operation> {
    let words: Vec<_> = instruction.split('.').collect();
    decode(words[0], &words[1..])
}

/// Runs `operation` with its first source as its destination.
fn in_place(operation: &Operation, sources: [Register; 3], mask: u32) -> Register {
    let [mut a, b, c] = sources;
    let destination = &raw mut a;
    let sources = [destination.cast_const(), &raw const b, &raw const c, &raw const c];
    // SAFETY: the operands are live local variables.
    unsafe {
        operation.execute(&Operands { destinations: [destination, null_mut()], sources }, mask)
    };
    a
}

#[test]
fn a_modifier_that_does_not_apply_is_refused() {
    let refused = "add add.b32 add.u8 add.sat.u32 add.ftz.f64 add.rn.rz.f32 add.rz.f16 add.s32.s32 \
        add.relu.f32 mul.s32 mul.wide.s64 mul.lo.sat.s32 fma.f32 div.f32 div.sat.s32 abs.u32 \
        min.xorsign.abs.f64 setp.ltu.s32 setp.lt.b32 cvt.f32.f64 cvt.s32.f32 cvt.rn.s32.s16 \
        cvt.rn.e4m3x2.f32 shl.s32 shf.l.b32 sin.f32 sin.approx.f64 tex.1d.v4.f32.s32";
    for instruction in refused.split_whitespace() {
        assert!(parse(instruction).is_none(), "{instruction}");
    }
    assert!(Atomic::decode(&["add", "f16"]).is_none());
    assert!(Atomic::decode(&["inc", "s32"]).is_none());
    assert!(Fragment::decode("wmma", &[]).is_none());
    assert!(Mma::decode("mma", &["sync", "aligned", "m16n8k16", "row", "col"]).is_none());
}

#[test]
fn modifiers_may_come_in_any_order() {
    let sources = [[1.5_f32.to_bits().into(); LANES]; 3];
    let result = in_place(&parse("fma.sat.ftz.rn.f32").unwrap(), sources, u32::MAX);
    assert_eq!(result, [1_f32.to_bits().into(); LANES]);
}

#[test]
fn fast_forms_agree_with_their_definitions_under_any_mask() {
    let opcodes = "add sub neg abs mul mad fma div rem rcp sqrt min max and or xor not selp shl shr prmt shf lop3 dp4a setp cvt";
    let words = [
        "", ".lo", ".hi", ".wide", ".rn", ".ftz", ".rn.ftz", ".rzi", ".rni", ".sat", ".l.wrap",
        ".r.wrap", ".eq", ".le", ".gtu",
    ];
    let types = [
        "pred", "b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f16", "bf16",
        "f32", "f64",
    ];
    let mut instructions = Vec::new();
    for (opcode, word) in opcodes.split(' ').flat_map(|opcode| words.map(|word| (opcode, word))) {
        for ty in types {
            instructions.push(format!("{opcode}{word}.{ty}"));
            instructions.extend(types.map(|from| format!("{opcode}{word}.{ty}.{from}")));
        }
    }

    let mut generator = fastrand::Rng::with_seed(1);
    let mut random = || generator.u64(..);
    let mut compared = 0;
    for instruction in &instructions {
        let Some(fast) = parse(instruction) else { continue };
        let general = Operation { warp: lane_by_lane, ..fast };
        for round in 0..60 {
            // Runs of equal bits make zeros, subnormals, NaNs and extreme integers common.
            let sources = std::array::from_fn(|i| {
                [0; LANES].map(|_| {
                    let run = (u64::MAX << (random() % 64)) ^ (u64::MAX << (random() % 64));
                    [run, !run, random()][random() as usize % 3] & fast.sources[i].mask()
                })
            });
            let mask = if round % 2 == 0 { u32::MAX } else { random() as u32 };
            let result = in_place(&fast, sources, mask);
            assert_eq!(result, in_place(&general, sources, mask), "{instruction} of {sources:x?}");
            assert!((0..LANES).all(|i| mask >> i & 1 == 1 || result[i] == sources[0][i]));
        }
        compared += 1;
    }
    assert!(compared > 300, "only {compared} forms decoded");
}
