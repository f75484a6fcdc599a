//! Keeps a guarded kernel from needing more room than its original.
//!
//! Checks take a few registers, and the assembler does not know when those cost a warp. A block that
//! fits the original might then not launch at all, or fewer blocks may run at once.

use cuda_rt_ptx::guard::Contract;
use cuda_rt_ptx::{Edits, Outline};

use crate::{Arch, Error, Image, Resources};

/// Each of a multiprocessor's schedulers has so many registers for one lane of its warps.
const REGISTERS_PER_LANE: u32 = 512;
const SCHEDULERS: u32 = 4;
/// Registers are handed out in multiples of this.
const GRANULE: u32 = 8;
const MOST_REGISTERS: u32 = 255;
/// With no more than this, the largest block fits.
const MODEST: u32 = 64;

/// Assembles `ptx`, and again for as long as that changes the limit of a guarded kernel.
pub(super) fn fitted(
    ptx: &str,
    contracts: &[Contract],
    original: &Image,
    assemble: impl Fn(&str) -> Result<Image, Error>,
) -> Result<Image, Error> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    loop {
        let text = limited(ptx, contracts, original, &images);
        if let Some(attempt) = texts.iter().position(|earlier| *earlier == text) {
            return Ok(images.swap_remove(attempt));
        }
        images.push(assemble(&text)?);
        texts.push(text);
    }
}

fn limited(ptx: &str, contracts: &[Contract], original: &Image, attempts: &[Image]) -> String {
    let outline = Outline::parse(ptx).unwrap_or_default();
    let mut edits = Edits::default();
    for kernel in &outline.functions {
        let block = kernel.max_block.or(kernel.required_block);
        let threads = block.map(|block| block.into_iter().fold(1, u32::saturating_mul));
        let room = Room { arch: original.arch(), threads };
        let used: Vec<_> = attempts.iter().map(|it| it.resources(&kernel.name)).collect();
        if let Some(contract) = contracts.iter().find(|it| it.guarded_symbol == kernel.name)
            && let Some(before) = original.resources(&contract.symbol)
            && let Some(count) = room.wanted(before, &used)
        {
            // The original has kept to these.
            let limits = ["maxnreg", "minnctapersm"];
            for old in kernel.directives.iter().filter(|it| limits.contains(&it.name.as_str())) {
                edits.replace(old.span.clone(), "");
            }
            edits.insert(kernel.parameter_list.end, room.directive(count));
        }
    }
    edits.apply(ptx)
}

/// A multiprocessor's room for one kernel. It counts blocks if those have a bound, and else warps.
struct Room {
    arch: Arch,
    /// The bound.
    threads: Option<u32>,
}

impl Room {
    fn holds(&self, registers: u32) -> u32 {
        // The assembler ignores a limit that asks for more.
        let (most_warps, most_blocks) = match (self.arch.major(), self.arch.minor()) {
            (7, 5) => (32, 16),
            (8, 6..=8) => (48, 16),
            (8, 9) | (10, 1) | (11.., _) => (48, 24),
            _ => (64, 32),
        };
        let each = REGISTERS_PER_LANE / registers.max(1).next_multiple_of(GRANULE);
        let warps = (each * SCHEDULERS).min(most_warps);
        match self.threads {
            Some(threads) => (warps / threads.max(1).div_ceil(32)).clamp(1, most_blocks),
            None => warps,
        }
    }

    /// How many to make room for, given what the original uses and what the first two attempts did.
    /// An attempt says nothing if it is left to the driver's assembler.
    ///
    /// A modest kernel starts without a limit, since the assembler would use all that one allows. If
    /// fewer then fit than of its original, it gets those back unless that takes spills.
    fn wanted(&self, original: Resources, attempts: &[Option<Resources>]) -> Option<u32> {
        let kept = self.holds(original.registers);
        if original.registers > MODEST {
            return Some(kept);
        }
        let Some(free) = attempts.first()? else {
            return (original.registers > MODEST / 2).then_some(self.holds(MODEST));
        };
        if self.holds(free.registers) >= kept {
            return None;
        }
        let spills = |tight: &Resources| tight.spill_store_bytes > free.spill_store_bytes;
        if !attempts.get(1).and_then(Option::as_ref).is_some_and(spills) {
            return Some(kept);
        }
        (free.registers > MODEST).then_some(self.holds(MODEST))
    }

    /// With a bound on its block, a kernel may not have one on its registers.
    fn directive(&self, count: u32) -> String {
        if self.threads.is_some() {
            return format!("\n.minnctapersm {count}");
        }
        let registers = REGISTERS_PER_LANE * SCHEDULERS / count / GRANULE * GRANULE;
        format!("\n.maxnreg {}", registers.min(MOST_REGISTERS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each attempt is its registers and the bytes that it spills.
    fn limit(room: &Room, original: u32, attempts: &[Option<(u32, u32)>]) -> String {
        let using = |(registers, spill_store_bytes)| Resources {
            registers,
            spill_store_bytes,
            ..Resources::default()
        };
        let used: Vec<_> = attempts.iter().map(|it| it.map(using)).collect();
        let count = room.wanted(using((original, 0)), &used);
        count.map(|count| room.directive(count).trim().into()).unwrap_or_default()
    }

    #[test]
    fn a_modest_kernel_keeps_its_warps_unless_it_would_spill() {
        let room = Room { arch: Arch::new(9, 0), threads: None };
        for (original, attempts, expected) in [
            (24, &[][..], ""),
            (12, &[Some((32, 0))], ""),
            (24, &[Some((38, 0))], ".maxnreg 32"),
            (24, &[Some((38, 0)), Some((32, 0))], ".maxnreg 32"),
            (24, &[Some((38, 0)), Some((32, 8))], ""),
            (48, &[Some((72, 0)), Some((48, 8))], ".maxnreg 64"),
            (94, &[], ".maxnreg 96"),
            (94, &[Some((96, 4)), Some((96, 4))], ".maxnreg 96"),
            (24, &[None], ""),
            (48, &[None], ".maxnreg 64"),
        ] {
            assert_eq!(limit(&room, original, attempts), expected, "{original}, {attempts:?}");
        }
    }

    #[test]
    fn a_limit_asks_for_whole_blocks_and_no_more_than_the_gpu_holds() {
        for ((major, minor), threads, original, free, expected) in [
            ((9, 0), Some(768), 30, 54, ".minnctapersm 2"),
            ((9, 0), Some(768), 30, 40, ""),
            ((8, 9), Some(32), 64, 96, ".minnctapersm 24"),
            ((8, 6), Some(32), 96, 122, ".minnctapersm 16"),
            ((8, 6), None, 24, 38, ""),
            ((8, 6), None, 24, 44, ".maxnreg 40"),
        ] {
            let room = Room { arch: Arch::new(major, minor), threads };
            assert_eq!(limit(&room, original, &[Some((free, 0))]), expected, "{original}, {free}");
        }
    }
}
