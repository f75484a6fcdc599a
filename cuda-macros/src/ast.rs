//! The item under an attribute, parsed. A lone kernel is like a module of one.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident};
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{
    Attribute, Expr, FnArg, GenericArgument, Ident, Item, Meta, Pat, PathArguments, Safety,
    Signature, Token, Type, Visibility, braced, token,
};

use crate::elementwise::{self, Role};
use crate::errors::Errors;
use crate::names;
use crate::options::{KernelOptions, Options, Place, UnitOptions};
use crate::string::RustString;

/// One translation unit and what Rust declares of it.
pub(crate) struct Annotated {
    pub name: Ident,
    pub options: UnitOptions,
    /// Whether one of `options` was lost to an error.
    pub incomplete: bool,
    /// A module's option `checked`, which its functions inherit unless they are `unsafe`.
    pub checked: Option<Span>,
    pub functions: Vec<Function>,
    pub variables: Vec<Variable>,
    pub module: Option<Module>,
}

/// What `#[kernels]` keeps of its module.
pub(crate) struct Module {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub other_items: Vec<Item>,
}

pub(crate) struct Function {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub signature: Signature,
    pub parameters: Vec<Parameter>,
    pub body: Body,
    pub options: KernelOptions,
}

pub(crate) enum Body {
    Absent,
    Cpp(RustString),
    /// Already reported.
    Invalid,
}

pub(crate) struct Parameter {
    pub name: Ident,
    pub ty: Type,
    pub grid_constant: Option<Span>,
    /// The output whose memory a caller may have this input share.
    pub in_place: Option<Ident>,
    /// The attributes that give it a role.
    pub marks: Vec<Attribute>,
    pub role: Role,
}

/// `static NAME: Type;`
pub(crate) struct Variable {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub name: Ident,
    pub ty: Type,
    pub cpp_name: Option<RustString>,
}

