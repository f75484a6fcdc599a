//! `#[derive(DeviceCopy)]`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    Attribute, Data, DataEnum, DeriveInput, Fields, GenericParam, Generics, Ident, Member, Meta,
    Path, Token, parse_quote,
};

use crate::errors::Errors;
use crate::string::RustString;
use crate::{names, valid};

const INTEGERS: [&str; 10] =
    ["i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize"];

pub(crate) fn device_copy(item: &DeriveInput) -> TokenStream {
    let mut errors = Errors::default();
    let options = Options::parse(&item.attrs, true, &mut errors);
    let runtime = options.runtime.unwrap_or_else(|| parse_quote!(::cuda_rt));
    let cpp_name = match options.name {
        Some(name) => {
            valid::check_cpp_name(&name, &[], &mut errors);
            name.value
        }
        None => usable_name(&item.ident, &mut errors),
    };
    let derive =
        Derive { item, runtime, cpp_name, opaque: options.opaque, reprs: reprs(&item.attrs) };
    let is_plain_struct = matches!(item.data, Data::Struct(_)) && !derive.has_repr("transparent");
    if derive.opaque && !is_plain_struct {
        errors.on(
            &item.ident,
            "only a `#[repr(C)]` struct can be `opaque`; give it one field that holds the bytes",
        );
    }
    let description = match &item.data {
        Data::Struct(data) => derive.structure(&data.fields, &mut errors),
        Data::Enum(data) => derive.enumeration(data, &mut errors),
        Data::Union(data) => {
            let message = "a union cannot be proved against C++; use a struct that holds its bytes";
            errors.on(data.union_token, message);
            TokenStream::new()
        }
    };
    match errors.finish() {
        Ok(()) => derive.implement(description),
        // The impl is still there, so that no other errors follow from this one.
        Err(errors) => {
            let runtime = &derive.runtime;
            let errors = errors.into_compile_error();
            let kind = quote!(#runtime::__private::Type);
            let is_enum = matches!(item.data, Data::Enum(_));
            let name = if is_enum { quote!(PARAM_TYPE) } else { quote!(TYPE) };
            let stub = derive.implement(quote!(const #name: #kind = #kind::Void;));
            quote!(#errors #stub)
        }
    }
}

/// `#[device_copy(..)]`
#[derive(Default)]
struct Options {
    name: Option<RustString>,
    runtime: Option<Path>,
    opaque: bool,
}

impl Options {
    fn parse(attributes: &[Attribute], on_type: bool, errors: &mut Errors) -> Self {
        let mut options = Self::default();
        for attribute in attributes.iter().filter(|a| a.path().is_ident("device_copy")) {
            errors.keep(attribute.parse_nested_meta(|option| {
                if option.path.is_ident("name") && options.name.is_none() {
                    options.name = Some(option.value()?.parse()?);
                } else if option.path.is_ident("crate") && on_type && options.runtime.is_none() {
                    options.runtime = Some(Path::parse_mod_style(option.value()?)?);
                } else if option.path.is_ident("opaque") && on_type && !options.opaque {
                    options.opaque = true;
                } else {
                    let message =
                        "expected `name = \"...\"`, or on the type `opaque` or `crate = path`, once each";
                    return Err(option.error(message));
                }
                Ok(())
            }));
        }
        options
    }
}

struct Derive<'a> {
    item: &'a DeriveInput,
    runtime: Path,
    cpp_name: String,
    opaque: bool,
    reprs: Vec<Ident>,
}

impl Derive<'_> {
    fn has_repr(&self, name: &str) -> bool {
        self.reprs.iter().any(|repr| repr == name)
    }

    /// The generic parameters that C++ sees, which leaves out types that only markers name.
    fn visible_generics(&self) -> Generics {
        let mut generics = self.item.generics.clone();
        if let Data::Struct(data) = &self.item.data {
            let is_visible = |parameter: &GenericParam| {
                let GenericParam::Type(parameter) = parameter else { return true };
                let mut real = data.fields.iter().filter(|field| !is_marker(&field.ty));
                !data.fields.iter().any(|field| is_marker(&field.ty))
                    || real.any(|field| mentions(field.ty.to_token_stream(), &parameter.ident))
            };
            generics.params = generics.params.into_iter().filter(is_visible).collect();
        }
        generics
    }

    /// The impls, given their constants.
    fn implement(&self, constants: TokenStream) -> TokenStream {
        let runtime = &self.runtime;
        let name = &self.item.ident;
        let mut generics = self.item.generics.clone();
        // Bounding the fields' types instead would not let a struct point to itself.
        let visible = self.visible_generics();
        for parameter in visible.type_params().map(|parameter| &parameter.ident) {
            let predicates = &mut generics.make_where_clause().predicates;
            predicates.push(parse_quote!(#parameter: #runtime::DeviceCopy));
        }
        if visible.params.len() < generics.params.len() {
            generics.make_where_clause().predicates.push(parse_quote! {
                Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
            });
        }
        for lifetime in self.item.generics.lifetimes().map(|parameter| &parameter.lifetime) {
            generics.make_where_clause().predicates.push(parse_quote!(#lifetime: 'static));
        }
        let (parameters, arguments, bounds) = generics.split_for_impl();
        if !matches!(self.item.data, Data::Enum(_)) {
            return quote! {
                #[automatically_derived]
                unsafe impl #parameters #runtime::DeviceCopy for #name #arguments #bounds {
                    #constants
                }
            };
        }
        // Not every bit pattern is a variant, so an enum is a parameter but is not `DeviceCopy`.
        quote! {
            #[automatically_derived]
            unsafe impl #parameters #runtime::KernelParam for #name #arguments #bounds {
                #constants
            }
            #[automatically_derived]
            unsafe impl #parameters #runtime::KernelArg<Self> for #name #arguments #bounds {
                type Raw = Self;
                fn raw(&self) -> Self { *self }
            }
        }
    }

    fn structure(&self, fields: &Fields, errors: &mut Errors) -> TokenStream {
        let runtime = &self.runtime;
        let ident = &self.item.ident;
        let private = quote!(#runtime::__private);
        if !self.has_repr("C") && !self.has_repr("transparent") {
            errors.on(ident, "Rust may reorder this struct's fields; add `#[repr(C)]`");
        }
        if let Some(lifetime) = self.item.generics.lifetimes().next() {
            errors.on(lifetime, "device memory cannot hold a reference; use `DevicePtr<T>`");
        }
        let constant = |ty: &syn::Type, name: TokenStream| quote_spanned!(ty.span()=> <#ty as #runtime::DeviceCopy>::#name);
        let (markers, fields): (Vec<_>, Vec<_>) =
            fields.iter().zip(fields.members()).partition(|(field, _)| is_marker(&field.ty));
        // Another type of that name could hide a pointer.
        let markers = markers.iter().map(|(field, member)| {
            quote_spanned!(field.ty.span()=> let _: fn(Self) -> ::core::marker::PhantomData<_> = |it| it.#member;)
        });
        let markers = quote!(#(#markers)*);
        let checked = |value| if markers.is_empty() { value } else { quote!({ #markers #value }) };
        let Some((first, _)) = fields.first() else {
            errors.on(
                ident,
                "a struct without fields takes a byte in C++ and none in Rust; add a field",
            );
            return TokenStream::new();
        };
        if self.has_repr("transparent") {
            if let Some((second, _)) = fields.get(1) {
                errors
                    .on(second, "a transparent `DeviceCopy` struct has one field; remove this one");
            }
            let direct = checked(constant(&first.ty, quote!(TYPE)));
            let indirect = constant(&first.ty, quote!(INDIRECT));
            return quote! {
                const TYPE: #private::Type = #direct;
                const INDIRECT: #private::Type = #indirect;
            };
        }
        let fields = fields.iter().map(|(field, member)| {
            let name = match member {
                Member::Named(ident) => member_name(&field.attrs, ident, errors),
                Member::Unnamed(index) => {
                    member_name(&field.attrs, &quote::format_ident!("_{}", index.index), errors)
                }
            };
            let ty = constant(&field.ty, quote!(TYPE));
            quote!(#private::Field { name: #name, offset: ::core::mem::offset_of!(Self, #member), ty: #ty })
        });
        let name = names::plain(ident);
        let cpp_name = &self.cpp_name;
        let origin = if self.opaque { quote!(Opaque) } else { quote!(Derived) };
        let arguments = template_arguments(
            runtime,
            &self.visible_generics(),
            |parameter| quote!(<#parameter as #runtime::DeviceCopy>::INDIRECT),
        );
        let direct = checked(quote! {
            #private::Type::Struct(&#private::Struct {
                name: #name,
                cpp_name: #cpp_name,
                origin: #private::Origin::#origin,
                id: ::core::any::TypeId::of::<Self>,
                template_arguments: #arguments,
                size: ::core::mem::size_of::<Self>(),
                align: ::core::mem::align_of::<Self>(),
                fields: &[#(#fields),*],
            })
        });
        quote! {
            const TYPE: #private::Type = #direct;
            const INDIRECT: #private::Type =
                #private::Type::Deferred(|| <Self as #runtime::DeviceCopy>::TYPE);
        }
    }

    fn enumeration(&self, data: &DataEnum, errors: &mut Errors) -> TokenStream {
        let runtime = &self.runtime;
        let ident = &self.item.ident;
        let private = quote!(#runtime::__private);
        let integer = self.reprs.iter().find(|repr| INTEGERS.iter().any(|name| repr == name));
        if integer.is_none() && !self.has_repr("C") {
            errors.on(
                ident,
                "C++ must know this enum's width; add `#[repr(C)]` or one like `#[repr(u8)]`",
            );
        }
        if let Some(align) = self.reprs.iter().find(|repr| *repr == "align") {
            errors.on(align, "an enum in C++ is aligned like its integer; remove `align`");
        }
        if !self.item.generics.params.is_empty() {
            errors.on(&self.item.generics, "an enum in C++ cannot be generic; remove this");
        }
        let variants = data.variants.iter().map(|variant| {
            if !matches!(variant.fields, Fields::Unit) {
                let message = "an enum in C++ has no fields; pass them as parameters of their own";
                errors.on(&variant.fields, message);
            }
            let ident = &variant.ident;
            let name = member_name(&variant.attrs, &variant.ident, errors);
            quote!(#private::Variant { name: #name, value: Self::#ident as ::core::primitive::i128 })
        });
        let integer = integer.cloned().unwrap_or_else(|| Ident::new("i32", Span::call_site()));
        let size_of = quote!(::core::mem::size_of);
        let message = "this enum's values do not fit C's `int`; give it `#[repr(i64)]`";
        let refuse = quote_spanned!(ident.span()=> ::core::panic!(#message));
        let fits = quote!(if #size_of::<#ident>() != #size_of::<::core::primitive::#integer>() { #refuse });
        let name = names::plain(ident);
        let cpp_name = &self.cpp_name;
        quote! {
            const PARAM_TYPE: #private::Type = {
                const _: () = #fits;
                #private::Type::Enum(&#private::Enum {
                    name: #name,
                    cpp_name: #cpp_name,
                    id: ::core::any::TypeId::of::<Self>,
                    repr: #private::scalar_of::<::core::primitive::#integer>(),
                    variants: &[#(#variants),*],
                })
            };
        }
    }
}

/// Whether a field is a `PhantomData`, which has no counterpart in C++.
fn is_marker(ty: &syn::Type) -> bool {
    match ty {
        syn::Type::Group(group) => is_marker(&group.elem),
        syn::Type::Path(it) => it.path.segments.last().is_some_and(|it| it.ident == "PhantomData"),
        _ => false,
    }
}

fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == *name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}

/// The names inside `#[repr(..)]` attributes. rustc reports those that are malformed.
fn reprs(attributes: &[Attribute]) -> Vec<Ident> {
    let lists = attributes.iter().filter(|attribute| attribute.path().is_ident("repr"));
    let lists = lists
        .flat_map(|list| list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated));
    lists.flatten().filter_map(|repr| repr.path().get_ident().cloned()).collect()
}

/// The C++ name of a field or a variant.
fn member_name(attributes: &[Attribute], ident: &Ident, errors: &mut Errors) -> String {
    let Some(name) = Options::parse(attributes, false, errors).name else {
        return usable_name(ident, errors);
    };
    if let Some(objection) = names::objection(&name.value) {
        errors.at(name.span, format!("{objection}; choose another name"));
    }
    name.value
}

fn usable_name(ident: &Ident, errors: &mut Errors) -> String {
    let name = names::plain(ident);
    if let Some(objection) = names::objection(&name) {
        let remedy = "give C++ another name with `#[device_copy(name = \"...\")]`";
        errors.on(ident, format!("{objection}; {remedy}"));
    }
    name
}

/// The slice that describes one instance's generic arguments, given how to describe a type.
pub(crate) fn template_arguments(
    runtime: &Path,
    generics: &Generics,
    describe: impl Fn(&Ident) -> TokenStream,
) -> TokenStream {
    let private = quote!(#runtime::__private);
    let arguments = generics.params.iter().filter_map(|parameter| {
        let (ident, value) = match parameter {
            GenericParam::Lifetime(_) => return None,
            GenericParam::Type(parameter) => {
                let ty = describe(&parameter.ident);
                (&parameter.ident, quote!(Type(#ty)))
            }
            GenericParam::Const(parameter) => {
                let ident = &parameter.ident;
                let ty = &parameter.ty;
                (ident, quote!(Const(#private::scalar_of::<#ty>(), #ident as ::core::primitive::i128)))
            }
        };
        let name = names::plain(ident);
        Some(quote!(#private::TemplateArgument { name: #name, value: #private::TemplateValue::#value }))
    });
    quote!(&[#(#arguments),*])
}
