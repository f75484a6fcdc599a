//! Variables, parameters and registers, with their initial values.

use super::Result;
use super::lexer::{Lexer, Token};
use crate::{Literal, Relocation, StateSpace, Type, Variable};

/// The most bytes in one variable. The sum of all that a text can declare then fits in 64 bits.
const MAX_VARIABLE_BYTES: usize = 1 << 36;

/// How much padding the short rows of all initialisers together may imply.
const MAX_PADDED_BYTES: usize = 1 << 26;

pub(super) fn state_space(directive: &str) -> Option<StateSpace> {
    Some(match directive {
        "reg" => StateSpace::Register,
        "global" => StateSpace::Global,
        "const" => StateSpace::Constant,
        "shared" => StateSpace::Shared,
        "local" => StateSpace::Local,
        "param" => StateSpace::Parameter,
        _ => return None,
    })
}

impl<'a> Lexer<'a> {
    /// `.space attributes name, name;`, which started at `start` with any linkage.
    pub(super) fn declaration(&mut self, start: usize, external: bool) -> Result<Vec<Variable>> {
        let element = Variable { external, ..self.attributes()? };
        let mut variables = self.list(b';', |lexer| lexer.declarator(element.clone()))?;
        for variable in &mut variables {
            variable.span = self.span_from(start);
        }
        Ok(variables)
    }

    /// `.space attributes name`
    pub(super) fn parameter(&mut self) -> Result<Variable> {
        let start = self.start;
        let element = self.attributes()?;
        let variable = self.declarator(element)?;
        Ok(Variable { span: self.span_from(start), ..variable })
    }

    /// What precedes the name, as a nameless variable of one element.
    fn attributes(&mut self) -> Result<Variable> {
        let space = match self.token {
            Token::Directive(name) => state_space(name),
            _ => None,
        };
        let space = space.ok_or_else(|| self.expected("a state space such as `.param`"))?;
        self.advance()?;
        let mut ty = None;
        let mut bytes = None;
        let mut vector = 1;
        let mut alignment = None;
        let mut managed = false;
        let mut of_pointee = false;
        while let Token::Directive(name) = self.token {
            self.advance()?;
            match name {
                "align" if of_pointee => drop(self.count()?),
                "align" => alignment = Some(self.count()? as usize),
                "attribute" => managed |= self.attribute_list()?.contains(&"managed"),
                "ptr" => of_pointee = true,
                "v2" => vector = 2,
                "v4" => vector = 4,
                "v8" => vector = 8,
                "b128" => bytes = Some(16),
                "texref" | "samplerref" | "surfref" => bytes = Some(8),
                _ if of_pointee && state_space(name).is_some() => {}
                _ => {
                    ty = Type::parse(name);
                    let unknown = || self.error(format!("`.{name:.80}` is not a type"));
                    bytes = Some(ty.ok_or_else(unknown)?.bits().div_ceil(8) as usize);
                }
            }
        }
        let size = vector * bytes.ok_or_else(|| self.expected("a type"))?;
        let alignment = alignment.unwrap_or(size);
        if !alignment.is_power_of_two() {
            return Err(self.error(format!("an alignment of {alignment} is not a power of two")));
        }
        Ok(Variable {
            span: 0..0,
            name: String::new(),
            space,
            ty,
            vector,
            alignment,
            size,
            family: None,
            external: false,
            managed,
            initial: Vec::new(),
            relocations: Vec::new(),
        })
    }

