//! The macros accept every place, name and spelling, and warn of nothing.

#![deny(warnings)]

use cuda_rt::prelude::*;
use cuda_rt::{KernelHandle, Result};

fn one_thread() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

/// What `launch` leaves in a buffer of one number.
fn result_of(launch: impl FnOnce(&Stream, &mut DeviceBuffer<i64>) -> Result<()>) -> Result<i64> {
    let stream = Context::auto()?.new_stream()?;
    let mut out = stream.zeros(1)?;
    launch(&stream, &mut out)?;
    Ok(stream.download(&out)?[0])
}

#[track_caller]
fn assert_fails_at(kernel: KernelHandle, line: u32) {
    let message = kernel.check("sm_80").unwrap_err().to_string();
    assert!(message.contains(&format!("macros.rs:{line}")), "line {line} in: {message}");
}

#[test]
fn names_do_not_collide_with_those_of_the_expansion() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn r#match(
        stream: i64,
        config: i64,
        match_handle: i64,
        r#type: i64,
        N: i64,
        _: u8,
        out: &mut [i64],
    ) {
        "out[0] = (((stream * 10 + config) * 10 + match_handle) * 10 + type) * 10 + N;"
    }
    assert_eq!(result_of(|s, out| r#match(s, one_thread(), 1, 2, 3, 4, 5, 0, out))?, 12345);
    Ok(())
}

#[test]
fn parameters_may_have_names_that_clippy_dislikes() -> Result<()> {
    #[kernel]
    fn disliked(foo: i32, _foo: i32, _1: i32) {
        "printf(\"%d\", foo + _foo + _1);"
    }
    disliked_handle().check("sm_80")
}

#[test]
fn a_kernel_may_have_a_name_that_cpp_cannot_use() -> Result<()> {
    #[kernels]
    mod names {
        #[kernel(unsafe(trusted))]
        pub fn exp(out: &mut [i64]) {
            "out[0] += exp(0.0);"
        }
        #[kernel(unsafe(trusted))]
        pub fn double(out: &mut [i64]) {
            "out[0] *= 2;"
        }
        #[kernel(unsafe(trusted))]
        pub fn größe(out: &mut [i64]) {
            "out[0] += 10;"
        }
    }
    let result = result_of(|stream, out| {
        names::exp(stream, one_thread(), out)?;
        names::double(stream, one_thread(), out)?;
        names::größe(stream, one_thread(), out)
    });
    assert_eq!(result?, 12);
    Ok(())
}

/// No prelude, and the names that an expansion might rely on mean something else.
#[no_implicit_prelude]
#[forbid(unsafe_code)]
#[expect(dead_code, non_camel_case_types)]
mod bare {
    use ::cuda_rt as gpu;

    struct Option;
    struct Result;
    struct u32;
    struct i128;
    mod core {}
    mod cuda_rt {}

    #[derive(::core::clone::Clone, ::core::marker::Copy, gpu::DeviceCopy)]
    #[device_copy(crate = gpu)]
    #[repr(C)]
    pub struct Pair(pub i64, #[device_copy(name = "second")] pub i64);

    #[gpu::kernel(crate = gpu, unsafe(trusted), block = 1, launch_bounds(32))]
    pub fn sum(pair: Pair, out: &mut [i64]) {
        "out[0] = pair._0 * 10 + pair.second;"
    }
}

#[test]
fn the_expansion_needs_nothing_in_scope() -> Result<()> {
    assert_eq!(result_of(|s, out| bare::sum(s, one_thread(), bare::Pair(4, 2), out))?, 42);
    Ok(())
}

#[test]
fn macro_rules_can_supply_every_part() -> Result<()> {
    macro_rules! fragments {
        ($vis:vis $name:ident, $out:ty, $block:expr, $value:literal, $body:expr) => {
            #[kernel(unsafe(trusted), block = $block, defines(VALUE = $value))]
            $vis fn $name(out: $out) {
                $body
            }
        };
    }
    macro_rules! pasted {
        ($name:ident $operator:tt) => {
            #[kernel(unsafe(trusted))]
            fn $name(by: i64, out: &mut [i64]) {
                concat!("out[0] ", stringify!($operator), " by + ", 1, ";")
            }
        };
    }
    macro_rules! whole_body {
        ($body:block) => {
            #[kernel(unsafe(trusted))]
            fn negate(out: &mut [i64]) $body
        };
    }
    fragments!(pub(crate) set, &mut [i64], (2 - 1, 1), -7, "out[0] = VALUE;");
    pasted!(multiply *=);
    whole_body!({ "out[0] = -out[0];" });
    let result = result_of(|stream, out| {
        set(stream, one_thread(), out)?;
        multiply(stream, one_thread(), 2, out)?;
        negate(stream, one_thread(), out)
    });
    assert_eq!(result?, 21);
    Ok(())
}

#[test]
fn a_hundred_parameters_arrive_in_order() -> Result<()> {
    macro_rules! hash_of {
        ($($name:ident)*) => {{
            #[kernel(unsafe(trusted))]
            fn hash($($name: u8,)* out: &mut [i64]) {
                concat!($("out[0] = (out[0] * 31 + ", stringify!($name), ") % 1000003;"),*)
            }
            let mut values = 1..;
            $(let $name: u8 = values.next().unwrap();)*
            result_of(|stream, out| hash(stream, one_thread(), $($name,)* out))
        }};
    }
    let hash = hash_of!(
        a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 b0 b1 b2 b3 b4 b5 b6 b7 b8 b9 c0 c1 c2 c3 c4 c5 c6 c7 c8 c9
        d0 d1 d2 d3 d4 d5 d6 d7 d8 d9 e0 e1 e2 e3 e4 e5 e6 e7 e8 e9 f0 f1 f2 f3 f4 f5 f6 f7 f8 f9
        g0 g1 g2 g3 g4 g5 g6 g7 g8 g9 h0 h1 h2 h3 h4 h5 h6 h7 h8 h9 i0 i1 i2 i3 i4 i5 i6 i7 i8 i9
        j0 j1 j2 j3 j4 j5 j6 j7 j8 j9
    );
    assert_eq!(hash?, (1..=100).fold(0, |hash, value| (hash * 31 + value) % 1_000_003));
    Ok(())
}

#[test]
fn types_count_and_not_their_spelling() -> Result<()> {
    type Count = core::ffi::c_uint;
    type Output = DevicePtr<i64>;
    type Input<'a> = &'a [i64];

    #[kernel]
    fn aliases(n: Count, out: Output, more: i32) {
        "__global__ void aliases(uint32_t n, long long* out, int more = 3) { *out = n + more; }"
    }
    #[kernel(unsafe(trusted))]
    fn lifetimes<'a, 'b: 'a, T>(input: Input<'a>, out: &'b mut [T])
    where
        T: DeviceCopy + 'a,
    {
        "out[0] += input[0];"
    }
    let result = result_of(|stream, out| {
        // SAFETY: one thread writes the one element.
        unsafe { aliases(stream, one_thread(), 4, &mut *out, 3)? };
        lifetimes::<i64>(stream, one_thread(), &stream.upload(&[10])?, out)
    });
    assert_eq!(result?, 17);
    Ok(())
}

#[test]
fn defines_keep_the_type_and_value_of_their_literal() -> Result<()> {
    const TILE: usize = 16;
    #[kernel(defines(
        AREA = const { TILE * TILE }, MOST = const { u64::MAX }, LEAST = const { -20 }, ZERO = const { false },
        FLAG, NO = false, BIG = 1_000u64, MASK = 0xffff_ffff, BITS = 0b101, HALF = 0.5f32,
        WHOLE = 2f32, BELOW = -3, T = "unsigned short", TEXT = "\"a, b\"",
        CRATE = concat!("\"", env!("CARGO_PKG_NAME"), "\""),
    ))]
    fn defined() {
        r#"
        static_assert(AREA == 256 && MOST == ~0ull && LEAST == -20 && ZERO == 0);
        static_assert(FLAG == 1 && !NO && BIG == 1000 && sizeof(BIG) == 8 && BITS == 5);
        static_assert(MASK + 1 == 0 && HALF == 0.5 && sizeof(HALF) == 4 && WHOLE / 4 == 0.5);
        static_assert(1-BELOW == 4 && sizeof(T) == 2 && sizeof(TEXT) == 5 && CRATE[0] == 'c');
        "#
    }
    defined_handle().check("sm_80")
}

