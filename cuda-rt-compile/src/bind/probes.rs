//! Adds kernels to a program whose only use is that the compiler describes their parameters.
//!
//! A probe that does not compile is set aside like any kernel that is not asked for, and its absence
//! is an answer too: the field is private, or the type incomplete.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use cuda_rt_ptx::{Edits, Outline as PtxOutline};

use super::templates::Template;
use crate::engine::{Depth, named_arch, request};
use crate::reflect::{CppType, Declarations, Function, Line, TypeRef};
use crate::source::host::is_library;
use crate::source::outline::{Item, Kind, Outline};
use crate::source::{Vocabulary, line_directive};
use crate::{Class, Error, Image, Program, Severity, Target};

const HEADER: (&str, &str) = ("cuda_rt/probes.cuh", include_str!("probes.cuh"));

/// Most kernels compile for this GPU, and those for it alone do too.
const ARCHITECTURE: &str = "sm_90a";

/// A program, and the questions about it.
pub(super) struct Probes<'a> {
    original: &'a Program,
    pub(super) outline: Outline<'a>,
    pub(super) vocabulary: Vocabulary<'a>,
    /// The positions of the items that define a kernel, and what each is a template of.
    pub(super) kernels: Vec<(usize, Option<Result<Template, String>>)>,
    /// With the probes that stand beside those.
    program: Program,
    target: Target,
    /// The expression for each type that is asked about, and its probe's number.
    types: HashMap<String, usize>,
}

/// What the compiler says of a program with its probes.
pub(super) struct Answers {
    pub(super) cpp: Declarations,
    pub(super) image: Arc<Image>,
    /// The symbols of the kernels and of the variables.
    pub(super) kernels: Vec<String>,
    pub(super) variables: Vec<String>,
    files: HashMap<u32, String>,
    /// The symbols of each probe: one, or one for each instance.
    probes: HashMap<String, Vec<String>>,
}

/// What a probe has found out about a type.
pub(super) struct TypeFacts {
    /// With its scopes and its template arguments.
    pub(super) name: String,
    pub(super) alignment: u64,
    /// The type, with its members.
    pub(super) complete: TypeRef,
}

impl<'a> Probes<'a> {
    pub(super) fn new(original: &'a Program) -> Result<Self, Error> {
        let exact = Self::with_loose(original, &HashSet::new())?;
        let templates = exact.kernels.iter().filter(|(_, it)| matches!(it, Some(Ok(_))));
        let mut failed: HashSet<_> = templates.map(|(position, _)| *position).collect();
        // A marker that a class refuses takes that class away from every kernel, or ends the compile.
        // So a probe that fails is replaced, and not just left unanswered.
        if !failed.is_empty()
            && let Ok(answers) = exact.ask()
        {
            let active = answers.active();
            failed.retain(|position| {
                active.contains(position)
                    && !answers.probes.contains_key(&format!("cuda_rt_template_{position}"))
            });
        }
        if failed.is_empty() { Ok(exact) } else { Self::with_loose(original, &failed) }
    }

