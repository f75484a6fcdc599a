//! Holds each Rust signature against its C++ declaration, where that can be read.
//!
//! Counts are compared here. Types are compared by constant assertions in the user's crate, since
//! only the compiler knows what a type's name means.

use cuda_rt_compile::source::declaration::{
    self, Base, CppType, Declaration, Index, Lookup, Position,
};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Ident, Path};

use crate::ast::{Annotated, Function, Parameter};
use crate::errors::Errors;
use crate::expand::{Assertion, described};
use crate::names;
use crate::unit::Unit;

/// The most kernels that a message lists.
const MAX_LISTED: usize = 8;

/// Reports what surely differs, and returns each function's assertions.
pub(crate) fn signatures(
    annotated: &Annotated,
    unit: &Unit,
    errors: &mut Errors,
) -> Vec<Vec<Assertion>> {
    let defines = &annotated.options.defines;
    let define_names: Vec<_> = defines.iter().map(|define| names::plain(&define.name)).collect();
    let mut index = Index::default();
    for (name, define) in define_names.iter().zip(defines) {
        index.define(name, define.text().unwrap_or_default());
    }
    unit.headers.iter().for_each(|header| index.mention(&header.text));
    unit.linked.iter().for_each(|file| index.mention(&file.text));
    for (number, source) in unit.sources.iter().enumerate() {
        if source.conditions.is_empty() {
            index.read(number, source.line, &source.text);
        } else {
            index.mention(&source.text);
        }
    }
    // After an error, some of the text may be missing.
    let readable = errors.is_empty() && !unit.partly_hidden;
    let comparison = Comparison { index, unit, runtime: annotated.options.runtime() };
    let functions = annotated.functions.iter().zip(&unit.bodies);
    let assertions = functions.map(|(function, body)| match readable && body.is_none() {
        true => comparison.with_declaration(function, errors),
        false => Vec::new(),
    });
    assertions.collect()
}

struct Comparison<'a> {
    index: Index<'a>,
    unit: &'a Unit,
    runtime: Path,
}

impl Comparison<'_> {
    fn place(&self, position: Position) -> String {
        format!("{}:{}", self.unit.sources[position.source].file, position.line)
    }

    fn with_declaration(&self, function: &Function, errors: &mut Errors) -> Vec<Assertion> {
        let option = function.options.name.as_ref();
        let name = option.map_or_else(|| function.name(), |name| name.value.clone());
        // A function that is configured out may describe another version of the source.
        let certain = crate::ast::conditions(&function.attributes).is_empty();
        match self.index.lookup(&name) {
            Lookup::Declared(declaration) => match self.count(function, &declaration) {
                Ok(()) => {
                    let pairs = function.parameters.iter().zip(&declaration.parameters);
                    let place = self.place(declaration.position);
                    let checked = function.options.checked.is_some();
                    return pairs
                        .filter_map(|(rust, cpp)| self.same_type(rust, cpp, &place, checked))
                        .collect();
                }
                Err(error) if certain => errors.push(error),
                Err(_) => {}
            },
            Lookup::Absent if certain => {
                let span = option.map_or(function.signature.ident.span(), |name| name.span);
                errors.at(span, self.absent(&name));
            }
            Lookup::Absent | Lookup::Unreadable => {}
        }
        Vec::new()
    }

    fn absent(&self, name: &str) -> String {
        let kernels = self.index.kernel_names();
        let listed: Vec<_> =
            kernels.iter().take(MAX_LISTED).map(|name| format!("`{name}`")).collect();
        let found = match kernels.len() {
            0 => String::new(),
            1..=MAX_LISTED => format!(" (it has {})", listed.join(", ")),
            _ => format!(" (it has {} and more)", listed.join(", ")),
        };
        format!(
            "the C++ source has no kernel `{name}`{found}; use the same name in both, or give the \
             C++ name as `name = \"...\"`"
        )
    }

    fn count(&self, function: &Function, declaration: &Declaration) -> syn::Result<()> {
        let ours = function.parameters.len();
        let theirs = declaration.parameters.len();
        let place = self.place(declaration.position);
        let counts = format!("the C++ kernel at {place} takes {theirs} and this function {ours}");
        if let Some(extra) = function.signature.inputs.iter().nth(theirs) {
            let message = format!("too many parameters: {counts}; remove this one or add it there");
            return Err(syn::Error::new_spanned(extra, message));
        }
        match declaration.parameters.get(ours) {
            Some(missing) => Err(syn::Error::new(
                function.signature.paren_token.span.join(),
                format!("too few parameters: {counts}; add one for `{}`", missing.spelling),
            )),
            None => Ok(()),
        }
    }

    fn same_type(
        &self,
        rust: &Parameter,
        cpp: &declaration::Parameter,
        place: &str,
        checked: bool,
    ) -> Option<Assertion> {
        let declared = cpp.ty.as_ref()?;
        let message = format!(
            "`{}` does not match `{}` at {place}; declare it as `{}`, or change the C++",
            names::plain(&rust.name),
            cpp.spelling,
            rust_spelling(declared, checked),
        );
        let ours = described(&self.runtime, &rust.ty);
        let theirs = self.description(declared);
        let fits = match checked {
            true => quote!(#ours.may_be_declared_when_checked(&#theirs)),
            false => quote!(#ours.may_be_declared_as(&#theirs)),
        };
        Some(Assertion::new(&rust.ty, fits, message))
    }

    /// The expression that describes a C++ type.
    fn description(&self, declared: &CppType) -> TokenStream {
        let runtime = &self.runtime;
        let kind = quote!(#runtime::__private::Type);
        let mut description = match declared.base {
            Base::Unknown => quote!(#kind::Deferred(|| #kind::Void)),
            Base::Known("c_void") => quote!(#kind::Void),
            Base::Known(name) => {
                let home = match name {
                    "f16" | "bf16" => runtime.to_token_stream(),
                    _ => quote!(::core::primitive),
                };
                let name = Ident::new(name, Span::call_site());
                quote!(<#home::#name as #runtime::KernelParam>::PARAM_TYPE)
            }
        };
        for (level, is_const) in declared.pointers.iter().enumerate() {
            let may_be_const = *is_const || (level == 0 && declared.base == Base::Unknown);
            let mutable = !may_be_const;
            description = quote!(#kind::Pointer { pointee: &#description, mutable: #mutable });
        }
        description
    }
}

fn rust_spelling(declared: &CppType, checked: bool) -> String {
    let base = match declared.base {
        Base::Known("bool") if !declared.pointers.is_empty() => "Bool",
        Base::Known(name) => name,
        Base::Unknown => "_",
    };
    if checked && let [is_const] = declared.pointers[..] {
        let element = if base == "c_void" { "_" } else { base };
        return format!("&{}[{element}]", if is_const { "" } else { "mut " });
    }
    declared.pointers.iter().fold(base.to_owned(), |pointee, is_const| match is_const {
        true => format!("DeviceConstPtr<{pointee}>"),
        false => format!("DevicePtr<{pointee}>"),
    })
}
