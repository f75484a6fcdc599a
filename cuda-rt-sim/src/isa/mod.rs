//! What the PTX instructions that only compute do to their operands, bit for bit.
//!
//! [`decode`] turns an opcode and its modifiers into an [`Operation`] on whole warps. [`Atomic`]
//! is the arithmetic of `atom`, `red` and `redux`. [`Mma`] and [`Fragment`] are the matrix
//! instructions. Nothing here knows of memory or control flow.
//!
//! Modifiers are given in source order, without their dots. One that is not understood makes the
//! whole instruction unknown.

mod atomic;
mod matrix;
mod types;

pub(crate) use atomic::Atomic;
pub(crate) use matrix::{Fragment, Mma};
pub(crate) use types::Type;

/// The number of threads in a warp.
pub(crate) const LANES: usize = 32;

/// A value for each lane: the bits of the register's width, zero-extended. A predicate is 0 or 1.
pub(crate) type Register = [u64; LANES];

/// Where an [`Operation`] reads and writes. Any of these may be the same register.
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    /// The result, then the `q` of `p|q` or the carry flag. The second is null if not wanted.
    pub(crate) destinations: [*mut Register; 2],
    /// The sources in order. Those beyond [`Operation::sources`] are any readable register.
    pub(crate) sources: [*const Register; 4],
}

/// A decoded instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation {
    function: unsafe fn(&Operation, &Operands, u32),
    sources: [Type; 4],
    source_count: u8,
    /// The type of the first destination.
    pub(crate) result: Type,
    /// Two for `setp`, whose second is optional, and where the carry flag is written. Else one.
    pub(crate) destinations: u8,
    /// Whether the last of [`Self::sources`] is the carry flag, which the PTX does not spell out.
    pub(crate) reads_carry: bool,
    /// Whether the second destination is the carry flag, which the PTX does not spell out.
    pub(crate) writes_carry: bool,
}

impl Operation {
    /// The type of each source.
    pub(crate) fn sources(&self) -> &[Type] {
        &self.sources[..usize::from(self.source_count)]
    }

    /// Adapts to a destination register of `bits` bits: `cvt` extends its result to fill one.
    pub(crate) fn with_register_bits(self, _bits: u32) -> Self {
        self
    }

    /// Computes the lanes in `mask`, and leaves the other lanes of the destinations as they are.
    ///
    /// # Safety
    ///
    /// All four sources must be valid for reads, and the destinations for writes, except that the
    /// second may be null.
    #[inline]
    pub(crate) unsafe fn execute(&self, operands: &Operands, mask: u32) {
        // SAFETY: the caller vouches for the operands, and `decode` for the processor's features.
        unsafe { (self.function)(self, operands, mask) }
    }
}

/// The meaning of `opcode` with `modifiers`, if it is an instruction that only computes.
pub(crate) fn decode(_opcode: &str, _modifiers: &[&str]) -> Option<Operation> {
    None
}
