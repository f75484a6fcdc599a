//! How a GPU serves the addresses of one warp's instruction.

use std::ops::RangeInclusive;

use crate::isa::LANES;

const SECTOR_BYTES: u64 = 32;
const BANKS: usize = 32;
const WORD_BYTES: u64 = 4;

/// The bytes that one lane reads or writes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Touch {
    pub(crate) lane: usize,
    pub(crate) address: u64,
    pub(crate) size: u64,
}

impl Touch {
    /// The units of `bytes` bytes that it lies in.
    fn units(&self, bytes: u64) -> RangeInclusive<u64> {
        self.address / bytes..=(self.address + self.size - 1) / bytes
    }
}

/// What an instruction took, and the least that the same amount of data could take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cost {
    pub(crate) actual: u64,
    pub(crate) ideal: u64,
}

fn distinct<T: Ord>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// The sectors of global memory.
pub(crate) fn sectors(touches: &[Touch]) -> Cost {
    let pieces = distinct(touches.iter().map(|touch| (touch.address, touch.size)));
    let bytes: u64 = pieces.iter().map(|&(_, size)| size).sum();
    let sectors = distinct(touches.iter().flat_map(|touch| touch.units(SECTOR_BYTES)));
    Cost { actual: sectors.len() as u64, ideal: bytes.div_ceil(SECTOR_BYTES) }
}

/// The passes of shared memory, where each `group` of adjacent lanes is served on its own.
pub(crate) fn wavefronts(touches: &[Touch], group: usize) -> Cost {
    let mut cost = Cost::default();
    for first in (0..LANES).step_by(group) {
        let members = touches.iter().filter(|touch| (first..first + group).contains(&touch.lane));
        let words = distinct(members.flat_map(|touch| touch.units(WORD_BYTES)));
        let mut depths = [0; BANKS];
        words.iter().for_each(|&word| depths[word as usize % BANKS] += 1);
        cost.actual += depths.into_iter().max().unwrap_or(0);
        cost.ideal += words.len().div_ceil(BANKS) as u64;
    }
    cost
}

/// How many lanes fill a pass with accesses of this `size`.
pub(crate) fn lanes_per_pass(size: u64) -> usize {
    LANES / size.div_ceil(WORD_BYTES) as usize
}

/// Whether each lane has the address of the next, or each has that of the next but one. Shared
/// memory then serves twice as many lanes of a load in a pass.
pub(crate) fn is_paired(touches: &[Touch]) -> bool {
    let mut addresses = [None; LANES];
    touches.iter().for_each(|touch| addresses[touch.lane] = Some(touch.address));
    [1, 2].into_iter().any(|distance| {
        let agrees = |touch: &Touch| {
            addresses[touch.lane ^ distance].is_none_or(|address| address == touch.address)
        };
        touches.iter().all(agrees)
    })
}

/// How many lanes have the address of a lower one.
pub(crate) fn repeats(touches: &[Touch]) -> u64 {
    (touches.len() - distinct(touches.iter().map(|touch| touch.address)).len()) as u64
}
