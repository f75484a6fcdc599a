//! Mismatches that hide behind a macro, in padding or under another spelling.

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::types::{Complex32, KernelParams};

use super::assert_fails;
use super::proof::takes;

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Point {
    x: f32,
    y: f32,
}

/// Three bytes of padding follow `tag`, and four follow `count`.
#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Padded {
    tag: u8,
    size: i32,
    scale: f64,
    count: i32,
}

fn with_option<S: KernelParams>(option: &str, parameters: &str) -> Result<()> {
    let source = KernelSource::new(format!("__global__ void k({parameters}) {{}}"));
    source.option(option).kernel::<S>("k")?.check("sm_80")
}

#[test]
fn a_macro_changes_only_the_side_of_cpp() -> Result<()> {
    const WRONG: &[&str] = &["Rust declares"];
    assert_fails(takes::<(&mut [f64],)>("#define double float", "cuda_rt::slice<double>"), WRONG);
    assert_fails(takes::<(DeviceConstPtr<f32>,)>("#define const", "const float*"), WRONG);
    assert_fails(takes::<(usize,)>("#define size_t int", "size_t"), WRONG);
    assert_fails(takes::<(f16,)>("#define __half short\n#define __CUDA_FP16_H__", "__half"), WRONG);
    let swapped = "struct P { float y, x; };\n#define x y";
    assert_fails(takes::<(Point,)>(swapped, "P"), &["field `x` of `Point` is at byte 0"]);
    let forged = "#define cuda_rt_expected_0 cuda_rt::proof::list<cuda_rt::proof::parameter<1, int>>\n\
                  #define decltype(x) int\n#define static_cast const_cast\n#define static";
    assert_fails(takes::<(f32,)>(forged, "int"), WRONG);
    let rival = "template <class, class, class Facts> __device__ void prove_each(Facts*) {}
                 struct P { float y, x; };";
    assert_fails(takes::<(Point,)>(rival, "P"), &["field `x` of `Point` is at byte 0"]);

    takes::<(&mut [f32],)>("#define double float", "cuda_rt::slice<double>")
}

#[test]
fn so_does_a_define_an_option_or_a_file_that_comes_first() -> Result<()> {
    #[kernel(defines(float = "double"))]
    fn fill(x: &mut [f32]) {
        "x[threadIdx.x] = 1.1;"
    }
    assert_fails(fill_handle().check("sm_80"), &["`&mut [f32]`", "slice<double>"]);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("first.h");
    std::fs::write(&path, "#define short char\n").unwrap();
    let first = format!("--pre-include={}", path.display());
    for option in ["-Dshort=char", "--define-macro=short=char", &first] {
        assert_fails(with_option::<(i16,)>(option, "short"), &["Rust declares `i16`"]);
    }
    with_option::<(i8,)>(&first, "short")?;
    with_option::<(i32,)>("-Dvalue=int", "value")?;

    let shadow = KernelSource::new("__global__ void k(int) {}").header("cuda_rt/proof.cuh", "");
    assert_fails(shadow.kernel::<(f32,)>("k")?.check("sm_80"), &["cuda-rt's own"]);
    Ok(())
}

#[test]
fn no_kind_of_class_hides_a_field_in_padding() {
    let rest = "int size; double scale; int count;";
    for (definition, extra) in [
        (
            format!("struct P {{ unsigned char tag; {rest} int stride; __device__ P() {{}} }};"),
            "stride",
        ),
        (format!("struct P {{ unsigned char tag; {rest} private: int stride; }};"), "stride"),
        (format!("struct P {{ unsigned char tag; protected: short gap; public: {rest} }};"), "gap"),
        (format!("struct B {{ unsigned char tag, gap; }}; struct P : B {{ {rest} }};"), "gap"),
        (format!("struct P {{ union {{ unsigned char tag; int word; }}; {rest} }};"), "word"),
        (format!("struct P {{ unsigned char tag; {rest} int flag : 1; }};"), "flag"),
    ] {
        let parts = ["more fields in C++ than the 4 of `Padded`", &format!("`{extra}` lies in")];
        assert_fails(takes::<(Padded,)>(&definition, "P"), &parts);
    }
}

