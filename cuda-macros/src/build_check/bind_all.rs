//! The `bind_all` option: adds a declaration to the module for all that its source defines.

use cuda_rt_compile::bind::{ByHand, LeftOut, bind};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident};
use syn::{Item, UseTree, parse_quote};

use super::describe_unit;
use crate::ast::Annotated;
use crate::errors::Errors;
use crate::names;
use crate::unit::Unit;

/// Adds the functions, variables and types that the module does not declare itself.
pub(crate) fn run(annotated: &mut Annotated, unit: &mut Unit, option: Span, errors: &mut Errors) {
    if let Some(define) = annotated.options.defines.iter().find(|define| define.text().is_none()) {
        let message = "`bind_all` reads the C++ before rustc evaluates constants; give this define as a literal";
        return errors.on(&define.name, message);
    }
    let by_hand = by_hand(annotated);
    let checked = annotated.checked.is_some();
    let bindings = match describe_unit(annotated, unit, |unit| bind(&unit, &by_hand, checked)) {
        Ok(bindings) => bindings,
        Err(error) => return errors.at(option, error),
    };
    if let Some(lack) = bindings.lack().filter(|_| by_hand.cpp_names.is_empty()) {
        return errors.at(option, lack);
    }
    let runtime = annotated.options.runtime().to_token_stream().to_string();
    let items = bindings.with_full_paths(&runtime).parse::<TokenStream>().map_err(syn::Error::from);
    let added = items.and_then(|items| annotated.add_members(items, errors));
    errors.keep(added);
    unit.bodies.resize(annotated.functions.len(), None);

    // Whoever looks for one that is left out finds the reason, in the docs or in a warning.
    let reminders = bindings.left_out.iter().map(|LeftOut { name, reason }| -> Item {
        let name = format_ident!("{name}");
        parse_quote! {
            /// This has no binding.
            #[deprecated(note = #reason)]
            #[allow(dead_code, non_snake_case)]
            pub fn #name() {}
        }
    });
    if let Some(module) = &mut annotated.module {
        module.other_items.extend(reminders);
    }
}

fn by_hand(annotated: &Annotated) -> ByHand {
    let mut by_hand = ByHand::default();
    let functions = annotated.functions.iter().map(|it| (it.name(), &it.options.name));
    let variables = annotated.variables.iter().map(|it| (names::plain(&it.name), &it.cpp_name));
    for (name, cpp_name) in functions.chain(variables) {
        let cpp_name = cpp_name.as_ref().map_or(&name, |it| &it.value);
        let template = cpp_name.split('<').next().unwrap_or(cpp_name);
        by_hand.cpp_names.insert(template.trim_start_matches("::").trim().to_owned());
        by_hand.rust_names.extend([format!("{name}_handle"), name]);
    }
    let mut trees = Vec::new();
    for item in annotated.module.iter().flat_map(|module| &module.other_items) {
        let name = match item {
            Item::Struct(it) => &it.ident,
            Item::Enum(it) => &it.ident,
            Item::Type(it) => &it.ident,
            Item::Const(it) => &it.ident,
            Item::Static(it) => &it.ident,
            Item::Use(it) => {
                trees.push(&it.tree);
                continue;
            }
            _ => continue,
        };
        by_hand.rust_names.insert(names::plain(name));
    }
    while let Some(tree) = trees.pop() {
        match tree {
            UseTree::Path(it) => trees.push(&it.tree),
            UseTree::Group(it) => trees.extend(&it.items),
            UseTree::Name(it) => _ = by_hand.rust_names.insert(names::plain(&it.ident)),
            UseTree::Rename(it) => _ = by_hand.rust_names.insert(names::plain(&it.rename)),
            UseTree::Glob(_) => {}
        }
    }
    by_hand
}
