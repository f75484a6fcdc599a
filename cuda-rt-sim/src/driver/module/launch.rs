//! Checks a launch and captures its arguments.

use std::ffi::c_void;
use std::sync::{Arc, Weak};

use cuda_rt_sys::driver::*;

use crate::driver::arguments::slice;
use crate::driver::device::{MAX_BLOCK, MAX_GRID, WARP_SIZE};
use crate::driver::queue::work::Work;
use crate::driver::{Failure, Result, State, require, valid};
use crate::machine::{Kernel, Launch, Module, Settings};
use crate::memory::Memory;
use crate::profile::Recorder;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(super) cluster: Option<[u32; 3]>,
    pub(super) shared_bytes: u32,
    pub(super) cooperative: bool,
}

impl Shape {
    /// # Safety
    /// `config` must have as many attributes as it says.
    pub(super) unsafe fn of(config: &CUlaunchConfig) -> Result<Self> {
        let mut shape = Self {
            grid: [config.gridDimX, config.gridDimY, config.gridDimZ],
            block: [config.blockDimX, config.blockDimY, config.blockDimZ],
            shared_bytes: config.sharedMemBytes,
            cooperative: false,
            cluster: None,
        };
        // SAFETY: the caller gives the array's length.
        for attribute in unsafe { slice(config.attrs, config.numAttrs as usize) }? {
            match attribute.id {
                CU_LAUNCH_ATTRIBUTE_COOPERATIVE => {
                    // SAFETY: the id says which member is set.
                    shape.cooperative = unsafe { attribute.value.cooperative } != 0;
                }
                CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => {
                    // SAFETY: as above.
                    let CUclusterDim { x, y, z } = unsafe { attribute.value.clusterDim };
                    shape.cluster = Some([x, y, z]);
                }
                // Hints, which a launch is free to ignore.
                CU_LAUNCH_ATTRIBUTE_IGNORE
                | CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
                | CU_LAUNCH_ATTRIBUTE_PRIORITY
                | CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
                | CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {}
                id => {
                    let report = format!("the simulator does not support launch attribute {id}");
                    return Err(Failure { code: CUDA_ERROR_NOT_SUPPORTED, report });
                }
            }
        }
        Ok(shape)
    }
}

pub(crate) struct KernelLaunch {
    pub(crate) kernel: Arc<Kernel>,
    module: Weak<Module>,
    context: CUcontext,
    pub(crate) shape: Shape,
    arguments: Vec<u8>,
    lending: Lending,
    device: usize,
    settings: Settings,
    recorder: Arc<Recorder>,
    /// The share of a multiprocessor's threads that it can fill.
    occupancy: f64,
}

impl KernelLaunch {
    pub(crate) fn run(&self, memory: &Memory) -> Result {
        let Some(_loaded) = self.module.upgrade() else {
            let name = &self.kernel.name;
            let report =
                format!("the module of `{name}` was unloaded before a launch of it had run");
            return Err(Failure { code: CUDA_ERROR_LAUNCH_FAILED, report });
        };
        let launch = Launch {
            grid: self.shape.grid,
            block: self.shape.block,
            cluster: self.shape.cluster,
            dynamic_shared_bytes: self.shape.shared_bytes as usize,
            parameters: &self.arguments,
            lending: &self.lending,
            cooperative: self.shape.cooperative,
            device: self.device,
            settings: self.settings,
        };
        let counts = self.kernel.run(memory, &launch)?;
        if self.settings.profile {
            self.recorder.record(&self.kernel, self.occupancy, &counts);
        }
        Ok(())
    }
}

