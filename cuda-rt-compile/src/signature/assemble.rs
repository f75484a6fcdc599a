//! Turns descriptions into the program that NVRTC compiles.
//!
//! The program is, in order: our headers and what Rust expects, the defines, CUDA's headers for the
//! parameters' types, generated types, the user's sources, the kernels in the body form, and the
//! statements that start the proof.

use std::collections::HashSet;

use super::claims::{Claims, Site};
use super::definitions::{Definitions, pointer, slice, tensor};
use super::elementwise;
use super::function::{cpp_name, definition, leaves_slices_to_guards};
use super::macros::{self, BareIntegers};
use crate::description::{Contents, Form, Kernel, Origin, Type, Unit};
use crate::source::outline::END_MARK;
use crate::source::{GENERATED_MARK, Vocabulary, is_qualified_name, line_directive, tokens};
use crate::{Error, Problem, Program};

const SLICE: (&str, &str) = ("cuda_rt/slice.cuh", include_str!("slice.cuh"));
const TENSOR: (&str, &str) = ("cuda_rt/tensor.cuh", include_str!("tensor.cuh"));
const PROOF: (&str, &str) = ("cuda_rt/proof.cuh", include_str!("proof.cuh"));
const KERNEL_PROOF: (&str, &str) = ("cuda_rt/kernel_proof.cuh", include_str!("kernel_proof.cuh"));

/// The generated header that includes those, and says what Rust expects.
const PROLOGUE: &str = "cuda_rt/expected.cuh";

/// Marks what follows as generated, for diagnostics and the simulator.
const GENERATED: &str = "#line 1 \"cuda_rt/generated\"\n";

/// The choices in making a program. [`Plan::first`] is right for nearly all.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// Whether to prove by a cast alone, where all declarations are generated from plain types.
    pub(super) short_proof: bool,
    /// Whether to define the structs and enums that the source appears not to.
    pub(super) generate_types: bool,
    pub(super) bare_integers: BareIntegers,
}

impl Plan {
    pub(super) fn first(contents: &Contents<'_>) -> Self {
        let is_plain = |kernel: &&Kernel<'_>| plain_types(kernel).is_some();
        let short_proof = contents.variables.is_empty() && contents.kernels.iter().all(is_plain);
        Self { short_proof, generate_types: true, bare_integers: BareIntegers::pasted_in(contents) }
    }
}

/// A program, and what is needed to make sense of the compiler's answer.
pub(super) struct Assembly<'a> {
    /// Its name expressions are those of the kernels, and then those of the variables.
    pub(super) program: Program,
    pub(super) claims: Claims<'a>,
    /// Whether it defines a struct or enum that the source might have defined unseen.
    pub(super) generated_types: bool,
    /// Whether the user's C++ may have a struct or enum of which a template cannot see enough.
    pub(super) needs_inspection: bool,
}

pub(super) fn assemble<'a>(contents: &Contents<'a>, plan: Plan) -> Result<Assembly<'a>, Error> {
    let Contents { unit, kernels, variables } = contents;
    let is_named = |ty| matches!(ty, Type::Struct(_) | Type::Enum(_));
    let has_named_types = contents.types().any(|ty| ty.any_inside(&is_named));
    let vocabulary = Vocabulary::of(unit.texts().filter(|_| has_named_types));
    let mut definitions = Definitions::new(&vocabulary, plan.generate_types);
    let mut visited = HashSet::new();
    contents.types().for_each(|ty| definitions.supply_mentioned(ty, &mut visited));

    let guarded_slices = leaves_slices_to_guards(kernels);
    let mut bodies = String::new();
    let mut names = Vec::new();
    for &kernel in kernels {
        let name = cpp_name(kernel, &mut definitions);
        match kernel.form {
            Form::Body(body) => {
                bodies += &definition(kernel, body, guarded_slices, &mut definitions)
            }
            Form::Declared { .. } => check_name(&name, Site::Kernel(kernel))?,
        }
        names.push(name);
    }
    let mut program = Program::new(unit.name, format!("#include \"{PROLOGUE}\"\n"));
    let mut claims = Claims::default();
    for (kernel, name) in kernels.iter().zip(&names) {
        program.name_expressions.push(match plain_types(kernel).filter(|_| plan.short_proof) {
            Some(types) => claims.exact_kernel(kernel, name, &types),
            None => claims.kernel(kernel, name, &mut definitions),
        });
    }
    for variable in variables {
        check_name(variable.name, Site::Variable(variable))?;
        program.name_expressions.push(claims.variable(
            variable,
            is_managed(unit, variable.name),
            &mut definitions,
        ));
    }

    let source = &mut program.source;
    *source += &macros::defines(unit, plan.bare_integers)?;
    *source += &includes(&definitions.headers);
    source.extend([GENERATED, &definitions.declarations, &definitions.before_source]);
    for text in unit.sources {
        source.extend([&line_directive(text.line, text.file), text.text, "\n"]);
    }
    // A declaration that the source leaves open is then an error of its last line, and not of ours.
    if let Some(last) = unit.sources.last() {
        *source += &line_directive(last.last_line(), last.file);
        source.extend([&END_MARK.concat(), " ", GENERATED_MARK, "\n"]);
    }
    source.extend([GENERATED, &definitions.after_source, &bodies, GENERATED]);
    *source += &includes(claims.headers.difference(&definitions.headers));
    *source += &claims.after_source();
    program.headers = headers(contents, &claims, plan, guarded_slices)?;
    program.options = options(contents);
    program.searched = unit.include_dirs.iter().map(|&folder| folder.to_owned()).collect();

    let needs_inspection = needs_inspection(contents, &definitions);
    Ok(Assembly { program, claims, generated_types: definitions.generated_any(), needs_inspection })
}

