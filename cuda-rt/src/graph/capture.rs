//! Recording a stream's work into a graph.

use std::sync::Arc;

use crate::Stream;
use crate::order::{Capture, FaultRecord};

/// What the streams of one capture share.
pub(crate) struct Recording {
    /// The running stream on which the capture began. It makes the allocations.
    pub(crate) origin: Stream,
    pub(crate) capture: Capture,
    pub(crate) fault: Arc<FaultRecord>,
}
