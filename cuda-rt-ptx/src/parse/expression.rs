//! Constant expressions, which inline assembly may use wherever a number can stand.

use super::Result;
use super::lexer::{Lexer, Token};
use crate::Literal;

type Operator = fn(i64, i64) -> Option<i64>;

/// The operator that starts with `mark`, and how tightly it binds.
fn operator(mark: u8) -> Option<(u8, Operator)> {
    Some(match mark {
        b'|' => (1, |a, b| Some(a | b)),
        b'^' => (2, |a, b| Some(a ^ b)),
        b'&' => (3, |a, b| Some(a & b)),
        b'<' => (4, |a, b| a.checked_shl(b.try_into().ok()?)),
        b'>' => (4, |a, b| a.checked_shr(b.try_into().ok()?)),
        b'+' => (5, |a, b| Some(a.wrapping_add(b))),
        b'-' => (5, |a, b| Some(a.wrapping_sub(b))),
        b'*' => (6, |a, b| Some(a.wrapping_mul(b))),
        b'/' => (6, i64::checked_div),
        _ => return None,
    })
}

impl Lexer<'_> {
    pub(super) fn constant(&mut self) -> Result<Literal> {
        self.binary(0)
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        match self.constant()? {
            Literal::Integer(value) => Ok(value),
            _ => Err(self.error("expected an integer, found a floating-point number")),
        }
    }

    /// The `+ 4` that may follow a name.
    pub(super) fn addend(&mut self) -> Result<Option<i64>> {
        matches!(self.token, Token::Mark(b'+' | b'-')).then(|| self.integer()).transpose()
    }

    fn binary(&mut self, weakest: u8) -> Result<Literal> {
        let mut left = self.unary()?;
        while let Token::Mark(mark) = self.token
            && let Some((strength, apply)) = operator(mark)
            && strength > weakest
        {
            self.advance()?;
            if matches!(mark, b'<' | b'>') {
                self.expect(mark)?;
            }
            let value = match (left, self.binary(strength)?) {
                (Literal::Integer(a), Literal::Integer(b)) => apply(a, b),
                _ => None,
            };
            left = Literal::Integer(value.ok_or_else(|| self.error("this has no integer value"))?);
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Literal> {
        match self.token {
            Token::Number(literal) => self.advance().map(|_| literal),
            Token::Word("WARP_SZ") => self.advance().map(|_| Literal::Integer(32)),
            Token::Mark(b'(') => {
                self.advance()?;
                let value = self.nested(Self::constant)?;
                self.expect(b')').map(|()| value)
            }
            Token::Mark(sign @ (b'+' | b'-' | b'~')) => {
                self.advance()?;
                Ok(match (sign, self.nested(Self::unary)?) {
                    (b'+', literal) => literal,
                    (b'-', Literal::Integer(value)) => Literal::Integer(value.wrapping_neg()),
                    (b'-', Literal::Single(bits)) => Literal::Single(bits ^ 1 << 31),
                    (b'-', Literal::Double(bits)) => Literal::Double(bits ^ 1 << 63),
                    (_, Literal::Integer(value)) => Literal::Integer(!value),
                    _ => return Err(self.error("`~` needs an integer")),
                })
            }
            _ => Err(self.expected("a number")),
        }
    }
}
