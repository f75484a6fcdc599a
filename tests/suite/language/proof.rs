//! What the C++ compiler proves at the first compile. None of this needs a device.

use std::ffi::c_void;

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::types::{Bool, Complex32, KernelParams};
use cuda_rt::vector::{Double4, Float2, Float4};

use super::assert_fails;

const ARCH: &str = "sm_80";

/// Proves a kernel called `k`.
pub(super) fn prove<S: KernelParams>(source: &str) -> Result<()> {
    KernelSource::new(source).kernel::<S>("k")?.check(ARCH)
}

/// Proves a kernel with these parameters, after these definitions.
pub(super) fn takes<S: KernelParams>(definitions: &str, parameters: &str) -> Result<()> {
    prove::<S>(&format!("{definitions}\n__global__ void k({parameters}) {{}}"))
}

#[test]
fn a_mismatch_behind_a_typedef_names_the_parameter_and_both_types() {
    let line = line!() + 2;
    #[kernel]
    fn scale(data: DevicePtr<f32>, factor: f32) {
        "typedef double real; __global__ void scale(float* data, real factor) {}"
    }
    let place = format!("proof.rs:{line}: kernel `scale`, parameter `factor`");
    assert_fails(scale_handle().check(ARCH), &[&place, "`f32`", "`real` (based on Rust's `f64`)"]);

    let stream = super::stream();
    // SAFETY: the kernel does nothing.
    let launched = unsafe { scale(&stream, super::threads(1), DevicePtr::null(), 1.0) };
    assert_fails(launched, &[&place]);
}

#[test]
fn every_wrong_parameter_is_reported() {
    type Ours<'a> = (u32, i32, f32, bool, DevicePtr<f32>, DeviceConstPtr<u8>, &'a [f32], &'a [u8]);
    let theirs = "int, long long, int, char, int*, unsigned char*, const float*, \
                  cuda_rt::slice<unsigned char>";
    assert_fails(
        takes::<Ours>("", theirs),
        &[
            "parameter 1: Rust declares `u32`, but C++ declares `int`",
            "parameter 2: Rust declares `i32`, but C++ declares `long long`",
            "parameter 3: Rust declares `f32`, but C++ declares `int`",
            "parameter 4: Rust declares `bool`, but C++ declares `char`",
            "parameter 5: Rust declares `DevicePtr<f32>`, but C++ declares `int *`",
            "`unsigned char *`; the kernel may write through it",
            "`const float *`; for a C++ pointer declare a `DevicePtr`",
            "`cuda_rt::slice<unsigned char>`; the kernel may write to it",
        ],
    );
}

#[test]
fn types_of_one_size_are_told_apart() {
    type Ours = (f16, DevicePtr<f32>, u64, Float4, DevicePtr<DeviceConstPtr<f32>>, Complex32);
    assert_fails(
        takes::<Ours>(
            "#include <cuda_bf16.h>",
            "__nv_bfloat16, void*, float*, int4, float**, int2",
        ),
        &[
            "`f16`, but C++ declares `__nv_bfloat16`",
            "point to `c_void`",
            "`u64`, but C++ declares `float *`",
            "field `x` of `Float4`: Rust declares `f32`, but C++ declares `int`",
            "`DevicePtr<DeviceConstPtr<f32>>`, but C++ declares `float **`",
            "`Complex32`, but C++ declares `int2`",
        ],
    );
}

#[test]
fn other_spellings_of_the_same_type_pass() -> Result<()> {
    type Ours = (
        u64,
        usize,
        i64,
        i8,
        DevicePtr<f32>,
        DevicePtr<u32>,
        DeviceConstPtr<c_void>,
        DevicePtr<DevicePtr<Bool>>,
        Complex32,
        Float2,
    );
    takes::<Ours>(
        "#include <stdint.h>\n#include <cuComplex.h>",
        "size_t, unsigned long long, ptrdiff_t, char, const float* __restrict__ const, \
         volatile uint32_t*, const void*, const bool* const*, cuComplex, \
         const __grid_constant__ float2 pair",
    )
}

#[test]
fn a_wrong_count_shows_both_lists() {
    assert_fails(
        takes::<(f32,)>("", "float a, int b = 1"),
        &["1 parameter (f32)", "has 2 in C++", "(float, int)", "default value"],
    );
}

#[test]
fn what_is_not_a_defined_kernel_is_refused() {
    assert_fails(prove::<()>("__global__ void other() {}"), &["kernel `k`", "has no `k`"]);
    assert_fails(prove::<()>("#if 0\n__global__ void k() {}\n#endif"), &["has no `k`", "`#if`"]);
    assert_fails(prove::<()>("__global__ void k();"), &["declares it but does not define it"]);
    assert_fails(prove::<()>("__device__ void k() {}"), &["not a `__global__` function"]);
    assert_fails(prove::<()>("__device__ int k() { return 1; }"), &["not a `__global__`"]);
    assert_fails(prove::<()>("__device__ int k;"), &["not a `__global__` function"]);
}

#[test]
fn a_missing_overload_shows_the_signature() {
    let source = "__global__ void k(float*) {} __global__ void k(int*) {}";
    assert_fails(prove::<(DevicePtr<f64>,)>(source), &["no overload", "(DevicePtr<f64>)"]);
}

