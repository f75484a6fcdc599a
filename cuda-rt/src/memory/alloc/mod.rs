//! Where device memory comes from.

mod allocate;
pub(super) mod physical;
pub(super) mod pool;
mod temporary;
