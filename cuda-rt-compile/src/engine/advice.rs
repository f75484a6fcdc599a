//! Remedies for the compiler's errors of familiar kinds.

use cuda_rt_sys::nvrtc::Install;

use super::{Class, Diagnostic};

pub(super) fn advice(error: &Diagnostic, install: &Install) -> Option<String> {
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

    let missing = match error.class() {
        Class::MissingHeader(name) => Some(name),
        _ => None,
    };
    let is_host_header = |name: &str| {
        HOST_HEADERS.contains(&name)
            || HOST_LIBRARIES.iter().any(|library| name.starts_with(library))
    };
    let launches = error.source_text.as_ref().is_some_and(|text| text.contains("<<<"));
    if error.class() == Class::HostCode || launches || missing.is_some_and(is_host_header) {
        return Some(
            "this source has host code, and only device code can be compiled at run time. Remove \
             the host parts, or put them under `#ifndef __CUDACC_RTC__`; mark a helper of the \
             kernels `__device__`. See docs/porting.md."
                .into(),
        );
    }
    if error.class() == Class::UnknownOption {
        return Some(
            "NVRTC takes fewer options than nvcc, one to a string. It always optimises.".into(),
        );
    }
    if let Some(advice) = for_kernel_code(error) {
        return Some(advice.into());
    }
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
    let line = error.source_text.as_deref().unwrap_or_default().trim_start();
    let is_half = |name: &str| {
        matches!(name, "half" | "half2") || name.contains("__half") || name.contains("2half")
    };
    let mut texts = [&error.message].into_iter().chain(&error.notes);
    Some(match error.class() {
        Class::Undefined(name) if name.contains("bfloat16") => {
            "add `#include <cuda_bf16.h>` at the top."
        }
        Class::Undefined(name) if is_half(name) => "add `#include <cuda_fp16.h>` at the top.",
        Class::MissingSemicolon if line.starts_with("__device__") => {
            "if this defines a function in a kernel's body, move it to the `helpers` option."
        }
        Class::NotAssignable if line.contains('[') => {
            "to write through a parameter, declare it as `&mut [T]` or `DevicePtr<T>`."
        }
        _ if texts.any(|text| text.contains("cuda_rt::slice<")) => {
            "a slice `x` is not a pointer. It has `x[i]`, `&x[i]`, `x.size()` and, unchecked, \
             `x.data()`."
        }
        _ => return None,
    })
}
