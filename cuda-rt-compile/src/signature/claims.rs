//! Writes the statements that `proof.cuh` and `kernel_proof.cuh` prove, and remembers what each says.
//!
//! All that Rust expects is written before the user's source, where no macro of theirs is defined
//! yet. What comes after only names the kernels, and undefines each word that it relies on.

use std::any::TypeId;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use super::definitions::{Definitions, array, pointer, slice, tensor};
use crate::description::{Field, Form, Kernel, Opaque, Origin, Struct, Type, Variable};
use crate::source::{identifier, tokens};

/// The start of the `#line` path of the statement that names a site. Its number follows.
pub(super) const SITE_PATH: &str = "cuda_rt/proof/";

/// The start of the name of a kernel's proof. Its site's number follows.
pub(super) const KERNEL_PROOF: &str = "cuda_rt_kernel_";

/// The function that instantiates every proof.
pub(super) const PROVE: &str = "cuda_rt_prove";

/// The symbol that stands for a managed variable among the lowered names.
pub(super) const MANAGED: &str = "cuda_rt_managed";

/// The keywords in what follows the user's source, and in the name expressions.
const KEYWORDS: [&str; 11] = [
    "auto",
    "char",
    "class",
    "decltype",
    "inline",
    "static",
    "static_cast",
    "struct",
    "template",
    "typedef",
    "void",
];

/// Whether the slices of `kernel` may be pointers in C++.
pub(super) fn binds_pointers(kernel: &Kernel<'_>) -> bool {
    kernel.options.checked && matches!(kernel.form, Form::Declared { .. })
}

/// What a claim is about.
#[derive(Clone, Copy)]
pub(super) enum Site<'a> {
    Kernel(&'a Kernel<'a>),
    /// A kernel, and the position of one of its parameters.
    Parameter(&'a Kernel<'a>, usize),
    Variable(&'a Variable<'a>),
}

