//! Refuses what cannot be a kernel, whatever its C++ says.
//!
//! A type that has a name is left to the `KernelParam` trait, since it may be an alias.

use std::collections::HashSet;

use cuda_rt_compile::source::is_identifier;
use syn::{ReturnType, Safety, Type};

use crate::ast::{Annotated, Body, Function, Parameter, as_slice, bare};
use crate::errors::Errors;
use crate::names;
use crate::string::RustString;

pub(crate) fn check(annotated: &Annotated, errors: &mut Errors) {
    let options = &annotated.options;
    if let (Some(_), Some(source)) = (&options.file, &options.source) {
        errors.at(source.span, "give `file` or `source`, not both; for extra C++, use `helpers`");
    }
    if let Some(option) = options
        .bind_all
        .filter(|_| options.file.is_none() && options.source.is_none() && !annotated.incomplete)
    {
        errors
            .at(option, "`bind_all` has nothing to bind; give `#[kernels]` a `file` or a `source`");
    }
    let mut defined = HashSet::new();
    for define in &options.defines {
        let name = names::plain(&define.name);
        if !is_identifier(&name) {
            errors.on(&define.name, "the name of a C++ macro must be ASCII");
        } else if !defined.insert(name) {
            errors.on(&define.name, format!("`{}` is defined twice; keep one", define.name));
        }
    }
    for option in &options.options {
        if !option.value.starts_with('-') || option.value.contains(char::is_control) {
            let message = "an NVRTC option starts with `-` and holds its own value, as in \
                           `\"--maxrregcount=64\"`";
            errors.at(option.span, message);
        }
    }
    for function in &annotated.functions {
        check_signature(function, errors);
        check_body(annotated, function, errors);
        if let Some(name) = &function.options.name {
            let generics = function.generic_names().into_iter().map(names::plain);
            check_cpp_name(name, &generics.collect::<Vec<_>>(), errors);
        }
    }
    for name in annotated.variables.iter().filter_map(|variable| variable.cpp_name.as_ref()) {
        check_cpp_name(name, &[], errors);
    }
}

fn check_signature(function: &Function, errors: &mut Errors) {
    let signature = &function.signature;
    if let Some(keyword) = &signature.constness {
        errors.on(keyword, "a kernel cannot be `const`; remove it");
    }
    if let Some(keyword) = &signature.asyncness {
        errors.on(keyword, "a kernel cannot be `async`; a launch already returns without waiting");
    }
    if let Some(abi) = &signature.abi {
        errors.on(abi, "the launcher is an ordinary Rust function; remove `extern`");
    }
    if let Some(dots) = &signature.variadic {
        errors.on(dots, "a kernel cannot be variadic; list its parameters");
    }
    if let (Safety::Unsafe(keyword), Some(_)) = (&signature.safety, function.options.trusted) {
        errors.on(keyword, "`unsafe(trusted)` makes the launcher safe; remove one of the two");
    }
    if let (Safety::Unsafe(keyword), Some(_)) = (&signature.safety, function.options.checked) {
        errors.on(keyword, "`checked` makes the launcher safe; remove one of the two");
    }
    if let (Some(trusted), Some(_)) = (function.options.trusted, function.options.checked) {
        errors
            .at(trusted, "a `checked` kernel is safe without your word; remove `unsafe(trusted)`");
    }
    if let ReturnType::Type(_, ty) = &signature.output
        && !matches!(bare(ty), Type::Tuple(unit) if unit.elems.is_empty())
    {
        errors.on(ty, "a kernel returns nothing; write the result to a `&mut [T]` parameter");
    }
    let mut seen = HashSet::new();
    for parameter in &function.parameters {
        if !seen.insert(names::plain(&parameter.name)) {
            errors.on(&parameter.name, "another parameter has this name; rename one");
        }
        if let Some(objection) = type_objection(&parameter.ty) {
            errors.on(&parameter.ty, objection);
        }
        check_in_place(function, parameter, errors);
    }
}

