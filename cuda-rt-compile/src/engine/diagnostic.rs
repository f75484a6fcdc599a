//! The compiler's messages, taken apart.

use std::fmt;

use super::Class;

/// How serious a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// Information.
    Note,
    /// The program compiles, but may not do what was meant.
    Warning,
    /// The program does not compile.
    Error,
}

/// One message of the C++ compiler or the assembler.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How serious it is.
    pub severity: Severity,
    /// The file, as `#line` or `#include` names it. The assembler's messages have none.
    pub file: Option<String>,
    /// The line in that file, from 1.
    pub line: Option<u32>,
    /// The first line of the message, without position and severity.
    pub message: String,
    /// The text of the offending line.
    pub source_text: Option<String>,
    /// The rest of the message: argument types, candidates, the chain of instantiations.
    pub notes: Vec<String>,
}

impl Diagnostic {
    /// Whether it is about anything but what cuda-rt adds to a program.
    pub(crate) fn is_in_users_code(&self) -> bool {
        let is_ours = self.file.as_ref().is_some_and(|file| file.starts_with("cuda_rt/"));
        !is_ours && self.class() != Class::NameExpression
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// Lays the message out as rustc does.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.severity, self.message)?;
        let line = self.line.map(|line| line.to_string()).unwrap_or_default();
        let margin = " ".repeat(line.len());
        if let Some(file) = &self.file {
            write!(f, "\n{margin}--> {file}:{line}")?;
        }
        if let Some(text) = &self.source_text {
            write!(f, "\n{margin} |\n{line} | {text}\n{margin} |")?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n{margin} = {note}"))
    }
}
