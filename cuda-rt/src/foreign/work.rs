//! Work that another library issues on one of this crate's streams.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use cuda_rt_sys::driver::CUstream;

use crate::error::Result;
use crate::memory::Span;
use crate::order::Access;
use crate::{DeviceSlice, Stream};

/// The buffers that another library is about to use. See [`Stream::foreign_work`].
#[must_use = "nothing is ordered until `run`"]
pub struct ForeignWork<'a> {
    stream: &'a Stream,
    /// Their lengths are in bytes.
    buffers: Vec<(Span, Access)>,
}

impl Stream {
    /// Lets another library, such as cuBLAS, work on this stream, ordered like a launch.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// # let stream = Context::auto()?.new_stream()?;
    /// # let driver = stream.context().device().driver();
    /// let (source, mut target) = (stream.upload(&[1_u32, 2])?, stream.zeros::<u32>(2)?);
    /// let status = stream.foreign_work().reads(&source).writes(&mut target).run(|raw| unsafe {
    ///     driver.cuMemcpyAsync(target.ptr().address(), source.ptr().address(), 8, raw)
    /// })?;
    /// assert!(status.is_ok());
    /// assert_eq!(stream.download(&target)?, [1, 2]);
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    pub fn foreign_work(&self) -> ForeignWork<'_> {
        ForeignWork { stream: self, buffers: Vec::new() }
    }
}

impl ForeignWork<'_> {
    /// Names a buffer that the work reads.
    pub fn reads<T>(self, buffer: &DeviceSlice<T>) -> Self {
        self.with(buffer, Access::Read)
    }

    /// Names a buffer that the work writes, and may read.
    pub fn writes<T>(self, buffer: &mut DeviceSlice<T>) -> Self {
        self.with(buffer, Access::Write)
    }

    fn with<T>(mut self, buffer: &DeviceSlice<T>, access: Access) -> Self {
        self.buffers.push((buffer.bytes(), access));
        self
    }

    /// Makes the stream wait for conflicting work, and calls `issue` with the raw stream, its
    /// context being current. Later uses of the buffers, and their release, follow what it issues.
    pub fn run<R>(self, issue: impl FnOnce(CUstream) -> R) -> Result<R> {
        const DOING: &str = "run another library's work";
        let stream = self.stream;
        let uses: Vec<_> =
            self.buffers.iter().filter_map(|(it, access)| it.used(*access)).collect();
        // The other library may block, so it runs between two stamps and under no lock.
        stream.stamp(DOING, &uses)?;
        let issue = AssertUnwindSafe(|| stream.context().while_current(|| issue(stream.raw())));
        let outcome = catch_unwind(issue);
        let stamped = stream.enqueue(DOING, &uses, |_, _| Ok(()));
        let result = outcome.unwrap_or_else(|panic| resume_unwind(panic));
        stamped.and(result)
    }
}

impl fmt::Debug for ForeignWork<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForeignWork").field("stream", self.stream).finish_non_exhaustive()
    }
}
