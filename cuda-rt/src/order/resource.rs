//! Anything that work on the device uses, and that must outlive that work.

use std::ops::Range;
use std::sync::Arc;

use super::directory::{Entry, Holders};
use super::host::HostUse;
use super::{Access, Reach, Reading, Stamp, Target, Timeline, Use};
use crate::Context;
use crate::device::Platform;
use crate::error::{Error, Result};
use crate::handle::{lock, outside_host_function, unique_id};
use crate::texture::RawArray;

/// Names a resource: its address or, if it has none, a number above all addresses.
pub(super) type Key = u64;

/// An allocation, a module, a graph or the like. Dropping it does not wait for the device: what it
/// owns is released after all work that used it.
pub(crate) struct Resource {
    key: Key,
    /// Its size, if it is memory.
    bytes: usize,
    host_visible: bool,
    pinned: bool,
    /// `None` once dropped, or if it never made it into the directory.
    home: Option<Home>,
    /// Another resource that each use of this one uses in the same way.
    backing: Option<Arc<Resource>>,
}

enum Home {
    Context(Context, Release),
    /// It is other code's memory, up to this address.
    Foreign(Context, u64),
    /// It belongs to a cache of its context, which waits for all work before dropping that.
    Cache(Arc<Platform>, Box<dyn Send + Sync>),
}

/// How a resource is released.
pub(crate) enum Release {
    /// It is pool memory, which is freed in stream order. The context's allocator `counted` it.
    Pool { counted: bool },
    /// This is dropped once the host has seen the work finish. It must not hold a [`Context`],
    /// since the context holds it until then.
    Drop(Box<dyn Send + Sync>),
    /// The same, for an owner whose destructor may wait for the whole device, as `cuMemFree` does.
    /// It is dropped when the context has nothing left to wait for.
    Blocking(Box<dyn Send + Sync>),
}

/// The data that a write to a resource may change.
pub(crate) enum Contents {
    /// None of its own: it is an object, or a view of its backing.
    Nothing,
    /// Memory at an address.
    Linear { address: u64, bytes: usize },
    /// Memory without an address.
    Array(RawArray),
    /// Memory that other addresses reach too.
    Aliased,
}

impl Resource {
    /// Tracks `bytes` of memory at `address`. On an error, a [`Release::Drop`] is dropped.
    pub(crate) fn memory(
        context: &Context,
        address: u64,
        bytes: usize,
        release: Release,
    ) -> Result<Arc<Self>> {
        Self::memory_with(context, address, bytes, release, Reach::Peers, None)
    }

    /// Like [`Resource::memory`], for any kind of memory.
    pub(crate) fn memory_with(
        context: &Context,
        address: u64,
        bytes: usize,
        release: Release,
        reach: Reach,
        backing: Option<Arc<Resource>>,
    ) -> Result<Arc<Self>> {
        let end = address.saturating_add(bytes as u64);
        let home = Home::Context(context.clone(), release);
        let (resource, added) = Self::register(context, address, end, reach, backing, home);
        added.then_some(resource).ok_or_else(|| overlap(address..end))
    }

    /// Tracks pool memory that was just allocated on `timeline`'s stream. It exists only once that
    /// stream gets here, which is a write to the others.
    pub(crate) fn pooled(
        context: &Context,
        timeline: &Arc<Timeline>,
        range: Range<u64>,
        reach: Reach,
        counted: bool,
    ) -> Result<Arc<Self>> {
        let home = Home::Context(context.clone(), Release::Pool { counted });
        let (resource, added) =
            Self::register_for(Some(timeline), context, range.clone(), reach, None, home);
        added.then_some(resource).ok_or_else(|| overlap(range))
    }

