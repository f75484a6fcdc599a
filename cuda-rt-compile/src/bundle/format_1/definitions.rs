//! How the release spelled Rust's types in C++, and the structs and enums that it generated.

use std::any::TypeId;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use crate::description::{
    Enum, Kind, Origin, Scalar, Struct, TemplateArgument, TemplateValue, Type,
};
use crate::source::{Vocabulary, identifier, is_word};

const COMPLEX_HEADER: &str = "cuda/std/complex";

/// What C++ needs before it can name some Rust types: headers and definitions.
pub(super) struct Definitions<'a> {
    vocabulary: &'a Vocabulary<'a>,
    /// Whether a type that the source does not appear to define is generated.
    generate: bool,
    seen: HashMap<TypeId, Named>,
    /// For each name in use, the fields of its first owner: what instances of one struct share.
    owners: HashMap<String, (Vec<&'static str>, bool)>,
    /// Structs that are only pointed to so far. They need no place in the order.
    pending: Vec<&'static Struct>,
    defined: HashSet<TypeId>,
    /// Types that can only be defined after the source, since they hold one of its own.
    late: HashSet<TypeId>,
    pub(super) headers: BTreeSet<&'static str>,
    pub(super) declarations: String,
    pub(super) before_source: String,
    pub(super) after_source: String,
}

#[derive(Clone)]
struct Named {
    /// Without template arguments.
    name: String,
    generated: bool,
}

impl<'a> Definitions<'a> {
    pub(super) fn new(vocabulary: &'a Vocabulary<'a>, generate: bool) -> Self {
        Self {
            vocabulary,
            generate,
            seen: HashMap::new(),
            owners: HashMap::new(),
            pending: Vec::new(),
            defined: HashSet::new(),
            late: HashSet::new(),
            headers: BTreeSet::new(),
            declarations: String::new(),
            before_source: String::new(),
            after_source: String::new(),
        }
    }

    /// The C++ for `ty`, whose headers and definitions are added.
    pub(super) fn spell(&mut self, ty: Type) -> String {
        let spelling = self.spell_unordered(ty);
        while let Some(definition) = self.pending.pop() {
            self.define_struct(definition);
        }
        spelling
    }

    /// The C++ for the argument of a template.
    pub(super) fn spell_argument(&mut self, value: TemplateValue) -> String {
        match value {
            TemplateValue::Type(ty) => self.spell(ty),
            TemplateValue::Const(scalar, value) => literal(scalar, value),
        }
    }

    /// Defines the structs and enums inside `ty` that the source uses but does not define.
    pub(super) fn supply_mentioned(&mut self, ty: Type, visited: &mut HashSet<TypeId>) {
        let name = match ty.resolved() {
            Type::Pointer { pointee: inner, .. }
            | Type::Slice { element: inner, .. }
            | Type::Array { element: inner, .. } => return self.supply_mentioned(*inner, visited),
            Type::Struct(definition) if visited.insert((definition.id)()) => {
                definition.fields.iter().for_each(|field| self.supply_mentioned(field.ty, visited));
                definition.cpp_name
            }
            Type::Enum(definition) => definition.cpp_name,
            _ => return,
        };
        if self.vocabulary.mentions(name) && !self.vocabulary.defines(name) {
            self.spell(ty);
        }
    }

    /// The C++ name of a struct or enum, if it is sure to have one at file scope.
    pub(super) fn known_name(&mut self, ty: Type) -> Option<String> {
        let (id, name, is_cudas) = match ty {
            Type::Struct(it) => ((it.id)(), it.cpp_name, it.origin != Origin::Derived),
            Type::Enum(it) => ((it.id)(), it.cpp_name, false),
            _ => return None,
        };
        let is_generic = matches!(ty, Type::Struct(it) if !it.template_arguments.is_empty());
        if self.seen.contains_key(&id) {
            Some(self.spell(ty))
        } else {
            let is_known = match is_cudas {
                true => self.vocabulary.mentions(name),
                false => self.vocabulary.defines_at_file_scope(name) && !is_generic,
            };
            is_known.then(|| name.to_owned())
        }
    }

