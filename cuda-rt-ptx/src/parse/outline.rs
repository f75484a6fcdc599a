//! The top level of a module.

use super::declaration::state_space;
use super::lexer::{Lexer, Token};
use super::{MAX_TEXT_BYTES, Result, SyntaxError};
use crate::quote::unescape;
use crate::{Directive, File, Function, Outline, Position, Section, Variable};

impl Outline {
    /// Reads the module `text`.
    pub fn parse(text: &str) -> Result<Self> {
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
        Ok(outline)
    }

    fn item(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        let start = lexer.start;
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
            self.variables.extend(lexer.declaration(start, external)?);
            return Ok(());
        }
        let line = lexer.line();
        lexer.advance()?;
        match directive {
            "file" => self.files.push(lexer.file(start)?),
            "section" => self.sections.push(lexer.section(start)?),
            "entry" | "func" => self.functions.push(lexer.function(start, directive == "entry")?),
            _ => {
                lexer.skip_operands(directive, line)?;
                let span = lexer.span_from(start);
                self.directives.push(Directive { span, name: directive.into() });
            }
        }
        Ok(())
    }
}

impl Lexer<'_> {
    /// Skips the rest of a directive at file scope that started on `line`.
    fn skip_operands(&mut self, directive: &str, line: u32) -> Result<()> {
        match directive {
            "version" => drop(self.constant()?),
            "target" => {
                self.word()?;
                while self.eat(b',')? {
                    self.word()?;
                }
            }
            "address_size" if self.count()? == 64 => {}
            "address_size" => return Err(self.error("only 64-bit addresses are supported")),
            "pragma" | "alias" => self.skip_past(b';')?,
            // A later compiler may have more, and compilers give each a line of its own.
            _ => {
                while self.line() == line && self.token != Token::End {
                    self.advance()?;
                }
            }
        }
        Ok(())
    }

    fn file(&mut self, start: usize) -> Result<File> {
        let number = self.count()?;
        let Token::Text(spelling) = self.token else { return Err(self.expected("a path")) };
        self.advance()?;
        while self.eat(b',')? {
            self.integer()?;
        }
        let span = self.span_from(start);
        Ok(File { span, number, path: unescape(spelling), spelling: spelling.into() })
    }

    fn section(&mut self, start: usize) -> Result<Section> {
        let (Token::Directive(name) | Token::Word(name)) = self.token else {
            return Err(self.expected("the name of a section"));
        };
        self.advance()?;
        let contents = self.skip_braces()?;
        Ok(Section { span: self.span_from(start), name: name.into(), contents })
    }

    fn function(&mut self, start: usize, is_kernel: bool) -> Result<Function> {
        if self.token == Token::Directive("attribute") {
            self.advance()?;
            self.attribute_list()?;
        }
        let results = self.parameters()?;
        let name = self.word()?.into();
        let after_name = self.taken;
        let parameters = self.parameters()?;
        let parameter_list = self.span_from(after_name);

        let mut directives = Vec::new();
        let mut max_block = None;
        let mut required_block = None;
        while let Token::Directive(directive) = self.token {
            let start = self.start;
            self.advance()?;
            match directive {
                "pragma" => self.skip_past(b';')?,
                "maxntid" => max_block = Some(self.dimensions()?),
                "reqntid" => required_block = Some(self.dimensions()?),
                _ => drop(self.dimensions()?),
            }
            directives.push(Directive { span: self.span_from(start), name: directive.into() });
        }
        let body = if self.eat(b';')? { None } else { Some(self.skip_braces()?) };
        Ok(Function {
            span: self.span_from(start),
            name,
            is_kernel,
            results,
            parameters,
            parameter_list,
            directives,
            max_block,
            required_block,
            body,
        })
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
