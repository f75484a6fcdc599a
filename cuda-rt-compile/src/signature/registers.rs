//! Keeps a guarded kernel from needing more room than its original.
//!
//! Checks take a few registers, and the assembler does not know when those cost a warp. A block that
//! fits the original might then not launch at all.

use cuda_rt_ptx::guard::Contract;
use cuda_rt_ptx::{Edits, Function, Outline};

use crate::Image;

/// Each of a multiprocessor's schedulers has so many registers for one lane of its warps.
const REGISTERS_PER_LANE: u32 = 512;
const SCHEDULERS: u32 = 4;
/// Registers are handed out in multiples of this.
const GRANULE: u32 = 8;
const MOST_REGISTERS: u32 = 255;
/// With no more than this, the largest block fits.
const MODEST: u32 = 64;

/// How many warps a scheduler can hold.
fn warps(registers: u32) -> u32 {
    REGISTERS_PER_LANE / registers.max(1).next_multiple_of(GRANULE)
}

/// `ptx` with a limit on each guarded kernel whose original has many registers, or that is seen to
/// have many in `guarded`. The others get none, since the assembler would use all that it allows.
pub(super) fn limited(
    ptx: &str,
    contracts: &[Contract],
    original: &Image,
    guarded: Option<&Image>,
) -> String {
    let outline = Outline::parse(ptx).unwrap_or_default();
    let mut edits = Edits::default();
    for kernel in &outline.functions {
        if let Some(contract) = contracts.iter().find(|it| it.guarded_symbol == kernel.name)
            && let Some(before) = original.resources(&contract.symbol)
            && let now = guarded.and_then(|it| it.resources(&kernel.name))
            && before.registers.max(now.unwrap_or_default().registers) > MODEST
        {
            // The original has kept to these.
            let limits = ["maxnreg", "minnctapersm"];
            for old in kernel.directives.iter().filter(|it| limits.contains(&it.name.as_str())) {
                edits.replace(old.span.clone(), "");
            }
            edits.insert(
                kernel.parameter_list.end,
                limit(kernel, warps(before.registers.max(MODEST))),
            );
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
