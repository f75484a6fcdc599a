//! Anything that work on the device uses, and that must outlive that work.

use std::sync::Arc;

use super::directory::Entry;
use super::{Access, Stamp, Target, Timeline, Use};
use crate::Context;
use crate::device::Platform;
use crate::error::{Error, Result};
use crate::handle::{lock, outside_host_function, unique_id};

/// Names a resource: its address or, if it has none, a number above all addresses.
pub(super) type Key = u64;

/// An allocation, a module, a graph or the like. Dropping it does not wait for the device: what it
/// owns is released after all work that used it.
pub(crate) struct Resource {
    key: Key,
    /// `None` once dropped, or if it never made it into the directory.
    home: Option<Home>,
    /// Another resource that each use of this one uses in the same way.
    _backing: Option<Arc<Resource>>,
}

enum Home {
    Context(Context, Release),
    /// It belongs to a cache of its context, which waits for all work before dropping that.
    Cache(Arc<Platform>, #[expect(dead_code, reason = "only dropped")] Box<dyn Send + Sync>),
}

/// How a resource is released.
pub(crate) enum Release {
    /// It is pool memory, which is freed in stream order.
    Pool,
    /// This is dropped once the host has seen the work finish. It must not hold a [`Context`],
    /// since the context holds it until then.
    Drop(Box<dyn Send + Sync>),
}

impl Resource {
    /// Tracks `bytes` of memory at `address`. On an error, a [`Release::Drop`] is dropped.
    pub(crate) fn memory(
        context: &Context,
        address: u64,
        bytes: usize,
        release: Release,
    ) -> Result<Arc<Self>> {
        let end = address.saturating_add(bytes as u64);
        let (resource, added) =
            Self::register(context, address, end, None, Home::Context(context.clone(), release));
        added.then_some(resource).ok_or_else(|| {
            Error::invalid(format_args!(
                "the memory at {address:#x}..{end:#x} overlaps a buffer that is already in use"
            ))
        })
    }

    /// Tracks something without an address, which `owner` releases when it is dropped.
    pub(crate) fn object(
        context: &Context,
        owner: impl Send + Sync + 'static,
        backing: Option<Arc<Resource>>,
    ) -> Arc<Self> {
        let (key, release) = (!unique_id(), Release::Drop(Box::new(owner)));
        Self::register(context, key, key, backing, Home::Context(context.clone(), release)).0
    }

    /// Like [`Resource::object`], for what the context itself keeps, and so must not keep it.
    pub(crate) fn cached(context: &Context, owner: impl Send + Sync + 'static) -> Arc<Self> {
        let (key, home) = (!unique_id(), Home::Cache(context.platform().clone(), Box::new(owner)));
        Self::register(context, key, key, None, home).0
    }

    fn register(
        context: &Context,
        key: Key,
        end: u64,
        backing: Option<Arc<Resource>>,
        home: Home,
    ) -> (Arc<Self>, bool) {
        let (mut home, mut added) = (Some(home), false);
        let resource = Arc::new_cyclic(|resource| {
            let entry = Entry {
                resource: resource.clone(),
                end,
                context: context.handle().id,
                backing: backing.as_ref().map(|backing| backing.key),
                holders: Vec::new(),
            };
            added = lock(&context.platform().directory).insert(key, entry);
            Self { key, home: home.take_if(|_| added), _backing: backing }
        });
        (resource, added)
    }

    #[inline]
    pub(super) fn key(&self) -> Key {
        self.key
    }

    #[inline]
    pub(crate) fn used(&self, access: Access) -> Use<'_> {
        Use { target: Target::Resource(self), access }
    }

    /// The error for a bad index in another stream's kernel that wrote this, if not yet reported.
    pub(crate) fn take_writers_fault(&self, context: &Context) -> Result<()> {
        let mut directory = lock(&context.platform().directory);
        let holders = directory.entry(self.key).map_or(&[][..], |entry| &entry.holders);
        holders.iter().try_for_each(|holder| holder.take_fault_of(self.key))
    }
}

/// Ends the leases of `holders`, and returns each one's last use.
fn end_leases(key: Key, holders: Vec<Arc<Timeline>>) -> Vec<Stamp> {
    let last_use = |timeline: Arc<Timeline>| {
        let number = timeline.lock().leases.remove(&key).map_or(0, |lease| lease.used);
        Stamp { timeline, number }
    };
    holders.into_iter().map(last_use).collect()
}

impl Drop for Resource {
    fn drop(&mut self) {
        let (key, Some(home)) = (self.key, self.home.take()) else { return };
        outside_host_function(move || {
            let platform = match &home {
                Home::Context(context, _) => context.platform(),
                Home::Cache(platform, _) => platform,
            };
            let holders = lock(&platform.directory).remove(key);
            let uses = end_leases(key, holders);
            match home {
                Home::Context(context, Release::Pool) => context.reaper().free(key, &uses),
                Home::Context(context, Release::Drop(owner)) => context.reaper().defer(owner, uses),
                Home::Cache(..) => {}
            }
        });
    }
}
