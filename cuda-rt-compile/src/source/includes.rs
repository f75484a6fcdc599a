//! Finds the headers that a text names.

use std::ops::Range;

use super::{Token, directives};

/// An `#include` directive or a `__has_include` test.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Include<'a> {
    /// The path between the delimiters.
    pub path: &'a str,
    /// Whether the delimiters are quotes, not angle brackets.
    pub quoted: bool,
    /// Whether it is a `__has_include`.
    pub is_test: bool,
    /// The bytes to replace: the path with its delimiters, or the whole test.
    pub range: Range<usize>,
    /// How many lines come before it.
    pub line: u32,
    /// Whether it is under an `#if` of any kind.
    pub conditional: bool,
}

/// Every include of `text`, in order, in whichever branch of an `#if` it is.
pub(super) fn includes(text: &str) -> Vec<Include<'_>> {
    let mut found = Vec::new();
    for directive in directives(text) {
        let tokens = &directive.tokens;
        match directive.keyword() {
            "include" => found.extend(header_name(text, &tokens[2..], directive.depth > 0)),
            "if" | "elif" => found.extend(tests(text, tokens)),
            _ => {}
        }
    }
    found
}

fn tests<'a>(text: &'a str, condition: &[Token<'a>]) -> impl Iterator<Item = Include<'a>> {
    condition.chunk_by(|_, next| next.text != "__has_include").filter_map(move |test| {
        let [keyword, open, operand @ ..] = test else { return None };
        if keyword.text != "__has_include" || open.text != "(" {
            return None;
        }
        let header = header_name(text, operand, true)?;
        let close = operand.iter().find(|token| token.start >= header.range.end)?;
        let range = keyword.start..close.end();
        (close.text == ")").then_some(Include { is_test: true, range, ..header })
    })
}

fn header_name<'a>(text: &'a str, tokens: &[Token<'a>], conditional: bool) -> Option<Include<'a>> {
    let first = tokens.first()?;
    let quoted = first.text.starts_with('"');
    let last = match first.text {
        "<" => tokens.iter().find(|token| token.text == ">")?,
        literal if quoted && literal.len() > 1 && literal.ends_with('"') => first,
        _ => return None,
    };
    let range = first.start..last.end();
    let path = &text[range.start + 1..range.end - 1];
    Some(Include { path, quoted, is_test: false, range, line: first.line, conditional })
}
