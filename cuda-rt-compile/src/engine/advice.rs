//! Remedies for the compiler's errors of familiar kinds.

use cuda_rt_sys::nvrtc::Install;

use super::Diagnostic;

pub(super) fn advice(error: &Diagnostic, install: Option<&Install>) -> Option<String> {
    const HOST_HEADERS: [&str; 20] = [
        "chrono",
        "ctime",
        "fstream",
        "iomanip",
        "iostream",
        "map",
        "memory",
        "mutex",
        "numeric",
        "omp.h",
        "random",
        "sstream",
        "stdexcept",
        "string",
        "sys/time.h",
        "thread",
        "time.h",
        "unistd.h",
        "unordered_map",
        "vector",
    ];
    const HOST_LIBRARIES: [&str; 6] = ["cublas", "cudnn", "cufft", "nccl", "torch/", "ATen/"];

    let missing = error.message.strip_prefix("cannot open source file \"");
    let missing = missing.and_then(|rest| rest.split('"').next());
    let is_host_header = |name: &str| {
        HOST_HEADERS.contains(&name)
            || HOST_LIBRARIES.iter().any(|library| name.starts_with(library))
    };
    let launches = error.source_text.as_ref().is_some_and(|text| text.contains("<<<"));
    if error.message.contains("JIT mode") || launches || missing.is_some_and(is_host_header) {
        return Some(
            "this source has host code, and only device code can be compiled at run time. Remove \
             the host parts, or put them under `#ifndef __CUDACC_RTC__`; mark a helper of the \
             kernels `__device__`. See docs/porting.md."
                .into(),
        );
    }
    if error.message.starts_with("unrecognized option") {
        return Some(
            "NVRTC takes fewer options than nvcc, one to a string. It always optimises.".into(),
        );
    }
    if let Some(advice) = for_kernel_code(error) {
        return Some(advice.into());
    }
    let install = install?;
    match install.missing_headers() {
        packages @ [_, ..] if missing.is_some() => Some(format!(
            "the NVRTC at {} came without CUDA's headers ({}). Run `cuda-rt install`, or set \
             CUDA_RT_NVRTC to a complete install.",
            install.library().display(),
            packages.join(", ")
        )),
        _ => None,
    }
}

/// For the usual slips in a first kernel.
fn for_kernel_code(error: &Diagnostic) -> Option<&'static str> {
    let message = error.message.as_str();
    let line = error.source_text.as_deref().unwrap_or_default().trim_start();
    let undefined = message.strip_prefix("identifier ").filter(|it| it.ends_with(" is undefined"));
    let lacks = |word| undefined.is_some_and(|name| name.contains(word));
    let mut texts = [&error.message].into_iter().chain(&error.notes);
    Some(if lacks("bfloat16") {
        "add `#include <cuda_bf16.h>` at the top."
    } else if ["\"half\"", "\"half2\"", "__half", "2half"].into_iter().any(lacks) {
        "add `#include <cuda_fp16.h>` at the top."
    } else if message == "expected a \";\"" && line.starts_with("__device__") {
        "if this defines a function in a kernel's body, move it to the `helpers` option."
    } else if message.ends_with("modifiable lvalue") && line.contains('[') {
        "to write through a parameter, declare it as `&mut [T]` or `DevicePtr<T>`."
    } else if texts.any(|text| text.contains("cuda_rt::slice<")) {
        "a slice `x` is not a pointer. It has `x[i]`, `&x[i]`, `x.size()` and, unchecked, \
         `x.data()`."
    } else {
        return None;
    })
}
