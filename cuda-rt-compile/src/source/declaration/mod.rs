//! Reads `__global__` declarations, where that can be done without a preprocessor.
//!
//! The rule is never to guess. A declaration that a macro, an `#if`, an overload or a typedef might
//! change counts as unreadable, and is left to the C++ compiler's proof.

mod parameter;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use crate::source::{Piece, Token, TokenKind, pieces, tokens};

pub use parameter::{Base, CppType, Parameter};

/// Attributes with arguments that may stand between `__global__` and the kernel's name.
const ATTRIBUTES: [&str; 5] =
    ["__launch_bounds__", "__cluster_dims__", "__maxnreg__", "__block_size__", "__attribute__"];

/// A place in one of the sources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    /// The index of the source.
    pub source: usize,
    /// The line, counted as the compiler will.
    pub line: u32,
}

/// The declaration of a kernel.
#[derive(Debug, PartialEq)]
pub struct Declaration {
    /// Where its `__global__` is.
    pub position: Position,
    /// What it takes.
    pub parameters: Vec<Parameter>,
}

/// What the text has under a name.
#[derive(Debug, PartialEq)]
pub enum Lookup {
    /// One kernel, for sure.
    Declared(Declaration),
    /// Nothing can have this name.
    Absent,
    /// Only the compiler can tell.
    Unreadable,
}

/// What one pass over a translation unit finds.
#[derive(Debug, Default)]
pub struct Index<'a> {
    /// How often each word occurs.
    words: HashMap<&'a str, usize>,
    macros: HashSet<&'a str>,
    /// Words that may be declared as types here, and so need not mean what they usually do.
    redeclared: HashSet<&'a str>,
    /// Whether words may exist that are not spelled out, as after `##`.
    has_hidden_words: bool,
    /// Each kernel outside any `#if`: its name, and the tokens between its parentheses.
    kernels: HashMap<&'a str, (Position, Vec<Token<'a>>)>,
}

impl<'a> Index<'a> {
    /// Adds a macro that is defined outside the text.
    pub fn define(&mut self, name: &'a str, value: &'a str) {
        self.macros.insert(name);
        self.mention(name);
        self.mention(value);
    }

    /// Adds text whose declarations may or may not be compiled, such as a header.
    pub fn mention(&mut self, text: &'a str) {
        let mut recent = [""; 2];
        let mut joined_to_word = false;
        for token in tokens(text) {
            let is_word = matches!(token.kind, TokenKind::Word | TokenKind::Number);
            self.has_hidden_words |= is_word && joined_to_word;
            joined_to_word = is_word || (joined_to_word && token.text == "\\\n");
            if token.is_blank() || (token.kind == TokenKind::LineEnd && !token.in_directive) {
                continue;
            }
            match (recent, token.text) {
                (["#", "define"], name) => _ = self.macros.insert(name),
                (["#", "include"], _) if is_word => self.has_hidden_words = true,
                ([_, "#"], "#") => self.has_hidden_words = true,
                ([_, "typename" | "class" | "struct" | "enum" | "using"], name)
                | ([_, name], ";" | "=") => _ = self.redeclared.insert(name),
                _ => {}
            }
            if is_word {
                *self.words.entry(token.text).or_default() += 1;
            }
            recent = [recent[1], token.text];
        }
    }

