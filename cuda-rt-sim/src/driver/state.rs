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
use super::builder::Config;
use super::calls::Calls;
use super::context::Context;
use super::device::Device;
use super::graph::Graph;
use super::graph::capture::Capture;
use super::graph::executable::Executable;
use super::memory::allocation::Allocation;
use super::memory::array::Array;
use super::memory::pool::Pool;
use super::memory::texture::Object;
use super::memory::virtual_memory::Physical;
use super::module::function::Function;
use super::module::{Library, LoadedModule};
use super::queue::event::Event;
use super::queue::schedule::Schedule;
use super::queue::stream::Stream;
use crate::memory::Memory;
use crate::profile::Recorder;

pub(crate) struct State {
    pub(crate) config: Config,
    pub(crate) initialized: bool,
    pub(crate) calls: Calls,
    pub(crate) schedule: Schedule,
    pub(crate) memory: Arc<Memory>,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) devices: Vec<Device>,
    pub(crate) threads: HashMap<ThreadId, HostThread>,
    pub(crate) contexts: Table<CUcontext, Context>,
    /// The handles of destroyed contexts. They are used again, as addresses are by a real driver.
    pub(crate) spare_context_handles: Vec<CUcontext>,
    pub(crate) streams: Table<CUstream, Stream>,
    pub(crate) events: Table<CUevent, Event>,
    /// By base address. A stream-ordered free leaves this at once, and `memory` when it runs.
    pub(crate) allocations: BTreeMap<u64, Allocation>,
    pub(crate) pools: Table<CUmemoryPool, Pool>,
    /// The length of each reserved address range, by its start.
    pub(crate) reservations: BTreeMap<u64, usize>,
    pub(crate) physical: HashMap<CUmemGenericAllocationHandle, Physical>,
    pub(crate) arrays: Table<CUarray, Array>,
    /// Texture and surface objects.
    pub(crate) objects: HashMap<u64, Object>,
    pub(crate) modules: Table<CUmodule, LoadedModule>,
    pub(crate) functions: Table<CUfunction, Function>,
    pub(crate) libraries: Table<CUlibrary, Library>,
    /// By the graph that each is building.
    pub(crate) captures: Table<CUgraph, Capture>,
    pub(crate) graphs: Table<CUgraph, Graph>,
    /// Each node's graph, and its index there.
    pub(crate) nodes: HashMap<CUgraphNode, (CUgraph, usize)>,
    pub(crate) executables: Table<CUgraphExec, Executable>,
}

/// What the driver keeps for each thread of the host.
#[derive(Default)]
pub(crate) struct HostThread {
    /// The last one is current.
    pub(crate) contexts: Vec<CUcontext>,
    /// What there is to say about the thread's last failed call.
    pub(crate) refusal: String,
    /// The kernel that it is about to launch, and what that is given.
    pub(crate) lending: (CUfunction, Lending),
}

impl State {
    pub(crate) fn new(config: Config) -> Self {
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
            recorder: Arc::default(),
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
    pub(crate) fn thread(&mut self) -> &mut HostThread {
        self.threads.entry(thread::current().id()).or_default()
    }
}

/// A number that nothing else in the process has had, so that a stale handle is always noticed.
pub(crate) fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0x1000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub(crate) fn fresh_handle() -> *mut c_void {
    std::ptr::without_provenance_mut(fresh_id() as usize * 16)
}

/// Resources by handle. Looking for an unknown handle refuses the call.
pub(crate) struct Table<H, T>(HashMap<H, T>);

impl<H: Eq + Hash, T> Table<H, T> {
    pub(crate) fn find(&self, handle: H) -> Result<&T> {
        Ok(self.0.get(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)?)
    }

    pub(crate) fn find_mut(&mut self, handle: H) -> Result<&mut T> {
        Ok(self.0.get_mut(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)?)
    }

    pub(crate) fn take(&mut self, handle: H) -> Result<T> {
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