    /// `loose` has the positions of the templates that get their loose probe.
    fn with_loose(original: &'a Program, loose: &HashSet<usize>) -> Result<Self, Error> {
        let headers = original.headers.iter().map(|(name, text)| (&**name, &**text));
        let texts: Vec<_> =
            [(&*original.name, &*original.source)].into_iter().chain(headers).collect();
        let outline = Outline::of(&texts, is_library);
        let mut edits: Vec<_> = texts.iter().map(|_| Edits::default()).collect();
        let mut kernels = Vec::new();
        let defines_kernel = |(_, it): &(_, &Item<'_>)| {
            it.head.kind == Kind::Kernel && it.head.body.is_some() && !it.head.is_instance
        };
        for (position, item) in outline.items.iter().enumerate().filter(defines_kernel) {
            let template = item.head.template.as_ref().map(|_| Template::of(&outline, item));
            // Beside the kernel, a probe has its namespace, its macros and its conditions.
            let mut text = format!("\n{}", line_directive(1, &format!("probe/{position}")));
            let _ = writeln!(text, "__global__ void cuda_rt_active_{position}() {{}}");
            if let Some(Ok(template)) = &template {
                let name = format!("cuda_rt_template_{position}");
                text += &match loose.contains(&position) {
                    true => template.loose_probe(&name),
                    false => template.probe(&name),
                };
            }
            if let Some(last) = outline.words(item).last() {
                text += &line_directive(last.place.line, &last.place.path());
                edits[item.file].insert(last.span().end, text);
            }
            kernels.push((position, template));
        }
        let mut changed = edits
            .into_iter()
            .zip(&texts)
            .map(|(edits, (name, text))| ((*name).to_owned(), edits.apply(text)));
        let (_, source) = changed.next().unwrap_or_default();
        // The first line includes cuda-rt's own headers.
        let source = source.replacen('\n', &format!("\n#include <{}>\n", HEADER.0), 1);
        let headers = changed.chain([(HEADER.0.into(), HEADER.1.into())]).collect();
        let arch = named_arch(original)?.map_or_else(|| ARCHITECTURE.parse(), Ok)?;
        Ok(Self {
            original,
            vocabulary: Vocabulary::of(
                texts.iter().filter(|it| !it.0.starts_with("cuda_rt/")).map(|it| it.1),
            ),
            outline,
            kernels,
            program: Program {
                source,
                headers,
                name_expressions: vec!["&cuda_rt_wanted".into()],
                ..original.clone()
            },
            target: Target::ptx(arch),
            types: HashMap::new(),
        })
    }

    /// Asks about these types too. Returns whether any is new.
    pub(super) fn add_types(&mut self, expressions: Vec<String>) -> bool {
        let before = self.types.len();
        for expression in expressions {
            let number = self.types.len();
            if *self.types.entry(expression.clone()).or_insert(number) == number {
                let core = format!("cuda_rt_core<{expression}>");
                // The compiler describes a struct's members only if some code needs its size.
                let _ = writeln!(
                    self.program.source,
                    "{}__global__ void cuda_rt_type_{number}({core}* cuda_rt_it, char (*)[alignof({core})]) {{ cuda_rt_it += 1; }}",
                    line_directive(1, &format!("probe/type/{number}")),
                );
            }
        }
        self.types.len() > before
    }

    pub(super) fn ask(&self) -> Result<Answers, Error> {
        // The errors of the program by itself are those that the user can read.
        let own_error =
            |error| request(self.original, &self.target, Depth::Code).err().unwrap_or(error);
        let (cpp, image) =
            Declarations::of(self.program.clone(), &self.target).map_err(own_error)?;
        let ptx = PtxOutline::parse(image.ptx()).unwrap_or_default();
        let entries = ptx.functions.iter().filter(|it| it.is_kernel && it.body.is_some());
        let mut kernels = Vec::new();
        let mut probes = HashMap::<_, Vec<_>>::new();
        for entry in entries {
            let name = cpp
                .functions
                .get(&entry.name)
                .map_or("", |it| it.name.split('<').next().unwrap_or_default());
            match name.starts_with("cuda_rt_") {
                true => probes.entry(name.to_owned()).or_default().push(entry.name.clone()),
                false => kernels.push(entry.name.clone()),
            }
        }
        let variables = ptx.module_variables().map(|it| it.name.clone()).collect();
        let files = ptx.files.into_iter().map(|file| (file.number, file.path)).collect();
        Ok(Answers { cpp, image, kernels, variables, files, probes })
    }