/// What Rust says about a struct inside a site.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    Size(&'static Struct),
    Alignment(&'static Struct),
    FieldExists(&'static Struct, &'static Field),
    FieldOffset(&'static Struct, &'static Field),
    FieldType(&'static Struct, &'static Field),
    /// A kernel cannot write the field where Rust only lends it.
    FieldConstant(&'static Struct, &'static Field),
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
    expectations: String,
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
        let mut parameters = Vec::new();
        for (position, parameter) in kernel.parameters.iter().enumerate() {
            let site = self.site(Site::Parameter(kernel, position), name);
            let mut expected = self.expected(parameter.ty, definitions);
            if binds_pointers(kernel) && matches!(parameter.ty, Type::Slice { .. }) {
                expected = format!("cuda_rt::proof::bounded<{expected}>");
            }
            parameters.push(format!("\n    cuda_rt::proof::parameter<{site}, {expected}>"));
        }
        let expected =
            self.expect(site, &format!("cuda_rt::proof::list<{}>", parameters.join(",")));
        let entry = format!("cuda_rt_entry_{site}");
        let proof = format!("{KERNEL_PROOF}{site}");
        let _ = writeln!(
            self.statements,
            "#line 1 \"{SITE_PATH}{site}\"\n\
             struct {entry} {{ template <class cuda_rt_picker> __device__ static auto \
             cuda_rt_pick(cuda_rt_picker*) -> decltype(cuda_rt_picker::cuda_rt_take(&{name})); }};\n\
             typedef cuda_rt_kernel<{site}, {entry}, {expected}> {proof};"
        );
        let _ = writeln!(self.calls, "    {proof}::cuda_rt_prove();");
        format!("static_cast<{proof}::cuda_rt_function*>(&{name})")
    }

    /// Like [`Claims::kernel`], for a kernel whose declaration is generated from plain types.
    ///
    /// The name expression's cast compiles only if the types are identical, which they are unless
    /// a macro redefines one. That needs no header, whose parsing is a fifth of a small compile.
    pub(super) fn exact_kernel(
        &mut self,
        kernel: &'a Kernel<'a>,
        name: &str,
        types: &str,
    ) -> String {
        let site = self.site(Site::Kernel(kernel), name);
        let expected = self.expect(site, &format!("cuda_rt::identity<void({types})>::type"));
        let _ = writeln!(self.statements, "#undef {expected}");
        format!("static_cast<{expected}*>(&{name})")
    }

    /// States the type of `variable`, and returns its name expression.
    pub(super) fn variable(
        &mut self,
        variable: &'a Variable<'a>,
        is_managed: bool,
        definitions: &mut Definitions<'_>,
    ) -> String {
        let name = variable.name;
        let site = self.site(Site::Variable(variable), name);
        let expected = self.expected(variable.ty, definitions);
        let expected = self.expect(site, &expected);
        // A managed variable has no address that is constant, and no type without parentheses.
        let mut found = format!("decltype({name})");
        let mut lowered = name;
        if is_managed {
            found = format!("cuda_rt_referent<decltype(({name}))>");
            lowered = MANAGED;
            if !self.statements.contains(MANAGED) {
                let _ = writeln!(self.statements, "__device__ char {MANAGED};");
            }
        }
        let _ = writeln!(
            self.calls,
            "#line 1 \"{SITE_PATH}{site}\"\n    cuda_rt_prove_variable<{site}, {expected}, {found}>();"
        );
        format!("&{lowered}")
    }

    /// The C++ to put before the user's defines and source.
    pub(super) fn before_source(&self) -> &str {
        &self.expectations
    }

    /// The C++ to put after the user's source.
    pub(super) fn after_source(&self) -> String {
        let Self { statements, calls, .. } = self;
        let text = format!(
            "#pragma nv_diag_suppress deprecated_entity, deprecated_entity_with_custom_message\n\
             {statements}#line 1 \"cuda_rt/proof\"\n__device__ inline void {PROVE}() {{\n{calls}}}\n"
        );
        let ours = tokens(&text).map(|token| token.text).filter(|it| it.starts_with("cuda_rt_"));
        let words: BTreeSet<_> = ours.chain(KEYWORDS).chain(["cuda_rt_function"]).collect();
        words.iter().map(|word| format!("#undef {word}\n")).collect::<String>() + &text
    }

    fn site(&mut self, site: Site<'a>, name: &str) -> usize {
        self.sites.push((site, name.to_owned()));
        self.sites.len() - 1
    }

    /// Gives a name to what is expected of a site.
    fn expect(&mut self, site: usize, expected: &str) -> String {
        let name = format!("cuda_rt_expected_{site}");
        let _ = writeln!(self.expectations, "typedef {expected} {name};");
        name
    }

    /// Adds claims, and returns the number of the first.
    fn claim<const N: usize>(&mut self, claims: [Claim; N]) -> usize {
        self.claims.extend(claims);
        self.claims.len() - N
    }

    /// `ty` as the proof's headers take it.
    fn expected(&mut self, ty: Type, definitions: &mut Definitions<'_>) -> String {
        match ty {
            Type::Void => "void".to_owned(),
            Type::Scalar(scalar) => scalar.cpp_name().to_owned(),
            Type::Complex(part) => format!("cuda_rt::proof::complex<{}>", part.cpp_name()),
            Type::Pointer { pointee, mutable } => {
                pointer(&self.expected(*pointee, definitions), mutable)
            }
            Type::Slice { element, mutable } => {
                slice(&self.expected(*element, definitions), mutable)
            }
            Type::Tensor { element, rank, mutable } => {
                tensor(&self.expected(*element, definitions), rank, mutable)
            }
            Type::Array { element, len } => array(&self.expected(*element, definitions), len),
            Type::Struct(definition) => {
                let (tag, is_new) = self.tag((definition.id)(), definitions.known_name(ty));
                if is_new {
                    let facts = self.struct_facts(definition, definitions).join(",\n    ");
                    let _ = writeln!(
                        self.expectations,
                        "struct {tag} : cuda_rt::proof::list<{facts}> {{}};"
                    );
                }
                let shape = if definition.origin == Origin::Opaque { "blob" } else { "record" };
                format!("cuda_rt::proof::{shape}<{tag}>")
            }
            Type::Enum(definition) => {
                let (tag, _) = self.tag((definition.id)(), definitions.known_name(ty));
                format!("cuda_rt::proof::enumeration<{tag}, {}>", definition.repr.cpp_name())
            }
            Type::Opaque(opaque) => self.opaque(opaque),
            Type::Deferred(describe) => self.expected(describe(), definitions),
        }
    }

    /// The tag of a struct or enum, and whether it is declared just now.
    fn tag(&mut self, id: TypeId, known_name: Option<String>) -> (String, bool) {
        let next = self.facts.len();
        let number = *self.facts.entry(id).or_insert(next);
        let tag = format!("cuda_rt_facts_{number}");
        if number == next {
            let _ = writeln!(self.expectations, "struct {tag};");
            if let Some(name) = known_name {
                let named = format!("struct cuda_rt_named<{tag}> : cuda_rt_is<{name}> {{}};");
                self.statements.insert_str(0, &format!("template <> {named}\n"));
            }
        }
        (tag, number == next)
    }

    /// Its header must follow the user's defines, which configure it, so here it is only declared.
    fn opaque(&mut self, opaque: &Opaque) -> String {
        let Opaque { cpp_name, header, size, .. } = *opaque;
        let Some(header) = header else { return cpp_name.to_owned() };
        self.headers.insert(header);
        let class = if cpp_name == "CUtensorMap" { "CUtensorMap_st" } else { cpp_name };
        let _ = writeln!(self.expectations, "struct {class};");
        format!("cuda_rt::proof::opaque<{class}, {size}>")
    }

    fn struct_facts(
        &mut self,
        owner: &'static Struct,
        definitions: &mut Definitions<'_>,
    ) -> Vec<String> {
        let claim = self.claim([Claim::Size(owner), Claim::Alignment(owner)]);
        let mut facts =
            vec![format!("cuda_rt::proof::layout<{claim}, {}, {}>", owner.size, owner.align)];
        for field in owner.fields.iter().filter(|_| owner.origin != Origin::Opaque) {
            let claim = self.claim([
                Claim::FieldExists(owner, field),
                Claim::FieldOffset(owner, field),
                Claim::FieldType(owner, field),
                Claim::FieldConstant(owner, field),
            ]);
            let tag = format!("cuda_rt_member_{claim}");
            let _ =
                writeln!(self.expectations, "CUDA_RT_MEMBER({tag}, {})", identifier(field.name));
            let expected = self.expected(field.ty, definitions);
            let offset = field.offset;
            facts.push(format!("cuda_rt::proof::field<{claim}, {tag}, {expected}, {offset}>"));
        }
        facts
    }
}
