//! A kernel's attributes, and how many of its blocks fit on a multiprocessor.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::{Arc, Weak};

use cuda_rt_sys::driver::*;

use crate::architecture::{Architecture, SHARED_PER_BLOCK, threads_with};
use crate::driver::arguments::MaybeOut;
use crate::driver::device::*;
use crate::driver::entry::in_callback;
use crate::driver::{Out, Result, State, valid};
use crate::machine::{Kernel, Module};

/// PTX has no register count. With this one, registers never limit occupancy.
const ASSUMED_REGISTERS: u32 = 32;

pub(crate) struct Function {
    name: CString,
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) module: Weak<Module>,
    pub(crate) context: CUcontext,
    pub(crate) max_dynamic_shared: usize,
    carveout: c_int,
    pub(super) allows_large_clusters: bool,
    pub(super) architecture: Architecture,
}

impl Function {
    pub(crate) fn new(
        name: &CStr,
        kernel: Arc<Kernel>,
        module: &Arc<Module>,
        context: CUcontext,
    ) -> Self {
        let max_dynamic_shared = SHARED_PER_BLOCK.saturating_sub(kernel.static_shared_bytes);
        let architecture = module.architecture;
        let module = Arc::downgrade(module);
        Self {
            name: name.into(),
            kernel,
            module,
            context,
            max_dynamic_shared,
            carveout: -1,
            allows_large_clusters: false,
            architecture,
        }
    }

    fn registers(&self) -> u32 {
        self.kernel.usage().map_or(ASSUMED_REGISTERS, |usage| usage.registers)
    }

    pub(crate) fn max_threads(&self) -> u32 {
        let required = self.kernel.required_block.map(|block| block.iter().product());
        let bound = self.kernel.max_threads.or(required).unwrap_or(u32::MAX);
        bound.min(MAX_THREADS_PER_BLOCK).min(threads_with(self.registers()))
    }

    pub(crate) fn blocks_per_multiprocessor(&self, threads: u32, dynamic_shared: usize) -> u32 {
        if threads > self.max_threads() || dynamic_shared > self.max_dynamic_shared {
            return 0;
        }
        let shared = self.kernel.static_shared_bytes + dynamic_shared;
        self.architecture.resident_blocks(threads, self.registers(), shared)
    }
}

fn positive(value: c_int) -> Result<u32> {
    valid(value > 0).map(|()| value as u32)
}

impl State {
    pub(crate) fn cuFuncGetName(&self, name: Out<*const c_char>, function: CUfunction) -> Result {
        name.set(self.functions.find(function)?.name.as_ptr())
    }

    pub(crate) fn cuFuncGetParamInfo(
        &self,
        function: CUfunction,
        index: usize,
        offset: Out<usize>,
        size: MaybeOut<usize>,
    ) -> Result {
        let parameters = &self.functions.find(function)?.kernel.parameters;
        let parameter = parameters.get(index).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        offset.set(parameter.offset)?;
        size.set(parameter.size)
    }

    pub(crate) fn cuFuncGetAttribute(
        &mut self,
        value: Out<c_int>,
        attribute: CUfunction_attribute,
        function: CUfunction,
    ) -> Result {
        self.healthy(self.functions.find(function)?.context)?;
        let function = self.functions.find(function)?;
        value.set(match attribute {
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => function.max_threads() as c_int,
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => function.kernel.static_shared_bytes as c_int,
            CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES => function.kernel.constant_bytes as c_int,
            CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => function.kernel.local_bytes as c_int,
            CU_FUNC_ATTRIBUTE_NUM_REGS => function.registers() as c_int,
            CU_FUNC_ATTRIBUTE_PTX_VERSION => function.kernel.capability as c_int,
            CU_FUNC_ATTRIBUTE_BINARY_VERSION => function.architecture.capability as c_int,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.max_dynamic_shared as c_int,
            CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => function.carveout,
            CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET => function.kernel.needs_cluster.into(),
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH..=CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH => {
                let axis = (attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH) as usize;
                function.kernel.required_cluster.map_or(0, |cluster| cluster[axis] as c_int)
            }
            CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED => {
                function.allows_large_clusters.into()
            }
            other if other <= CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE => 0,
            _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
        })
    }

    pub(crate) fn cuFuncSetAttribute(
        &mut self,
        function: CUfunction,
        attribute: CUfunction_attribute,
        value: c_int,
    ) -> Result {
        let function = self.functions.find_mut(function)?;
        let room =
            function.architecture.max_shared().saturating_sub(function.kernel.static_shared_bytes);
        match (attribute, value) {
            (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 0..) if value as usize <= room => {
                function.max_dynamic_shared = value as usize;
            }
            (CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1..=100) => {
                function.carveout = value;
            }
            (CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 0 | 1)
                if function.architecture.has_clusters() =>
            {
                function.allows_large_clusters = value == 1;
            }
            _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
        }
        Ok(())
    }

    pub(crate) fn cuFuncSetCacheConfig(
        &self,
        function: CUfunction,
        config: CUfunc_cache,
    ) -> Result {
        self.functions.find(function)?;
        valid(config <= CU_FUNC_CACHE_PREFER_EQUAL)
    }

    pub(crate) fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        &self,
        blocks: Out<c_int>,
        function: CUfunction,
        threads: c_int,
        dynamic_shared: usize,
        _flags: u32,
    ) -> Result {
        let function = self.functions.find(function)?;
        blocks.set(function.blocks_per_multiprocessor(positive(threads)?, dynamic_shared) as c_int)
    }

    pub(crate) unsafe fn cuOccupancyMaxPotentialBlockSizeWithFlags(
        &self,
        min_grid: Out<c_int>,
        block: Out<c_int>,
        function: CUfunction,
        shared_for: CUoccupancyB2DSize,
        dynamic_shared: usize,
        limit: c_int,
        _flags: u32,
    ) -> Result {
        let function = self.functions.find(function)?;
        let limit =
            if limit == 0 { u32::MAX } else { positive(limit)? }.min(function.max_threads());
        let sizes = (1..=limit.div_ceil(WARP_SIZE)).map(|warps| (warps * WARP_SIZE).min(limit));
        let choices = sizes.map(|threads| {
            // SAFETY: the caller vouches for its function.
            let shared = shared_for.map(|get| in_callback(|| unsafe { get(threads as c_int) }));
            (threads, function.blocks_per_multiprocessor(threads, shared.unwrap_or(dynamic_shared)))
        });
        // Of equally good sizes, the largest wins.
        let best = choices.filter(|&(_, blocks)| blocks > 0).max_by_key(|(t, blocks)| t * blocks);
        let (threads, blocks) = best.unwrap_or((0, 0));
        min_grid.set((blocks * MULTIPROCESSORS) as c_int)?;
        block.set(threads as c_int)
    }
}
