//! The one place that knows what NVRTC's and the assembler's messages say.
//!
//! Everything else asks for a [`Class`], or about a whole log. All of it holds from 12.0 to 13.5.

use super::{Diagnostic, Resources, Severity};

/// The file in which NVRTC places its errors about name expressions.
const NAME_EXPRESSIONS: &str = "__nv_name_map";

/// What kind of thing a [`Diagnostic`] complains of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class<'a> {
    /// No folder has this header.
    MissingHeader(&'a str),
    /// Nothing has this name.
    Undefined(&'a str),
    /// A function or variable is the host's.
    HostCode,
    /// A function is called, and only declared. The assembler gives its symbol.
    Unresolved(&'a str),
    /// A kernel launches another, which needs the device runtime.
    DeviceLaunch,
    /// A kernel was read as a variable, because its first parameter does not start with a type.
    MisreadKernel,
    /// NVRTC has no such option.
    UnknownOption,
    /// What is assigned to is constant.
    NotAssignable,
    /// What stands before brackets is a single value.
    NotIndexable,
    /// A statement does not end where it should.
    MissingSemicolon,
    /// Any other error of syntax, which no definition could cure.
    Syntax,
    /// A name has two meanings.
    Redefinition,
    /// A `static_assert` or a cast failed, which no lack of declarations can cause.
    Refuted,
    /// A name expression means nothing, or nothing that has a symbol.
    NameExpression,
    /// It only says that the assembler gave up.
    Summary,
    /// It says that a later NVRTC may drop the GPU, which the program can do nothing about.
    OldArchitecture,
    /// Anything else.
    Other,
}

impl Diagnostic {
    /// What kind of thing it complains of.
    #[doc(hidden)]
    pub fn class(&self) -> Class<'_> {
        let message = self.message.as_str();
        let starts = |all: &[&str]| all.iter().any(|words| message.starts_with(words));
        let has = |all: &[&str]| all.iter().any(|words| message.contains(words));
        let quoted = |before| message.strip_prefix(before)?.split_once('"');
        if self.file.as_ref().is_some_and(|file| file.starts_with(NAME_EXPRESSIONS)) {
            Class::NameExpression
        } else if let Some((header, _)) = quoted("cannot open source file \"") {
            Class::MissingHeader(header)
        } else if let Some((name, " is undefined")) = quoted("identifier \"") {
            Class::Undefined(name)
        } else if let Some(symbol) = message.strip_prefix("Unresolved extern function '") {
            Class::Unresolved(symbol.trim_end_matches('\''))
        } else if starts(&["device-side kernel launch", "kernel launch from __device__"]) {
            Class::DeviceLaunch
        } else if starts(&["attribute \"__global__\" does not apply"]) {
            Class::MisreadKernel
        } else if has(&["JIT mode"]) {
            Class::HostCode
        } else if starts(&["unrecognized option"]) {
            Class::UnknownOption
        } else if message.ends_with("modifiable lvalue") {
            Class::NotAssignable
        } else if starts(&["expression must have pointer-to-object type"]) {
            Class::NotIndexable
        } else if starts(&["expected a \";\""]) {
            Class::MissingSemicolon
        } else if starts(&["expected a \")\"", "expected a \"]\""])
            || starts(&["unrecognized token", "missing closing quote"])
        {
            Class::Syntax
        } else if has(&["already been", "redeclar", "is ambiguous", "is incompatible with \""]) {
            Class::Redefinition
        } else if starts(&["static assertion failed", "invalid type conversion"]) {
            Class::Refuted
        } else if starts(&["Ptx assembly aborted"]) {
            Class::Summary
        } else if starts(&["Architectures prior to"]) {
            Class::OldArchitecture
        } else {
            Class::Other
        }
    }

    /// The file and the line of each instantiation that led to it, the outermost first.
    pub(super) fn instantiations(&self) -> impl Iterator<Item = (&str, u32)> {
        self.notes.iter().rev().filter_map(|note| {
            let (line, file) = note.rsplit_once("\" at line ")?.1.split_once(" of ")?;
            Some((file, line.parse().ok()?))
        })
    }

    /// The arguments of the template whose first parameter is `first`, where the chain of
    /// instantiations has it: the text after `first=`.
    pub(crate) fn template_arguments(&self, first: &str) -> Option<&str> {
        let start = format!("[with {first}=");
        let mut notes = self.notes.iter();
        notes.find_map(|note| Some(note.split_once(&start)?.1.split_once("]\"")?.0))
    }
}

/// Whether a type, as a message spells it, is the remains of an earlier error.
pub(crate) fn is_error_type(spelling: &str) -> bool {
    spelling.contains("<error")
}

/// Whether the host's standard headers could have cured an error, as they would under nvcc.
pub(super) fn may_differ_from_nvcc(error: &Diagnostic) -> bool {
    let signs = [
        "more than one instance of overloaded function",
        "is ambiguous",
        "namespace \"std\" has no member",
        "numeric_limits",
    ];
    signs.iter().any(|sign| error.message.contains(sign))
        || error.source_text.as_ref().is_some_and(|line| line.contains("__extension__"))
}

pub(super) fn is_error_directive(error: &Diagnostic) -> bool {
    error.message.starts_with("#error directive")
}

/// The line by which the assembler refuses a call of `symbol`.
pub(super) fn unresolved(symbol: &str) -> String {
    format!("\nptxas fatal   : Unresolved extern function '{symbol}'\n")
}

/// A warning, in the compiler's form, that a header was not found.
pub(super) fn taken_as_empty(file: &str, line: u32, header: &str) -> String {
    format!(
        "\n{file}({line}): warning: the header \"{header}\" was not found, and counts as empty\n"
    )
}

pub(super) fn has_warning(log: &str) -> bool {
    log.contains("warning")
}

/// Whether the program itself caused a failure. Others may be the machine's: no memory, or a
/// header that cannot be opened.
pub(super) fn is_verdict(log: &str) -> bool {
    let has = |signs: [&str; 2]| signs.iter().any(|sign| log.contains(sign));
    has(["): error", "source: error"]) && !has(["catastrophic", "internal error"])
}

/// Whether a line is the assembler's.
pub(super) fn is_assemblers(line: &str) -> bool {
    line.starts_with("ptxas ")
}

/// Whether the assembler could not read the PTX at all.
pub(super) fn is_unreadable_ptx(log: &str) -> bool {
    log.contains("Parsing error near")
}

/// The first line of a message, such as `a.cu(3): warning #177-D: text` or `ptxas error   : text`.
pub(super) fn heading(line: &str) -> Option<Diagnostic> {
    if line.starts_with(' ') {
        return None;
    }
    let positioned = line.match_indices("): ").find_map(|(end, _)| {
        let (file, number) = line[..end].rsplit_once('(')?;
        let position = (Some(file.to_owned()), Some(number.parse().ok()?));
        Some((position, severity_and_message(&line[end + 3..])?))
    });
    let ((file, line), (severity, message)) = positioned.or_else(|| {
        let rest = match line.strip_prefix("ptxas ") {
            Some(rest) if rest.starts_with("application") => rest.split_once("; ")?.1,
            Some(rest) => rest,
            None => line.trim_start_matches("nvrtc: ").trim_start_matches("At end of source: "),
        };
        Some(((None, None), severity_and_message(rest)?))
    })?;
    let message = message.to_owned();
    Some(Diagnostic { severity, file, line, message, source_text: None, notes: Vec::new() })
}

fn severity_and_message(text: &str) -> Option<(Severity, &str)> {
    let (label, message) = text.split_once(": ")?;
    let severity = match label.split('#').next()?.trim().to_ascii_lowercase().as_str() {
        "error" | "fatal" | "catastrophic error" | "internal error" | "command-line error" => {
            Severity::Error
        }
        "warning" => Severity::Warning,
        "note" => Severity::Note,
        _ => return None,
    };
    Some((severity, message.trim_end()))
}

/// What the assembler reports of the kernel with this symbol.
pub(super) fn resources(log: &str, symbol: &str) -> Option<Resources> {
    let (_, report) = log.split_once(&format!("Compiling entry function '{symbol}'"))?;
    let report = report.split("Compiling entry function").next()?;
    let usage = report.split_once(": Used ")?.1.lines().next()?;
    let own = report.split_once(&format!("Function properties for {symbol}\n"));
    let frame = own.and_then(|(_, rest)| rest.lines().next()).unwrap_or("");
    Some(Resources {
        registers: figure(usage, " registers")?,
        shared_bytes: figure(usage, " bytes smem").unwrap_or(0),
        stack_bytes: figure(frame, " bytes stack frame").unwrap_or(0),
        spill_store_bytes: figure(frame, " bytes spill stores").unwrap_or(0),
        spill_load_bytes: figure(frame, " bytes spill loads").unwrap_or(0),
    })
}

/// The number in front of `unit`.
fn figure(line: &str, unit: &str) -> Option<u32> {
    line.split_once(unit)?.0.rsplit(' ').next()?.parse().ok()
}