/// Copies a launch's arguments, given one by one or packed, into the kernel's layout.
///
/// # Safety
/// `separate` and `extra` must be as `cuLaunchKernel` requires for this kernel.
unsafe fn gather(
    kernel: &Kernel,
    separate: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> Result<Vec<u8>> {
    let mut arguments = vec![0; kernel.parameter_bytes];
    if !extra.is_null() {
        valid(separate.is_null())?;
        // SAFETY: the caller's promise.
        let packed = unsafe { packed_arguments(extra) }?;
        require(packed.len() <= kernel.parameter_bytes, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)?;
        arguments[..packed.len()].copy_from_slice(packed);
        return Ok(arguments);
    }
    // SAFETY: there is a pointer for each parameter.
    let pointers = unsafe { slice(separate, kernel.parameters.len()) }?;
    for (parameter, pointer) in kernel.parameters.iter().zip(pointers) {
        // SAFETY: each leads to a value of its parameter's size.
        let value = unsafe { slice(pointer.cast::<u8>(), parameter.size) }?;
        arguments[parameter.offset..][..parameter.size].copy_from_slice(value);
    }
    Ok(arguments)
}

/// # Safety
/// `extra` must be a list of keys and values that ends with `CU_LAUNCH_PARAM_END`.
unsafe fn packed_arguments<'a>(mut extra: *mut *mut c_void) -> Result<&'a [u8]> {
    let mut start = std::ptr::null();
    let mut len = 0;
    // SAFETY: each key but the last is followed by its value, and that by another key.
    unsafe {
        loop {
            match (*extra).addr() {
                CU_LAUNCH_PARAM_END_AS_INT => return slice(start, len),
                CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT => start = (*extra.add(1)).cast(),
                CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT => len = slice((*extra.add(1)).cast(), 1)?[0],
                _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
            }
            extra = extra.add(2);
        }
    }
}

impl State {
    /// # Safety
    /// `separate` and `extra` must be as `cuLaunchKernel` requires for this kernel.
    unsafe fn prepare_launch(
        &mut self,
        mut handle: CUfunction,
        shape: Shape,
        separate: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Result<Arc<KernelLaunch>> {
        let (borrower, lending) = std::mem::take(&mut self.thread().lending);
        let lending = if borrower == handle { lending } else { Lending::default() };
        if !self.functions.contains_key(&handle) {
            // A library's kernel may stand in for a function.
            handle = self.function_of(CUkernel(handle.0))?;
        }
        let function = self.functions.find(handle)?;
        let Shape { grid, block, shared_bytes, cooperative, .. } = shape;
        let within =
            |size: [u32; 3], max: [u32; 3]| (0..3).all(|i| (1..=max[i]).contains(&size[i]));
        valid(within(grid, MAX_GRID) && within(block, MAX_BLOCK))?;
        valid(function.kernel.required_block.is_none_or(|required| required == block))?;
        function.kernel.check()?;
        let threads = block.iter().product();
        let resident = function.blocks_per_multiprocessor(threads, shared_bytes as _);
        valid(resident > 0)?;
        let blocks: u64 = grid.map(u64::from).iter().product();
        let shape = Shape { cluster: function.cluster_of(&shape)?, ..shape };
        let fits = !cooperative || blocks <= function.resident_blocks(&shape);
        require(fits, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)?;

        let context = self.contexts.find(function.context)?;
        let heap_bytes = context.limits[CU_LIMIT_MALLOC_HEAP_SIZE as usize];
        let stack_bytes = context.limits[CU_LIMIT_STACK_SIZE as usize];
        Ok(Arc::new(KernelLaunch {
            kernel: function.kernel.clone(),
            module: function.module.clone(),
            context: function.context,
            shape,
            // SAFETY: the caller's promise.
            arguments: unsafe { gather(&function.kernel, separate, extra) }?,
            lending,
            device: context.device,
            settings: Settings { heap_bytes, stack_bytes, ..self.config.kernels },
            recorder: self.recorder.clone(),
            occupancy: f64::from(resident * threads.next_multiple_of(WARP_SIZE))
                / f64::from(self.config.architecture.threads_per_multiprocessor),
        }))
    }

    unsafe fn launch(
        &mut self,
        function: CUfunction,
        shape: Shape,
        stream: CUstream,
        separate: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Result {
        let target = self.target(stream)?;
        // SAFETY: the caller's duty is the same.
        let launch = unsafe { self.prepare_launch(function, shape, separate, extra) };
        let launch = launch.map_err(|refusal| self.ruin_capture(target, refusal))?;
        require(launch.context == target.context, CUDA_ERROR_INVALID_HANDLE)?;
        self.submit(target, Work::Launch(launch))
    }

    pub(crate) unsafe fn cuLaunchKernel(
        &mut self,
        function: CUfunction,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: CUstream,
        separate: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Result {
        let grid = [grid_x, grid_y, grid_z];
        let block = [block_x, block_y, block_z];
        let shape = Shape { grid, block, cluster: None, shared_bytes, cooperative: false };
        // SAFETY: the caller's duty is the same.
        unsafe { self.launch(function, shape, stream, separate, extra) }
    }

    pub(crate) unsafe fn cuLaunchCooperativeKernel(
        &mut self,
        function: CUfunction,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: CUstream,
        separate: *mut *mut c_void,
    ) -> Result {
        let grid = [grid_x, grid_y, grid_z];
        let block = [block_x, block_y, block_z];
        let shape = Shape { grid, block, cluster: None, shared_bytes, cooperative: true };
        // SAFETY: the caller's duty is the same.
        unsafe { self.launch(function, shape, stream, separate, std::ptr::null_mut()) }
    }

    pub(crate) unsafe fn cuLaunchKernelEx(
        &mut self,
        config: &CUlaunchConfig,
        function: CUfunction,
        separate: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Result {
        // SAFETY: the caller gives a valid configuration.
        let shape = unsafe { Shape::of(config) }?;
        // SAFETY: the caller's duty is the same.
        unsafe { self.launch(function, shape, config.hStream, separate, extra) }
    }
}
