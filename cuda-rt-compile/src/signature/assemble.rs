//! Turns descriptions into the program that NVRTC compiles.
//!
//! The program is, in order: our headers, the defines, CUDA's headers for the parameters' types,
//! generated types, the user's sources, the kernels in the body form, and the proof.

use std::any::TypeId;
use std::collections::HashSet;
use std::fmt::Write;

use super::claims::Claims;
use super::definitions::{Definitions, head};
use super::error::SignatureError;
use super::names::{Vocabulary, identifier, is_identifier, is_qualified_name, is_word};
use super::{Define, Kernel, TemplateValue, Text, Type, Unit, Variable};
use crate::Program;
use crate::source::{TokenKind, line_directive, tokens};

const OUR_HEADERS: [(&str, &str); 3] = [
    ("cuda_rt/slice.cuh", include_str!("slice.cuh")),
    ("cuda_rt/proof.cuh", include_str!("proof.cuh")),
    ("cuda_rt/kernel_proof.cuh", include_str!("kernel_proof.cuh")),
];

/// The first line of every program.
pub(super) const PROOF_INCLUDE: &str = "#include \"cuda_rt/kernel_proof.cuh\"\n";

/// Marks what follows as generated, for diagnostics and the simulator.
const GENERATED: &str = "#line 1 \"cuda_rt/generated\"\n";

/// Starts the C++ name of a kernel in the body form, and keeps `exp` and `max` clear of CUDA's own.
const GENERATED_PREFIX: &str = "kernel_";

/// What one program holds.
#[derive(Clone)]
pub(super) struct Contents<'a> {
    pub(super) unit: &'a Unit<'a>,
    pub(super) kernels: Vec<&'a Kernel<'a>>,
    pub(super) variables: Vec<&'a Variable<'a>>,
}

impl<'a> Contents<'a> {
    pub(super) fn of(unit: &'a Unit<'a>) -> Self {
        Self { unit, kernels: unit.kernels.to_vec(), variables: unit.variables.to_vec() }
    }
}

/// A program, and what is needed to make sense of the compiler's answer.
pub(super) struct Assembly<'a> {
    /// Its name expressions are those of the kernels, and then those of the variables.
    pub(super) program: Program,
    pub(super) claims: Claims<'a>,
    /// Whether it defines a struct or enum that the source might have defined unseen.
    pub(super) generated_types: bool,
}

/// Builds the program. With `generate_types`, it defines the types that the source appears not to.
pub(super) fn assemble<'a>(
    contents: &Contents<'a>,
    generate_types: bool,
) -> Result<Assembly<'a>, SignatureError> {
    let Contents { unit, kernels, variables } = contents;
    let types = || {
        let of_kernels = kernels.iter().flat_map(|kernel| types_of(kernel));
        of_kernels.chain(variables.iter().map(|variable| variable.ty))
    };
    let has_named_types = types().any(|ty| any_inside(ty, is_named, &mut HashSet::new()));
    let vocabulary = if has_named_types { Vocabulary::of(unit) } else { Vocabulary::default() };
    let mut definitions = Definitions::new(&vocabulary, generate_types);
    let mut visited = HashSet::new();
    types().for_each(|ty| definitions.supply_mentioned(ty, &mut visited));

    let (mut bodies, mut names) = (String::new(), Vec::new());
    for kernel in kernels {
        names.push(cpp_name(kernel, &mut definitions)?);
        if let Some(body) = kernel.body {
            bodies += &definition(kernel, body, &mut definitions);
        }
    }
    let mut program = Program::new(unit.name, String::new());
    let mut claims = Claims::default();
    for (kernel, name) in kernels.iter().zip(&names) {
        program.name_expressions.push(claims.kernel(kernel, name, &mut definitions));
    }
    for variable in variables {
        check_name(variable.name, variable.file, variable.line)?;
        program.name_expressions.push(claims.variable(variable, &mut definitions));
    }

    let source = &mut program.source;
    source.push_str(PROOF_INCLUDE);
    for define in unit.defines {
        *source += &directive(define, unit)?;
    }
    *source += &includes(&definitions.headers);
    source.extend([GENERATED, &definitions.declarations, &definitions.before_source]);
    for text in unit.sources {
        source.extend([&line_directive(text.line, text.file), text.text, "\n"]);
    }
    source.extend([GENERATED, &definitions.after_source, &bodies, GENERATED]);
    *source += &includes(claims.headers.difference(&definitions.headers));
    *source += &claims.text();

    let users = unit.headers.iter().map(|header| (header.name, header.text));
    let headers = OUR_HEADERS.into_iter().chain(users);
    program.headers = headers.map(|(name, text)| (name.to_owned(), text.to_owned())).collect();
    program.options = unit.options.iter().map(|&option| option.to_owned()).collect();
    let is_wide = |ty| matches!(ty, Type::Scalar(scalar) if scalar.size() > size_of::<u64>());
    if types().any(|ty| any_inside(ty, is_wide, &mut HashSet::new()))
        && !unit.options.iter().any(|option| option.ends_with("-device-int128"))
    {
        program.options.push("--device-int128".to_owned());
    }
    Ok(Assembly { program, claims, generated_types: definitions.generated_any() })
}

