//! The public handle to a simulated machine.

use std::fmt;
use std::sync::Arc;

use cuda_rt_sys::driver::{CUresult, Driver, DriverError};

use super::SimulatorBuilder;
use super::builder::Config;
use super::calls::Trigger;
use super::entry::EntryPoints;
use super::memory::allocation::Origin;
use super::queue::executor::Executor;
use crate::Profile;

/// A simulated machine with its own devices, memory and driver. Clones refer to the same machine.
///
/// Make one with [`Simulator::builder`], and open its devices with `cuda_rt::Device::simulated`.
#[derive(Clone)]
pub struct Simulator {
    executor: Arc<Executor>,
    driver: Arc<Driver>,
}

/// A kind of thing that a program gets from the driver and must give back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// A created context, or a retained primary one.
    Context,
    /// A created stream.
    Stream,
    /// An event.
    Event,
    /// An allocation on a device, from a pool or not, or an opened handle to one.
    DeviceMemory,
    /// Pinned or registered host memory.
    HostMemory,
    /// A managed allocation.
    ManagedMemory,
    /// A created pool.
    Pool,
    /// A reserved address range, a handle to physical memory, or a mapping.
    VirtualMemory,
    /// A module or a library.
    Module,
    /// A graph, instantiated or not.
    Graph,
    /// An array.
    Array,
    /// A texture or surface object.
    Texture,
}

impl Resource {
    const ALL: [Self; 12] = [
        Self::Context,
        Self::Stream,
        Self::Event,
        Self::DeviceMemory,
        Self::HostMemory,
        Self::ManagedMemory,
        Self::Pool,
        Self::VirtualMemory,
        Self::Module,
        Self::Graph,
        Self::Array,
        Self::Texture,
    ];
}

impl Simulator {
    /// Starts from the default settings.
    pub fn builder() -> SimulatorBuilder {
        SimulatorBuilder::default()
    }

    pub(crate) fn with_config(config: Config) -> Self {
        let executor = Executor::new(config);
        Self { driver: Driver::new(EntryPoints(executor.clone())), executor }
    }

    /// The machine's driver, which keeps the machine alive.
    #[doc(hidden)]
    pub fn driver(&self) -> Arc<Driver> {
        self.driver.clone()
    }

    /// What the kernels that have finished so far did. It is empty unless the simulator was built
    /// with [`profile`](SimulatorBuilder::profile).
    pub fn profile(&self) -> Profile {
        self.executor.lock().recorder.profile()
    }

    /// Makes the `nth` driver call from now (1 is the next) do nothing and return `code`.
    pub fn fail_call(&self, nth: u64, code: CUresult) {
        let calls = &mut self.executor.lock().calls;
        calls.injected.push((Trigger::Total(calls.total.saturating_add(nth)), code));
    }

    /// Makes the next call of `function`, a symbol name such as `cuMemAlloc_v2`, do nothing and
    /// return `code`.
    pub fn fail_function(&self, function: &str, code: CUresult) {
        self.executor.lock().calls.injected.push((Trigger::Function(function.into()), code));
    }

    /// How many driver calls have been made.
    pub fn calls(&self) -> u64 {
        self.executor.lock().calls.total
    }

    /// How many times `function`, a symbol name, has been called.
    pub fn calls_to(&self, function: &str) -> u64 {
        self.executor.lock().calls.by_function.get(function).copied().unwrap_or(0)
    }

    /// The last 1,024 calls that failed, oldest first, except those that answered "not ready".
    ///
    /// This shows what a destructor had to ignore, such as a second free.
    pub fn failures(&self) -> Vec<DriverError> {
        self.executor.lock().calls.failures.iter().copied().collect()
    }

    /// How many resources of a kind have not been given back. A queued free counts as done.
    pub fn live(&self, resource: Resource) -> usize {
        let state = self.executor.lock();
        let allocations = |wanted: fn(&Origin) -> bool| {
            state.allocations.values().filter(|allocation| wanted(&allocation.origin)).count()
        };
        match resource {
            Resource::Context => state.contexts.len(),
            Resource::Stream => state.streams.values().filter(|stream| !stream.is_default).count(),
            Resource::Event => state.events.len(),
            Resource::DeviceMemory => allocations(|origin| {
                matches!(origin, Origin::Device | Origin::Pool(_) | Origin::Imported)
            }),
            Resource::HostMemory => {
                allocations(|origin| matches!(origin, Origin::Pinned | Origin::Registered))
            }
            Resource::ManagedMemory => allocations(|origin| matches!(origin, Origin::Managed(_))),
            Resource::Pool => {
                state.pools.values().filter(|pool| pool.open).count() - state.devices.len()
            }
            Resource::VirtualMemory => {
                let mappings = allocations(|origin| matches!(origin, Origin::Mapped(_)));
                let handles = state.physical.values().filter(|memory| memory.has_handle).count();
                state.reservations.len() + handles + mappings
            }
            Resource::Module => {
                let loaded = state.modules.values().filter(|module| module.library.is_none());
                loaded.count() + state.libraries.len()
            }
            Resource::Graph => state.graphs.len() + state.executables.len(),
            Resource::Array => state.arrays.len(),
            Resource::Texture => state.objects.len(),
        }
    }

    /// Each kind of resource that has live ones, with their number. Empty if nothing has leaked.
    ///
    /// Destroying a context gives back what belongs to it, which pools and their memory do not.
    pub fn leaks(&self) -> Vec<(Resource, usize)> {
        let counts = Resource::ALL.into_iter().map(|resource| (resource, self.live(resource)));
        counts.filter(|&(_, count)| count > 0).collect()
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = self.executor.lock().config;
        f.debug_tuple("Simulator").field(&config).finish()
    }
}