    /// The resource that orders `part` of other code's `allocation`, which all its adoptions share.
    pub(crate) fn foreign(
        context: &Context,
        allocation: Range<u64>,
        part: Range<u64>,
    ) -> Result<Arc<Self>> {
        let Range { start, end } = allocation;
        loop {
            let directory = lock(&context.platform().directory);
            let known = directory.overlapping(part.start, part.end);
            let known = known.or_else(|| directory.overlapping(start, end));
            let known = known.map(|(key, entry)| (key..entry.end, entry.resource.clone()));
            drop(directory);
            let Some((range, resource)) = known else {
                let home = Home::Foreign(context.clone(), end);
                match Self::register(context, start, end, Reach::Peers, None, home) {
                    (resource, true) => return Ok(resource),
                    _ => continue,
                }
            };
            match resource.upgrade() {
                Some(resource) if range.start <= part.start && part.end <= range.end => {
                    return Ok(resource);
                }
                Some(_) => {
                    return Err(Error::invalid(format_args!(
                        "could not adopt the memory at {part:#x?}: its allocation overlaps the \
                         buffer at {range:#x?}, which does not hold all of it"
                    )));
                }
                // Another thread is just adding or removing it.
                None => std::thread::yield_now(),
            }
        }
    }

    /// Tracks something without an address, which `owner` releases when it is dropped.
    pub(crate) fn object(
        context: &Context,
        owner: impl Send + Sync + 'static,
        backing: Option<Arc<Resource>>,
    ) -> Arc<Self> {
        let (key, release) = (!unique_id(), Release::Drop(Box::new(owner)));
        let home = Home::Context(context.clone(), release);
        Self::register(context, key, key, Reach::Context, backing, home).0
    }

    /// Like [`Resource::object`], for an array, texture or surface, whose release may block.
    pub(crate) fn opaque(
        context: &Context,
        owner: impl Send + Sync + 'static,
        reach: Reach,
        backing: Option<Arc<Resource>>,
    ) -> Arc<Self> {
        let (key, release) = (!unique_id(), Release::Blocking(Box::new(owner)));
        Self::register(context, key, key, reach, backing, Home::Context(context.clone(), release)).0
    }

    /// Tracks something without an address that any context may use, if it may use `backing`.
    pub(crate) fn shared(
        context: &Context,
        release: Release,
        backing: Option<Arc<Resource>>,
    ) -> Arc<Self> {
        let (key, home) = (!unique_id(), Home::Context(context.clone(), release));
        Self::register(context, key, key, Reach::Everywhere, backing, home).0
    }

    /// Like [`Resource::object`], for what the context itself keeps, and so must not keep it.
    pub(crate) fn cached(context: &Context, owner: impl Send + Sync + 'static) -> Arc<Self> {
        let (key, home) = (!unique_id(), Home::Cache(context.platform().clone(), Box::new(owner)));
        Self::register(context, key, key, Reach::Context, None, home).0
    }

    fn register(
        context: &Context,
        key: Key,
        end: u64,
        reach: Reach,
        backing: Option<Arc<Resource>>,
        home: Home,
    ) -> (Arc<Self>, bool) {
        Self::register_for(None, context, key..end, reach, backing, home)
    }

