//! The host as a user of memory that the device can reach too.

use super::{Access, Directory, Ranked, Resource, Stamp};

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
    directory: &'a Ranked<Directory>,
    resource: &'a Resource,
    access: Access,
}

impl<'a> HostLease<'a> {
    /// Refuses conflicting work from now on, and gives that which was issued before. The host may
    /// touch the memory once that is done.
    ///
    /// The caller's borrow must prove that no conflicting lease is in use.
    pub(crate) fn claim(
        directory: &'a Ranked<Directory>,
        resource: &'a Resource,
        access: Access,
    ) -> (Self, Vec<Stamp>) {
        let key = resource.key();
        let mut conflicts = Vec::new();
        if let Some(entry) = directory.lock().entry(key) {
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
        (Self { directory, resource, access }, conflicts)
    }

    /// Refuses all work for good, and waits for that which was issued before, however it ends.
    #[cfg(feature = "cudarc")]
    pub(crate) fn lock_out(directory: &'a Ranked<Directory>, resource: &'a Resource) {
        let (lease, conflicts) = Self::claim(directory, resource, Access::Write);
        std::mem::forget(lease);
        for last in conflicts {
            let _ = last.wait();
        }
    }
}

impl Drop for HostLease<'_> {
    fn drop(&mut self) {
        let mut directory = self.directory.lock();
        let Some(entry) = directory.entry(self.resource.key()) else { return };
        match self.access {
            Access::Read => entry.host.readers = entry.host.readers.saturating_sub(1),
            Access::Write => entry.host.writer = false,
        }
    }
}
