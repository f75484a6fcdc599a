//! What makes it right for a stream to act on its own lease, without asking the directory.

use std::sync::Arc;

use super::directory::Holders;
use super::lease::Lease;
use super::resource::Key;
use super::{Access, Timeline, TimelineState};

/// Checks the leases on one resource. The directory is locked, and so is `own`, one of the holders.
pub(super) fn check_leases(
    key: Key,
    holders: &Holders,
    own: &Arc<Timeline>,
    state: &TimelineState,
) {
    let listed = holders.iter().filter(|holder| Arc::ptr_eq(holder, own)).count();
    assert_eq!(listed, 1, "a stream with a lease is among the resource's holders, once");

    let own_lease = lease_of(key, state).expect("the stream has just been given a lease");
    for other in holders.iter().filter(|holder| !Arc::ptr_eq(holder, own)) {
        let theirs = lease_of(key, &other.lock()).and_then(|lease| lease.allowed);
        assert!(
            own_lease.allowed.max(theirs) != Some(Access::Write),
            "a stream that may write is the only holder"
        );
    }
}

fn lease_of(key: Key, state: &TimelineState) -> Option<Lease> {
    let lease = *state.leases.get(&key)?;
    assert!(lease.written <= lease.used, "a write is a use");
    assert!(lease.used <= state.issued, "a lease is stamped only with issued operations");
    Some(lease)
}
