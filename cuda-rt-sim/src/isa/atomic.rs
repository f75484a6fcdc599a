//! How `atom`, `red` and `redux` combine two values.

use super::Type;

/// The combining function of an atomic instruction or a reduction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Atomic {
    /// The type of the value in memory and of the operands.
    pub(crate) ty: Type,
    /// How many operands follow the address: two for `cas`, else one.
    pub(crate) operands: u8,
}

impl Atomic {
    /// Decodes what is left without the state space, scope and ordering: `add`, `noftz`, `f16`.
    pub(crate) fn decode(_modifiers: &[&str]) -> Option<Self> {
        None
    }

    /// The value that replaces `old`. Only `cas` uses `c`. Float addition depends on whether the
    /// address lies in `shared` memory.
    pub(crate) fn apply(&self, old: u64, _b: u64, _c: u64, _shared: bool) -> u64 {
        old
    }
}