fn check_in_place(function: &Function, input: &Parameter, errors: &mut Errors) {
    let Some(name) = &input.in_place else { return };
    if !matches!(as_slice(&input.ty), Some((None, _))) {
        errors.on(&input.ty, "`#[in_place(..)]` goes on an input; declare it as `&[T]`");
    }
    let output = function.parameters.iter().find(|parameter| parameter.name == *name);
    if !matches!(output.and_then(|output| as_slice(&output.ty)), Some((Some(_), _))) {
        errors.on(name, format!("`{name}` is no output; name a parameter of type `&mut [T]`"));
    }
}

/// Why no type of this shape can be a parameter.
pub(crate) fn type_objection(ty: &Type) -> Option<&'static str> {
    Some(match bare(ty) {
        Type::Ptr(_) => {
            "a raw pointer is a host address; use `DevicePtr<T>` or `DeviceConstPtr<T>`"
        }
        Type::Slice(_) => "a slice is passed by reference; write `&[T]` or `&mut [T]`",
        Type::Tuple(_) => {
            "a tuple has no layout in C++; use separate parameters or a `#[repr(C)]` struct"
        }
        Type::ImplTrait(_) | Type::Infer(_) => {
            "C++ needs a name for this type; add a generic parameter, as in `<T: DeviceCopy>`"
        }
        Type::FnPtr(_) | Type::TraitObject(_) | Type::Never(_) => {
            "this type exists only on the host; a kernel takes numbers, slices, device pointers \
             and `DeviceCopy` types"
        }
        Type::Reference(reference) if matches!(bare(&reference.elem), Type::Array(_)) => {
            "a kernel cannot follow a host reference; take a slice, or the array by value"
        }
        _ => return None,
    })
}

fn check_body(annotated: &Annotated, function: &Function, errors: &mut Errors) {
    let options = &annotated.options;
    let has_source = options.file.is_some() || options.source.is_some();
    match &function.body {
        Body::Absent if !has_source && !annotated.incomplete => {
            let remedy = match annotated.module {
                Some(_) => "give `#[kernels]` a `file` or a `source`",
                None => "name its file with `#[kernel(file = \"...\")]`",
            };
            let message =
                format!("this kernel has no C++; give it a string as its body, or {remedy}");
            errors.on(&function.signature.ident, message);
        }
        Body::Cpp(body) if has_source && annotated.module.is_none() => {
            let message = "a kernel from a `file` has no body; end the function with `;`, or drop \
                           `file` and `#include` it at the top of the body";
            errors.at(body.span, message);
        }
        _ => {}
    }
}

/// Checks a `name` option, which is written into C++ as an expression.
pub(crate) fn check_cpp_name(name: &RustString, generics: &[String], errors: &mut Errors) {
    let mut text = name.value.clone();
    for generic in generics {
        text = text.replace(&format!("{{{generic}}}"), "T");
    }
    let allowed = |c: char| c.is_ascii_alphanumeric() || " _$:<>,*&()[]+-.'".contains(c);
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphabetic() || "_$:".contains(c));
    if let Some((unknown, _)) = text.split_once('{').and_then(|(_, rest)| rest.split_once('}')) {
        errors.at(name.span, format!("`{{{unknown}}}` does not name a generic parameter"));
    } else if !starts_well || !text.chars().all(allowed) {
        errors.at(name.span, "expected a C++ name, such as `scale` or `ns::scan<float, 4>`");
    }
}

/// The checks that apply only once it is known who writes the C++ declaration.
pub(crate) fn check_form(function: &Function, declaration_is_ours: bool, errors: &mut Errors) {
    if declaration_is_ours {
        let parameters = function.parameters.iter().map(|parameter| &parameter.name);
        for name in parameters.chain(function.generic_names()) {
            if let Some(objection) = names::objection(&names::plain(name)) {
                errors.on(name, format!("{objection}; rename the parameter"));
            }
        }
        return;
    }
    if let Some(bound) = function.options.launch_bounds.first() {
        errors.on(bound, "this kernel is declared in C++; write `__launch_bounds__` there");
    }
    for span in function.parameters.iter().filter_map(|parameter| parameter.grid_constant) {
        errors.at(span, "this kernel is declared in C++; write `__grid_constant__` there");
    }
}
