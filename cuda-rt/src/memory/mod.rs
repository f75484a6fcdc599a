//! Memory that the device can reach: buffers of each kind, their views, and copies.
//!
//! Every buffer dereferences to a [`DeviceSlice`], and is a resource that `order` tracks.

mod allocator;
mod batch;
mod buffer;
mod copy;
mod fill;
mod host;
mod managed;
mod peer;
mod pinned;
mod pointer;
mod pool;
mod registered;
mod slice;
mod transfer;

pub(crate) use allocator::Allocator;
pub use batch::BatchedCopy;
pub use buffer::DeviceBuffer;
pub use host::{HostMut, HostRef};
pub use managed::{Advice, Attachment, Location, ManagedBuffer, ManagedHints};
pub use peer::PeerLink;
pub use pinned::PinnedBuffer;
pub use pointer::{MemoryKind, PointerInfo};
pub use pool::{MemoryPool, PoolReuse, PoolUsage};
pub use registered::{RegisteredBuffer, Returned};
pub(crate) use slice::Span;
pub use slice::{DeviceSlice, DeviceView, DeviceViewMut};
