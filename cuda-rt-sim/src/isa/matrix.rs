//! The matrix instructions.

use super::Register;

/// How `ldmatrix`, `wmma.load` or `wmma.store` spreads a matrix in memory over a warp.
///
/// Memory holds the matrix as lines of adjacent elements. For `ldmatrix`, lane `n` gives the
/// address of line `n`. For `wmma`, line `n` starts `n * stride` elements after the one address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fragment {
    /// The number of 32-bit registers in each lane.
    pub(crate) registers: usize,
    /// The size of an element: 2 or 4. Elements fill a register from its low bits up.
    pub(crate) element_bytes: usize,
    /// The number of elements in a line, which is also `wmma`'s default stride.
    pub(crate) line_length: usize,
}

impl Fragment {
    /// Decodes `ldmatrix`, or `wmma` with modifiers from `load` or `store` on, less the state space.
    pub(crate) fn decode(_opcode: &str, _modifiers: &[&str]) -> Option<Self> {
        None
    }

    /// The line, and the place in it, of a lane's `element`, counted through all its registers.
    pub(crate) fn locate(&self, lane: usize, element: usize) -> (usize, usize) {
        (lane, element)
    }
}

/// A warp's `D = A * B + C`: `mma` or `wmma.mma`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mma {
    /// The number of registers in D, A, B and C. None is above 8.
    pub(crate) registers: [usize; 4],
}

impl Mma {
    /// Decodes `mma`, or `wmma` with modifiers from `mma` on.
    pub(crate) fn decode(_opcode: &str, _modifiers: &[&str]) -> Option<Self> {
        None
    }

    /// Computes D in all lanes. The slices have the lengths in [`Self::registers`].
    pub(crate) fn execute(
        &self,
        _d: &mut [Register],
        _a: &[Register],
        _b: &[Register],
        _c: &[Register],
    ) {
    }
}
