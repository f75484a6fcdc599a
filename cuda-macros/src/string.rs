//! A string in the user's Rust, and the lines on which it stands.

use cuda_rt_compile::source::{TokenKind, tokens};
use proc_macro2::Span;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Lit, LitStr, Macro, Token};

/// The value of a string literal, or of `concat!`, `stringify!` or `env!`.
pub(crate) struct RustString {
    pub value: String,
    pub span: Span,
    /// The `.rs` file that holds it.
    pub file: String,
    /// For each line of `value`, the line of that file on which its text starts.
    lines: Vec<u32>,
    /// Whether the last line of `value` has more than white space so far.
    line_has_text: bool,
    /// The environment variables that went into it.
    pub variables: Vec<LitStr>,
}

/// The file and line of `span`.
pub(crate) fn position(span: Span) -> (String, u32) {
    let span = span.unwrap();
    (span.file(), u32::try_from(span.line()).unwrap_or(u32::MAX))
}

impl Parse for RustString {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        Self::evaluate(&input.parse()?)
    }
}

impl RustString {
    pub(crate) fn evaluate(expression: &Expr) -> syn::Result<Self> {
        let expression = ungrouped(expression);
        if matches!(expression, Expr::Lit(literal) if !matches!(literal.lit, Lit::Str(_))) {
            return Err(not_a_string(expression));
        }
        let span = expression.span();
        let (file, line) = position(span);
        let (value, variables) = Default::default();
        let mut string =
            Self { value, span, file, lines: vec![line], line_has_text: false, variables };
        string.append(expression)?;
        Ok(string)
    }

    pub(crate) fn first_line(&self) -> u32 {
        self.lines[0]
    }

    /// `cpp`, which has the lines of this string, with `#line` directives if escapes such as `\n`
    /// make those differ from the lines of the file.
    pub(crate) fn with_true_lines(&self, cpp: &str) -> String {
        if self.lines.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            return cpp.to_owned();
        }
        // Every line gets one, since a directive in a skipped `#if` branch has no effect.
        let mut text = String::new();
        for token in tokens(cpp) {
            text.push_str(token.text);
            if token.kind == TokenKind::LineEnd
                && token.end() < cpp.len()
                && let Some(line) = self.lines.get(token.line as usize + 1)
            {
                text.push_str(&format!("#line {}\n", line.max(&1)));
            }
        }
        text
    }

    fn append(&mut self, expression: &Expr) -> syn::Result<()> {
        match ungrouped(expression) {
            Expr::Lit(literal) => match &literal.lit {
                Lit::Str(string) => self.append_literal(string),
                Lit::Int(number) => self.append_text(number.base10_digits()),
                Lit::Float(number) => self.append_text(number.base10_digits()),
                Lit::Bool(truth) => self.append_text(&truth.value.to_string()),
                Lit::Char(character) => self.append_text(&character.value().to_string()),
                _ => return Err(not_a_string(expression)),
            },
            Expr::Macro(call) => self.append_macro(&call.mac)?,
            _ => return Err(not_a_string(expression)),
        }
        Ok(())
    }

    fn append_macro(&mut self, call: &Macro) -> syn::Result<()> {
        match call.path.segments.last().map(|last| last.ident.to_string()).as_deref() {
            Some("concat") => {
                let parts =
                    call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
                parts.iter().try_for_each(|part| self.append(part))?;
            }
            Some("stringify") => self.append_text(&call.tokens.to_string()),
            Some("env") => {
                let name: LitStr = call.parse_body()?;
                let value = std::env::var(name.value()).map_err(|error| {
                    syn::Error::new_spanned(
                        call,
                        format!("cannot read `{}`: {error}", name.value()),
                    )
                })?;
                self.append_text(&value);
                self.variables.push(name);
            }
            Some("include_str") => {
                let message = "`include_str!` is not expanded here; use the `file` option, which \
                               also embeds the file's headers";
                return Err(syn::Error::new_spanned(call, message));
            }
            _ => return Err(not_a_string(call)),
        }
        Ok(())
    }

    /// Appends text that has no lines of its own.
    fn append_text(&mut self, text: &str) {
        let line = self.lines[self.lines.len() - 1];
        text.chars().for_each(|character| self.push(character, line));
    }

    fn append_literal(&mut self, literal: &LitStr) {
        let (file, mut line) = position(literal.span());
        if file != self.file {
            return self.append_text(&literal.value());
        }
        let spelling = literal.token().to_string();
        let raw = spelling.starts_with('r');
        let mut rest = spelling.split_once('"').map_or("", |(_, rest)| rest);
        for character in literal.value().chars() {
            while !raw && let Some(continued) = rest.strip_prefix("\\\n") {
                let after = continued.trim_start_matches([' ', '\t', '\n', '\r']);
                line += rest[..rest.len() - after.len()].matches('\n').map(|_| 1).sum::<u32>();
                rest = after;
            }
            line += u32::from(rest.starts_with('\n'));
            let length = match rest.as_bytes() {
                [b'\\', b'x', ..] if !raw => 4,
                [b'\\', b'u', ..] if !raw => rest.find('}').map_or(2, |close| close + 1),
                [b'\\', ..] if !raw => 2,
                _ => character.len_utf8(),
            };
            rest = rest.get(length..).unwrap_or_default();
            self.push(character, line);
        }
    }

    /// Appends a character that ends on `line` of the file.
    fn push(&mut self, character: char, line: u32) {
        self.value.push(character);
        if character == '\n' {
            self.lines.push(line);
            self.line_has_text = false;
        } else if !self.line_has_text && !character.is_whitespace() {
            self.lines.pop();
            self.lines.push(line);
            self.line_has_text = true;
        }
    }
}

/// The expression inside the invisible group that `macro_rules` puts around a fragment.
pub(crate) fn ungrouped(mut expression: &Expr) -> &Expr {
    while let Expr::Group(group) = expression {
        expression = &group.expr;
    }
    expression
}

fn not_a_string(tokens: impl quote::ToTokens) -> syn::Error {
    syn::Error::new_spanned(tokens, "expected a string literal, or `concat!` of literals")
}
