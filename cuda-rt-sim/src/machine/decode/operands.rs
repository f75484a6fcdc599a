//! Operands, as slots.

use super::{Binding, Decoded, Decoder, Modifiers, Refusal};
use crate::isa::{LANES, Type};
use crate::machine::address::Space;
use crate::machine::instructions::{Op, Special};
use crate::machine::program::Slot;
use cuda_rt_ptx::Operand;

/// How an instruction makes an address of its base operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::machine) struct Addressing {
    pub(in crate::machine) space: Space,
    pub(super) offset: i64,
    /// Addresses in 32-bit registers wrap.
    mask: u64,
}

impl Addressing {
    #[inline]
    pub(in crate::machine) fn apply(&self, base: u64) -> u64 {
        base.wrapping_add_signed(self.offset) & self.mask
    }
}

impl Modifiers<'_> {
    pub(in crate::machine) fn take_space(&mut self) -> Space {
        let spaces = [
            ("global", Space::Global),
            ("const", Space::Global),
            ("shared", Space::Shared),
            ("shared::cta", Space::Shared),
            ("shared::cluster", Space::Shared),
            ("local", Space::Local),
            ("param", Space::Parameter),
            ("param::entry", Space::Parameter),
            ("param::func", Space::Parameter),
        ];
        self.take_from(&spaces).unwrap_or(Space::Generic)
    }
}

impl Decoder<'_> {
    pub(in crate::machine) fn constant(&mut self, bits: u64) -> Slot {
        *self.constants.entry(bits).or_insert_with(|| {
            self.program.constants.push([bits; LANES]);
            Slot::Constant(self.program.constants.len() as u32 - 1)
        })
    }

    /// The result of `op`, computed just before the instruction being decoded.
    fn prepare(&mut self, op: Op, inputs: &[Slot]) -> Slot {
        let result = self.names.fresh();
        self.emit_unguarded(op, &[result], inputs);
        result
    }

    /// An operand that is read as a `ty`.
    pub(in crate::machine) fn input(&mut self, operand: &Operand<'_>, ty: Type) -> Decoded<Slot> {
        let (name, offset) = match *operand {
            Operand::Literal(literal) => return Ok(self.constant(literal.encode(ty))),
            Operand::Not(name) => {
                let predicate = self.input(&Operand::Name(name), Type::Pred)?;
                return Ok(self.prepare(Op::Offset { offset: 1, mask: 1 }, &[predicate]));
            }
            Operand::Name(name) => (name, 0),
            Operand::Offset(name, offset) => (name, offset),
            _ => return Err(Refusal::UnknownForm),
        };
        let slot = match self.find(name)? {
            Some(Binding::Register { slot, .. }) => slot,
            Some(Binding::Fixed(_, address)) => self.constant(address & ty.mask()),
            Some(Binding::Frame(part, area)) => {
                self.prepare(Op::Special(Special::Frame(part, area.start)), &[])
            }
            None if name.starts_with('%') => {
                let special = self.special(name)?;
                self.prepare(Op::Special(special), &[])
            }
            _ => return self.lookup(name).and(Err(Refusal::UnknownForm)),
        };
        if offset == 0 {
            return Ok(slot);
        }
        Ok(self.prepare(Op::Offset { offset, mask: ty.mask() }, &[slot]))
    }

    /// An operand that is written, and its width in bits.
    pub(in crate::machine) fn sized_output(
        &mut self,
        operand: &Operand<'_>,
    ) -> Decoded<(Slot, u32)> {
        match *operand {
            Operand::Name("_") => Ok((self.names.fresh(), 64)),
            Operand::Name(name) => match self.lookup(name)? {
                Binding::Register { slot, bits } => Ok((slot, bits)),
                _ => Err(Refusal::Invalid(format!("`{name:.80}` is not a register"))),
            },
            _ => Err(Refusal::UnknownForm),
        }
    }

    pub(in crate::machine) fn output(&mut self, operand: &Operand<'_>) -> Decoded<Slot> {
        Ok(self.sized_output(operand)?.0)
    }

    /// `d` or `d|p`.
    pub(in crate::machine) fn output_pair(&mut self, operand: &Operand<'_>) -> Decoded<Vec<Slot>> {
        match operand {
            Operand::Pair(pair) => pair.iter().map(|operand| self.output(operand)).collect(),
            single => Ok(vec![self.output(single)?]),
        }
    }

    /// The `count` elements of a vector. The braces around a single one are optional.
    pub(in crate::machine) fn elements<'o, 't>(
        operand: &'o Operand<'t>,
        count: usize,
    ) -> Decoded<&'o [Operand<'t>]> {
        let elements = match operand {
            Operand::Vector(elements) => elements,
            single => std::slice::from_ref(single),
        };
        if elements.len() == count { Ok(elements) } else { Err(Refusal::UnknownForm) }
    }

    pub(in crate::machine) fn inputs(
        &mut self,
        vector: &Operand<'_>,
        count: usize,
        ty: Type,
    ) -> Decoded<Vec<Slot>> {
        Self::elements(vector, count)?.iter().map(|element| self.input(element, ty)).collect()
    }

    pub(in crate::machine) fn outputs(
        &mut self,
        vector: &Operand<'_>,
        count: usize,
    ) -> Decoded<Vec<Slot>> {
        Self::elements(vector, count)?.iter().map(|element| self.output(element)).collect()
    }

    /// `[base + offset]`, for an access of `size` bytes in `space`.
    pub(in crate::machine) fn address(
        &mut self,
        operand: &Operand<'_>,
        space: Space,
        size: usize,
    ) -> Decoded<(Slot, Addressing)> {
        let Operand::Address(parts) = operand else { return Err(Refusal::UnknownForm) };
        let (base, offset) = match parts[..] {
            [Operand::Offset(name, offset)] => (Operand::Name(name), offset),
            [ref base] => (base.clone(), 0),
            _ => return Err(Refusal::UnknownForm),
        };
        let mut addressing = Addressing { space, offset, mask: u64::MAX };
        if space == Space::Parameter && !self.names.in_kernel {
            addressing.space = Space::Local;
        }
        if let Operand::Name(name) = base {
            match self.lookup(name)? {
                Binding::Register { bits, .. } => addressing.mask >>= 64 - bits,
                Binding::Fixed(home, _) => addressing.space = home,
                _ => addressing.space = Space::Local,
            }
        }
        self.program.note_access(addressing.space, size);
        Ok((self.input(&base, Type::U64)?, addressing))
    }
}
