//! Cutting memory into parts of one length.

use std::fmt;
use std::iter::{FusedIterator, StepBy};
use std::ops::Range;

/// An iterator over consecutive parts of a buffer, each a `Part`: a view, a mutable view or a
/// buffer. See [`DeviceSlice::chunks`](crate::DeviceSlice::chunks).
#[derive(Clone)]
#[must_use]
pub struct Chunks<Part> {
    whole: Part,
    total: usize,
    len: usize,
    starts: StepBy<Range<usize>>,
    cut: fn(&Part, Range<usize>) -> Part,
}

impl<Part> Chunks<Part> {
    /// `whole` has `total` elements, and `cut` is never asked for one of them twice.
    #[track_caller]
    pub(super) fn new(
        total: usize,
        whole: Part,
        len: usize,
        cut: fn(&Part, Range<usize>) -> Part,
    ) -> Self {
        assert!(len != 0, "a chunk must have at least one element");
        Self { whole, total, len, starts: (0..total).step_by(len), cut }
    }

    fn starting_at(&self, start: usize) -> Part {
        (self.cut)(&self.whole, start..start + self.len.min(self.total - start))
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
