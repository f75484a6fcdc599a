//! The static data that the runtime compiles a kernel from.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Path};

use super::described;
use crate::ast::{Body, Function, Library, Variable, conditions};
use crate::derive::template_arguments;
use crate::names;
use crate::options::DefineValue;
use crate::string::position;
use crate::unit::{Text, Unit};

/// The unit, its variables, and its kernels that are not generic.
pub(super) fn statics(library: &Library, unit: &Unit) -> TokenStream {
    let runtime = &library.options.runtime();
    let private = quote!(#runtime::__private);
    let (mut items, mut kernels, mut variables) = (watched(library, unit), Vec::new(), Vec::new());
    for (index, function) in library.functions.iter().enumerate().filter(|(_, f)| !f.is_generic()) {
        let (name, conditions) = (kernel_static(index), conditions(&function.attributes));
        let value = kernel(runtime, function, unit.bodies[index].as_ref());
        items.extend(quote!(#conditions static #name: #private::Kernel<'static> = #value;));
        kernels.push(quote!(#conditions &#name));
    }
    for (index, declared) in library.variables.iter().enumerate() {
        let (name, conditions) = (variable_static(index), conditions(&declared.attributes));
        let value = variable(runtime, declared);
        items.extend(quote!(#conditions static #name: #private::Variable<'static> = #value;));
        variables.push(quote!(#conditions &#name));
    }
    let name = names::plain(&library.name);
    let sources = unit.sources.iter().map(|source| {
        let (conditions, source) = (&source.conditions, text(runtime, source));
        quote!(#conditions #source)
    });
    let headers = unit.headers.iter().map(|header| {
        let (name, text) = (&header.name, &header.text);
        quote!(#private::EmbeddedHeader { name: #name, text: #text })
    });
    let defines = library.options.defines.iter().map(|define| {
        let (name, value) = (names::plain(&define.name), define_value(runtime, &define.value));
        quote!(#private::Define { name: #name, value: #value })
    });
    let options = library.options.options.iter().map(|option| &option.value);
    quote! {
        #items
        static __CUDA_RT_UNIT: #private::Unit<'static> = #private::Unit {
            name: #name,
            sources: &[#(#sources),*],
            headers: &[#(#headers),*],
            defines: &[#(#defines),*],
            options: &[#(#options),*],
            kernels: &[#(#kernels),*],
            variables: &[#(#variables),*],
        };
    }
}

/// Items that make cargo rebuild the crate when a file or an environment variable changes.
pub(super) fn watched(library: &Library, unit: &Unit) -> TokenStream {
    let options = &library.options;
    let bodies = library.functions.iter().filter_map(|function| match &function.body {
        Body::Cpp(string) => Some(string),
        _ => None,
    });
    let strings = [&options.file, &options.source, &options.helpers].into_iter().flatten();
    let strings = (strings.chain(&options.include_dirs).chain(&options.options).chain(bodies))
        .chain(library.functions.iter().flat_map(|function| &function.options.name))
        .chain(library.variables.iter().flat_map(|variable| &variable.cpp_name));
    let variables = strings.flat_map(|string| &string.variables);
    let variables = variables.chain(options.defines.iter().flat_map(|define| &define.variables));
    let files = &unit.files;
    quote! {
        #(const _: &[::core::primitive::u8] = ::core::include_bytes!(#files);)*
        #(const _: &::core::primitive::str = ::core::env!(#variables);)*
    }
}

/// A `&'static` to the description of the library's function number `index`.
pub(super) fn reference(
    runtime: &Path,
    function: &Function,
    index: usize,
    unit: &Unit,
) -> TokenStream {
    if function.is_generic() {
        let value = kernel(runtime, function, unit.bodies[index].as_ref());
        quote!(const { &#value })
    } else {
        let name = kernel_static(index);
        quote!(&#name)
    }
}

fn kernel_static(index: usize) -> Ident {
    format_ident!("__CUDA_RT_KERNEL_{index}")
}

pub(super) fn variable_static(index: usize) -> Ident {
    format_ident!("__CUDA_RT_VARIABLE_{index}")
}

fn kernel(runtime: &Path, function: &Function, body: Option<&Text>) -> TokenStream {
    let private = quote!(#runtime::__private);
    let options = &function.options;
    let (name, (file, line)) = (function.name(), position(function.signature.ident.span()));
    let body = optional(body.map(|body| text(runtime, body)));
    let cpp_name = optional(options.name.as_ref().map(|name| &name.value));
    let parameters = function.parameters.iter().map(|parameter| {
        let (name, ty) = (names::plain(&parameter.name), described(runtime, &parameter.ty));
        let grid_constant = parameter.grid_constant.is_some();
        quote!(#private::Parameter { name: #name, ty: #ty, grid_constant: #grid_constant })
    });
    let template_arguments = template_arguments(
        runtime,
        &function.signature.generics,
        |name| quote_spanned!(name.span()=> <#name as #runtime::KernelParam>::PARAM_TYPE),
    );
    let block = optional((!options.block.is_empty()).then(|| {
        let extents = (0..3).map(|axis| options.block.get(axis).map_or(quote!(1), number));
        quote!([#(#extents),*])
    }));
    let shared_bytes = options.shared_bytes.as_ref().map_or(quote!(0), number);
    let launch_bounds = optional(options.launch_bounds.first().map(|threads| {
        let (threads, blocks) =
            (number(threads), optional(options.launch_bounds.get(1).map(number)));
        quote!(#private::LaunchBounds { max_threads: #threads, min_blocks: #blocks })
    }));
    quote! {
        #private::Kernel {
            unit: &__CUDA_RT_UNIT,
            name: #name,
            file: #file,
            line: #line,
            body: #body,
            cpp_name: #cpp_name,
            parameters: &[#(#parameters),*],
            template_arguments: #template_arguments,
            block: #block,
            shared_bytes: #shared_bytes,
            launch_bounds: #launch_bounds,
        }
    }
}

fn variable(runtime: &Path, variable: &Variable) -> TokenStream {
    let Variable { name, ty, cpp_name, .. } = variable;
    let (file, line) = position(name.span());
    let name = cpp_name.as_ref().map_or_else(|| names::plain(name), |name| name.value.clone());
    let ty = quote_spanned!(ty.span()=> <#ty as #runtime::DeviceCopy>::TYPE);
    quote! {
        #runtime::__private::Variable {
            unit: &__CUDA_RT_UNIT, name: #name, file: #file, line: #line, ty: #ty,
        }
    }
}

fn define_value(runtime: &Path, value: &DefineValue) -> TokenStream {
    match value {
        DefineValue::Cpp(text) => quote!(#text),
        DefineValue::Rust(constant) => {
            // Floats have no `|`, so this refuses them where the cast alone would round them.
            let span = Span::call_site().located_at(constant.span());
            let integer = quote_spanned!(span=> (#constant | #constant) as ::core::primitive::i128);
            quote!(const { &#runtime::__private::Decimal::new(#integer) }.as_str())
        }
    }
}

fn text(runtime: &Path, Text { text, file, line, .. }: &Text) -> TokenStream {
    quote!(#runtime::__private::Text { text: #text, file: #file, line: #line })
}

/// An option's number, of whatever integer type. `assertion::limits` checks that it fits.
fn number(expression: &Expr) -> TokenStream {
    quote!((#expression) as ::core::primitive::i128 as ::core::primitive::u32)
}

fn optional(value: Option<impl quote::ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}
