//! Where a stream keeps the table of live allocations that `CUDA_RT_CHECK` gives its kernels.

use std::sync::{Arc, Mutex};

use crate::order::Resource;

/// Device memory with a count, and then the start and the end of each allocation.
///
/// It is written and read like any buffer, so each launch sees what was current when it was issued.
pub(crate) struct AllocationTable {
    pub(crate) resource: Arc<Resource>,
    pub(crate) address: u64,
    /// How many allocations it has room for.
    pub(crate) capacity: usize,
    /// The words that were uploaded last.
    pub(crate) contents: Mutex<Vec<u64>>,
}
