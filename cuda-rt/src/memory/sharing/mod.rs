//! Memory that other devices and processes use too.

pub(super) mod ipc;
pub(super) mod multicast;
pub(super) mod peer;
