//! Cutting memory into parts of one length.

use std::fmt;
use std::iter::{FusedIterator, StepBy};
use std::marker::PhantomData;
use std::ops::Range;

use super::Span;

/// An iterator over consecutive parts of a buffer, each a `Part`: a view, a mutable view or a
/// buffer. See [`DeviceSlice::chunks`](crate::DeviceSlice::chunks).
#[derive(Clone)]
#[must_use]
pub struct Chunks<Part> {
    whole: Span,
    element_size: usize,
    len: usize,
    starts: StepBy<Range<usize>>,
    wrap: fn(Span) -> Part,
    /// It borrows what its parts do, and is `Clone` only if they are.
    parts: PhantomData<Part>,
}

impl<Part> Chunks<Part> {
    /// `whole` holds `T`s.
    #[track_caller]
    pub(super) fn new<T>(whole: Span, len: usize, wrap: fn(Span) -> Part) -> Self {
        assert!(len != 0, "a chunk must have at least one element");
        let starts = (0..whole.len).step_by(len);
        Self { whole, element_size: size_of::<T>(), len, starts, wrap, parts: PhantomData }
    }

    fn starting_at(&self, start: usize) -> Part {
        (self.wrap)(Span {
            resource: self.whole.resource.clone(),
            address: self.whole.address + (start * self.element_size) as u64,
            len: self.len.min(self.whole.len - start),
        })
    }
}

impl<Part> Iterator for Chunks<Part> {
    type Item = Part;

    fn next(&mut self) -> Option<Part> {
        self.starts.next().map(|start| self.starting_at(start))
    }

    fn nth(&mut self, skipped: usize) -> Option<Part> {
        self.starts.nth(skipped).map(|start| self.starting_at(start))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.starts.size_hint()
    }
}

impl<Part> DoubleEndedIterator for Chunks<Part> {
    fn next_back(&mut self) -> Option<Part> {
        self.starts.next_back().map(|start| self.starting_at(start))
    }
}

impl<Part> ExactSizeIterator for Chunks<Part> {}

impl<Part> FusedIterator for Chunks<Part> {}

impl<Part> fmt::Debug for Chunks<Part> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunks").field("len", &self.len).field("left", &self.starts.len()).finish()
    }
}
