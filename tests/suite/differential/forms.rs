//! The instruction forms, in the notation of [`super::program`]. Each function fills one kernel.

use super::program::Program;

const INTEGERS: &str = "u16 u32 u64 s16 s32 s64";
const WORDS: &str = "u32 u64 s32 s64";
const BITS: &str = "b16 b32 b64";
const ROUND: &str = "(.rn|.rz|.rm|.rp)";
const ROUND_WHOLE: &str = "(.rni|.rzi|.rmi|.rpi)";
const FLOAT_RELATIONS: &str = "(eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan)";

pub fn integers(p: &mut Program) {
    p.exact(INTEGERS, "(add|sub|mul.lo|mul.hi|div|rem|min|max).$T >$T, <$T, <$T");
    p.exact(INTEGERS, "(mad.lo|mad.hi|sad).$T >$T, <$T, <$T, <$T");
    p.exact("s16 s32 s64", "(abs|neg).$T >$T, <$T");
    p.exact("s32", "(add|sub).sat.$T >$T, <$T, <$T");
    p.exact("s32", "(mad|mad24).hi.sat.$T >$T, <$T, <$T, <$T");
    for (narrow, wide) in [("u16 s16", "b32"), ("u32 s32", "b64")] {
        p.exact(narrow, &format!("mul.wide.$T >{wide}, <$T, <$T"));
        p.exact(narrow, &format!("mad.wide.$T >{wide}, <$T, <$T, <{wide}"));
    }
    p.exact("u32 s32", "mul24.(lo|hi).$T >$T, <$T, <$T");
    p.exact("u32 s32", "mad24.(lo|hi).$T >$T, <$T, <$T, <$T");
    p.exact("u32 s32", "(dp4a|dp2a.lo|dp2a.hi).$T.(u32|s32) >b32, <b32, <b32, <b32");
    p.exact("u32", "vabsdiff(2|4).u32.u32.u32(|.add) >$T, <$T, <$T, <$T");

    let flag = "addc.u32 >u32, 0, 0";
    p.exact(WORDS, &format!("(add|sub).cc.$T >$T, <$T, <$T; {flag}"));
    p.exact(WORDS, &format!("mad.(lo|hi).cc.$T >$T, <$T, <$T, <$T; {flag}"));
    let carry = "add.cc.u32 >u32, <u32, <u32";
    p.exact(WORDS, &format!("{carry}; (addc|subc)(|.cc).$T >$T, <$T, <$T; {flag}"));
    p.exact(WORDS, &format!("{carry}; madc.(lo|hi)(|.cc).$T >$T, <$T, <$T, <$T; {flag}"));
    p.exact(WORDS, "sub.cc.$T >$T, <$T, <$T; subc.cc.$T >$T, <$T, <$T; subc.$T >$T, 0, 0");

    p.exact("pred b16 b32 b64", "(and|or|xor).$T >$T, <$T, <$T");
    p.exact("pred b16 b32 b64", "not.$T >$T, <$T");
    p.exact(BITS, "cnot.$T >$T, <$T");
    p.exact("b32", "lop3.$T >$T, <$T, <$T, <$T, (0|0x1b|0x80|0x96|0xca|0xe8|0xfe|0xff)");
    p.exact(BITS, "(shl|shr).$T >$T, <$T, <count");
    p.exact(INTEGERS, "shr.$T >$T, <$T, <count");
    p.exact("b32", "shf.(l|r).(wrap|clamp).$T >$T, <$T, <$T, <count");
    p.exact("b32", "bmsk.(wrap|clamp).$T >$T, <count, <count");
    p.exact("u32 s32", "szext.(wrap|clamp).$T >$T, <$T, <count");
    p.exact(WORDS, "bfe.$T >$T, <$T, <count, <count");
    p.exact("b32 b64", "bfi.$T >$T, <$T, <$T, <count, <count");
    p.exact(INTEGERS, "(add|min|div).$T >$T, <$T, (-3|0x7fff|017|0b101|9U)");
    p.exact("b32 b64", "(popc|clz).$T >u32, <$T");
    p.exact("b32 b64", "brev.$T >$T, <$T");
    p.exact(WORDS, "bfind(|.shiftamt).$T >u32, <$T");
    p.exact("b32", "fns.$T >$T, <$T, <lane, <offset");
    p.exact("b32", "prmt.$T(|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16) >$T, <bytes, <bytes, <bytes");
}

