//! Finds where each declaration ends, inside namespaces and `extern "C"` blocks too.

use std::ops::Range;

use super::code::Namespace;
use super::head::{Head, is_in_capitals};
use super::{Code, Macros, Word};
use crate::source::{Directive, TokenKind};

#[derive(Default)]
pub(crate) struct Pieces {
    /// The words of each declaration, and the namespace that it is in.
    pub(crate) declarations: Vec<(Range<usize>, Option<usize>)>,
    pub(super) namespaces: Vec<Namespace>,
    /// The first word of the last declaration, if that has no end.
    pub(super) unfinished: Option<usize>,
}

/// How far the reading has come. Each branch of an `#if` starts from the same.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// The first word of the declaration that is open.
    start: Option<usize>,
    /// How many of its brackets are open.
    depth: usize,
    /// Whether it ends with its braces, as a function does. Unknown until they open.
    ends_with_block: Option<bool>,
    namespace: Option<usize>,
}

/// Cuts `range` of the words of `code`, which is a file or the inside of a class.
pub(crate) fn split(code: &Code<'_>, range: Range<usize>, macros: &Macros<'_>) -> Pieces {
    let mut splitter = Splitter {
        words: &code.words[..range.end],
        macros,
        pieces: Pieces::default(),
        now: Progress::default(),
        conditions: Vec::new(),
    };
    let first = code.directives.partition_point(|(before, _)| *before < range.start);
    let mut directives = code.directives[first..].iter().peekable();
    for at in range.clone() {
        while let Some((_, directive)) = directives.next_if(|(before, _)| *before <= at) {
            splitter.follow(directive, at);
        }
        splitter.take(at);
    }
    splitter.pieces.unfinished = splitter.now.start;
    splitter.end(range.end);
    splitter.pieces
}

struct Splitter<'s, 'a> {
    words: &'s [Word<'a>],
    macros: &'s Macros<'s>,
    pieces: Pieces,
    now: Progress,
    /// For each open `#if`: the progress before it, and how many declarations had ended.
    conditions: Vec<(Progress, usize)>,
}

impl Splitter<'_, '_> {
    fn follow(&mut self, directive: &Directive<'_>, at: usize) {
        if directive.opens_condition() {
            self.conditions.push((self.now, self.pieces.declarations.len()));
        } else if directive.keyword() == "endif" {
            self.conditions.pop();
        } else if let Some(&(before, ended)) =
            self.conditions.last().filter(|_| directive.starts_alternative())
        {
            if before.start.is_some() {
                // The declaration goes on in this branch, even if the last one ended it.
                self.pieces.declarations.truncate(ended);
                self.now = before;
            } else {
                // One that the last branch began has its other beginning here, and is the same.
                let start = self.now.start.filter(|&start| start < at);
                self.now = Progress { start, ..before };
            }
        }
    }

    fn take(&mut self, at: usize) {
        let word = &self.words[at];
        if self.now.depth == 0 && self.take_structure(at) {
            return;
        }
        let start = *self.now.start.get_or_insert(at);
        match word.text {
            "(" | "[" => self.now.depth += 1,
            "{" => {
                if self.now.depth == 0 && self.now.ends_with_block.is_none() {
                    let head = Head::read(self.words, start..at + 1, self.macros);
                    self.now.ends_with_block = Some(head.ends_with_block);
                }
                self.now.depth += 1;
            }
            ")" | "]" | "}" => self.now.depth = self.now.depth.saturating_sub(1),
            _ => {}
        }
        if self.now.depth == 0 && self.is_last(start, at) {
            self.end(at + 1);
        }
    }

    /// Takes a word that belongs to no declaration, if this is one.
    fn take_structure(&mut self, at: usize) -> bool {
        let start = self.now.start.unwrap_or(at);
        let open = &self.words[start..at];
        let text = |position: usize| open.get(position).map_or("", |word| word.text);
        match self.words[at].text {
            "{" if text(0) == "namespace" || [text(0), text(1)] == ["inline", "namespace"] => {
                let name = open.iter().skip_while(|word| word.text != "namespace").skip(1);
                self.enter(name.map(|word| word.text).collect());
            }
            "{" if text(0) == "extern" && open.len() == 2 && open[1].kind == TokenKind::Literal => {
                self.enter(String::new());
            }
            "}" => {
                self.end(at);
                self.now.namespace =
                    self.now.namespace.and_then(|it| self.pieces.namespaces[it].parent);
            }
            ":" if open.len() == 1 && matches!(text(0), "public" | "protected" | "private") => {
                self.now.start = None;
            }
            _ => return false,
        }
        true
    }

    fn enter(&mut self, name: String) {
        self.pieces.namespaces.push(Namespace { name, parent: self.now.namespace });
        self.now =
            Progress { namespace: Some(self.pieces.namespaces.len() - 1), ..Progress::default() };
    }

    /// Whether the word at `at`, which is outside all brackets, ends its declaration.
    fn is_last(&self, start: usize, at: usize) -> bool {
        let word = &self.words[at];
        let next = self.words.get(at + 1);
        let next_is = |texts: &[&str]| next.is_some_and(|next| texts.contains(&next.text));
        let first = self.words[start].text;
        let known = self.macros.get(first);
        let is_whole = known.is_some_and(|it| it.is_whole || it.is_unbalanced);
        match word.text {
            ";" => true,
            // A constructor's members may be initialised in braces.
            "}" => self.now.ends_with_block == Some(true) && !next_is(&[";", ",", "{", "catch"]),
            ")" if self.words.get(start + 1).is_some_and(|open| open.text == "(") => {
                // A macro of a header that is missing shows by its capitals and its line of its own.
                let ends_line =
                    next.is_none_or(|next| next.place.line != word.place.line && next.is_name());
                let is_unknown = known.is_none() && is_in_capitals(first) && ends_line;
                (is_whole || is_unknown || first == "_Pragma")
                    && !next_is(&[";"])
                    && self.now.ends_with_block.is_none()
            }
            _ => {
                at == start
                    && is_whole
                    && known.is_some_and(|it| !it.takes_arguments)
                    && !next_is(&[";"])
            }
        }
    }

    fn end(&mut self, end: usize) {
        if let Some(start) = self.now.start {
            self.pieces.declarations.push((start..end, self.now.namespace));
        }
        self.now = Progress { namespace: self.now.namespace, ..Progress::default() };
    }
}
