//! Anything that work on the device uses, and that must outlive that work.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::directory::{Entry, Holders, Status};
use super::host::HostUse;
use super::{
    Access, BlockCache, Directory, Ranked, Reach, Reading, Reaper, Stamp, Target, Timeline, Use,
    spare,
};
use crate::error::{Error, Result};
use crate::host_function::outside_host_function;
use crate::raw::{RawArray, RawContext};
use crate::sync::unique_id;

/// Names a resource: its address or, if it has none, a number above all addresses.
pub(super) type Key = u64;

/// A context, as far as its resources know it. Holding it keeps the context alive.
pub(crate) trait Keeper: Any + Send + Sync {
    fn raw_context(&self) -> &RawContext;
    fn directory(&self) -> &Arc<Ranked<Directory>>;
    fn reaper(&self) -> &Reaper;
    fn block_cache(&self) -> &BlockCache;
    /// Notes that a buffer of `bytes` from the context's own pool was dropped.
    fn note_freed(&self, bytes: usize);
}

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

/// Where a resource goes when it is dropped.
enum Home {
    Context(Arc<dyn Keeper>, Release),
    /// It is other code's memory, up to this address.
    Foreign(Arc<dyn Keeper>, u64),
    /// It belongs to a cache of its context, which waits for all work before dropping that.
    Cache(Arc<Ranked<Directory>>, Box<dyn Send + Sync>),
}

