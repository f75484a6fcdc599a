//! Removes what NVRTC would refuse or silently misread, and moves no line.

use super::SourceError;
use super::lexer::{TokenKind, tokens};

/// What DOS editors put at the end of a file.
const END_OF_FILE_MARK: char = '\x1a';

/// Cleans `text`, which starts on `first_line` of `file`.
pub(super) fn clean(file: &str, first_line: u32, text: &str) -> Result<String, SourceError> {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', END_OF_FILE_MARK]);
    if let Some((before, _)) = text.split_once('\0') {
        return Err(SourceError::new(
            file,
            Some(line_after(before, first_line)),
            "a NUL character, at which the compiler would stop reading; remove it, or if this is \
             not a text file, check the path",
        ));
    }
    let mut text = with_plain_spaces(&with_line_feeds(text));
    if !text.ends_with('\n') {
        text.push('\n');
    }
    if text.ends_with("\\\n") {
        text.push('\n');
    }
    Ok(text)
}

/// The number of the line on which `text` ends.
pub(super) fn line_after(text: &str, first_line: u32) -> u32 {
    let line_ends = with_line_feeds(text).matches('\n').count();
    first_line.saturating_add(u32::try_from(line_ends).unwrap_or(u32::MAX))
}

/// Turns CRLF, a lone CR, and the CR CR LF of a file converted twice, into LF.
fn with_line_feeds(text: &str) -> String {
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}

/// Outside comments and literals, replaces the spaces that come with text pasted from a web page,
/// and drops those after a line's final backslash, as nvcc does.
fn with_plain_spaces(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len() + 2);
    let mut copied = 0;
    for token in tokens(text).filter(|token| token.kind == TokenKind::Space) {
        let replacement = match token.text {
            splice if splice.starts_with('\\') => "\\\n",
            "\u{200b}" | "\u{200c}" | "\u{200d}" | "\u{2060}" | "\u{feff}" | "\u{ad}" => "",
            space if !space.is_ascii() => " ",
            _ => continue,
        };
        cleaned.push_str(&text[copied..token.start]);
        cleaned.push_str(replacement);
        copied = token.end();
    }
    cleaned + &text[copied..]
}