    /// Adds text that is sure to be compiled, and starts on `first_line`.
    pub fn read(&mut self, source: usize, first_line: u32, text: &'a str) {
        self.mention(text);
        // The code with the `#` of each directive, and the line of each token that is sure to count.
        let mut code = Vec::new();
        let mut lines = Vec::new();
        let mut line_offset = i64::from(first_line);
        for piece in pieces(text) {
            match piece {
                Piece::Code(token, depth) => {
                    let line = u32::try_from(line_offset + i64::from(token.line)).unwrap_or(0);
                    code.push(token);
                    lines.push((depth == 0).then_some(line));
                }
                Piece::Directive(directive) => {
                    let hash = directive.tokens[0];
                    if directive.keyword() == "line"
                        && let Ok(next) = directive.operand().parse::<u32>()
                    {
                        line_offset = i64::from(next) - i64::from(hash.line) - 1;
                    }
                    code.push(hash);
                    lines.push(None);
                }
            }
        }

        let mut parentheses = 0_usize;
        for (at, (token, line)) in code.iter().zip(lines).enumerate() {
            let after = &code[at + 1..];
            let position = line.filter(|_| parentheses == 0).map(|line| Position { source, line });
            match (token.text, position) {
                ("(", _) => parentheses += 1,
                (")", _) => parentheses = parentheses.saturating_sub(1),
                ("__global__", Some(position)) => {
                    // Stopping at the next one keeps the cost linear when parentheses do not close.
                    let end = after.iter().position(|token| token.text == "__global__");
                    if let Some((name, list)) = head(&after[..end.unwrap_or(after.len())]) {
                        self.kernels.insert(name, (position, list.to_vec()));
                    }
                }
                _ => {}
            }
        }
    }

    /// The declaration of the kernel that `cpp_name` names, as the `name` option spells it.
    pub fn lookup(&self, cpp_name: &str) -> Lookup {
        let path = cpp_name.split('<').next().unwrap_or_default();
        let name = path.rsplit(':').next().unwrap_or_default().trim();
        let is_plain = !name.contains('{') && !cpp_name.replace(' ', "").contains(">::");
        if self.has_hidden_words || !is_plain || self.macros.contains("__global__") {
            return Lookup::Unreadable;
        }
        match (self.words.get(name), self.kernels.get(name)) {
            // A library's headers, which are not read, keep their kernels in namespaces.
            (None, _) if !path.contains(':') && !self.words.contains_key("using") => Lookup::Absent,
            (Some(1), Some(&(position, ref list)))
                if !path.contains(':') || self.has_scopes(path) =>
            {
                self.parameters(list).map_or(Lookup::Unreadable, |parameters| {
                    Lookup::Declared(Declaration { position, parameters })
                })
            }
            _ => Lookup::Unreadable,
        }
    }

    /// The kernels that were found, in alphabetical order.
    pub fn kernel_names(&self) -> Vec<&'a str> {
        let mut names: Vec<_> = self.kernels.keys().copied().collect();
        names.sort_unstable();
        names
    }

    /// Whether every part of `path` is spelled somewhere here, so that it is not a library's.
    fn has_scopes(&self, path: &str) -> bool {
        path.split(':').map(str::trim).all(|part| part.is_empty() || self.words.contains_key(part))
    }

    fn parameters(&self, list: &[Token<'a>]) -> Option<Vec<Parameter>> {
        if list.iter().any(|token| token.in_directive || self.macros.contains(token.text)) {
            return None;
        }
        parameter::read_list(list, &self.redeclared)
    }
}

/// The name and the parameter list of the declaration that follows a `__global__`.
fn head<'t, 'a>(mut rest: &'t [Token<'a>]) -> Option<(&'a str, &'t [Token<'a>])> {
    loop {
        let (word, after) = rest.split_first()?;
        rest = match word.text {
            _ if word.in_directive || word.kind != TokenKind::Word => return None,
            "void" | "static" | "inline" | "extern" | "__noinline__" => after,
            attribute if ATTRIBUTES.contains(&attribute) => parenthesized(after)?.1,
            name => {
                // Anything else after the list means that `name` was a macro.
                let (list, after) = parenthesized(after)?;
                return matches!(after.first()?.text, "{" | ";").then_some((name, list));
            }
        };
    }
}

/// What is inside the parentheses that open `tokens`, and what follows them.
fn parenthesized<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<(&'t [Token<'a>], &'t [Token<'a>])> {
    tokens.first().filter(|open| open.text == "(")?;
    let mut depth = 0_usize;
    let close = tokens.iter().position(|token| {
        depth = depth + usize::from(token.text == "(") - usize::from(token.text == ")");
        depth == 0
    })?;
    Some((&tokens[1..close], &tokens[close + 1..]))
}
