//! Changes PTX by replacing spans of its text.

use crate::Span;

/// Replacements in one text, whose spans must not overlap.
#[derive(Debug, Default)]
pub struct Edits(Vec<(Span, String)>);

impl Edits {
    /// Puts `text` in the place of `span`.
    pub fn replace(&mut self, span: Span, text: impl Into<String>) {
        self.0.push((span, text.into()));
    }

    /// Puts `text` at `offset`: after earlier insertions there, and before what is replaced there.
    pub fn insert(&mut self, offset: usize, text: impl Into<String>) {
        self.replace(offset..offset, text);
    }

    /// The changed text.
    pub fn apply(mut self, original: &str) -> String {
        self.0.sort_by_key(|(span, _)| (span.start, span.end));
        let mut changed = String::with_capacity(original.len());
        let mut copied = 0;
        for (span, text) in self.0 {
            changed += &original[copied..span.start];
            changed += &text;
            copied = span.end;
        }
        changed + &original[copied..]
    }
}
