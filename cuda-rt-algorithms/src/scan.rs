//! Scans, which give each element the combination of those up to it.

use cuda_rt::prelude::*;
use cuda_rt::{CheckedKernel, KernelHandle, Result};

use crate::expression::Expression;
use crate::operator::{Kind, MAX, MIN, SUM, USERS};
use crate::refusal::{expect_element, expect_len};
use crate::tiling::{fitting, per_pack};
use crate::{Operator, scratch};

/// How many threads a multiprocessor should hold, which bounds their registers.
const RESIDENT_THREADS: usize = 512;
/// Each tile publishes in a cache line of its own, so that polling does not delay its neighbours.
const SPACING: usize = 16;

/// Large tiles make few waits, during which a block moves no data. A thread holds less if it also has
/// segments' flags, or a user's operator, each copy of which takes long to compile with its guards.
const fn packs<T>(op: u32, segmented: bool) -> usize {
    let (registers, most) = match (segmented || op == USERS, per_pack::<T>()) {
        (true, _) => (16, 4),
        (false, 1) => (32, 8),
        (false, _) => (80, 20),
    };
    fitting(registers, per_pack::<T>() * size_of::<T>().div_ceil(4), most)
}

const fn threads(op: u32, segmented: bool) -> usize {
    if segmented || op == USERS { 256 } else { 128 }
}

#[kernel(
    file = "kernels/scan.cu",
    name = "algorithms::scan",
    defines(
        THREADS = const { threads(OP, SEGMENTED) },
        PACKS = const { packs::<T>(OP, SEGMENTED) },
        BLOCKS = const { RESIDENT_THREADS / threads(OP, SEGMENTED) },
        SPACING = const { SPACING },
    )
)]
fn scan_tiles<T: DeviceCopy, const OP: u32, const SEGMENTED: bool>(
    x: &[T],
    heads: Option<&[u32]>,
    identity: T,
    exclusive: bool,
    out: &mut [T],
    zeros: &mut [u64],
);

type Params<T> =
    (&'static [T], Option<&'static [u32]>, T, bool, &'static mut [T], &'static mut [u64]);

fn checked<T: DeviceCopy, const SEGMENTED: bool>(
    expression: &Expression,
) -> Result<CheckedKernel<Params<T>>> {
    expression.kernel(scan_tiles_handle::<T, USERS, SEGMENTED>(), SEGMENTED)
}

/// A buffer whose element `i` combines `x[..=i]`, in order.
///
/// Which values meet depends on the length alone, so floats give the same bits on every run.
pub fn inclusive_scan<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    operator: &Operator<T>,
) -> Result<DeviceBuffer<T>> {
    let mut out = stream.alloc(x.len())?;
    inclusive_scan_into(stream, x, operator, &mut out)?;
    Ok(out)
}

/// Like [`inclusive_scan`], but element `i` combines `x[..i]`, so the first is the identity.
pub fn exclusive_scan<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    operator: &Operator<T>,
) -> Result<DeviceBuffer<T>> {
    let mut out = stream.alloc(x.len())?;
    exclusive_scan_into(stream, x, operator, &mut out)?;
    Ok(out)
}

/// Like [`inclusive_scan`], into a buffer of yours that is as long as `x`.
pub fn inclusive_scan_into<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    operator: &Operator<T>,
    out: &mut DeviceSlice<T>,
) -> Result<()> {
    scan::<T, false>(stream, x, None, operator, false, out)
}

/// Like [`exclusive_scan`], into a buffer of yours that is as long as `x`.
pub fn exclusive_scan_into<T: DeviceCopy>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    operator: &Operator<T>,
    out: &mut DeviceSlice<T>,
) -> Result<()> {
    scan::<T, false>(stream, x, None, operator, true, out)
}

/// If `SEGMENTED`, `heads` has a bit for each element, and the scan starts anew at those that are set.
pub(crate) fn scan<T: DeviceCopy, const SEGMENTED: bool>(
    stream: &Stream,
    x: &DeviceSlice<T>,
    heads: Option<&DeviceSlice<u32>>,
    operator: &Operator<T>,
    exclusive: bool,
    out: &mut DeviceSlice<T>,
) -> Result<()> {
    expect_element::<T>("scan")?;
    expect_len("scan", "out", out.len(), x.len())?;
    assert!(!SEGMENTED || heads.is_some_and(|heads| heads.len() >= x.len().div_ceil(32)));
    let op = if matches!(operator.kind, Kind::Users(_)) { USERS } else { SUM };
    let threads = threads(op, SEGMENTED);
    let tiles = x.len().div_ceil(threads * packs::<T>(op, SEGMENTED) * per_pack::<T>());
    // With its padding, a segment's flag at most doubles a value.
    let value_bytes = operator.value_bytes.next_multiple_of(4) * if SEGMENTED { 2 } else { 1 };
    let zeros = &mut scratch::zeros(stream, scratch::tree_words(tiles, value_bytes, SPACING))?;
    let config = LaunchConfig::new(tiles, threads);
    let identity = operator.identity;
    macro_rules! launch {
        ($op:ident) => {
            // SAFETY: the grid covers `x`, `out` and `heads` are as long, and the zeros are the tree's.
            unsafe {
                scan_tiles::<T, $op, SEGMENTED>(stream, config, x, heads, identity, exclusive, out, zeros)
            }
        };
    }
    match &operator.kind {
        Kind::Sum => launch!(SUM),
        Kind::Min => launch!(MIN),
        Kind::Max => launch!(MAX),
        Kind::Users(text) => checked::<T, SEGMENTED>(text)?.launch(
            stream,
            config,
            (x, heads, identity, exclusive, out, zeros),
        ),
    }
}

pub(crate) fn handle<T: DeviceCopy, const SEGMENTED: bool>(
    operator: &Operator<T>,
) -> Result<KernelHandle> {
    Ok(match &operator.kind {
        Kind::Sum => scan_tiles_handle::<T, SUM, SEGMENTED>(),
        Kind::Min => scan_tiles_handle::<T, MIN, SEGMENTED>(),
        Kind::Max => scan_tiles_handle::<T, MAX, SEGMENTED>(),
        Kind::Users(text) => KernelHandle::clone(&*checked::<T, SEGMENTED>(text)?),
    })
}