    fn spell_unordered(&mut self, ty: Type) -> String {
        match ty {
            Type::Void => "void".to_owned(),
            Type::Scalar(scalar) => scalar.cpp_name().to_owned(),
            Type::Complex(part) => {
                self.headers.insert(COMPLEX_HEADER);
                format!("::cuda::std::complex<{}>", part.cpp_name())
            }
            Type::Pointer { pointee, mutable } => pointer(&self.spell_unordered(*pointee), mutable),
            Type::Slice { element, mutable } => slice(&self.spell_unordered(*element), mutable),
            Type::Tensor { .. } => unreachable!("the release had no tensors"),
            Type::Array { element, len } => array(&self.spell_unordered(*element), len),
            Type::Struct(definition) => self.spell_struct(definition),
            Type::Enum(definition) => self.spell_enum(definition),
            Type::Opaque(opaque) => {
                self.headers.extend(opaque.header);
                opaque.cpp_name.to_owned()
            }
            Type::Deferred(describe) => self.spell_unordered(describe()),
        }
    }

    fn spell_struct(&mut self, definition: &'static Struct) -> String {
        if let Origin::Cuda { header } = definition.origin {
            self.headers.extend(header);
            return definition.cpp_name.to_owned();
        }
        let id = (definition.id)();
        let arguments = definition.template_arguments;
        if !self.seen.contains_key(&id) {
            let fields = definition.fields.iter().map(|field| field.name).collect();
            let named = self.claim_name(definition.cpp_name, fields, !arguments.is_empty());
            if named.generated {
                let _ = writeln!(self.declarations, "{}struct {};", head(arguments), named.name);
                self.pending.push(definition);
            }
            self.seen.insert(id, named);
        }
        let name = self.seen[&id].name.clone();
        if arguments.is_empty() {
            return name;
        }
        let arguments = arguments.iter().map(|argument| match argument.value {
            TemplateValue::Type(ty) => self.spell_unordered(ty),
            TemplateValue::Const(scalar, value) => literal(scalar, value),
        });
        format!("{name}<{}>", arguments.collect::<Vec<_>>().join(", "))
    }

    fn spell_enum(&mut self, definition: &'static Enum) -> String {
        let id = (definition.id)();
        if !self.seen.contains_key(&id) {
            let named = self.claim_name(definition.cpp_name, Vec::new(), false);
            if named.generated {
                let text = &mut self.declarations;
                let repr = definition.repr;
                let _ = writeln!(text, "enum class {} : {} {{", named.name, repr.cpp_name());
                for variant in definition.variants {
                    let value = literal(repr, variant.value);
                    let _ = writeln!(text, "    {} = {value},", identifier(variant.name));
                }
                text.push_str("};\n");
            }
            self.seen.insert(id, named);
        }
        self.seen[&id].name.clone()
    }

    /// A second Rust type with the same name gets a number, unless both are instances of one struct.
    fn claim_name(&mut self, wanted: &str, fields: Vec<&'static str>, generic: bool) -> Named {
        if !self.generate || wanted.contains(':') || self.vocabulary.defines(wanted) {
            let is_cpp = wanted.chars().all(|character| is_word(character) || character == ':');
            let name = if is_cpp { wanted.to_owned() } else { identifier(wanted) };
            return Named { name, generated: false };
        }
        let mut name = identifier(wanted);
        let mut number = 1;
        while self.owners.get(&name).is_some_and(|owner| !(generic && owner.1 && owner.0 == fields))
        {
            number += 1;
            name = format!("{}_{number}", identifier(wanted));
        }
        self.owners.insert(name.clone(), (fields, generic));
        Named { name, generated: true }
    }

