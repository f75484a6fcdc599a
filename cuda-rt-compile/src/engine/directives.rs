//! Finds the preprocessor directives in C++ text.

use std::borrow::Cow;
use std::ops::Range;

use crate::source::{Token, TokenKind, tokens};

/// A line that starts with `#`.
pub(super) struct Directive<'a> {
    /// The text of the whole file.
    text: &'a str,
    /// From the `#` on, less comments and spaces.
    tokens: Vec<Token<'a>>,
}

impl<'a> Directive<'a> {
    /// `include`, `define` and so on.
    pub(super) fn keyword(&self) -> &'a str {
        self.tokens.get(1).map_or("", |token| token.text)
    }

    /// The token after the keyword.
    pub(super) fn operand(&self) -> &'a str {
        self.tokens.get(2).map_or("", |token| token.text)
    }

    /// Where it is in the text, without the line's end.
    pub(super) fn span(&self) -> Range<usize> {
        self.tokens[0].start..self.tokens[self.tokens.len() - 1].end()
    }

    /// The header that an `#include` names, unless a macro stands for it.
    pub(super) fn header(&self) -> Option<&'a str> {
        let operand = &self.text[self.tokens.get(2)?.start..self.span().end];
        let close = if operand.starts_with('<') { '>' } else { '"' };
        Some(operand.strip_prefix(['<', '"'])?.split_once(close)?.0)
    }

    /// The header names in quotes, as operands of `#include` or `__has_include`.
    fn quoted_headers(&self) -> impl Iterator<Item = &Token<'a>> {
        self.tokens.windows(3).filter_map(|window| match [window[0].text, window[1].text] {
            ["#", "include"] | ["__has_include", "("] => Some(&window[2]),
            _ => None,
        })
    }
}

pub(super) fn directives(text: &str) -> impl Iterator<Item = Directive<'_>> {
    let mut all = tokens(text).filter(|token| !token.is_blank());
    std::iter::from_fn(move || {
        let hash = all.find(|token| token.in_directive)?;
        let rest = all.by_ref().take_while(|token| token.kind != TokenKind::LineEnd);
        Some(Directive { text, tokens: [hash].into_iter().chain(rest).collect() })
    })
}

/// Turns `#include "x"` into `#include <x>`, which finds the same headers in memory and in the
/// include folders, but none in the working directory.
///
/// NVRTC's `--no-source-include` is no substitute: NVIDIA's own headers do not compile with it.
pub(super) fn with_angle_includes(text: &str) -> Cow<'_, str> {
    let mut result = Cow::Borrowed(text);
    for directive in directives(text) {
        for token in directive.quoted_headers() {
            let name = token.text.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
            if let Some(name) = name.filter(|name| !name.contains('>')) {
                result.to_mut().replace_range(token.start..token.end(), &format!("<{name}>"));
            }
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_includes_are_rewritten() {
        let untouched =
            "/*\n#include \"c.h\"\n*/ auto s = R\"(\n#include \"d.h\"\n)\";\n#line 1 \"e\"";
        let text =
            format!(" # /**/ include \"a b.h\" // x\n#if __has_include (\"b.h\")\n{untouched}");
        let expected =
            format!(" # /**/ include <a b.h> // x\n#if __has_include (<b.h>)\n{untouched}");
        assert_eq!(with_angle_includes(&text), expected);
    }

    #[test]
    fn headers_are_read_in_both_spellings() {
        let text = "#include <cub/a-b.cuh> // >\n#include\"x.h\"\n#include NAME\n#include\n#";
        let headers: Vec<_> = directives(text).map(|directive| directive.header()).collect();
        assert_eq!(headers, [Some("cub/a-b.cuh"), Some("x.h"), None, None, None]);
    }
}
