//! What addresses look like in each state space.
//!
//! Global and constant addresses are generic ones. The other spaces are windows in the generic
//! space, at addresses that no host uses. In shared and local memory each variable has a slot of
//! its own, with nothing on either side, so that an overrun never lands in a neighbour.

/// The state space that an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Space {
    Generic,
    /// Constant memory too.
    Global,
    Shared,
    /// The parameters of device functions too.
    Local,
    /// A kernel's parameters.
    Parameter,
}

const WINDOW_BITS: u32 = 40;
const SHARED_WINDOW: u64 = 0x101 << WINDOW_BITS;
const LOCAL_WINDOW: u64 = 0x102 << WINDOW_BITS;
const PARAMETER_WINDOW: u64 = 0x103 << WINDOW_BITS;
const CODE_WINDOW: u64 = 0x104 << WINDOW_BITS;

impl Space {
    /// The generic address of this space's address 0.
    pub(super) fn window(self) -> u64 {
        match self {
            Self::Generic | Self::Global => 0,
            Self::Shared => SHARED_WINDOW,
            Self::Local => LOCAL_WINDOW,
            Self::Parameter => PARAMETER_WINDOW,
        }
    }

    /// The space that a generic address lies in.
    pub(super) fn of(generic: u64) -> Self {
        match generic >> WINDOW_BITS << WINDOW_BITS {
            SHARED_WINDOW => Self::Shared,
            LOCAL_WINDOW => Self::Local,
            PARAMETER_WINDOW => Self::Parameter,
            _ => Self::Global,
        }
    }

    /// The space and address that `address` in this space stands for. Never `Generic`.
    #[inline]
    pub(super) fn resolve(self, address: u64) -> (Self, u64) {
        if self != Self::Generic {
            return (self, address);
        }
        let space = Self::of(address);
        (space, address - space.window())
    }
}

const SLOT_BITS: u32 = 20;
/// The room in a slot before its variable.
const SLOT_MARGIN: u64 = 1 << 18;
/// How many slots fit in 32-bit addresses, less the one that holds null.
pub(super) const SLOTS: usize = (1 << (32 - SLOT_BITS)) - 1;
/// The largest variable in a slot.
pub(super) const MAX_SLOT_BYTES: usize = 1 << 19;

pub(super) fn slot_address(slot: usize) -> u64 {
    ((slot as u64 + 1) << SLOT_BITS) + SLOT_MARGIN
}

/// The slot that holds `address`, and the distance from the start of its variable.
#[inline]
pub(super) fn slot_of(address: u64) -> (usize, i64) {
    let offset = (address & ((1 << SLOT_BITS) - 1)) as i64 - SLOT_MARGIN as i64;
    (((address >> SLOT_BITS) as usize).wrapping_sub(1), offset)
}

/// A GPU's shared addresses have 18 bits, and `wgmma` keeps no more. So that those bits tell
/// variables apart here too, static ones lie at different distances into their slots, from this
/// one down, and dynamic memory at the start of its own.
pub(super) const SHARED_SPAN: u64 = 1 << 18;

/// In a cluster, the bits above the slots that are left say whose shared memory an address is in,
/// counting from 1. Without them it is the thread's own block's.
const RANK_SHIFT: u32 = 26;
pub(super) const CLUSTER_SLOTS: usize = (1 << (RANK_SHIFT - SLOT_BITS)) - 1;

/// The block that a shared address names, and the address as that block knows it.
#[inline]
pub(super) fn rank_of(address: u64) -> (Option<usize>, u64) {
    (((address >> RANK_SHIFT) as usize).checked_sub(1), address % (1 << RANK_SHIFT))
}

/// The same place as a shared `address`, in the cluster's block with this `rank`.
pub(super) fn in_block(address: u64, rank: usize) -> u64 {
    rank_of(address).1 | (rank as u64 + 1) << RANK_SHIFT
}

/// A function's local arrays share a slot. So the bits between a slot's number and the window say
/// which array an address was made from, counting from 1.
const ARRAY_SHIFT: u32 = 32;
pub(super) const MAX_ARRAYS: usize = (1 << (WINDOW_BITS - ARRAY_SHIFT)) - 1;

/// What is added to a local address to mark it as one into the array with this `index`.
pub(super) fn array_mark(index: usize) -> i64 {
    (index as i64 + 1) << ARRAY_SHIFT
}

/// The array that a local address is marked with, and the address without the mark.
#[inline]
pub(super) fn array_of(address: u64) -> (Option<usize>, u64) {
    (((address >> ARRAY_SHIFT) as usize).checked_sub(1), u64::from(address as u32))
}

/// The two slots that each call has in local memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FramePart {
    Variables,
    /// Its own parameters and results, then those of the call that it is making.
    Parameters,
}

impl FramePart {
    /// The part that a local address lies in.
    pub(super) fn of(address: u64) -> Self {
        if slot_of(address).0.is_multiple_of(2) { Self::Variables } else { Self::Parameters }
    }

    pub(super) fn slot(self, depth: u32) -> usize {
        2 * depth as usize + self as usize
    }
}

/// The value of a pointer to the function with this index in its module.
pub(super) fn function_address(index: usize) -> u64 {
    CODE_WINDOW + 16 * index as u64
}