#[test]
fn padding_is_inspected_wherever_the_struct_is() {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Outer {
        inner: [[Padded; 2]; 1],
        next: DevicePtr<Outer>,
    }
    let source =
        "struct P { unsigned char tag; int size; double scale; int count; private: int x; };
                  struct O { P inner[1][2]; O* next; };";
    let parts = ["`x` lies in"];
    assert_fails(takes::<(DevicePtr<Padded>,)>(source, "const P* __restrict__"), &parts);
    assert_fails(takes::<(&[Outer],)>(source, "cuda_rt::slice<const O>"), &parts);
    assert_fails(takes::<([Padded; 3],)>(source, "cuda_rt::array<P, 3>"), &parts);

    let text = format!("{source} namespace n {{ __constant__ P one; }} __global__ void k() {{}}");
    let kernel = KernelSource::new(text).kernel::<()>("k").unwrap();
    assert_fails(kernel.variable::<Padded>("n::one").read(&super::stream()), &parts);
}

#[test]
fn bases_constructors_and_unions_that_add_no_data_pass() -> Result<()> {
    let rest = "int size; double scale; int count;";
    for definition in [
        format!("struct Empty {{}}; struct P : Empty {{ unsigned char tag; {rest} }};"),
        format!(
            "struct B {{ unsigned char tag; }}; struct P : B {{ {rest} __device__ P() {{}} }};"
        ),
        format!("struct P {{ union {{ unsigned char tag; bool flag; }}; {rest} enum {{ N }}; }};"),
    ] {
        takes::<(Padded,)>(&definition, "P")?;
    }
    Ok(())
}

#[test]
fn both_parts_of_a_complex_number_are_proved() -> Result<()> {
    for fields in [
        "float x; int y;",
        "float y, x;",
        "mutable float x, y;",
        "float a; int b; __device__ float real() const; __device__ int imag() const;",
    ] {
        let refused = takes::<(Complex32,)>(&format!("struct C {{ {fields} }};"), "C");
        assert_fails(refused, &["Rust declares `Complex32`"]);
    }
    takes::<(Complex32,)>("struct C { float x, y; };", "C")
}

#[test]
fn a_mutable_field_cannot_be_lent_for_reading() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Line {
        ends: [Point; 2],
    }
    let source = "struct P { float x; mutable float y; }; struct L { P ends[2]; };";
    let parts = ["field `y` of `P` is `mutable`"];
    assert_fails(takes::<(&[Point],)>(source, "cuda_rt::slice<const P>"), &parts);
    assert_fails(takes::<(DeviceConstPtr<Line>,)>(source, "const L*"), &parts);
    takes::<(Point, &mut [Point], DevicePtr<Line>)>(source, "P, cuda_rt::slice<const P>, L*")
}

#[test]
fn enumerators_are_matched_in_any_spelling() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(i32)]
    enum Op {
        Add,
        FusedAdd,
    }
    for [add, fused] in [
        ["ADD", "FUSED_ADD"],
        ["OP_ADD", "OP_FUSED_ADD"],
        ["kAdd", "kFusedAdd"],
        ["MY_LIB_add", "MY_LIB_fusedadd"],
        ["ADD_OP", "FUSED_ADD_OP"],
    ] {
        for class in ["", "class"] {
            takes::<(Op,)>(&format!("enum {class} E {{ {add}, {fused}, COUNT }};"), "E")?;
            let swapped = format!("namespace n {{ enum {class} E {{ {fused}, {add}, COUNT }}; }}");
            let sentence = format!("`Op::Add` is 0 in Rust, but 1 in C++, as `{add}`");
            assert_fails(takes::<(Op,)>(&swapped, "n::E"), &[&sentence]);
        }
    }
    assert_fails(
        takes::<(Op,)>("enum E { kOpFusedAdd, kOpAdd, kCount, kNone };", "E"),
        &["as `kOpAdd`"],
    );
    let pasted = "#define ONE(name) OP_##name,\nenum E { ONE(FUSED_ADD) ONE(ADD) };";
    assert_fails(takes::<(Op,)>(pasted, "E"), &["as `OP_ADD`"]);
    // `NOT_` is a part of one name, and no prefix of the enum.
    takes::<(Op,)>("enum E { PLUS, FMA, NOT_ADD };", "E")
}

#[test]
fn a_prefix_of_rusts_variants_does_not_count_either() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(i8)]
    enum Axis {
        AxisNone = -1,
        AxisRow,
    }
    takes::<(Axis,)>("enum E : unsigned char { NONE = 255, ROW = 0 };", "E")?;
    assert_fails(takes::<(Axis,)>("enum E : char { NONE, ROW };", "E"), &["`Axis::AxisRow` is 0"]);
    Ok(())
}
