//! The statements of one function.

use super::declaration::state_space;
use super::lexer::{Lexer, Token};
use super::{MAX_NESTING, Result};
use crate::{Instruction, Operand, Position, SourcePoint, Statement, StatementKind};

/// Reads the body that starts at `start`. Its own braces are the first and last statements.
pub fn parse_body(text: &str, start: Position) -> Result<Vec<Statement<'_>>> {
    let mut lexer = Lexer::new(text, start)?;
    let brace = start.offset - 1..start.offset;
    let mut statements = vec![Statement { span: brace, kind: StatementKind::OpenScope }];
    let mut depth = 1;
    while depth > 0 {
        let start = lexer.start;
        let kind = match lexer.token {
            Token::Directive(name) if state_space(name).is_some() => {
                for variable in lexer.declaration(start, false)? {
                    let span = variable.span.clone();
                    let kind = StatementKind::Declaration(Box::new(variable));
                    statements.push(Statement { span, kind });
                }
                continue;
            }
            Token::Directive(name @ "pragma") => {
                lexer.skip_past(b';')?;
                StatementKind::Directive(name)
            }
            Token::Directive("loc") => lexer.source()?,
            Token::Mark(b'{') if depth == MAX_NESTING => return Err(lexer.too_deep()),
            Token::Mark(b'{') => {
                depth += 1;
                lexer.advance()?;
                StatementKind::OpenScope
            }
            Token::Mark(b'}') => {
                depth -= 1;
                lexer.advance()?;
                StatementKind::CloseScope
            }
            Token::Mark(b';') => {
                lexer.advance()?;
                continue;
            }
            _ => lexer.label_or_instruction()?,
        };
        statements.push(Statement { span: lexer.span_from(start), kind });
    }
    Ok(statements)
}

impl<'a> Lexer<'a> {
    fn source(&mut self) -> Result<StatementKind<'a>> {
        self.advance()?;
        let point = self.source_point()?;
        let mut inlined_at = None;
        while self.eat(b',')? {
            if self.word()? == "inlined_at" {
                inlined_at = Some(self.source_point()?);
            } else {
                self.advance()?;
                self.addend()?;
            }
        }
        Ok(StatementKind::Source(point, inlined_at))
    }

    fn source_point(&mut self) -> Result<SourcePoint> {
        Ok(SourcePoint { file: self.count()?, line: self.count()?, column: self.count()? })
    }

    fn label_or_instruction(&mut self) -> Result<StatementKind<'a>> {
        let line = self.line();
        let mut guard = None;
        if self.eat(b'@')? {
            let negated = self.eat(b'!')?;
            guard = Some((self.word()?, negated));
        }
        let word = self.word()?;
        if guard.is_none() && self.eat(b':')? {
            return Ok(match self.token {
                Token::Directive("branchtargets") => {
                    self.advance()?;
                    StatementKind::Targets(word, self.list(b';', Self::word)?)
                }
                Token::Directive(name @ ("callprototype" | "calltargets")) => {
                    self.skip_past(b';')?;
                    StatementKind::Directive(name)
                }
                _ => StatementKind::Label(word),
            });
        }
        let mut parts = word.split('.');
        let opcode = parts.next().unwrap_or(word);
        let mut modifiers: Vec<_> = parts.collect();
        while let Token::Directive(modifier) = self.token {
            modifiers.push(modifier);
            self.advance()?;
        }
        let operands = self.list(b';', |lexer| {
            if opcode == "call" && lexer.eat(b'(')? {
                lexer.list(b')', Self::operand).map(Operand::List)
            } else {
                lexer.operand()
            }
        })?;
        Ok(StatementKind::Instruction(Instruction { line, guard, opcode, modifiers, operands }))
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        let first = self.single_operand()?;
        if self.eat(b'|')? {
            return Ok(Operand::Pair(Box::new([first, self.single_operand()?])));
        }
        Ok(first)
    }

    fn single_operand(&mut self) -> Result<Operand<'a>> {
        if self.eat(b'{')? {
            self.list(b'}', Self::operand).map(Operand::Vector)
        } else if self.eat(b'[')? {
            self.list(b']', Self::operand).map(Operand::Address)
        } else if self.eat(b'!')? {
            self.word().map(Operand::Not)
        } else if matches!(self.token, Token::Word(word) if word != "WARP_SZ") {
            let name = self.word()?;
            Ok(self.addend()?.map_or(Operand::Name(name), |addend| Operand::Offset(name, addend)))
        } else {
            self.constant().map(Operand::Literal)
        }
    }
}
