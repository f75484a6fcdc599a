//! Tells preprocessor directives from code, and follows how deep conditions are nested.

use std::borrow::Cow;
use std::ops::Range;

use super::{Token, TokenKind, tokens};

/// A line that starts with `#`.
#[derive(Clone, Debug)]
pub struct Directive<'a> {
    /// The text of the whole file.
    text: &'a str,
    /// From the `#` on, less comments and spaces.
    pub tokens: Vec<Token<'a>>,
    /// How many `#if`s of any kind are open after it.
    pub depth: usize,
    /// The offset of the next line.
    pub line_end: usize,
}

/// What [`pieces`] gives.
#[derive(Clone, Debug)]
pub enum Piece<'a> {
    /// A whole directive.
    Directive(Directive<'a>),
    /// A token outside directives, and how many `#if`s of any kind are open around it.
    Code(Token<'a>, usize),
}

impl<'a> Directive<'a> {
    /// `include`, `define` and so on.
    pub fn keyword(&self) -> &'a str {
        self.tokens.get(1).map_or("", |token| token.text)
    }

    /// The token after the keyword.
    pub fn operand(&self) -> &'a str {
        self.tokens.get(2).map_or("", |token| token.text)
    }

    /// Whether it is an `#if` of any kind.
    pub fn opens_condition(&self) -> bool {
        matches!(self.keyword(), "if" | "ifdef" | "ifndef")
    }

    /// Whether it ends one branch of an `#if`, and starts the next.
    pub fn starts_alternative(&self) -> bool {
        matches!(self.keyword(), "else" | "elif" | "elifdef" | "elifndef")
    }

    /// Where it is in the text, without the line's end.
    pub fn span(&self) -> Range<usize> {
        self.tokens[0].start..self.tokens[self.tokens.len() - 1].end()
    }

    /// The header that an `#include` names, unless a macro stands for it.
    pub fn header(&self) -> Option<&'a str> {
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

/// The directives and the code of `text`, without comments and white space.
pub fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut all = tokens(text).filter(|token| !token.is_blank());
    let mut depth = 0_usize;
    std::iter::from_fn(move || {
        let first = all.find(|token| token.kind != TokenKind::LineEnd)?;
        if !first.in_directive {
            return Some(Piece::Code(first, depth));
        }
        let mut directive = Directive { text, tokens: vec![first], depth, line_end: text.len() };
        for token in all.by_ref() {
            if token.kind == TokenKind::LineEnd {
                directive.line_end = token.end();
                break;
            }
            directive.tokens.push(token);
        }
        if directive.opens_condition() {
            depth += 1;
        } else if directive.keyword() == "endif" {
            depth = depth.saturating_sub(1);
        }
        Some(Piece::Directive(Directive { depth, ..directive }))
    })
}

/// The directives of `text`, in whichever branch of an `#if` they are.
pub fn directives(text: &str) -> impl Iterator<Item = Directive<'_>> {
    pieces(text).filter_map(|piece| match piece {
        Piece::Directive(directive) => Some(directive),
        Piece::Code(..) => None,
    })
}

/// `text` without its `#line` directives, so that it is the same wherever it stands. With
/// `keep_numbers`, each leaves its number.
pub fn without_places(text: &str, keep_numbers: bool) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut copied = 0;
    for directive in directives(text).filter(|directive| directive.keyword() == "line") {
        kept += &text[copied..directive.span().start];
        kept += if keep_numbers { directive.operand() } else { "" };
        copied = directive.span().end;
    }
    kept + &text[copied..]
}

/// Turns `#include "x"` into `#include <x>`, which finds the same headers in memory and in the
/// include folders, but none in the working directory.
///
/// NVRTC's `--no-source-include` is no substitute: NVIDIA's own headers do not compile with it.
pub fn with_angle_includes(text: &str) -> Cow<'_, str> {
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
    fn each_piece_knows_the_conditions_around_it() {
        let text = "a\n#if 1\nb\n# ifndef X\nc\n#else\nd\n#endif\n#endif\n#endif\ne";
        let depth = |piece| match piece {
            Piece::Directive(Directive { depth, .. }) | Piece::Code(_, depth) => depth,
        };
        assert_eq!(pieces(text).map(depth).collect::<Vec<_>>(), [0, 1, 1, 2, 2, 2, 2, 1, 0, 0, 0]);
    }

    #[test]
    fn headers_are_read_in_both_spellings() {
        let text = "#include <cub/a-b.cuh> // >\n#include\"x.h\"\n#include NAME\n#include\n#";
        let headers: Vec<_> = directives(text).map(|directive| directive.header()).collect();
        assert_eq!(headers, [Some("cub/a-b.cuh"), Some("x.h"), None, None, None]);
    }
}