    /// Also gives `writer` a lease, stamped with a new operation.
    #[inline]
    fn register_for(
        writer: Option<&Arc<Timeline>>,
        context: &Context,
        Range { start: key, end }: Range<u64>,
        reach: Reach,
        backing: Option<Arc<Resource>>,
        home: Home,
    ) -> (Arc<Self>, bool) {
        let (mut home, mut added) = (Some(home), false);
        let bytes = match &reach {
            Reach::Array(array) => array.extent.len(),
            _ => (end - key) as usize,
        };
        let host_visible = matches!(reach, Reach::Host { .. });
        let pinned = matches!(reach, Reach::Host { pinned: true });
        let resource = Arc::new_cyclic(|resource| {
            let entry = Entry {
                resource: resource.clone(),
                end,
                context: context.handle().id,
                reach,
                host: HostUse::default(),
                backing: backing.as_ref().map(|backing| backing.key),
                holders: writer
                    .map(|writer| Holders::from_buf([writer.clone()]))
                    .unwrap_or_default(),
                spoilt: None,
            };
            let mut directory = lock(&context.platform().directory);
            added = directory.insert(key, entry);
            if let Some(mut lane) = writer.filter(|_| added).map(|writer| writer.lock()) {
                lane.issued += 1;
                let (number, lease) = (lane.issued, lane.leases.get_or_add(key));
                (lease.end, lease.allowed) = (end, Some(Access::Write));
                lease.stamp(Access::Write, number);
            }
            Self { key, bytes, host_visible, pinned, home: home.take_if(|_| added), backing }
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

    /// Each stream's last use.
    fn last_uses(&self, context: &Context) -> Vec<Stamp> {
        let mut directory = lock(&context.platform().directory);
        let holders = directory.entry(self.key).map_or(&[][..], |entry| &entry.holders);
        let last_use = |timeline: &Arc<Timeline>| {
            let number = timeline.lock().leases.get(&self.key)?.used;
            Some(Stamp { timeline: timeline.clone(), number })
        };
        holders.iter().filter_map(last_use).collect()
    }

    /// Like [`Resource::used`], for a copy, which may cross contexts.
    #[inline]
    pub(crate) fn copied(&self, access: Access) -> Use<'_> {
        Use { target: Target::Copied(self), access }
    }

    /// The context that it was made in, unless it belongs to that context's cache.
    #[inline]
    pub(crate) fn context(&self) -> Option<&Context> {
        match &self.home {
            Some(Home::Context(context, _) | Home::Foreign(context, _)) => Some(context),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn is_host_visible(&self) -> bool {
        self.host_visible
    }

    #[inline]
    pub(crate) fn is_pinned(&self) -> bool {
        self.pinned
    }

    pub(crate) fn contents(&self) -> Contents {
        let Some(context) = self.context().filter(|_| self.bytes > 0) else {
            return Contents::Nothing;
        };
        if self.backing.is_some() {
            return Contents::Aliased;
        }
        let mapped = match lock(&context.platform().directory).entry(self.key) {
            Some(Entry { reach: Reach::Array(array), .. }) => return Contents::Array(**array),
            Some(Entry { reach: Reach::Mapped(mapping), .. }) => mapping.mapped_bytes(),
            _ => None,
        };
        Contents::Linear { address: self.key, bytes: mapped.unwrap_or(self.bytes) }
    }

    /// Begins a read by the host, whose work must be issued after this call.
    pub(crate) fn begin_read(&self, context: &Context) -> Reading {
        match &self.backing {
            Some(backing) => backing.begin_read(context),
            None => Reading::new(&context.platform().directory, self.key),
        }
    }
}

fn overlap(range: Range<u64>) -> Error {
    Error::invalid(format_args!(
        "the memory at {range:#x?} overlaps a buffer that is already in use"
    ))
}

/// Ends the leases of `holders`, and returns each one's last use.
pub(super) fn end_leases(key: Key, holders: Holders) -> Vec<Stamp> {
    let last_use = |timeline: Arc<Timeline>| {
        let number = timeline.lock().leases.remove(&key).map_or(0, |lease| lease.used);
        Stamp { timeline, number }
    };
    holders.into_iter().map(last_use).collect()
}

impl Drop for Resource {
    fn drop(&mut self) {
        let (key, bytes, Some(home)) = (self.key, self.bytes, self.home.take()) else { return };
        let backing = self.backing.take();
        outside_host_function(move || {
            let retire = |platform: &Platform| {
                let holders = lock(&platform.directory).remove(key);
                end_leases(key, holders)
            };
            let all_uses = |context: &Context| {
                let mut uses = retire(context.platform());
                // A launch that was given a pointer has stamped only what lies behind this.
                uses.extend(backing.iter().flat_map(|backing| backing.last_uses(context)));
                uses
            };
            match home {
                Home::Context(context, Release::Pool { counted }) => {
                    let holders = lock(&context.platform().directory).remove(key);
                    context.reaper().free(key, holders);
                    if counted {
                        context.allocator().note_freed(bytes);
                    }
                }
                Home::Context(context, Release::Blocking(owner)) => {
                    context.reaper().postpone(owner, bytes, all_uses(&context));
                }
                Home::Context(context, Release::Drop(owner)) => {
                    context.reaper().defer(owner, all_uses(&context));
                }
                Home::Foreign(context, end) => {
                    context.reaper().abandon(key..end, || retire(context.platform()));
                }
                Home::Cache(platform, _owner) => drop(retire(&platform)),
            }
        });
    }
}
