//! The slips of a first kernel, and the remedy that each error gives.

use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::types::KernelParams;

use super::{assert_fails, threads};

/// A test for each row: the kernel's statements, and what its error says.
macro_rules! mistakes {
    ($($name:ident: $body:literal => $($part:literal),+;)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            fn slip(x: &[f32], y: &mut [f32]) { $body }

            assert_fails(slip_handle().check("sm_80"), &[$($part),+]);
        }
    )*};
}

mistakes! {
    a_missing_last_semicolon_quotes_the_statement: "y[0] = x[0]" => "| y[0] = x[0]";
    len_leads_to_size: "y[0] = x.len();" => "`x.size()`";
    arithmetic_on_a_slice_leads_to_an_address: "atomicAdd(y + 1, x[0]);" => "`&x[i]`";
    a_write_to_a_shared_slice_leads_to_mut: "x[0] = y[0];" => "`&mut [T]`";
    half_leads_to_its_header: "y[0] = __float2half(x[0]);" => "<cuda_fp16.h>";
    bfloat_leads_to_its_header: "y[0] = __float2bfloat16(x[0]);" => "<cuda_bf16.h>";
    a_nested_function_leads_to_helpers: "__device__ int f() { return 1; }" => "`helpers`";
}

#[test]
fn a_simulators_report_has_the_rust_name() -> cuda_rt::Result<()> {
    #[kernel]
    fn overrun<T: DeviceCopy>(data: DevicePtr<T>) {
        "data[1000] = 1;"
    }

    let stream = Context::simulated()?.new_stream()?;
    let mut data = stream.zeros::<f32>(1)?;
    // SAFETY: the simulator stops the access.
    unsafe { overrun::<f32>(&stream, threads(1), &mut data)? };
    assert_fails(stream.synchronize(), &["in kernel `overrun<float>` at"]);
    Ok(())
}

/// The first line of each error that a source gets.
fn errors_of<S: KernelParams>(source: &str) -> Vec<String> {
    let kernel = KernelSource::new(source).kernel::<S>("k").unwrap();
    let message = kernel.check("sm_80").unwrap_err().to_string();
    assert!(!message.contains("--> cuda_rt/") && !message.contains("host code"), "{message}");
    message.lines().filter_map(|line| line.strip_prefix("error: ")).map(str::to_owned).collect()
}

#[test]
fn one_mistake_brings_no_false_errors() {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Generated {
        value: f32,
    }
    let uses_prelude = "#include <algorithm>
        __global__ void k(float* x) { uint32_t i = 0; x[i] = FLT_MAX; x[1] = std::max(x[0], 2.0); }";
    let errors = errors_of::<(DevicePtr<f32>,)>(uses_prelude);
    assert!(errors.len() == 1 && errors[0].contains("std::max"), "{errors:?}");

    for gap in ["", "\n"] {
        let typo =
            format!("__global__ void k({gap}flaot* x,{gap} int n) {{ x[0] = n; x[1] = 2; }}");
        assert_eq!(
            errors_of::<(DevicePtr<f32>, i32)>(&typo),
            ["identifier \"flaot\" is undefined"]
        );
    }

    let twice = "__global__ void k(Generated g) { int a; int a; Generated copy = g; }";
    let errors = errors_of::<(Generated,)>(twice);
    assert!(errors.len() == 1 && errors[0].contains("\"a\" has already been"), "{errors:?}");
}

#[test]
fn what_is_left_open_is_an_error_of_the_users_last_line() -> cuda_rt::Result<()> {
    #[rustfmt::skip]
    #[kernel]
    fn unfinished(out: &mut [f32]) { "out[0] = 1" }
    let text = unfinished_handle().check("sm_80").unwrap_err().to_string();
    assert!(text.contains("out[0] = 1") && !text.contains("cuda_rt"), "{text}");

    for last in ["struct Open { int a; }", "template <class T>", "__device__ int open ="] {
        let source = KernelSource::new(format!("__global__ void k() {{}}\n{last}\n"));
        let text = source.kernel::<()>("k")?.check("sm_80").expect_err(last).to_string();
        assert!(text.contains(&format!("2 | {last}")) && !text.contains("cuda_rt"), "{text}");
    }
    Ok(())
}
