//! Finds the Rust type for a C++ one, and defines the structs and enums that it needs.

use std::collections::{HashMap, HashSet};

use super::names::{camel_case, snake_case, unique};
use super::probes::{Answers, Probes, TypeFacts};
use super::{Generic, docs};
use crate::reflect::{CppType, Member, TypeRef};
use crate::source::is_word;
use crate::source::outline::Kind;

/// A type as a declaration spells it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Rust {
    /// A primitive, a generic parameter or a type of the module.
    Plain(String),
    /// One that needs a `use`: its path, where `crate` stands for cuda-rt.
    Imported(String),
    Pointer {
        pointee: Box<Rust>,
        mutable: bool,
    },
    Slice {
        element: Box<Rust>,
        mutable: bool,
    },
    Tensor {
        element: Box<Rust>,
        rank: u64,
        mutable: bool,
    },
    Array {
        element: Box<Rust>,
        len: u64,
    },
}

/// A struct or an enum of the module.
#[derive(Clone, Debug)]
pub(super) struct Definition {
    pub(super) name: String,
    /// `None` where the Rust name finds it, or nothing does.
    pub(super) cpp_name: Option<String>,
    pub(super) docs: Vec<String>,
    pub(super) body: Body,
}

#[derive(Clone, Debug)]
pub(super) enum Body {
    /// The names of each field in Rust and in C++, and its type. The alignment, if those imply less.
    Struct {
        fields: Vec<(String, String, Rust)>,
        alignment: Option<u64>,
    },
    Opaque {
        size: u64,
        alignment: u64,
    },
    Enum {
        repr: String,
        variants: Vec<(String, String, i128)>,
    },
}

/// Why there is no Rust type.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Unknown {
    /// A probe has yet to be answered.
    Pending,
    /// It is a struct that a template's argument goes into.
    Dependent,
    /// What follows "it", as a reason.
    Refused(String),
}

/// A Rust type, and its alignment.
type Found = Result<(Rust, u64), Unknown>;

/// The types of a module so far.
#[derive(Clone, Default)]
pub(super) struct Types {
    pub(super) definitions: Vec<Definition>,
    /// The Rust name for each full C++ name.
    names: HashMap<String, String>,
    /// The expressions of the types that have to be asked about.
    pub(super) questions: Vec<String>,
}

/// The translation of the types of one declaration.
pub(super) struct Translation<'a> {
    pub(super) types: &'a mut Types,
    pub(super) by_hand: &'a HashSet<String>,
    pub(super) probes: &'a Probes<'a>,
    pub(super) answers: &'a Answers,
    pub(super) generics: &'a [Generic],
}

