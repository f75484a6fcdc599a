//! Many copies in one call.

use std::fmt;

use cuda_rt_sys::driver::*;

use super::{LinearCopy, same_length};
use crate::error::Result;
use crate::{DeviceCopy, DeviceSlice, Stream};

/// The drivers that brought `cuMemcpyBatchAsync`, and its second form.
const FIRST_FORM: u32 = 12080;
const SECOND_FORM: u32 = 13000;

/// One copy of [`Stream::copy_batch`].
#[must_use = "nothing is copied until `Stream::copy_batch`"]
pub struct BatchedCopy<'a> {
    /// `None` if there is nothing to copy.
    copy: Option<LinearCopy<'a>>,
    lengths: [usize; 2],
    flags: u32,
}

impl<'a> BatchedCopy<'a> {
    /// A copy of `source` to `target`, which must be as long.
    pub fn new<T: DeviceCopy>(source: &'a DeviceSlice<T>, target: &'a mut DeviceSlice<T>) -> Self {
        let target = &*target;
        let copy = LinearCopy::new(source.span(), target.span(), source.size_in_bytes());
        Self { copy, lengths: [source.len(), target.len()], flags: CU_MEMCPY_FLAG_DEFAULT }
    }

    /// Asks the driver to make the copy in a way that leaves the multiprocessors to kernels.
    pub fn overlap_with_compute(mut self) -> Self {
        self.flags |= CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE;
        self
    }
}

impl fmt::Debug for BatchedCopy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchedCopy").field("len", &self.lengths[0]).finish_non_exhaustive()
    }
}

impl Stream {
    /// Makes all `copies` as one operation, in any order. If one is refused, none is made.
    ///
    /// From CUDA 12.8 on this is one call of the driver, except in a capture or between contexts.
    ///
    /// ```
    /// # use cuda_rt::memory::BatchedCopy;
    /// # use cuda_rt::prelude::*;
    /// # let stream = Context::auto()?.new_stream()?;
    /// let (ids, weights) = (stream.upload(&[1_u32, 2])?, stream.upload(&[0.5_f32])?);
    /// let (mut old_ids, mut old_weights) = (stream.alloc(2)?, stream.alloc(1)?);
    /// stream.copy_batch([
    ///     BatchedCopy::new(&ids, &mut old_ids),
    ///     BatchedCopy::new(&weights, &mut old_weights),
    /// ])?;
    /// assert_eq!(stream.download(&old_weights)?, [0.5]);
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    #[doc(alias = "cuMemcpyBatchAsync")]
    pub fn copy_batch<'a>(&self, copies: impl IntoIterator<Item = BatchedCopy<'a>>) -> Result<()> {
        const DOING: &str = "copy a batch";
        let mut batch = Vec::new();
        let mut all_flags = Vec::new();
        for (index, BatchedCopy { copy, lengths, flags }) in copies.into_iter().enumerate() {
            same_length("copy", lengths[0], lengths[1])
                .map_err(|error| error.note(format_args!("This is copy {index} of the batch.")))?;
            all_flags.extend(copy.is_some().then_some(flags));
            if copy.is_none() {
                self.skip()?;
            }
            batch.extend(copy);
        }
        if batch.is_empty() {
            return self.skip();
        }
        let version = self.context().platform().version;
        let at_once = version >= FIRST_FORM
            && self.recording().is_none()
            && ![CUstream::default(), CU_STREAM_LEGACY].contains(&self.raw())
            && batch.iter().all(|copy| copy.peers(self).is_none());
        if !at_once {
            return self.copy_each(DOING, &batch);
        }
        let uses: Vec<_> = batch.iter().flat_map(LinearCopy::uses).collect();
        // SAFETY: all ranges are in bounds, and the borrows keep each target apart from the rest.
        self.enqueue(DOING, &uses, |driver, stream| unsafe {
            issue_at_once(driver, version, &batch, &all_flags, stream)
        })
    }
}

/// # Safety
/// The ranges must be in bounds, each target apart from the rest, and `stream` ordered after their
/// uses.
unsafe fn issue_at_once(
    driver: &Driver,
    version: u32,
    batch: &[LinearCopy<'_>],
    flags: &[u32],
    stream: CUstream,
) -> Result<(), DriverError> {
    let mut to: Vec<_> = batch.iter().map(|copy| copy.to).collect();
    let mut from: Vec<_> = batch.iter().map(|copy| copy.from).collect();
    let mut sizes: Vec<_> = batch.iter().map(|copy| copy.bytes).collect();
    // Each set of attributes holds from its index up to the next one's.
    let mut starts: Vec<_> =
        (0..batch.len()).filter(|&at| at == 0 || flags[at - 1] != flags[at]).collect();
    let attributes_at = |&start: &usize| CUmemcpyAttributes {
        srcAccessOrder: CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
        flags: flags[start],
        ..Default::default()
    };
    let mut attributes: Vec<_> = starts.iter().map(attributes_at).collect();

    let count = batch.len();
    let sets = starts.len();
    let to = to.as_mut_ptr();
    let from = from.as_mut_ptr();
    let sizes = sizes.as_mut_ptr();
    let attributes = attributes.as_mut_ptr();
    let starts = starts.as_mut_ptr();
    // SAFETY: the lists are that long. The rest is the caller's duty.
    unsafe {
        if version >= SECOND_FORM {
            driver.cuMemcpyBatchAsync_v2(to, from, sizes, count, attributes, starts, sets, stream)
        } else {
            let failed = &mut 0;
            driver.cuMemcpyBatchAsync(
                to, from, sizes, count, attributes, starts, sets, failed, stream,
            )
        }
    }
}
