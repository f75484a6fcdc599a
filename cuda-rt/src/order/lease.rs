//! One stream's leases, in a table that a launch searches in a few instructions.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::resource::Key;
use super::{Access, Target};

const HINTS: usize = 128;

/// One stream's standing with one resource.
#[derive(Clone, Copy, Default)]
pub(super) struct Lease {
    pub(super) key: Key,
    /// What the stream may do without asking the directory.
    pub(super) allowed: Option<Access>,
    /// The last use that a write elsewhere has to wait for.
    pub(super) used: u64,
    /// The last write.
    pub(super) written: u64,
    /// Copies of the directory entry's fields.
    pub(super) end: u64,
    pub(super) backing: Option<Key>,
    pub(super) host_visible: bool,
}

impl Lease {
    /// Gives up what conflicts with `access` from elsewhere, and returns the operation that it
    /// has to wait for.
    pub(super) fn yield_to(&mut self, access: Access) -> u64 {
        self.allowed = self.allowed.min((access == Access::Read).then_some(Access::Read));
        match access {
            Access::Read => self.written,
            Access::Write => self.used,
        }
    }

    #[inline]
    pub(super) fn allows(&self, access: Access) -> bool {
        self.allowed == Some(Access::Write) || self.allowed == Some(access)
    }

    #[inline]
    pub(super) fn stamp(&mut self, access: Access, number: u64) {
        self.used = number;
        if access == Access::Write {
            self.written = number;
        }
    }
}

pub(super) struct Leases {
    all: Vec<Lease>,
    positions: FxHashMap<Key, usize>,
    /// By a hash of a key or a pointer: where its lease was last seen. A hint may be stale.
    hints: [u32; HINTS],
}

impl Default for Leases {
    fn default() -> Self {
        Self { all: Vec::new(), positions: FxHashMap::default(), hints: [0; HINTS] }
    }
}

impl Leases {
    pub(super) fn get(&self, key: &Key) -> Option<&Lease> {
        self.positions.get(key).map(|&position| &self.all[position])
    }

    pub(super) fn get_mut(&mut self, key: &Key) -> Option<&mut Lease> {
        self.positions.get(key).map(|&position| &mut self.all[position])
    }

    /// The lease on `target`, if its hint is good.
    #[inline(always)]
    pub(super) fn hinted(&mut self, target: Target<'_>) -> Option<&mut Lease> {
        let sought = target.key_or_address();
        self.all.get_mut(self.hints[hint_for(sought)] as usize).filter(|lease| match target {
            Target::Address(_) => (lease.key..lease.end).contains(&sought),
            _ => lease.key == sought,
        })
    }

    /// The lease on `target`. A pointer past the start of its allocation is found only by a hint.
    pub(super) fn find(&mut self, target: Target<'_>) -> Option<&mut Lease> {
        if self.hinted(target).is_none() {
            self.hint(target.key_or_address(), target.key_or_address());
        }
        self.hinted(target)
    }

    /// Notes that `sought` belongs to the lease on `key`.
    pub(super) fn hint(&mut self, sought: u64, key: Key) {
        if let Some(&position) = self.positions.get(&key) {
            self.hints[hint_for(sought)] = position as u32;
        }
    }

    /// The lease on `key`. A new one allows nothing.
    pub(super) fn get_or_add(&mut self, key: Key) -> &mut Lease {
        let position = match self.positions.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(free) => {
                self.all.push(Lease { key, ..Lease::default() });
                *free.insert(self.all.len() - 1)
            }
        };
        &mut self.all[position]
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<Lease> {
        let position = self.positions.remove(key)?;
        let removed = self.all.swap_remove(position);
        if let Some(moved) = self.all.get(position) {
            self.positions.insert(moved.key, position);
        }
        Some(removed)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Lease> {
        self.all.iter()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Lease> {
        self.all.iter_mut()
    }
}

impl Target<'_> {
    #[inline(always)]
    fn key_or_address(self) -> u64 {
        match self {
            Self::Resource(resource) | Self::Copied(resource) => resource.key(),
            Self::Address(address) => address,
        }
    }
}

#[inline]
fn hint_for(sought: u64) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    (sought.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - HINTS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_hint_never_finds_another_lease() {
        let mut leases = Leases::default();
        for key in [0x100, 0x200, 0x300] {
            leases.get_or_add(key).end = key + 0x80;
        }
        assert!(leases.find(Target::Address(0x280)).is_none());
        leases.hint(0x240, 0x200);
        assert_eq!(leases.find(Target::Address(0x240)).map(|lease| lease.key), Some(0x200));

        leases.remove(&0x200);
        assert!(leases.find(Target::Address(0x240)).is_none() && leases.get_mut(&0x200).is_none());
        assert_eq!(leases.get_mut(&0x300).map(|lease| lease.end), Some(0x380));
    }
}
