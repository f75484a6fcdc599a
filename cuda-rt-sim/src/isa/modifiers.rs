//! Reading an instruction's modifiers, and what they leave to decide when it runs.

use super::Type;
use super::ieee::{Format, Rounding};

/// The modifiers, other than types, that a decoder has not yet taken.
#[derive(Clone)]
pub(super) struct Modifiers<'a>(Vec<&'a str>);

impl<'a> Modifiers<'a> {
    /// Separates the types, in order, from the rest.
    pub(super) fn split(modifiers: &[&'a str]) -> (Vec<Type>, Self) {
        let types = modifiers.iter().filter_map(|word| Type::parse(word)).collect();
        let words = modifiers.iter().copied().filter(|word| Type::parse(word).is_none());
        (types, Self(words.collect()))
    }

    /// Takes `word`, and says whether it was there.
    pub(super) fn take(&mut self, word: &str) -> bool {
        self.pick(&[(word, ())]).is_some()
    }

    /// Takes the first modifier that is one of `choices`, and gives its value.
    pub(super) fn pick<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let (index, value) = self.0.iter().enumerate().find_map(|(index, word)| {
            Some((index, choices.iter().find(|choice| choice.0 == *word)?.1))
        })?;
        self.0.remove(index);
        Some(value)
    }

    /// Takes the rounding of a floating-point result.
    pub(super) fn rounding(&mut self) -> Option<Rounding> {
        use Rounding::*;
        self.pick(&[("rn", NearestEven), ("rz", Zero), ("rm", Down), ("rp", Up)])
    }

    pub(super) fn all_taken(&self) -> bool {
        self.0.is_empty()
    }
}

/// The modifiers that a lane function consults.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mode {
    /// The instruction's type. Where it has two, that of the first source.
    pub(super) ty: Type,
    /// The instruction's other type, or `ty` again.
    pub(super) other: Type,
    pub(super) rounding: Rounding,
    /// `.ftz`: subnormal sources and results become zeros.
    pub(super) flush: bool,
    /// `.sat`: a float is clamped to `[0, 1]`, and an integer to the range of its type.
    pub(super) saturate: bool,
    /// `.relu`: a negative result becomes zero.
    pub(super) relu: bool,
    /// Choices whose meaning belongs to the opcode, such as a truth table.
    pub(super) variant: u16,
}

impl Mode {
    pub(super) const fn of(ty: Type) -> Self {
        Self {
            ty,
            other: ty,
            rounding: Rounding::NearestEven,
            flush: false,
            saturate: false,
            relu: false,
            variant: 0,
        }
    }

    /// Whether `flag` is set in [`Self::variant`].
    pub(super) fn has(&self, flag: u16) -> bool {
        self.variant & flag != 0
    }

    /// The integer that a source stands for.
    pub(super) fn value(&self, bits: u64) -> i128 {
        self.ty.value(bits)
    }

    /// The format of a floating-point source.
    pub(super) fn format(&self) -> Format {
        let mut format = Format::of(self.ty);
        format.flushes = self.flush;
        format
    }

    /// A floating-point value after `.ftz`.
    pub(super) fn flushed(&self, bits: u64) -> u64 {
        if self.flush { self.format().flush(bits) } else { bits }
    }

    /// The number that a floating-point source stands for, after `.ftz`.
    pub(super) fn number(&self, bits: u64) -> f64 {
        self.format().to_f64(self.flushed(bits))
    }

    /// A floating-point result after `.ftz`, `.sat` and `.relu`.
    pub(super) fn finish(&self, bits: u64) -> u64 {
        let format = self.format();
        let bits = self.flushed(bits);
        if format.is_nan(bits) {
            if self.saturate { 0 } else { bits }
        } else if format.is_negative(bits) {
            if self.saturate || self.relu { 0 } else { bits }
        } else if self.saturate {
            bits.min(format.one())
        } else {
            bits
        }
    }
}
