//! Sizes and positions with one to three axes, as the driver's three.

use std::fmt;

/// The size of a line, a rectangle or a box, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) depth: usize,
}

/// `values`, with `rest` for the axes that it lacks.
pub(crate) fn padded<const RANK: usize>(values: [usize; RANK], rest: usize) -> [usize; 3] {
    const { assert!(RANK >= 1 && RANK <= 3, "an extent or a position has one, two or three axes") };
    std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(rest))
}

impl Extent {
    pub(crate) fn of<const RANK: usize>(extent: [usize; RANK]) -> Self {
        let [width, height, depth] = padded(extent, 1);
        Self { width, height, depth }
    }

    pub(crate) fn axes(self) -> [usize; 3] {
        [self.width, self.height, self.depth]
    }

    pub(crate) fn is_empty(self) -> bool {
        self.axes().contains(&0)
    }

    /// The number of elements, or `usize::MAX` if that overflows.
    pub(crate) fn len(self) -> usize {
        self.width.saturating_mul(self.height).saturating_mul(self.depth)
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} x {}", self.width, self.height, self.depth)
    }
}
