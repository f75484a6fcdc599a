//! Guesses what a type is from its spelling.
//!
//! Descriptions refer to their parts for ever, so the few bytes of those made here are leaked.

use cuda_rt_compile::description::{self, Opaque, Scalar, Text, Type};
use syn::{Expr, ExprLit, GenericArgument, Lit, PathArguments};

use crate::ast::{Function, bare, optional_slice};
use crate::elementwise::{Reduction, Role};
use crate::string::{RustString, ungrouped};

const STAND_IN: Type = Type::Scalar(Scalar::F32);

const SCALARS: [Scalar; 15] = {
    use Scalar::*;
    [Bool, I8, I16, I32, I64, I128, Isize, U8, U16, U32, U64, U128, Usize, F32, F64]
};

static HALVES: [Opaque; 2] =
    [half("f16", "__half", "cuda_fp16.h"), half("bf16", "__nv_bfloat16", "cuda_bf16.h")];

const fn half(name: &'static str, cpp_name: &'static str, header: &'static str) -> Opaque {
    Opaque { name, cpp_name, header: Some(header), size: 2, holds_pointer: false }
}

pub(super) struct Types {
    /// Whether nothing has needed a stand-in so far.
    pub all_known: bool,
}

impl Types {
    /// The type that `ty` spells, with a stand-in for each name that is not the same to everybody.
    pub(super) fn of(&mut self, ty: &syn::Type) -> Type {
        self.recognize(ty).unwrap_or_else(|| {
            self.all_known = false;
            STAND_IN
        })
    }

    fn recognize(&mut self, ty: &syn::Type) -> Option<Type> {
        let mut inner = |ty| &*Box::leak(Box::new(self.of(ty)));
        let last = match bare(optional_slice(ty).unwrap_or(ty)) {
            syn::Type::Reference(reference) => {
                let syn::Type::Slice(slice) = bare(&reference.elem) else { return None };
                let mutable = reference.mutability.is_some();
                return Some(Type::Slice { element: inner(&slice.elem), mutable });
            }
            syn::Type::Array(array) => {
                return Some(Type::Array {
                    len: literal(&array.len)?,
                    element: inner(&array.elem),
                });
            }
            syn::Type::Path(path) if path.qself.is_none() => path.path.segments.last()?,
            _ => return None,
        };
        match (last.ident.to_string().as_str(), &last.arguments) {
            (name @ ("DevicePtr" | "DeviceConstPtr"), PathArguments::AngleBracketed(list)) => {
                let GenericArgument::Type(pointee) = list.args.first()? else { return None };
                Some(Type::Pointer { pointee: inner(pointee), mutable: name == "DevicePtr" })
            }
            (name @ ("TensorView" | "TensorViewMut"), PathArguments::AngleBracketed(list)) => {
                let mut arguments = list.args.iter().rev();
                let GenericArgument::Const(rank) = arguments.next()? else { return None };
                let GenericArgument::Type(element) = arguments.next()? else { return None };
                let mutable = name == "TensorViewMut";
                Some(Type::Tensor { rank: literal(rank)?, element: inner(element), mutable })
            }
            ("c_void", PathArguments::None) => Some(Type::Void),
            (name, PathArguments::None) => {
                let scalar = SCALARS.into_iter().find(|scalar| scalar.rust_name() == name);
                let half = HALVES.iter().find(|half| half.name == name);
                scalar.map(Type::Scalar).or(half.map(Type::Opaque))
            }
            _ => None,
        }
    }
}

/// What an array holds, however many dimensions it has, or else the type itself.
pub(super) fn element(ty: &syn::Type) -> &syn::Type {
    match bare(ty) {
        syn::Type::Array(array) => element(&array.elem),
        other => other,
    }
}

fn literal(number: &Expr) -> Option<usize> {
    let Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) = ungrouped(number) else { return None };
    number.base10_parse().ok()
}

/// The roles in the description of `function`.
pub(super) fn roles(function: &Function) -> &'static [description::Role] {
    use description::{Reduction as Described, Role as To};
    let text = |string: &RustString| Text {
        text: &*string.value.clone().leak(),
        file: &*string.file.clone().leak(),
        line: string.first_line(),
    };
    let parameters = function.parameters.iter().filter(|_| function.options.elementwise.is_some());
    let roles = parameters.filter_map(|parameter| {
        Some(match &parameter.role {
            Role::Value => To::Value,
            Role::Input => To::Input,
            Role::Output => To::Output,
            Role::Reduced(reduction) => To::Reduced(match reduction {
                Reduction::Sum => Described::Sum,
                Reduction::Min => Described::Min,
                Reduction::Max => Described::Max,
                Reduction::Expression { combine, identity } => {
                    Described::Expression { combine: text(combine), identity: text(identity) }
                }
            }),
            index @ Role::Index(_) => To::Index(index.columns()),
            Role::Plan | Role::Scratch => return None,
        })
    });
    roles.collect::<Vec<_>>().leak()
}