    /// Writes a definition, after those of the structs that it holds by value.
    fn define_struct(&mut self, definition: &'static Struct) {
        let id = (definition.id)();
        if !self.seen[&id].generated || !self.defined.insert(id) {
            return;
        }
        let mut fields = String::new();
        for field in definition.fields {
            let mut ty = field.ty;
            let mut extents = String::new();
            while let Type::Array { element, len } = ty {
                let _ = write!(extents, "[{len}]");
                ty = *element;
            }
            let spelling = self.spell_unordered(ty);
            let name = identifier(field.name);
            let _ = writeln!(fields, "    {spelling} {name}{extents};");
            // Packing would not help: the operators of `complex` assume that it is aligned.
            if let Type::Complex(_) = ty
                && (definition.align < ty.size() || !field.offset.is_multiple_of(ty.size()))
            {
                let owner = identifier(definition.name);
                let size = ty.size();
                let _ = writeln!(
                    fields,
                    "    static_assert(false, \"`{owner}::{name}` is a complex number, which must \
                     be aligned to {size} bytes: put it first, and add #[repr(align({size}))]\");"
                );
            }
            if let Type::Struct(inner @ Struct { origin: Origin::Derived, .. }) = ty {
                self.define_struct(inner);
            }
            if self.comes_late(ty) {
                self.late.insert(id);
            }
        }
        let name = self.spell_struct(definition);
        if self.comes_late(Type::Struct(definition)) {
            self.late.insert(id);
        }
        let text = match self.late.contains(&id) {
            true => &mut self.after_source,
            false => &mut self.before_source,
        };
        let head = if definition.template_arguments.is_empty() { "" } else { "template <> " };
        let align = definition.align;
        let body = format!("{head}struct alignas({align}) {name} {{\n{fields}}};");
        let _ = match definition.fields.iter().any(|field| field.ty.least_align() > align) {
            true => writeln!(text, "#pragma pack(push, {align})\n{body}\n#pragma pack(pop)"),
            false => writeln!(text, "{body}"),
        };
    }

    /// Whether `ty` cannot be used before the user's source.
    fn comes_late(&self, ty: Type) -> bool {
        match ty.resolved() {
            Type::Pointer { pointee: inner, .. } | Type::Array { element: inner, .. } => {
                self.comes_late(*inner)
            }
            Type::Struct(definition @ Struct { origin: Origin::Derived, .. }) => {
                let id = (definition.id)();
                let is_late = |argument: &TemplateArgument| match argument.value {
                    TemplateValue::Type(ty) => self.comes_late(ty),
                    TemplateValue::Const(..) => false,
                };
                !self.seen[&id].generated
                    || self.late.contains(&id)
                    || definition.template_arguments.iter().any(is_late)
            }
            _ => false,
        }
    }
}

pub(super) fn pointer(pointee: &str, mutable: bool) -> String {
    format!("{}*", qualified(pointee, mutable))
}

pub(super) fn slice(element: &str, mutable: bool) -> String {
    format!("cuda_rt_slice<{}>", qualified(element, mutable))
}

pub(super) fn array(element: &str, len: usize) -> String {
    format!("cuda_rt_elements<{element}, {len}>")
}

fn qualified(spelling: &str, mutable: bool) -> String {
    match (mutable, spelling.ends_with('*')) {
        (true, _) => spelling.to_owned(),
        (false, true) => format!("{spelling} const"),
        (false, false) => format!("const {spelling}"),
    }
}

/// `template <...> ` for these parameters, or nothing if there are none.
pub(super) fn head(arguments: &[TemplateArgument]) -> String {
    if arguments.is_empty() {
        return String::new();
    }
    let parameters = arguments.iter().map(|TemplateArgument { name, value }| match value {
        TemplateValue::Type(_) => format!("typename {}", identifier(name)),
        TemplateValue::Const(scalar, _) => format!("{} {}", scalar.cpp_name(), identifier(name)),
    });
    format!("template <{}> ", parameters.collect::<Vec<_>>().join(", "))
}

/// A constant expression with this value. Where an `int` can hold it, it is just the digits.
pub(super) fn literal(scalar: Scalar, value: i128) -> String {
    if scalar.kind() == Kind::Bool {
        (value != 0).to_string()
    } else if scalar.size() > size_of::<u64>() {
        let high = (value >> 64) as u64;
        let low = value as u64;
        format!("({})((unsigned __int128){high}ull << 64 | {low}ull)", scalar.cpp_name())
    } else if value == i128::from(i64::MIN) {
        format!("({} - 1)", i64::MIN + 1)
    } else if value > i128::from(i64::MAX) {
        format!("{value}ull")
    } else {
        value.to_string()
    }
}
