//! Tells a function's local arrays apart.
//!
//! The compiler merges them into one variable, the depot. But it keeps the depot's address in `%SPL`
//! and `%SP`, and makes the address of each array by adding a constant to one of these. So those
//! constants are the boundaries, and each such sum can be marked with its array.

use cuda_rt_ptx::{Instruction, Literal, Operand, Statement, StatementKind};

use crate::machine::address::MAX_ARRAYS;
use crate::machine::program::Area;

const DEPOT: &str = "__local_depot";

fn is_depot(name: &str) -> bool {
    matches!(name, "%SP" | "%SPL") || name.starts_with(DEPOT)
}

/// The offset in the depot of the array whose address `instruction` makes.
pub(super) fn start_of(instruction: &Instruction<'_>) -> Option<usize> {
    match (instruction.opcode, &instruction.modifiers[..], &instruction.operands[..]) {
        (
            "add",
            ["u64"],
            [_, Operand::Name("%SP" | "%SPL"), Operand::Literal(Literal::Integer(start))],
        ) => usize::try_from(*start).ok(),
        _ => None,
    }
}

/// The arrays in a function's depot. None are told apart if anything else uses its address, as a
/// guard does to compare pointers with.
pub(super) fn find(statements: &[Statement<'_>]) -> Vec<Area> {
    let mut starts = Vec::new();
    let mut end = 0;
    for statement in statements {
        match &statement.kind {
            StatementKind::Declaration(variable) if variable.name.starts_with(DEPOT) => {
                end = variable.size;
            }
            StatementKind::Instruction(instruction) => {
                let mut names = instruction.operands.iter().map(|operand| {
                    matches!(operand, Operand::Name(name) | Operand::Offset(name, _) if is_depot(name))
                });
                let is_prologue = names.next() == Some(true) && instruction.opcode != "add";
                match start_of(instruction) {
                    Some(start) => starts.push(start),
                    None if !is_prologue && names.any(|is_depot| is_depot) => return Vec::new(),
                    None => {}
                }
            }
            _ => {}
        }
    }
    starts.sort_unstable();
    starts.dedup();
    if !(2..=MAX_ARRAYS).contains(&starts.len()) || starts.last() >= Some(&end) {
        return Vec::new();
    }
    starts.push(end);
    starts.windows(2).map(|pair| Area { start: pair[0], len: pair[1] - pair[0] }).collect()
}
