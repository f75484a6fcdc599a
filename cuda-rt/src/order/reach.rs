//! Which contexts may use a resource besides its own.

use std::sync::Arc;

use cuda_rt_sys::driver::{CUdevice, DriverError};

use super::Directory;
use super::resource::Key;
use crate::raw::{Pool, RawArray};

/// Memory that peer access does not cover until it is opened to the peer's device.
pub(crate) trait Mapping: Send + Sync {
    /// Lets `device` use the memory. It is called often, with the directory locked.
    fn open_to(&self, device: CUdevice) -> Result<(), DriverError>;

    /// How many of the resource's addresses have memory behind them, if not all.
    fn mapped_bytes(&self) -> Option<usize> {
        None
    }
}

impl Mapping for Pool {
    fn open_to(&self, device: CUdevice) -> Result<(), DriverError> {
        Pool::open_to(self, device)
    }
}

/// Who may use a resource.
pub(crate) enum Reach {
    /// Its own context.
    Context,
    /// The same, for an array.
    Array(Box<RawArray>),
    /// Also any context's copies, and the kernels of those with peer access.
    Peers,
    /// The same, for memory from a pool or in a reserved address range.
    Mapped(Arc<dyn Mapping>),
    /// Every context.
    Everywhere,
    /// Every context, and the host. It is `pinned` there, or else managed.
    Host { pinned: bool },
}

impl Reach {
    /// Whether a context that does not reach the resource may use it all the same.
    pub(super) fn admit_stranger(&self, copied: bool) -> Result<(), &'static str> {
        match self {
            Self::Context | Self::Array(_) => Err("belongs to another context"),
            _ if copied => Ok(()),
            _ => Err("belongs to another context; copy it to this one first, or call \
                      `enable_peer_access`"),
        }
    }
}

impl Directory {
    /// Whether any work of the context with this id may use a resource.
    pub(super) fn reaches(&self, context: u64, key: Key) -> Result<bool, DriverError> {
        let Some(entry) = self.live.get(&key) else { return Ok(false) };
        if entry.context == context {
            return Ok(true);
        }
        Ok(match (&entry.reach, self.peers.get(&(context, entry.context))) {
            (Reach::Everywhere | Reach::Host { .. }, _) | (Reach::Peers, Some(_)) => true,
            (Reach::Mapped(mapping), Some(&device)) => mapping.open_to(device).map(|()| true)?,
            _ => false,
        })
    }

    /// Notes that `context`, on `device`, has access to `peer`'s memory.
    pub(crate) fn add_peer(&mut self, context: u64, device: CUdevice, peer: u64) {
        self.peers.insert((context, peer), device);
    }

    /// Forgets the access of a context that has ended, and that to it.
    pub(crate) fn forget_peers_of(&mut self, context: u64) {
        self.peers.retain(|&(from, to), _| from != context && to != context);
    }

    /// Refuses `context` further use of `peer`'s memory. Returns whether it had access.
    pub(crate) fn remove_peer(&mut self, context: u64, peer: u64) -> bool {
        for (key, entry) in self.live.iter().filter(|(_, entry)| entry.context == peer) {
            for holder in entry.holders.iter().filter(|holder| holder.raw_context().id == context) {
                if let Some(lease) = holder.lock().leases.get_mut(key) {
                    lease.allowed = None;
                }
            }
        }
        self.peers.remove(&(context, peer)).is_some()
    }
}
