//! A define that is a Rust number arrives with its type and its exact value.

use std::fmt::Display;

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;

use super::{assert_fails, stream, threads};

/// Checks that `V` has the C++ type `cpp`, and these bytes.
#[track_caller]
fn assert_arrives(value: impl Display, cpp: &str, bytes: &[u8]) -> Result<()> {
    let text = format!(
        "template <class A, class B> struct same;
         template <class A> struct same<A, A> {{}};
         __global__ void k(cuda_rt::slice<unsigned char> out) {{
             same<decltype(V), {cpp}>();
             auto value = V;
             memcpy(out.data(), &value, sizeof value);
         }}"
    );
    let kernel = KernelSource::new(text).define("V", value).kernel::<(&mut [u8],)>("k")?;
    let stream = stream();
    let mut out = stream.zeros(bytes.len())?;
    // SAFETY: the slice is as long as the value.
    unsafe { kernel.launch(&stream, threads(1), (&mut out,))? };
    assert_eq!(stream.download(&out)?, bytes, "{cpp}");
    Ok(())
}

macro_rules! assert_all_arrive {
    ($($cpp:literal: $($value:expr),*;)*) => {
        $($(assert_arrives($value, $cpp, &$value.to_le_bytes())?;)*)*
    };
}

#[test]
fn floats_keep_every_bit() -> Result<()> {
    assert_all_arrive! {
        "float": 2.0_f32, -0.0_f32, f32::MIN, f32::from_bits(1), f32::NEG_INFINITY, f32::NAN,
            f32::from_bits(0xffc0_0123);
        "double": 2.0_f64, 0.1_f64, 1e300_f64, f64::from_bits(1), f64::INFINITY, -f64::NAN,
            f64::from_bits(0x7ff8_0000_0000_0123);
    }
    assert_arrives(f16::from_f32(3.0), "float", &3.0_f32.to_le_bytes())
}

#[test]
fn integers_keep_their_width_and_sign() -> Result<()> {
    assert_all_arrive! {
        "signed char": i8::MIN;
        "unsigned short": u16::MAX;
        "int": i32::MIN, -3_i32;
        "unsigned": 5_u32;
        "long long": i64::MIN, 1_i64;
        "unsigned long long": u64::MAX, 1_usize;
        "__int128": i128::MIN;
        "unsigned __int128": u128::MAX;
    }
    Ok(())
}

#[test]
fn a_number_is_seen_through_references_and_a_float_through_any_display() -> Result<()> {
    let sigmas = [2.0_f32];
    assert_arrives(sigmas.first().unwrap(), "float", &2.0_f32.to_le_bytes())?;
    assert_arrives(&2.0_f64 as &dyn Display, "double", &2.0_f64.to_le_bytes())?;
    assert_arrives(Box::new(-0.0_f64), "double", &(-0.0_f64).to_le_bytes())?;
    let borrowed = String::from("2");
    assert_arrives(format_args!("{borrowed}"), "int", &2_i32.to_le_bytes())?;
    assert_arrives(borrowed.as_str(), "int", &2_i32.to_le_bytes())
}

#[test]
fn integers_still_work_in_conditions_names_and_assembly() -> Result<()> {
    let check = |text: &str| {
        let source = KernelSource::new(text).define("SMALL", 2_u8).define("WIDE", 4_usize);
        source.kernel::<()>("k")?.check("sm_80")
    };
    check("#if SMALL * WIDE == 8\n__global__ void k() {}\n#endif")?;
    let paste = "#define JOIN(a, b) a##b\n#define VECTOR(n) JOIN(float, n)\n";
    check(&format!("{paste}__global__ void k() {{ VECTOR(WIDE) wide; VECTOR(SMALL) small; }}"))?;
    let mistake = check(&format!("{paste}__global__ void k() {{ VECTOR(WIDE) wide; typo; }}"));
    assert!(!mistake.clone().unwrap_err().to_string().contains("float4ull"));
    assert_fails(mistake, &["\"typo\" is undefined"]);
    Ok(())
}

#[test]
fn a_kernel_with_new_defines_gets_floats() -> Result<()> {
    #[kernel(defines(SIGMA = 2.5))]
    fn inverse(out: &mut [f32]) {
        "out[0] = 1 / SIGMA;"
    }
    let kernel = inverse_handle().with_defines::<(&mut [f32],)>([("SIGMA", 2.0)])?;
    let stream = stream();
    let mut out = stream.zeros(1)?;
    // SAFETY: the kernel only indexes its slice.
    unsafe { kernel.launch(&stream, threads(1), (&mut out,))? };
    assert_eq!(stream.download(&out)?, [0.5]);
    Ok(())
}

#[test]
fn the_macro_spells_integers_that_have_no_literal() -> Result<()> {
    #[kernel(defines(
        LITERAL = -9223372036854775808_i64,
        LEAST = const { i64::MIN },
        MOST = const { u128::MAX },
    ))]
    fn extremes() {
        r#"
        static_assert(LITERAL < 0 && LITERAL + 1 == -9223372036854775807 && LEAST == LITERAL, "");
        static_assert(LEAST < 0 && MOST > 0 && MOST >> 127 == 1 && MOST + 1 == 0, "");
        "#
    }
    extremes_handle().check("sm_80")
}

#[test]
fn a_define_may_use_the_functions_generics() -> Result<()> {
    #[kernel(defines(BYTES = const { N * size_of::<T>() }))]
    fn sized<T: DeviceCopy, const N: usize>() {
        "static_assert(BYTES == N * sizeof(T));"
    }
    sized_handle::<u16, 3>().check("sm_80")?;
    sized_handle::<f64, 5>().check("sm_80")
}

#[test]
fn only_an_integer_that_is_pasted_loses_its_type() -> Result<()> {
    let text = r#"
        #define GLUE(a, b) a##b
        #define JOIN(a, b) GLUE(a, b)
        #define WIDTH W
        #define FAST_4 1
        #include <algorithm>
        __global__ void k(cuda_rt::slice<unsigned long long> out) {
            out[0] = BIG * 4096;
            out[1] = std::min(9, SMALL);
        #if JOIN(FAST_, WIDTH)
            out[2] = 1;
        #endif
        }"#;
    let source = KernelSource::new(text).define("BIG", 1_usize << 20).define("SMALL", 2_usize);
    let kernel = source.define("W", 4_usize).kernel::<(&mut [u64],)>("k")?;
    let stream = stream();
    let mut out = stream.zeros(3)?;
    // SAFETY: the kernel only indexes its slice.
    unsafe { kernel.launch(&stream, threads(1), (&mut out,))? };
    assert_eq!(stream.download(&out)?, [1 << 32, 2, 1]);
    Ok(())
}

#[test]
fn an_integer_of_a_hidden_type_keeps_its_value() -> Result<()> {
    assert_arrives(&i64::MIN as &dyn Display, "long long", &i64::MIN.to_le_bytes())?;
    assert_arrives(Box::new(u64::MAX), "unsigned long long", &u64::MAX.to_le_bytes())
}
