//! What the driver knows about a kernel, and the hints that it takes.

use cuda_rt_sys::driver::*;

use super::Function;
use crate::Context;
use crate::context::Loaded;
use crate::error::{Error, Result};
use crate::raw::out;

/// A kernel's use of resources, and its settings. See [`Function::attributes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionAttributes {
    /// The most threads that a block can have.
    pub max_threads_per_block: u32,
    /// The registers of each thread.
    pub registers: u32,
    /// The static shared memory of each block.
    pub static_shared_bytes: u32,
    /// The dynamic shared memory that is allowed so far. A launch that needs more raises it.
    pub max_dynamic_shared_bytes: u32,
    /// The constant memory that the source declares.
    pub constant_bytes: u32,
    /// The local memory of each thread, which holds spilled registers.
    pub local_bytes: u32,
    /// The compute capability that the PTX was made for, such as 90.
    pub ptx_version: u32,
    /// The compute capability of the machine code.
    pub binary_version: u32,
    /// Whether it was compiled to cache global loads in L1 too.
    pub caches_loads_in_l1: bool,
    /// See [`Function::set_shared_memory_carveout`].
    pub shared_memory_carveout: Option<u32>,
    /// Whether a launch has to give a cluster.
    pub needs_cluster: bool,
    /// The cluster that `__cluster_dims__` declares.
    pub cluster: Option<[u32; 3]>,
    /// Whether clusters of more than 8 blocks are allowed so far. A launch with one allows them.
    pub allows_large_clusters: bool,
    /// How a cluster's blocks are placed, as a `CUclusterSchedulingPolicy`.
    pub cluster_scheduling_policy: u32,
}

/// How a kernel would like on-chip memory split between shared memory and the L1 cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
#[non_exhaustive]
pub enum CachePreference {
    /// The driver decides.
    #[default]
    None = CU_FUNC_CACHE_PREFER_NONE,
    /// More shared memory.
    Shared = CU_FUNC_CACHE_PREFER_SHARED,
    /// More L1 cache.
    L1 = CU_FUNC_CACHE_PREFER_L1,
    /// As much of one as of the other.
    Equal = CU_FUNC_CACHE_PREFER_EQUAL,
}

impl Function {
    /// The kernel's use of resources, and its settings.
    #[doc(alias = "cuFuncGetAttribute")]
    pub fn attributes(&self) -> Result<FunctionAttributes> {
        let has_clusters = self.context.limits().clusters;
        self.context.call(format_args!("read the attributes of `{}`", self.name()), |d| {
            // SAFETY: the function is loaded, and the pointer is valid for the write.
            let signed = |which| out(|n| unsafe { d.cuFuncGetAttribute(n, which, self.as_raw()) });
            let get = |which| signed(which).map(i32::unsigned_abs);
            let of_clusters = |which| if has_clusters { get(which) } else { Ok(0) };
            let carveout = signed(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)?;
            Ok(FunctionAttributes {
                max_threads_per_block: self.loaded.max_threads,
                registers: get(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
                static_shared_bytes: self.loaded.static_shared_bytes,
                max_dynamic_shared_bytes: get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?,
                constant_bytes: get(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)?,
                local_bytes: get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
                ptx_version: get(CU_FUNC_ATTRIBUTE_PTX_VERSION)?,
                binary_version: get(CU_FUNC_ATTRIBUTE_BINARY_VERSION)?,
                caches_loads_in_l1: get(CU_FUNC_ATTRIBUTE_CACHE_MODE_CA)? != 0,
                shared_memory_carveout: carveout.try_into().ok(),
                needs_cluster: of_clusters(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET)? != 0,
                cluster: self.loaded.cluster,
                allows_large_clusters: of_clusters(
                    CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                )? != 0,
                cluster_scheduling_policy: of_clusters(
                    CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                )?,
            })
        })
    }

    /// Hints how many percent of the most shared memory to set aside, leaving the rest to the L1
    /// cache. `None` leaves it to the driver.
    #[doc(alias = "cuFuncSetAttribute")]
    pub fn set_shared_memory_carveout(&self, percent: Option<u32>) -> Result<()> {
        let value = match percent {
            None => -1,
            Some(percent @ 0..=100) => percent as i32,
            Some(percent) => {
                return Err(Error::invalid(format_args!(
                    "could not set the carve-out of `{}`: {percent} percent is more than 100",
                    self.name()
                )));
            }
        };
        let which = CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
        self.loaded.set_attribute(&self.context, "set the carve-out of", which, value)
    }

    /// A coarser hint than [`Function::set_shared_memory_carveout`], which wins over it.
    #[doc(alias = "cuFuncSetCacheConfig")]
    pub fn set_cache_preference(&self, preference: CachePreference) -> Result<()> {
        // SAFETY: the function is loaded.
        self.context
            .call(format_args!("set the cache preference of `{}`", self.name()), |d| unsafe {
                d.cuFuncSetCacheConfig(self.as_raw(), preference as CUfunc_cache)
            })
    }
}

impl Loaded {
    /// Opts in to clusters that not every device can run.
    pub(crate) fn allow_large_clusters(&self, context: &Context) -> Result<()> {
        let which = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
        self.set_attribute(context, "allow large clusters for", which, 1)
    }

    /// `verb` and the kernel's name complete the words "could not".
    pub(super) fn set_attribute(
        &self,
        context: &Context,
        verb: &str,
        which: CUfunction_attribute,
        value: i32,
    ) -> Result<()> {
        // SAFETY: the function is loaded.
        context.call(format_args!("{verb} `{}`", self.signature.name), |d| unsafe {
            d.cuFuncSetAttribute(self.raw, which, value)
        })
    }
}
