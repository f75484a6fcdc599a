//! The `build-check` feature: runs NVRTC during the build, and reports what it says through rustc.
//!
//! A macro sees only how a type is spelled. Where that is not enough to write the C++ that will be
//! compiled at run time, `float` stands in, and only an error of syntax is reported, which no other
//! type or definition could cure.

pub(crate) mod bind_all;
mod types;

use cuda_rt_compile::description::{self, Form, KernelOptions, Type};
use cuda_rt_compile::signature::check_unit;
use cuda_rt_compile::source::line_directive;
use cuda_rt_compile::{Class, Diagnostic, Error, Problem, Severity, Target};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

use self::types::{Types, element, roles};
use crate::ast::{Annotated, Function, conditions};
use crate::errors::Errors;
use crate::names;
use crate::string::position;
use crate::unit::{Text, Unit};

/// The GPU is not known yet, so code is in error only if it compiles for none of these.
const ARCHITECTURES: [&str; 5] = ["sm_80", "sm_90a", "sm_100a", "sm_120a", "sm_75"];

/// Reports the item's C++ errors, and returns items that raise its warnings.
pub(crate) fn run(annotated: &Annotated, unit: &Unit, errors: &mut Errors) -> TokenStream {
    // A value that only rustc knows may decide which branch of an `#if` is C++ at all.
    if annotated.options.defines.iter().any(|define| define.text().is_none()) {
        return TokenStream::new();
    }
    let view = View::new(annotated, unit);
    let error = match view.check() {
        Ok(_) if !view.complete => return TokenStream::new(),
        Ok(diagnostics) => {
            let warnings = diagnostics.iter().filter(|it| it.severity == Severity::Warning);
            let warnings =
                warnings.filter_map(|it| Some(warning(view.span_of(it)?, &describe(it))));
            return warnings.collect();
        }
        Err(error) => error,
    };
    let whole = annotated.name.span();
    let mut failures = error.diagnostics().iter().filter(|it| it.severity == Severity::Error);
    let is_syntax =
        |it: &&Diagnostic| matches!(it.class(), Class::Syntax | Class::MissingSemicolon);
    let mut report = |it: &Diagnostic, help: &str| {
        errors.at(view.span_of(it).unwrap_or(whole), describe(it) + help)
    };
    match &error {
        Error::Compile { .. } | Error::Signature(_) if !view.complete => {
            failures.next().filter(is_syntax).into_iter().for_each(|it| report(it, ""));
        }
        Error::Compile { advice, .. } if failures.clone().next().is_some() => {
            let mut help = advice.as_ref().map(|advice| format!("\nhelp: {advice}"));
            failures.for_each(|it| report(it, &help.take().unwrap_or_default()));
        }
        Error::Compile { .. } => errors.at(whole, &error),
        Error::Signature(mismatch) => {
            mismatch.problems.iter().for_each(|it| errors.at(view.span_of_problem(it), it));
        }
        _ => return warning(whole, &format!("`build-check` did not check this C++: {error}")),
    }
    TokenStream::new()
}

/// What can be told of an item from its tokens alone.
struct View<'a> {
    annotated: &'a Annotated,
    unit: &'a Unit,
    kernels: Vec<Kernel<'a>>,
    /// Whether this is all that the compiler will be given at run time.
    complete: bool,
}

struct Kernel<'a> {
    function: &'a Function,
    body: Option<Text>,
    name: String,
    position: (String, u32),
    parameters: Vec<(String, Type)>,
    roles: &'static [description::Role],
}

impl<'a> View<'a> {
    fn new(annotated: &'a Annotated, unit: &'a Unit) -> Self {
        let mut types = Types { all_known: true };
        // A variable's type can bring a definition with it, as a parameter's can.
        for variable in &annotated.variables {
            let element = types.of(element(&variable.ty));
            types.all_known &= matches!(element, Type::Scalar(_)) && element.size() <= 8;
        }
        let mut kernels = Vec::new();
        let mut complete = types.all_known;
        for (function, body) in annotated.functions.iter().zip(&unit.bodies) {
            let always_built = conditions(&function.attributes).is_empty();
            let mut types = Types { all_known: always_built && !function.is_generic() };
            let parameters = function.parameters.iter();
            let parameters =
                parameters.map(|it| (names::plain(&it.name), types.of(&it.ty))).collect();
            complete &= types.all_known;
            if types.all_known || (always_built && body.is_some()) {
                kernels.push(Kernel {
                    function,
                    body: body.as_ref().map(|body| with_stand_in_generics(function, body)),
                    name: function.name(),
                    position: position(function.signature.ident.span()),
                    parameters,
                    roles: roles(function),
                });
            }
        }
        Self { annotated, unit, kernels, complete }
    }

    fn check(&self) -> Result<Vec<Diagnostic>, Error> {
        describe_unit(self.annotated, self.unit, |unit| self.check_in(unit))
    }

    fn check_in(&self, unit: description::Unit<'_>) -> Result<Vec<Diagnostic>, Error> {
        let parameters: Vec<_> = self.kernels.iter().map(Kernel::parameters).collect();
        let kernels: Vec<_> = (self.kernels.iter().zip(&parameters))
            .map(|(kernel, parameters)| kernel.description(&unit, parameters))
            .collect();
        let unit = description::Unit { kernels: &kernels.iter().collect::<Vec<_>>(), ..unit };

        let check = |arch: &str| check_unit(&unit, &Target::cubin(arch.parse()?));
        let [usual, others @ ..] = ARCHITECTURES;
        check(usual).or_else(|error| others.into_iter().find_map(|it| check(it).ok()).ok_or(error))
    }