fn types_of<'a>(kernel: &Kernel<'a>) -> impl Iterator<Item = Type> + use<'a> {
    let arguments = kernel.template_arguments.iter().map(|argument| match argument.value {
        TemplateValue::Type(ty) => ty,
        TemplateValue::Const(scalar, _) => Type::Scalar(scalar),
    });
    kernel.parameters.iter().map(|parameter| parameter.ty).chain(arguments)
}

fn is_named(ty: Type) -> bool {
    matches!(ty, Type::Struct(_) | Type::Enum(_))
}

/// Whether `ty`, or anything that it holds or points to, passes the test.
fn any_inside(ty: Type, test: fn(Type) -> bool, visited: &mut HashSet<TypeId>) -> bool {
    match ty.resolved() {
        ty if test(ty) => true,
        Type::Pointer { pointee: inner, .. }
        | Type::Slice { element: inner, .. }
        | Type::Array { element: inner, .. } => any_inside(*inner, test, visited),
        Type::Struct(definition) if visited.insert((definition.id)()) => {
            definition.fields.iter().any(|field| any_inside(field.ty, test, visited))
        }
        Type::Enum(definition) => test(Type::Scalar(definition.repr)),
        _ => false,
    }
}

fn includes<'a>(headers: impl IntoIterator<Item = &'a &'static str>) -> String {
    headers.into_iter().map(|header| format!("#include <{header}>\n")).collect()
}

/// A directive rather than an option, so that it comes after our headers and cannot change them.
fn directive(define: &Define<'_>, unit: &Unit<'_>) -> Result<String, SignatureError> {
    let Define { name, value } = *define;
    let refuse = |problem: &str| {
        let unit = unit.name;
        Err(SignatureError::new(format!(
            "cannot define {name:?} as {value:?} for `{unit}`: {problem}"
        )))
    };
    let (word, parameters) = name.split_at(name.find('(').unwrap_or(name.len()));
    let is_list = |list: &str| list.chars().all(|c| is_word(c) || matches!(c, ',' | ' ' | '.'));
    let list = parameters.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    if !is_identifier(word) || !(parameters.is_empty() || list.is_some_and(is_list)) {
        return refuse("a macro's name is made of ASCII letters, digits and `_`");
    }
    let line = format!("#define {name} {value}\n");
    let ends_by_itself = tokens(&line).last().is_some_and(|last| last.kind == TokenKind::LineEnd);
    // Before C++17, `??/` is a backslash.
    if value.contains(['\n', '\r', '\0']) || !ends_by_itself || value.trim_end().ends_with("??/") {
        return refuse("the value must be one line, with no open comment and no final backslash");
    }
    Ok(line)
}

fn check_name(name: &str, file: &str, line: u32) -> Result<(), SignatureError> {
    if is_qualified_name(name) {
        return Ok(());
    }
    Err(SignatureError::new(format!(
        "{file}:{line}: {name:?} is not a C++ name; write one like `scale`, `ops::scale` or \
         `scale<float, 4>`"
    )))
}

/// The name of a kernel in the body form.
fn generated_name(kernel: &Kernel<'_>) -> String {
    format!("{GENERATED_PREFIX}{}", identifier(kernel.name))
}

/// Gives kernels in the body form their Rust names in a driver's `report`. Both it and `known`,
/// which has the Rust names of the kernels that it may be about, put names in backticks.
pub fn with_rust_name(report: &str, known: &str) -> String {
    let names = known.split('`').skip(1).step_by(2).filter_map(|name| name.split('<').next());
    let endings = names.flat_map(|name| [(name, '`'), (name, '<')]);
    endings.fold(report.to_owned(), |report, (name, end)| {
        let generated = format!("kernel `{GENERATED_PREFIX}{}{end}", identifier(name));
        report.replace(&generated, &format!("kernel `{name}{end}"))
    })
}

/// What C++ calls this kernel, or this instance of it.
fn cpp_name(
    kernel: &Kernel<'_>,
    definitions: &mut Definitions<'_>,
) -> Result<String, SignatureError> {
    let pattern = match kernel.body {
        Some(_) => generated_name(kernel),
        None => kernel.cpp_name.unwrap_or(kernel.name).to_owned(),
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
    if kernel.body.is_none() {
        check_name(&name, kernel.file, kernel.line)?;
    }
    if !arguments.is_empty() && !pattern.contains(['{', '<']) {
        let spelled = arguments.iter().map(|argument| definitions.spell_argument(argument.value));
        let _ = write!(name, "<{}>", spelled.collect::<Vec<_>>().join(", "));
    }
    Ok(name)
}

/// The `__global__` function for a kernel in the body form.
fn definition(kernel: &Kernel<'_>, body: Text<'_>, definitions: &mut Definitions<'_>) -> String {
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
    let block_threads = kernel.block.map(|block| block.map(u64::from).iter().product::<u64>());
    let bounds = match (kernel.launch_bounds, block_threads) {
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
        "{}{head}__global__ void {bounds}{}({parameters}) {{\n{}{}\n{}}}\n",
        line_directive(kernel.line, kernel.file),
        generated_name(kernel),
        line_directive(body.line, body.file),
        body.text,
        line_directive(last_line, body.file),
    )
}