impl Annotated {
    pub(crate) fn of_function(
        options: TokenStream,
        item: TokenStream,
        errors: &mut Errors,
    ) -> syn::Result<Self> {
        let Options { unit, kernel, incomplete } = Options::parse(options, Place::Function, errors);
        let parser = |input: ParseStream<'_>| {
            let attributes = Attribute::parse_outer(input)?;
            let visibility = input.parse()?;
            if !is_function(input) {
                let message = "`#[kernel]` goes on a function; for a module, use `#[kernels]`";
                return Err(syn::Error::new(Span::call_site(), message));
            }
            Function::parse(input, attributes, visibility, kernel, errors)
        };
        let function = parser.parse2(item)?;
        Ok(Self {
            name: function.signature.ident.clone(),
            options: unit,
            incomplete,
            checked: None,
            functions: vec![function],
            variables: Vec::new(),
            module: None,
        })
    }

    pub(crate) fn of_module(
        options: TokenStream,
        item: TokenStream,
        errors: &mut Errors,
    ) -> syn::Result<Self> {
        let Options { unit, kernel, incomplete } = Options::parse(options, Place::Module, errors);
        let parser = |input: ParseStream<'_>| {
            let mut attributes = Attribute::parse_outer(input)?;
            let visibility = input.parse()?;
            if !(input.peek(Token![mod]) && input.peek3(token::Brace)) {
                let message = "`#[kernels]` goes on `mod name { .. }`; for one function, use \
                               `#[kernel]`";
                return Err(syn::Error::new(Span::call_site(), message));
            }
            input.parse::<Token![mod]>()?;
            let name = input.parse()?;
            let content;
            braced!(content in input);
            attributes.extend(Attribute::parse_inner(&content)?);
            let mut annotated = Self {
                name,
                options: unit,
                incomplete,
                checked: kernel.checked,
                functions: Vec::new(),
                variables: Vec::new(),
                module: None,
            };
            let mut other_items = Vec::new();
            while !content.is_empty() {
                other_items.extend(annotated.parse_member(&content, errors)?);
            }
            Ok(Self { module: Some(Module { attributes, visibility, other_items }), ..annotated })
        };
        parser.parse2(item)
    }

    /// Adds more items to a module.
    #[cfg(feature = "build-check")]
    pub(crate) fn add_members(
        &mut self,
        items: TokenStream,
        errors: &mut Errors,
    ) -> syn::Result<()> {
        let parser = |input: ParseStream<'_>| {
            while !input.is_empty() {
                let other = self.parse_member(input, errors)?;
                self.module.iter_mut().for_each(|module| module.other_items.extend(other.clone()));
            }
            Ok(())
        };
        parser.parse2(items)
    }

    /// Takes the next item of a module, or returns it if it is neither a kernel nor a variable.
    fn parse_member(
        &mut self,
        input: ParseStream<'_>,
        errors: &mut Errors,
    ) -> syn::Result<Option<Item>> {
        let ahead = input.fork();
        let mut attributes = Attribute::parse_outer(&ahead)?;
        let visibility = ahead.parse()?;
        if is_function(&ahead) {
            let options = self.take_options(&mut attributes, Place::FunctionInModule, errors);
            let mut function = Function::parse(&ahead, attributes, visibility, options, errors)?;
            if !matches!(function.signature.safety, Safety::Unsafe(_)) {
                function.options.checked = function.options.checked.or(self.checked);
            }
            self.functions.push(function);
        } else if let Ok((mutability, name, ty)) = static_without_value(&ahead) {
            if let Some(mutability) = mutability {
                errors
                    .on(mutability, "a device variable is written through a stream; remove `mut`");
            }
            let cpp_name = self.take_options(&mut attributes, Place::Variable, errors).name;
            self.variables.push(Variable { attributes, visibility, name, ty, cpp_name });
        } else {
            return input.parse().map(Some);
        }
        input.advance_to(&ahead);
        Ok(None)
    }

    /// Removes each `#[kernel(..)]` from `attributes`, and parses them as one.
    fn take_options(
        &mut self,
        attributes: &mut Vec<Attribute>,
        place: Place,
        errors: &mut Errors,
    ) -> KernelOptions {
        let is_ours = |attribute: &mut Attribute| {
            attribute.path().segments.last().is_some_and(|last| last.ident == "kernel")
        };
        let mut list = TokenStream::new();
        for attribute in attributes.extract_if(.., is_ours) {
            match attribute.meta {
                Meta::Path(_) => {}
                Meta::List(options) if list.is_empty() => list = options.tokens,
                other => errors.on(other, "write the options in one `#[kernel(..)]`"),
            }
        }
        let options = Options::parse(list, place, errors);
        self.incomplete |= options.incomplete;
        options.kernel
    }
}

fn is_function(input: ParseStream<'_>) -> bool {
    input.fork().parse::<Signature>().is_ok() || input.peek(Token![fn])
}

fn static_without_value(input: ParseStream<'_>) -> syn::Result<(Option<Token![mut]>, Ident, Type)> {
    input.parse::<Token![static]>()?;
    let mutability = input.parse()?;
    let name = input.parse()?;
    input.parse::<Token![:]>()?;
    let ty = input.parse()?;
    input.parse::<Token![;]>()?;
    Ok((mutability, name, ty))
}

impl Function {
    fn parse(
        input: ParseStream<'_>,
        attributes: Vec<Attribute>,
        visibility: Visibility,
        options: KernelOptions,
        errors: &mut Errors,
    ) -> syn::Result<Self> {
        let signature: Signature = input.parse()?;
        let parameters = signature.inputs.iter().enumerate();
        let parameters = parameters.filter_map(|(i, p)| Parameter::parse(i, p, errors)).collect();
        let body = if input.parse::<Option<Token![;]>>()?.is_some() {
            Body::Absent
        } else {
            let content;
            let braces = braced!(content in input);
            Body::parse(content.parse()?, braces.span.join(), errors)
        };
        let mut function = Self { attributes, visibility, signature, parameters, body, options };
        elementwise::lower(&mut function, errors);
        Ok(function)
    }

    pub(crate) fn name(&self) -> String {
        names::plain(&self.signature.ident)
    }

