//! The kinds of buffer besides the plain one.

pub(super) mod growable;
pub(super) mod host;
pub(super) mod managed;
pub(super) mod pinned;
pub(super) mod pitched;
pub(super) mod registered;