#[test]
fn a_body_gets_includes_and_helpers() -> Result<()> {
    #[kernel(
        unsafe(trusted),
        include_dirs("tests/suite/files/my headers"),
        helpers = r#"
        #include <twice.cuh>
        __device__ int four_times(int x) { return twice(twice(x)); }
        "#
    )]
    fn helped(out: &mut [i64]) {
        r#"
        // A comment that says __global__ does not make this the source form.
        #include "tests/suite/files/my headers/twice.cuh"
        #ifndef ABSENT
        #include "tests/suite/files/résumé.cuh"
        #endif
        out[0] = four_times(twice(FIVE));
        // Nor does this one swallow the closing brace: \"#
    }
    assert_eq!(result_of(|stream, out| helped(stream, one_thread(), out))?, 40);
    Ok(())
}

#[test]
fn a_module_keeps_its_other_items_and_obeys_cfg() -> Result<()> {
    #[kernels(source = r#"
        __constant__ long long base;
        extern "C" __global__ void from_source(long long* out) { *out = base; }
    "#)]
    mod library {
        //! Inner docs.
        use cuda_rt::prelude::*;

        pub const THREADS: usize = 3;
        pub static base: i64;

        pub fn from_source(out: DevicePtr<i64>);

        #[cfg(any())]
        pub fn absent(out: NoSuchType);

        #[kernel(unsafe(trusted), block = THREADS, shared_bytes = N * size_of::<T>())]
        pub fn sized<T: DeviceCopy, const N: usize>(out: &mut [i64]) {
            r#"
            unsigned bytes;
            asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
            if (threadIdx.x == 0) out[0] = bytes * 10 + blockDim.x;
            "#
        }
    }
    library::from_source_handle().check("sm_80")?;
    let _: &cuda_rt::DeviceVariable<i64> = &library::base;
    let config = LaunchConfig::new(1, library::THREADS).shared_bytes(32);
    assert_eq!(result_of(|stream, out| library::sized::<f64, 4>(stream, config, out))?, 323);
    let narrow = result_of(|stream, out| library::sized::<f64, 4>(stream, one_thread(), out));
    crate::support::assert_refused(narrow, &["it needs a block of (3, 1, 1)"]);
    Ok(())
}