#[test]
fn an_error_in_the_source_is_not_blamed_on_the_signature() {
    let error = takes::<(f32,)>("", "flaot x").unwrap_err().to_string();
    assert!(error.contains("flaot") && !error.contains("Rust declares"), "{error}");
}

#[test]
fn macros_in_the_source_leave_the_proof_alone() {
    let macros = "#define type 1\n#define value 2\n#define proof 3\n#define slice 4\n\
                  #define Found 5\n#define static_assert(...)\n// a comment \\";
    let macros = format!("{macros}\n");
    takes::<(f32, Point)>(&macros, "float, Point").unwrap();
    assert_fails(takes::<(&[f32], Point)>(&macros, "int, Point"), &["`&[f32]`"]);
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Point {
    x: f32,
    y: f32,
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Path {
    points: DevicePtr<Point>,
    next: DevicePtr<Path>,
}

#[test]
fn swapped_fields_are_named() {
    assert_fails(
        takes::<(Point,)>("struct Point { float y, x; };", "Point"),
        &["field `x` of `Point` is at byte 0 in Rust, but at byte 4", "field `y` of `Point`"],
    );
}

#[test]
fn each_difference_in_layout_is_explained() {
    for (definition, part) in [
        ("{ float x, y, z; }", "`Point` has 8 bytes in Rust, but `P` has 12"),
        ("{ alignas(8) float x; float y; }", "aligned to 4 bytes in Rust, but `P` to 8"),
        ("{ float x, height; }", "has a field `y` in Rust, but `P` has no public one"),
        (
            "{ float x; int y; }",
            "field `y` of `Point`: Rust declares `f32`, but C++ declares `int`",
        ),
    ] {
        assert_fails(takes::<(Point,)>(&format!("struct P {definition};"), "P"), &[part]);
    }
    assert_fails(takes::<(Point,)>("", "double"), &["`Point`, but C++ declares `double`"]);
}

#[test]
fn a_field_that_hides_in_rusts_padding_is_found() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Padded {
        a: f64,
        b: [i16; 2],
    }
    let fields = "double a; short b[2];";
    takes::<(Padded,)>(&format!("struct P {{ {fields} }};"), "P")?;
    takes::<(Padded,)>(&format!("struct P {{ {fields} __device__ P(int, int, int); }};"), "P")?;
    let longer = takes::<(Padded,)>(&format!("struct P {{ {fields} int c; }};"), "P");
    assert_fails(longer, &["`P` has more fields in C++ than the 2 of `Padded`"]);
    Ok(())
}

#[test]
fn overloads_are_told_apart_by_a_struct_or_by_their_last_parameter() -> Result<()> {
    let structs = "struct Point { float x, y; }; __global__ void k(float2*) {}";
    takes::<(DevicePtr<Point>,)>(structs, "const Point*")?;

    type P = DevicePtr<f32>;
    let ours = |last| format!("float*, float*, {}{last}", "const float*, size_t, ".repeat(6));
    let other = format!("__global__ void k({}) {{}}", ours("float"));
    type C = DeviceConstPtr<f32>;
    type U = usize;
    takes::<(P, P, C, U, C, U, C, U, C, U, C, U, C, U, i32)>(&other, &ours("int"))?;
    let neither = takes::<(P, P, C, U, C, U, C, U, C, U, C, U, C, U, u8)>(&other, &ours("int"));
    assert_fails(neither, &["no overload"]);
    Ok(())
}

#[test]
fn our_headers_compile_cleanly_in_every_dialect() -> Result<()> {
    let text = "__global__ void k(cuda_rt::slice<Path> paths, double4*) { paths[0] = paths[1u]; }";
    for option in ["-std=c++11", "-std=c++20", "-default-device", "-G"] {
        let source = KernelSource::new(text).option(option);
        let image = source.kernel::<(&mut [Path], DevicePtr<Double4>)>("k")?.image(ARCH)?;
        assert!(!image.log().contains("cuda_rt/"), "{option}: {}", image.log());
    }
    Ok(())
}

#[test]
fn structs_are_proved_behind_pointers() -> Result<()> {
    let path =
        |fields| format!("struct P {{ {fields}; }}; struct Path {{ P* points; Path* next; }};");
    takes::<(&[Path],)>(&path("float x, y"), "cuda_rt::slice<const Path>")?;
    assert_fails(
        takes::<(DevicePtr<Path>,)>(&path("float y, x"), "Path*"),
        &["parameter 1: field `x` of `Point`"],
    );
    Ok(())
}

#[test]
fn a_struct_that_a_macro_defines_is_proved_too() -> Result<()> {
    let define = |fields| format!("#define PAIR(N) struct N {{ float {fields}; }};\nPAIR(Point)");
    takes::<(Point,)>(&define("x, y"), "Point")?;
    assert_fails(takes::<(Point,)>(&define("y, x"), "Point"), &["field `x` of `Point`"]);
    Ok(())
}

#[test]
fn enums_are_proved_by_width_and_by_the_values_of_shared_names() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(i32)]
    enum Mode {
        Add,
        Scale,
    }
    takes::<(Mode, Mode)>("enum mode { MODE_ADD, Scale };", "mode, int")?;
    assert_fails(
        takes::<(Mode, Mode, Mode)>(
            "enum class A { Scale, Add }; enum B : char {};",
            "A, B, float",
        ),
        &["`Mode::Add` is 0 in Rust, but 1 in C++", "C++ declares `B`", "C++ declares `float`"],
    );
    Ok(())
}