    /// The string that holds the line of a diagnostic, or that brings in its file.
    fn span_of(&self, diagnostic: &Diagnostic) -> Option<Span> {
        let file = diagnostic.file.as_deref()?;
        let line = diagnostic.line?;
        let texts = || {
            self.unit
                .sources
                .iter()
                .chain(&self.unit.linked)
                .chain(self.unit.bodies.iter().flatten())
        };
        let before = texts().filter(|text| text.file == file && text.line <= line);
        let directive = line_directive(1, file);
        let in_header = || self.unit.headers.iter().any(|it| it.text.starts_with(&directive));
        let includer = || texts().find(|text| text.text.contains("include") && in_header());
        before.max_by_key(|text| text.line).or_else(includer).map(|text| text.span)
    }

    /// The function that a failed proof is about.
    fn span_of_problem(&self, problem: &Problem) -> Span {
        let is_subject = |kernel: &&Kernel<'_>| problem.place.as_ref() == Some(&kernel.position);
        let Some(Kernel { function, .. }) = self.kernels.iter().find(is_subject) else {
            return self.annotated.name.span();
        };
        let parameter = problem.parameter.and_then(|position| function.parameters.get(position));
        parameter.map_or(&function.signature.ident, |parameter| &parameter.name).span()
    }
}

impl Kernel<'_> {
    fn parameters(&self) -> Vec<description::Parameter<&str>> {
        let parameters = self.parameters.iter().zip(&self.function.parameters);
        let parameters = parameters.map(|((name, ty), declared)| description::Parameter {
            name: name.as_str(),
            ty: *ty,
            grid_constant: declared.grid_constant.is_some(),
        });
        parameters.collect()
    }

    fn description<'a>(
        &'a self,
        unit: &'a description::Unit<'a>,
        parameters: &'a [description::Parameter<&'a str>],
    ) -> description::Kernel<'a> {
        let cpp_name = self.function.options.name.as_ref().map(|name| name.value.as_str());
        let checked = self.function.options.checked.is_some();
        description::Kernel {
            unit,
            name: &self.name,
            file: &self.position.0,
            line: self.position.1,
            form: self
                .body
                .as_ref()
                .map_or(Form::Declared { cpp_name }, |it| Form::Body(borrowed(it))),
            parameters,
            template_arguments: &[],
            options: KernelOptions { checked, roles: self.roles, ..KernelOptions::default() },
        }
    }
}

/// Calls `read` with the description of an item's C++, without its kernels and variables.
fn describe_unit<R>(
    annotated: &Annotated,
    unit: &Unit,
    read: impl FnOnce(description::Unit<'_>) -> R,
) -> R {
    let options = &annotated.options;
    let sources = unit.sources.iter().filter(|source| source.conditions.is_empty());
    let headers = unit
        .headers
        .iter()
        .map(|it| description::EmbeddedHeader { name: it.name.as_str(), text: it.text.as_str() });
    let names: Vec<_> = options.defines.iter().map(|it| names::plain(&it.name)).collect();
    let defines = names.iter().zip(&options.defines).map(|(name, define)| description::Define {
        name: name.as_str(),
        value: define.text().unwrap_or_default(),
        number: None,
    });
    read(description::Unit {
        name: &names::plain(&annotated.name),
        sources: &sources.map(borrowed).collect::<Vec<_>>(),
        linked: &unit.linked.iter().map(borrowed).collect::<Vec<_>>(),
        include_dirs: &options.include_dirs.iter().map(|it| it.value.as_str()).collect::<Vec<_>>(),
        headers: &headers.collect::<Vec<_>>(),
        defines: &defines.collect::<Vec<_>>(),
        options: &options.options.iter().map(|it| it.value.as_str()).collect::<Vec<_>>(),
        kernels: &[],
        variables: &[],
    })
}

/// NVRTC does not parse a template until it is instantiated, which a check of syntax never does.
/// So a generic body is checked as a plain one that starts by defining its generics.
fn with_stand_in_generics(function: &Function, body: &Text) -> Text {
    let generics = &function.signature.generics;
    let types =
        generics.type_params().map(|it| format!("typedef float {};", names::plain(&it.ident)));
    let constants = generics.const_params();
    let constants = constants.map(|it| format!("constexpr int {} = 1;", names::plain(&it.ident)));
    let definitions: String = types.chain(constants).collect();
    let text = format!("{definitions}\n{}{}", line_directive(body.line, &body.file), body.text);
    if function.is_generic() { Text { text, ..body.clone() } } else { body.clone() }
}

fn borrowed(text: &Text) -> description::Text<&str> {
    description::Text { text: &text.text, file: &text.file, line: text.line }
}

fn describe(diagnostic: &Diagnostic) -> String {
    let place = match (&diagnostic.file, diagnostic.line) {
        (Some(file), Some(line)) => format!("{file}:{line}: "),
        _ => String::new(),
    };
    let mut lines = vec![place + &diagnostic.message];
    lines.extend(diagnostic.source_text.iter().map(|text| format!("    {}", text.trim())));
    lines.extend(diagnostic.notes.iter().cloned());
    lines.join("\n")
}

/// Stable Rust lets a macro raise a warning only by using something deprecated.
fn warning(span: Span, message: &str) -> TokenStream {
    let name = quote_spanned!(span=> nvrtc_warning);
    quote! {
        const _: () = {
            #[deprecated(note = #message)]
            const fn #name() {}
            #name()
        };
    }
}
