//! The two functions that users call: the launcher and the handle.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Attribute, GenericParam, Generics, Ident, Path, WherePredicate};

use super::{StaticLifetimes, described, elementwise, with_static_lifetimes};
use crate::ast::{Function, Parameter, as_slice, conditions, optional_slice};
use crate::valid;

/// The launcher, and the handle function with `handle` as its body.
pub(super) fn functions(runtime: &Path, function: &Function, handle: TokenStream) -> TokenStream {
    let private = quote!(#runtime::__private);
    let stream = hidden("stream");
    let config = hidden("config");
    let handle_name = handle_name(function);
    let generics = function.generic_names();
    let kernel = quote!(&#handle_name::<#(#generics),*>());
    let values = function.parameters.iter().filter(|parameter| !parameter.role.is_element());
    let inputs = values.filter_map(|Parameter { name, in_place, .. }| {
        let output = in_place.as_ref()?;
        Some(quote!(let #name = #runtime::types::InputArg::or_output(&#name, #output);))
    });
    let launch = if function.options.elementwise.is_some() {
        elementwise::launch(runtime, function, &stream, &kernel)
    } else {
        let arguments = function.parameters.iter().map(|parameter| argument(runtime, parameter));
        quote!(unsafe { #private::launch(#stream, #config, #kernel, &mut [#(#arguments),*]) })
    };
    let names = function.given_parameters().map(|parameter| parameter.name.clone());
    write(runtime, function, names.collect(), quote!(#(#inputs)* #launch), handle)
}

/// What a launch takes for the variable that has the parameter's name.
pub(super) fn argument(runtime: &Path, parameter: &Parameter) -> TokenStream {
    let private = quote!(#runtime::__private);
    let name = &parameter.name;
    let ty = with_static_lifetimes(&parameter.ty);
    let span = Span::call_site().located_at(parameter.ty.span());
    let described = described(runtime, &parameter.ty);
    let layout = quote!(const { #private::Layout::of(&#described) });
    quote_spanned!(span=> #private::pass::<#ty, _>(&#name).argument(#layout))
}

/// Functions with the signatures that the real ones would have had.
pub(super) fn stubs(runtime: &Path, function: &Function) -> TokenStream {
    let names = (0..function.given_parameters().count()).map(|index| hidden(&format!("_{index}")));
    let stream = hidden("stream");
    let config = function.options.elementwise.is_none().then(|| hidden("config"));
    let never = quote!(::core::unreachable!());
    write(runtime, function, names.collect(), quote!(let _ = (#stream, #config); #never), never)
}

fn write(
    runtime: &Path,
    function: &Function,
    names: Vec<Ident>,
    launch: TokenStream,
    handle: TokenStream,
) -> TokenStream {
    let Function { attributes, visibility, signature, .. } = function;
    let name = &signature.ident;
    let handle_name = handle_name(function);
    let stream = hidden("stream");
    let config = hidden("config");
    let config =
        function.options.elementwise.is_none().then(|| quote!(#config: #runtime::LaunchConfig,));
    let types = function.given_parameters().map(|parameter| argument_type(runtime, parameter));
    let generics = without_lifetimes(&signature.generics);
    let where_clause = &generics.where_clause;

    let is = |attribute: &Attribute, name: &str| attribute.path().is_ident(name);
    let has = |name: &str| attributes.iter().any(|attribute| is(attribute, name));
    let inline = (!has("inline")).then(|| quote!(#[inline]));
    let summary = format!(" Launches the kernel `{}`.", function.name());
    let summary = (!has("doc")).then(|| quote!(#[doc = #summary]));
    let (safety_doc, unsafety) = match function.options.trusted.or(function.options.checked) {
        Some(_) => (None, None),
        None => (safety_doc(attributes), Some(quote!(unsafe))),
    };
    let conditions = conditions(attributes);
    let allowed = attributes.iter().filter(|attribute| is(attribute, "allow"));
    let handle_doc = format!(" The kernel `{}`, for everything but a launch.", function.name());
    // Kernels take their names from C++, and a program may use only one of the two functions.
    let lints = quote!(#[allow(dead_code, non_snake_case, non_upper_case_globals)]);
    quote! {
        #summary #(#attributes)* #safety_doc #inline #lints
        #[allow(clippy::too_many_arguments, clippy::many_single_char_names, clippy::similar_names)]
        #[allow(clippy::disallowed_names, clippy::just_underscores_and_digits)]
        #[allow(clippy::duplicate_underscore_argument, clippy::used_underscore_binding)]
        #visibility #unsafety fn #name #generics(
            #stream: &#runtime::Stream,
            #config
            #(#names: #types),*
        ) -> #runtime::Result<()> #where_clause {
            #launch
        }

        #[doc = #handle_doc] #conditions #(#allowed)* #[inline] #[must_use] #lints
        #visibility fn #handle_name #generics() -> #runtime::KernelHandle #where_clause {
            #handle
        }
    }
}

/// A `# Safety` section, unless the author wrote one.
fn safety_doc(attributes: &[Attribute]) -> Option<TokenStream> {
    let mut docs = attributes.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let written = docs.any(|doc| quote!(#doc).to_string().contains("# Safety"));
    let section = [
        "",
        " # Safety",
        "",
        " With these arguments and this launch shape, the kernel's C++ must stay within the memory",
        " that it is given, and write only to what is passed as mutable.",
    ];
    (!written).then(|| quote!(#(#[doc = #section])*))
}

/// What a caller passes for a parameter.
fn argument_type(runtime: &Path, Parameter { ty, in_place, role, .. }: &Parameter) -> TokenStream {
    if valid::type_objection(ty).is_some() {
        return quote!(impl ::core::marker::Sized);
    }
    // A real reference reborrows, so that one `&mut` buffer can be launched twice.
    let optional = optional_slice(ty);
    if let Some((mutability, element)) = as_slice(optional.unwrap_or(ty)) {
        let element = with_static_lifetimes(element);
        if role.is_element() {
            let tensor = quote!(#runtime::tensor);
            let any_size = quote!(?::core::marker::Sized);
            return match (mutability, in_place) {
                (Some(_), _) => quote!(&mut (impl #tensor::ElementsMut<#element> + #any_size)),
                (None, Some(_)) => quote!(impl #tensor::ElementsArg<#element>),
                (None, None) => quote!(&(impl #tensor::Elements<#element> + #any_size)),
            };
        }
        let reference = quote!(&#mutability #runtime::DeviceSlice<#element>);
        return match (optional, in_place) {
            (Some(_), _) => quote!(::core::option::Option<#reference>),
            (None, Some(_)) => quote!(impl #runtime::types::InputArg<#element>),
            (None, None) => reference,
        };
    }
    let ty = with_static_lifetimes(ty);
    let span = Span::call_site().located_at(ty.span());
    quote_spanned!(span=> impl #runtime::KernelArg<#ty>)
}

fn without_lifetimes(generics: &Generics) -> Generics {
    let mut generics = generics.clone();
    let parameters = generics.params.into_iter();
    generics.params = parameters.filter(|p| !matches!(p, GenericParam::Lifetime(_))).collect();
    if let Some(clause) = &mut generics.where_clause {
        let predicates = std::mem::take(&mut clause.predicates).into_iter();
        clause.predicates =
            predicates.filter(|p| !matches!(p, WherePredicate::Lifetime(_))).collect();
    }
    StaticLifetimes.visit_generics_mut(&mut generics);
    generics
}

/// The handle function's name. No parameter can shadow it, even one that is spelled the same.
fn handle_name(function: &Function) -> Ident {
    let span = Span::mixed_site().located_at(function.signature.ident.span());
    format_ident!("{}_handle", function.name(), span = span)
}

/// A local name that cannot collide with a parameter's.
fn hidden(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}