fn headers(
    contents: &Contents<'_>,
    claims: &Claims<'_>,
    plan: Plan,
    guarded_slices: bool,
) -> Result<Vec<(String, String)>, Error> {
    let unit = contents.unit;
    let ours = our_headers(contents, plan);
    let switch = if guarded_slices { "#define CUDA_RT_GUARDED_SLICES\n" } else { "" };
    let includes: String = ours.iter().map(|(name, _)| format!("#include \"{name}\"\n")).collect();
    let prologue = format!("{switch}{includes}{}", claims.before_source());
    let texts: Vec<_> = ours.iter().map(|(_, text)| *text).collect();
    let prologue = format!("#pragma once\n{}", macros::shielded(&prologue, &texts, unit)?);

    let mut headers: Vec<(&str, &str)> = ours;
    headers.push((PROLOGUE, &prologue));
    for header in unit.headers {
        if header.name.starts_with("cuda_rt/") {
            let text = format!(
                "`{}` has a header `{}`, but that folder is cuda-rt's own; rename it",
                unit.name, header.name
            );
            return Err(Problem { place: None, parameter: None, text }.into());
        }
        headers.push((header.name, header.text));
    }
    Ok(headers.into_iter().map(|(name, text)| (name.to_owned(), text.to_owned())).collect())
}

/// Only those that are needed, since each adds to the time of a small compile.
fn our_headers(contents: &Contents<'_>, plan: Plan) -> Vec<(&'static str, &'static str)> {
    let mut ours = vec![SLICE];
    if contents.types().any(|ty| matches!(ty, Type::Tensor { .. }))
        || contents.unit.texts().any(|text| text.contains("cuda_rt") && text.contains("tensor"))
    {
        ours.push(TENSOR);
    }
    if contents.kernels.iter().any(|kernel| !kernel.options.roles.is_empty()) {
        ours.extend(elementwise::HEADERS);
    }
    if !plan.short_proof {
        ours.extend([PROOF, KERNEL_PROOF]);
    }
    ours
}

fn options(contents: &Contents<'_>) -> Vec<String> {
    let Unit { options: given, defines, .. } = *contents.unit;
    let mut options = Vec::new();
    // The user's file would come first otherwise, with its macros.
    if macros::has_pre_include(given) {
        options.push(format!("--pre-include={PROLOGUE}"));
    }
    options.extend(given.iter().map(|&option| option.to_owned()));
    let is_wide = |ty| matches!(ty, Type::Scalar(scalar) if scalar.size() > size_of::<u64>());
    let needs_wide = contents.types().any(|ty| ty.any_inside(&is_wide))
        || defines.iter().any(|define| define.number.is_some_and(|number| number.is_wide()));
    if needs_wide && !given.iter().any(|option| option.ends_with("-device-int128")) {
        options.push("--device-int128".to_owned());
    }
    options
}

/// Whether the source declares a `__managed__` variable of this name.
fn is_managed(unit: &Unit<'_>, name: &str) -> bool {
    let name = name.rsplit("::").next().unwrap_or(name);
    unit.texts().filter(|text| text.contains("__managed__")).any(|text| {
        let mut in_declaration = false;
        tokens(text).any(|token| {
            in_declaration = token.text == "__managed__" || (in_declaration && token.text != ";");
            in_declaration && token.text == name
        })
    })
}

/// Only an enum, or a struct with padding, can pass the proof and still differ.
fn needs_inspection(contents: &Contents<'_>, definitions: &Definitions<'_>) -> bool {
    let is_in_doubt = |ty: Type, declaration_is_ours: bool| {
        ty.any_inside(&|ty| {
            let id = match ty {
                Type::Struct(it) if it.origin == Origin::Derived && it.has_padding() => (it.id)(),
                Type::Enum(it) => (it.id)(),
                _ => return false,
            };
            !(declaration_is_ours && definitions.has_generated(id))
        })
    };
    let has_doubts = |kernel: &&Kernel<'_>| {
        let is_ours = matches!(kernel.form, Form::Body(_));
        kernel.parameters.iter().any(|parameter| is_in_doubt(parameter.ty, is_ours))
    };
    contents.kernels.iter().any(has_doubts)
        || contents.variables.iter().any(|variable| is_in_doubt(variable.ty, false))
}

/// The parameters' types, if the declaration is generated and they have no layout to prove.
fn plain_types(kernel: &Kernel<'_>) -> Option<String> {
    fn spell(ty: Type) -> Option<String> {
        match ty.resolved() {
            Type::Void => Some("void".to_owned()),
            Type::Scalar(scalar) => Some(scalar.cpp_name().to_owned()),
            Type::Pointer { pointee, mutable } => Some(pointer(&spell(*pointee)?, mutable)),
            Type::Slice { element, mutable } => Some(slice(&spell(*element)?, mutable)),
            Type::Tensor { element, rank, mutable } => {
                Some(tensor(&spell(*element)?, rank, mutable))
            }
            _ => None,
        }
    }
    let Form::Body(_) = kernel.form else { return None };
    let types = kernel.parameters.iter().map(|parameter| spell(parameter.ty));
    Some(types.collect::<Option<Vec<_>>>()?.join(", "))
}

fn includes<'a>(headers: impl IntoIterator<Item = &'a &'static str>) -> String {
    headers.into_iter().map(|header| format!("#include <{header}>\n")).collect()
}

fn check_name(name: &str, site: Site<'_>) -> Result<(), Error> {
    if is_qualified_name(name) {
        return Ok(());
    }
    let text = format!(
        "{name:?} is not a C++ name; write one like `scale`, `ops::scale` or `scale<float, 4>`"
    );
    Err(Problem { text, ..site.problem("") }.into())
}
