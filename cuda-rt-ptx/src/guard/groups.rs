//! Accesses that lie at fixed distances from each other, and the one test that covers them all.
//!
//! If the first and the last byte of a group are in a region, so is each member. And since all
//! members happen if one does, a group that fails has a member that is bad.

use std::collections::HashMap;

use super::algebra::{Algebra, Atom, Linear, Range, Test, Width};
use super::code::Target;
use super::influence::Candidates;
use super::kernel::{AccessId, Kernel};
use super::regions::Region;
use super::sweep::Span;
use crate::StateSpace;

/// Constants below this in an index, or in an address, may differ within a group.
const NEAR_INDEX: u64 = 1 << 20;
const NEAR_ADDRESS: u64 = 1 << 28;

/// Sizes and distances are kept below this, so that their sums do not wrap around.
pub(super) fn small(width: Width) -> i64 {
    match width {
        Width::Narrow => 1 << 30,
        Width::Wide => 1 << 56,
    }
}

#[derive(Clone)]
pub(super) struct Group {
    pub(super) when: Test,
    pub(super) target: Target,
    /// Its first byte.
    pub(super) low: Linear,
    /// It covers so many bytes, and `extent` more.
    bytes: i64,
    extent: Linear,
    /// Each access, with its distance from `low`.
    pub(super) members: Vec<(AccessId, i64)>,
    /// That no index wraps around from one member to another.
    is_contiguous: Test,
    pub(super) candidates: Candidates,
}

/// A narrow index that is made wide, less its constant, and what it is multiplied by.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Index {
    inner: Linear,
    signed: bool,
    scale: i64,
}

/// What the members of a group have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    when: Test,
    target: Target,
    rest: Linear,
    indices: Vec<Index>,
    extent: Linear,
    has_bytes: bool,
}

/// What sets a member apart: the constants of its address and of its indices.
struct Constants(AccessId, i64, Vec<i64>);

/// In the order of their first members. `x[i]` and `x[i + 1]` are joined only with `joins_indices`.
pub(super) fn groups(
    kernel: &Kernel<'_>,
    algebra: &mut Algebra,
    accesses: impl IntoIterator<Item = AccessId>,
    joins_indices: bool,
) -> Vec<Group> {
    let mut positions = HashMap::new();
    let mut found: Vec<(Key, Vec<Constants>)> = Vec::new();
    for access in accesses {
        let reach = kernel.reach(access);
        let mut rest = reach.address.clone();
        let mut indices = Vec::new();
        rest.terms.retain(|&(atom, scale)| match algebra[atom] {
            Atom::Extended { signed, ref inner }
                if joins_indices
                    && inner.constant.unsigned_abs() < NEAR_INDEX
                    && scale.unsigned_abs() < NEAR_INDEX
                    && algebra.range_of(atom) == Range::of_bits(signed, 32) =>
            {
                indices.push((
                    Index { inner: inner.without_constant(), signed, scale },
                    inner.constant,
                ));
                false
            }
            _ => true,
        });
        indices.sort();
        let (indices, constants) = indices.into_iter().unzip();
        let own = Some(rest.constant).filter(|it| it.unsigned_abs() < NEAR_ADDRESS).unwrap_or(0);
        let key = Key {
            when: reach.when.clone(),
            target: reach.target,
            rest: rest + -own,
            indices,
            extent: reach.extent.clone(),
            has_bytes: reach.bytes > 0,
        };
        let position = *positions.entry(key.clone()).or_insert(found.len());
        if position == found.len() {
            found.push((key, Vec::new()));
        }
        found[position].1.push(Constants(access, own, constants));
    }
    found.into_iter().map(|(key, members)| Group::new(kernel, algebra, key, members)).collect()
}

impl Group {
    fn new(
        kernel: &Kernel<'_>,
        algebra: &mut Algebra,
        key: Key,
        constants: Vec<Constants>,
    ) -> Self {
        let mut low = key.rest;
        let mut members: Vec<_> = constants.iter().map(|it| (it.0, it.1)).collect();
        let mut contiguous = Vec::new();
        for (position, Index { inner, signed, scale }) in key.indices.into_iter().enumerate() {
            let each = constants.iter().map(|it| it.2[position]);
            let least = each.clone().min().unwrap_or(0);
            let spread = each.clone().max().unwrap_or(0) - least;
            for ((_, distance), constant) in members.iter_mut().zip(each) {
                *distance += (constant - least) * scale;
            }
            let first = inner + least;
            low = low + &(algebra.atom(Atom::Extended { signed, inner: first.clone() }) * scale);
            if spread > 0 {
                let top = Range::of_bits(signed, 32).high as i64;
                let limit = Linear::constant(Width::Narrow, top - spread + 1);
                contiguous.push(algebra.less(signed, first, limit));
            }
        }
        let least = members.iter().map(|&(_, distance)| distance).min().unwrap_or(0);
        members.iter_mut().for_each(|(_, distance)| *distance -= least);
        let ends =
            members.iter().map(|&(it, distance)| distance + i64::from(kernel.reach(it).bytes));
        let low = low + least;
        Self {
            when: key.when,
            target: key.target,
            candidates: kernel.candidates(algebra, &low, key.target),
            low,
            bytes: if key.has_bytes { ends.max().unwrap_or(0) } else { 0 },
            extent: key.extent,
            members,
            is_contiguous: Test::all(contiguous),
        }
    }

