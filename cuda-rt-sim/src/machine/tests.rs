//! What only handwritten PTX can show: forms that NVRTC rarely emits, limits and damaged text.

use std::sync::Arc;

use cuda_rt_sys::driver::{CUDA_ERROR_INVALID_PTX, CUDA_ERROR_NOT_SUPPORTED};

use super::{Failure, Launch, Module, Settings};
use crate::memory::{Kind, Memory};

const THREADS: usize = 64;

/// A module whose kernel `k` runs `body`, which turns the thread's index `t` into its result `r`.
fn module(declarations: &str, body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n{declarations}
        .visible .entry k(.param .u64 out) {{
            .reg .b32 t, r, %r<9>; .reg .b64 %rd<4>; .reg .pred %p<3>;
            mov.u32 t, %tid.x;
            {body}
            ld.param.u64 %rd0, [out];
            mad.wide.u32 %rd0, t, 4, %rd0;
            st.global.u32 [%rd0], r;
        }}"
    )
}

fn run(ptx: &str) -> Result<Vec<u32>, Failure> {
    let memory = Arc::new(Memory::new(true));
    let module = Module::load(ptx, &memory, 0, Default::default())?;
    let Some(kernel) = module.kernel("k") else { return Ok(Vec::new()) };
    let out = memory.allocate(Kind::Device, 0, 4 * THREADS).unwrap();
    let launch = Launch {
        grid: [1; 3],
        block: [THREADS as u32, 1, 1],
        dynamic_shared_bytes: 0,
        parameters: &out.to_le_bytes(),
        cluster: None,
        lending: &Default::default(),
        cooperative: false,
        device: 0,
        settings: Settings { strict: true, budget: 5_000, ..Settings::default() },
    };
    kernel.run(&memory, &launch)?;
    let mut bytes = [0; 4 * THREADS];
    memory.read(out, &mut bytes).unwrap();
    Ok(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
}

#[track_caller]
fn assert_computes(declarations: &str, body: &str, expected: impl Fn(u32) -> u32) {
    let expected: Vec<_> = (0..THREADS as u32).map(expected).collect();
    assert_eq!(run(&module(declarations, body)).unwrap(), expected);
}

const SWITCH: &str = "
    and.b32 %r0, t, 1;
    table: .branchtargets even, odd;
    brx.idx %r0, table;
    even: mov.u32 r, (1 << 4) + 2 * 3; bra done;
    odd: mov.u32 r, -0x10 + 010 + WARP_SZ;
    done:";

#[test]
fn a_branch_table_and_constant_expressions() {
    assert_computes("", SWITCH, |t| [22, 24][t as usize % 2]);
}

const SPLIT_SHUFFLE: &str = "
    and.b32 %r0, t, 1; setp.eq.u32 %p0, %r0, 0; add.u32 %r1, t, 100;
    @!%p0 bra other;
    shfl.sync.bfly.b32 r, t, 1, 31, -1; bra met;
    other: shfl.sync.bfly.b32 r|%p1, %r1, 1, 31, -1;
    met:";

#[test]
fn lanes_at_different_shuffles_exchange_values() {
    assert_computes("", SPLIT_SHUFFLE, |t| if t % 2 == 0 { t + 101 } else { t - 1 });
}

const PRODUCER_AND_CONSUMER: &str = "
    .shared .align 4 .b8 mail[128];
    and.b32 %r0, t, 31; mov.u32 %r1, mail; mad.lo.u32 %r1, %r0, 4, %r1;
    setp.lt.u32 %p0, t, 32; mov.u32 r, 0;
    @%p0 bra consume;
    st.shared.u32 [%r1], t; bar.arrive 3, 64; bra delivered;
    consume: bar.sync 3, 64; ld.shared.u32 r, [%r1];
    delivered:";

#[test]
fn a_named_barrier_orders_a_producer_before_its_consumer() {
    assert_computes("", PRODUCER_AND_CONSUMER, |t| if t < 32 { t + 32 } else { 0 });
}

const TABLES: &str = "
    .global .u16 rows[2][3] = {{1}, {2, -1}};
    .global .u8 packed[8] = {0xFF(generic(rows) + 8), 0xFF00(generic(rows) + 8)};
    .const .u64 pointer = generic(rows) + 6;";
const LOOKUP: &str = "
    ld.const.u64 %rd1, [pointer]; ld.u16 %r0, [%rd1]; ld.s16 %r1, [%rd1+2];
    ld.global.u8 %r2, [packed]; mad.lo.s32 r, %r0, %r1, %r2;";

#[test]
fn initialisers_pad_short_rows_and_hold_addresses() {
    assert_computes(TABLES, LOOKUP, |_| 6);
}

const HALVE: &str = "
    .func (.param .b32 result) halve(.param .b32 x) {
        .reg .b32 v; .local .align 4 .b8 depot[4];
        ld.param.u32 v, [x]; st.local.u32 [depot], v; ld.local.u32 v, [depot];
        shr.u32 v, v, 1; st.param.b32 [result], v; ret;
    }";
const CALL: &str = "{
    .param .b32 a; .param .b32 b; st.param.b32 [a], t; mov.u64 %rd1, halve;
    signature: .callprototype (.param .b32 _) _ (.param .b32 _);
    call (b), %rd1, (a), signature; ld.param.b32 r, [b];
}";