pub fn comparisons(p: &mut Program) {
    let families = [
        (BITS, "(eq|ne)", ""),
        (INTEGERS, "(eq|ne|lt|le|gt|ge)", ""),
        ("u16 u32 u64", "(lo|ls|hi|hs)", ""),
        ("f32", FLOAT_RELATIONS, "(|.ftz)"),
        ("f64", FLOAT_RELATIONS, ""),
    ];
    for (types, relations, flush) in families {
        p.exact(types, &format!("setp.{relations}{flush}.$T >pred, <$T, <$T"));
        p.exact(types, &format!("set.{relations}{flush}.u32.$T >u32, <$T, <$T"));
    }
    p.exact("b16 u32 s64 f32 f64", "setp.ne.$T >pred|>pred, <$T, <$T");
    p.exact("s32 f32", "setp.lt.(and|or|xor).$T >pred|>pred, <$T, <$T, (|!)<pred");
    p.exact("s16 u64 f32 f64", "set.le.(and|or|xor).s32.$T >s32, <$T, <$T, (|!)<pred");
    p.exact("s16 u32 f32 f64", "set.gt.f32.$T >f32, <$T, <$T");
    p.exact("s16 u32 f32 f64", "set.gt.f16.$T >f16, <$T, <$T");

    p.exact("f16", &format!("setp.{FLOAT_RELATIONS}(|.ftz).$T >pred, <$T, <$T"));
    p.exact("f16x2", &format!("setp.{FLOAT_RELATIONS}(|.ftz).$T >pred|>pred, <$T, <$T"));
    p.exact("f16x2", "setp.lt.(and|or|xor).$T >pred|>pred, <$T, <$T, <pred");
    p.exact("f16 f16x2", &format!("set.{FLOAT_RELATIONS}(|.ftz).$T.$T >$T, <$T, <$T"));
    p.exact("f16 f16x2", "set.geu.(u32|s32).$T >b32, <$T, <$T");
    p.exact("f16 f16x2", "set.lt.(and|or|xor).u32.$T >b32, <$T, <$T, <pred");
    p.exact("f16", "set.lt.(u16|s16).$T >b16, <$T, <$T");

    for types in [BITS, INTEGERS, "f32 f64"] {
        p.exact(types, "selp.$T >$T, <$T, <$T, <pred");
        p.exact(types, "slct.$T.s32 >$T, <$T, <$T, <s32");
        p.exact(types, "slct(|.ftz).$T.f32 >$T, <$T, <$T, <f32");
    }
    p.exact("f32 f64", "testp.(finite|infinite|number|notanumber|normal|subnormal).$T >pred, <$T");
}

pub fn floats(p: &mut Program) {
    for (ty, flush, saturate) in [("f32", "(|.ftz)", "(|.sat)"), ("f64", "", "")] {
        p.exact(ty, &format!("(add|sub|mul)(|.rn|.rz|.rm|.rp){flush}{saturate}.$T >$T, <$T, <$T"));
        p.exact(ty, &format!("(fma|mad){ROUND}{flush}{saturate}.$T >$T, <$T, <$T, <$T"));
        p.exact(ty, &format!("div{ROUND}{flush}.$T >$T, <$T, <$T"));
        p.exact(ty, &format!("(rcp|sqrt){ROUND}{flush}.$T >$T, <$T"));
    }
    p.exact("f32", "mul.rn.$T >$T, <$T, (0f3EAAAAAB|0fFF800000|0.1|-2.5e-3|0d3FB999999999999A)");
    p.exact("f64", "mul.rn.$T >$T, <$T, (0d3FB999999999999A|0.1|-2.5e-3)");
    p.exact("f32 f64", "copysign.$T >$T, <$T, <$T");
    p.exact("f16 f16x2", "(add|sub|mul)(|.rn)(|.ftz)(|.sat).$T >$T, <$T, <$T");
    p.exact("f16 f16x2", "fma.rn(|.ftz)(|.sat|.relu).$T >$T, <$T, <$T, <$T");
    p.exact("bf16 bf16x2", "fma.rn(|.relu).$T >$T, <$T, <$T, <$T");
    for (types, flush, nan) in
        [("f16 f16x2 f32", "(|.ftz)", "(|.NaN)"), ("bf16 bf16x2", "", "(|.NaN)"), ("f64", "", "")]
    {
        p.exact(types, &format!("(abs|neg){flush}.$T >$T, <$T"));
        p.exact(types, &format!("(min|max){flush}{nan}.$T >$T, <$T, <$T"));
    }
}

