//! Overwrites what is set aside, and keeps every line where it is.

use std::ops::Range;

use super::{Absent, Separation};
use crate::source::outline::{Code, Head, Kind, Traits, replacement, split};

/// What to overwrite in one text, and what to write at the start of each part.
#[derive(Default)]
struct Blanks(Vec<(Range<usize>, String)>);

impl Blanks {
    fn add_words(&mut self, code: &Code<'_>, words: Range<usize>) {
        self.0.extend(code.words[words.clone()].iter().map(|word| (word.span(), String::new())));
        // These belong to the statements around them. All other directives may matter further on.
        let inside =
            code.directives_inside(words).filter(|it| matches!(it.keyword(), "pragma" | "include"));
        self.0.extend(inside.map(|directive| (directive.span(), String::new())));
    }

    fn apply(mut self, text: &str) -> String {
        self.0.sort_by_key(|(span, _)| span.start);
        let mut result = String::with_capacity(text.len());
        let mut copied = 0;
        for (span, start) in self.0 {
            if span.start < copied {
                continue;
            }
            result += &text[copied..span.start];
            result += &start;
            result.extend(text[span.clone()].chars().map(|it| if it == '\n' { it } else { ' ' }));
            copied = span.end;
        }
        result + &text[copied..]
    }
}

impl Separation<'_> {
    /// Each text as it is to be compiled, in the order in which they were given.
    pub(crate) fn texts(&self, absent: &[Absent<'_>]) -> Vec<String> {
        let files = &self.outline.files;
        let mut blanks: Vec<_> = files.iter().map(|code| self.launchers_in_macros(code)).collect();
        for (position, item) in self.outline.items.iter().enumerate() {
            let code = &files[item.file];
            let blanks = &mut blanks[item.file];
            let goes_with_its_class = item.parent.is_some() && item.head.kind != Kind::HostFunction;
            let compiled = self.compiled_words(position);
            if goes_with_its_class || item.head.kind == Kind::Fragment {
                continue;
            }
            if !self.kept[position] {
                blanks.add_words(code, item.words.clone());
            } else if compiled.end < item.words.end {
                blanks.0.push((code.words[compiled.end].span(), ";".into()));
                blanks.add_words(code, compiled.end..item.words.end);
            }
        }
        for header in absent {
            blanks[header.file].0.push((header.directive.span(), header.replacement()));
        }
        blanks.into_iter().zip(files).map(|(blanks, code)| blanks.apply(code.text)).collect()
    }

    /// The host functions inside macros that make a kernel together with its launcher.
    fn launchers_in_macros(&self, code: &Code<'_>) -> Blanks {
        let macros = &self.outline.macros;
        let mut blanks = Blanks::default();
        for (_, define) in code.directives.iter().filter(|(_, it)| it.keyword() == "define") {
            if !macros.traits(define.operand()).has(Traits::KERNEL) {
                continue;
            }
            let body = code.of_macro(replacement(define).0);
            for (words, _) in split(&body, 0..body.words.len(), macros).declarations {
                let head = Head::read(&body.words, words.clone(), macros);
                if head.kind == Kind::HostFunction && head.body.is_some() {
                    blanks.add_words(&body, words);
                }
            }
        }
        blanks
    }
}
