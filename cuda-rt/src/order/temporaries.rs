//! The buffers that are allocated in one capture, which take turns on blocks of memory.
//!
//! Such a buffer is a *tenant*: a resource without an address, whose backing is its block. So work on
//! it is ordered as work on the block, in the graph and between graphs, and yet the count of the
//! tenant's owners says when the program has dropped it.

use std::collections::BTreeMap;
use std::sync::Arc;

use cuda_rt_sys::driver::CUgraphNode;

use super::directory::Status;
use super::{Capture, Directory, Keeper, Ranked, Release, Resource, Timeline};

/// A block serves buffers down to this part of its size. Smaller ones would keep it from others.
const LEAST_FILL: usize = 2;

/// Device memory that is one allocation.
#[derive(Clone)]
pub(crate) struct Block<R = Arc<Resource>> {
    pub(crate) resource: R,
    pub(crate) address: u64,
    pub(crate) bytes: usize,
}

#[derive(Default)]
pub(crate) struct Temporaries {
    /// By size and address.
    lots: BTreeMap<(usize, u64), Lot>,
    /// Whether any block has had a second tenant.
    pub(crate) has_reused: bool,
}

struct Lot {
    block: Block,
    tenant: Option<Tenant>,
}

/// A buffer in a block. One that is left at the end of the capture has contents that outlast a replay.
pub(crate) struct Tenant {
    pub(crate) buffer: Block,
    /// Where it took over from an earlier tenant: all that one's work comes before or is among these
    /// nodes, and all its own comes after them. Empty if it is the first.
    pub(crate) after: Vec<CUgraphNode>,
}

impl Temporaries {
    /// Adds a block that has no tenant.
    pub(crate) fn add(&mut self, block: Block) {
        self.lots.insert((block.bytes, block.address), Lot { block, tenant: None });
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.lots.values().map(|lot| &lot.block)
    }

    /// The smallest block for `bytes` that has no tenant any more, and whether it had one. `stream`
    /// already follows all work on it, so taking it makes no branch wait for another.
    pub(crate) fn vacate(
        &mut self,
        directory: &Ranked<Directory>,
        capture: &Capture,
        stream: &Timeline,
        bytes: usize,
    ) -> Option<(Block, bool)> {
        let fitting = (bytes, 0)..=(bytes.saturating_mul(LEAST_FILL), u64::MAX);
        let lot = self.lots.range_mut(fitting).map(|(_, lot)| lot).find(|lot| {
            lot.is_vacant(directory, capture) && follows_all(directory, capture, stream, &lot.block)
        })?;
        lot.forget_tenant(capture);
        let was_used = capture.lock().0.contains_key(&lot.block.resource.key());
        self.has_reused |= was_used;
        Some((lot.block.clone(), was_used))
    }

    /// Gives the first `bytes` of a vacant `block` to a new tenant. See [`Tenant::after`].
    pub(crate) fn move_in(
        &mut self,
        keeper: Arc<dyn Keeper>,
        block: Block,
        bytes: usize,
        after: Vec<CUgraphNode>,
    ) -> Arc<Resource> {
        let backing = Some(block.resource.clone());
        let resource = Resource::shared(keeper.clone(), Release::Nothing, backing);
        if let Some(entry) = keeper.directory().lock().entry(resource.key()) {
            entry.status = Status::OnlyCaptured;
        }
        let buffer = Block { resource: resource.clone(), address: block.address, bytes };
        let tenant = Some(Tenant { buffer, after });
        self.lots.insert((block.bytes, block.address), Lot { block, tenant });
        resource
    }

    /// Takes the tenants that are still there, at the end of the capture.
    pub(crate) fn take_survivors(
        &mut self,
        directory: &Ranked<Directory>,
        capture: &Capture,
    ) -> Vec<Tenant> {
        let mut survivors = Vec::new();
        for lot in self.lots.values_mut() {
            if lot.is_vacant(directory, capture) {
                lot.forget_tenant(capture);
            }
            survivors.extend(lot.tenant.take());
        }
        survivors
    }
}

impl Lot {
    /// Whether only the capture still knows of the tenant, and nothing else has put data in it.
    fn is_vacant(&self, directory: &Ranked<Directory>, capture: &Capture) -> bool {
        let Some(tenant) = self.tenant.as_ref().map(|it| &it.buffer.resource) else { return true };
        // The lot is one owner, and the capture another once it has work on the tenant.
        if Arc::strong_count(tenant) > 2 {
            return false;
        }
        let mut directory = directory.lock();
        let captured = capture.lock();
        let own = 1 + usize::from(captured.0.contains_key(&tenant.key()));
        Arc::strong_count(tenant) == own
            && directory.entry(tenant.key()).is_some_and(|it| it.status == Status::OnlyCaptured)
    }

    /// Lets go of a tenant that was dropped. The graph keeps the block, whose contents nobody reads.
    fn forget_tenant(&mut self, capture: &Capture) {
        let Some(tenant) = self.tenant.take() else { return };
        let mut captured = capture.lock();
        let held = captured.0.remove(&tenant.buffer.resource.key());
        if let Some(block) = captured.0.get_mut(&self.block.resource.key()) {
            block.written.clear();
        }
        drop(captured);
        drop(held);
    }
}

/// Whether what `stream` is given next comes after all captured work on `block`.
fn follows_all(
    directory: &Ranked<Directory>,
    capture: &Capture,
    stream: &Timeline,
    block: &Block,
) -> bool {
    let key = block.resource.key();
    let _directory = directory.lock();
    let captured = capture.lock();
    let holders = captured.0.get(&key).map_or(&[][..], |held| &held.holders);
    holders.iter().filter(|holder| holder.id != stream.id).all(|holder| {
        let last_use = holder.lock().leases.get(&key).map_or(0, |lease| lease.used);
        stream.lock().follows(holder, last_use)
    })
}

impl Tenant {
    /// Refuses all work on the buffer from now on.
    pub(crate) fn evict(&self, directory: &Ranked<Directory>) {
        let key = self.buffer.resource.key();
        let mut directory = directory.lock();
        let Some(entry) = directory.entry(key) else { return };
        entry.status = Status::Evicted;
        for holder in &entry.holders {
            holder.lock().leases.get_or_add(key).allowed = None;
        }
    }
}
