//! The elementwise form: what each parameter is to it, and the kernel that it stands for.
//!
//! That kernel is a checked one in the body form, so the later stages treat it as any other. Only its
//! launcher differs.

use cuda_rt_compile::elementwise::{PLAN, SCRATCH, THREADS, plan_words};
use proc_macro2::Span;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Attribute, Expr, Ident, Lit, Safety, Token, Type, parse_quote, parse_quote_spanned};

use crate::ast::{Body, Function, Parameter, bare};
use crate::errors::Errors;
use crate::string::{RustString, ungrouped};

/// What a parameter is to its kernel. Only an elementwise one has any but values.
#[derive(Default)]
pub(crate) enum Role {
    #[default]
    Value,
    Input,
    Output,
    Reduced(Reduction),
    /// The element's place: one number in row-major order, or else so many coordinates.
    Index(Option<usize>),
    Plan,
    Scratch,
}

pub(crate) enum Reduction {
    Sum,
    Min,
    Max,
    Expression { combine: Box<RustString>, identity: Box<RustString> },
}

impl Parse for Reduction {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        if input.peek(Ident) && !input.peek2(Token![!]) {
            return match input.parse::<Ident>()?.to_string().as_str() {
                "sum" => Ok(Self::Sum),
                "min" => Ok(Self::Min),
                "max" => Ok(Self::Max),
                _ => Err(input.error("unknown reduction")),
            };
        }
        let combine = input.parse()?;
        input.parse::<Token![,]>()?;
        if input.parse::<Ident>()? != "identity" {
            return Err(input.error("no identity"));
        }
        input.parse::<Token![=]>()?;
        let identity = input.parse()?;
        input.parse::<Option<Token![,]>>()?;
        Ok(Self::Expression { combine, identity })
    }
}

impl Role {
    /// Whether `attribute` is `#[reduce(..)]` or `#[index]`.
    pub(crate) fn is_mark(attribute: &Attribute) -> bool {
        attribute.path().is_ident("reduce") || attribute.path().is_ident("index")
    }

    /// Whether the caller passes something for it.
    pub(crate) fn is_given(&self) -> bool {
        !matches!(self, Self::Index(_) | Self::Plan | Self::Scratch)
    }

    pub(crate) fn is_element(&self) -> bool {
        matches!(self, Self::Input | Self::Output | Self::Reduced(_))
    }

    /// How many sets of strides it has in the plan.
    pub(crate) fn columns(&self) -> usize {
        match self {
            Self::Index(coordinates) => coordinates.unwrap_or(1),
            other => other.is_element().into(),
        }
    }

    /// The C++ that it holds.
    pub(crate) fn strings(&self) -> Vec<&RustString> {
        match self {
            Self::Reduced(Reduction::Expression { combine, identity }) => vec![combine, identity],
            _ => Vec::new(),
        }
    }
}

