//! The comment above a C++ declaration, as lines of Rust docs that say the same as plain text.

use crate::source::outline::{Item, Outline};
use crate::source::{TokenKind, tokens};

/// The comments that end on the line before `item`, and have no empty line between them.
pub(super) fn above(outline: &Outline<'_>, item: &Item<'_>) -> Vec<String> {
    let code = &outline.files[item.file];
    let previous = item.words.start.checked_sub(1).map(|at| code.words[at].span().end);
    let mut comments = Vec::new();
    let mut line_ends = 0;
    // A comment that starts on the last declaration's line is about that one.
    let mut has_left_previous = previous.is_none();
    for token in tokens(&code.text[previous.unwrap_or(0)..code.words[item.words.start].start]) {
        match token.kind {
            TokenKind::Comment if has_left_previous && !token.in_directive => {
                comments.push(token.text);
                line_ends = 0;
            }
            TokenKind::LineEnd => {
                has_left_previous = true;
                line_ends += 1;
                if line_ends > 1 || token.in_directive {
                    comments.clear();
                }
            }
            _ => {}
        }
    }
    let lines = comments.iter().flat_map(|comment| comment.lines()).map(|line| {
        let line = line.trim().trim_end_matches("*/").trim_start_matches(['/', '*', '!']).trim();
        // A rule of stars or dashes says nothing.
        if line.contains(char::is_alphanumeric) { as_text(line) } else { String::new() }
    });
    let mut lines: Vec<_> = lines.skip_while(String::is_empty).collect();
    lines.dedup_by(|next, last| next.is_empty() && last.is_empty());
    lines.pop_if(|last| last.is_empty());
    lines
}

/// A line as Markdown that starts no list, heading, link, tag or example. Code in backticks stays.
pub(super) fn as_text(line: &str) -> String {
    let keeps_code = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    let mut text = String::new();
    let mut in_code = false;
    for character in line.chars() {
        let is_first = text.chars().all(|it| it.is_ascii_digit());
        let starts_block = is_first && matches!(character, '#' | '-' | '+' | '>' | '=' | '.' | ')');
        match character {
            '`' if keeps_code => in_code = !in_code,
            '\\' | '`' | '[' | '<' | '*' | '~' | '|' | '&' if !in_code => text.push('\\'),
            _ if starts_block => text.push('\\'),
            _ => {}
        }
        // rustc refuses the marks that change the direction of text.
        let is_hidden = character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        text.push(if is_hidden { ' ' } else { character });
    }
    text
}
