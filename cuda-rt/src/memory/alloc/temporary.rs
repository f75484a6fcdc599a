//! Allocating in a capture, where a buffer takes the memory of one that was dropped before it.

use std::iter::once;
use std::ptr::{null, null_mut};
use std::slice;

use cuda_rt_sys::driver::*;

use crate::Stream;
use crate::error::Result;
use crate::host_function::may_call_cuda;
use crate::memory::Span;
use crate::order::{Access, Block};
use crate::stream::Recording;
use crate::sync::lock;

const DOING: &str = "allocate in a capture";

impl Stream {
    /// Allocates `bytes`, at least one, in this stream's capture.
    pub(super) fn allocate_temporary(&self, recording: &Recording, bytes: usize) -> Result<Span> {
        let context = self.context();
        may_call_cuda().map_err(|error| context.failure(&DOING, error))?;
        let mut temporaries = lock(&recording.temporaries);
        let Some(temporaries) = temporaries.as_mut() else {
            return recording.origin.allocate_now(None, bytes);
        };
        let vacant =
            temporaries.vacate(context.directory(), &recording.capture, self.timeline(), bytes);
        let (block, after) = match vacant {
            Some((block, true)) => {
                let after = self.take_over(recording, &block)?;
                (block, after)
            }
            Some((block, false)) => (block, Vec::new()),
            None => {
                let Span { resource, address, .. } = recording.origin.allocate_now(None, bytes)?;
                let resource = resource.expect("memory that is not empty has a resource");
                (Block { resource, address, bytes }, Vec::new())
            }
        };
        let address = block.address;
        let resource = Some(temporaries.move_in(context.keeper(), block, bytes, after));
        Ok(Span { resource, address, len: bytes })
    }

    /// Makes all later work on `block` follow this point, and gives the nodes that end here.
    fn take_over(&self, recording: &Recording, block: &Block) -> Result<Vec<CUgraphNode>> {
        let has_forks = lock(&recording.forks).as_ref().is_some_and(|forks| !forks.is_empty());
        let write = block.resource.used(Access::Write).of_part(block.address, 0);
        self.try_enqueue(once(write), |driver, stream, state| {
            // Another branch then waits for this point, and not for what is issued here meanwhile.
            state.wants_checkpoint |= has_forks;
            let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
            let mut nodes = null();
            let mut count = 0;
            // SAFETY: the pointers are valid for the writes. The driver's array stays as it is until
            // the next call on the stream, whose lock is held.
            unsafe {
                let (id, graph) = (null_mut(), null_mut());
                driver.cuStreamGetCaptureInfo_v2(
                    stream,
                    &mut status,
                    id,
                    graph,
                    &mut nodes,
                    &mut count,
                )?;
                let is_active = status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count > 0;
                Ok(if is_active {
                    slice::from_raw_parts(nodes, count).to_vec()
                } else {
                    Vec::new()
                })
            }
        })
        .map_err(|refusal| self.explain(&DOING, refusal, |_| "the memory".into()))
    }
}
