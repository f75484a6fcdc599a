//! Which GPU was the first to have an instruction. The assembler would check this, but the
//! simulator's PTX never meets one.

use crate::machine::decode::{Decoded, Decoder, Refusal};

/// A compute capability, and the opcodes and modifiers that came with it.
const NOVELTIES: [(u32, &[&str]); 4] = [
    (
        90,
        &[
            "bulk",
            "cluster",
            "elect",
            "expect_tx",
            "complete_tx",
            "getctarank",
            "griddepcontrol",
            "mapa",
            "setmaxnreg",
            "shared::cluster",
            "stmatrix",
            "try_wait",
            "wgmma",
        ],
    ),
    (89, &["e4m3", "e4m3x2", "e5m2", "e5m2x2"]),
    (86, &["xorsign"]),
    (
        80,
        &[
            "NaN", "bf16", "bf16x2", "cp", "m16n8k16", "m16n8k32", "mbarrier", "redux", "relu",
            "tf32",
        ],
    ),
];

fn first_to_have(opcode: &str, modifiers: &[&str]) -> u32 {
    let has = |word: &&str| opcode == *word || modifiers.contains(word);
    let is_bfloat = ["bf16", "bf16x2"].iter().any(has);
    let came_with_hopper = match opcode {
        "add" | "sub" | "mul" | "set" | "setp" | "ex2" | "tanh" | "atom" | "red" => is_bfloat,
        "cvt" if has(&"tf32") => !has(&"rna"),
        "cvt" => is_bfloat && (!has(&"f32") || ["rm", "rp", "ftz"].iter().any(has)),
        "fence" | "st" => has(&"async"),
        _ => false,
    };
    if came_with_hopper {
        return 90;
    }
    NOVELTIES
        .iter()
        .find(|(_, words)| words.iter().any(has))
        .map_or(0, |&(capability, _)| capability)
}

impl Decoder<'_> {
    pub(super) fn require_generation(&self, opcode: &str, modifiers: &[&str]) -> Decoded {
        let needed = first_to_have(opcode, modifiers);
        if self.module.capability < needed {
            return Err(Refusal::TooNew(needed));
        }
        if matches!(opcode, "wgmma" | "setmaxnreg") && !self.module.is_specific {
            let reason = "it needs `sm_90a`, so give the kernel the option `-arch=sm_90a`";
            return Err(Refusal::Invalid(reason.into()));
        }
        Ok(())
    }
}
