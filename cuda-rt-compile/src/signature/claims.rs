//! Writes the statements that `proof.cuh` and `kernel_proof.cuh` prove, and remembers what each says.

use std::any::TypeId;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use super::definitions::{Definitions, array, literal, pointer, slice};
use super::names::identifier;
use super::types::{Enum, Field, Struct, Type, Variant};
use super::{Kernel, Variable};

/// The start of the `#line` path of the statement that names a site. Its number follows.
pub(super) const SITE_PATH: &str = "cuda_rt/proof/";

/// The start of the name of a kernel's proof. Its site's number follows.
pub(super) const KERNEL_PROOF: &str = "cuda_rt_kernel_";

/// What a claim is about.
#[derive(Clone, Copy)]
pub(super) enum Site<'a> {
    Kernel(&'a Kernel<'a>),
    /// A kernel, and the position of one of its parameters.
    Parameter(&'a Kernel<'a>, usize),
    Variable(&'a Variable<'a>),
}

/// What Rust says about a struct or enum inside a site.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    Size(&'static Struct),
    Alignment(&'static Struct),
    /// C++ has no further field where Rust has padding, which size alone would not show.
    FieldCount(&'static Struct),
    FieldExists(&'static Struct, &'static Field),
    FieldOffset(&'static Struct, &'static Field),
    FieldType(&'static Struct, &'static Field),
    VariantValue(&'static Enum, &'static Variant),
}

/// A proof being written. Sites and claims are numbered by their place in the lists.
#[derive(Default)]
pub(super) struct Claims<'a> {
    /// Each site, and the C++ name of its kernel or variable.
    pub(super) sites: Vec<(Site<'a>, String)>,
    pub(super) claims: Vec<Claim>,
    /// Headers that the statements need, and that the user's source may have done without.
    pub(super) headers: BTreeSet<&'static str>,
    facts: HashMap<TypeId, usize>,
    declarations: String,
    statements: String,
    calls: String,
}

impl<'a> Claims<'a> {
    /// States the signature of `kernel`, and returns the name expression for the function that has it.
    pub(super) fn kernel(
        &mut self,
        kernel: &'a Kernel<'a>,
        name: &str,
        definitions: &mut Definitions<'_>,
    ) -> String {
        let site = self.site(Site::Kernel(kernel), name);
        let mut parameters = String::new();
        for (position, parameter) in kernel.parameters.iter().enumerate() {
            let site = self.site(Site::Parameter(kernel, position), name);
            let expected = self.expected(parameter.ty, definitions);
            let _ = write!(parameters, ",\n    cuda_rt_parameter<{site}, {expected}>");
        }
        let (entry, proof) = (format!("cuda_rt_entry_{site}"), format!("{KERNEL_PROOF}{site}"));
        let _ = writeln!(
            self.statements,
            "#line 1 \"{SITE_PATH}{site}\"\nCUDA_RT_ENTRY({entry}, {name})\n\
             typedef cuda_rt_kernel<{site}, {entry}{parameters}> {proof};"
        );
        let _ = writeln!(self.calls, "    {proof}::cuda_rt_prove();");
        format!("static_cast<{proof}::cuda_rt_function*>(&{name})")
    }

    /// States the type of `variable`, and returns its name expression.
    pub(super) fn variable(
        &mut self,
        variable: &'a Variable<'a>,
        definitions: &mut Definitions<'_>,
    ) -> String {
        let name = variable.name;
        let site = self.site(Site::Variable(variable), name);
        let expected = self.expected(variable.ty, definitions);
        let _ = writeln!(
            self.calls,
            "#line 1 \"{SITE_PATH}{site}\"\n    \
             cuda_rt_prove_variable<{site}, {expected}, decltype({name})>();"
        );
        format!("&{name}")
    }

    /// The C++ to put after the user's source.
    pub(super) fn text(&self) -> String {
        let Self { declarations, statements, calls, .. } = self;
        format!(
            "#pragma nv_diag_suppress deprecated_entity, deprecated_entity_with_custom_message\n\
             {declarations}{statements}#line 1 \"cuda_rt/proof\"\n\
             __device__ inline void cuda_rt_prove() {{\n{calls}}}\n"
        )
    }

    fn site(&mut self, site: Site<'a>, name: &str) -> usize {
        self.sites.push((site, name.to_owned()));
        self.sites.len() - 1
    }

    /// Adds claims, and returns the number of the first.
    fn claim<const N: usize>(&mut self, claims: [Claim; N]) -> usize {
        self.claims.extend(claims);
        self.claims.len() - N
    }

    /// `ty` as the proof's headers take it.
    fn expected(&mut self, ty: Type, definitions: &mut Definitions<'_>) -> String {
        let named = definitions.known_name(ty).map(|name| format!(", {name}")).unwrap_or_default();
        match ty {
            Type::Void => "void".to_owned(),
            Type::Scalar(scalar) => scalar.cpp_name().to_owned(),
            Type::Complex(part) => format!("cuda_rt_complex<{}>", part.cpp_name()),
            Type::Pointer { pointee, mutable } => {
                pointer(&self.expected(*pointee, definitions), mutable)
            }
            Type::Slice { element, mutable } => {
                slice(&self.expected(*element, definitions), mutable)
            }
            Type::Array { element, len } => array(&self.expected(*element, definitions), len),
            Type::Struct(definition) => {
                let facts = self.facts((definition.id)(), |claims| {
                    claims.struct_facts(definition, definitions)
                });
                format!("cuda_rt_record<{facts}{named}>")
            }
            Type::Enum(definition) => {
                let facts = self.facts((definition.id)(), |claims| claims.enum_facts(definition));
                format!("cuda_rt_enumeration<{facts}, {}{named}>", definition.repr.cpp_name())
            }
            Type::Opaque(opaque) => {
                self.headers.extend(opaque.header);
                opaque.cpp_name.to_owned()
            }
            Type::Deferred(describe) => self.expected(describe(), definitions),
        }
    }

    /// The tag that lists the facts about a type. They are written once, and may refer to the tag.
    fn facts(&mut self, id: TypeId, write: impl FnOnce(&mut Self) -> Vec<String>) -> String {
        let next = self.facts.len();
        let number = *self.facts.entry(id).or_insert(next);
        let tag = format!("cuda_rt_facts_{number}");
        if number == next {
            let _ = writeln!(self.declarations, "struct {tag};");
            let facts = write(self).join(",\n    ");
            let _ = writeln!(self.declarations, "struct {tag} : cuda_rt_facts<{facts}> {{}};");
        }
        tag
    }

    fn struct_facts(
        &mut self,
        owner: &'static Struct,
        definitions: &mut Definitions<'_>,
    ) -> Vec<String> {
        let claim = self.claim([Claim::Size(owner), Claim::Alignment(owner)]);
        let mut facts = vec![format!("cuda_rt_layout<{claim}, {}, {}>", owner.size, owner.align)];
        for field in owner.fields {
            let claim = self.claim([
                Claim::FieldExists(owner, field),
                Claim::FieldOffset(owner, field),
                Claim::FieldType(owner, field),
            ]);
            let (tag, name) = (format!("cuda_rt_member_{claim}"), identifier(field.name));
            let _ = writeln!(self.declarations, "CUDA_RT_MEMBER({tag}, {name})");
            let expected = self.expected(field.ty, definitions);
            facts.push(format!("cuda_rt_field<{claim}, {tag}, {expected}, {}>", field.offset));
        }
        if owner.fields.iter().map(|field| field.ty.size()).sum::<usize>() < owner.size {
            let claim = self.claim([Claim::FieldCount(owner)]);
            let (tag, values) =
                (format!("cuda_rt_member_{claim}"), "{}, ".repeat(owner.fields.len()));
            let _ = writeln!(self.declarations, "CUDA_RT_INITIALIZER({tag}, {values}{{}})");
            facts.push(format!("cuda_rt_no_more_fields<{claim}, {tag}>"));
        }
        facts
    }

    fn enum_facts(&mut self, owner: &'static Enum) -> Vec<String> {
        let state = |variant: &'static Variant| {
            let claim = self.claim([Claim::VariantValue(owner, variant)]);
            let (tag, name) = (format!("cuda_rt_member_{claim}"), identifier(variant.name));
            let _ = writeln!(self.declarations, "CUDA_RT_ENUMERATOR({tag}, {name})");
            let (repr, value) = (owner.repr.cpp_name(), literal(owner.repr, variant.value));
            format!("cuda_rt_variant<{claim}, {tag}, {repr}, {value}>")
        };
        owner.variants.iter().map(state).collect()
    }
}
