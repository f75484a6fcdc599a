//! The data in a `.section`.

use super::Result;
use super::lexer::{Lexer, Token};
use crate::{Section, Type};

impl Section {
    /// The bytes that the section of the module `text` stands for. An address counts as zero, as
    /// it does until a module is loaded.
    pub fn bytes(&self, text: &str) -> Result<Vec<u8>> {
        let mut lexer = Lexer::new(text, self.contents)?;
        let mut bytes = Vec::new();
        while !lexer.eat(b'}')? {
            match lexer.advance()? {
                Token::Word(_) => lexer.expect(b':')?,
                Token::Directive(name) => {
                    let ty = Type::parse(name).ok_or_else(|| lexer.error("expected a type"))?;
                    lexer.values(ty, &mut bytes)?;
                }
                _ => return Err(lexer.error("expected a label or a type")),
            }
        }
        Ok(bytes)
    }
}

impl Lexer<'_> {
    fn values(&mut self, ty: Type, bytes: &mut Vec<u8>) -> Result<()> {
        loop {
            let value = match self.token {
                Token::Word(_) | Token::Directive(_) => {
                    self.advance()?;
                    self.addend()?.unwrap_or(0)
                }
                _ => self.integer()?,
            };
            bytes.extend(&value.to_le_bytes()[..ty.bits() as usize / 8]);
            if !self.eat(b',')? {
                return Ok(());
            }
        }
    }
}