impl Translation<'_> {
    /// The type of a parameter. `expression` names it in C++.
    pub(super) fn parameter(&mut self, ty: TypeRef, expression: &str) -> Result<Rust, Unknown> {
        match self.answers.cpp.resolve(ty) {
            CppType::Plain { name, .. } if name == "bool" => Ok(Rust::Plain("bool".into())),
            CppType::Enum { enumerators, size, .. } if !enumerators.is_empty() => {
                let facts = self.facts(expression)?;
                self.define(&facts, |_| Ok(enumeration(enumerators, *size)))
            }
            _ => self.in_memory(ty, expression).map(|(ty, _)| ty),
        }
    }

    /// The type of a variable, a field or what a pointer points to.
    pub(super) fn in_memory(&mut self, ty: TypeRef, expression: &str) -> Found {
        let cpp = &self.answers.cpp;
        let refuse =
            |what: &str| Err(Unknown::Refused(format!("has {what}, which Rust cannot pass")));
        let plain = |name: &str, alignment| Ok((Rust::Plain(name.into()), alignment));
        match cpp.get(ty) {
            CppType::Alias { name, .. } if name == "size_t" => plain("usize", 8),
            CppType::Alias { name, .. } if name == "ptrdiff_t" => plain("isize", 8),
            CppType::Alias { target, .. } => self.in_memory(*target, expression),
            CppType::Plain { name, size } => match number(name, *size) {
                Some(number) => Ok((number, *size)),
                None => refuse(&format!("a `{name}`")),
            },
            CppType::Void => Ok((Rust::Imported("std::ffi::c_void".into()), 1)),
            CppType::Other => refuse("a function or a reference"),
            CppType::Enum { enumerators, size, .. } => plain(&repr(enumerators, *size), *size),
            CppType::Pointer(pointee) => {
                let mutable = !self.is_const(*pointee);
                Ok((
                    Rust::Pointer {
                        pointee: self.in_memory(*pointee, expression)?.0.into(),
                        mutable,
                    },
                    8,
                ))
            }
            CppType::Array { lengths, .. } if lengths.contains(&0) => {
                refuse("an array without a length")
            }
            CppType::Array { element, lengths } => {
                let (element, alignment) = self.in_memory(*element, expression)?;
                let wrap = |element: Rust, &len| Rust::Array { element: element.into(), len };
                Ok((lengths.iter().rev().fold(element, wrap), alignment))
            }
            CppType::Record { name, members, .. } => self.record(name, members, expression),
        }
    }

    /// `ty` with `core` in place of whatever is inside its pointers.
    pub(super) fn around(&self, ty: TypeRef, core: Rust) -> Rust {
        match self.answers.cpp.resolve(ty) {
            CppType::Pointer(pointee) => Rust::Pointer {
                pointee: self.around(*pointee, core).into(),
                mutable: !self.is_const(*pointee),
            },
            _ => core,
        }
    }

    /// Whether nothing can be written through a pointer to `ty`.
    pub(super) fn is_const(&self, ty: TypeRef) -> bool {
        match self.answers.cpp.get(ty) {
            CppType::Alias { is_const, target, .. } => *is_const || self.is_const(*target),
            CppType::Array { element, .. } => self.is_const(*element),
            _ => false,
        }
    }

    fn record(&mut self, name: &str, members: &[Member], expression: &str) -> Found {
        let position = name
            .strip_prefix("cuda_rt_argument<")
            .and_then(|it| it.strip_suffix('>')?.parse::<usize>().ok());
        if let Some(generic) = position.and_then(|position| self.generics.get(position)) {
            return Ok((Rust::Plain(generic.name.clone()), 1));
        }
        if let Some((path, alignment)) = of_cuda(name) {
            return Ok((Rust::Imported(path), alignment));
        }
        if let Some(address) = slice_address(members)
            && let (Rust::Pointer { pointee, mutable }, _) = self.in_memory(address, expression)?
        {
            let view = match members.get(4).map(|layout| self.answers.cpp.resolve(layout.ty)) {
                // A tensor has an origin, and then two words for each axis.
                Some(CppType::Array { lengths, .. }) => Rust::Tensor {
                    element: pointee,
                    rank: lengths.iter().sum::<u64>() / 2,
                    mutable,
                },
                _ => Rust::Slice { element: pointee, mutable },
            };
            return Ok((view, 8));
        }
        if name == "CUtensorMap_st" {
            return Err(Unknown::Refused(
                "takes a tensor map, whose element type C++ does not say".into(),
            ));
        }
        let facts = self.facts(expression)?;
        if facts.name.contains("cuda_rt_argument") {
            return Err(Unknown::Dependent);
        }
        let ty = self.define(&facts, |this| this.structure(&facts, expression))?;
        Ok((ty, facts.alignment))
    }

    fn facts(&mut self, expression: &str) -> Result<TypeFacts, Unknown> {
        let Some(facts) = self.probes.facts(self.answers, expression) else {
            self.types.questions.push(expression.to_owned());
            return Err(Unknown::Pending);
        };
        facts.map_err(|()| {
            Unknown::Refused("has a type that the source does not define, or keeps private".into())
        })
    }

    /// The module's type for a C++ one, which is added with `body` if it is new.
    fn define(
        &mut self,
        facts: &TypeFacts,
        body: impl FnOnce(&mut Self) -> Result<Body, Unknown>,
    ) -> Result<Rust, Unknown> {
        if let Some(known) = self.types.names.get(&facts.name) {
            return Ok(Rust::Plain(known.clone()));
        }
        let scopes =
            facts.name.split('<').next().and_then(|it| it.rfind("::")).map_or(0, |last| last + 2);
        let own = &facts.name[scopes..];
        let is_taken = |name: &str| {
            self.types.names.values().any(|it| it == name)
                || of_cuda(&name.to_ascii_lowercase()).is_some()
        };
        let name = unique(camel_case(own), is_taken);
        // A struct may point to itself.
        self.types.names.insert(facts.name.clone(), name.clone());
        if !self.by_hand.contains(&name) {
            let outline = &self.probes.outline;
            let item = outline
                .items
                .iter()
                .find(|it| it.head.kind == Kind::Type && it.head.names.contains(&own));
            let can_be_spelled = facts.name.chars().all(|it| is_word(it) || " :<>,*-".contains(it));
            let cpp_name = match self.probes.vocabulary.defines_at_file_scope(&facts.name) {
                true => Some(facts.name.clone()).filter(|it| *it != name),
                false => Some(format!("::{}", facts.name)).filter(|_| can_be_spelled),
            };
            let docs = item.map(|item| docs::above(outline, item)).unwrap_or_default();
            let body = body(self)?;
            self.types.definitions.push(Definition { name: name.clone(), cpp_name, docs, body });
        }
        Ok(Rust::Plain(name))
    }

    /// A struct with the same fields if all are public and Rust lays them out alike, or else an opaque one.
    fn structure(&mut self, facts: &TypeFacts, expression: &str) -> Result<Body, Unknown> {
        let cpp = &self.answers.cpp;
        let CppType::Record { size, .. } = *cpp.resolve(facts.complete) else {
            return Err(Unknown::Pending);
        };
        let opaque = Ok(Body::Opaque { size, alignment: facts.alignment });
        let members = cpp.fields(facts.complete);
        let names: Vec<_> = members.iter().map(|it| it.name.clone().unwrap_or_default()).collect();
        // What a library keeps in its types is its own business.
        let is_the_users = self.probes.vocabulary.mentions(names.first().map_or("", |it| it))
            && !facts.name.starts_with("curand");
        if members.is_empty()
            || members.iter().any(|it| it.is_bit_field)
            || !(is_the_users || facts.name == "dim3")
        {
            return opaque;
        }
        let expressions: Vec<_> = names
            .iter()
            .map(|name| format!("decltype(cuda_rt_core<{expression}>::{name})"))
            .collect();
        let answers: Vec<_> = expressions.iter().map(|expression| self.facts(expression)).collect();
        if answers.iter().any(|it| matches!(it, Err(Unknown::Pending))) {
            return Err(Unknown::Pending);
        }
        // A `void*` has no size to ask for, so only a field that is no pointer must have answered.
        let is_hidden = |(member, answer): (&Member, &Result<_, _>)| {
            answer.is_err() && !self.points_to_void(member.ty)
        };
        if members.iter().zip(&answers).any(is_hidden) {
            return opaque;
        }

        let before = self.types.clone();
        let found: Vec<_> = members
            .iter()
            .zip(&expressions)
            .map(|(it, expression)| self.in_memory(it.ty, expression))
            .collect();
        if found.iter().any(|it| matches!(it, Err(Unknown::Pending))) {
            return Err(Unknown::Pending);
        }
        let mut fields: Vec<(String, String, Rust)> = Vec::new();
        let mut end = 0_u64;
        let mut implied = 1;
        for ((member, cpp_name), found) in members.iter().zip(names).zip(found) {
            let lies_alike =
                |(_, alignment): &(Rust, u64)| end.next_multiple_of(*alignment) == member.offset;
            let Some((ty, alignment)) = found.ok().filter(lies_alike) else { break };
            end = member.offset + cpp.size_of(member.ty);
            implied = implied.max(alignment);
            let name = unique(snake_case(&cpp_name), |name| fields.iter().any(|it| it.0 == name));
            fields.push((name, cpp_name, ty));
        }
        if fields.len() < members.len()
            || implied > facts.alignment
            || end.next_multiple_of(facts.alignment) != size
        {
            *self.types = before;
            return opaque;
        }
        Ok(Body::Struct { fields, alignment: Some(facts.alignment).filter(|&it| it > implied) })
    }

    fn points_to_void(&self, ty: TypeRef) -> bool {
        match self.answers.cpp.resolve(ty) {
            CppType::Pointer(inner) | CppType::Array { element: inner, .. } => {
                self.points_to_void(*inner)
            }
            other => matches!(other, CppType::Void),
        }
    }
}