/// How a resource is released.
pub(crate) enum Release {
    /// It is pool memory, which is freed in stream order. The context's allocator `counted` it.
    Pool { counted: bool },
    /// It owns nothing but its backing.
    Nothing,
    /// This is dropped once the host has seen the work finish. It must not hold a context,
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
        keeper: Arc<dyn Keeper>,
        address: u64,
        bytes: usize,
        release: Release,
    ) -> Result<Arc<Self>> {
        Self::memory_with(keeper, address, bytes, release, Reach::Peers, None)
    }

    /// Like [`Resource::memory`], for any kind of memory.
    pub(crate) fn memory_with(
        keeper: Arc<dyn Keeper>,
        address: u64,
        bytes: usize,
        release: Release,
        reach: Reach,
        backing: Option<Arc<Resource>>,
    ) -> Result<Arc<Self>> {
        let range = address..address.saturating_add(bytes as u64);
        let context = keeper.raw_context().id;
        Self::register(None, context, range, reach, backing, Home::Context(keeper, release))
    }

    /// Tracks pool memory that was just allocated on `timeline`'s stream. It exists only once that
    /// stream gets here, which is a write to the others.
    pub(crate) fn pooled(
        keeper: Arc<dyn Keeper>,
        timeline: &Arc<Timeline>,
        range: Range<u64>,
        reach: Reach,
        counted: bool,
    ) -> Result<Arc<Self>> {
        let home = Home::Context(keeper, Release::Pool { counted });
        Self::register(Some(timeline), timeline.raw_context().id, range, reach, None, home)
    }

    /// The next owner of the spare at `key`, whose entry the caller points to it.
    #[inline]
    pub(super) fn of_spare(keeper: Arc<dyn Keeper>, key: Key, bytes: usize) -> Arc<Self> {
        let home = Some(Home::Context(keeper, Release::Pool { counted: true }));
        Arc::new(Self { key, bytes, host_visible: false, pinned: false, home, backing: None })
    }

    /// Tracks other code's `allocation`, unless it overlaps a resource.
    pub(super) fn adopted(keeper: Arc<dyn Keeper>, allocation: Range<u64>) -> Result<Arc<Self>> {
        let context = keeper.raw_context().id;
        let home = Home::Foreign(keeper, allocation.end);
        Self::register(None, context, allocation, Reach::Peers, None, home)
    }

    /// Tracks something without an address, which `owner` releases when it is dropped.
    pub(crate) fn object(
        keeper: Arc<dyn Keeper>,
        owner: impl Send + Sync + 'static,
        backing: Option<Arc<Resource>>,
    ) -> Arc<Self> {
        let context = keeper.raw_context().id;
        let home = Home::Context(keeper, Release::Drop(Box::new(owner)));
        Self::without_address(context, Reach::Context, backing, home)
    }

    /// Like [`Resource::object`], for an array, texture or surface, whose release may block.
    pub(crate) fn opaque(
        keeper: Arc<dyn Keeper>,
        owner: impl Send + Sync + 'static,
        reach: Reach,
        backing: Option<Arc<Resource>>,
    ) -> Arc<Self> {
        let context = keeper.raw_context().id;
        let home = Home::Context(keeper, Release::Blocking(Box::new(owner)));
        Self::without_address(context, reach, backing, home)
    }

    /// Tracks something without an address that any context may use, if it may use `backing`.
    pub(crate) fn shared(
        keeper: Arc<dyn Keeper>,
        release: Release,
        backing: Option<Arc<Resource>>,
    ) -> Arc<Self> {
        let context = keeper.raw_context().id;
        Self::without_address(context, Reach::Everywhere, backing, Home::Context(keeper, release))
    }

    /// Like [`Resource::object`], for what the context itself keeps, and so must not keep it.
    pub(crate) fn cached(keeper: &dyn Keeper, owner: impl Send + Sync + 'static) -> Arc<Self> {
        let home = Home::Cache(keeper.directory().clone(), Box::new(owner));
        Self::without_address(keeper.raw_context().id, Reach::Context, None, home)
    }

    fn without_address(
        context: u64,
        reach: Reach,
        backing: Option<Arc<Resource>>,
        home: Home,
    ) -> Arc<Self> {
        // Counting down from the top keeps these keys clear of every address.
        let key = u64::MAX - unique_id();
        Self::register(None, context, key..key, reach, backing, home)
            .expect("no memory lies at the top of the address space")
    }

    /// Enters a resource in the directory. It gives `writer` a lease, stamped with a new operation.
    #[inline]
    fn register(
        writer: Option<&Arc<Timeline>>,
        context: u64,
        Range { start: key, end }: Range<u64>,
        reach: Reach,
        backing: Option<Arc<Resource>>,
        home: Home,
    ) -> Result<Arc<Self>> {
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
                context,
                reach,
                host: HostUse::default(),
                backing: backing.as_ref().map(|backing| backing.key),
                holders: writer
                    .map(|writer| Holders::from_buf([writer.clone()]))
                    .unwrap_or_default(),
                spoilt: None,
                status: Status::Live,
            };
            let mut directory = home.directory().lock();
            let added = directory.insert(key, entry);
            if added && let Some(writer) = writer {
                let mut state = writer.lock();
                state.issued += 1;
                let number = state.issued;
                let lease = state.leases.get_or_add(key);
                lease.end = end;
                lease.allowed = Some(Access::Write);
                lease.stamp(Access::Write, number);
            }
            drop(directory);
            Self { key, bytes, host_visible, pinned, home: added.then_some(home), backing }
        });
        if resource.home.is_none() {
            return Err(Error::invalid(format_args!(
                "the memory at {:#x?} overlaps a buffer that is already in use",
                key..end
            )));
        }
        Ok(resource)
    }

    #[inline]
    pub(super) fn key(&self) -> Key {
        self.key
    }

    #[inline]
    pub(crate) fn used(&self, access: Access) -> Use<'_> {
        Use::new(Target::Resource(self), access)
    }

    /// Each stream's last use.
    fn last_uses(&self, directory: &Ranked<Directory>) -> Vec<Stamp> {
        let mut directory = directory.lock();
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
        Use::new(Target::Copied(self), access)
    }

    /// The context that it was made in, unless it belongs to that context's cache.
    #[inline]
    pub(crate) fn keeper(&self) -> Option<&Arc<dyn Keeper>> {
        match &self.home {
            Some(Home::Context(keeper, _) | Home::Foreign(keeper, _)) => Some(keeper),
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

    #[inline]
    pub(crate) fn is_pooled(&self) -> bool {
        matches!(self.home, Some(Home::Context(_, Release::Pool { .. })))
    }

    /// What has to be opened to a peer, unless it is ordinary memory or the context's own pool.
    #[cfg(feature = "nccl")]
    pub(crate) fn mapping(&self) -> Option<Arc<dyn super::Mapping>> {
        match &self.keeper()?.directory().lock().entry(self.key)?.reach {
            Reach::Mapped(mapping) => Some(mapping.clone()),
            _ => None,
        }
    }

    pub(crate) fn contents(&self) -> Contents {
        let Some(keeper) = self.keeper().filter(|_| self.bytes > 0) else {
            return Contents::Nothing;
        };
        if self.backing.is_some() {
            return Contents::Aliased;
        }
        let mapped = match keeper.directory().lock().entry(self.key) {
            Some(Entry { reach: Reach::Array(array), .. }) => return Contents::Array(**array),
            Some(Entry { reach: Reach::Mapped(mapping), .. }) => mapping.mapped_bytes(),
            _ => None,
        };
        Contents::Linear { address: self.key, bytes: mapped.unwrap_or(self.bytes) }
    }

    /// Begins a read by the host, whose work must be issued after this call.
    pub(crate) fn begin_read(&self, directory: &Ranked<Directory>) -> Reading {
        match &self.backing {
            Some(backing) => backing.begin_read(directory),
            None => Reading::new(directory, self.key),
        }
    }
}

impl Home {
    fn directory(&self) -> &Ranked<Directory> {
        match self {
            Self::Context(keeper, _) | Self::Foreign(keeper, _) => keeper.directory(),
            Self::Cache(directory, _) => directory,
        }
    }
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
        let Some(home) = self.home.take() else { return };
        let Self { key, bytes, .. } = *self;
        let backing = self.backing.take();
        outside_host_function(move || {
            super::assert_unlocked("a resource is dropped");
            let retire = |directory: &Ranked<Directory>| {
                let holders = directory.lock().remove(key);
                end_leases(key, holders)
            };
            let all_uses = |directory: &Ranked<Directory>| {
                let mut uses = retire(directory);
                // A launch that was given a pointer has stamped only what lies behind this.
                uses.extend(backing.iter().flat_map(|backing| backing.last_uses(directory)));
                uses
            };
            match home {
                Home::Context(keeper, Release::Pool { counted }) => {
                    if counted {
                        keeper.note_freed(bytes);
                    }
                    if !(counted && spare::keep(&*keeper, key, bytes)) {
                        keeper.reaper().free(keeper.directory(), key);
                    }
                }
                Home::Context(keeper, Release::Nothing) => drop(retire(keeper.directory())),
                Home::Context(keeper, Release::Blocking(owner)) => {
                    keeper.reaper().postpone(owner, bytes, all_uses(keeper.directory()));
                }
                Home::Context(keeper, Release::Drop(owner)) => {
                    keeper.reaper().defer(owner, all_uses(keeper.directory()));
                }
                Home::Foreign(keeper, end) => {
                    keeper.reaper().abandon(key..end, || retire(keeper.directory()));
                }
                Home::Cache(directory, _owner) => drop(retire(&directory)),
            }
        });
    }
}
