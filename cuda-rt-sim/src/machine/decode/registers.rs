//! Lets registers share storage.
//!
//! PTX has a register for nearly every value, and each costs 256 bytes in every warp. Most are
//! written and used up within one basic block, and those can take turns.

use crate::machine::program::{Program, Slot};

/// The most registers that a thread's calls may need together, after sharing.
pub(in crate::machine) const MAX_REGISTERS: u32 = 1 << 17;

#[derive(Clone, Copy, Default)]
struct Life {
    /// The basic block that first mentions it, counted from 1.
    block: u32,
    first_mention: usize,
    last_mention: usize,
    /// Whether it may hold a value when a basic block starts.
    lasting: bool,
    storage: Option<u32>,
}

/// Renumbers the registers, which have `widths`, of the function that starts at `entry` and ends
/// the program. Returns how many it then needs.
pub(super) fn allocate(program: &mut Program, entry: usize, widths: &[u32]) -> u32 {
    let mut lives = measure(program, entry, widths.len());
    program.pressure += pressure(&lives, widths, program.instructions.len() - entry);
    let mut needed = 0;
    let mut vacant = Vec::new();
    let mut dying = Vec::new();
    for (position, instruction) in program.instructions[entry..].iter_mut().enumerate() {
        let operands = usize::from(instruction.outputs) + usize::from(instruction.inputs);
        let operands = &mut program.slots[instruction.first_slot as usize..][..operands];
        let guard = instruction.guard.as_mut().map(|guard| &mut guard.predicate);
        for slot in operands.iter_mut().chain(guard) {
            let Slot::Register(number) = slot else { continue };
            let life = &mut lives[*number as usize];
            *number = *life.storage.get_or_insert_with(|| {
                let reused = if life.lasting { None } else { vacant.pop() };
                needed += u32::from(reused.is_none());
                reused.unwrap_or(needed - 1)
            });
            if !life.lasting && life.last_mention == position && !dying.contains(number) {
                dying.push(*number);
            }
        }
        vacant.append(&mut dying);
    }
    needed
}

/// The most 32-bit words that lie between their first and their last mention at once.
fn pressure(lives: &[Life], widths: &[u32], instructions: usize) -> u32 {
    let mut changes = vec![0; instructions];
    // Predicates have a file of their own.
    for (life, bits) in lives.iter().zip(widths).filter(|&(_, &bits)| bits > 1) {
        let words = bits.div_ceil(32) as i32;
        changes[life.first_mention] += words;
        changes[life.last_mention] -= words;
    }
    let held = changes.into_iter().scan(0, |held, change| {
        *held += change;
        Some(*held)
    });
    held.max().unwrap_or(0) as u32
}

fn measure(program: &mut Program, entry: usize, count: usize) -> Vec<Life> {
    let mut starts_block = vec![false; program.instructions.len() - entry];
    for instruction in &mut program.instructions[entry..] {
        for &mut target in instruction.op.targets_mut() {
            starts_block[target as usize - entry] = true;
        }
    }
    let mut lives = vec![Life::default(); count];
    // Code that is entered only at its top counts as one block, wherever it may be left.
    let mut block = 1;
    for (position, instruction) in program.instructions[entry..].iter().enumerate() {
        block += u32::from(starts_block[position]);
        let slots = program.slots_of(instruction);
        let guard = instruction.guard.as_ref().map(|guard| &guard.predicate);
        let reads = slots.inputs.iter().chain(guard).map(|slot| (slot, false));
        let writes = slots.outputs.iter().map(|slot| (slot, guard.is_none()));
        for (slot, overwrites) in reads.chain(writes) {
            let &Slot::Register(number) = slot else { continue };
            let life = &mut lives[number as usize];
            if life.block == 0 {
                life.block = block;
                life.first_mention = position;
                life.lasting = !overwrites;
            }
            life.lasting |= life.block != block;
            life.last_mention = position;
        }
    }
    lives
}
