//! Memory that lasts no longer than a block: shared memory, and each thread's stack.

use crate::machine::address::FramePart;
use crate::machine::program::{Area, Function};
use crate::memory::POISON;

/// Aligned bytes that start out poisoned.
#[derive(Default)]
pub(in crate::machine) struct Scratch {
    words: Vec<u64>,
    /// A flag for each byte in a strict launch, else empty.
    written: Vec<bool>,
}

impl Scratch {
    pub(super) fn len(&self) -> usize {
        self.words.len() * 8
    }

    /// Drops bytes from the end, or adds fresh ones. `len` is a multiple of 8.
    pub(super) fn resize(&mut self, len: usize, strict: bool) {
        self.words.resize(len / 8, POISON);
        self.written.resize(if strict { len } else { 0 }, false);
    }

    /// Where the byte at `offset` is, until the next `resize`.
    pub(super) fn pointer(&mut self, offset: usize) -> *mut u8 {
        self.words.as_mut_ptr().cast::<u8>().wrapping_add(offset)
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the words are initialised, and any bytes make a valid `u64`.
        unsafe { std::slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), self.len()) }
    }

    #[inline]
    pub(super) fn mark_written(&mut self, offset: usize, len: usize) {
        if let Some(flags) = self.written.get_mut(offset..offset + len) {
            flags.fill(true);
        }
    }

    /// Whether no byte of the range was ever written. Always false unless strict.
    #[inline]
    pub(super) fn is_unwritten(&self, offset: usize, len: usize) -> bool {
        self.written.get(offset..offset + len).is_some_and(|flags| !flags.contains(&true))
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
        // Compilers pass undefined values for arguments that are not used.
        self.memory.mark_written(parameters.start, parameters.len);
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

    fn parameter_start(&self, depth: u32, parameter: Area) -> usize {
        self.areas[FramePart::Parameters.slot(depth)].start + parameter.start
    }

    /// The bytes of a parameter of the call at `depth`.
    pub(in crate::machine) fn parameter(&mut self, depth: u32, parameter: Area) -> &mut [u8] {
        let start = self.parameter_start(depth, parameter);
        &mut self.memory.bytes()[start..][..parameter.len]
    }

    /// Copies parameters, pair by pair, between the calls at two depths.
    pub(in crate::machine) fn pass(&mut self, from: (u32, &[Area]), to: (u32, &[Area])) {
        for (&source, &target) in from.1.iter().zip(to.1) {
            let start = self.parameter_start(from.0, source);
            let len = source.len.min(target.len);
            let target = self.parameter_start(to.0, target);
            self.memory.bytes().copy_within(start..start + len, target);
        }
    }
}
