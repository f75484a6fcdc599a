//! Writes the Rust that stands for an item: `launcher` what users call, `description` the data
//! that the runtime compiles from, and `assertion` the checks that rustc evaluates. `elementwise` has
//! what that form adds to the first two.

mod assertion;
mod description;
mod elementwise;
mod launcher;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    AttrStyle, GenericArgument, Lifetime, Path, PathArguments, Type, TypePath, TypeReference,
};

pub(crate) use assertion::Assertion;

use crate::ast::{Annotated, Module, Variable, as_slice};
use crate::unit::Unit;

pub(crate) fn items(
    annotated: &Annotated,
    unit: &Unit,
    assertions: &[Vec<Assertion>],
) -> TokenStream {
    let runtime = &annotated.options.runtime();
    // A module's functions share its statics; a lone function hides them in its handle.
    let statics = description::statics(annotated, unit);
    let (shared, private) = match annotated.module {
        Some(_) => (statics, TokenStream::new()),
        None => (TokenStream::new(), statics),
    };
    let mut items = TokenStream::new();
    for (index, function) in annotated.functions.iter().enumerate() {
        let limits = assertion::limits(function);
        let no_pointers = assertion::no_pointers_if_safe(runtime, function);
        let checks = no_pointers.iter().chain(&assertions[index]).chain(&limits);
        let checks = checks.map(|check| check.expand(function));
        let kernel = description::reference(annotated, index, unit);
        let handle = quote!(#private #(#checks)* #runtime::__private::handle(#kernel));
        items.extend(launcher::functions(runtime, function, handle));
    }
    for (index, variable) in annotated.variables.iter().enumerate() {
        let description = description::variable_static(index);
        let value = quote!(unsafe { #runtime::__private::variable(&#description) });
        items.extend(variable_item(runtime, variable, value));
    }
    enclose(annotated, quote!(#shared #items))
}

/// The errors, and items of the right names and shapes, so that no other errors follow from them.
pub(crate) fn stub(annotated: &Annotated, unit: &Unit, errors: syn::Error) -> TokenStream {
    let runtime = &annotated.options.runtime();
    let functions = annotated.functions.iter().map(|function| launcher::stubs(runtime, function));
    // A static needs a value. rustc shows a repeated error once.
    let value: TokenStream =
        (&errors).into_iter().take(1).flat_map(syn::Error::into_compile_error).collect();
    let errors = errors.into_compile_error();
    let variables = annotated.variables.iter();
    let variables = variables.map(|variable| variable_item(runtime, variable, value.clone()));
    let watched = description::watched(annotated, unit);
    let items = enclose(annotated, quote!(#(#functions)* #(#variables)* #watched));
    quote!(#errors #items)
}

fn variable_item(runtime: &Path, variable: &Variable, value: TokenStream) -> TokenStream {
    let Variable { attributes, visibility, name, ty, .. } = variable;
    quote! {
        #(#attributes)*
        #[allow(non_upper_case_globals)]
        #visibility static #name: #runtime::DeviceVariable<#ty> = #value;
    }
}

/// Puts `items` in the item's module, if it has one.
fn enclose(annotated: &Annotated, items: TokenStream) -> TokenStream {
    let Some(Module { attributes, visibility, other_items }) = &annotated.module else {
        return items;
    };
    let name = &annotated.name;
    let (outer, inner): (Vec<_>, Vec<_>) =
        attributes.iter().partition(|attribute| matches!(attribute.style, AttrStyle::Outer));
    quote!(#(#outer)* #visibility mod #name { #(#inner)* #(#other_items)* #items })
}

/// The expression that describes a parameter's type. If it has none, the error is on the type.
pub(crate) fn described(runtime: &Path, ty: &Type) -> TokenStream {
    // For a slice it is on the element, and says that a struct lacks its derive.
    if let Some((mutability, element)) = as_slice(ty) {
        let element = with_static_lifetimes(element);
        let mutable = mutability.is_some();
        let kind = quote!(#runtime::__private::Type);
        let element = quote_spanned!(element.span()=> <#element as #runtime::DeviceCopy>::TYPE);
        return quote!((#kind::Slice { element: &#element, mutable: #mutable }));
    }
    let ty = with_static_lifetimes(ty);
    quote_spanned!(ty.span()=> <#ty as #runtime::KernelParam>::PARAM_TYPE)
}

/// A signature's types only describe the kernel, so their lifetimes mean nothing.
fn with_static_lifetimes(ty: &Type) -> Type {
    let mut ty = ty.clone();
    StaticLifetimes.visit_type_mut(&mut ty);
    ty
}

struct StaticLifetimes;

impl VisitMut for StaticLifetimes {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = Lifetime::new("'static", lifetime.span());
    }

    /// A path may leave its lifetime out in a signature, but not in the bounds that it goes into.
    fn visit_type_path_mut(&mut self, path: &mut TypePath) {
        if let Some(last) = path.path.segments.last_mut()
            && (last.ident == "TensorView" || last.ident == "TensorViewMut")
            && let PathArguments::AngleBracketed(list) = &mut last.arguments
            && !matches!(list.args.first(), Some(GenericArgument::Lifetime(_)))
        {
            let lifetime = Lifetime::new("'static", last.ident.span());
            list.args.insert(0, GenericArgument::Lifetime(lifetime));
        }
        syn::visit_mut::visit_type_path_mut(self, path);
    }

    fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
        reference.lifetime = Some(Lifetime::new("'static", reference.and_token.span));
        self.visit_type_mut(&mut reference.elem);
    }
}
