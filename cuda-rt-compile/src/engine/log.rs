//! Reads NVRTC's log.

use cuda_rt_sys::nvrtc::Install;

use super::advice::advice;
use super::{Diagnostic, Error, Program, Severity, stand_ins};
use crate::source::{TokenKind, path_literal, tokens};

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
                continues = !line.starts_with("ptxas");
                all.push(diagnostic);
            }
            (Some(last), None) if is_echo => {
                last.source_text
                    .get_or_insert_with(|| line.strip_prefix("  ").unwrap_or(line).into());
            }
            (Some(last), None) if !line.trim().is_empty() && !line.starts_with("ptxas") => {
                last.notes.push(line.trim().to_owned());
            }
            _ => continues = false,
        }
    }
    all.retain(|diagnostic| !is_noise(diagnostic));
    for diagnostic in &mut all {
        // The generated brace that closes a kernel's body counts as the body's last line.
        let echo = diagnostic.source_text.take().filter(|echo| echo != "}");
        if let (Some(file), Some(line)) = (&diagnostic.file, diagnostic.line) {
            let text = echo.as_deref().or_else(|| compiled_line(program, file, line));
            diagnostic.source_text =
                text.map(|text| text.trim_end().chars().take(MAX_QUOTED_CHARS).collect());
        }
    }
    all
}

/// The error for a log of a program that was refused.
pub(super) fn failure(program: &Program, log: String, install: Option<&Install>) -> Error {
    let diagnostics = diagnostics(program, &log);
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
    let advice = errors.filter_map(|error| advice(error, install)).next();
    Error::Compile { program: program.name.clone(), diagnostics, advice, log }
}

/// Whether all errors are failed assertions and casts, which no lack of declarations can cause.
pub(super) fn is_plain_verdict(program: &Program, log: &str) -> bool {
    const VERDICTS: [&str; 3] =
        ["static assertion failed", "invalid type conversion", "Error in parsing name expression"];
    let all = diagnostics(program, log);
    let mut errors =
        all.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).peekable();
    errors.peek().is_some()
        && errors.all(|error| VERDICTS.iter().any(|words| error.message.starts_with(words)))
}

/// Whether a line that has an error uses a name that the stand-in headers define.
pub(super) fn may_clash_with_prelude(program: &Program, log: &str) -> bool {
    let is_ours = |word: &str| {
        let definitions =
            [format!("#define {word} "), format!("#define {word}("), format!(" {word};\n")];
        stand_ins::HEADERS
            .iter()
            .any(|header| definitions.iter().any(|text| header.1.contains(text)))
    };
    let all = diagnostics(program, log);
    let errors = all.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
    let mut words = errors.flat_map(|error| tokens(error.source_text.as_deref().unwrap_or("")));
    log.contains(stand_ins::FOLDER)
        || words.any(|word| word.kind == TokenKind::Word && is_ours(word.text))
}

/// The first line of a message, such as `a.cu(3): warning #177-D: text` or `ptxas error   : text`.
fn heading(line: &str) -> Option<Diagnostic> {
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

fn is_noise(diagnostic: &Diagnostic) -> bool {
    let message = &diagnostic.message;
    // A program may define a macro that we defined for it.
    let mut texts = [message].into_iter().chain(&diagnostic.file).chain(&diagnostic.notes);
    let ours = texts.any(|text| text.contains(stand_ins::FOLDER));
    message.starts_with("Ptx assembly aborted") || (diagnostic.severity < Severity::Error && ours)
}

/// The text that was compiled as a line of a file. NVRTC 12.0 does not quote it.
fn compiled_line<'a>(program: &'a Program, file: &str, line: u32) -> Option<&'a str> {
    let literal = path_literal(file);
    let headers = program.headers.iter().map(|(name, text)| (name, text));
    [(&program.name, &program.source)].into_iter().chain(headers).find_map(|(name, text)| {
        let (mut in_file, mut number) = (name == file, 1_u32);
        for text in text.lines() {
            if let Some(operands) = text.strip_prefix("#line ") {
                let (next, path) = operands.split_once(' ').unwrap_or((operands, ""));
                number = next.parse().ok()?;
                in_file = path == literal || (in_file && path.is_empty());
            } else if in_file && number == line {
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
