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
    pub(super) extras: Extras,
}

/// What takes a launch off the plain path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Extras {
    pub(super) cluster: Option<[i32; 3]>,
    pub(super) cooperative: bool,
    pub(super) overlaps: bool,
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

    /// Groups the blocks into clusters, whose blocks run at once and reach each other's shared
    /// memory. It needs compute capability 9.0, and a kernel with `__cluster_dims__` needs no call.
    ///
    /// A grid from [`LaunchConfig::new`] must be a multiple of it, and any other is rounded up.
    #[inline]
    #[doc(alias = "cuLaunchKernelEx")]
    pub fn cluster(mut self, blocks: impl Into<Dim3>) -> Self {
        let narrow = |extent: i64| extent.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        self.extras.cluster = Some(blocks.into().0.map(narrow));
        self
    }

    /// Runs all blocks at once, so that they can wait for each other with `this_grid().sync()`.
    /// [`Function::resident_config`](crate::module::Function::resident_config) gives a shape that fits.
    #[inline]
    #[doc(alias = "cuLaunchCooperativeKernel")]
    pub fn cooperative(mut self) -> Self {
        self.extras.cooperative = true;
        self
    }

    /// Lets the kernel start while the one before it in the stream is still running: programmatic
    /// dependent launch. For code that was compiled for a GPU before compute capability 9.0 it does
    /// nothing, whichever GPU runs it.
    ///
    /// # Safety
    /// The kernel must call `cudaGridDependencySynchronize()`, which is `griddepcontrol.wait` in
    /// PTX, before it ends and before it touches memory that earlier work uses.
    #[inline]
    pub unsafe fn overlap_previous(mut self) -> Self {
        self.extras.overlaps = true;
        self
    }

    /// The same blocks, in the smallest grid that is not empty.
    pub(crate) fn of_one_thread(self) -> Self {
        Self { extent: Extent::Threads(1.into()), ..self }
    }

    #[inline]
    fn with(extent: Extent, block: Option<Dim3>) -> Self {
        Self { extent, block, shared_bytes: None, extras: Extras::default() }
    }
}
