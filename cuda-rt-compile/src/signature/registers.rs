//! Keeps a guarded kernel from needing more room than its original.
//!
//! Checks take a few registers, and the assembler does not know when those cost a warp. A block that
//! fits the original might then not launch at all, or fewer blocks may run at once.

use cuda_rt_ptx::guard::Contract;
use cuda_rt_ptx::{Edits, Function, Outline};

use crate::{Error, Image, Resources};

/// Each of a multiprocessor's schedulers has so many registers for one lane of its warps.
const REGISTERS_PER_LANE: u32 = 512;
const SCHEDULERS: u32 = 4;
/// Registers are handed out in multiples of this.
const GRANULE: u32 = 8;
const MOST_REGISTERS: u32 = 255;
/// With no more than this, the largest block fits.
const MODEST: u32 = 64;
/// With no more than this, a multiprocessor holds all the warps that it can.
const FEW: u32 = 32;

/// How many warps a scheduler can hold.
fn warps(registers: u32) -> u32 {
    REGISTERS_PER_LANE / registers.max(1).next_multiple_of(GRANULE)
}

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

/// The warps to make room for, given what the original uses and what the first two attempts did.
///
/// A modest kernel starts without a limit, since the assembler would use all that one allows. If it
/// then has fewer warps than its original, it gets those back unless that takes spills.
fn wanted_warps(original: Resources, attempts: &[Resources]) -> Option<u32> {
    let kept = warps(original.registers.max(FEW));
    if original.registers > MODEST {
        return Some(kept);
    }
    let free = attempts.first().filter(|it| warps(it.registers) < kept)?;
    let fits = |tight: &Resources| {
        warps(tight.registers) >= kept && tight.spill_store_bytes <= free.spill_store_bytes
    };
    if attempts.get(1).is_none_or(fits) {
        return Some(kept);
    }
    (free.registers > MODEST).then_some(warps(MODEST))
}

fn limited(ptx: &str, contracts: &[Contract], original: &Image, attempts: &[Image]) -> String {
    let outline = Outline::parse(ptx).unwrap_or_default();
    let mut edits = Edits::default();
    for kernel in &outline.functions {
        let used: Vec<_> = attempts.iter().filter_map(|it| it.resources(&kernel.name)).collect();
        if let Some(contract) = contracts.iter().find(|it| it.guarded_symbol == kernel.name)
            && let Some(before) = original.resources(&contract.symbol)
            && let Some(warps) = wanted_warps(before, &used)
        {
            // The original has kept to these.
            let limits = ["maxnreg", "minnctapersm"];
            for old in kernel.directives.iter().filter(|it| limits.contains(&it.name.as_str())) {
                edits.replace(old.span.clone(), "");
            }
            edits.insert(kernel.parameter_list.end, limit(kernel, warps));
        }
    }
    edits.apply(ptx)
}

/// The directive that makes room for so many warps on each scheduler.
fn limit(kernel: &Function, warps: u32) -> String {
    // With a bound on its block, a kernel may not have one on its registers.
    match kernel.max_block.or(kernel.required_block) {
        Some(block) => {
            let threads = block.into_iter().fold(1, u32::saturating_mul).max(1);
            format!("\n.minnctapersm {}", (warps * SCHEDULERS / threads.div_ceil(32)).max(1))
        }
        None => {
            let registers = REGISTERS_PER_LANE / warps / GRANULE * GRANULE;
            format!("\n.maxnreg {}", registers.min(MOST_REGISTERS))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_modest_kernel_keeps_its_warps_unless_it_would_spill() {
        let using = |(registers, spill_store_bytes)| Resources {
            registers,
            spill_store_bytes,
            ..Resources::default()
        };
        for (original, attempts, expected) in [
            (24, &[][..], None),
            (12, &[(32, 0)], None),
            (24, &[(38, 0)], Some(16)),
            (24, &[(38, 0), (32, 0)], Some(16)),
            (24, &[(38, 0), (32, 8)], None),
            (24, &[(38, 0), (38, 0)], None),
            (48, &[(72, 0), (48, 8)], Some(8)),
            (94, &[], Some(5)),
            (94, &[(96, 4), (96, 4)], Some(5)),
        ] {
            let used: Vec<_> = attempts.iter().copied().map(using).collect();
            assert_eq!(wanted_warps(using((original, 0)), &used), expected, "{attempts:?}");
        }
    }
}