#[test]
fn a_call_through_a_pointer_passes_values_both_ways() {
    assert_computes(HALVE, CALL, |t| t / 2);
}

#[test]
fn an_unsupported_instruction_stops_only_its_own_kernel() {
    let other = ".file 1 \"a.cu\"\n.entry other() { .loc 1 7 1\n wgmma.fence.sync.aligned; }";
    assert_computes(other, "mov.u32 r, t;", |t| t);
    let module = Module::load(&module(other, ""), &Arc::default(), 0, Default::default()).unwrap();
    let Failure { code, report } = module.kernel("other").unwrap().check().unwrap_err();
    assert_eq!(code, CUDA_ERROR_NOT_SUPPORTED);
    assert!(report.contains("`wgmma.fence.sync.aligned` at a.cu:7"), "{report}");
}

#[test]
fn text_beyond_a_limit_is_refused_with_the_limit() {
    let nest =
        |open: &str, close: &str| format!("{}1{}", open.repeat(99_999), close.repeat(99_999));
    for (declarations, body, limit) in [
        (String::new(), nest("{", "}"), "128"),
        (String::new(), format!("mov.u32 r, {};", nest("(", ")")), "128"),
        (String::new(), format!("mov.u32 r, {};", nest("-", "")), "128"),
        (format!(".global .u8 a[1] = {};", nest("{", "}")), String::new(), "128"),
        (".global .u8 a[99999][99999];".into(), String::new(), "4294967295"),
        (".global .u8 a[4000000000], b[4000000000];".into(), String::new(), "4294967295"),
        (".global .u8 a[1][9] = {{1}}, b[1][67108860] = {{1}};".into(), String::new(), "67108864"),
    ] {
        let Failure { code, report } = run(&module(&declarations, &body)).unwrap_err();
        assert_eq!(code, CUDA_ERROR_INVALID_PTX);
        assert!(report.contains(&format!("limit of {limit}")), "{report}");
    }
}

const MEMORY_FAMILIES: &str = "
    .shared .align 16 .b8 tile[1024]; .shared .align 8 .b8 gate[8];
    .loc 1 2 3, function_name $L__name+1, inlined_at 1 5 6
    mov.u32 %r3, tile; mad.lo.u32 %r3, t, 16, %r3;
    mbarrier.init.shared.b64 [gate], 64; bar.red.popc.u32 %r4, 0, !%p0;
    cp.async.cg.shared.global [%r3], [rows], 16, 8; cp.async.commit_group; cp.async.wait_group 0;
    mbarrier.arrive.shared.b64 %rd2, [gate];
    spin: mbarrier.test_wait.shared.b64 %p2, [gate], %rd2; @!%p2 bra spin;
    ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r5, %r6}, [%r3];
    atom.global.cas.b32 %r7, [packed+4], 0, t; redux.sync.add.u32 %r7, %r7, -1;
    mov.b64 %rd3, {%r5, %r6}; mov.b64 {%r5, _}, %rd3; /* \u{e9} */ add.f32 %r8, %r5, 1.5e-1;";

#[test]
fn damaged_text_never_panics_or_hangs() {
    let bodies = [SWITCH, SPLIT_SHUFFLE, PRODUCER_AND_CONSUMER, LOOKUP, CALL, MEMORY_FAMILIES];
    let original = module(&[TABLES, HALVE].concat(), &bodies.concat());
    run(&original).unwrap();
    let is_word = |c: char| c.is_alphanumeric() || c == '%' || c == '_';
    let characters: Vec<_> = original.chars().collect();
    let tokens = characters.chunk_by(|&a, &b| is_word(a) == is_word(b) && (is_word(a) || a == b));
    let tokens: Vec<String> = tokens.map(String::from_iter).collect();
    let extremes = ["", "\"", "\\", "\0", "/*", "4294967296", "18446744073709551615", "65535"];

    let mut generator = fastrand::Rng::with_seed(1);
    let mut below = |bound: usize| generator.usize(..bound);
    let mut accepted = 0;
    let mut refused = 0;
    for _ in 0..5_000 {
        let mut damaged: Vec<_> = tokens.iter().map(String::as_str).collect();
        let at = below(tokens.len());
        match below(8) {
            0 => damaged.truncate(at),
            1 | 2 => damaged[at] = extremes[below(extremes.len())],
            3 => damaged.insert(at, &tokens[below(tokens.len())]),
            _ => {
                // A token of the same sort often still parses, and so reaches the machine.
                let sort = |token: &str| {
                    token.chars().next().map(|c| (c.is_numeric(), c == '%', is_word(c)))
                };
                let alike: Vec<_> =
                    tokens.iter().filter(|t| sort(t) == sort(&tokens[at])).collect();
                damaged[at] = alike[below(alike.len())];
            }
        }
        match run(&damaged.concat()) {
            Ok(_) => accepted += 1,
            Err(_) => refused += 1,
        }
    }
    assert!(accepted > 200 && refused > 200, "{accepted} accepted, {refused} refused");
}
