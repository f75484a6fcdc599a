//! The programs that the release compiled.

use std::any::TypeId;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use super::definitions::{Definitions, array, head, literal, pointer, slice};
use crate::Program;
use crate::description::{Contents, Enum, Form, Kernel, Struct, TemplateValue, Text, Type};
use crate::source::{Vocabulary, identifier, is_word, line_directive};

const HEADERS: [(&str, &str); 3] = [
    ("cuda_rt/slice.cuh", include_str!("slice.cuh")),
    ("cuda_rt/proof.cuh", include_str!("proof.cuh")),
    ("cuda_rt/kernel_proof.cuh", include_str!("kernel_proof.cuh")),
];

const GENERATED: &str = "#line 1 \"cuda_rt/generated\"\n";

/// Each program that the release tried: with a short proof, with the general one, and with that
/// but no generated types.
pub(super) fn attempts(contents: &Contents<'_>) -> impl Iterator<Item = Program> {
    let plans = [(true, true), (false, true), (false, false)].into_iter();
    plans.filter_map(|(short, generate_types)| assemble(contents, short, generate_types))
}

fn assemble(contents: &Contents<'_>, short: bool, generate_types: bool) -> Option<Program> {
    let Contents { unit, kernels, variables } = contents;
    let any_type = |test: fn(Type) -> bool| contents.types().any(|ty| ty.any_inside(&test));
    let has_named_types = any_type(|ty| matches!(ty, Type::Struct(_) | Type::Enum(_)));
    let vocabulary = Vocabulary::of(unit.texts().filter(|_| has_named_types));
    let mut definitions = Definitions::new(&vocabulary, generate_types);
    let mut visited = HashSet::new();
    contents.types().for_each(|ty| definitions.supply_mentioned(ty, &mut visited));

    let mut bodies = String::new();
    let mut names = Vec::new();
    for kernel in kernels {
        names.push(cpp_name(kernel, &mut definitions));
        if let Form::Body(body) = kernel.form {
            bodies += &definition(kernel, body, &mut definitions);
        }
    }
    let mut program = Program::default();
    let mut claims = Claims::default();
    for (kernel, name) in kernels.iter().zip(&names) {
        program.name_expressions.push(claims.kernel(kernel, name, &mut definitions));
    }
    for variable in variables {
        program.name_expressions.push(claims.variable(
            variable.name,
            variable.ty,
            &mut definitions,
        ));
    }

    let mut source: String =
        unit.defines.iter().map(|it| format!("#define {} {}\n", it.name, it.value)).collect();
    let include = |header| format!("#include <{header}>\n");
    source.extend(definitions.headers.iter().map(include));
    source.extend([GENERATED, &definitions.declarations, &definitions.before_source]);
    for text in unit.sources {
        source.extend([&line_directive(text.line, text.file), text.text, "\n"]);
    }
    source.extend([GENERATED, &definitions.after_source, &bodies, GENERATED]);
    source.extend(claims.headers.difference(&definitions.headers).map(include));

    if short {
        let ([kernel], []) = (&kernels[..], &variables[..]) else { return None };
        let types = kernel.parameters.iter().map(|parameter| spell_plainly(parameter.ty));
        let types = types.collect::<Option<Vec<_>>>()?.join(", ");
        program.source = format!(
            "#include \"cuda_rt/slice.cuh\"\ntypedef void cuda_rt_exact({types});\n{source}"
        );
        program.name_expressions = vec![format!("static_cast<::cuda_rt_exact*>(&{})", names[0])];
    } else {
        let Claims { declarations, statements, calls, .. } = claims;
        program.source = format!(
            "#include \"cuda_rt/kernel_proof.cuh\"\n{source}\
             #pragma nv_diag_suppress deprecated_entity, deprecated_entity_with_custom_message\n\
             {declarations}{statements}#line 1 \"cuda_rt/proof\"\n\
             __device__ inline void cuda_rt_prove() {{\n{calls}}}\n"
        );
    }
    let headers = HEADERS.into_iter().chain(unit.headers.iter().map(|it| (it.name, it.text)));
    program.headers = headers.map(|(name, text)| (name.to_owned(), text.to_owned())).collect();
    program.options = unit.options.iter().map(|&option| option.to_owned()).collect();
    if any_type(|ty| matches!(ty, Type::Scalar(scalar) if scalar.size() > size_of::<u64>()))
        && !unit.options.iter().any(|option| option.ends_with("-device-int128"))
    {
        program.options.push("--device-int128".to_owned());
    }
    Some(program)
}

