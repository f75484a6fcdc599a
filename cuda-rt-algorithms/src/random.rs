//! Random numbers from a counter that lies on the device.

use std::ops::RangeInclusive;

use cuda_rt::prelude::*;
use cuda_rt::{KernelHandle, Result};

use crate::refusal::refusal;
use crate::tiling::resident;
use crate::{Float, Integer, Number};

// `random.cu` has the same numbers.
pub(crate) const UNIFORM: u32 = 0;
pub(crate) const NORMAL: u32 = 1;
pub(crate) const INTEGERS: u32 = 2;

const THREADS: usize = 256;
const BLOCKS: usize = 32;

#[kernel(file = "kernels/random.cu", name = "algorithms::fill", defines(THREADS = const { THREADS }))]
fn draw<T: DeviceCopy, const KIND: u32>(
    seed: u64,
    state: &mut [u64],
    digits: u32,
    low: T,
    high: T,
    out: &mut [T],
);

/// A generator of random numbers: Philox4x32-10, with the seed as its key. It is not for cryptography.
///
/// Each fill goes on where the one before it stopped, and so does each replay of a graph that holds one. The
/// numbers depend on the seed and on the earlier fills, and not on the device. A generator belongs to the
/// context of its first fill.
///
/// ```
/// # use cuda_rt::prelude::*;
/// use cuda_rt_algorithms::Random;
///
/// let stream = Context::auto()?.new_stream()?;
/// let mut dice = stream.alloc::<u8>(100)?;
/// Random::new(7).fill_integers(&stream, &mut dice, 1..=6)?;
/// assert!(stream.download(&dice)?.iter().all(|die| (1..=6).contains(die)));
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Debug)]
pub struct Random {
    seed: u64,
    /// The next counter, and a word for the kernel's own use.
    state: Option<DeviceBuffer<u64>>,
}

impl Random {
    /// A generator at the start of the numbers of `seed`.
    pub fn new(seed: u64) -> Self {
        Self { seed, state: None }
    }

    /// Fills `out` evenly from `0.0..1.0`, with as many random bits in each number as `T` has digits.
    pub fn fill_uniform<T: Float>(
        &mut self,
        stream: &Stream,
        out: &mut DeviceSlice<T>,
    ) -> Result<()> {
        self.fill::<T, UNIFORM>(stream, out, T::ZERO, T::ZERO)
    }

    /// Fills `out` from the normal distribution with a mean of 0 and a variance of 1.
    pub fn fill_normal<T: Float>(
        &mut self,
        stream: &Stream,
        out: &mut DeviceSlice<T>,
    ) -> Result<()> {
        self.fill::<T, NORMAL>(stream, out, T::ZERO, T::ZERO)
    }

    /// Fills `out` evenly from `range`, without bias.
    pub fn fill_integers<T: Integer>(
        &mut self,
        stream: &Stream,
        out: &mut DeviceSlice<T>,
        range: RangeInclusive<T>,
    ) -> Result<()> {
        if range.is_empty() {
            return Err(refusal("draw integers", format_args!("the range {range:?} is empty")));
        }
        self.fill::<T, INTEGERS>(stream, out, *range.start(), *range.end())
    }

    fn fill<T: Number, const KIND: u32>(
        &mut self,
        stream: &Stream,
        out: &mut DeviceSlice<T>,
        low: T,
        high: T,
    ) -> Result<()> {
        let state = match &mut self.state {
            Some(state) => state,
            // A graph must not clear it again at each replay.
            none if stream.is_capturing() => none.insert(stream.context().new_stream()?.zeros(2)?),
            none => none.insert(stream.zeros(2)?),
        };
        let blocks = out.len().div_ceil(4 * THREADS).min(resident(stream, BLOCKS)?);
        let config = LaunchConfig::new(blocks, THREADS);
        let digits = T::PRECISION.unwrap_or(0);
        // SAFETY: the state has its two words, and any grid stays inside `out`.
        unsafe { draw::<T, KIND>(stream, config, self.seed, state, digits, low, high, out) }
    }
}

pub(crate) fn handle<T: Number, const KIND: u32>() -> KernelHandle {
    draw_handle::<T, KIND>()
}