/// The type of the pointer in a `cuda_rt::slice` or a `cuda_rt::tensor`, if these are the members of one.
pub(super) fn slice_address(members: &[Member]) -> Option<TypeRef> {
    let ([first, _, _, site] | [first, _, _, site, _]) = members else { return None };
    (site.name.as_deref() == Some("site_")).then_some(first.ty)
}

fn number(name: &str, size: u64) -> Option<Rust> {
    let is_unsigned = name.contains("unsigned") || name.starts_with("char");
    Some(match name {
        "bool" => Rust::Imported("crate::types::Bool".into()),
        "char" => Rust::Imported("std::ffi::c_char".into()),
        "float" | "double" => Rust::Plain(format!("f{}", 8 * size)),
        _ if ["int", "long", "short", "signed char", "char16_t", "char32_t"]
            .iter()
            .any(|it| name.contains(it))
            && !name.contains("double") =>
        {
            Rust::Plain(format!("{}{}", if is_unsigned { 'u' } else { 'i' }, 8 * size))
        }
        _ => return None,
    })
}

/// The path and the alignment of cuda-rt's type for one of CUDA's.
fn of_cuda(name: &str) -> Option<(String, u64)> {
    const FLOATS: [(&str, &str, u64); 6] = [
        ("__half", "f16", 2),
        ("__nv_bfloat16", "bf16", 2),
        ("__half2", "vector::Half2", 4),
        ("__nv_bfloat162", "vector::BFloat162", 4),
        ("__nv_fp8_e4m3", "types::F8E4M3", 1),
        ("__nv_fp8_e5m2", "types::F8E5M2", 1),
    ];
    const ELEMENTS: [(&str, u64); 10] = [
        ("Char", 1),
        ("UChar", 1),
        ("Short", 2),
        ("UShort", 2),
        ("Int", 4),
        ("UInt", 4),
        ("LongLong", 8),
        ("ULongLong", 8),
        ("Float", 4),
        ("Double", 8),
    ];
    if let Some((_, path, alignment)) = FLOATS.iter().find(|it| it.0 == name) {
        return Some((format!("crate::{path}"), *alignment));
    }
    let count = (1..=4).find(|count| name.ends_with(&count.to_string()))?;
    let (element, size) = ELEMENTS
        .iter()
        .find(|(element, _)| element.to_ascii_lowercase() == name[..name.len() - 1])?;
    let alignment = if count == 3 { *size } else { (size * count).min(16) };
    Some((format!("crate::vector::{element}{count}"), alignment))
}

/// The integer of `size` bytes that holds every enumerator.
fn repr(enumerators: &[(String, i128)], size: u64) -> String {
    let is_unsigned = enumerators.iter().all(|it| it.1 >= 0)
        && enumerators.iter().any(|it| it.1 >> (8 * size - 1) != 0);
    format!("{}{}", if is_unsigned { 'u' } else { 'i' }, 8 * size)
}

fn enumeration(enumerators: &[(String, i128)], size: u64) -> Body {
    let repr = repr(enumerators, size);
    let unused = 128 - 8 * size as u32;
    let mut variants: Vec<(String, String, i128)> = Vec::new();
    for (cpp_name, value) in enumerators {
        let value = match repr.starts_with('u') {
            true => ((value << unused).cast_unsigned() >> unused).cast_signed(),
            false => value << unused >> unused,
        };
        // Rust has one variant for each value.
        if variants.iter().all(|it| it.2 != value) {
            let name = unique(camel_case(cpp_name), |name| variants.iter().any(|it| it.0 == name));
            variants.push((name, cpp_name.clone(), value));
        }
    }
    Body::Enum { repr, variants }
}