/// The types that the short proof took.
fn spell_plainly(ty: Type) -> Option<String> {
    match ty.resolved() {
        Type::Void => Some("void".to_owned()),
        Type::Scalar(scalar) => Some(scalar.cpp_name().to_owned()),
        Type::Pointer { pointee, mutable } => Some(pointer(&spell_plainly(*pointee)?, mutable)),
        Type::Slice { element, mutable } => Some(slice(&spell_plainly(*element)?, mutable)),
        _ => None,
    }
}

/// What C++ calls this kernel, or this instance of it.
fn cpp_name(kernel: &Kernel<'_>, definitions: &mut Definitions<'_>) -> String {
    let pattern = match kernel.form {
        Form::Body(_) => format!("kernel_{}", identifier(kernel.name)),
        Form::Declared { cpp_name } => cpp_name.unwrap_or(kernel.name).to_owned(),
    };
    let arguments = kernel.template_arguments;
    let mut name = String::new();
    let mut rest = pattern.as_str();
    while let Some((before, after)) = rest.split_once('{') {
        let Some((argument, after)) = arguments.iter().find_map(|argument| {
            Some((argument, after.strip_prefix(argument.name)?.strip_prefix('}')?))
        }) else {
            break;
        };
        name += before;
        if !name.contains('<') || name.ends_with(is_word) || after.starts_with(is_word) {
            name += &argument.value.to_string();
        } else {
            name += &definitions.spell_argument(argument.value);
        }
        rest = after;
    }
    name += rest;
    if !arguments.is_empty() && !pattern.contains(['{', '<']) {
        let spelled = arguments.iter().map(|argument| definitions.spell_argument(argument.value));
        let _ = write!(name, "<{}>", spelled.collect::<Vec<_>>().join(", "));
    }
    name
}

/// The `__global__` function for a kernel in the body form.
fn definition(kernel: &Kernel<'_>, body: Text<&str>, definitions: &mut Definitions<'_>) -> String {
    let arguments = kernel.template_arguments;
    let first_type = arguments.iter().find(|it| matches!(it.value, TemplateValue::Type(_)));
    let parameters = kernel.parameters.iter().map(|parameter| {
        let mut ty = match parameter.ty {
            Type::Array { element, len } => {
                format!("cuda_rt_array<{}, {len}>", definitions.spell(*element))
            }
            ty => definitions.spell(ty),
        };
        if let Some(argument) = first_type {
            ty = format!("cuda_rt_dependent<{ty}, {}>", identifier(argument.name));
        }
        // The copy engine cannot read a tensor map from a thread's own copy of it.
        let is_map = matches!(parameter.ty, Type::Opaque(it) if it.cpp_name == "CUtensorMap");
        let qualifiers =
            if parameter.grid_constant || is_map { " const __grid_constant__" } else { "" };
        let name = if parameter.name == "_" { String::new() } else { identifier(parameter.name) };
        format!("{ty}{qualifiers} {name}")
    });
    let parameters = parameters.collect::<Vec<_>>().join(", ");
    let block_threads =
        kernel.options.block.map(|block| block.map(u64::from).iter().product::<u64>());
    let bounds = match (kernel.options.launch_bounds, block_threads) {
        (Some(bounds), _) => {
            let blocks = bounds.min_blocks.map(|blocks| format!(", {blocks}")).unwrap_or_default();
            format!("__launch_bounds__({}{blocks}) ", bounds.max_threads)
        }
        (None, Some(threads)) => format!("__launch_bounds__({threads}) "),
        (None, None) => String::new(),
    };
    let head = if arguments.is_empty() { "extern \"C\" ".to_owned() } else { head(arguments) };
    let last_line = body.line.saturating_add(body.text.trim_end().matches('\n').count() as u32);
    format!(
        "{}{head}__global__ void {bounds}kernel_{}({parameters}) {{\n{}{}\n{}}}\n",
        line_directive(kernel.line, kernel.file),
        identifier(kernel.name),
        line_directive(body.line, body.file),
        body.text,
        line_directive(last_line, body.file),
    )
}

