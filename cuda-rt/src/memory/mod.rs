//! Device memory: buffers, their views, and copies.

mod allocator;
mod buffer;
mod copy;
mod fill;
mod slice;
mod transfer;

pub(crate) use allocator::Allocator;
pub use buffer::DeviceBuffer;
pub(crate) use slice::Span;
pub use slice::{DeviceSlice, DeviceView, DeviceViewMut};