#[test]
fn errors_name_the_line_in_a_raw_string() {
    #[kernel]
    fn raw() {
        r#"
        #include <stdint.h>

        const char* text = "a\nb";
        undefined_name;
        "#
    }
    assert_fails_at(raw_handle(), line!() - 3);
}

#[test]
fn errors_name_the_line_in_a_string_with_escapes() {
    #[kernel]
    fn line_feeds() {
        "int a;\n#if 0\n\n#endif\n/* \u{e9}\x41\n */ int b;
        undefined_name;\n\n"
    }
    assert_fails_at(line_feeds_handle(), line!() - 2);

    #[kernel]
    fn continued() {
        "\
        int a; \
        int b;\n\
        undefined_name;\n\
        "
    }
    assert_fails_at(continued_handle(), line!() - 3);

    #[kernel]
    fn joined() {
        concat!(
            "int a;\n",
            // Only Rust sees this line.
            "undefined_name;\n",
        )
    }
    assert_fails_at(joined_handle(), line!() - 3);
}

#[test]
fn files_as_people_save_them_give_the_same_kernel() -> Result<()> {
    macro_rules! saved_as {
        ($($file:literal),*) => {$({
            #[kernel(file = concat!("tests/suite/files/", $file))]
            fn line_and_length(out: DevicePtr<i64>);

            // SAFETY: one thread writes the one element.
            let result = result_of(|s, out| unsafe { line_and_length(s, one_thread(), out) });
            // The statement is on line 6, and "é" takes three bytes with its NUL.
            assert_eq!(result?, 63, $file);
        })*};
    }
    saved_as!("bom-crlf.cu", "latin1-cr.cu", "utf16.cu");
    Ok(())
}

#[test]
fn an_error_in_a_header_names_the_header() {
    #[kernel(defines(BREAK_TWICE))]
    fn broken() {
        "#include \"tests/suite/files/résumé.cuh\"\n"
    }
    let message = broken_handle().check("sm_80").unwrap_err().to_string();
    assert!(message.contains("tests/suite/files/my headers/twice.cuh:7"), "{message}");
}

#[test]
fn an_include_cycle_without_guards_is_an_error() {
    #[kernel]
    fn endless() {
        "#include \"tests/suite/files/endless.cuh\"\n"
    }
    let message = endless_handle().check("sm_80").unwrap_err().to_string();
    assert!(message.contains("endless.cuh:1") && message.contains("includes itself"), "{message}");
}