/// The general proof's statements.
#[derive(Default)]
struct Claims {
    sites: usize,
    claims: usize,
    headers: BTreeSet<&'static str>,
    facts: HashMap<TypeId, usize>,
    declarations: String,
    statements: String,
    calls: String,
}

/// Advances `counter` by `count`, and gives where it was.
fn take(counter: &mut usize, count: usize) -> usize {
    *counter += count;
    *counter - count
}

impl Claims {
    fn kernel(
        &mut self,
        kernel: &Kernel<'_>,
        name: &str,
        definitions: &mut Definitions<'_>,
    ) -> String {
        let site = take(&mut self.sites, 1);
        let mut parameters = String::new();
        for parameter in kernel.parameters {
            let site = take(&mut self.sites, 1);
            let expected = self.expected(parameter.ty, definitions);
            let _ = write!(parameters, ",\n    cuda_rt_parameter<{site}, {expected}>");
        }
        let _ = writeln!(
            self.statements,
            "#line 1 \"\"\nCUDA_RT_ENTRY(cuda_rt_entry_{site}, {name})\n\
             typedef cuda_rt_kernel<{site}, cuda_rt_entry_{site}{parameters}> cuda_rt_kernel_{site};"
        );
        let _ = writeln!(self.calls, "    cuda_rt_kernel_{site}::cuda_rt_prove();");
        format!("static_cast<cuda_rt_kernel_{site}::cuda_rt_function*>(&{name})")
    }

    fn variable(&mut self, name: &str, ty: Type, definitions: &mut Definitions<'_>) -> String {
        let site = take(&mut self.sites, 1);
        let expected = self.expected(ty, definitions);
        let _ = writeln!(
            self.calls,
            "#line 1 \"\"\n    cuda_rt_prove_variable<{site}, {expected}, decltype({name})>();"
        );
        format!("&{name}")
    }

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
            Type::Tensor { .. } => unreachable!("the release had no tensors"),
            Type::Array { element, len } => array(&self.expected(*element, definitions), len),
            Type::Struct(it) => {
                let facts = self.facts((it.id)(), |claims| claims.struct_facts(it, definitions));
                format!("cuda_rt_record<{facts}{named}>")
            }
            Type::Enum(it) => {
                let facts = self.facts((it.id)(), |claims| claims.enum_facts(it));
                format!("cuda_rt_enumeration<{facts}, {}{named}>", it.repr.cpp_name())
            }
            Type::Opaque(opaque) => {
                self.headers.extend(opaque.header);
                opaque.cpp_name.to_owned()
            }
            Type::Deferred(describe) => self.expected(describe(), definitions),
        }
    }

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

    /// Declares the tag of a claim with one of the header's macros.
    fn member(&mut self, claim: usize, with: &str, argument: &str) -> String {
        let _ = writeln!(self.declarations, "CUDA_RT_{with}(cuda_rt_member_{claim}, {argument})");
        format!("cuda_rt_member_{claim}")
    }

    fn struct_facts(&mut self, owner: &Struct, definitions: &mut Definitions<'_>) -> Vec<String> {
        let claim = take(&mut self.claims, 2);
        let mut facts = vec![format!("cuda_rt_layout<{claim}, {}, {}>", owner.size, owner.align)];
        for field in owner.fields {
            let claim = take(&mut self.claims, 3);
            let tag = self.member(claim, "MEMBER", &identifier(field.name));
            let expected = self.expected(field.ty, definitions);
            facts.push(format!("cuda_rt_field<{claim}, {tag}, {expected}, {}>", field.offset));
        }
        if owner.has_padding() {
            let claim = take(&mut self.claims, 1);
            let tag =
                self.member(claim, "INITIALIZER", &("{}, ".repeat(owner.fields.len()) + "{}"));
            facts.push(format!("cuda_rt_no_more_fields<{claim}, {tag}>"));
        }
        facts
    }

    fn enum_facts(&mut self, owner: &Enum) -> Vec<String> {
        let mut facts = Vec::new();
        for variant in owner.variants {
            let claim = take(&mut self.claims, 1);
            let tag = self.member(claim, "ENUMERATOR", &identifier(variant.name));
            let value = literal(owner.repr, variant.value);
            facts.push(format!(
                "cuda_rt_variant<{claim}, {tag}, {}, {value}>",
                owner.repr.cpp_name()
            ));
        }
        facts
    }
}
