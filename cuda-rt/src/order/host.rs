//! The host as a user of memory that the device can reach too.

use super::{Access, Resource, Stamp};
use crate::Context;
use crate::error::{Error, Result};
use crate::handle::{lock, may_call_cuda};

/// The references that the host holds into one allocation.
#[derive(Default)]
pub(super) struct HostUse {
    readers: usize,
    writer: bool,
}

impl HostUse {
    /// Whether the device may have `access` now. The reason follows the name of the use.
    pub(super) fn admit(&self, access: Access) -> Result<(), &'static str> {
        if self.writer {
            Err("is being written by the host; drop the guard from `write()` first")
        } else if self.readers > 0 && access == Access::Write {
            Err("is being read by the host; drop the guards from `read()` first")
        } else {
            Ok(())
        }
    }
}

/// While this lives, no work on the device conflicts with the host's access to a resource.
/// Forgetting it only keeps the device out.
pub(crate) struct HostLease<'a> {
    context: &'a Context,
    resource: &'a Resource,
    access: Access,
}

impl<'a> HostLease<'a> {
    /// Refuses conflicting work from now on, and waits for that which was issued before.
    ///
    /// The caller's borrow must prove that no conflicting lease is in use.
    pub(crate) fn new(
        context: &'a Context,
        resource: &'a Resource,
        access: Access,
    ) -> Result<Self> {
        const DOING: &str = "wait for the work on a buffer";
        // A launch may hold a lock while the driver makes it wait for this very host closure.
        may_call_cuda().map_err(|error| Error::status(DOING, error))?;
        let conflicts = Self::claim(context, resource, access);
        let reading = resource.begin_read(context);
        let lease = Self { context, resource, access };
        conflicts
            .iter()
            .try_for_each(Stamp::wait)
            .map_err(|error| context.failure(&DOING, error))?;
        context.conclude_read(reading, None)?;
        Ok(lease)
    }

    /// Refuses all work for good, and waits for that which was issued before, however it ends.
    #[cfg(feature = "cudarc")]
    pub(crate) fn lock_out(context: &Context, resource: &Resource) {
        for last in Self::claim(context, resource, Access::Write) {
            let _ = last.wait();
        }
    }

    /// Refuses conflicting work from now on, and gives that which was issued before.
    fn claim(context: &Context, resource: &Resource, access: Access) -> Vec<Stamp> {
        let (key, mut conflicts) = (resource.key(), Vec::new());
        if let Some(entry) = lock(&context.platform().directory).entry(key) {
            // Any conflicting lease that is still noted was forgotten.
            entry.host = match access {
                Access::Read => HostUse { readers: entry.host.readers + 1, writer: false },
                Access::Write => HostUse { readers: 0, writer: true },
            };
            for holder in &entry.holders {
                if let Some(lease) = holder.lock().leases.get_mut(&key) {
                    let number = lease.yield_to(access);
                    conflicts.push(Stamp { timeline: holder.clone(), number });
                }
            }
        }
        conflicts
    }
}

impl Drop for HostLease<'_> {
    fn drop(&mut self) {
        let mut directory = lock(&self.context.platform().directory);
        let Some(entry) = directory.entry(self.resource.key()) else { return };
        match self.access {
            Access::Read => entry.host.readers = entry.host.readers.saturating_sub(1),
            Access::Write => entry.host.writer = false,
        }
    }
}
