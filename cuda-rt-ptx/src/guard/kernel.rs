//! All that is known of one kernel, for those who guard it and those who verify that.

use super::algebra::{Algebra, AtomId, Linear, Test, ValueId};
use super::code::{BlockId, Code, RegisterId};
use super::flow::{Flow, LoopId};
use super::influence::{self, Origins};
use super::merges::Merges;
use super::regions::Regions;
use super::values::{Reach, Values};
use super::{Contract, evaluate};

pub(super) struct Kernel<'a> {
    pub(super) contract: &'a Contract,
    pub(super) code: Code<'a>,
    pub(super) flow: Flow,
    /// The registers that may be read before they are set. They start as zero.
    pub(super) unset: Vec<RegisterId>,
    pub(super) values: Values,
    pub(super) regions: Regions,
    /// For each value that is no formula, the regions that it may point into.
    pub(super) origins: Vec<Origins>,
}

/// One access: its block, its step there, and its place among that step's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AccessId {
    pub(super) block: BlockId,
    pub(super) step: usize,
    pub(super) index: usize,
}

/// A register to which each turn of a loop adds the same.
pub(super) struct Induction {
    pub(super) atom: AtomId,
    pub(super) first: Linear,
    pub(super) step: Linear,
}

impl<'a> Kernel<'a> {
    pub(super) fn analyse(mut code: Code<'a>, contract: &'a Contract) -> (Self, Algebra) {
        let flow = Flow::with_preheaders(&mut code);
        let merges = Merges::of(&code, &flow);
        let mut algebra = Algebra::default();
        let mut regions = Regions::declared(&code, contract, &mut algebra);
        let values = evaluate::values(&code, &flow, &merges, &mut algebra);
        regions.add_the_drivers(&mut algebra);
        influence::settle_zeros(&values, &mut algebra);
        let origins = influence::origins(&values, &regions, &algebra);
        (Self { contract, code, flow, unset: merges.unset, values, regions, origins }, algebra)
    }

    pub(super) fn accesses_in(&self, block: BlockId) -> impl Iterator<Item = AccessId> {
        let steps = self.values.blocks[block].steps.iter().enumerate();
        steps.flat_map(move |(step, facts)| {
            (0..facts.reaches.len()).map(move |index| AccessId { block, step, index })
        })
    }

    pub(super) fn reach(&self, access: AccessId) -> &Reach {
        &self.values.blocks[access.block].steps[access.step].reaches[access.index]
    }

    /// Whether something that a loop uses, and whose latest value this is, is known before it.
    pub(super) fn is_before(&self, id: LoopId, latest: Option<ValueId>) -> bool {
        latest.is_none_or(|value| !self.flow.contains(id, self.values.all[value].block))
    }

    /// The test under which a block's branch takes its first way.
    pub(super) fn condition(&self, block: BlockId) -> Option<&Test> {
        self.values.all[*self.values.blocks[block].end.first()?].truth.as_ref()
    }

    pub(super) fn inductions(&self, id: LoopId, algebra: &Algebra) -> Vec<Induction> {
        let induction = |value: ValueId| {
            let value = &self.values.all[value];
            let own = value.number.as_ref()?;
            let number = |&(_, from): &(BlockId, ValueId)| self.values.all[from].number.as_ref();
            let (again, first): (Vec<_>, Vec<_>) =
                value.merged.iter().partition(|(block, _)| self.flow.contains(id, *block));
            let ([first], [next, others @ ..]) = (&first[..], &again[..]) else { return None };
            let step = number(next)?.clone() - own;
            let is_even = others.iter().all(|other| number(other) == number(next));
            let induction =
                Induction { atom: own.only_atom()?, first: number(first)?.clone(), step };
            (is_even && self.is_before(id, algebra.latest(&induction.step))).then_some(induction)
        };
        self.values.blocks[self.flow.loops[id].header]
            .merges
            .clone()
            .filter_map(induction)
            .collect()
    }
}