/// The tolerances are the bounds that the PTX manual gives.
pub fn approximations(p: &mut Program) {
    p.within(1, 0.0, "f32", "rcp.approx(|.ftz).$T >$T, <$T");
    p.within(2, 0.0, "f32", "(sqrt|rsqrt|ex2).approx(|.ftz).$T >$T, <$T");
    p.within(2, 0.0, "f32", "div.(approx|full)(|.ftz).$T >$T, <$T, <$T");
    p.within(0, (-20.5_f64).exp2(), "f32", "(sin|cos).approx(|.ftz).$T >$T, <angle_f32");
    p.within(4, (-22_f64).exp2(), "f32", "lg2.approx(|.ftz).$T >$T, <$T");
    p.within(1 << 13, 0.0, "f32", "tanh.approx.$T >$T, <$T");
    p.within(2, 0.0, "f16 f16x2", "ex2.approx.$T >$T, <$T");
    p.within(0, (-10.987_f64).exp2(), "f16 f16x2", "tanh.approx.$T >$T, <$T");
    p.within(2, 0.0, "f64", "rsqrt.approx.$T >$T, <$T");
    // These fill only the upper word.
    p.within(2 << 32, 0.0, "f64", "(rcp|rsqrt).approx.ftz.$T >$T, <$T");
}

const ALL_INTEGERS: &str = "u8 u16 u32 u64 s8 s16 s32 s64";

pub fn conversions_from_integers(p: &mut Program) {
    let range = |ty: &str| {
        let bits: u32 = ty[1..].parse().unwrap();
        if ty.starts_with('s') {
            (-1_i128 << (bits - 1), 1_i128 << (bits - 1))
        } else {
            (0, 1 << bits)
        }
    };
    for from in ALL_INTEGERS.split(' ') {
        p.exact(ALL_INTEGERS, &format!("cvt.$T.{from} >$T, <{from}"));
        // PTX refuses `.sat` where every source fits.
        for to in ALL_INTEGERS.split(' ') {
            if range(from).0 < range(to).0 || range(from).1 > range(to).1 {
                p.exact(to, &format!("cvt.sat.$T.{from} >$T, <{from}"));
            }
        }
        p.exact("f16 f32 f64", &format!("cvt{ROUND}.$T.{from} >$T, <{from}"));
    }
    p.exact("f16 f32 f64", "cvt.rn.sat.$T.s32 >$T, <s32");
    p.exact("f32", "cvt.rn.ftz.$T.s32 >$T, <s32");
    // Registers that are wider than the types.
    p.exact("u8 s8 u16 s16", "cvt.$T.(u8|s8|s16|u32) >b32, <b32");
    p.exact("s8 u16 s32 u32", "cvt.$T.(s8|u16|s32) >b64, <b64");
    p.exact("u16 s16", "cvt.pack.sat.$T.s32 >b32, <s32, <s32");
    p.exact("u8 s8", "cvt.pack.sat.$T.s32.b32 >b32, <s32, <s32, <b32");
}

pub fn conversions_from_floats(p: &mut Program) {
    for (from, flush) in [("f16", ""), ("f32", "(|.ftz)"), ("f64", "")] {
        p.exact(ALL_INTEGERS, &format!("cvt{ROUND_WHOLE}{flush}.$T.{from} >$T, <{from}"));
        p.exact("u8 s8 u16 s16 s32", &format!("cvt.rzi(|.sat).$T.{from} >b32, <{from}"));
        p.exact(from, &format!("cvt(|.rni|.rzi|.rmi|.rpi){flush}(|.sat).$T.$T >$T, <$T"));
    }
    p.exact("f16", "cvt(|.ftz)(|.sat).f32.$T >f32, <$T");
    p.exact("f16", "cvt(|.sat).f64.$T >f64, <$T");
    p.exact("f32", "cvt(|.ftz)(|.sat).f64.$T >f64, <$T");
    p.exact("f32", &format!("cvt{ROUND}(|.ftz)(|.sat).f16.$T >f16, <$T"));
    p.exact("f64", &format!("cvt{ROUND}(|.sat).f16.$T >f16, <$T"));
    p.exact("f64", &format!("cvt{ROUND}(|.ftz)(|.sat).f32.$T >f32, <$T"));
    p.exact("bf16", "cvt.f32.$T >f32, <$T");
    p.exact("f16 bf16", "cvt(.rn|.rz)(|.relu)(|.satfinite).$T.f32 >$T, <f32");
    p.exact("f16x2 bf16x2", "cvt(.rn|.rz)(|.relu)(|.satfinite).$T.f32 >$T, <f32, <f32");
    p.exact("tf32", "cvt.rna(|.satfinite).$T.f32 >$T, <f32");
}

