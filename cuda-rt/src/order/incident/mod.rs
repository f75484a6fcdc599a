//! Failures of work that leave its context usable: a bad index, a host closure's panic, an aborted
//! collective.
//!
//! What such work wrote, and all that is copied or computed from that, must not reach the host as
//! `Ok` before the incident is reported. A launch pays nothing for this, because data is not
//! followed. Order is: whatever was written after an incident, on its stream or on one that waited
//! for that, counts as spoilt.
//!
//! - `record` is the host memory into which kernels write.
//! - Each stream and each graph has a `ledger` of its incidents that are not yet reported.
//! - A stream's `lineage` says how far each of its operations follows other ledgers.
//! - `report` decides which wait or read gets an incident, and `watch` speaks up if none ever does.

mod ledger;
mod lineage;
mod record;
mod report;
mod watch;

pub(crate) use ledger::Ledger;
pub(super) use lineage::Lineage;
pub(crate) use lineage::{Coverage, Scope};
pub(crate) use record::{Records, guards_slot};
pub(super) use report::Echo;
pub(crate) use report::Reading;
