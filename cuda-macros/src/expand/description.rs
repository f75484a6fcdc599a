//! The static data that the runtime compiles a kernel from.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Path};

use super::{described, elementwise};
use crate::ast::{Annotated, Body, Function, Variable, conditions};
use crate::derive::template_arguments;
use crate::names;
use crate::options::DefineValue;
use crate::string::position;
use crate::unit::{Text, Unit};

/// The unit, its variables, and its kernels that are not generic.
pub(super) fn statics(annotated: &Annotated, unit: &Unit) -> TokenStream {
    let runtime = &annotated.options.runtime();
    let private = quote!(#runtime::__private);
    let mut items = watched(annotated, unit);
    let mut kernels = Vec::new();
    let mut variables = Vec::new();
    for (index, function) in annotated.functions.iter().enumerate().filter(|(_, f)| !f.is_generic())
    {
        let name = kernel_static(index);
        let conditions = conditions(&function.attributes);
        let value = kernel(runtime, function, unit.bodies[index].as_ref(), quote!(__CUDA_RT_UNIT));
        items.extend(quote!(#conditions static #name: #private::Kernel<'static> = #value;));
        kernels.push(quote!(#conditions &#name));
    }
    for (index, declared) in annotated.variables.iter().enumerate() {
        let name = variable_static(index);
        let conditions = conditions(&declared.attributes);
        let value = variable(runtime, declared);
        items.extend(quote!(#conditions static #name: #private::Variable<'static> = #value;));
        variables.push(quote!(#conditions &#name));
    }
    let name = names::plain(&annotated.name);
    let sources = unit.sources.iter().map(|source| {
        let conditions = &source.conditions;
        let source = text(runtime, source);
        quote!(#conditions #source)
    });
    let linked = unit.linked.iter().map(|file| text(runtime, file));
    let include_dirs = annotated.options.include_dirs.iter().map(|folder| &folder.value);
    let headers = unit.headers.iter().map(|header| {
        let name = &header.name;
        let text = &header.text;
        quote!(#private::EmbeddedHeader { name: #name, text: #text })
    });
    let defines = if defines_by_instance(annotated) { quote!(&[]) } else { defines(annotated) };
    let options = annotated.options.options.iter().map(|option| &option.value);
    quote! {
        #items
        static __CUDA_RT_UNIT: #private::Unit<'static> = #private::Unit {
            name: #name,
            sources: &[#(#sources),*],
            linked: &[#(#linked),*],
            include_dirs: &[#(#include_dirs),*],
            headers: &[#(#headers),*],
            defines: #defines,
            options: &[#(#options),*],
            kernels: &[#(#kernels),*],
            variables: &[#(#variables),*],
        };
    }
}

/// Whether a lone function's defines use its generics, which a static cannot name.
fn defines_by_instance(annotated: &Annotated) -> bool {
    fn mentions(tokens: TokenStream, name: &Ident) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Group(group) => mentions(group.stream(), name),
            TokenTree::Ident(word) => word == *name,
            _ => false,
        })
    }
    let ([function], None) = (&annotated.functions[..], &annotated.module) else { return false };
    let generics = &function.signature.generics;
    let types = generics.type_params().map(|it| &it.ident);
    let mut names = types.chain(generics.const_params().map(|it| &it.ident));
    let is_used = |name| {
        let mut values = annotated.options.defines.iter().map(|define| &define.value);
        values.any(|it| matches!(it, DefineValue::Rust(value) if mentions(quote!(#value), name)))
    };
    names.any(is_used)
}

fn defines(annotated: &Annotated) -> TokenStream {
    let runtime = &annotated.options.runtime();
    let defines = annotated.options.defines.iter().map(|define| {
        let name = names::plain(&define.name);
        let (value, number) = define_value(runtime, &define.value);
        quote!(#runtime::__private::Define { name: #name, value: #value, number: #number })
    });
    quote!(&[#(#defines),*])
}

/// Items that make cargo rebuild the crate when a file or an environment variable changes.
pub(super) fn watched(annotated: &Annotated, unit: &Unit) -> TokenStream {
    let options = &annotated.options;
    let bodies = annotated.functions.iter().filter_map(|function| match &function.body {
        Body::Cpp(string) => Some(string),
        _ => None,
    });
    let strings = [&options.file, &options.source, &options.helpers].into_iter().flatten();
    let strings = (strings
        .chain(&options.linked)
        .chain(&options.include_dirs)
        .chain(&options.options)
        .chain(bodies))
    .chain(annotated.functions.iter().flat_map(|function| &function.options.name))
    .chain(annotated.variables.iter().flat_map(|variable| &variable.cpp_name));
    let parameters = annotated.functions.iter().flat_map(|function| &function.parameters);
    let strings = strings.chain(parameters.flat_map(|parameter| parameter.role.strings()));
    let variables = strings.flat_map(|string| &string.variables);
    let variables = variables.chain(options.defines.iter().flat_map(|define| &define.variables));
    let files = &unit.files;
    quote! {
        #(const _: &[::core::primitive::u8] = ::core::include_bytes!(#files);)*
        #(const _: &::core::primitive::str = ::core::env!(#variables);)*
    }
}

/// A `&'static` to the description of the item's function number `index`.
pub(super) fn reference(annotated: &Annotated, index: usize, unit: &Unit) -> TokenStream {
    let runtime = &annotated.options.runtime();
    let function = &annotated.functions[index];
    if function.is_generic() {
        let mut of_instance = quote!(__CUDA_RT_UNIT);
        if defines_by_instance(annotated) {
            let defines = defines(annotated);
            of_instance = quote!(#runtime::__private::Unit { defines: #defines, ..#of_instance });
        }
        let value = kernel(runtime, function, unit.bodies[index].as_ref(), of_instance);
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

fn kernel(
    runtime: &Path,
    function: &Function,
    body: Option<&Text>,
    unit: TokenStream,
) -> TokenStream {
    let private = quote!(#runtime::__private);
    let name = function.name();
    let (file, line) = position(function.signature.ident.span());
    let form = match body.map(|body| text(runtime, body)) {
        Some(body) => quote!(#private::Form::Body(#body)),
        None => {
            let cpp_name = optional(function.options.name.as_ref().map(|name| &name.value));
            quote!(#private::Form::Declared { cpp_name: #cpp_name })
        }
    };
    let parameters = function.parameters.iter().map(|parameter| {
        let name = names::plain(&parameter.name);
        let ty = described(runtime, &parameter.ty);
        let grid_constant = parameter.grid_constant.is_some();
        quote!(#private::Parameter { name: #name, ty: #ty, grid_constant: #grid_constant })
    });
    let template_arguments = template_arguments(
        runtime,
        &function.signature.generics,
        |name| quote_spanned!(name.span()=> <#name as #runtime::KernelParam>::PARAM_TYPE),
    );
    let options = kernel_options(&private, function);
    quote! {
        #private::Kernel {
            unit: &#unit,
            name: #name,
            file: #file,
            line: #line,
            form: #form,
            parameters: &[#(#parameters),*],
            template_arguments: #template_arguments,
            options: #options,
        }
    }
}

fn kernel_options(private: &TokenStream, function: &Function) -> TokenStream {
    let options = &function.options;
    let block = optional((!options.block.is_empty()).then(|| {
        let extents = (0..3).map(|axis| options.block.get(axis).map_or(quote!(1), number));
        quote!([#(#extents),*])
    }));
    let shared_bytes = options.shared_bytes.as_ref().map_or(quote!(0), number);
    let launch_bounds = optional(options.launch_bounds.first().map(|threads| {
        let threads = number(threads);
        let blocks = optional(options.launch_bounds.get(1).map(number));
        quote!(#private::LaunchBounds { max_threads: #threads, min_blocks: #blocks })
    }));
    let checked = options.checked.is_some();
    let roles = elementwise::roles(private, function);
    quote! {
        #private::KernelOptions {
            block: #block, shared_bytes: #shared_bytes, launch_bounds: #launch_bounds, checked: #checked,
            roles: #roles,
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

/// A define's text, and the number that it stands for where C++ would misread that text.
fn define_value(runtime: &Path, value: &DefineValue) -> (TokenStream, TokenStream) {
    let private = quote!(#runtime::__private);
    match value {
        // Its digits are too large for `long long`, so C++ would make it unsigned.
        DefineValue::Cpp(text) if text.trim_end_matches('l').parse() == Ok(i64::MIN) => {
            let least = quote!(::core::primitive::i64::MIN as ::core::primitive::i128);
            (
                quote!(#text),
                optional(Some(quote!(#private::Number::Integer(#private::Scalar::I64, #least)))),
            )
        }
        DefineValue::Cpp(text) => (quote!(#text), quote!(::core::option::Option::None)),
        DefineValue::Rust(constant) => {
            // Floats have no `|`, so this refuses them where the cast alone would round them.
            let span = Span::call_site().located_at(constant.span());
            let integer = quote_spanned!(span=> (#constant | #constant) as ::core::primitive::i128);
            let text = quote!(const { &#private::Decimal::new(#integer) }.as_str());
            (text, quote!(#private::beyond_digits(&#constant, #integer)))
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
