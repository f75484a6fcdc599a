//! Copies within memory that the device can reach.

use super::DeviceSlice;
use crate::error::{Error, Result};
use crate::order::Access;
use crate::{DeviceCopy, Stream};

impl Stream {
    /// Copies `source` to `target`, which must be as long, without blocking the host.
    pub fn copy<T: DeviceCopy>(
        &self,
        source: &DeviceSlice<T>,
        target: &mut DeviceSlice<T>,
    ) -> Result<()> {
        same_length("copy", source.len(), target.len())?;
        let (Some(read), Some(write)) = (source.used(Access::Read), target.used(Access::Write))
        else {
            return Ok(());
        };
        let (from, to) = (source.span().address, target.span().address);
        // SAFETY: both ranges are in bounds, and the borrows keep them from overlapping.
        self.enqueue("copy between buffers", &[read, write], |driver, stream| unsafe {
            driver.cuMemcpyAsync(to, from, source.size_in_bytes(), stream)
        })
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
