//! The standard headers, and NVIDIA's.

use crate::engine::stand_ins;
use crate::{Arch, Program, Target, check, compile};

const SM_80: Target = Target::ptx(Arch::new(8, 0));

#[track_caller]
fn passes(source: &str) {
    assert_eq!(check(&Program::new("k", source), &SM_80).unwrap(), []);
}

#[test]
fn the_constants_are_rusts() {
    use std::f64::consts;

    let mut source = String::new();
    let mut expect = |name: &str, value: String| {
        source += &format!("static_assert({name} == {value}, \"{name}\");\n");
    };
    for (name, min, max) in [
        ("INT8", i8::MIN.into(), i8::MAX.into()),
        ("SCHAR", i8::MIN.into(), i8::MAX.into()),
        ("INT16", i16::MIN.into(), i16::MAX.into()),
        ("SHRT", i16::MIN.into(), i16::MAX.into()),
        ("INT32", i32::MIN.into(), i32::MAX.into()),
        ("INT", i32::MIN.into(), i32::MAX.into()),
        ("INT64", i64::MIN, i64::MAX),
        ("LLONG", i64::MIN, i64::MAX),
    ] {
        let unsigned = if name == "SCHAR" { "CHAR" } else { name };
        expect(&format!("{name}_MIN + 1"), format!("{}LL", min + 1));
        expect(&format!("{name}_MAX"), format!("{max}LL"));
        expect(&format!("U{unsigned}_MAX"), format!("{}ULL", max as u64 * 2 + 1));
    }
    for (name, value) in [("MAX", f32::MAX), ("MIN", f32::MIN_POSITIVE), ("EPSILON", f32::EPSILON)]
    {
        expect(&format!("FLT_{name}"), format!("{:e}", f64::from(value)));
    }
    for (name, value) in [
        ("DBL_MAX", f64::MAX),
        ("DBL_MIN", f64::MIN_POSITIVE),
        ("DBL_EPSILON", f64::EPSILON),
        ("M_E", consts::E),
        ("M_LOG2E", consts::LOG2_E),
        ("M_LOG10E", consts::LOG10_E),
        ("M_LN2", consts::LN_2),
        ("M_LN10", consts::LN_10),
        ("M_PI", consts::PI),
        ("M_PI_2", consts::FRAC_PI_2),
        ("M_PI_4", consts::FRAC_PI_4),
        ("M_1_PI", consts::FRAC_1_PI),
        ("M_2_PI", consts::FRAC_2_PI),
        ("M_2_SQRTPI", consts::FRAC_2_SQRT_PI),
        ("M_SQRT2", consts::SQRT_2),
        ("M_SQRT1_2", consts::FRAC_1_SQRT_2),
    ] {
        expect(name, format!("{value:e}"));
    }
    source += "struct S { char a; uint64_t b; }; static_assert(offsetof(S, b) == 8);\n\
               constexpr float low = -INFINITY; static_assert(low < -FLT_MAX && HUGE_VAL > DBL_MAX);";
    passes(&source);
}

#[test]
fn all_headers_go_together_in_a_kernel_written_for_nvcc() {
    let standard =
        stand_ins::HEADERS.iter().map(|header| header.0).filter(|name| !name.contains('/'));
    let nvidia =
        ["cuda_runtime.h", "cuda_bf16.h", "cuda_fp8.h", "mma.h", "cooperative_groups/reduce.h"];
    let includes: String =
        standard.chain(nvidia).map(|name| format!("#include \"{name}\"\n")).collect();
    passes(&format!(
        "{includes}
        template <class T> __global__ void k(T* x, const __grid_constant__ CUtensorMap map) {{
            static_assert(std::is_same<T, float>::value && CUDA_VERSION >= 12000);
            std::array<std::uint8_t, 2> bytes{{}};
            std::size_t i = std::min<uint>(threadIdx.x, INT_MAX);
            assert(!std::isnan(x[i]));
            x[i] = std::max(std::exp(std::move(x[i])), std::numeric_limits<T>::lowest()) + bytes[0];
            x[0] = std::abs(x[1]) + std::pow(x[2], 2.0f) + NAN * FLT_MAX - INFINITY;
        }}
        template __global__ void k(float*, const __grid_constant__ CUtensorMap);"
    ));
}

#[test]
fn code_written_for_bare_nvrtc_keeps_its_own_definitions() {
    passes("typedef unsigned long uint64_t;\n__global__ void k(uint64_t* x) {}");
    passes("constexpr float M_PI = 3.0f;\nstatic_assert(M_PI == 3.0f);");
    passes("#define FLT_MAX 1e30f\nstatic_assert(FLT_MAX == 1e30f);");
}

#[test]
fn what_minimal_mode_leaves_out_is_still_there() {
    passes("__global__ void k(unsigned long long t, float* x) { *x = tex1Dfetch<float>(t, 0); }");
}

#[test]
fn a_header_of_the_programs_own_replaces_a_stand_in() {
    let mut program =
        Program::new("k", "#include \"math.h\"\n__global__ void k(int* x) { *x = MINE; }");
    program.headers.push(("math.h".into(), "#define MINE 77".into()));
    assert!(compile(&program, &SM_80).unwrap().ptx().contains(", 77;"));
}
