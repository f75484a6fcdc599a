//! Memory in which several graphs keep their temporaries.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use crate::Context;
use crate::error::{Bytes, Error};
use crate::order::{Block, Resource, Temporaries, Tenant};
use crate::sync::lock;

/// Memory that graphs share for the buffers that are allocated and dropped inside their captures.
/// See [`Stream::capture_in`](crate::Stream::capture_in).
///
/// It grows as captures need, and each part is freed with the last graph that uses it. Replays of
/// graphs that share a part take turns, on whatever streams. A clone is the same memory.
///
/// ```
/// # use cuda_rt::graph::Scratch;
/// # use cuda_rt::prelude::*;
/// # let stream = Context::auto()?.new_stream()?;
/// let mut output = stream.alloc::<f32>(1000)?;
/// let scratch = Scratch::new(stream.context());
/// let mut graphs = Vec::new();
/// for batch in [1000, 750, 500] {
///     graphs.push(stream.capture_in(&scratch, |stream| {
///         let temporary = stream.zeros(batch)?;
///         stream.copy(&temporary, &mut output.slice_mut(..batch))
///     })?);
/// }
/// assert_eq!(scratch.bytes(), 4000);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone)]
pub struct Scratch {
    pub(super) context: Context,
    /// By address. The graphs own them.
    blocks: Arc<Mutex<BTreeMap<u64, Block<Weak<Resource>>>>>,
}

impl Scratch {
    /// One that holds no memory yet, for graphs of `context`.
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), blocks: Arc::default() }
    }

    /// How much memory it holds.
    pub fn bytes(&self) -> usize {
        let blocks = lock(&self.blocks);
        blocks.values().filter(|it| it.resource.strong_count() > 0).map(|it| it.bytes).sum()
    }

    /// All blocks, for a capture. No tenant outlives its own, so several captures can have them at once.
    pub(super) fn lend(&self) -> Temporaries {
        let mut temporaries = Temporaries::default();
        lock(&self.blocks).retain(|_, Block { resource, address, bytes }| {
            let Some(resource) = resource.upgrade() else { return false };
            temporaries.add(Block { resource, address: *address, bytes: *bytes });
            true
        });
        temporaries
    }

    /// Takes in the blocks of a capture that has ended, and evicts the buffers that are still in them.
    pub(super) fn take_back(&self, temporaries: &Temporaries, survivors: &[Tenant]) {
        survivors.iter().for_each(|survivor| survivor.evict(self.context.directory()));
        let mut blocks = lock(&self.blocks);
        for &Block { ref resource, address, bytes } in temporaries.blocks() {
            blocks.insert(address, Block { resource: Arc::downgrade(resource), address, bytes });
        }
    }

    /// The error for a capture that had `survivors`, at least one.
    pub(super) fn refuse(survivors: &[Tenant]) -> Error {
        let size = Bytes(survivors[0].buffer.bytes);
        Error::invalid(format_args!(
            "could not capture in a `Scratch`: a buffer of {size} that was allocated inside is \
             still held, or was used outside the capture, and other graphs would overwrite it; \
             allocate it before the capture, or with `alloc_in`"
        ))
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}