pub fn warps(p: &mut Program) {
    // The fourth operand is the width of a segment and its last lane, or for `up` its first.
    let shuffle = ".b32 >b32|>pred, <bytes, <count";
    p.exact("", &format!("shfl.sync.(down|bfly|idx){shuffle}, (0x1f|0x101f|0x181f|0x1e1f|9), -1"));
    p.exact("", &format!("shfl.sync.up{shuffle}, (0|0x1000|0x1800|0x1e00|9), -1"));
    p.exact("", "shfl.sync.(up|down|bfly|idx).b32 >b32, <bytes, <lane, <bytes, -1");
    p.exact("", "vote.sync.(all|any|uni).pred >pred, (|!)<vote, -1");
    p.exact("", "vote.sync.ballot.b32 >b32, (|!)<vote, -1");
    p.exact("b32 b64", "match.any.sync.$T >b32, <few_$T, -1");
    p.exact("b32 b64", "match.all.sync.$T >b32|>pred, <few_$T, -1");
    p.exact("u32 s32", "redux.sync.(add|min|max).$T >$T, <$T, -1");
    p.exact("b32", "redux.sync.(and|or|xor).$T >$T, <few_$T, -1");
    p.exact("", "(bar|barrier).red.popc.u32 >u32, 0, (|!)<vote");
    p.exact("", "(bar|barrier).red.(and|or).pred >pred, 1, (|!)<vote");
    p.exact(
        "",
        "mov.u32 >u32, %%(laneid|lanemask_eq|lanemask_lt|lanemask_le|lanemask_gt|lanemask_ge)",
    );

    // Each of two groups of lanes, picked at random, works on its own.
    let groups = ".reg .pred in; .reg .b32 group; mov.pred in, <pred; \
        vote.sync.ballot.b32 group, in, -1; @!in not.b32 group, group";
    p.exact("", &format!("{groups}; vote.sync.ballot.b32 >b32, <pred, group"));
    p.exact("", &format!("{groups}; vote.sync.(all|any|uni).pred >pred, <vote, group"));
    p.exact("", &format!("{groups}; match.any.sync.b32 >b32, <few_b32, group"));
    p.exact("", &format!("{groups}; match.all.sync.b32 >b32|>pred, <few_b32, group"));
    p.exact("", &format!("{groups}; redux.sync.(add|min).s32 >s32, <s32, group"));

    p.exact("", "mov.b32 >b32, <b16*2");
    p.exact("", "mov.b64 >b64, (<b16*4|<b32*2)");
    p.exact("", "mov.b32 >b16*2, <b32");
    p.exact("", "mov.b64 (>b16*4|>b32*2), <b64");
}

