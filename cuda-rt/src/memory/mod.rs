//! Memory that the device can reach: buffers of each kind, their views, and copies.
//!
//! Every buffer dereferences to a [`DeviceSlice`], and is a resource that `order` tracks.

mod allocator;
mod batch;
mod buffer;
mod chunks;
mod copy;
mod crew;
mod fill;
mod growable;
mod host;
mod ipc;
mod managed;
mod multicast;
mod peer;
mod physical;
mod pinned;
mod pitched;
mod pointer;
mod pool;
mod registered;
mod slice;
mod staging;
mod transfer;
mod uncached;

pub(crate) use allocator::Allocator;
pub use batch::BatchedCopy;
pub use buffer::DeviceBuffer;
pub use growable::GrowableBuffer;
pub use host::{HostMut, HostRef};
pub use ipc::SharedMemoryHandle;
pub use managed::{Advice, Attachment, Location, ManagedBuffer, ManagedHints};
pub use multicast::MulticastBuffer;
pub use peer::PeerLink;
pub use physical::{PhysicalMemory, Protection};
pub use pinned::PinnedBuffer;
pub use pitched::{Extent, PitchedBuffer, PitchedLayout};
pub use pointer::{MemoryKind, PointerInfo};
pub use pool::{MemoryPool, PoolReuse, PoolUsage};
pub use registered::{RegisteredBuffer, Returned};
pub(crate) use slice::Span;
pub use slice::{DeviceSlice, DeviceView, DeviceViewMut};
