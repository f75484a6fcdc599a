//! Making streams: priorities, and CUDA's default stream.

use cuda_rt_sys::driver::*;

use super::Stream;
use crate::Context;
use crate::error::Result;
use crate::ownership::Ownership;
use crate::raw::{Owned, out};

/// How to make a stream. The default is that of [`Context::new_stream`].
///
/// ```
/// # use cuda_rt::stream::StreamOptions;
/// # use cuda_rt::Context;
/// # let context = Context::auto()?;
/// let urgent = context.new_stream_with(StreamOptions::new().priority(context.max_stream_priority()?))?;
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct StreamOptions {
    /// See [`StreamOptions::priority()`].
    pub priority: u32,
    /// See [`StreamOptions::blocking()`].
    pub blocking: bool,
}

impl StreamOptions {
    /// The lowest priority, and no synchronization with the default stream.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pending blocks of a stream with a higher priority start first. It runs from 0 up to
    /// [`Context::max_stream_priority`], and more counts as that. (CUDA's own numbers run downwards.)
    pub fn priority(self, priority: u32) -> Self {
        Self { priority, ..self }
    }

    /// Whether work on the stream and on [`Context::default_stream`] take turns.
    pub fn blocking(self, blocking: bool) -> Self {
        Self { blocking, ..self }
    }
}

impl Context {
    /// A new stream with a priority, or one that synchronizes with the default stream.
    #[doc(alias = "cuStreamCreateWithPriority")]
    pub fn new_stream_with(&self, options: StreamOptions) -> Result<Stream> {
        self.collect();
        let (least, greatest) = self.priority_range()?;
        let priority = least.saturating_sub_unsigned(options.priority).max(greatest);
        let flags = if options.blocking { CU_STREAM_DEFAULT } else { CU_STREAM_NON_BLOCKING };
        // SAFETY: a stream may be destroyed while it has work, which then runs to its end.
        let raw = self.call("create a stream", |_| unsafe {
            let create = |d: &Driver, raw| d.cuStreamCreateWithPriority(raw, flags, priority);
            Owned::create(self.raw_context(), create, Driver::cuStreamDestroy_v2)
        })?;
        Stream::from_raw(self, raw, None)
    }

    /// CUDA's legacy default stream, on which libraries work unless they are given another.
    ///
    /// Each call gives a handle of its own, whose waits report the bad indices of its own launches.
    pub fn default_stream(&self) -> Result<Stream> {
        // SAFETY: the stream exists for as long as its context.
        unsafe { self.adopt_stream(CU_STREAM_LEGACY, Ownership::Borrowed) }
    }

    /// The highest priority that a stream can have. It is 0 if the device has no priorities.
    #[doc(alias = "cuCtxGetStreamPriorityRange")]
    pub fn max_stream_priority(&self) -> Result<u32> {
        self.priority_range().map(|(least, greatest)| least.abs_diff(greatest))
    }

    fn priority_range(&self) -> Result<(i32, i32)> {
        let mut least = 0;
        let mut greatest = 0;
        // SAFETY: both pointers are valid for the write.
        self.call("read the range of stream priorities", |d| unsafe {
            d.cuCtxGetStreamPriorityRange(&mut least, &mut greatest)
        })?;
        Ok((least, greatest))
    }
}

impl Stream {
    /// The stream's priority and flags, as the driver has them.
    #[doc(alias("cuStreamGetFlags", "cuStreamGetPriority"))]
    pub fn options(&self) -> Result<StreamOptions> {
        const DOING: &str = "read the stream's options";
        self.refuse_while_recording(DOING)?;
        let (least, _) = self.context().priority_range()?;
        // SAFETY: the stream is alive, and the pointers are valid for the write.
        self.context().call(DOING, |d| unsafe {
            let priority = out(|priority| d.cuStreamGetPriority(self.raw(), priority))?;
            let flags = out(|flags| d.cuStreamGetFlags(self.raw(), flags))?;
            let blocking = flags & CU_STREAM_NON_BLOCKING == 0;
            Ok(StreamOptions { priority: least.abs_diff(priority), blocking })
        })
    }

    /// The driver's number for the stream, which no other stream of this process ever has.
    #[doc(alias = "cuStreamGetId")]
    pub fn id(&self) -> Result<u64> {
        const DOING: &str = "read the stream's id";
        self.refuse_while_recording(DOING)?;
        // SAFETY: the stream is alive, and the pointer is valid for the write.
        self.context().call(DOING, |d| out(|id| unsafe { d.cuStreamGetId(self.raw(), id) }))
    }
}
