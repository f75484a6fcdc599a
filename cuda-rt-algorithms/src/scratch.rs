//! The zeroed memory through which the blocks of one launch tell each other their results.
//!
//! Clearing it for each call would cost a second operation, which is half the time of a small call. So a
//! stream clears a stock of it now and then, and each call takes a piece that it alone ever uses.

use std::sync::{Mutex, PoisonError};

use cuda_rt::{DeviceBuffer, Result, Stream};

use crate::tiling::WARP;

/// A stream's stock doubles up to this many words.
const MAX_STOCK: usize = (2 << 20) / size_of::<u64>();
/// Pieces start on cache lines.
const LINE_WORDS: usize = 128 / size_of::<u64>();

#[derive(Default)]
struct Stock {
    rest: Option<DeviceBuffer<u64>>,
    /// How large it was when it was cleared.
    words: usize,
}

/// At least `words` zeros.
pub(crate) fn zeros(stream: &Stream, words: usize) -> Result<DeviceBuffer<u64>> {
    if words == 0 {
        return stream.alloc(0);
    }
    // Each replay of a graph needs its zeros anew.
    if stream.is_capturing() || words > MAX_STOCK / 2 {
        return stream.zeros(words);
    }
    let words = words.next_multiple_of(LINE_WORDS);
    let stock = stream.local::<Mutex<Stock>>();
    let mut stock = stock.lock().unwrap_or_else(PoisonError::into_inner);
    let mut rest = match stock.rest.take().filter(|rest| rest.len() >= words) {
        Some(rest) => rest,
        None => {
            let size = (2 * stock.words).clamp(words.next_power_of_two(), MAX_STOCK);
            let fresh = stream.zeros(size)?;
            stock.words = size;
            fresh
        }
    };
    let piece = rest.split_off(rest.len() - words);
    stock.rest = Some(rest);
    Ok(piece)
}

/// The words of a `tile_tree` whose values have `bytes`, and whose nodes at least `spacing` words.
pub(crate) fn tree_words(tiles: usize, bytes: usize, spacing: usize) -> usize {
    let nodes = if tiles > 1 { tiles + tiles / (WARP - 1) } else { 0 };
    nodes * bytes.div_ceil(size_of::<u32>()).max(spacing)
}
