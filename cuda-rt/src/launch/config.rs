//! The shape of a launch.

use std::fmt;

/// The extent of a grid, a block or a problem, in one to three dimensions.
///
/// It converts from any common integer type, and from tuples and arrays of them. No value is
/// truncated: one that is negative or too large is an error at the launch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dim3(pub(super) [i64; 3]);

macro_rules! dimensions_from {
    ($($integer:ty),*) => {$(
        impl From<[$integer; 3]> for Dim3 {
            #[inline]
            fn from(extents: [$integer; 3]) -> Self {
                Self(extents.map(|extent| i64::try_from(extent).unwrap_or(i64::MAX)))
            }
        }

        impl From<$integer> for Dim3 {
            #[inline]
            fn from(x: $integer) -> Self {
                [x, 1, 1].into()
            }
        }

        impl From<[$integer; 2]> for Dim3 {
            #[inline]
            fn from([x, y]: [$integer; 2]) -> Self {
                [x, y, 1].into()
            }
        }

        impl From<($integer, $integer)> for Dim3 {
            #[inline]
            fn from((x, y): ($integer, $integer)) -> Self {
                [x, y, 1].into()
            }
        }

        impl From<($integer, $integer, $integer)> for Dim3 {
            #[inline]
            fn from((x, y, z): ($integer, $integer, $integer)) -> Self {
                [x, y, z].into()
            }
        }
    )*};
}

dimensions_from!(i32, u32, i64, u64, usize);

impl fmt::Debug for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(f, "({x}, {y}, {z})")
    }
}

/// How many threads a launch has, how they are grouped, and their dynamic shared memory.
///
/// A launch of no blocks is legal, and does nothing.
///
/// ```
/// # use cuda_rt::prelude::*;
/// let (width, height) = (1920, 1080);
/// let one_thread_each = LaunchConfig::linear(width * height);
/// let in_tiles = LaunchConfig::cover((width, height), (16, 16));
/// let by_hand = LaunchConfig::new(132, 256).shared_bytes(64 * 1024);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct LaunchConfig {
    pub(super) extent: Extent,
    /// `None` leaves it to the kernel.
    pub(super) block: Option<Dim3>,
    /// `None` leaves it to the kernel.
    pub(super) shared_bytes: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Extent {
    Blocks(Dim3),
    Threads(Dim3),
}

impl LaunchConfig {
    /// A grid of `grid` blocks, each of `block` threads.
    #[inline]
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self::with(Extent::Blocks(grid.into()), Some(block.into()))
    }

    /// At least `threads` threads along x, in blocks of the kernel's `block` option, or else of
    /// 256. The last block may reach past the end, so the kernel has to check its index.
    #[inline]
    pub fn linear(threads: usize) -> Self {
        Self::with(Extent::Threads(threads.into()), None)
    }

    /// As many blocks of `block` threads as give each point of `problem` a thread. Blocks at the
    /// edges may reach past it, so the kernel has to check its indices.
    #[inline]
    pub fn cover(problem: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self::with(Extent::Threads(problem.into()), Some(block.into()))
    }

    /// Gives each block `bytes` of dynamic shared memory, in place of the kernel's `shared_bytes`
    /// option. Going past 48 KiB needs nothing more, up to the device's limit.
    #[inline]
    pub fn shared_bytes(self, bytes: usize) -> Self {
        Self { shared_bytes: Some(bytes), ..self }
    }

    #[inline]
    fn with(extent: Extent, block: Option<Dim3>) -> Self {
        Self { extent, block, shared_bytes: None }
    }
}