    /// The names of the type and const parameters. Lifetimes mean nothing to a kernel.
    pub(crate) fn generic_names(&self) -> Vec<&Ident> {
        let generics = self.signature.generics.params.iter();
        let names = generics.filter_map(|generic| match generic {
            syn::GenericParam::Type(parameter) => Some(&parameter.ident),
            syn::GenericParam::Const(parameter) => Some(&parameter.ident),
            syn::GenericParam::Lifetime(_) => None,
        });
        names.collect()
    }

    /// The parameters that a caller passes something for.
    pub(crate) fn given_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.role.is_given())
    }

    pub(crate) fn is_generic(&self) -> bool {
        !self.generic_names().is_empty()
    }
}

impl Body {
    fn parse(content: TokenStream, braces: Span, errors: &mut Errors) -> Self {
        let one_expression = |input: ParseStream<'_>| {
            let expression: Expr = input.parse()?;
            input.parse::<Option<Token![;]>>()?;
            Ok(expression)
        };
        let message = "a kernel's body is one string of CUDA C++, as in `{ r#\"...\"# }`";
        match one_expression.parse2(content.clone()) {
            Ok(string @ (Expr::Lit(_) | Expr::Macro(_) | Expr::Group(_))) => {
                return errors.keep(RustString::evaluate(&string)).map_or(Self::Invalid, Self::Cpp);
            }
            _ if content.is_empty() => {
                errors.at(braces, format!("{message}; a kernel from a file ends in `;` instead"));
            }
            _ => errors.on(content, message),
        }
        Self::Invalid
    }
}

impl Parameter {
    fn parse(index: usize, argument: &FnArg, errors: &mut Errors) -> Option<Self> {
        let FnArg::Typed(typed) = argument else {
            errors.on(argument, "a kernel cannot take `self`; make it a free function");
            return None;
        };
        let name = match &*typed.pat {
            Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
                binding.ident.clone()
            }
            other => {
                if !matches!(other, Pat::Wild(_)) {
                    errors.on(other, "a kernel's parameter is a plain name, not a pattern");
                }
                format_ident!("unnamed_{index}", span = Span::mixed_site().located_at(other.span()))
            }
        };
        let mut grid_constant = None;
        let mut in_place = None;
        let (marks, others): (Vec<_>, Vec<_>) =
            typed.attrs.iter().cloned().partition(Role::is_mark);
        for attribute in &others {
            match &attribute.meta {
                Meta::Path(path) if path.is_ident("grid_constant") => {
                    grid_constant = Some(path.span());
                }
                meta if meta.path().is_ident("in_place") && in_place.is_none() => {
                    in_place = attribute.parse_args().ok();
                    if in_place.is_none() {
                        errors.on(attribute, "name the output, as in `#[in_place(out)]`");
                    }
                }
                _ => {
                    let message = "a kernel's parameter takes only `#[grid_constant]`, one \
                                   `#[in_place(..)]`, `#[reduce(..)]` and `#[index]`";
                    errors.on(attribute, message);
                }
            }
        }
        Some(Self {
            name,
            ty: (*typed.ty).clone(),
            grid_constant,
            in_place,
            marks,
            role: Role::Value,
        })
    }
}

/// The `#[cfg]` attributes, which everything generated for an item must share.
pub(crate) fn conditions(attributes: &[Attribute]) -> TokenStream {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.map(ToTokens::to_token_stream).collect()
}

/// The `mut` and the element of `&[T]` or `&mut [T]`.
pub(crate) fn as_slice(ty: &Type) -> Option<(Option<Token![mut]>, &Type)> {
    let Type::Reference(reference) = bare(ty) else { return None };
    let Type::Slice(slice) = bare(&reference.elem) else { return None };
    Some((reference.mutability, &slice.elem))
}

/// The slice of `Option<&[T]>` or `Option<&mut [T]>`.
pub(crate) fn optional_slice(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = bare(ty) else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    let GenericArgument::Type(inner) = list.args.first()? else { return None };
    as_slice(inner).map(|_| inner)
}

/// The type inside parentheses, or the invisible group that `macro_rules` puts around it.
pub(crate) fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(parenthesized) => bare(&parenthesized.elem),
        _ => ty,
    }
}
