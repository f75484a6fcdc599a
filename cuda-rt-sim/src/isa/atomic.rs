//! How `atom`, `red` and `redux` combine two values.

use super::Type::{self, *};
use super::{Lane, Mode, Modifiers, each_half, float};

/// In [`Mode::variant`]: the address lies in shared memory.
const SHARED: u16 = 1;

/// The combining function of an atomic instruction or a reduction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Atomic {
    /// The type of the value in memory and of the operands.
    pub(crate) ty: Type,
    /// How many operands follow the address: two for `cas`, else one.
    pub(crate) operands: u8,
    combine: Lane,
}

impl Atomic {
    /// Decodes what is left without the state space, scope and ordering: `add`, `noftz`, `f16`.
    pub(crate) fn decode(modifiers: &[&str]) -> Option<Self> {
        let (types, mut words) = Modifiers::split(modifiers);
        let &[ty] = &types[..] else { return None };
        let mut operands = 1;
        let combine: Lane = match ty {
            B16 | B32 | B64 if words.take("cas") => {
                operands = 2;
                |_, [old, b, c, _]| if old == b { c } else { old }
            }
            B32 | B64 => words.pick::<Lane>(&[
                ("and", |_, [old, b, ..]| old & b),
                ("or", |_, [old, b, ..]| old | b),
                ("xor", |_, [old, b, ..]| old ^ b),
                ("exch", |_, [_, b, ..]| b),
            ])?,
            U32 if words.take("inc") => |_, [old, b, ..]| if old >= b { 0 } else { old + 1 },
            U32 if words.take("dec") => |_, [old, b, ..]| old.wrapping_sub(1).min(b),
            U32 | S32 | U64 | S64 => words.pick::<Lane>(&[
                ("add", |_, [old, b, ..]| old.wrapping_add(b)),
                ("min", |m, [old, b, ..]| m.value(old).min(m.value(b)) as u64),
                ("max", |m, [old, b, ..]| m.value(old).max(m.value(b)) as u64),
            ])?,
            F32 if words.take("add") => |m, [old, b, ..]| float::add(m, old, b),
            F64 if words.take("add") => add_f64,
            F16 | F16x2 | Bf16 | Bf16x2 if words.take("add") && words.take("noftz") => {
                |m, values| each_half(values, |[old, b, ..]| float::add(m, old, b))
            }
            _ => return None,
        };
        words.all_taken().then_some(Self { ty, operands, combine })
    }

    /// The value that replaces `old`. Only `cas` uses `c`. Adding `f32` flushes subnormals, unless
    /// the address lies in `shared` memory.
    pub(crate) fn apply(&self, old: u64, b: u64, c: u64, shared: bool) -> u64 {
        let variant = if shared { SHARED } else { 0 };
        let mode = Mode { flush: self.ty == F32 && !shared, variant, ..Mode::of(self.ty) };
        let mask = self.ty.mask();
        (self.combine)(&mode, [old & mask, b & mask, c & mask, 0]) & mask
    }
}

/// In shared memory this is a loop around `add`. Global memory has its own adder, which passes a
/// NaN on unchanged.
fn add_f64(mode: &Mode, [old, b, ..]: [u64; 4]) -> u64 {
    if mode.has(SHARED) {
        return float::add(mode, b, old);
    }
    let nan = [b, old].into_iter().find(|&value| mode.format().is_nan(value));
    nan.unwrap_or_else(|| float::add(mode, old, b))
}
