//! What real kernels include.

use std::process::Command;

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;

use super::{assert_fails, result_of};
use crate::support::stream;

fn source(top: &str, body: &str) -> KernelSource {
    KernelSource::new(format!("{top}\n__global__ void k(float* x) {{ {body} }}"))
}

/// Each value in `standard_headers.cu`, and the size of its type.
#[rustfmt::skip]
const AS_UNDER_NVCC: [f64; 34] = [
    8., 8., 4., 8., 27., 8., 8., 4., 4., 4., 3., 8., 2., 4., 2.5, 8., 3., 4.,
    2., 4., 2., 4., 3., 4., 0., 1., 7., 4., 15., 4., 1., 1., 2., 4.,
];

#[test]
fn the_standard_headers_give_the_values_and_types_that_they_do_under_nvcc() -> Result<()> {
    #[kernel(file = "tests/kernels/standard_headers.cu")]
    fn results(out: DevicePtr<f64>, two: f32, three: i32);

    let stream = stream()?;
    let mut out = stream.zeros(AS_UNDER_NVCC.len())?;
    // SAFETY: it writes that many.
    unsafe { results(&stream, LaunchConfig::new(1, 1), &mut out, 2.0, 3)? };
    let rounded: Vec<_> =
        stream.download(&out)?.iter().map(|it| (it * 1e4).round() / 1e4).collect();
    assert_eq!(rounded, AS_UNDER_NVCC);
    Ok(())
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn those_are_the_values_and_types_under_nvcc() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("program.cu");
    let program = folder.path().join("program");
    std::fs::write(&source, include_str!("../../kernels/standard_headers.cu")).unwrap();
    let mut nvcc = Command::new("nvcc");
    // Without this option, nvcc keeps the mixed `std::sqrt` and `fmax` for the host.
    nvcc.args(["--expt-relaxed-constexpr", "-arch=native", "-o"]).args([&program, &source]);
    assert!(nvcc.status().unwrap().success());
    let printed = String::from_utf8(Command::new(program).output().unwrap().stdout).unwrap();
    let numbers: Vec<f64> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(numbers, AS_UNDER_NVCC);
}

#[test]
fn a_program_may_declare_what_the_prelude_has() -> Result<()> {
    assert_eq!(result_of(source("typedef unsigned long uint64_t;", "*x = isinf(INFINITY);"))?, 1.0);
    assert_eq!(result_of(source("constexpr float M_PI = 5.5f;", "*x = uint(M_PI);"))?, 5.0);
    Ok(())
}

#[test]
fn the_types_of_posix_need_no_include_and_may_be_the_programs_own() -> Result<()> {
    assert_eq!(
        result_of(source("", "*x = sizeof(ssize_t) + sizeof(u_int16_t) + u_char(-1);"))?,
        265.0
    );
    assert_eq!(result_of(source("typedef int ssize_t;", "*x = sizeof(ssize_t);"))?, 4.0);
    Ok(())
}

#[test]
fn rand_max_is_the_hosts() -> Result<()> {
    let expected = if cfg!(windows) { 15.0 } else { 31.0 };
    assert_eq!(result_of(source("#include <cstdlib>", "*x = __popc(RAND_MAX);"))?, expected);
    Ok(())
}

#[test]
fn register_variables_compile_with_and_without_host_code() -> Result<()> {
    for top in ["", "int main() {}"] {
        assert_eq!(result_of(source(top, "register float y = *x; *x = y + 1;"))?, 3.0);
    }
    Ok(())
}

#[test]
fn type_traits_work_under_an_old_standard() -> Result<()> {
    let traits = source("#include <type_traits>", "*x = std::is_same<int, int>::value;");
    assert_eq!(result_of(traits.option("-std=c++11"))?, 1.0);
    Ok(())
}

#[test]
fn cmath_and_complex_go_together() -> Result<()> {
    let modulus = source(
        "#include <cmath>\n#include <complex>",
        "*x = std::abs(std::complex<float>(*x, 1.5f));",
    );
    assert!((result_of(modulus)? - 2.5).abs() < 1e-5);
    Ok(())
}

#[test]
fn cubs_one_header_gives_its_block_and_warp_parts() -> Result<()> {
    let body = "__shared__ cub::BlockReduce<float, 1>::TempStorage scratch; float mine[] = {*x, 3};
                *x = cub::BlockReduce<float, 1>(scratch).Sum(mine);";
    assert_eq!(result_of(source("#include <cub/cub.cuh>", body))?, 5.0);
    Ok(())
}

#[test]
fn curands_generators_work() -> Result<()> {
    // The first of the vectors that Philox's authors publish for a key and a counter of zero.
    let body = "curandStatePhilox4_32_10_t state; curand_init(0, 0, 0, &state); *x = curand(&state) == 0x6627e8d5;";
    assert_eq!(result_of(source("#include <curand_kernel.h>", body))?, 1.0);
    Ok(())
}

#[test]
fn cute_works_with_fetched_headers() -> Result<()> {
    let body = "auto layout = cute::make_layout(cute::make_shape(cute::_4{}, int(*x))); *x = layout(3, 1);";
    assert_eq!(result_of(source("#include <cute/tensor.hpp>", body))?, 7.0);
    Ok(())
}

#[test]
fn thrusts_algorithms_are_refused_with_a_remedy() {
    let top = "#include <thrust/count.h>\n#include <thrust/execution_policy.h>";
    let count = source(top, "*x = thrust::count(thrust::seq, x, x + 1, 1);");
    assert_fails(count, &["cannot compile Thrust's algorithms", "CUB"]);
}
