//! Everything that one machine's driver knows.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::hash::Hash;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, ThreadId};

use cuda_rt_sys::driver::*;

use super::Result;
use super::allocation::Allocation;
use super::array::Array;
use super::builder::Config;
use super::calls::Calls;
use super::capture::Capture;
use super::context::Context;
use super::device::Device;
use super::event::Event;
use super::executable::Executable;
use super::function::Function;
use super::graph::Graph;
use super::module::{Library, LoadedModule};
use super::pool::Pool;
use super::schedule::Schedule;
use super::stream::Stream;
use super::texture::Object;
use super::virtual_memory::Physical;
use crate::memory::Memory;

pub(super) struct State {
    pub(super) config: Config,
    pub(super) initialized: bool,
    pub(super) calls: Calls,
    pub(super) schedule: Schedule,
    pub(super) memory: Arc<Memory>,
    pub(super) devices: Vec<Device>,
    pub(super) threads: HashMap<ThreadId, HostThread>,
    pub(super) contexts: Table<CUcontext, Context>,
    /// The handles of destroyed contexts. They are used again, as addresses are by a real driver.
    pub(super) spare_context_handles: Vec<CUcontext>,
    pub(super) streams: Table<CUstream, Stream>,
    pub(super) events: Table<CUevent, Event>,
    /// By base address. A stream-ordered free leaves this at once, and `memory` when it runs.
    pub(super) allocations: BTreeMap<u64, Allocation>,
    pub(super) pools: Table<CUmemoryPool, Pool>,
    /// The length of each reserved address range, by its start.
    pub(super) reservations: BTreeMap<u64, usize>,
    pub(super) physical: HashMap<CUmemGenericAllocationHandle, Physical>,
    pub(super) arrays: Table<CUarray, Array>,
    /// Texture and surface objects.
    pub(super) objects: HashMap<u64, Object>,
    pub(super) modules: Table<CUmodule, LoadedModule>,
    pub(super) functions: Table<CUfunction, Function>,
    pub(super) libraries: Table<CUlibrary, Library>,
    /// By the graph that each is building.
    pub(super) captures: Table<CUgraph, Capture>,
    pub(super) graphs: Table<CUgraph, Graph>,
    /// Each node's graph, and its index there.
    pub(super) nodes: HashMap<CUgraphNode, (CUgraph, usize)>,
    pub(super) executables: Table<CUgraphExec, Executable>,
}

/// What the driver keeps for each thread of the host.
#[derive(Default)]
pub(super) struct HostThread {
    /// The last one is current.
    pub(super) contexts: Vec<CUcontext>,
    /// What there is to say about the thread's last failed call.
    pub(super) refusal: String,
}

impl State {
    pub(super) fn new(config: Config) -> Self {
        let mut pools = Table::default();
        let devices = (0..config.devices).map(|ordinal| {
            let pool = CUmemoryPool(fresh_handle());
            pools.insert(pool, Pool::new(ordinal, 0));
            Device::new(pool)
        });
        Self {
            config,
            initialized: false,
            calls: Calls::default(),
            schedule: Schedule::new(config.kernels.seed),
            memory: Arc::new(Memory::new(config.kernels.strict)),
            devices: devices.collect(),
            threads: HashMap::new(),
            contexts: Table::default(),
            spare_context_handles: Vec::new(),
            streams: Table::default(),
            events: Table::default(),
            allocations: BTreeMap::new(),
            pools,
            reservations: BTreeMap::new(),
            physical: HashMap::new(),
            arrays: Table::default(),
            objects: HashMap::new(),
            modules: Table::default(),
            functions: Table::default(),
            libraries: Table::default(),
            captures: Table::default(),
            graphs: Table::default(),
            nodes: HashMap::new(),
            executables: Table::default(),
        }
    }

    /// The calling thread's part of the state.
    pub(super) fn thread(&mut self) -> &mut HostThread {
        self.threads.entry(thread::current().id()).or_default()
    }
}

/// A number that nothing else in the process has had, so that a stale handle is always noticed.
pub(super) fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0x1000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub(super) fn fresh_handle() -> *mut c_void {
    std::ptr::without_provenance_mut(fresh_id() as usize * 16)
}

/// Resources by handle. Looking for an unknown handle refuses the call.
pub(super) struct Table<H, T>(HashMap<H, T>);

impl<H: Eq + Hash, T> Table<H, T> {
    pub(super) fn find(&self, handle: H) -> Result<&T> {
        Ok(self.0.get(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)?)
    }

    pub(super) fn find_mut(&mut self, handle: H) -> Result<&mut T> {
        Ok(self.0.get_mut(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)?)
    }

    pub(super) fn take(&mut self, handle: H) -> Result<T> {
        Ok(self.0.remove(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)?)
    }
}

impl<H, T> Default for Table<H, T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<H, T> Deref for Table<H, T> {
    type Target = HashMap<H, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<H, T> DerefMut for Table<H, T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