    /// The names in the parentheses after `.attribute`: `(.managed, .unified(1, 2))`.
    pub(super) fn attribute_list(&mut self) -> Result<Vec<&'a str>> {
        self.expect(b'(')?;
        self.list(b')', |lexer| {
            let Token::Directive(name) = lexer.token else {
                return Err(lexer.expected("an attribute"));
            };
            lexer.advance()?;
            if lexer.eat(b'(')? {
                lexer.skip_past(b')')?;
            }
            Ok(name)
        })
    }

    fn declarator(&mut self, mut variable: Variable) -> Result<Variable> {
        variable.name = self.word()?.into();
        if self.eat(b'<')? {
            variable.family = Some(self.count()?);
            self.expect(b'>')?;
        }
        let mut lengths = Vec::new();
        while self.eat(b'[')? {
            lengths.push(if self.token == Token::Mark(b']') { 0 } else { self.integer()? });
            self.expect(b']')?;
        }
        // The size of one item inside each level of braces, outermost first.
        let mut strides = Vec::new();
        for &length in lengths.iter().rev() {
            strides.push(variable.size);
            let size = usize::try_from(length).ok().and_then(|n| n.checked_mul(variable.size));
            variable.size = size.filter(|&size| size <= MAX_VARIABLE_BYTES).ok_or_else(|| {
                self.error(format!("an array exceeds the limit of {MAX_VARIABLE_BYTES} bytes"))
            })?;
        }
        strides.reverse();
        if self.eat(b'=')? {
            if !matches!(variable.space, StateSpace::Global | StateSpace::Constant) {
                return Err(self.error("only `.global` and `.const` variables have initial values"));
            }
            let ty = variable.ty.ok_or_else(|| self.error("this type cannot be initialised"))?;
            self.initialiser(&mut variable, ty, &strides)?;
            if variable.size == 0 {
                variable.size = variable.initial.len();
            } else if variable.initial.len() > variable.size {
                return Err(self.error("more initial values than the variable holds"));
            }
        }
        Ok(variable)
    }

    fn initialiser(&mut self, variable: &mut Variable, ty: Type, strides: &[usize]) -> Result<()> {
        if !self.eat(b'{')? {
            return self.initial_value(variable, ty);
        }
        let (&stride, inner) = strides.split_first().unwrap_or((&0, &[]));
        self.list(b'}', |lexer| {
            let start = variable.initial.len();
            let is_row = lexer.token == Token::Mark(b'{');
            lexer.initialiser(variable, ty, inner)?;
            if is_row && variable.initial.len() < start + stride {
                lexer.padded_bytes += start + stride - variable.initial.len();
                if lexer.padded_bytes > MAX_PADDED_BYTES {
                    let limit = format!("short rows beyond the limit of {MAX_PADDED_BYTES} bytes");
                    return Err(lexer.error(limit));
                }
                variable.initial.resize(start + stride, 0);
            }
            Ok(())
        })
        .map(drop)
    }

    /// A number, an address, or one byte of an address: `0xFF00(generic(name) + 4)`.
    fn initial_value(&mut self, variable: &mut Variable, ty: Type) -> Result<()> {
        let size = ty.bits().div_ceil(8) as usize;
        let (bits, shift) = if matches!(self.token, Token::Word(_)) {
            (self.address_or_number(variable, size, 0)?, 0)
        } else {
            match self.constant()? {
                Literal::Integer(mask) if mask != 0 && self.eat(b'(')? => {
                    let bits = self.address_or_number(variable, size, mask.trailing_zeros())?;
                    self.expect(b')')?;
                    (bits, mask.trailing_zeros())
                }
                literal => (literal.encode(ty), 0),
            }
        };
        variable.initial.extend(&(bits >> shift).to_le_bytes()[..size]);
        Ok(())
    }

    /// An address becomes a relocation, and counts as zero until then.
    fn address_or_number(&mut self, into: &mut Variable, size: usize, shift: u32) -> Result<u64> {
        if !matches!(self.token, Token::Word(_)) {
            return Ok(self.integer()? as u64);
        }
        let mut symbol = self.word()?;
        if symbol == "generic" && self.eat(b'(')? {
            symbol = self.word()?;
            self.expect(b')')?;
        }
        let offset = into.initial.len();
        let addend = self.addend()?.unwrap_or(0);
        into.relocations.push(Relocation { offset, size, symbol: symbol.into(), addend, shift });
        Ok(0)
    }
}
