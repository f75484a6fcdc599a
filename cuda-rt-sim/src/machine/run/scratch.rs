//! Memory that lasts no longer than a block: shared memory, and each thread's stack.

use crate::machine::address::{FramePart, array_of, slot_of};
use crate::machine::program::{Area, Function, Program};
use crate::memory::{POISON, UNWRITTEN};

/// Aligned bytes that start out poisoned.
#[derive(Default)]
pub(in crate::machine) struct Scratch {
    words: Vec<u64>,
    /// The undefined bits of each byte in a strict launch, else empty.
    undefined: Vec<u8>,
}

impl Scratch {
    pub(super) fn len(&self) -> usize {
        self.words.len() * 8
    }

    /// Drops bytes from the end, or adds fresh ones. `len` is a multiple of 8.
    pub(super) fn resize(&mut self, len: usize, strict: bool) {
        self.words.resize(len / 8, POISON);
        self.undefined.resize(if strict { len } else { 0 }, UNWRITTEN);
    }

    /// Where the byte at `offset` is, until the next `resize`.
    pub(super) fn pointer(&mut self, offset: usize) -> *mut u8 {
        self.words.as_mut_ptr().cast::<u8>().wrapping_add(offset)
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the words are initialised, and any bytes make a valid `u64`.
        unsafe { std::slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), self.len()) }
    }

    /// The undefined bits of each byte of a range. Empty unless strict.
    #[inline]
    pub(super) fn undefined(&mut self, offset: usize, len: usize) -> &mut [u8] {
        self.undefined.get_mut(offset..offset + len).unwrap_or_default()
    }
}

/// A call in progress.
#[derive(Clone, Copy)]
pub(in crate::machine) struct Frame {
    /// An index into the program's functions.
    pub(in crate::machine) function: usize,
    /// The position of the `call`, and the first register of the function that made it.
    pub(in crate::machine) call: u32,
    pub(in crate::machine) caller_base: u32,
}

/// One thread's local memory.
#[derive(Default)]
pub(in crate::machine) struct Stack {
    pub(super) memory: Scratch,
    pub(in crate::machine) frames: Vec<Frame>,
    /// By slot.
    pub(super) areas: Vec<Area>,
}

impl Stack {
    pub(in crate::machine) fn bytes(&self) -> usize {
        self.memory.len()
    }

    pub(in crate::machine) fn push(&mut self, frame: Frame, function: &Function, strict: bool) {
        let variables = Area { start: self.memory.len(), len: function.variable_bytes };
        let start = variables.start + variables.len.next_multiple_of(32);
        let parameters = Area { start, len: function.parameter_bytes };
        self.memory.resize(start + parameters.len.next_multiple_of(32), strict);
        self.memory.undefined(parameters.start, parameters.len).fill(0);
        self.areas.extend([variables, parameters]);
        self.frames.push(frame);
    }

    /// Ends all calls but the first `depth`.
    pub(in crate::machine) fn truncate(&mut self, depth: usize, strict: bool) {
        if let Some(area) = self.areas.get(2 * depth) {
            self.memory.resize(area.start, strict);
        }
        self.areas.truncate(2 * depth);
        self.frames.truncate(depth);
    }

    /// The bounds, among its function's variables, of the array that a local address is marked with.
    pub(super) fn array(&self, program: &Program, address: u64) -> Option<Area> {
        let (array, plain) = array_of(address);
        let frame = self.frames.get(slot_of(plain).0 / 2)?;
        program.functions[frame.function].arrays.get(array?).copied()
    }

    fn parameter_start(&self, depth: u32, parameter: Area) -> usize {
        self.areas[FramePart::Parameters.slot(depth)].start + parameter.start
    }

    /// The bytes of a parameter of the call at `depth`, which count as defined from now on.
    pub(in crate::machine) fn parameter(&mut self, depth: u32, parameter: Area) -> &mut [u8] {
        let start = self.parameter_start(depth, parameter);
        self.memory.undefined(start, parameter.len).fill(0);
        &mut self.memory.bytes()[start..][..parameter.len]
    }

    /// Copies parameters, pair by pair, between the calls at two depths.
    pub(in crate::machine) fn pass(&mut self, from: (u32, &[Area]), to: (u32, &[Area])) {
        for (&source, &target) in from.1.iter().zip(to.1) {
            let start = self.parameter_start(from.0, source);
            let len = source.len.min(target.len);
            let target = self.parameter_start(to.0, target);
            self.memory.bytes().copy_within(start..start + len, target);
            if !self.memory.undefined.is_empty() {
                self.memory.undefined.copy_within(start..start + len, target);
            }
        }
    }
}