pub fn memory(p: &mut Program) {
    for (space, slot) in
        [(".global", "global"), (".shared", "shared"), (".local", "local"), ("", "generic")]
    {
        let slot = format!("<{slot}_slot");
        let fill = format!("st{space}.v2.b64 [{slot}], <b64*2");
        let read = format!("ld{space}.v2.b64 >b64*2, [{slot}]");
        p.exact("u8 s8", &format!("{fill}; ld{space}.$T (>b16|>b32|>b64), [{slot}+3]"));
        p.exact("u16 s16", &format!("{fill}; ld{space}.$T (>b16|>b32|>b64), [{slot}+6]"));
        p.exact("u32 s32", &format!("{fill}; ld{space}.$T (>b32|>b64), [{slot}+4]"));
        p.exact("u8 s8 s16 u32 f32", &format!("{fill}; ld{space}.v4.$T >$T*4, [{slot}]"));
        p.exact("s8 u16 s32 f64", &format!("{fill}; ld{space}.v2.$T >$T*2, [{slot}]"));
        p.exact("u8 u16 u32", &format!("{fill}; st{space}.$T [{slot}+4], (<b32|<b64); {read}"));
        p.exact(
            "u8 u16 f32",
            &format!("{fill}; st{space}(.v2.$T [{slot}+8], <$T*2|.v4.$T [{slot}], <$T*4); {read}"),
        );
    }
    p.exact("s8 u32 f64", "ld.(global.nc|global.cg|volatile.global).$T >$T, [<global_tile+8]");
    p.exact("", "isspacep.(global|shared|local) >pred, <generic_slot");
    let fill = "st.shared.v2.b64 [<shared_slot], <b64*2";
    let read = "ld.shared.v2.b64 >b64*2, [<shared_slot]";
    let copy = "[<shared_slot], [<global_tile+16]";
    for sizes in ["4", "8", "16", "16, 5", "8, 0"] {
        p.exact(
            "",
            &format!(
                "{fill}; cp.async.ca.shared.global {copy}, {sizes}; cp.async.wait_all; {read}"
            ),
        );
    }
}

pub fn atomics(p: &mut Program) {
    // All lanes of a warp update one word, in ways for which their order does not matter.
    for space in ["global", "shared"] {
        let steps = [
            format!("st.{space}.b32 [<{space}_slot], <b32"),
            format!("red.{space}.(add.u32|min.s32|xor.b32) [<{space}_scratch], <b32"),
            format!("ld.{space}.b32 >b32, [<{space}_slot]"),
        ];
        p.exact("", &steps.join("; bar.warp.sync -1; "));
    }
    let operations = [
        ("b32 b64", "(and|or|xor)"),
        ("u32 s32 u64 f32 f64", "add"),
        ("f16 f16x2", "add.noftz"),
        (WORDS, "(min|max)"),
        ("u32", "(inc|dec)"),
    ];
    for (space, slot) in [(".global", "global"), (".shared", "shared"), ("", "generic")] {
        let slot = format!("[<{slot}_slot]");
        let mut around = |types: &str, first: &str, update: String| {
            p.exact(
                types,
                &format!("st{space}.$B {slot}, {first}; {update}; ld{space}.$B >$T, {slot}"),
            );
        };
        for (types, operation) in operations {
            around(types, "<$T", format!("atom{space}.{operation}.$T >$T, {slot}, <$T"));
            around(types, "<$T", format!("red{space}.{operation}.$T {slot}, <$T"));
        }
        around("b32 b64", "<$T", format!("atom{space}.exch.$T >$T, {slot}, <$T"));
        around(BITS, "<$T", format!("atom{space}.cas.$T >$T, {slot}, <$T, <$T"));
    }
}

/// PTX calls `wmma`'s fragments opaque. Kernels rely on their layout all the same.
pub fn matrix_transfers(p: &mut Program) {
    for n in [1, 2, 4] {
        let load = format!("ldmatrix.sync.aligned.m8n8.x{n}(|.trans).shared.b16");
        p.exact("", &format!("{load} >b32*{n}, [<shared_line]"));
    }
    let load = "sync.aligned.(row|col).m16n16k8.global";
    p.exact("", &format!("wmma.load.(a|b).{load}.tf32 >b32*4, [<global_tile]"));
    p.exact("", &format!("wmma.load.c.{load}.f32 >b32*8, [<global_tile]"));
    p.exact("", "movmatrix.sync.aligned.m8n8.trans.b16 >b32, <bytes");
    for (shape, a, b) in WMMA_SHAPES {
        let fragments = [
            ("a", "f16", 8),
            ("b", "f16", 8),
            ("a", "bf16", a),
            ("b", "bf16", b),
            ("c", "f16", 4),
            ("c", "f32", 8),
        ];
        for (matrix, ty, n) in fragments {
            let load = format!("wmma.load.{matrix}.sync.aligned.(row|col).{shape}");
            p.exact(ty, &format!("{load}.global.$T >b32*{n}, [<global_tile], 32"));
            if shape == "m16n16k16" {
                p.exact(ty, &format!("{load}.shared.$T >b32*{n}, [<shared_tile]"));
                p.exact(ty, &format!("{load}.$T >b32*{n}, [<generic_tile], 48"));
            }
        }
        for (space, ty, n) in [("global", "f32", 8), ("shared", "f16", 4)] {
            let halves = [0, 16].map(|offset| format!("[<{space}_slot+{offset}]"));
            let clear =
                halves.each_ref().map(|at| format!("st.{space}.v2.b64 {at}, <b64*2")).join("; ");
            let read =
                halves.each_ref().map(|at| format!("ld.{space}.v2.b64 >b64*2, {at}")).join("; ");
            let store = format!("wmma.store.d.sync.aligned.(row|col).{shape}.{space}.$T");
            let store = format!("{store} [<{space}_scratch], <bytes*{n}");
            p.exact(ty, &[&clear, &store, &read].map(String::as_str).join("; bar.warp.sync -1; "));
        }
    }
}

