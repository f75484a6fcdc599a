//! Splits text into tokens, one ahead of the parser.

use std::fmt;

use super::{MAX_NESTING, Result, SyntaxError};
use crate::{Literal, Position, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A name or an opcode, dots and all.
    Word(&'a str),
    /// `.name`, without the dot.
    Directive(&'a str),
    Number(Literal),
    /// What stands between double quotes.
    Text(&'a str),
    Mark(u8),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => write!(f, "`{word:.80}`"),
            Self::Directive(name) => write!(f, "`.{name:.80}`"),
            Self::Number(_) => f.write_str("a number"),
            Self::Text(_) => f.write_str("a string"),
            Self::Mark(mark) => write!(f, "`{}`", mark.escape_ascii()),
            Self::End => f.write_str("the end of the text"),
        }
    }
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    /// Just after `token`.
    position: Position,
    pub(super) token: Token<'a>,
    /// The offset of `token`.
    pub(super) start: usize,
    /// The offset just after the token that was taken last.
    pub(super) taken: usize,
    depth: usize,
    /// How many zeros the short rows of initialisers have implied so far.
    pub(super) padded_bytes: usize,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str, position: Position) -> Result<Self> {
        let mut lexer = Self {
            text,
            position,
            token: Token::End,
            start: 0,
            taken: 0,
            depth: 0,
            padded_bytes: 0,
        };
        lexer.advance()?;
        Ok(lexer)
    }

    pub(super) fn line(&self) -> u32 {
        self.position.line
    }

    /// From `start` to the end of the token that was taken last.
    pub(super) fn span_from(&self, start: usize) -> Span {
        start..self.taken
    }

    pub(super) fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError { line: self.line(), message: message.into() }
    }

    pub(super) fn expected(&self, what: &str) -> SyntaxError {
        self.error(format!("expected {what}, found {}", self.token))
    }

    /// Takes the current token.
    pub(super) fn advance(&mut self) -> Result<Token<'a>> {
        self.taken = self.position.offset;
        self.skip_blanks()?;
        self.start = self.position.offset;
        let next = match self.byte(0) {
            None => Token::End,
            Some(b'0'..=b'9') => Token::Number(self.number()?),
            Some(b'"') => Token::Text(self.string()?),
            Some(b'.') if self.byte(1).is_some_and(|byte| byte.is_ascii_digit()) => {
                Token::Number(self.number()?)
            }
            Some(b'.') => Token::Directive(&self.name(false)[1..]),
            Some(byte) if byte == b'%' || is_name_byte(byte) => Token::Word(self.name(true)),
            Some(byte) if byte.is_ascii_punctuation() => {
                self.position.offset += 1;
                Token::Mark(byte)
            }
            Some(byte) => return Err(self.error(format!("the byte {byte:#04x} is not PTX"))),
        };
        Ok(std::mem::replace(&mut self.token, next))
    }

    /// Takes the current token if it is `mark`.
    pub(super) fn eat(&mut self, mark: u8) -> Result<bool> {
        let found = self.token == Token::Mark(mark);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub(super) fn expect(&mut self, mark: u8) -> Result<()> {
        if self.eat(mark)? { Ok(()) } else { Err(self.expected(&Token::Mark(mark).to_string())) }
    }

    pub(super) fn word(&mut self) -> Result<&'a str> {
        let Token::Word(word) = self.token else { return Err(self.expected("a name")) };
        self.advance().map(|_| word)
    }

    pub(super) fn count(&mut self) -> Result<u32> {
        let count = match self.token {
            Token::Number(Literal::Integer(value)) => u32::try_from(value).ok(),
            _ => None,
        };
        let count = count.ok_or_else(|| self.expected("a whole number below 2^32"))?;
        self.advance().map(|_| count)
    }

    /// Items with commas between them, up to and including `close`.
    pub(super) fn list<T>(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close)? {
            if !items.is_empty() {
                self.expect(b',')?;
            }
            items.push(self.nested(&mut item)?);
        }
        Ok(items)
    }

    /// Parses something that may contain its like.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    pub(super) fn too_deep(&self) -> SyntaxError {
        self.error(format!("nesting deeper than the limit of {MAX_NESTING}"))
    }

    /// Skips to just after the next `mark`.
    pub(super) fn skip_past(&mut self, mark: u8) -> Result<()> {
        while !matches!(self.token, Token::End) && self.token != Token::Mark(mark) {
            self.advance()?;
        }
        self.expect(mark)
    }

    /// Skips `{ ... }` without making tokens, and says where its contents start.
    pub(super) fn skip_braces(&mut self) -> Result<Position> {
        if self.token != Token::Mark(b'{') {
            return Err(self.expected("`{`"));
        }
        let start = self.position;
        let mut depth = 1_usize;
        while depth > 0 {
            self.skip_while(|byte| !matches!(byte, b'{' | b'}' | b'/' | b'"' | b'\n'));
            self.skip_blanks()?;
            match self.byte(0) {
                None => {
                    let message = "this `{` is never closed: is the text cut short?".into();
                    return Err(SyntaxError { line: start.line, message });
                }
                Some(b'"') => drop(self.string()?),
                Some(byte) => {
                    depth = depth + usize::from(byte == b'{') - usize::from(byte == b'}');
                    self.position.offset += 1;
                }
            }
        }
        self.advance().map(|_| start)
    }

    fn byte(&self, ahead: usize) -> Option<u8> {
        self.text.as_bytes().get(self.position.offset + ahead).copied()
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        let rest = &self.text.as_bytes()[self.position.offset..];
        self.position.offset += rest.iter().position(|&byte| !wanted(byte)).unwrap_or(rest.len());
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            match (self.byte(0), self.byte(1)) {
                (Some(b'/'), Some(b'/')) => self.skip_while(|byte| byte != b'\n'),
                (Some(b'/'), Some(b'*')) => {
                    let rest = &self.text[self.position.offset + 2..];
                    let unclosed = || self.error("this comment is never closed");
                    let (comment, _) = rest.split_once("*/").ok_or_else(unclosed)?;
                    self.position.line += comment.matches('\n').count() as u32;
                    self.position.offset += comment.len() + 4;
                }
                (Some(byte), _) if byte.is_ascii_whitespace() => {
                    self.position.line += u32::from(byte == b'\n');
                    self.position.offset += 1;
                }
                _ => return Ok(()),
            }
        }
    }

    fn name(&mut self, with_dots: bool) -> &'a str {
        let start = self.position.offset;
        self.position.offset += 1;
        loop {
            self.skip_while(|byte| is_name_byte(byte) || (with_dots && byte == b'.'));
            if (self.byte(0), self.byte(1)) != (Some(b':'), Some(b':')) {
                return &self.text[start..self.position.offset];
            }
            self.position.offset += 2;
        }
    }

    fn string(&mut self) -> Result<&'a str> {
        self.position.offset += 1;
        let start = self.position.offset;
        loop {
            self.skip_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n'));
            match (self.byte(0), self.byte(1)) {
                (Some(b'"'), _) => break,
                (Some(b'\\'), Some(escaped)) if escaped != b'\n' => self.position.offset += 2,
                _ => return Err(self.error("this string is never closed")),
            }
        }
        self.position.offset += 1;
        Ok(&self.text[start..self.position.offset - 1])
    }

    fn number(&mut self) -> Result<Literal> {
        let start = self.position.offset;
        self.skip_while(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        let mantissa = self.text[start..self.position.offset].strip_suffix(['e', 'E']);
        if mantissa.is_some_and(|digits| digits.parse::<f64>().is_ok())
            && matches!(self.byte(0), Some(b'+' | b'-'))
        {
            self.position.offset += 1;
            self.skip_while(|byte| byte.is_ascii_digit());
        }
        let spelling = &self.text[start..self.position.offset];
        parse_number(spelling).ok_or_else(|| self.error(format!("`{spelling:.80}` is no number")))
    }
}

fn parse_number(spelling: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| {
        let value = u64::from_str_radix(digits.strip_suffix('U').unwrap_or(digits), radix);
        value.ok().map(|value| Literal::Integer(value as i64))
    };
    match spelling.as_bytes() {
        [b'0', b'x' | b'X', ..] => integer(&spelling[2..], 16),
        [b'0', b'b' | b'B', ..] => integer(&spelling[2..], 2),
        [b'0', b'f' | b'F', ..] => {
            u32::from_str_radix(&spelling[2..], 16).ok().map(Literal::Single)
        }
        [b'0', b'd' | b'D', ..] => {
            u64::from_str_radix(&spelling[2..], 16).ok().map(Literal::Double)
        }
        _ if spelling.contains(['.', 'e', 'E']) => {
            spelling.parse().ok().map(|value: f64| Literal::Double(value.to_bits()))
        }
        [b'0', ..] => integer(spelling, 8),
        _ => integer(spelling, 10),
    }
}
