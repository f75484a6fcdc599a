//! Where the checks go, and that the verifier misses none that is gone.

use super::*;

/// Has `body` in a kernel that reads `%x` and writes `%y`, which are slices of words, with `%i` as
/// the thread's index and `%n` as a parameter.
fn module(body: &str) -> String {
    format!(
        ".version 8.0
        .target sm_80
        .entry original(.param .u64 x, .param .u64 y, .param .u32 n) {{
            .reg .b64 %x, %y, %p;
            .reg .b32 %i, %n, %v;
            .reg .pred %more;
            .shared .align 4 .b8 tile[128];
            ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; ld.param.u32 %n, [n]; mov.u32 %i, %tid.x;
            {body}
            ret;
        }}"
    )
}

fn contract() -> Contract {
    let slice = |mutable| Parameter::Slice { element_bytes: 4, alignment: 4, mutable };
    Contract {
        symbol: "original".into(),
        guarded_symbol: "guarded".into(),
        parameters: vec![slice(false), slice(true), Parameter::Value],
        allocations: false,
    }
}

fn guarded(body: &str) -> Result<String, Refusal> {
    let text = module(body);
    let outline = Outline::parse(&text).unwrap();
    Module::new(&text, &outline).guard(&contract()).map(|(entry, _)| entry)
}

fn is_confirmed(entry: &str) -> bool {
    let text = module("");
    Module::new(&text, &Outline::parse(&text).unwrap()).verify(entry, &contract()).is_ok()
}

/// The lines that can run before anything has failed, and without a slow copy of a loop.
fn hot(entry: &str) -> Vec<&str> {
    let is_cold = |line: &&str| {
        line.starts_with("$cuda_rt_l") || line.starts_with('$') && line.contains("slow")
    };
    entry.lines().take_while(|line| !is_cold(line)).collect()
}

fn branches_on_checks(lines: &[&str]) -> usize {
    lines.iter().filter(|line| line.starts_with("\t@!%cuda_rt_pred")).count()
}

const NEIGHBOURS: &str = "mad.wide.s32 %p, %n, 4, %x;
    ld.global.u32 %v, [%p]; ld.global.u32 %v, [%p+4]; ld.global.u32 %v, [%p+-8];";
const STRIDED: &str = "mad.wide.s32 %p, %i, 4, %x; ld.global.u32 %v, [%p];
    mad.wide.s32 %p, %n, 4, %p; ld.global.u32 %v, [%p];
    mad.wide.s32 %p, %n, 8, %p; ld.global.u32 %v, [%p];
    mad.wide.s32 %p, %n, 4, %p; ld.global.u32 %v, [%p];";
const LOOP: &str = "again: mad.wide.s32 %p, %i, 4, %y; st.global.u32 [%p], %i;
    add.s32 %i, %i, 32; setp.lt.s32 %more, %i, %n; @%more bra again;";
const GATHER: &str = "mad.wide.u32 %p, %n, 4, %x; ld.global.u32 %v, [%p];
    mad.wide.s32 %p, %v, 4, %x; ld.global.u32 %v, [%p]; add.u32 %v, %v, tile; ld.shared.u32 %v, [%v];";

#[test]
fn neighbours_share_one_check() {
    assert_eq!(branches_on_checks(&hot(&guarded(NEIGHBOURS).unwrap())), 1);
}

#[test]
fn of_accesses_a_stride_apart_only_the_outermost_are_tested() {
    let comparisons = |body: &str| {
        hot(&guarded(body).unwrap()).iter().filter(|line| line.contains("setp.")).count()
    };
    assert_eq!(comparisons(STRIDED), 2);
    // The second is then beyond the third.
    assert_eq!(comparisons(&STRIDED.replace("%n, 8", "%n, -8")), 3);
    // A stride of 64 bits may wrap around and come back.
    let wide = STRIDED.replace("mad.wide.s32 %p, %n", "mad.lo.s64 %p, %y");
    assert_eq!(comparisons(&wide), 4);

    let row = "mad.wide.s32 %p, %i, ROW, %x; ld.global.u32 %v, [%p];
        mad.wide.s32 %p, %n, 4, %p; ld.global.u32 %v, [%p];
        mad.wide.s32 %p, %n, 4, %p; ld.global.u32 %v, [%p];";
    let square = ["4", "8", "12"].map(|bytes| row.replace("ROW", bytes)).concat();
    assert!(comparisons(&square) <= 7);
}

#[test]
fn the_verifier_notices_a_strided_access_that_is_not_between_the_tested_ones() {
    let entry = guarded(STRIDED).unwrap();
    let step = hot(&entry).into_iter().find(|it| it.contains("mad.wide") && it.contains(", 8,"));
    let step = step.expect(&entry);
    let passes_as = |times| is_confirmed(&entry.replace(step, &step.replace(", 8,", times)));
    assert_eq!([", 4,", ", 12,", ", -12,", ", 6,"].map(passes_as), [true, false, false, false]);
}

#[test]
fn an_index_that_a_mask_bounds_needs_no_check() {
    let masked = |mask| {
        let body = format!("and.b32 %v, %n, {mask}; add.u32 %v, %v, tile; st.shared.u32 [%v], 1;");
        branches_on_checks(&hot(&guarded(&body).unwrap()))
    };
    assert_eq!([124, 128, 126].map(masked), [0, 1, 1]);
}

