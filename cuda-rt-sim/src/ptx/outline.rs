//! The top level of a module.

use super::declaration::state_space;
use super::lexer::{Lexer, Token};
use super::{
    Function, MAX_TEXT_BYTES, MAX_VARIABLE_BYTES, Outline, Position, Result, SyntaxError, Variable,
};

impl Outline {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_TEXT_BYTES {
            let message = format!("{} bytes exceed the limit of {MAX_TEXT_BYTES}", text.len());
            return Err(SyntaxError { line: 1, message });
        }
        let offset = text.len() - text.trim_start_matches('\u{feff}').len();
        let mut lexer = Lexer::new(text, Position { offset, line: 1 })?;
        if lexer.token != Token::Directive("version") {
            return Err(lexer.expected("`.version`, with which PTX starts"));
        }
        let mut outline = Self::default();
        while lexer.token != Token::End {
            outline.item(&mut lexer)?;
        }
        let bytes = outline.variables.iter().map(|it| it.size).fold(0, usize::saturating_add);
        if bytes > MAX_VARIABLE_BYTES {
            let message =
                format!("{bytes} bytes of variables exceed the limit of {MAX_VARIABLE_BYTES}");
            return Err(lexer.error(message));
        }
        Ok(outline)
    }

    fn item(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        let mut external = false;
        while let Token::Directive(linkage @ ("visible" | "extern" | "weak" | "common")) =
            lexer.token
        {
            external |= linkage == "extern";
            lexer.advance()?;
        }
        let Token::Directive(directive) = lexer.token else {
            return Err(lexer.expected("a directive"));
        };
        if state_space(directive).is_some() {
            self.variables.extend(lexer.declaration(external)?);
            return Ok(());
        }
        lexer.advance()?;
        match directive {
            "version" => drop(lexer.constant()?),
            "target" => {
                lexer.word()?;
                while lexer.eat(b',')? {
                    lexer.word()?;
                }
            }
            "address_size" if lexer.count()? == 64 => {}
            "address_size" => return Err(lexer.error("only 64-bit addresses are supported")),
            "file" => {
                let number = lexer.count()?;
                let Token::Text(path) = lexer.token else { return Err(lexer.expected("a path")) };
                self.files.insert(number, unescape(path));
                lexer.advance()?;
                while lexer.eat(b',')? {
                    lexer.integer()?;
                }
            }
            "section" => {
                lexer.advance()?;
                lexer.skip_braces()?;
            }
            "pragma" | "alias" => lexer.skip_past(b';')?,
            "entry" | "func" => self.functions.push(lexer.function(directive == "entry")?),
            _ => return Err(lexer.error(format!("`.{directive:.80}` is not supported here"))),
        }
        Ok(())
    }
}

/// Undoes the backslashes in a path. Bytes outside ASCII are written in octal.
fn unescape(text: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    loop {
        let (byte, after) = match rest {
            [] => return String::from_utf8_lossy(&bytes).into(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after)
            }
            [b'\\', byte @ (b'\\' | b'"'), after @ ..] | [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        rest = after;
    }
}

impl Lexer<'_> {
    fn function(&mut self, is_kernel: bool) -> Result<Function> {
        let results = self.parameters()?;
        let name = self.word()?.into();
        let parameters = self.parameters()?;
        let (mut max_block, mut required_block) = (None, None);
        while let Token::Directive(directive) = self.token {
            self.advance()?;
            match directive {
                "pragma" => self.skip_past(b';')?,
                "maxntid" => max_block = Some(self.dimensions()?),
                "reqntid" => required_block = Some(self.dimensions()?),
                // The rest are hints for the assembler.
                _ => drop(self.dimensions()?),
            }
        }
        let body = if self.eat(b';')? { None } else { Some(self.skip_braces()?) };
        Ok(Function { name, is_kernel, results, parameters, max_block, required_block, body })
    }

    fn parameters(&mut self) -> Result<Vec<Variable>> {
        if self.eat(b'(')? { self.list(b')', Self::parameter) } else { Ok(Vec::new()) }
    }

    fn dimensions(&mut self) -> Result<[u32; 3]> {
        let mut dimensions = [1; 3];
        for dimension in &mut dimensions {
            if matches!(self.token, Token::Number(_)) {
                *dimension = self.count()?;
                self.eat(b',')?;
            }
        }
        Ok(dimensions)
    }
}
