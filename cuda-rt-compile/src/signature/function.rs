//! The C++ name of a kernel, and the `__global__` function around a body of statements.

use std::fmt::Write;

use super::definitions::{Definitions, head};
use super::elementwise;
use crate::description::{Form, Kernel, Parameter, TemplateValue, Text, Type};
use crate::source::{GENERATED_MARK, identifier, is_word, line_directive};

/// Starts the C++ name of a kernel in the body form, and keeps `exp` and `max` clear of CUDA's own.
const GENERATED_PREFIX: &str = "kernel_";

/// The name of a kernel in the body form.
fn generated_name(kernel: &Kernel<'_>) -> String {
    format!("{GENERATED_PREFIX}{}", identifier(kernel.name))
}

/// What C++ calls this kernel, or this instance of it.
pub(super) fn cpp_name(kernel: &Kernel<'_>, definitions: &mut Definitions<'_>) -> String {
    let pattern = match kernel.form {
        Form::Body(_) => generated_name(kernel),
        Form::Declared { cpp_name } => cpp_name.unwrap_or(kernel.name).to_owned(),
    };
    let arguments = kernel.template_arguments;
    let mut name = String::new();
    let mut rest = pattern.as_str();
    while let Some((before, after)) = rest.split_once('{') {
        let Some((argument, after)) = arguments.iter().find_map(|argument| {
            Some((argument, after.strip_prefix(argument.name)?.strip_prefix('}')?))
        }) else {
            break;
        };
        name += before;
        if !name.contains('<') || name.ends_with(is_word) || after.starts_with(is_word) {
            name += &argument.value.to_string();
        } else {
            name += &definitions.spell_argument(argument.value);
        }
        rest = after;
    }
    name += rest;
    if !arguments.is_empty() && !pattern.contains(['{', '<']) {
        let spelled = arguments.iter().map(|argument| definitions.spell_argument(argument.value));
        let _ = write!(name, "<{}>", spelled.collect::<Vec<_>>().join(", "));
    }
    name
}

/// Whether the slices of checked kernels in the body form skip their own checks.
///
/// That puts a test into every `operator[]` of the program, which others should not pay for.
pub(super) fn leaves_slices_to_guards(kernels: &[&Kernel<'_>]) -> bool {
    let is_slice = |parameter: &Parameter<&str>| matches!(parameter.ty, Type::Slice { .. });
    let with_slices = || kernels.iter().filter(|kernel| kernel.parameters.iter().any(is_slice));
    with_slices().all(|kernel| kernel.options.checked)
        && with_slices().any(|kernel| matches!(kernel.form, Form::Body(_)))
}

/// The `__global__` function for a kernel in the body form.
pub(super) fn definition(
    kernel: &Kernel<'_>,
    body: Text<&str>,
    leaves_slices_to_guards: bool,
    definitions: &mut Definitions<'_>,
) -> String {
    let arguments = kernel.template_arguments;
    let first_type = arguments.iter().find(|it| matches!(it.value, TemplateValue::Type(_)));
    let dependent = |ty: String| match first_type {
        Some(argument) => format!("cuda_rt_dependent<{ty}, {}>", identifier(argument.name)),
        None => ty,
    };
    let parameters = kernel.parameters.iter().map(|parameter| {
        let ty = dependent(match parameter.ty {
            Type::Array { element, len } => {
                format!("cuda_rt_array<{}, {len}>", definitions.spell(*element))
            }
            ty => definitions.spell(ty),
        });
        // The copy engine cannot read a tensor map from a thread's own copy of it.
        let is_map = parameter.ty.is_tensor_map();
        let qualifiers =
            if parameter.grid_constant || is_map { " const __grid_constant__" } else { "" };
        let name = if parameter.name == "_" { String::new() } else { identifier(parameter.name) };
        format!("{ty}{qualifiers} {name}")
    });
    let parameters = parameters.collect::<Vec<_>>().join(", ");
    let block_threads =
        kernel.options.block.map(|block| block.map(u64::from).iter().product::<u64>());
    let bounds = match (kernel.options.launch_bounds, block_threads) {
        (Some(bounds), _) => {
            let blocks = bounds.min_blocks.map(|blocks| format!(", {blocks}")).unwrap_or_default();
            format!("__launch_bounds__({}{blocks}) ", bounds.max_threads)
        }
        (None, Some(threads)) => format!("__launch_bounds__({threads}) "),
        (None, None) => String::new(),
    };
    let head = if arguments.is_empty() { "extern \"C\" ".to_owned() } else { head(arguments) };
    let is_left = |it: &&Parameter<&str>| {
        let can_change = !it.grid_constant && it.name != "_";
        leaves_slices_to_guards && can_change && matches!(it.ty, Type::Slice { .. })
    };
    let left = kernel.parameters.iter().filter(is_left);
    let start: String =
        left.map(|it| format!("cuda_rt_leave_to_guards({}); ", identifier(it.name))).collect();
    let (before, after) = match kernel.options.roles {
        [] => Default::default(),
        _ => elementwise::around_body(kernel, |ty| dependent(definitions.spell(ty))),
    };
    format!(
        "{}{head}__global__ void {bounds}{}({parameters}) {{ {start}{before}{GENERATED_MARK}\n{}{}\n{}{after}}} {GENERATED_MARK}\n",
        line_directive(kernel.line, kernel.file),
        generated_name(kernel),
        line_directive(body.line, body.file),
        body.text,
        line_directive(body.last_line(), body.file),
    )
}
