//! A text as the words outside its directives, each with its place, and the directives between them.

use std::ops::Range;

use crate::source::{Directive, Piece, Token, TokenKind, path_literal, pieces};

/// A token of code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word<'a> {
    pub(crate) text: &'a str,
    pub(crate) kind: TokenKind,
    /// Its offset in bytes.
    pub(crate) start: usize,
    pub(crate) place: Place<'a>,
}

/// A line, as the compiler's messages name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place<'a> {
    /// The literal of the last `#line`, with its quotes, or else the text's own name.
    pub(crate) file: &'a str,
    pub(crate) line: u32,
}

/// One text.
pub(crate) struct Code<'a> {
    pub(crate) name: &'a str,
    pub(crate) text: &'a str,
    /// Those under `#if 0` are left out, since they need not be C++.
    pub(crate) words: Vec<Word<'a>>,
    /// Each directive, and how many words come before it.
    pub(crate) directives: Vec<(usize, Directive<'a>)>,
    /// The place of each directive.
    pub(crate) directive_places: Vec<Place<'a>>,
    pub(crate) namespaces: Vec<Namespace>,
}

/// One block of a namespace.
pub(crate) struct Namespace {
    /// Empty for an anonymous one, and for `extern "C"`.
    pub(crate) name: String,
    pub(crate) parent: Option<usize>,
}

impl<'a> Word<'a> {
    pub(super) fn of(token: Token<'a>, place: Place<'a>) -> Self {
        Self { text: token.text, kind: token.kind, start: token.start, place }
    }

    pub(crate) fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub(crate) fn is_name(&self) -> bool {
        self.kind == TokenKind::Word
    }
}

impl Place<'_> {
    /// Whether it is in the file that a message calls `path`.
    pub(crate) fn is_in(&self, path: &str) -> bool {
        self.file == path || self.file == path_literal(path)
    }

    /// Whether it is in what cuda-rt adds to a program.
    pub(crate) fn is_ours(&self) -> bool {
        self.file.trim_start_matches('"').starts_with("cuda_rt/")
    }

    /// The file as a message names it.
    pub(crate) fn path(&self) -> String {
        self.file.trim_matches('"').replace("\\\\", "\\").replace("\\?", "?")
    }
}

impl<'a> Code<'a> {
    pub(super) fn read(name: &'a str, text: &'a str) -> Self {
        let mut code = Self {
            name,
            text,
            words: Vec::new(),
            directives: Vec::new(),
            directive_places: Vec::new(),
            namespaces: Vec::new(),
        };
        let mut file = name;
        // What to add to a line's position in the text, for its number.
        let mut shift = 1_u32;
        // The depth of the `#if 0` that is open.
        let mut dead = None;
        for piece in pieces(text) {
            let place = |token: &Token<'_>| Place { file, line: token.line.wrapping_add(shift) };
            let directive = match piece {
                Piece::Code(_, _) if dead.is_some() => continue,
                Piece::Code(token, _) => {
                    code.words.push(Word::of(token, place(&token)));
                    continue;
                }
                Piece::Directive(directive) => directive,
            };
            code.directive_places.push(place(&directive.tokens[0]));
            let ends_branch = |depth| {
                directive.depth < depth
                    || (directive.depth == depth && directive.starts_alternative())
            };
            dead.take_if(|depth| ends_branch(*depth));
            match (directive.keyword(), &directive.tokens[..]) {
                ("if", [_, _, zero]) if zero.text == "0" => _ = dead.get_or_insert(directive.depth),
                ("line", [hash, _, number, rest @ ..]) if dead.is_none() => {
                    shift = number.text.parse().unwrap_or(1_u32).wrapping_sub(hash.line + 1);
                    file = rest.first().map_or(file, |path| path.text);
                }
                _ => {}
            }
            code.directives.push((code.words.len(), directive));
        }
        code
    }

    /// The directives between the first and the last of `words`.
    pub(crate) fn directives_inside(
        &self,
        words: Range<usize>,
    ) -> impl Iterator<Item = &Directive<'a>> {
        let first = self.directives.partition_point(|(before, _)| *before <= words.start);
        let inside =
            self.directives[first..].iter().take_while(move |(before, _)| *before < words.end);
        inside.map(|(_, directive)| directive)
    }

    /// `words` on one line, with a space wherever the text has anything between them.
    pub(crate) fn spelling(&self, words: Range<usize>) -> String {
        let mut text = String::new();
        let mut end = None;
        for word in self.words.get(words).unwrap_or_default() {
            if end.is_some_and(|end| end < word.start) {
                text.push(' ');
            }
            text += word.text;
            end = Some(word.span().end);
        }
        text
    }

    /// The replacement text of a `#define` of this text, as code of its own.
    pub(crate) fn of_macro(&self, body: &[Token<'a>]) -> Self {
        let place = Place { file: self.name, line: 0 };
        Self {
            name: self.name,
            text: self.text,
            words: body.iter().map(|token| Word::of(*token, place)).collect(),
            directives: Vec::new(),
            directive_places: Vec::new(),
            namespaces: Vec::new(),
        }
    }
}
