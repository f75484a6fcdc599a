//! Refuses programs that would keep NVRTC busy for ever, or overflow its stack.
//!
//! This reads without a preprocessor, so macros and templates can still make a program explode.

use std::collections::HashMap;

use super::{Error, Program};
use crate::source::{MAX_SOURCE_BYTES, TokenKind, directives, tokens};

/// How deep brackets of any kind may nest.
const MAX_BRACKET_DEPTH: usize = 10_000;

/// How many `#include` lines the compiler may have to obey, counting each as often as it is met.
const MAX_INCLUSIONS: usize = 100_000;

pub(super) fn check(program: &Program) -> Result<(), Error> {
    let headers = program.headers.iter().map(|(name, text)| (name, text));
    let mut files = [(&program.name, &program.source)].into_iter().chain(headers);
    let bytes: usize = files.clone().map(|(_, text)| text.len()).sum();
    let excess = if bytes > MAX_SOURCE_BYTES {
        format!("has {bytes} bytes of source and headers, and the limit is {MAX_SOURCE_BYTES}")
    } else if let Some((name, _)) = files.find(|(_, text)| nests_too_deep(text)) {
        format!("nests brackets more than {MAX_BRACKET_DEPTH} deep in `{name}`, which is the limit")
    } else if includes_too_often(program) {
        format!(
            "includes its headers more than {MAX_INCLUSIONS} times, which is the limit; add \
             `#pragma once` to those that are included repeatedly"
        )
    } else {
        return Ok(());
    };
    Err(Error::TooLarge { program: program.name.clone(), excess })
}

fn nests_too_deep(text: &str) -> bool {
    let mut depth = 0_usize;
    text.len() > MAX_BRACKET_DEPTH
        && tokens(text).filter(|token| token.kind == TokenKind::Punct).any(|token| {
            match token.text {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth > MAX_BRACKET_DEPTH
        })
}

/// What reading a text is sure to lead to.
struct File {
    /// The headers that it includes outside any `#if`, and so outside any include guard.
    includes: Vec<usize>,
    /// Whether it may be read only once.
    once: bool,
}

impl File {
    fn scan(text: &str, numbers: &HashMap<&str, usize>) -> Self {
        let mut file = Self { includes: Vec::new(), once: text.contains("_Pragma") };
        for directive in directives(text) {
            match directive.keyword() {
                "pragma" => file.once |= directive.operand() == "once",
                "include" if directive.depth == 0 => {
                    file.includes.extend(directive.header().and_then(|name| numbers.get(name)));
                }
                _ => {}
            }
        }
        file
    }
}

/// Follows includes as the compiler will. A cycle is left for it to report.
fn includes_too_often(program: &Program) -> bool {
    let numbers = program.headers.iter().map(|(name, _)| name.as_str()).zip(0..).collect();
    let mut files: Vec<Option<File>> = program.headers.iter().map(|_| None).collect();
    // The headers that are being read, or that are never read again.
    let mut barred = vec![false; files.len()];
    let main = File::scan(&program.source, &numbers);
    let mut inclusions = 0;
    for &first in &main.includes {
        // Each header that is being read, and how many of its includes are done.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let mut next = Some(first);
        loop {
            if let Some(header) = next {
                inclusions += 1;
                if inclusions > MAX_INCLUSIONS {
                    return true;
                }
                if !std::mem::replace(&mut barred[header], true) {
                    open.push((header, 0));
                }
            }
            let Some((header, done)) = open.last_mut() else { break };
            let scan = || File::scan(&program.headers[*header].1, &numbers);
            let file = files[*header].get_or_insert_with(scan);
            next = file.includes.get(*done).copied();
            *done += 1;
            if next.is_none() {
                barred[*header] = file.once;
                open.pop();
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Headers that each include the next twice, as `header` lays them out.
    fn doubling(levels: usize, header: impl Fn(usize, &str) -> String) -> Result<(), Error> {
        let mut program = Program::new("k", "#include \"0.h\"\n");
        for level in 0..levels {
            let includes = format!("#include \"{}.h\"\n", level + 1).repeat(2);
            program.headers.push((format!("{level}.h"), header(level, &includes)));
        }
        check(&program)
    }

    #[test]
    fn includes_that_multiply_are_refused() {
        // Sixteen levels make 2^16 - 1 inclusions.
        doubling(16, |_, includes| includes.into()).unwrap();
        for levels in [17, 200] {
            let error = doubling(levels, |_, includes| includes.into()).unwrap_err().to_string();
            assert!(error.contains("more than 100000 times") && error.contains("#pragma once"));
        }
    }

    #[test]
    fn guards_and_cycles_multiply_nothing() {
        doubling(200, |_, includes| format!("#pragma once\n{includes}")).unwrap();
        doubling(200, |_, includes| format!("_Pragma(\"once\")\n{includes}")).unwrap();
        doubling(200, |n, includes| format!("#ifndef G{n}\n#define G{n}\n{includes}#endif\n"))
            .unwrap();
        doubling(1, |_, _| "#include \"0.h\"\n".repeat(2)).unwrap();
    }

    #[test]
    fn only_brackets_in_code_count_towards_the_depth() {
        let check = |text: String| check(&Program::new("k", text));
        for bracket in ["(", "[", "{"] {
            check(bracket.repeat(MAX_BRACKET_DEPTH) + ";").unwrap();
            let deeper = bracket.repeat(MAX_BRACKET_DEPTH + 1);
            check(format!("/* {deeper} */ \"{deeper}\"")).unwrap();
            assert!(check(deeper).unwrap_err().to_string().contains("more than 10000 deep"));
        }
        check("()".repeat(MAX_BRACKET_DEPTH + 1)).unwrap();
    }
}
