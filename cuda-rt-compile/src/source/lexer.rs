//! Splits C++ into tokens, well enough to tell code from comments, literals and directives.

/// The longest delimiter that C++ allows a raw string.
const MAX_RAW_DELIMITER: usize = 16;

/// What a [`Token`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// An identifier or a keyword.
    Word,
    /// A number, with its suffix.
    Number,
    /// A string or character literal, with its quotes.
    Literal,
    /// Any other single character.
    Punct,
    /// A comment of either kind.
    Comment,
    /// White space within a line, or a backslash that joins two lines.
    Space,
    /// The end of a line, and so of a directive.
    LineEnd,
}

/// A piece of C++ text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token<'a> {
    /// What it is.
    pub kind: TokenKind,
    /// Its text.
    pub text: &'a str,
    /// Its offset in bytes.
    pub start: usize,
    /// How many lines come before the one on which it starts.
    pub line: u32,
    /// Whether it belongs to a preprocessor directive, from the `#` to the line's end.
    pub in_directive: bool,
}

impl Token<'_> {
    /// The offset of the byte after it.
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is a comment or white space, other than a line's end.
    pub fn is_blank(&self) -> bool {
        matches!(self.kind, TokenKind::Comment | TokenKind::Space)
    }
}

/// The tokens of `text`, which has LF line ends. Together they are the whole text, whatever it is.
pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut start = 0;
    let mut line = 0_u32;
    let mut at_line_start = true;
    let mut in_directive = false;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let (kind, length) = first_token(rest)?;
        in_directive |= at_line_start && rest.starts_with('#');
        let token = Token { kind, text: &rest[..length], start, line, in_directive };
        if kind == TokenKind::LineEnd {
            at_line_start = true;
            in_directive = false;
        } else if !token.is_blank() {
            at_line_start = false;
        }
        start += length;
        line = token.text.matches('\n').fold(line, |line, _| line.saturating_add(1));
        Some(token)
    })
}

fn first_token(rest: &str) -> Option<(TokenKind, usize)> {
    let first = rest.chars().next()?;
    let run = |accept: fn(char) -> bool| rest.find(|c| !accept(c)).unwrap_or(rest.len());
    Some(match first {
        '\n' => (TokenKind::LineEnd, 1),
        ' ' | '\t' => (TokenKind::Space, run(|c| matches!(c, ' ' | '\t'))),
        '\\' => splice(rest).map_or((TokenKind::Punct, 1), |length| (TokenKind::Space, length)),
        '/' if rest.starts_with("//") => (TokenKind::Comment, line_comment(rest)),
        '/' if rest.starts_with("/*") => {
            (TokenKind::Comment, rest[2..].find("*/").map_or(rest.len(), |end| end + 4))
        }
        '"' | '\'' => (TokenKind::Literal, quoted(rest.as_bytes())),
        '0'..='9' => (TokenKind::Number, number(rest.as_bytes())),
        _ if is_word_character(first) => {
            let length = run(is_word_character);
            match raw_string(&rest[..length], &rest[length..]) {
                Some(literal) => (TokenKind::Literal, length + literal),
                None => (TokenKind::Word, length),
            }
        }
        _ if is_space(first) => (TokenKind::Space, first.len_utf8()),
        _ => (TokenKind::Punct, first.len_utf8()),
    })
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

fn is_space(character: char) -> bool {
    let invisible =
        matches!(character, '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' | '\u{ad}');
    character != '\n' && (character.is_whitespace() || invisible)
}

/// The length of the backslash at the start of `rest` and of the line end that it escapes.
fn splice(rest: &str) -> Option<usize> {
    let after = rest[1..].trim_start_matches(is_space).strip_prefix('\n')?;
    Some(rest.len() - after.len())
}

fn line_comment(rest: &str) -> usize {
    let mut line_ends = rest.match_indices('\n').map(|(end, _)| end);
    line_ends.find(|&end| !rest[..end].ends_with('\\')).unwrap_or(rest.len())
}

/// A quote that is never closed, as in `#error don't`, ends with its line.
fn quoted(rest: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = rest.get(at) {
        match byte {
            b'\n' => return at,
            b'\\' => at += 2,
            _ if byte == rest[0] => return at + 1,
            _ => at += 1,
        }
    }
    rest.len()
}

fn number(rest: &[u8]) -> usize {
    let continues = |at: usize| match rest[at] {
        b'\'' => rest.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'),
    };
    (1..rest.len()).find(|&at| !continues(at)).unwrap_or(rest.len())
}

/// The length of the raw string at the start of `rest`, if `prefix` opens one.
fn raw_string(prefix: &str, rest: &str) -> Option<usize> {
    if !matches!(prefix, "R" | "LR" | "uR" | "UR" | "u8R") || !rest.starts_with('"') {
        return None;
    }
    let open = rest.bytes().take(MAX_RAW_DELIMITER + 2).position(|byte| byte == b'(')?;
    let close = format!("){}\"", &rest[1..open]);
    Some(rest[open..].find(&close).map_or(rest.len(), |end| open + end + close.len()))
}
