//! What the macros, the generated C++ and the launcher of an elementwise kernel agree on.
//!
//! Such a kernel is a checked one in the body form. Each of its elements is a slice, from the lowest
//! address of its argument to the highest. A plan follows its own parameters, and then, if it
//! reduces, scratch memory.

/// Names all that a launcher assumes of the compiled code: the plan, the [`Grain`] and the walks.
/// It is part of a kernel's identity, so that no bundle serves code that assumes otherwise.
pub const CONVENTION: u32 = 1;

/// The name of the parameter that is the plan.
pub const PLAN: &str = "cuda_rt_plan";

/// The name of the parameter that is a reduction's scratch memory.
pub const SCRATCH: &str = "cuda_rt_scratch";

/// The threads of a block.
pub const THREADS: usize = 256;

/// The size of the plan in 64-bit words.
pub const fn plan_words(columns: usize) -> usize {
    41 + 14 * columns
}

/// How a kernel deals its elements out to threads.
#[derive(Clone, Copy, Debug)]
pub struct Grain {
    /// The elements in a pack, which crosses to or from memory in one instruction if it can.
    pub pack: usize,
    /// The packs in a run, which a thread loads together.
    pub depth: usize,
    /// The elements across a block's tile, or zero if the kernel takes no tiles.
    pub tile_width: usize,
}

impl Grain {
    /// For a kernel whose inputs, and outputs that are not reduced, have elements of these sizes.
    #[inline]
    pub fn of(sizes: impl Iterator<Item = usize> + Clone, reduces: bool) -> Self {
        const WIDEST_ACCESS: usize = 16;
        /// The body is compiled once for each element that a thread has in flight.
        const LONGEST_PACK: usize = 8;
        let sizes_fit = sizes.clone().all(|size| size.is_power_of_two() && size <= WIDEST_ACCESS);
        let largest = sizes.clone().max().filter(|_| sizes_fit).unwrap_or(WIDEST_ACCESS);
        let pack = (WIDEST_ACCESS / largest).min(LONGEST_PACK);
        // Enough bytes in flight to fill the bus, in few enough registers.
        let depth = match sizes.count() {
            _ if !sizes_fit => 2,
            ..=1 if reduces => 8,
            ..=4 => 4,
            _ => 2,
        };
        let square = 1 << ((THREADS * depth * pack).ilog2() / 2);
        Self { pack, depth, tile_width: if sizes_fit && !reduces { square } else { 0 } }
    }

    /// The elements down a block's tile, if the kernel takes tiles.
    #[inline]
    pub fn tile_height(&self) -> Option<usize> {
        (THREADS * self.depth * self.pack).checked_div(self.tile_width)
    }
}
