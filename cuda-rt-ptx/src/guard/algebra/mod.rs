//! Exact formulas for what registers hold.
//!
//! A formula is a [`Linear`] sum of [`Atom`]s, and wraps around as the hardware does. Nothing here
//! assumes that C++'s arithmetic does not overflow. `bounds` knows what holds of a formula whatever
//! the kernel's input, and `test` compares formulas.

mod bounds;
mod linear;
mod test;

use std::collections::HashMap;

pub(super) use bounds::Range;
pub(super) use linear::{Linear, Width};
pub(super) use test::Test;

use super::code::SymbolId;

pub(super) type AtomId = usize;
/// What a register holds from one definition on. A value comes after all that dominate it.
pub(super) type ValueId = usize;

/// A number that is not a sum. All but the first can be computed wherever their parts can.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Atom {
    Value(ValueId, Width),
    /// The bytes at an offset in a parameter of the kernel.
    Parameter(SymbolId, i64, Width),
    /// A special register that does not change.
    Special(&'static str),
    /// A variable's address in its own space.
    Symbol(SymbolId),
    /// The generic address of a local or constant variable, or of a parameter.
    Generic(SymbolId),
    /// The generic address of shared memory's address 0.
    Window,
    /// A narrow number, made wide.
    Extended {
        signed: bool,
        inner: Linear,
    },
    Product(Linear, Linear),
    Operation(Operation, Linear, Linear),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    And,
    Or,
    Xor,
    /// The right operand is narrow.
    ShiftRight {
        signed: bool,
    },
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    /// The divisor must be known to be positive.
    Quotient {
        signed: bool,
    },
    Remainder {
        signed: bool,
    },
}

impl Atom {
    pub(super) fn width(&self) -> Width {
        match self {
            Self::Value(_, width) | Self::Parameter(.., width) => *width,
            Self::Special(_) => Width::Narrow,
            Self::Symbol(_) | Self::Generic(_) | Self::Window | Self::Extended { .. } => {
                Width::Wide
            }
            Self::Product(left, _) | Self::Operation(_, left, _) => left.width,
        }
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &Linear> {
        let parts = match self {
            Self::Extended { inner, .. } => [Some(inner), None],
            Self::Product(left, right) | Self::Operation(_, left, right) => {
                [Some(left), Some(right)]
            }
            _ => [None, None],
        };
        parts.into_iter().flatten()
    }
}

struct Entry {
    atom: Atom,
    range: Range,
    /// How many of its low bits are zero.
    zeros: u32,
    latest: Option<ValueId>,
    size: usize,
}

/// The atoms of one kernel. Each comes after those that it is made of.
#[derive(Default)]
pub(super) struct Algebra {
    entries: Vec<Entry>,
    ids: HashMap<Atom, AtomId>,
}

impl std::ops::Index<AtomId> for Algebra {
    type Output = Atom;

    fn index(&self, id: AtomId) -> &Atom {
        &self.entries[id].atom
    }
}

impl Algebra {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn find(&self, atom: &Atom) -> Option<AtomId> {
        self.ids.get(atom).copied()
    }

    pub(super) fn atom(&mut self, atom: Atom) -> Linear {
        let width = atom.width();
        let id = self.find(&atom).unwrap_or_else(|| {
            let latest = match atom {
                Atom::Value(value, _) => Some(value),
                _ => atom.parts().filter_map(|part| self.latest(part)).max(),
            };
            let size = 1 + atom.parts().map(|part| self.size(part)).sum::<usize>();
            let range = self.derived_range(&atom);
            let zeros = self.derived_zeros(&atom).unwrap_or(0);
            self.ids.insert(atom.clone(), self.entries.len());
            self.entries.push(Entry { atom, range, zeros, latest, size });
            self.entries.len() - 1
        });
        Linear::atom(width, id)
    }

    /// The value that is defined last, of those that it needs.
    pub(super) fn latest(&self, value: &Linear) -> Option<ValueId> {
        value.terms.iter().filter_map(|&(atom, _)| self.entries[atom].latest).max()
    }

    /// How many atoms it has, with those inside them.
    pub(super) fn size(&self, value: &Linear) -> usize {
        value.terms.iter().map(|&(atom, _)| self.entries[atom].size).sum()
    }

    /// The low half.
    pub(super) fn narrowed(&self, value: &Linear) -> Linear {
        let mut narrow = Linear::constant(Width::Narrow, value.constant);
        for &(atom, coefficient) in &value.terms {
            let low = match &self[atom] {
                Atom::Extended { inner, .. } => inner.clone(),
                _ => Linear::atom(Width::Narrow, atom),
            };
            narrow = narrow + &(low * coefficient);
        }
        narrow
    }

