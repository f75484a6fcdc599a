//! Host code is set aside, and device code means what it means under nvcc.

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;

use super::{assert_fails, result_of};
use crate::support::stream;

const K: &str = "__global__ void k(float* x) { *x = 1; }";
const MAIN: &str = "#include <vector>\nint main() { std::vector<int> all(3); }";

/// `device_code` in a whole program.
fn program(device_code: &str) -> KernelSource {
    KernelSource::new(format!("{device_code}\n{MAIN}"))
}

#[test]
fn what_no_kernel_needs_is_no_obstacle() -> Result<()> {
    for host in [
        "#include <cublas_v2.h>",
        "#include <cuda_profiler_api.h>",
        "#include <curand_kernel.h>",
        "#include <thrust/device_vector.h>",
        "#include \"absent.h\"",
        "void set_up(int n);",
        "const char* title = \"demo\";",
        "void launch(float* x) { k<<<1, 1>>>(x); cudaDeviceSynchronize(); }",
        "texture<float, 1> samples;",
        "struct S { __extension__ union { int a; float b; }; };",
        "#if !defined(__linux__) && !defined(_WIN32)\n#error Unsupported\n#endif\nvoid f() {}",
        "__global__ void other(std::string text) {}\nvoid f() {}",
        "#define WRAP(t) at::Tensor wrap_##t(at::Tensor x) { const int n = 1; return x; }\nWRAP(a)\nWRAP(b)",
    ] {
        assert_eq!(result_of(KernelSource::new(format!("{K}\n{host}")))?, 1.0, "{host}");
    }
    Ok(())
}

#[test]
fn host_code_in_a_header_is_set_aside_too() -> Result<()> {
    let header =
        "#include <string>\ninline std::string name() { return {}; }\nconstexpr int N = 5;";
    let source = KernelSource::new("#include \"h.h\"\n__global__ void k(float* x) { *x = N; }");
    assert_eq!(result_of(source.header("h.h", header))?, 5.0);
    Ok(())
}

#[test]
fn each_form_sets_host_code_aside() -> Result<()> {
    #[kernel(helpers = "constexpr int two() { return 2; } void report() { std::cout << 1; }")]
    fn body(x: &mut [i32]) {
        "x[0] = two();"
    }
    #[kernel]
    fn whole(x: DevicePtr<i32>) {
        "__global__ void whole(int* x) { *x *= 3; } int main() { whole<<<1, 1>>>(0); }"
    }
    let stream = stream()?;
    let mut x = stream.zeros(1)?;
    // SAFETY: each touches the one element.
    unsafe {
        body(&stream, LaunchConfig::new(1, 1), &mut x)?;
        whole(&stream, LaunchConfig::new(1, 1), &mut x)?;
    }
    assert_eq!(stream.download(&x)?, [6]);
    Ok(())
}

#[test]
fn a_kernel_picks_the_overload_and_the_specialisation_that_it_would_under_nvcc() -> Result<()> {
    for (declarations, expression) in [
        ("constexpr int f(long) { return 1; } constexpr int f(int) { return 7; }", "f(0)"),
        ("char f(long) { return 0; } double f(int) { return 0; }", "sizeof(f(0)) - 1"),
        (
            "template <class> struct S { enum { N = 1 }; }; template <> struct S<int> { enum { N = 7 }; };",
            "S<int>::N",
        ),
        ("struct S { virtual void print() { std::puts(\"\"); } };", "sizeof(S) - 1"),
        ("constexpr int value_a = 7;\n#define VALUE(name) value_##name\n", "VALUE(a)"),
    ] {
        let source = program(&format!(
            "{declarations} __global__ void k(float* x) {{ *x = {expression}; }}"
        ));
        assert_eq!(result_of(source)?, 7.0, "{declarations}");
    }
    Ok(())
}

#[test]
fn a_kernel_that_needs_host_code_is_told_so() {
    let call = "float scale() { return 2; }\n__global__ void k(float* x) { *x = scale(); }";
    assert_fails(program(call), &["`scale`, at source.cu:1, is host code", "`__device__`"]);
    let variable = "\nfloat scale = 2;\n__global__ void k(float* x) { *x = scale; }";
    assert_fails(program(variable), &["`scale`, at source.cu:2, is host code", "source.cu:3"]);
    let texture = "texture<float, 1> t;\n__global__ void k(float* x) { *x = tex1Dfetch(t, 0); }";
    assert!(result_of(program(texture)).is_err());
}

#[test]
fn a_failure_names_the_headers_that_count_as_empty_and_the_folders() {
    let source = program("#include \"sizes.h\"\n__global__ void k(float* x) { *x = SIZE; }");
    let words =
        ["\"SIZE\" is undefined", "count as empty: `sizes.h`", "in `tests`", "`include_dirs`"];
    assert_fails(source.include_dir("tests"), &words);
}

#[test]
fn a_mistake_in_device_code_keeps_its_line() {
    let source = "void f() {\n  g(\"\\\n\");\n}\n__global__ void k(float* x) {\n  *x = typo;\n}";
    assert_fails(program(source), &["source.cu:6", "*x = typo;"]);
    assert_fails(program(&format!("static_assert(sizeof(int) == 8, \"wide\");\n{K}")), &["wide"]);
}

#[test]
fn the_proof_is_never_set_aside() {
    let wrong = "__global__ void k(double* x) {}";
    assert_fails(program(wrong), &["`double *`"]);
    for open in ["__global__ void other() {", "void launch() {", "struct Open {}"] {
        assert_fails(KernelSource::new(format!("void f() {{}}\n{wrong}\n{open}")), &[]);
    }
}

#[test]
fn a_mismatch_explains_typedefs_and_templates() {
    let alias = "typedef double real;\n__global__ void k(real* x) {}";
    assert_fails(KernelSource::new(alias), &["`real *`", "`f64`"]);
    let template = "template <int N, class T> __global__ void k(float* x) {}";
    assert_fails(KernelSource::new(template), &["a template of <int N, class T>"]);
}