    /// Whether its members are all good.
    pub(super) fn test(&self, kernel: &Kernel<'_>, algebra: &mut Algebra) -> Test {
        let reaches = self.members.iter().map(|&(access, _)| kernel.reach(access));
        let aligned =
            reaches.map(|reach| algebra.aligned(&reach.address, reach.alignment)).collect();
        self.test_over(
            kernel,
            algebra,
            Span { low: self.low.clone(), extent: Linear::wide(0) },
            aligned,
        )
    }

    /// Whether they are, wherever in `span` its first byte is, given the `tests` that go with that.
    pub(super) fn test_over(
        &self,
        kernel: &Kernel<'_>,
        algebra: &mut Algebra,
        span: Span,
        mut tests: Vec<Test>,
    ) -> Test {
        let reaches = || self.members.iter().map(|&(access, _)| kernel.reach(access));
        tests.extend(reaches().map(|reach| reach.conditions.clone()));
        tests.push(self.is_contiguous.clone());
        if self.bytes > 0 {
            let writes = reaches().any(|reach| reach.writes);
            let span = Span { extent: span.extent + &self.extent, ..span };
            let regions = self.candidates.regions.iter().map(|&id| &kernel.regions.all[id]);
            let permitted = regions.filter(|region| region.is_mutable || !writes);
            let mut places: Vec<_> = permitted.map(|it| self.inside(algebra, it, &span)).collect();
            let may_be_global = matches!(self.target, Target::In(StateSpace::Global))
                || matches!(self.target, Target::Generic(it) if it.contains(&StateSpace::Global));
            if kernel.contract.allocations && self.candidates.are_guessed && may_be_global {
                let last = span.low.clone() + &span.extent + (self.bytes - 1);
                places.push(Test::Allocated { first: span.low, last });
            }
            tests.push(Test::any(places));
        }
        Test::any([!self.when.clone(), Test::all(tests)])
    }

    fn inside(&self, algebra: &mut Algebra, region: &Region, span: &Span) -> Test {
        let offset = region.offset(algebra, self.target, &span.low);
        let width = offset.width;
        let length = region.bytes().as_constant();
        if self.bytes >= small(width) || length.is_some_and(|length| length >= small(width)) {
            return Test::FALSE;
        }
        if let (Some(length), Some(extent)) = (length, span.extent.as_constant()) {
            let room = (length - self.bytes).saturating_sub_unsigned(extent as u64);
            return algebra.below(offset, room.max(-1) + 1);
        }
        let ends = Ends::of(algebra, region, offset, &span.extent, self.bytes);
        let may_wrap = algebra.range_as(false, &ends.first).high >= small(width).into()
            && !ends.share_a_line(algebra, 0);
        let Ends { first, last, length } = ends;
        let mut tests = vec![algebra.less(false, last, length.clone())];
        if may_wrap {
            tests.push(algebra.less(false, first, length));
        }
        if width == Width::Narrow {
            tests.push(algebra.below(span.extent.clone(), small(width)));
        }
        Test::all(tests)
    }
}

/// The first and the last unit of a region that some bytes lie in, and how many it has.
pub(super) struct Ends {
    pub(super) first: Linear,
    pub(super) last: Linear,
    pub(super) length: Linear,
}

impl Ends {
    /// Counts in elements where it can, which spares the kernel a multiplication, and else in bytes.
    pub(super) fn of(
        algebra: &mut Algebra,
        region: &Region,
        offset: Linear,
        extent: &Linear,
        bytes: i64,
    ) -> Self {
        let last = offset.clone() + &algebra.resized(false, extent, offset.width) + (bytes - 1);
        let unit = i64::from(region.unit);
        let (first, mut last, length) = match (offset.divided(unit), last.divided(unit)) {
            (Some((first, _)), Some((last, _))) => (first, last, region.length.clone()),
            _ => (offset, last, region.bytes()),
        };
        // If the length is a multiple of 4, a word that starts inside ends inside.
        let zeros = algebra.zeros(&last.without_constant()).min(algebra.zeros(&length));
        last.constant &= -1 << zeros.min(5);
        Self { length: algebra.resized(false, &length, first.width), first, last }
    }

    /// Whether the first unit, and the one `beyond` the last, differ only in bits that are known.
    /// Then nothing wraps around between them.
    pub(super) fn share_a_line(&self, algebra: &Algebra, beyond: i64) -> bool {
        let zeros = algebra.zeros(&self.first.without_constant()).min(16);
        let end = self.last.constant.wrapping_add(beyond);
        self.first.terms == self.last.terms && self.first.constant >> zeros == end >> zeros
    }
}
