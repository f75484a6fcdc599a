//! Each kind of memory, and copies and fills of it.

pub(super) mod allocation;
pub(super) mod array;
pub(super) mod copy;
pub(super) mod fill;
pub(super) mod host_memory;
pub(super) mod ipc;
pub(super) mod multicast;
pub(super) mod pointer;
pub(super) mod pool;
mod tensor_map;
pub(super) mod texture;
pub(super) mod transfer;
pub(super) mod virtual_memory;
