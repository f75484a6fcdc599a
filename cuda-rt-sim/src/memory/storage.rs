//! The bytes behind a region.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, OnceLock};

/// What fresh memory holds. Read as `f16`, `bf16`, `f32` or `f64`, it is a NaN.
pub(crate) const POISON: u64 = 0xfff5_fff5_fff5_fff5;

/// The undefined bits of a byte that nothing has written.
pub(crate) const UNWRITTEN: u8 = u8::MAX;

const ALIGNMENT: usize = 256;
const PAGE: usize = 4096;

/// A block of physical memory. Kernels and copies reach it through raw pointers only.
#[derive(Debug)]
pub(crate) struct Storage {
    start: NonNull<u8>,
    len: usize,
    /// `None` where the bytes are the user's.
    layout: Option<Layout>,
    /// Only where undefined values are followed.
    pub(super) definition: Option<Definition>,
}

/// Which bits of some memory hold no value.
#[derive(Debug)]
pub(super) struct Definition {
    /// For each byte, its undefined bits.
    pub(super) undefined: Box<[AtomicU8]>,
    /// The size of the largest elements as which a kernel was given it, or 0.
    pub(super) element_bytes: AtomicUsize,
    /// Where a kernel first copied unwritten memory to it.
    pub(super) copier: OnceLock<String>,
}

// SAFETY: no reference to the bytes is ever made, and their owner may free them on any thread.
unsafe impl Send for Storage {}
// SAFETY: as above. Ordering conflicting accesses is the simulated program's duty, as on a GPU.
unsafe impl Sync for Storage {}

impl Storage {
    /// Poisoned bytes, or `None` if the host cannot spare them.
    pub(super) fn new(len: usize, track_writes: bool) -> Option<Arc<Self>> {
        let alignment = if len >= PAGE { PAGE } else { ALIGNMENT };
        let layout = Layout::from_size_align(len.max(1), alignment).ok()?.pad_to_align();
        let mut flags = Vec::new();
        if track_writes {
            flags.try_reserve_exact(len).ok()?;
            flags.resize_with(len, || AtomicU8::new(UNWRITTEN));
        }
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        for word in 0..layout.size() / size_of::<u64>() {
            // SAFETY: the word is aligned, and inside the allocation just made.
            unsafe { start.cast::<u64>().add(word).write(POISON) };
        }
        let definition = track_writes.then(|| Definition {
            undefined: flags.into(),
            element_bytes: AtomicUsize::new(0),
            copier: OnceLock::new(),
        });
        Some(Arc::new(Self { start, len, layout: Some(layout), definition }))
    }

    /// # Safety
    /// The bytes must stay valid for as long as anything accesses them through the result.
    pub(super) unsafe fn borrowed(start: NonNull<u8>, len: usize) -> Arc<Self> {
        Arc::new(Self { start, len, layout: None, definition: None })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(layout) = self.layout {
            // SAFETY: `new` allocated the block with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), layout) };
        }
    }
}
