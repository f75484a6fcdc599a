//! Streams and events, and how their work is queued and run.

pub(super) mod event;
pub(super) mod executor;
pub(super) mod schedule;
pub(super) mod stream;
pub(super) mod work;
