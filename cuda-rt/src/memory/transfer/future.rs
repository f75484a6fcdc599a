//! Downloads that a task can await.

use crate::error::Result;
use crate::stream::on_own_thread;
use crate::{DeviceCopy, DeviceSlice, Stream};

/// Up to this size, copying a finished download costs less than starting a thread for it.
const INLINE_BYTES: usize = 256 << 10;

impl Stream {
    /// A future for the elements that `source` has after the work issued so far.
    ///
    /// It borrows nothing: it takes a copy on the device, and fetches that when it is awaited. Where
    /// there is no room for one, copy to a pinned buffer and await [`Stream::finished`].
    pub fn download_async<T: DeviceCopy>(
        &self,
        source: &DeviceSlice<T>,
    ) -> impl Future<Output = Result<Vec<T>>> + Send + 'static + use<T> {
        let started = self.refuse_while_recording("download a buffer").and_then(|()| {
            let reading =
                source.resource().map(|resource| resource.begin_read(self.context().directory()));
            let mut snapshot = self.alloc(source.len())?;
            self.copy(source, &mut snapshot)?;
            let copy = self.timeline().now();
            // A wait for the fork, which has no work of its own, reports no incident.
            let fork = self.fork()?;
            Ok((reading, snapshot, copy, fork.finished(), fork))
        });
        async move {
            let (reading, snapshot, copy, copied, fork) = started?;
            copied.await?;
            copy.timeline.finish(copy.number);
            reading.map_or(Ok(()), |reading| fork.context().conclude_read(reading, Some(copy)))?;
            if snapshot.size_in_bytes() <= INLINE_BYTES {
                return fork.download_unchecked(&snapshot);
            }
            on_own_thread(move || fork.download_unchecked(&snapshot)).await
        }
    }
}
