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

mod alloc;
mod anchor;
mod buffer;
mod chunks;
mod copy;
mod kinds;
mod pointer;
mod sharing;
mod slice;
mod transfer;
mod view;

pub use alloc::physical::{PhysicalMemory, Protection};
pub use alloc::pool::{MemoryPool, PoolReuse, PoolUsage};
pub(crate) use anchor::Anchor;
pub use buffer::DeviceBuffer;
pub use chunks::Chunks;
pub use copy::batch::BatchedCopy;
pub(crate) use copy::same_length;
pub use kinds::growable::GrowableBuffer;
pub use kinds::host::{HostMut, HostRef};
pub use kinds::managed::{Advice, Attachment, Location, ManagedBuffer, ManagedHints};
pub use kinds::pinned::PinnedBuffer;
pub use kinds::pitched::{PitchedBuffer, PitchedLayout};
pub(crate) use kinds::pitched::{Side, describe_copy};
pub use kinds::registered::{RegisteredBuffer, Returned};
pub use pointer::{MemoryKind, PointerInfo};
pub use sharing::ipc::IpcMemoryHandle;
pub use sharing::multicast::MulticastBuffer;
pub use sharing::peer::PeerLink;
pub use slice::DeviceSlice;
pub(crate) use slice::{Memory, Span, within};
pub use view::{DeviceView, DeviceViewMut};
