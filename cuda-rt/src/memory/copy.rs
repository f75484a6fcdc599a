//! Copies within memory that the device can reach.

use cuda_rt_sys::driver::*;

use super::{DeviceSlice, Span};
use crate::error::{Error, Result};
use crate::order::{Access, Resource, Use};
use crate::{DeviceCopy, Stream};

impl Stream {
    /// Copies `source` to `target`, which must be as long, without blocking the host.
    ///
    /// Each may be device, pinned or managed memory, of any context on this machine.
    pub fn copy<T: DeviceCopy>(
        &self,
        source: &DeviceSlice<T>,
        target: &mut DeviceSlice<T>,
    ) -> Result<()> {
        same_length("copy", source.len(), target.len())?;
        let Some(copy) = LinearCopy::new(source.span(), target.span(), source.size_in_bytes())
        else {
            return Ok(());
        };
        // SAFETY: both ranges are in bounds, and the borrows keep them from overlapping.
        self.enqueue("copy between buffers", &copy.uses(), |driver, stream| unsafe {
            copy.issue(self, driver, stream)
        })
    }
}

/// A copy of consecutive bytes, at least one.
pub(super) struct LinearCopy<'a> {
    source: &'a Resource,
    target: &'a Resource,
    pub(super) from: CUdeviceptr,
    pub(super) to: CUdeviceptr,
    pub(super) bytes: usize,
}

impl<'a> LinearCopy<'a> {
    #[inline]
    pub(super) fn new(source: &'a Span, target: &'a Span, bytes: usize) -> Option<Self> {
        let (from, to) = (source.address, target.address);
        let (source, target) = (source.resource.as_deref()?, target.resource.as_deref()?);
        (bytes != 0).then_some(Self { source, target, from, to, bytes })
    }

    #[inline]
    pub(super) fn uses(&self) -> [Use<'a>; 2] {
        [self.source.copied(Access::Read), self.target.copied(Access::Write)]
    }

    /// The contexts of the source and the target, if the driver has to be told them: it cannot
    /// find a route for pool memory by itself.
    #[inline]
    pub(super) fn peers(&self, stream: &Stream) -> Option<[CUcontext; 2]> {
        let (own, sides) = (stream.context(), [self.source, self.target]);
        let contexts = sides.map(|side| side.context().unwrap_or(own));
        let crosses = contexts.iter().any(|context| *context != own)
            && !sides.iter().any(|side| side.is_host_visible());
        // A graph cannot hold such a copy, and has peer access.
        (crosses && stream.recording().is_none()).then(|| contexts.map(|each| each.handle().raw))
    }

    /// # Safety
    /// The ranges must be in bounds and apart, and `raw` must be `stream`, ordered after their uses.
    #[inline]
    pub(super) unsafe fn issue(
        &self,
        stream: &Stream,
        driver: &Driver,
        raw: CUstream,
    ) -> Result<(), DriverError> {
        let Self { from, to, bytes, .. } = *self;
        // SAFETY: the caller's duty.
        unsafe {
            match self.peers(stream) {
                Some([source, target]) => {
                    driver.cuMemcpyPeerAsync(to, target, from, source, bytes, raw)
                }
                None => driver.cuMemcpyAsync(to, from, bytes, raw),
            }
        }
    }
}

pub(super) fn same_length(verb: &str, source: usize, target: usize) -> Result<()> {
    if source == target {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "could not {verb} {source} elements into {target}: slice the longer side to match"
    )))
}
