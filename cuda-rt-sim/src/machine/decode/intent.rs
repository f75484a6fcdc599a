//! Works out what the source meant by a function's loads and stores, which the checks need in
//! order to be fair to it. This runs before registers share storage.

use std::collections::HashSet;

use crate::machine::instructions::Op;
use crate::machine::program::{Instruction, Program, Slot};

/// How far apart, in instructions, the two halves of `x = x + 1` may be.
const UPDATE_REACH: usize = 24;

/// Marks the accesses of the function that starts at `entry` and ends the program.
pub(super) fn mark(program: &mut Program, entry: usize) {
    mark_unused_elements(program, entry);
    mark_parts(program, entry);
    for position in entry..program.instructions.len() {
        let is_update = is_update(program, entry, position);
        let is_looped = is_in_copy_loop(program, position);
        if let Op::Store(store) = &mut program.instructions[position].op {
            store.is_update = is_update;
            store.is_part |= is_looped;
        }
    }
}

fn mark_unused_elements(program: &mut Program, entry: usize) {
    let instructions = program.instructions[entry..].iter();
    let read: HashSet<Slot> =
        instructions.flat_map(|it| program.slots_of(it).inputs).copied().collect();
    for position in entry..program.instructions.len() {
        let outputs = program.slots_of(&program.instructions[position]).outputs;
        if let Op::Load(_) = program.instructions[position].op
            && outputs.iter().any(|slot| read.contains(slot))
            && let unused @ 1.. =
                outputs.iter().rfold(0, |set, slot| set << 1 | u8::from(!read.contains(slot)))
            && let Op::Load(load) = &mut program.instructions[position].op
        {
            load.unused = unused;
            let space = load.addressing.space;
            let size = load.element_bytes();
            program.note_access(space, size);
        }
    }
}

/// A struct is copied by stores from one line, to bytes that touch.
fn mark_parts(program: &mut Program, entry: usize) {
    let mut stores = Vec::new();
    for (position, instruction) in program.instructions.iter().enumerate().skip(entry) {
        if let Op::Store(store) = &instruction.op {
            let inputs = program.slots_of(instruction).inputs;
            let group = (inputs[0], program.origins[position].line(&program.files));
            let start = store.addressing.offset;
            let size = store.element_bytes() * (inputs.len() - 1);
            stores.push((position, (group, start), (group, start.wrapping_add(size as i64))));
        }
    }
    let starts: HashSet<_> = stores.iter().map(|&(_, start, _)| start).collect();
    let ends: HashSet<_> = stores.iter().map(|&(_, _, end)| end).collect();
    for (position, start, end) in stores {
        if let Op::Store(store) = &mut program.instructions[position].op {
            store.is_part = ends.contains(&start) || starts.contains(&end);
        }
    }
}

/// A large struct is copied by a short loop with a constant count. The compiler unrolls users' own.
fn is_in_copy_loop(program: &Program, position: usize) -> bool {
    const MAX_LENGTH: usize = 10;
    let [store, rest @ ..] = &program.instructions[position..] else { return false };
    let closes = |pair: &[Instruction]| {
        let is_counted = matches!(program.slots_of(&pair[0]).inputs, [_, Slot::Constant(_)]);
        let is_near = |start: u32| {
            (position.saturating_sub(MAX_LENGTH)..position).contains(&(start as usize))
        };
        is_counted && matches!(pair[1].op, Op::Branch(start) if is_near(start))
    };
    matches!(store.op, Op::Store(_)) && rest.windows(2).take(MAX_LENGTH / 2).any(closes)
}

/// Whether this is a volatile store of something computed from a load of the same address.
fn is_update(program: &Program, entry: usize, position: usize) -> bool {
    let instruction = &program.instructions[position];
    let Op::Store(store) = &instruction.op else { return false };
    if store.is_weak() {
        return false;
    }
    let inputs = program.slots_of(instruction).inputs;
    let base = inputs[0];
    let mut sources = inputs[1..].to_vec();
    for earlier in program.instructions[entry..position].iter().rev().take(UPDATE_REACH) {
        let slots = program.slots_of(earlier);
        let is_source = slots.outputs.iter().any(|slot| sources.contains(slot));
        match &earlier.op {
            _ if slots.outputs.contains(&base) => return false,
            Op::Load(load) if is_source && slots.inputs[0] == base => {
                if load.addressing == store.addressing {
                    return true;
                }
            }
            Op::Compute(_) | Op::Offset { .. } if is_source => sources.extend(slots.inputs),
            Op::Compute(_) | Op::Offset { .. } | Op::Load(_) | Op::Special(_) => {}
            _ => return false,
        }
    }
    false
}
