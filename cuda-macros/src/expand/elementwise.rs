//! What the elementwise form adds to a description, and its launcher's statements.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::Path;

use super::launcher::argument;
use crate::ast::{Function, Parameter};
use crate::elementwise::{Reduction, Role};
use crate::names;
use crate::string::RustString;

/// The description's `roles`.
pub(super) fn roles(private: &TokenStream, function: &Function) -> TokenStream {
    let role = |parameter: &Parameter| {
        Some(match &parameter.role {
            Role::Value => quote!(#private::Role::Value),
            Role::Input => quote!(#private::Role::Input),
            Role::Output => quote!(#private::Role::Output),
            Role::Reduced(reduction) => {
                let reduction = described_reduction(private, reduction);
                quote!(#private::Role::Reduced(#private::Reduction::#reduction))
            }
            index @ Role::Index(_) => {
                let count = index.columns();
                quote!(#private::Role::Index(#count))
            }
            Role::Plan | Role::Scratch => return None,
        })
    };
    let parameters = function.parameters.iter().filter(|_| function.options.elementwise.is_some());
    let roles = parameters.filter_map(role);
    quote!(&[#(#roles),*])
}

fn described_reduction(private: &TokenStream, reduction: &Reduction) -> TokenStream {
    let text = |string: &RustString| {
        let RustString { value, file, .. } = string;
        let line = string.first_line();
        quote!(#private::Text { text: #value, file: #file, line: #line })
    };
    match reduction {
        Reduction::Sum => quote!(Sum),
        Reduction::Min => quote!(Min),
        Reduction::Max => quote!(Max),
        Reduction::Expression { combine, identity } => {
            let combine = text(combine);
            let identity = text(identity);
            quote!(Expression { combine: #combine, identity: #identity })
        }
    }
}

/// The statements that launch `kernel` on `stream`.
pub(super) fn launch(
    runtime: &Path,
    function: &Function,
    stream: &Ident,
    kernel: &TokenStream,
) -> TokenStream {
    let private = quote!(#runtime::__private);
    let hidden = |name| Ident::new(name, Span::mixed_site());
    let config = hidden("config");
    let plan = hidden("plan");
    let mut scratch = quote!(_);
    // Those of inputs in place come last, since they name their outputs'.
    let mut bindings = Vec::new();
    let mut in_place = Vec::new();
    let mut operands = Vec::new();
    let mut arguments = Vec::new();
    for parameter @ Parameter { name, role, .. } in &function.parameters {
        let text = names::plain(name);
        let operand = quote!(#private::Operand);
        match (role, &parameter.in_place) {
            (Role::Input, Some(output)) => in_place.push(
                quote!(let #name = #runtime::tensor::ElementsArg::or_output(&#name, #text, #output);),
            ),
            (Role::Input, None) => bindings.push(quote!(let #name = #operand::input(#text, #name);)),
            (Role::Output, _) => bindings.push(quote!(let #name = #operand::output(#text, #name);)),
            (Role::Reduced(_), _) => bindings.push(quote!(let #name = #operand::reduced(#text, #name);)),
            (Role::Index(None), _) => {
                bindings.push(quote!(let #name = 0_usize;));
                operands.push(quote!(#operand::position()));
            }
            (Role::Index(Some(count)), _) => {
                bindings.push(quote!(let #name = [0_usize; #count];));
                operands.extend((0..*count).rev().map(|back| quote!(#operand::coordinate(#back))));
            }
            (Role::Scratch, _) => scratch = quote!(#name),
            (Role::Value | Role::Plan, _) => {}
        }
        arguments.push(match role {
            Role::Plan => quote!(#plan.argument()),
            role if role.is_element() => {
                operands.push(quote!(#name));
                quote!(#private::pass::<#operand<'_>, _>(&#name).argument(#private::Layout::Slice))
            }
            _ => argument(runtime, parameter),
        });
    }
    quote! {
        #(#bindings)*
        #(#in_place)*
        #private::launch_elementwise(#stream, #kernel, &[#(#operands),*], |#config, #plan, #scratch| unsafe {
            #private::launch(#stream, #config, #kernel, &mut [#(#arguments),*])
        })
    }
}
