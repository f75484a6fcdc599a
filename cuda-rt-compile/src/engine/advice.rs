//! Remedies for the compiler's errors of familiar kinds.

use std::collections::HashSet;

use cuda_rt_sys::nvrtc::Install;

use super::invoke::Texts;
use super::search::separate;
use super::{Class, Diagnostic, Program, stand_ins};
use crate::source::host::{Absent, Separation};
use crate::source::outline::Place;
use crate::source::{Directive, TokenKind, directives, plain_name, tokens};

/// The most headers that a message lists.
const MAX_LISTED: usize = 8;

pub(super) fn advice(
    errors: &[&Diagnostic],
    program: &Program,
    install: &Install,
) -> Option<String> {
    let texts = Texts::of(program);
    let separation = separate(program, &texts, false);
    let direct = errors.iter().find_map(|error| for_error(error, program, &separation, install));
    let absent = separation.absent_headers(&stand_ins::has);
    let lacks_a_name =
        |error: &&Diagnostic| !matches!(error.class(), Class::Unresolved(_) | Class::UnknownOption);
    let headers =
        for_absent(&absent, &separation, program).filter(|_| errors.iter().any(lacks_a_name));
    let macro_used = errors.first().and_then(|error| for_macro(error, program));
    let all: Vec<_> = direct.into_iter().chain(macro_used).chain(headers).collect();
    (!all.is_empty()).then(|| all.join("\nhelp: "))
}

fn for_error(
    error: &Diagnostic,
    program: &Program,
    separation: &Separation<'_>,
    install: &Install,
) -> Option<String> {
    let set_aside = |name: &str| {
        let place @ Place { line, .. } = separation.host_declaration(name)?;
        Some(format!(
            "`{name}`, at {}:{line}, is host code and was set aside, but device code needs it. Mark it `__device__`, or \
             pass its value to the kernel.",
            place.path()
        ))
    };
    let line = error.source_text.as_deref().unwrap_or_default().trim_start();
    let has_header = |name: &str| program.headers.iter().any(|(it, _)| it == name);
    match error.class() {
        Class::Undefined(name) if separation.host_declaration(name).is_some() => set_aside(name),
        Class::Unresolved(symbol) => {
            let name = plain_name(symbol);
            set_aside(name.rsplit("::").next().unwrap_or(&name)).or_else(|| Some(for_unresolved(&name)))
        }
        Class::UnknownOption => Some("NVRTC takes fewer options than nvcc, one to a string. It always optimises.".into()),
        Class::MissingHeader(_) if !install.missing_headers().is_empty() => Some(format!(
            "the NVRTC at {} came without CUDA's headers ({}). Run `cuda-rt install`, or set \
             CUDA_RT_NVRTC to a complete install.",
            install.library().display(),
            install.missing_headers().join(", ")
        )),
        _ if ["texture<", "surface<"].iter().any(|it| line.contains(it)) => {
            Some("CUDA 12 removed texture and surface references. Take a `cudaTextureObject_t` as a parameter instead.".into())
        }
        Class::Undefined("i") | Class::NotIndexable if has_header("cuda_rt/elementwise/plan.cuh") => Some(
            "in an elementwise kernel a `&T` or a `&mut T` is one element, and takes no index. For its number, add the \
             parameter `#[index] i: usize`."
                .into(),
        ),
        Class::NotIndexable if line.contains("][") && has_header("cuda_rt/tensor.cuh") => {
            Some("a tensor takes its indices in one pair of parentheses, as in `matrix(row, column)`.".into())
        }
        _ => for_kernel_code(error).map(str::to_owned),
    }
}

/// The compiler quotes a line as it is written, so a mistake in a macro's text is nowhere to be seen.
fn for_macro(error: &Diagnostic, program: &Program) -> Option<String> {
    let line: HashSet<_> = tokens(error.source_text.as_deref()?).map(|token| token.text).collect();
    let may_be_the_cause = |define: &Directive<'_>| {
        let text = &define.tokens[3..];
        match error.class() {
            Class::Undefined(name) => text.iter().any(|token| token.text == name),
            _ => text.iter().any(|token| token.kind != TokenKind::Number),
        }
    };
    let define = directives(&program.source)
        .filter(|it| it.keyword() == "define" && it.tokens.len() > 3)
        .filter(|it| line.contains(it.operand()) && !line.contains("define"))
        .find(may_be_the_cause)?;
    let first_line = program.source[define.span()].lines().next()?;
    Some(format!("the first error's line uses `{first_line}`."))
}

pub(super) fn for_unresolved(name: &str) -> String {
    format!(
        "`{name}` is declared but not defined. If another `.cu` file has it, link that: list it in `file`, or give it to \
         `KernelSource::link`."
    )
}

/// Names the headers that count as empty, in case the errors come of that.
fn for_absent(
    absent: &[Absent<'_>],
    separation: &Separation<'_>,
    program: &Program,
) -> Option<String> {
    if absent.iter().any(|it| it.name.starts_with("thrust/"))
        && separation.words().contains("thrust")
    {
        return Some(
            "NVRTC cannot compile Thrust's algorithms and containers, not even with `thrust::seq`, so their headers \
             count as empty. Write the loop, or use CUB's block and warp algorithms."
                .into(),
        );
    }
    // The user's own come first, and then those that are not of the standard library.
    let mut names: Vec<_> =
        absent.iter().map(|it| (!it.is_quoted, !it.name.contains('.'), it.name)).collect();
    names.sort_unstable();
    names.dedup();
    let mut listed: Vec<_> =
        names.iter().take(MAX_LISTED).map(|(.., name)| format!("`{name}`")).collect();
    if names.len() > MAX_LISTED {
        listed.push(format!("{} more", names.len() - MAX_LISTED));
    }
    let folders: String =
        program.searched.iter().map(|folder| format!(", in `{folder}`")).collect();
    (!names.is_empty()).then(|| {
        format!(
            "these headers are the host's or were not found, and count as empty: {}. Yours are looked for beside the \
             file that includes them{folders}, and nowhere else: if a kernel needs one, add its folder to `include_dirs`.",
            listed.join(", ")
        )
    })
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
        Class::Undefined(name) if line.contains("__global__") && line.contains(name) => {
            "if this file is meant to be included by another that defines it, bind that one, or supply it with `defines`."
        }
        Class::NotAssignable if line.contains('[') => {
            "to write through a parameter, declare it as `&mut [T]` or `DevicePtr<T>`."
        }
        // Its notes name the parameters of whichever template it stands in.
        Class::Undefined(_) => return None,
        _ if texts.any(|text| text.contains("cuda_rt::slice<")) => {
            "a slice `x` is not a pointer. It has `x[i]`, `&x[i]`, `x.size()` and, unchecked, \
             `x.data()`."
        }
        _ => return None,
    })
}