#[test]
fn what_only_global_memory_can_do_is_not_let_through_to_shared_memory() {
    let branches = |instruction| {
        let body =
            format!(".shared .align 32 .b8 wide[32]; cvta.shared.u64 %p, wide; {instruction};");
        branches_on_checks(&hot(&guarded(&body).unwrap()))
    };
    assert_eq!(["red.add.f32 [%p], %v", "st.v2.b64 [%p], {%x, %y}"].map(branches), [0, 0]);
    for instruction in [
        "red.add.v2.f32 [%p], {%v, %v}",
        "atom.add.v2.f32 {%i, %n}, [%p], {%v, %v}",
        "st.v4.b64 [%p], {%x, %y, %x, %y}",
    ] {
        assert_eq!(branches(instruction), 1, "{instruction}");
    }
}

#[test]
fn a_matrix_of_bytes_may_have_its_short_lines_packed() {
    let branches = |stride| {
        let body =
            format!("wmma.load.a.sync.aligned.col.m8n32k16.shared.s8 {{%v}}, [tile], {stride};");
        branches_on_checks(&hot(&guarded(&body).unwrap()))
    };
    // One branch is for a warp that is not whole.
    assert_eq!([8, 6, 16].map(branches), [1, 2, 2]);
}

#[test]
fn a_loop_that_steps_evenly_is_checked_before_it_starts() {
    let entry = guarded(LOOP).unwrap();
    let hot = hot(&entry);
    let store = hot.iter().position(|line| line.contains("st.global")).unwrap();
    let header = hot[..store].iter().rposition(|line| line.ends_with(':')).unwrap();
    assert_eq!([&hot[..header], &hot[header..]].map(branches_on_checks), [1, 0]);
}

#[test]
fn an_atomic_keeps_the_operands_that_it_also_writes() {
    for atomic in
        ["atom.global.add.v2.f32 {%i, %n}, [%p], {%i, %n}", "atom.global.exch.b128 %q, [%p], %q"]
    {
        // After a load, an access gets a predicate, and its outputs are cleared before it.
        let body = format!(
            ".reg .b128 %q; ld.global.u32 %v, [%x]; mad.wide.u32 %p, %v, 16, %y; {atomic};"
        );
        let entry = guarded(&body).unwrap();
        let line = entry.lines().find(|line| line.contains(" atom.")).expect(&entry);
        let (outputs, inputs) = line.split_once('[').unwrap();
        let mut outputs = outputs.split([' ', '{', '}', ',']).filter(|it| it.starts_with('%'));
        assert!(
            outputs.all(|it| !inputs.split([' ', '{', '}', ',', ';']).any(|input| input == it)),
            "{line}"
        );
    }
}

#[test]
fn the_carry_has_a_value_before_it_is_read() {
    let entry = guarded("addc.u32 %v, %i, 0; st.global.u32 [%y], %v;").unwrap();
    assert!(entry.find("add.cc").is_some_and(|set| Some(set) < entry.find("addc")), "{entry}");
    assert!(!guarded(LOOP).unwrap().contains("add.cc"));
}

#[test]
fn an_unknown_instruction_is_refused_only_where_it_can_be_reached() {
    let refusal = guarded("multimem.st.global.f32 [%y], %v;").unwrap_err();
    assert!(refusal.text.contains("`multimem.st.global.f32` cannot be guarded"), "{refusal:?}");
    assert!(guarded("ret; multimem.st.global.f32 [%y], %v;").is_ok());
}

#[test]
fn a_sampler_beside_a_texture_is_refused() {
    let refusal = guarded("tex.1d.v4.s32.s32 {%v, %v, %v, %v}, [%x, %y, {%i}];").unwrap_err();
    assert!(refusal.text.contains("this sampler could be any"), "{refusal:?}");
}

#[test]
fn the_verifier_notices_each_check_that_is_taken_out_or_turned_round() {
    for body in [NEIGHBOURS, STRIDED, LOOP, GATHER] {
        let entry = guarded(body).unwrap();
        assert!(is_confirmed(&entry));
        let mut tried = 0;
        for line in hot(&entry).into_iter().filter(|line| line.contains("%cuda_rt_pred")) {
            let passes_as = |changed: &str| is_confirmed(&entry.replacen(line, changed, 1));
            let (opcode, rest) = line.trim().split_once(' ').unwrap();
            let output = rest.split(',').next().unwrap();
            let goes_unnoticed = match opcode.as_bytes() {
                [b's', b'e', b't', b'p', ..] => {
                    [0, 1].iter().all(|truth| passes_as(&format!("mov.pred {output}, {truth};")))
                }
                b"and.pred" => passes_as(&line.replace("and.", "or.")),
                // Accesses under a predicate are safe without the branch that reports them.
                [b'@', b'!', ..] if body == GATHER => continue,
                [b'@', b'!', ..] => passes_as("") || passes_as(&line.replace("@!", "@")),
                [b'@', ..] => passes_as(rest),
                _ => continue,
            };
            assert!(!goes_unnoticed, "{line} in\n{entry}");
            tried += 1;
        }
        assert!(tried >= 3, "{entry}");
    }
}

#[test]
fn the_verifier_notices_an_access_that_is_not_the_one_that_was_checked() {
    let entry = guarded(NEIGHBOURS).unwrap();
    for (old, new) in [
        ("+4]", "+8]"),
        ("+-8]", "+-12]"),
        ("+4]", "+2]"),
        ("ld.global.u32", "ld.global.u64"),
        ("ld.global.u32", "ld.shared.u32"),
        ("setp.lt.u64", "setp.lt.s64"),
        ("setp.lt.u64", "setp.le.u64"),
        ("param_0+8]", "param_1+8]"),
    ] {
        assert!(!is_confirmed(&entry.replace(old, new)), "{old} as {new} in\n{entry}");
    }
    let entry = guarded(LOOP).unwrap();
    let to_the_input = entry.replace("[guarded_param_1", "[guarded_param_0");
    assert!(!is_confirmed(&to_the_input));
}
