//! A radix sort of numbers, a byte at a time from the lowest.

use std::mem::swap;

use cuda_rt::prelude::*;
use cuda_rt::sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
use cuda_rt::{KernelHandle, Result};

use crate::scratch;
use crate::tiling::{WARP, counting_blocks, fitting, resident};

const DIGITS: usize = 256;
const COUNTING_THREADS: usize = 1024;
/// Leaves room for two blocks on a multiprocessor.
const COUNTING_BYTES: usize = 64 << 10;
/// From this many keys on, tiles are large, and counting is worth many copies of the counters.
const MANY: usize = 1 << 21;
/// A count of 32 bits shares them with two of state, and includes the last tile's padding.
const MAX_NARROW: usize = (1 << 30) - (1 << 16);

/// The sizes of tiles. Larger ones write longer runs and look back less, and small ones give a short row
/// enough blocks. Any GPU's shared memory holds a small one, and Hopper's two large ones or a huge one.
const SMALL: u8 = 0;
const LARGE: u8 = 1;
const HUGE: u8 = 2;

/// How a pass shares out its work.
struct Tiling {
    threads: usize,
    items: usize,
    /// How many blocks a multiprocessor should hold, which bounds their registers.
    blocks: usize,
    /// How many tiles a look-back reads at once. That shortens a single wave of blocks, and slows a long row.
    window: usize,
    staging_bytes: usize,
}

impl Tiling {
    const fn of<K, V>(has_values: bool, size: u8) -> Self {
        let bytes = size_of::<K>() + if has_values { size_of::<V>() } else { 0 };
        let key_registers = size_of::<K>().div_ceil(4);
        let blocks = if size == HUGE { 1 } else { 2 };
        let threads = if bytes > 64 { 512 } else { 1024 } / blocks;
        let (bytes_each, registers, window) =
            if size == SMALL { (64, 8, 16) } else { (184, 23, 1) };
        let items = fitting(bytes_each, bytes, fitting(registers, key_registers, registers));
        Self { threads, items, blocks, window, staging_bytes: threads * items * bytes }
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
        THREADS = const { Tiling::of::<K, V>(HAS_VALUES, SIZE).threads },
        ITEMS = const { Tiling::of::<K, V>(HAS_VALUES, SIZE).items },
        BLOCKS = const { Tiling::of::<K, V>(HAS_VALUES, SIZE).blocks },
        WINDOW = const { Tiling::of::<K, V>(HAS_VALUES, SIZE).window },
    )
)]
fn move_by_digit<
    K: DeviceCopy,
    V: DeviceCopy,
    const HAS_VALUES: bool,
    Count: DeviceCopy,
    const SIZE: u8,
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
    let limit = shared_limit(stream)?;
    let suits =
        |size| keys.len() >= MANY && Tiling::of::<K, V>(HAS_VALUES, size).shared_bytes() <= limit;
    // Two blocks that take turns serve keys alone better than one of twice the size.
    let size = if HAS_VALUES && suits(HUGE) {
        HUGE
    } else if suits(LARGE) {
        LARGE
    } else {
        SMALL
    };
    let (_, sort) =
        variants::<K, V, HAS_VALUES>()[usize::from(size)][usize::from(keys.len() > MAX_NARROW)];
    sort(stream, descending, keys, values)
}

fn sort_with<
    K: DeviceCopy,
    V: DeviceCopy,
    const HAS_VALUES: bool,
    Count: DeviceCopy,
    const SIZE: u8,
>(
    stream: &Stream,
    descending: bool,
    keys: &mut DeviceSlice<K>,
    values: &mut DeviceSlice<V>,
) -> Result<()> {
    let places = size_of::<K>();
    let tiling = Tiling::of::<K, V>(HAS_VALUES, SIZE);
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
            move_by_digit::<K, V, HAS_VALUES, Count, SIZE>(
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
    let most = if keys.len() >= MANY { WARP / 2 } else { 1 };
    let copies = 1 << fitting(shared_limit(stream)?.min(COUNTING_BYTES), bytes, most).ilog2();
    let blocks = counting_blocks(keys.len(), 8 * COUNTING_THREADS, resident(stream, 2)?);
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

type Sort<K, V> = fn(&Stream, bool, &mut DeviceSlice<K>, &mut DeviceSlice<V>) -> Result<()>;
type Variant<K, V> = (fn() -> KernelHandle, Sort<K, V>);

/// The pass for each size of tile, with narrow counts and with wide ones.
fn variants<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>() -> [[Variant<K, V>; 2]; 3] {
    macro_rules! variant {
        ($count:ty, $size:ident) => {
            (
                move_by_digit_handle::<K, V, HAS_VALUES, $count, $size>,
                sort_with::<K, V, HAS_VALUES, $count, $size>,
            )
        };
    }
    [
        [variant!(u32, SMALL), variant!(u64, SMALL)],
        [variant!(u32, LARGE), variant!(u64, LARGE)],
        [variant!(u32, HUGE), variant!(u64, HUGE)],
    ]
}

pub(super) fn handles<K: DeviceCopy, V: DeviceCopy, const HAS_VALUES: bool>()
-> impl Iterator<Item = KernelHandle> {
    let largest = if HAS_VALUES { HUGE } else { LARGE };
    let passes =
        variants::<K, V, HAS_VALUES>().into_iter().take(usize::from(largest) + 1).flatten();
    passes.map(|(handle, _)| handle()).chain([count_digits_handle::<K>()])
}
