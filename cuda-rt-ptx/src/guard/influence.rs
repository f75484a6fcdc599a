//! What flows from value to value, through merges and round loops.
//!
//! Only the zeros are relied on for safety. An address is tested against its origins, so a wrong
//! origin would give a false alarm, and a missing one a dearer test.

use std::collections::BTreeSet;

use super::algebra::{Algebra, Atom, AtomId, Linear, Operation};
use super::code::{Step, Target};
use super::kernel::Kernel;
use super::regions::{RegionId, Regions};
use super::values::{Reach, Values};
use crate::StateSpace;

/// The regions that a number may have been derived from the address of.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Origins {
    regions: BTreeSet<RegionId>,
    /// Whether it may also be an address that was loaded or computed in some unknown way.
    is_open: bool,
    /// Whether it may be only a distance between addresses, as `p - a` is. Added to a pointer of
    /// unknown origin, that leads to none of their regions.
    is_distance: bool,
}

impl Origins {
    fn add(&mut self, other: Self) {
        self.regions.extend(other.regions);
        self.is_open |= other.is_open;
        self.is_distance |= other.is_distance;
    }
}

/// Supposes that each merge has all its low bits zero, and takes that back until it holds.
pub(super) fn settle_zeros(values: &Values, algebra: &mut Algebra) {
    let choices = |algebra: &Algebra, atom| match algebra[atom] {
        Atom::Value(value, _) => &values.all[value].choices[..],
        _ => &[],
    };
    for atom in 0..algebra.len() {
        match choices(algebra, atom) {
            [] => algebra.refresh_zeros(atom),
            _ => algebra.assume_zeros(atom, algebra[atom].width().bits()),
        };
    }
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for atom in 0..algebra.len() {
            has_changed |= match choices(algebra, atom).iter().map(|it| algebra.zeros(it)).min() {
                Some(zeros) => algebra.assume_zeros(atom, zeros.min(algebra.zeros_of(atom))),
                None => algebra.refresh_zeros(atom),
            };
        }
    }
}

pub(super) fn origins(values: &Values, regions: &Regions, algebra: &Algebra) -> Vec<Origins> {
    let mut table = vec![Origins::default(); values.all.len()];
    // Only once all regions have spread can a choice that has none be told from one that lags.
    for marks_open in [false, true] {
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (id, value) in values.all.iter().enumerate() {
                let mut origins = table[id].clone();
                let is_address = !origins.regions.is_empty();
                for source in value.choices.iter().chain(&value.converted) {
                    let mut found = origins_of(source, &table, regions, algebra);
                    found.is_distance &= marks_open;
                    let is_unknown = found.regions.is_empty() && source.as_constant().is_none();
                    origins.is_open |= marks_open && is_address && is_unknown;
                    origins.add(found);
                }
                has_changed |= origins != table[id];
                table[id] = origins;
            }
        }
    }
    table
}

fn origins_of(value: &Linear, table: &[Origins], regions: &Regions, algebra: &Algebra) -> Origins {
    let mut origins = Origins::default();
    // How many more addresses it adds than it subtracts.
    let mut balance = 0;
    for &(atom, coefficient) in &value.terms {
        let term = origins_of_atom(atom, table, regions, algebra);
        if !term.regions.is_empty() && !term.is_distance {
            balance += i128::from(coefficient);
        }
        if matches!(coefficient, 1 | -1) {
            origins.add(term);
        }
    }
    Origins { is_distance: !origins.regions.is_empty() && balance < 1, ..origins }
}

fn origins_of_atom(id: AtomId, table: &[Origins], regions: &Regions, algebra: &Algebra) -> Origins {
    /// A smaller number is some bits of an address, and no address.
    const SMALLEST_ADDRESS: i128 = 1 << 12;
    let atom = &algebra[id];
    let mut origins = Origins::default();
    origins.regions.extend(regions.anchors.get(atom));
    match atom {
        Atom::Value(value, _) => origins.add(table[*value].clone()),
        Atom::Operation(Operation::And, ..) if algebra.range_of(id).high < SMALLEST_ADDRESS => {}
        Atom::Extended { .. }
        | Atom::Operation(
            Operation::And
            | Operation::Or
            | Operation::Xor
            | Operation::Min { .. }
            | Operation::Max { .. },
            ..,
        ) => atom.parts().for_each(|it| origins.add(origins_of(it, table, regions, algebra))),
        _ => {}
    }
    origins
}

/// The regions that an address is tested against.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Candidates {
    pub(super) regions: Vec<RegionId>,
    /// Whether they are all that it could be in, because its origin is not known.
    pub(super) are_guessed: bool,
}

impl Kernel<'_> {
    pub(super) fn candidates(
        &self,
        algebra: &Algebra,
        address: &Linear,
        target: Target,
    ) -> Candidates {
        let origins = origins_of(address, &self.origins, &self.regions, algebra);
        let serves = |&id: &RegionId| self.regions.all[id].serves(target);
        let known: Vec<_> = origins.regions.iter().copied().filter(serves).collect();
        if !known.is_empty() && !origins.is_open && !origins.is_distance {
            return Candidates { regions: known, are_guessed: false };
        }
        let could_be = |id: &RegionId| match (target, self.regions.all[*id].space) {
            (Target::Generic(_), space) => {
                space == StateSpace::Global || self.code.converted.contains(&space)
            }
            _ => true,
        };
        let regions = (0..self.regions.all.len()).filter(serves).filter(could_be).collect();
        Candidates { regions, are_guessed: true }
    }

    /// For each value, whether it depends on the result of a step that `is_source` picks.
    pub(super) fn influenced_by(
        &self,
        is_source: impl Fn(&Step<'_>, &[Reach]) -> bool,
    ) -> Vec<bool> {
        let mut users = vec![Vec::new(); self.values.all.len()];
        let mut pending = Vec::new();
        for (id, value) in self.values.all.iter().enumerate() {
            let mut inputs = &value.inputs[..];
            let decider;
            match value.step {
                Some(step) => {
                    let reaches = &self.values.blocks[value.block].steps[step].reaches;
                    if is_source(&self.code.blocks[value.block].steps[step], reaches) {
                        pending.push(id);
                    }
                }
                // A merge also depends on the branch that decides which way the thread comes.
                None => {
                    let branch = &self.values.blocks[self.flow.dominators[value.block]].end;
                    decider = [inputs, branch].concat();
                    inputs = &decider;
                }
            }
            inputs.iter().for_each(|&input| users[input].push(id));
        }
        let mut is_influenced = vec![false; users.len()];
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut is_influenced[value], true) {
                pending.extend(&users[value]);
            }
        }
        is_influenced
    }
}
