//! A radix sort of numbers, a byte at a time from the lowest.

use std::mem::swap;

use cuda_rt::prelude::*;
use cuda_rt::sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
use cuda_rt::{KernelHandle, Result};

use crate::scratch;
use crate::tiling::{WARP, counting_blocks, fitting, resident};

const DIGITS: usize = 256;
const COUNTING_THREADS: usize = 1024;
/// From this many keys on, tiles are large, and counting is worth many copies of the counters.
const MANY: usize = 1 << 21;
/// A count of 32 bits shares them with two of state, and includes the last tile's padding.
const MAX_NARROW: usize = (1 << 30) - (1 << 16);
/// How many tiles a look-back reads at once.
const WINDOW: usize = 8;

/// How a pass shares out its work. Large tiles write longer runs and look back less, and small ones give a
/// short row enough blocks.
struct Tiling {
    threads: usize,
    items: usize,
    /// How many blocks a multiprocessor should hold, which bounds their registers.
    blocks: usize,
    staging_bytes: usize,
}

impl Tiling {
    const fn of<K, V>(has_values: bool, is_large: bool) -> Self {
        let value_bytes = if has_values { size_of::<V>() } else { 0 };
        let registers = size_of::<K>().div_ceil(4) + value_bytes.div_ceil(4);
        let (threads, items) = match is_large {
            true => (512, fitting(32, registers, 24)),
            false => (256, fitting(24, registers, 12)),
        };
        Self {
            threads,
            items,
            blocks: 2,
            staging_bytes: threads * items * (size_of::<K>() + value_bytes),
        }
    }

    /// With a counter of each digit for each warp, and at most four words of each for the block.
    const fn shared_bytes(&self) -> usize {
        self.staging_bytes + (self.threads / WARP + 4) * DIGITS * size_of::<u32>()
    }
}

#[kernel(
    file = "kernels/radix_count.cu",
    name = "algorithms::count_digits",
    defines(THREADS = const { COUNTING_THREADS })
)]
fn count_digits<K: DeviceCopy>(keys: &[K], descending: bool, copies: u32, totals: &mut [u64]);

#[kernel(
    file = "kernels/radix_pass.cu",
    name = "algorithms::move_by_digit<{K}, {V}, {HAS_VALUES}, {Count}>",
    defines(
        THREADS = const { Tiling::of::<K, V>(HAS_VALUES, LARGE).threads },
        ITEMS = const { Tiling::of::<K, V>(HAS_VALUES, LARGE).items },
        BLOCKS = const { Tiling::of::<K, V>(HAS_VALUES, LARGE).blocks },
        WINDOW = const { WINDOW },
    )
)]
fn move_by_digit<
    K: DeviceCopy,
    V: DeviceCopy,
    const HAS_VALUES: bool,
    Count: DeviceCopy,
    const LARGE: bool,
>(
    keys: &[K],
    values: &[V],
    keys_out: &mut [K],
    values_out: &mut [V],
    place: u32,
    descending: bool,
    totals: &[u64],
    board: &mut [Count],
);

/// The keys are numbers, and have a value each if `HAS_VALUES`.
pub(super) fn sort<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>(
    stream: &Stream,
    descending: bool,
    keys: &mut DeviceSlice<K>,
    values: &mut DeviceSlice<V>,
) -> Result<()> {
    let fits = Tiling::of::<K, V>(HAS_VALUES, true).shared_bytes() <= shared_limit(stream)?;
    let sort = match (keys.len() > MAX_NARROW, keys.len() >= MANY && fits) {
        (false, false) => sort_with::<K, V, HAS_VALUES, u32, false>,
        (false, true) => sort_with::<K, V, HAS_VALUES, u32, true>,
        (true, false) => sort_with::<K, V, HAS_VALUES, u64, false>,
        (true, true) => sort_with::<K, V, HAS_VALUES, u64, true>,
    };
    sort(stream, descending, keys, values)
}

fn sort_with<
    K: DeviceCopy,
    V: DeviceCopy,
    const HAS_VALUES: bool,
    Count: DeviceCopy,
    const LARGE: bool,
>(
    stream: &Stream,
    descending: bool,
    keys: &mut DeviceSlice<K>,
    values: &mut DeviceSlice<V>,
) -> Result<()> {
    let places = size_of::<K>();
    let tiling = Tiling::of::<K, V>(HAS_VALUES, LARGE);
    let tiles = keys.len().div_ceil(tiling.threads * tiling.items);
    // All memory is taken before the first key moves.
    let mut spare_keys = stream.alloc(keys.len())?;
    let mut spare_values = stream.alloc(values.len())?;
    let board_words = tiles * DIGITS * size_of::<Count>() / size_of::<u64>();
    let mut zeros = scratch::zeros(stream, places * DIGITS + board_words)?;
    let (mut totals, board) = zeros.split_at_mut(places * DIGITS);
    let mut board = board.into_cast::<Count>()?;
    count(stream, keys, descending, &mut totals)?;

    let mut from = (keys, values);
    let mut to = (&mut *spare_keys, &mut *spare_values);
    for place in 0..places as u32 {
        // SAFETY: the kernel follows the launch before it. The grid covers the keys, both sides are as long,
        // and the board is zeros or as the pass before left it.
        unsafe {
            let config = LaunchConfig::new(tiles, tiling.threads)
                .shared_bytes(tiling.staging_bytes)
                .overlap_previous();
            move_by_digit::<K, V, HAS_VALUES, Count, LARGE>(
                stream, config, &*from.0, &*from.1, &mut *to.0, &mut *to.1, place, descending,
                &totals, &mut board,
            )?;
        }
        swap(&mut from, &mut to);
    }
    if places % 2 == 1 {
        stream.copy(from.0, to.0)?;
        stream.copy(from.1, to.1)?;
    }
    Ok(())
}

/// Adds up how many keys have each digit in each place.
fn count<K: DeviceCopy>(
    stream: &Stream,
    keys: &DeviceSlice<K>,
    descending: bool,
    totals: &mut DeviceSlice<u64>,
) -> Result<()> {
    let bytes = totals.len() * size_of::<u32>();
    let most = if keys.len() >= MANY { WARP } else { 1 };
    let copies = 1 << fitting(shared_limit(stream)?, bytes, most).ilog2();
    let blocks = counting_blocks(keys.len(), 8 * COUNTING_THREADS, resident(stream, 1)?);
    // SAFETY: the kernel follows the launch before it, and has a total for each digit, and its copies.
    unsafe {
        let config = LaunchConfig::new(blocks, COUNTING_THREADS)
            .shared_bytes(copies * bytes)
            .overlap_previous();
        count_digits(stream, config, keys, descending, copies as u32, totals)
    }
}

fn shared_limit(stream: &Stream) -> Result<usize> {
    let device = stream.context().device();
    Ok(device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize)
}

pub(super) fn handles<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>() -> [KernelHandle; 5] {
    [
        count_digits_handle::<K>(),
        move_by_digit_handle::<K, V, HAS_VALUES, u32, false>(),
        move_by_digit_handle::<K, V, HAS_VALUES, u32, true>(),
        move_by_digit_handle::<K, V, HAS_VALUES, u64, false>(),
        move_by_digit_handle::<K, V, HAS_VALUES, u64, true>(),
    ]
}