    /// `None` if the type has not been asked about, and an error if it cannot be named or is incomplete.
    pub(super) fn facts(
        &self,
        answers: &Answers,
        expression: &str,
    ) -> Option<Result<TypeFacts, ()>> {
        let probe = format!("cuda_rt_type_{}", self.types.get(expression)?);
        let facts = answers.instances(&probe).next().and_then(|(symbol, function)| {
            let pointee =
                |position: usize| match answers.cpp.resolve(function.parameters.get(position)?.1) {
                    CppType::Pointer(pointee) => Some(*pointee),
                    _ => None,
                };
            let CppType::Array { lengths, .. } = answers.cpp.resolve(pointee(1)?) else {
                return None;
            };
            let parameters = parameter_list(symbol)?;
            let (name, _) = parameters.strip_prefix('(')?.rsplit_once("*, char")?;
            Some(TypeFacts {
                name: name.to_owned(),
                alignment: *lengths.first()?,
                complete: pointee(0)?,
            })
        });
        Some(facts.ok_or(()))
    }

    /// The declaration at a line that the compiler gives, if that is in the user's text.
    pub(super) fn item_at(&self, answers: &Answers, (file, line): Line) -> Option<usize> {
        let path = answers.files.get(&file)?;
        self.outline.items.iter().position(|item| {
            let words = self.outline.words(item);
            let lines = words[0].place.line..=words[words.len() - 1].place.line;
            matches!(item.head.kind, Kind::Kernel | Kind::Device)
                && lines.contains(&line)
                && words[0].place.is_in(path)
        })
    }

    /// The first error of the program with the kernel of this name, and its remedy.
    pub(super) fn why_refused(&self, name: &str) -> Option<String> {
        let program =
            Program { name_expressions: vec![format!("&{name}")], ..self.original.clone() };
        let error = request(&program, &self.target, Depth::Code).err()?;
        let first = error
            .diagnostics()
            .iter()
            .find(|it| it.severity == Severity::Error && it.class() != Class::NameExpression)?;
        let place =
            first.file.as_ref().zip(first.line).map(|(file, line)| format!("{file}:{line}: "));
        let reason = place.unwrap_or_default() + &first.message;
        Some(match &error {
            Error::Compile { advice: Some(advice), .. } => format!("{reason}\nhelp: {advice}"),
            _ => reason,
        })
    }
}

impl Answers {
    /// The symbol and the description of each instance of a probe.
    pub(super) fn instances(&self, probe: &str) -> impl Iterator<Item = (&str, &Function)> {
        let symbols = self.probes.get(probe).into_iter().flatten();
        symbols.filter_map(|symbol| Some((symbol.as_str(), self.cpp.functions.get(symbol)?)))
    }

    /// The positions of the kernels that no `#if` leaves out.
    pub(super) fn active(&self) -> HashSet<usize> {
        self.probes
            .keys()
            .filter_map(|name| name.strip_prefix("cuda_rt_active_")?.parse().ok())
            .collect()
    }
}

/// What a symbol stands for, as C++ can name it: with its scopes, but not the anonymous ones.
pub(super) fn demangled(symbol: &str, with_parameters: bool) -> Option<String> {
    // In code that can be linked, a private symbol has its file before it.
    let symbol =
        if symbol.starts_with("__nv_static") { &symbol[symbol.find("__Z")? + 1..] } else { symbol };
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let options = if with_parameters { options } else { options.no_params() };
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    Some(parsed.demangle_with_options(&options).ok()?.replace("(anonymous namespace)::", ""))
}

/// The types of a function's parameters, in parentheses.
pub(super) fn parameter_list(symbol: &str) -> Option<String> {
    Some(demangled(symbol, true)?.strip_prefix(&demangled(symbol, false)?)?.to_owned())
}

#[cfg(test)]
mod tests {
    use crate::bind::templates::tests::assert_binds;

    #[test]
    fn a_kernel_that_is_left_out_names_the_headers_that_count_as_empty() {
        assert_binds(
            "#include \"sizes.h\"\n__global__ void k(int* x) { *x = SIZE; }",
            &["`k` is not bound", "count as empty: `sizes.h`"],
        );
    }
}
