//! What the PTX instructions that only compute do to their operands, bit for bit.
//!
//! [`decode`] turns an opcode and its modifiers into an [`Operation`] on whole warps. [`Atomic`]
//! is the arithmetic of `atom`, `red` and `redux`. [`Mma`], [`Fragment`] and [`GroupProduct`] are the
//! matrix instructions. Nothing here knows of memory or control flow.
//!
//! Modifiers are given in source order, without their dots. One that is not understood makes the
//! whole instruction unknown.

mod approximate;
mod atomic;
mod bits;
mod compare;
mod convert;
mod fast;
mod float;
mod fp8;
mod ieee;
mod integer;
mod matrix;
mod modifiers;
#[cfg(test)]
mod tests;
mod warpgroup;

use modifiers::{Mode, Modifiers};

pub(crate) use atomic::Atomic;
pub(crate) use cuda_rt_ptx::Type;
pub(crate) use matrix::{Fragment, Mma};
pub(crate) use warpgroup::{DEPTH_BYTES, GroupProduct, Line, WARP_ROWS};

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

/// What an instruction does in one lane. The sources come cut to the width of their types, and
/// the result is cut to the width of its register.
type Lane = fn(&Mode, [u64; 4]) -> u64;

/// What an instruction does in a warp. It has the contract of [`Operation::execute`].
type Warp = unsafe fn(&Operation, &Operands, u32);

/// What an instruction is for, as far as the checks care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Computes,
    /// It picks or shifts bits, as a copy of a struct may.
    Moves,
    /// It divides integers by its second source.
    Divides,
}

/// A decoded instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation {
    pub(crate) role: Role,
    warp: Warp,
    first: Lane,
    second: Option<Lane>,
    /// Whether `first` is applied to each 16-bit half on its own.
    paired: bool,
    mode: Mode,
    result_mask: u64,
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
    fn new(result: Type, sources: &[Type], mode: Mode, first: Lane) -> Self {
        Self {
            role: Role::Computes,
            warp: lane_by_lane,
            first,
            second: None,
            paired: result.element() != result && sources[0].element() != sources[0],
            mode,
            result_mask: result.mask(),
            sources: std::array::from_fn(|i| sources.get(i).copied().unwrap_or(Type::B64)),
            source_count: sources.len() as u8,
            result,
            destinations: 1,
            reads_carry: false,
            writes_carry: false,
        }
    }

    /// An operation whose result and `count` sources are all of the mode's type.
    fn uniform(count: usize, mode: Mode, first: Lane) -> Self {
        Self::new(mode.ty, &[mode.ty; 4][..count], mode, first)
    }

    fn with_second(self, second: Lane) -> Self {
        Self { second: Some(second), destinations: 2, ..self }
    }

    /// The type of each source.
    pub(crate) fn sources(&self) -> &[Type] {
        &self.sources[..usize::from(self.source_count)]
    }

    /// Adapts to a destination register of `bits` bits: `cvt` extends its result to fill one.
    pub(crate) fn with_register_bits(self, bits: u32) -> Self {
        if !self.result.is_signed() || !(self.result.bits() + 1..=64).contains(&bits) {
            return self;
        }
        Self { warp: lane_by_lane, result_mask: u64::MAX >> (64 - bits), ..self }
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
        unsafe { (self.warp)(self, operands, mask) }
    }
}

/// The meaning of `opcode` with `modifiers`, if it is an instruction that only computes.
pub(crate) fn decode(opcode: &str, modifiers: &[&str]) -> Option<Operation> {
    type Family = fn(&str, &[Type], &mut Modifiers) -> Option<Operation>;
    const FAMILIES: [Family; 7] = [
        integer::decode,
        bits::decode,
        compare::decode,
        convert::decode,
        float::decode,
        approximate::decode,
        matrix::decode_transpose,
    ];

    let (types, words) = Modifiers::split(modifiers);
    let operation = FAMILIES.iter().find_map(|family| {
        let mut words = words.clone();
        family(opcode, &types, &mut words).filter(|_| words.all_taken())
    });
    let operation = operation.or_else(|| fp8::decode(opcode, modifiers))?;
    let role = match opcode {
        "div" | "rem" if operation.result.is_integer() => Role::Divides,
        "cvt" if types.iter().all(|ty| ty.is_integer()) => Role::Moves,
        "and" | "or" | "shl" | "shr" | "shf" | "bfe" | "bfi" | "prmt" | "selp" => Role::Moves,
        _ => Role::Computes,
    };
    let warp = fast::find(opcode, modifiers).unwrap_or(operation.warp);
    Some(Operation { role, warp, ..operation })
}

/// Whether `bits` are a NaN of type `ty`, or a pair with one in it.
pub(crate) fn is_nan(ty: Type, bits: u64) -> bool {
    let element = ty.element();
    let format = ieee::Format::of(if ty == Type::Tf32 { Type::F32 } else { ty });
    let mut shifts = (0..ty.bits()).step_by(element.bits() as usize);
    ty.is_float() && shifts.any(|shift| format.is_nan(bits >> shift & element.mask()))
}

/// The general way to run an operation.
///
/// # Safety
///
/// As for [`Operation::execute`].
unsafe fn lane_by_lane(operation: &Operation, operands: &Operands, mask: u32) {
    let Operation { first, mode, .. } = operation;
    let widths = operation.sources.map(Type::mask);
    let [destination, extra] = operands.destinations;
    let second = operation.second.filter(|_| !extra.is_null());
    for lane in 0..LANES {
        if mask >> lane & 1 == 0 {
            continue;
        }
        // SAFETY: the caller vouches for the sources.
        let values = std::array::from_fn(|i| unsafe { (*operands.sources[i])[lane] } & widths[i]);
        let result = if operation.paired {
            each_half(values, |halves| first(mode, halves))
        } else {
            first(mode, values)
        };
        // SAFETY: the caller vouches for the first destination.
        unsafe { (*destination)[lane] = result & operation.result_mask };
        if let Some(second) = second {
            // SAFETY: the caller vouches for the second destination, which is not null.
            unsafe { (*extra)[lane] = second(mode, values) };
        }
    }
}

/// Applies `function` to the low 16-bit halves of `values` and to the high ones.
fn each_half(values: [u64; 4], function: impl Fn([u64; 4]) -> u64) -> u64 {
    let half = |shift: u32| (function(values.map(|v| v >> shift & 0xffff)) & 0xffff) << shift;
    half(0) | half(16)
}