/// Makes `function` the kernel that it stands for, if it is elementwise.
pub(crate) fn lower(function: &mut Function, errors: &mut Errors) {
    let Some(option) = function.options.elementwise else {
        for mark in function.parameters.iter().flat_map(|parameter| &parameter.marks) {
            errors.on(mark, "this belongs to the elementwise form; add the option `elementwise`");
        }
        return;
    };
    check_options(function, option, errors);
    for parameter in &mut function.parameters {
        parameter.role = errors.keep(role_of(parameter)).unwrap_or_default();
        if let Some((mutability, element)) = as_element(&parameter.ty) {
            let span = parameter.ty.span();
            parameter.ty = parse_quote_spanned!(span=> &#mutability [#element]);
        }
    }
    check_roles(function, option, errors);

    let roles = || function.parameters.iter().map(|parameter| &parameter.role);
    let words = plan_words(roles().map(Role::columns).sum());
    let reduces = roles().any(|role| matches!(role, Role::Reduced(_)));
    let plan = added(PLAN, parse_quote!([::core::primitive::u64; #words]), Role::Plan);
    function.parameters.push(Parameter { grid_constant: Some(option), ..plan });
    if reduces {
        let ty = parse_quote!(::core::option::Option<&mut [::core::primitive::u8]>);
        function.parameters.push(added(SCRATCH, ty, Role::Scratch));
    }
    function.options.block = vec![parse_quote!(#THREADS)];
    function.options.checked = Some(option);
}

fn added(name: &str, ty: Type, role: Role) -> Parameter {
    let name = Ident::new(name, Span::mixed_site());
    Parameter { name, ty, grid_constant: None, in_place: None, marks: Vec::new(), role }
}

/// Refuses, and takes away, what says anything about the launch or the declaration.
fn check_options(function: &mut Function, option: Span, errors: &mut Errors) {
    let options = &mut function.options;
    let block = std::mem::take(&mut options.block).into_iter().next();
    let bounds = std::mem::take(&mut options.launch_bounds).into_iter().next();
    for number in [block, bounds, options.shared_bytes.take()].into_iter().flatten() {
        errors.on(number, "an elementwise kernel chooses its own launch; remove this option");
    }
    if let Some(name) = options.name.take() {
        errors.at(name.span, "an elementwise kernel has no declaration in C++; remove `name`");
    }
    let is_safe = "an elementwise kernel is checked, and so safe; remove";
    if let Some(trusted) = options.trusted.take() {
        errors.at(trusted, format!("{is_safe} `unsafe(trusted)`"));
    }
    if let Safety::Unsafe(keyword) = &function.signature.safety {
        errors.on(keyword, format!("{is_safe} `unsafe`"));
        function.signature.safety = Safety::Default;
    }
    if matches!(function.body, Body::Absent) {
        errors.at(option, "an elementwise kernel needs a body: the statements for one element");
        function.body = Body::Invalid;
    }
}

fn role_of(parameter: &Parameter) -> syn::Result<Role> {
    let is_mutable = as_element(&parameter.ty).map(|(mutability, _)| mutability.is_some());
    let mark = match &parameter.marks[..] {
        [] => {
            return Ok(
                is_mutable.map_or(Role::Value, |it| if it { Role::Output } else { Role::Input })
            );
        }
        [mark] => mark,
        [_, second, ..] => {
            return Err(syn::Error::new_spanned(second, "a parameter has one role; remove this"));
        }
    };
    let on_type = |message| syn::Error::new_spanned(&parameter.ty, message);
    if mark.path().is_ident("index") {
        mark.meta.require_path_only()?;
        let message = "an index is a `usize`, or the last coordinates as in `[usize; 2]`";
        return index_of(&parameter.ty).ok_or_else(|| on_type(message));
    }
    if is_mutable != Some(true) {
        return Err(on_type("`#[reduce(..)]` goes on an output; declare it as `&mut T`"));
    }
    mark.parse_args().map(Role::Reduced).map_err(|_| {
        let message = "reduce with `sum`, `min` or `max`, or with C++ in `a` and `b`, as in \
                       `#[reduce(\"a * b\", identity = \"1\")]`";
        syn::Error::new_spanned(mark, message)
    })
}

fn index_of(ty: &Type) -> Option<Role> {
    /// More than any shape has that can be launched.
    const MAX_COORDINATES: usize = 16;
    let is_usize = |ty| matches!(bare(ty), Type::Path(path) if path.path.is_ident("usize"));
    let Type::Array(array) = bare(ty) else { return is_usize(ty).then_some(Role::Index(None)) };
    let Expr::Lit(syn::ExprLit { lit: Lit::Int(count), .. }) = ungrouped(&array.len) else {
        return None;
    };
    let count = count.base10_parse().ok().filter(|count| (1..=MAX_COORDINATES).contains(count))?;
    is_usize(&array.elem).then_some(Role::Index(Some(count)))
}

fn check_roles(function: &Function, option: Span, errors: &mut Errors) {
    let parameters = &function.parameters;
    if !parameters.iter().any(is_meant_as_element) {
        errors.at(option, "an elementwise kernel needs an element; add a `&T` or a `&mut T`");
    }
    for parameter in parameters {
        if let Some(span) = parameter.grid_constant.filter(|_| parameter.role.columns() > 0) {
            errors.at(span, "`#[grid_constant]` goes on a plain value; remove it");
        }
        let Some(name) = &parameter.in_place else { continue };
        let Some(output) = parameters.iter().find(|it| it.name == *name) else { continue };
        match (&parameter.role, &output.role) {
            (Role::Input, Role::Output) | (Role::Value, Role::Value) => {}
            _ => errors.on(
                name,
                "an element shares memory only with a `&mut T` that is not reduced, and a slice \
                 only with a `&mut [T]`; name one",
            ),
        }
    }
}

/// A mark that gave no role is reported already.
fn is_meant_as_element(parameter: &Parameter) -> bool {
    parameter.role.is_element() || !parameter.marks.is_empty() && parameter.role.is_given()
}

/// The `mut` and the `T` of `&T` or `&mut T`.
fn as_element(ty: &Type) -> Option<(Option<Token![mut]>, &Type)> {
    let Type::Reference(reference) = bare(ty) else { return None };
    let is_slice = matches!(bare(&reference.elem), Type::Slice(_));
    (!is_slice).then_some((reference.mutability, &reference.elem))
}
