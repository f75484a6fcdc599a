//! Memory that the device can reach: buffers of each kind, their views, and copies.
//!
//! Every buffer dereferences to a [`DeviceSlice`], so kernels and copies take them all alike.
//!
//! | Buffer | Lives | Comes from |
//! |---|---|---|
//! | [`DeviceBuffer`] | on the device | `Stream::alloc`, `zeros`, `upload`, `alloc_in` |
//! | [`PitchedBuffer`] | on the device, in padded rows | `Stream::alloc_pitched` |
//! | [`GrowableBuffer`] | on the device, and grows in place | `Context::alloc_growable` |
//! | [`PinnedBuffer`] | on the host, locked in place | `Context::alloc_pinned` |
//! | [`RegisteredBuffer`] | in host memory that you had already | `Context::register` |
//! | [`ManagedBuffer`] | wherever it was last used | `Context::alloc_managed` |

mod allocator;
mod batch;
mod buffer;
mod chunks;
mod copy;
mod crew;
mod extent;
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
pub(crate) use copy::same_length;
pub(crate) use extent::{Extent, padded};
pub use growable::GrowableBuffer;
pub use host::{HostMut, HostRef};
pub use ipc::IpcMemoryHandle;
pub use managed::{Advice, Attachment, Location, ManagedBuffer, ManagedHints};
pub use multicast::MulticastBuffer;
pub use peer::PeerLink;
pub use physical::{PhysicalMemory, Protection};
pub use pinned::PinnedBuffer;
pub use pitched::{PitchedBuffer, PitchedLayout};
pub(crate) use pitched::{Side, describe_copy};
pub use pointer::{MemoryKind, PointerInfo};
pub use pool::{MemoryPool, PoolReuse, PoolUsage};
pub use registered::{RegisteredBuffer, Returned};
pub use slice::{DeviceSlice, DeviceView, DeviceViewMut};
pub(crate) use slice::{Memory, Span};
