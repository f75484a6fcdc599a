//! Copies within memory that the device can reach.

pub(super) mod batch;
mod fill;

use cuda_rt_sys::driver::*;

use crate::error::{Error, Result};
use crate::memory::{DeviceSlice, Span};
use crate::order::{Access, Resource, Use};
use crate::{DeviceCopy, Stream};

/// How much of a copy within pinned memory passes through the device at a time.
const MAX_DETOUR: usize = 4 << 20;

impl Stream {
    /// Copies `source` to `target`, which must be as long, without blocking the host.
    ///
    /// Each may be device, pinned or managed memory, of any context on this machine.
    #[doc(alias(
        "cuMemcpyAsync",
        "cuMemcpyDtoD",
        "cuMemcpyDtoDAsync",
        "cuMemcpyPeerAsync",
        "cudaMemcpy"
    ))]
    pub fn copy<T: DeviceCopy>(
        &self,
        source: &DeviceSlice<T>,
        target: &mut DeviceSlice<T>,
    ) -> Result<()> {
        same_length("copy", source.len(), target.len())?;
        let Some(copy) = LinearCopy::new(source.span(), target.span(), source.size_in_bytes())
        else {
            return self.skip();
        };
        const DOING: &str = "copy between buffers";
        if copy.needs_detour() {
            return self.copy_each(DOING, &[copy]);
        }
        // SAFETY: both ranges are in bounds, and the borrows keep them from overlapping.
        self.enqueue(DOING, &copy.uses(), |driver, stream| unsafe {
            copy.issue(self, driver, stream)
        })
    }

    /// Makes copies whose targets are borrowed exclusively, as one operation.
    pub(super) fn copy_each(&self, doing: &str, copies: &[LinearCopy<'_>]) -> Result<()> {
        let longest = copies.iter().filter(|copy| copy.needs_detour()).map(|copy| copy.bytes).max();
        let detour = self.alloc::<u8>(longest.unwrap_or(0).min(MAX_DETOUR))?;
        let uses = copies.iter().flat_map(LinearCopy::uses).chain(detour.used(Access::Write));
        // SAFETY: all ranges are in bounds and apart.
        self.enqueue(doing, &uses.collect::<Vec<_>>(), |driver, stream| unsafe {
            for copy in copies {
                if !copy.needs_detour() {
                    copy.issue(self, driver, stream)?;
                    continue;
                }
                for done in (0..copy.bytes).step_by(MAX_DETOUR) {
                    let via = detour.span().address;
                    let bytes = MAX_DETOUR.min(copy.bytes - done);
                    driver.cuMemcpyAsync(via, copy.from + done as u64, bytes, stream)?;
                    driver.cuMemcpyAsync(copy.to + done as u64, via, bytes, stream)?;
                }
            }
            Ok(())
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
        let from = source.address;
        let to = target.address;
        let source = source.resource.as_deref()?;
        let target = target.resource.as_deref()?;
        (bytes != 0).then_some(Self { source, target, from, to, bytes })
    }

    #[inline]
    pub(super) fn uses(&self) -> [Use<'a>; 2] {
        let write = self.target.copied(Access::Write).of_part(self.to, self.bytes);
        [self.source.copied(Access::Read), write]
    }

    /// See [`DeviceSlice::is_pinned`].
    #[inline]
    fn needs_detour(&self) -> bool {
        self.source.is_pinned() && self.target.is_pinned()
    }

    /// The contexts of the source and the target, if the driver has to be told them: it cannot
    /// find a route for pool memory by itself.
    #[inline]
    pub(super) fn peers(&self, stream: &Stream) -> Option<[CUcontext; 2]> {
        let own = &**stream.context().raw_context();
        let sides = [self.source, self.target];
        let contexts = sides.map(|side| side.keeper().map_or(own, |keeper| keeper.raw_context()));
        let crosses = contexts.iter().any(|context| context.id != own.id)
            && !sides.iter().any(|side| side.is_host_visible());
        // A graph cannot hold such a copy, and has peer access.
        (crosses && stream.recording().is_none()).then(|| contexts.map(|each| each.raw))
    }

    /// # Safety
    /// The ranges must be in bounds and apart, and `raw` must be `stream`, ordered after their uses.
    #[inline]
    unsafe fn issue(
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

pub(crate) fn same_length(verb: &str, source: usize, target: usize) -> Result<()> {
    if source == target {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "could not {verb} {source} elements into {target}: slice the longer side to match"
    )))
}
