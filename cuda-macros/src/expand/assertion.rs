//! Checks that only rustc can evaluate, reported on the user's tokens.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, Ident, Path};

use super::described;
use crate::ast::Function;
use crate::names;

/// The most threads in a block, on every GPU that CUDA 12 supports.
const MAX_BLOCK_THREADS: i128 = 1024;

/// The longest that a block may be in its third dimension.
const MAX_BLOCK_DEPTH: i128 = 64;

pub(crate) struct Assertion {
    /// The first and the last token to underline.
    spans: (Span, Span),
    condition: TokenStream,
    message: String,
}

impl Assertion {
    pub(crate) fn new(
        on: impl ToTokens,
        condition: TokenStream,
        message: impl Into<String>,
    ) -> Self {
        let mut spans = on.into_token_stream().into_iter().map(|token| token.span());
        let first = spans.next().unwrap_or_else(Span::call_site);
        Self { spans: (first, spans.last().unwrap_or(first)), condition, message: message.into() }
    }

    /// The statement. One that needs no generics is an item, which `cargo check` evaluates too.
    pub(super) fn expand(&self, function: &Function) -> TokenStream {
        let Self { spans: (first, last), condition, message } = self;
        let name = quote_spanned!(*first=> ::core::panic!);
        let arguments = quote_spanned!(*last=> ("{}", #message));
        let check = quote!(if #condition {} else { #name #arguments });
        if mentions(condition.clone(), &function.generic_names()) {
            quote!(const { #check };)
        } else {
            quote!(const _: () = #check;)
        }
    }
}

fn mentions(tokens: TokenStream, names: &[&Ident]) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => names.contains(&&ident),
        TokenTree::Group(group) => mentions(group.stream(), names),
        _ => false,
    })
}

/// That a safe launcher takes nothing through which its caller could reach other memory.
pub(super) fn no_pointers_if_safe(runtime: &Path, function: &Function) -> Vec<Assertion> {
    let mut assertions = Vec::new();
    for parameter in &function.parameters {
        let name = names::plain(&parameter.name);
        let ty = described(runtime, &parameter.ty);
        let mut refuse = |condition: TokenStream, message: String| {
            assertions.push(Assertion::new(&parameter.ty, quote!(!(#condition)), message));
        };
        if function.options.trusted.is_some() {
            refuse(
                quote!(#ty.holds_pointer()),
                format!(
                    "`{name}` holds a device pointer, which a safe caller could aim anywhere; take a \
                     slice, or remove `unsafe(trusted)`"
                ),
            );
        } else if function.options.checked.is_some() {
            refuse(
                quote!(#ty.is_tensor_map()),
                format!(
                    "`{name}` is a tensor map, whose copies cannot be checked; take a slice, or \
                     make this an `unsafe fn` without `checked`"
                ),
            );
            refuse(
                quote!(#ty.holds_pointer() && !#ty.is_tensor_map()),
                format!(
                    "`{name}` holds a device pointer, whose bounds nobody knows; take a slice of \
                     values, which binds to a C++ pointer too, or make this an `unsafe fn` without \
                     `checked`"
                ),
            );
        }
    }
    assertions
}

/// That the numbers in a function's options are ones that some GPU can launch.
pub(super) fn limits(function: &Function) -> Vec<Assertion> {
    let options = &function.options;
    let wide = |number: &Expr| quote!(((#number) as ::core::primitive::i128));
    let within = |number: &Expr, what: &str, least: i128, most: i128| {
        let value = wide(number);
        let message = format!("{what} must be from {least} to {most}");
        Assertion::new(number, quote!(::core::matches!(#value, #least..=#most)), message)
    };
    let mut assertions = Vec::new();
    if let Some(bytes) = &options.shared_bytes {
        assertions.push(within(bytes, "`shared_bytes`", 0, u32::MAX.into()));
    }
    if let [threads, blocks @ ..] = &options.launch_bounds[..] {
        assertions.push(within(threads, "the threads of `launch_bounds`", 1, MAX_BLOCK_THREADS));
        let what = "the blocks of `launch_bounds`";
        assertions.extend(blocks.iter().map(|blocks| within(blocks, what, 1, u32::MAX.into())));
    }
    let limits = [("x", MAX_BLOCK_THREADS), ("y", MAX_BLOCK_THREADS), ("z", MAX_BLOCK_DEPTH)];
    for (extent, (axis, most)) in options.block.iter().zip(limits) {
        assertions.push(within(extent, &format!("a block's size in {axis}"), 1, most));
    }
    let extents = options.block.iter().map(wide);
    let block = &options.block;
    let threads = quote!(1 #(* #extents)*);
    let block = quote!(#(#block)*);
    match (options.block.len(), options.launch_bounds.first()) {
        (0, _) | (1, None) => {}
        (_, Some(bound)) => {
            let bound = wide(bound);
            let message = "`block` has more threads than `launch_bounds` allows";
            assertions.push(Assertion::new(block, quote!(#threads <= #bound), message));
        }
        (_, None) => {
            let message = format!("a block may have at most {MAX_BLOCK_THREADS} threads in all");
            assertions.push(Assertion::new(block, quote!(#threads <= #MAX_BLOCK_THREADS), message));
        }
    }
    assertions
}
