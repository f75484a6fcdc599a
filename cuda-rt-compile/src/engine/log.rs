//! Reads NVRTC's log.

use cuda_rt_sys::nvrtc::Install;

use super::advice::advice;
use super::wording::{heading, is_assemblers};
use super::{Class, Diagnostic, Error, Program, Severity, stand_ins};
use crate::source::{GENERATED_MARK, TokenKind, path_literal, tokens};

/// Generated code can be one enormous line.
const MAX_QUOTED_CHARS: usize = 400;

/// The errors and warnings in a log.
pub(super) fn diagnostics(program: &Program, log: &str) -> Vec<Diagnostic> {
    let mut all: Vec<Diagnostic> = Vec::new();
    let mut continues = false;
    let mut lines = log.lines().peekable();
    while let Some(line) = lines.next() {
        let is_echo = lines.next_if(|next| next.trim() == "^").is_some();
        let last = all.last_mut().filter(|_| continues);
        match (last, heading(line).filter(|_| !is_echo)) {
            (Some(last), Some(note)) if note.severity == Severity::Note => {
                let place = note.file.zip(note.line).map(|(file, line)| format!("{file}:{line}: "));
                last.notes.push(place.unwrap_or_default() + &note.message);
            }
            (_, Some(diagnostic)) => {
                continues = !is_assemblers(line);
                all.push(diagnostic);
            }
            (Some(last), None) if is_echo => {
                last.source_text
                    .get_or_insert_with(|| line.strip_prefix("  ").unwrap_or(line).into());
            }
            (Some(last), None) if !line.trim().is_empty() && !is_assemblers(line) => {
                last.notes.push(line.trim().to_owned());
            }
            _ => continues = false,
        }
    }
    all.retain(|diagnostic| !is_noise(diagnostic));
    for diagnostic in &mut all {
        let echo = diagnostic.source_text.take().filter(|echo| !echo.contains(GENERATED_MARK));
        if let (Some(file), Some(line)) = (&diagnostic.file, diagnostic.line) {
            let text = echo.as_deref().or_else(|| compiled_line(program, file, line));
            diagnostic.source_text =
                text.map(|text| text.trim_end().chars().take(MAX_QUOTED_CHARS).collect());
        }
    }
    all
}

/// The errors alone.
pub(super) fn errors(program: &Program, log: &str) -> Vec<Diagnostic> {
    let mut all = diagnostics(program, log);
    all.retain(|diagnostic| diagnostic.severity == Severity::Error);
    all
}

/// The error for a log of a program that was refused.
pub(super) fn failure(program: &Program, log: String, install: &Install) -> Error {
    let mut diagnostics = diagnostics(program, &log);
    // An error of the user's upsets the code that we add, whose errors would only mislead.
    let is_error = |diagnostic: &&Diagnostic| diagnostic.severity == Severity::Error;
    if diagnostics.iter().filter(is_error).any(Diagnostic::is_in_users_code) {
        diagnostics.retain(Diagnostic::is_in_users_code);
        keep_cause_of_misreading(&mut diagnostics);
    }
    let advice = advice(&diagnostics.iter().filter(is_error).collect::<Vec<_>>(), program, install);
    Error::Compile { program: program.name.clone(), diagnostics, advice, log }
}

/// A misspelled type at the start of a kernel's parameters makes the compiler read a variable. It
/// complains of that before it comes to the name, and of all that it then skips. Only the name counts.
fn keep_cause_of_misreading(diagnostics: &mut Vec<Diagnostic>) {
    let Some(start) = diagnostics.iter().position(|it| it.class() == Class::MisreadKernel) else {
        return;
    };
    let is_cause = |it: &Diagnostic| matches!(it.class(), Class::Undefined(_));
    if let Some(cause) = diagnostics[start..].iter().position(is_cause) {
        diagnostics.swap(start, start + cause);
        diagnostics.truncate(start + 1);
    }
}

/// Whether all errors are of kinds that no lack of declarations can cause.
pub(super) fn is_plain_verdict(program: &Program, log: &str) -> bool {
    let is_plain = |it: &Diagnostic| matches!(it.class(), Class::Refuted | Class::NameExpression);
    let errors = errors(program, log);
    !errors.is_empty() && errors.iter().all(is_plain)
}

/// Whether a line that has an error uses a name that the prelude defines.
pub(super) fn may_clash_with_prelude(program: &Program, log: &str) -> bool {
    let is_ours = |word: &str| stand_ins::prelude_names().any(|name| name == word);
    let errors = errors(program, log);
    let mut words =
        errors.iter().flat_map(|error| tokens(error.source_text.as_deref().unwrap_or("")));
    log.contains(stand_ins::FOLDER)
        || words.any(|word| word.kind == TokenKind::Word && is_ours(word.text))
}

fn is_noise(diagnostic: &Diagnostic) -> bool {
    let message = &diagnostic.message;
    // A program may define a macro that we defined for it.
    let mut texts = [message].into_iter().chain(&diagnostic.file).chain(&diagnostic.notes);
    let ours = texts.any(|text| text.contains(stand_ins::FOLDER));
    matches!(diagnostic.class(), Class::Summary | Class::OldArchitecture)
        || (diagnostic.severity < Severity::Error && ours)
}

/// The text that was compiled as a line of a file. NVRTC 12.0 does not quote it.
fn compiled_line<'a>(program: &'a Program, file: &str, line: u32) -> Option<&'a str> {
    let literal = path_literal(file);
    let headers = program.headers.iter().map(|(name, text)| (name, text));
    [(&program.name, &program.source)].into_iter().chain(headers).find_map(|(name, text)| {
        let mut in_file = name == file;
        let mut number = 1_u32;
        for text in text.lines() {
            if let Some(operands) = text.strip_prefix("#line ") {
                let (next, path) = operands.split_once(' ').unwrap_or((operands, ""));
                number = next.parse().ok()?;
                in_file = path == literal || (in_file && path.is_empty());
            } else if in_file && number == line && !text.ends_with(GENERATED_MARK) {
                return Some(text);
            } else {
                number = number.saturating_add(1);
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_without_quoted_source_gets_it_from_the_program() {
        let program = Program::new("p", "int a;\n#line 10 \"m (1).rs\"\nfirst\nsecond\n");
        let log = "m (1).rs(11): error: no match\n            argument types are: (int)\n\n\
                   p(1): warning #177-D: unused\n\nRemark: The warnings can be suppressed\n\n\
                   1 error detected in the compilation of \"p\".\n";
        let shown: Vec<_> = diagnostics(&program, log).iter().map(ToString::to_string).collect();
        assert_eq!(
            shown,
            [
                "error: no match\n  --> m (1).rs:11\n   |\n11 | second\n   |\n   = argument types are: (int)",
                "warning: unused\n --> p:1\n  |\n1 | int a;\n  |"
            ]
        );
    }
}
