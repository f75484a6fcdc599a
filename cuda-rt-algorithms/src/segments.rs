//! Reductions and scans of each segment of a buffer.
//!
//! All are one scan that restarts at the segments' heads, so the work is even whatever their lengths.

use cuda_rt::prelude::*;
use cuda_rt::{KernelHandle, Result};

use crate::refusal::{expect_element, expect_len, refusal};
use crate::scan::{self, scan};
use crate::{Operator, scratch};

#[kernel(checked)]
fn mark_heads(offsets: &[usize], len: usize, heads: &mut [u32]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i >= offsets.size()) return;
    size_t offset = offsets[i];
    bool offsets_start_at_zero = i > 0 || offset == 0;
    bool offsets_ascend = i == 0 || offsets[i - 1] <= offset;
    bool offsets_end_at_the_length = i + 1 < offsets.size() || offset == len;
    assert(offsets_start_at_zero);
    assert(offsets_ascend);
    assert(offsets_end_at_the_length);
    if (offset < len) atomicOr(&heads[offset / 32], 1u << offset % 32);
    "#
}

#[kernel(checked)]
fn take_ends<T: DeviceCopy>(scanned: &[T], offsets: &[usize], identity: T, out: &mut [T]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i >= out.size()) return;
    size_t end = offsets[i + 1];
    // An element may be an array, which cannot be assigned.
    struct whole { T value; };
    bool is_empty = end <= offsets[i] || end > scanned.size();
    (whole&)out[i] = is_empty ? (const whole&)identity : (const whole&)scanned[end - 1];
    "#
}

/// A cut of a buffer into consecutive segments, which may be empty.
///
/// ```
/// # use cuda_rt::prelude::*;
/// use cuda_rt_algorithms::{Operator, Segments};
///
/// let stream = Context::auto()?.new_stream()?;
/// let (x, offsets) = (stream.upload(&[1, 2, 3, 4, 5])?, stream.upload(&[0, 2, 2, 5])?);
/// let mut sums = stream.alloc(3)?;
/// Segments::new(&offsets).reduce_into(&stream, &x, &Operator::sum(), &mut sums)?;
/// assert_eq!(stream.download(&sums)?, [3, 0, 12]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Segments<'a> {
    offsets: &'a DeviceSlice<usize>,
}

impl<'a> Segments<'a> {
    /// Segment `i` is `offsets[i]..offsets[i + 1]`.
    ///
    /// The offsets must ascend from zero to the length of the data. The device checks that, and others give
    /// an error of the kind `BadIndex` at the next wait.
    pub fn new(offsets: &'a DeviceSlice<usize>) -> Self {
        Self { offsets }
    }

    /// Writes each segment's combination to its element of `out`. It takes a temporary as large as `x`.
    pub fn reduce_into<T: DeviceCopy>(
        self,
        stream: &Stream,
        x: &DeviceSlice<T>,
        operator: &Operator<T>,
        out: &mut DeviceSlice<T>,
    ) -> Result<()> {
        expect_len("reduce segments", "offsets", self.offsets.len(), out.len() + 1)?;
        let mut scanned = stream.alloc(x.len())?;
        self.scan(stream, x, operator, false, &mut scanned)?;
        let config = LaunchConfig::linear(out.len());
        take_ends(stream, config, &scanned, self.offsets, operator.identity, out)
    }

    /// Like [`inclusive_scan_into`](crate::inclusive_scan_into), within each segment.
    pub fn inclusive_scan_into<T: DeviceCopy>(
        self,
        stream: &Stream,
        x: &DeviceSlice<T>,
        operator: &Operator<T>,
        out: &mut DeviceSlice<T>,
    ) -> Result<()> {
        self.scan(stream, x, operator, false, out)
    }

    /// Like [`exclusive_scan_into`](crate::exclusive_scan_into), within each segment.
    pub fn exclusive_scan_into<T: DeviceCopy>(
        self,
        stream: &Stream,
        x: &DeviceSlice<T>,
        operator: &Operator<T>,
        out: &mut DeviceSlice<T>,
    ) -> Result<()> {
        self.scan(stream, x, operator, true, out)
    }

    fn scan<T: DeviceCopy>(
        self,
        stream: &Stream,
        x: &DeviceSlice<T>,
        operator: &Operator<T>,
        exclusive: bool,
        out: &mut DeviceSlice<T>,
    ) -> Result<()> {
        const DOING: &str = "combine segments";
        expect_element::<T>(DOING)?;
        expect_len(DOING, "out", out.len(), x.len())?;
        if self.offsets.is_empty() {
            return Err(refusal(
                DOING,
                "there are no offsets; give one more than there are segments",
            ));
        }
        let mut heads = scratch::zeros(stream, x.len().div_ceil(64))?;
        let mut heads = heads.cast_mut::<u32>()?;
        mark_heads(
            stream,
            LaunchConfig::linear(self.offsets.len()),
            self.offsets,
            x.len(),
            &mut heads,
        )?;
        scan::<T, true>(stream, x, Some(&heads), operator, exclusive, out)
    }
}

pub(crate) fn handles<T: DeviceCopy>(operator: &Operator<T>) -> Result<Vec<KernelHandle>> {
    Ok(vec![mark_heads_handle(), scan::handle::<T, true>(operator)?, take_ends_handle::<T>()])
}