/// Each with the number of registers in a `bf16` fragment of A, and of B.
const WMMA_SHAPES: [(&str, usize, usize); 3] =
    [("m16n16k16", 4, 4), ("m32n8k16", 8, 2), ("m8n32k16", 2, 8)];

/// Whole numbers show the layouts exactly. Small fractions show the precision of the sums.
pub fn matrix_products(p: &mut Program) {
    let mut product = |name: String, operands: [(&str, usize); 4], rounded: bool| {
        let [(d, registers), sources @ ..] = operands;
        let form = |range: &str| {
            let sources = sources.map(|(ty, n)| format!("<{range}_{ty}*{n}")).join(", ");
            format!("{name} >{d}*{registers}, {sources}")
        };
        p.exact("", &form("whole"));
        if rounded {
            p.exact("", &form("wild"));
            // Up to 17 terms below 4, each rounded to at least the precision of the result.
            let precision: f64 = if d == "f32" { -23.0 } else { -10.0 };
            p.within(1, 17.0 * 4.0 * precision.exp2(), "", &form("small"));
        }
    };
    let half = "f16x2";
    let bfloat = "bf16x2";
    for (k, a, b) in [(8, 2, 1), (16, 4, 2)] {
        let mma = format!("mma.sync.aligned.m16n8k{k}.row.col");
        product(
            format!("{mma}.f16.f16.f16.f16"),
            [(half, 2), (half, a), (half, b), (half, 2)],
            k == 16,
        );
        product(
            format!("{mma}.f32.f16.f16.f32"),
            [("f32", 4), (half, a), (half, b), ("f32", 4)],
            true,
        );
        product(
            format!("{mma}.f32.bf16.bf16.f32"),
            [("f32", 4), (bfloat, a), (bfloat, b), ("f32", 4)],
            k == 16,
        );
        let mma = format!("mma.sync.aligned.m16n8k{}.row.col.f32.tf32.tf32.f32", k / 2);
        product(mma, [("f32", 4), ("tf32", a), ("tf32", b), ("f32", 4)], k == 16);
    }
    let wmma = "wmma.mma.sync.aligned.(row|col).(row|col).m16n16k8.f32.tf32.tf32.f32";
    product(wmma.into(), [("f32", 8), ("tf32", 4), ("tf32", 4), ("f32", 8)], false);
    for (shape, a, b) in WMMA_SHAPES {
        let wmma = format!("wmma.mma.sync.aligned.(row|col).(row|col).{shape}");
        let sums = [("f16", (half, 4)), ("f32", ("f32", 8))];
        for (d, result) in sums {
            for (c, addend) in sums {
                product(format!("{wmma}.{d}.{c}"), [result, (half, 8), (half, 8), addend], false);
            }
        }
        product(
            format!("{wmma}.f32.bf16.bf16.f32"),
            [("f32", 8), (bfloat, a), (bfloat, b), ("f32", 8)],
            false,
        );
    }
    let wmma = "wmma.mma.sync.aligned.col.row.m16n16k16.f32.f32";
    p.within(
        1,
        68.0 * (-23_f64).exp2(),
        "",
        &format!("{wmma} >f32*8, <small_f16x2*8, <small_f16x2*8, <small_f32*8"),
    );
    for (shape, a, b, c) in [("m8n8k16", 1, 1, 2), ("m16n8k16", 2, 1, 4), ("m16n8k32", 4, 2, 4)] {
        let mma = format!("mma.sync.aligned.{shape}.row.col(|.satfinite).s32.(s8|u8).(s8|u8).s32");
        p.exact("", &format!("{mma} >s32*{c}, <bytes*{a}, <bytes*{b}, <s32*{c}"));
    }
}