    /// `value` cut or extended to `width`.
    pub(super) fn resized(&mut self, signed: bool, value: &Linear, width: Width) -> Linear {
        match (value.width, width, value.as_constant()) {
            (Width::Wide, Width::Narrow, _) => self.narrowed(value),
            (Width::Narrow, Width::Wide, Some(constant)) if signed => Linear::wide(constant),
            (Width::Narrow, Width::Wide, Some(constant)) => Linear::wide((constant as u32).into()),
            (Width::Narrow, Width::Wide, None) => {
                // A constant that cannot make it wrap goes outside, where neighbours share the rest.
                let all = Range::of_bits(signed, 32);
                let rest = self.range_as(signed, &value.without_constant());
                let constant = i128::from(value.constant);
                let fits = rest.low + constant >= all.low && rest.high + constant <= all.high;
                let outside = if fits { value.constant } else { 0 };
                self.atom(Atom::Extended { signed, inner: value.clone() + -outside }) + outside
            }
            _ => value.clone(),
        }
    }

    /// `value`, taken as unsigned, in 64 bits.
    pub(super) fn widened(&mut self, value: &Linear) -> Linear {
        self.resized(false, value, Width::Wide)
    }

    pub(super) fn product(&mut self, left: Linear, right: Linear) -> Linear {
        match (left.as_constant(), right.as_constant()) {
            (Some(factor), _) => right * factor,
            (_, Some(factor)) => left * factor,
            _ => {
                // With the factors outside, an offset shows that it is a multiple of its element.
                let (left_factor, left) = factored(left);
                let (right_factor, right) = factored(right);
                let atom = Atom::Product(left.clone().min(right.clone()), left.max(right));
                self.atom(atom) * left_factor * right_factor
            }
        }
    }

    pub(super) fn operation(
        &mut self,
        operation: Operation,
        left: Linear,
        right: Linear,
    ) -> Linear {
        let width = left.width;
        let folded = left.as_constant().zip(right.as_constant());
        if let Some(value) = folded.and_then(|(a, b)| operation.of_constants(width, a, b)) {
            return Linear::constant(width, value);
        }
        let fills_zeros = |it: i64| it >= 0 && it.checked_shr(self.zeros(&left)).unwrap_or(0) == 0;
        match (operation, right.as_constant()) {
            (Operation::Or, Some(bits)) if fills_zeros(bits) => left + bits,
            (Operation::Quotient { .. }, Some(1)) => left,
            // The assembler would really divide.
            (Operation::Quotient { signed: false }, Some(divisor))
                if divisor > 0 && divisor.count_ones() == 1 =>
            {
                let shift = Linear::constant(Width::Narrow, divisor.trailing_zeros().into());
                self.operation(Operation::ShiftRight { signed: false }, left, shift)
            }
            _ => self.atom(Atom::Operation(operation, left, right)),
        }
    }

    /// `value` with some atoms replaced, also where they are inside others.
    pub(super) fn substituted(&mut self, value: &Linear, with: &[(AtomId, Linear)]) -> Linear {
        let mut result = Linear::constant(value.width, value.constant);
        for &(id, coefficient) in &value.terms {
            let atom = self[id].clone();
            let mut parts = atom.parts().map(|part| self.substituted(part, with));
            let parts = (parts.next(), parts.next());
            let new = match (with.iter().find(|(old, _)| *old == id), &atom, parts) {
                (Some((_, new)), ..) => new.clone(),
                (_, &Atom::Extended { signed, .. }, (Some(inner), _)) => {
                    self.resized(signed, &inner, Width::Wide)
                }
                (_, Atom::Product(..), (Some(left), Some(right))) => self.product(left, right),
                (_, &Atom::Operation(operation, ..), (Some(left), Some(right))) => {
                    self.operation(operation, left, right)
                }
                _ => Linear::atom(atom.width(), id),
            };
            result = result + &(self.resized(false, &new, value.width) * coefficient);
        }
        result
    }
}

/// The greatest common divisor of the coefficients, with their sign, and what it leaves.
fn factored(value: Linear) -> (i64, Linear) {
    let mut divisor = value.constant.unsigned_abs();
    for &(_, coefficient) in &value.terms {
        let mut other = coefficient.unsigned_abs();
        while other != 0 {
            (divisor, other) = (other, divisor % other);
        }
    }
    let divisor = i64::try_from(divisor).unwrap_or(1);
    match value.divided(divisor) {
        Some((quotient, _)) if quotient.looks_negative() => (-divisor, -quotient),
        Some((quotient, _)) => (divisor, quotient),
        None => (1, value),
    }
}

impl Operation {
    fn of_constants(self, width: Width, left: i64, right: i64) -> Option<i64> {
        let read = |signed: bool, value: i64| match signed {
            true => i128::from(value),
            false => i128::from(value) & ((1 << width.bits()) - 1),
        };
        let value = match self {
            Self::And => (left & right).into(),
            Self::Or => (left | right).into(),
            Self::Xor => (left ^ right).into(),
            Self::ShiftRight { signed } => read(signed, left) >> (right as u32).min(width.bits()),
            Self::Min { signed } => read(signed, left).min(read(signed, right)),
            Self::Max { signed } => read(signed, left).max(read(signed, right)),
            Self::Quotient { signed } => read(signed, left).checked_div(read(signed, right))?,
            Self::Remainder { signed } => read(signed, left).checked_rem(read(signed, right))?,
        };
        Some(value as i64)
    }
}
