//! Contexts: their lifetime, each thread's current one, limits and peer access.

use std::collections::{HashMap, HashSet};
use std::ffi::c_int;
use std::thread::ThreadId;

use cuda_rt_sys::driver::*;

use super::arguments::MaybeOut;
use super::device::Device;
use super::queue::stream::GREATEST_PRIORITY;
use super::state::{fresh_handle, fresh_id};
use super::{Out, Result, State, Wait, require, valid};

/// By [`CUlimit`].
const DEFAULT_LIMITS: [usize; 7] = [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0];
/// The old flag `CU_CTX_MAP_HOST`, which a primary context always reports.
const MAPS_HOST: u32 = 8;
const MAX_STACK_BYTES: usize = 512 << 10;

pub(crate) struct Context {
    id: u64,
    pub(crate) device: usize,
    flags: u32,
    pub(crate) limits: [usize; 7],
    /// The contexts whose memory its kernels may use.
    pub(crate) peers: HashSet<CUcontext>,
    /// Each thread's default stream, and under `None` the legacy stream, made on first use.
    pub(crate) default_streams: HashMap<Option<ThreadId>, CUstream>,
}

impl Context {
    fn new(device: usize, flags: u32) -> Self {
        Self {
            id: fresh_id(),
            device,
            flags,
            limits: DEFAULT_LIMITS,
            peers: HashSet::new(),
            default_streams: HashMap::new(),
        }
    }
}

fn check_flags(flags: u32) -> Result {
    valid(flags <= 0xff && (flags & CU_CTX_SCHED_MASK).count_ones() <= 1)
}

impl State {
    /// A context that exists, whether or not it has faulted.
    fn context(&mut self, handle: CUcontext) -> Result<&mut Context> {
        require(!handle.is_null(), CUDA_ERROR_INVALID_CONTEXT)?;
        Ok(self.contexts.get_mut(&handle).ok_or(CUDA_ERROR_CONTEXT_IS_DESTROYED)?)
    }

    /// A context that exists and has not faulted.
    pub(crate) fn healthy(&mut self, handle: CUcontext) -> Result<&mut Context> {
        let device = self.context(handle)?.device;
        self.devices[device].check()?;
        self.context(handle)
    }

    /// The calling thread's context, in whatever condition, or null.
    pub(crate) fn bound(&mut self) -> CUcontext {
        self.thread().contexts.last().copied().unwrap_or_default()
    }

    /// The calling thread's context, which must be healthy, and its device.
    pub(crate) fn current(&mut self) -> Result<(CUcontext, usize)> {
        let handle = self.bound();
        Ok((handle, self.healthy(handle)?.device))
    }

    fn check_bindable(&self, handle: CUcontext) -> Result {
        let known = self.contexts.contains_key(&handle) || self.is_primary(handle);
        require(known, CUDA_ERROR_INVALID_CONTEXT)
    }

    fn is_primary(&self, handle: CUcontext) -> bool {
        self.devices.iter().any(|device| device.primary == handle)
    }

    /// Finishes a context's work, and then releases it with everything in it.
    fn destroy_context(&mut self, handle: CUcontext) -> Wait {
        Wait::new(self.schedule.ends(|source| source.context == handle), move |state| {
            let still_wanted =
                |device: &Device| device.primary == handle && device.primary_retains > 0;
            // Another thread may have retained it during the wait.
            if !state.devices.iter().any(still_wanted) {
                state.release_context(handle);
            }
            Ok(())
        })
    }

    fn release_context(&mut self, handle: CUcontext) {
        if self.contexts.remove(&handle).is_some() && !self.is_primary(handle) {
            self.spare_context_handles.push(handle);
        }
        self.abandon_captures(handle);
        self.streams.retain(|_, stream| stream.source.context != handle);
        self.events.retain(|_, event| event.context != handle);
        self.unload_modules(|module| module.context == handle);
        self.release_objects(handle);
        self.release_arrays(handle);
        self.release_allocations(handle);
        self.contexts.values_mut().for_each(|context| _ = context.peers.remove(&handle));
    }

    pub(crate) fn cuDevicePrimaryCtxRetain(
        &mut self,
        context: Out<CUcontext>,
        device: CUdevice,
    ) -> Result {
        let ordinal = self.ordinal(device)?;
        let device = &mut self.devices[ordinal];
        if !self.contexts.contains_key(&device.primary) {
            device.check()?;
        }
        device.primary_retains += 1;
        let fresh = || Context::new(ordinal, device.primary_flags);
        self.contexts.entry(device.primary).or_insert_with(fresh);
        context.set(device.primary)
    }

    pub(crate) fn cuDevicePrimaryCtxRelease_v2(&mut self, device: CUdevice) -> Result<Wait> {
        let ordinal = self.ordinal(device)?;
        let device = &mut self.devices[ordinal];
        require(device.primary_retains > 0, CUDA_ERROR_INVALID_CONTEXT)?;
        device.primary_retains -= 1;
        let primary = device.primary;
        let unused = device.primary_retains == 0;
        Ok(if unused { self.destroy_context(primary) } else { Wait::default() })
    }

    pub(crate) fn cuDevicePrimaryCtxReset_v2(&mut self, device: CUdevice) -> Result<Wait> {
        let primary = self.devices[self.ordinal(device)?].primary;
        Ok(Wait::new(self.schedule.ends(|source| source.context == primary), move |state| {
            state.release_context(primary);
            Ok(())
        }))
    }

    pub(crate) fn cuDevicePrimaryCtxGetState(
        &self,
        device: CUdevice,
        flags: Out<u32>,
        active: Out<c_int>,
    ) -> Result {
        let device = &self.devices[self.ordinal(device)?];
        flags.set(device.primary_flags)?;
        active.set(self.contexts.contains_key(&device.primary).into())
    }

    pub(crate) fn cuDevicePrimaryCtxSetFlags_v2(&mut self, device: CUdevice, flags: u32) -> Result {
        let ordinal = self.ordinal(device)?;
        check_flags(flags)?;
        self.devices[ordinal].primary_flags = flags;
        if let Some(context) = self.contexts.get_mut(&self.devices[ordinal].primary) {
            context.flags = flags;
        }
        Ok(())
    }

    pub(crate) fn cuCtxCreate_v2(
        &mut self,
        context: Out<CUcontext>,
        flags: u32,
        device: CUdevice,
    ) -> Result {
        let ordinal = self.ordinal(device)?;
        check_flags(flags)?;
        self.devices[ordinal].check()?;
        let handle = self.spare_context_handles.pop().unwrap_or_else(|| CUcontext(fresh_handle()));
        self.contexts.insert(handle, Context::new(ordinal, flags));
        self.thread().contexts.push(handle);
        context.set(handle)
    }

    pub(crate) fn cuCtxDestroy_v2(&mut self, handle: CUcontext) -> Result<Wait> {
        let created = self.contexts.contains_key(&handle) && !self.is_primary(handle);
        require(created, CUDA_ERROR_INVALID_CONTEXT)?;
        self.thread().contexts.pop_if(|current| *current == handle);
        Ok(self.destroy_context(handle))
    }

    pub(crate) fn cuCtxGetCurrent(&mut self, context: Out<CUcontext>) -> Result {
        context.set(self.bound())
    }

    pub(crate) fn cuCtxSetCurrent(&mut self, handle: CUcontext) -> Result {
        if !handle.is_null() {
            self.check_bindable(handle)?;
        }
        let stack = &mut self.thread().contexts;
        stack.pop();
        stack.extend(Some(handle).filter(|handle| !handle.is_null()));
        Ok(())
    }

    pub(crate) fn cuCtxPushCurrent_v2(&mut self, handle: CUcontext) -> Result {
        self.check_bindable(handle)?;
        self.thread().contexts.push(handle);
        Ok(())
    }

    pub(crate) fn cuCtxPopCurrent_v2(&mut self, popped: MaybeOut<CUcontext>) -> Result {
        popped.set(self.thread().contexts.pop().ok_or(CUDA_ERROR_INVALID_CONTEXT)?)
    }

    pub(crate) fn cuCtxGetDevice(&mut self, device: Out<CUdevice>) -> Result {
        let handle = self.bound();
        device.set(self.context(handle)?.device as CUdevice)
    }

    pub(crate) fn cuCtxGetFlags(&mut self, flags: Out<u32>) -> Result {
        let handle = self.bound();
        let implied = if self.is_primary(handle) { MAPS_HOST } else { 0 };
        flags.set(self.context(handle)?.flags | implied)
    }

    pub(crate) fn cuCtxGetId(&mut self, handle: CUcontext, id: Out<u64>) -> Result {
        let handle = if handle.is_null() { self.bound() } else { handle };
        id.set(self.context(handle)?.id)
    }

    pub(crate) fn cuCtxSynchronize(&mut self) -> Result<Wait> {
        let handle = self.bound();
        self.context(handle)?;
        self.forbid_captures_in(handle)?;
        Ok(Self::synchronize(handle, self.schedule.ends(|source| source.context == handle)))
    }

    pub(crate) fn cuCtxGetLimit(&mut self, value: Out<usize>, limit: CUlimit) -> Result {
        value.set(*self.limit(limit)?)
    }

    pub(crate) fn cuCtxSetLimit(&mut self, limit: CUlimit, value: usize) -> Result {
        valid(limit != CU_LIMIT_STACK_SIZE || value <= MAX_STACK_BYTES)?;
        valid(limit != CU_LIMIT_MAX_L2_FETCH_GRANULARITY || value <= 128)?;
        *self.limit(limit)? =
            if limit == CU_LIMIT_STACK_SIZE { value.next_multiple_of(16) } else { value };
        Ok(())
    }

    fn limit(&mut self, limit: CUlimit) -> Result<&mut usize> {
        let handle = self.bound();
        Ok(self.healthy(handle)?.limits.get_mut(limit as usize).ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }

    pub(crate) fn cuCtxGetStreamPriorityRange(
        &mut self,
        least: MaybeOut<c_int>,
        greatest: MaybeOut<c_int>,
    ) -> Result {
        self.current()?;
        least.set(0)?;
        greatest.set(GREATEST_PRIORITY)
    }

    pub(crate) fn cuCtxEnablePeerAccess(&mut self, peer: CUcontext, flags: u32) -> Result {
        let (handle, device) = self.current()?;
        valid(flags == 0)?;
        require(self.healthy(peer)?.device != device, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)?;
        require(self.healthy(handle)?.peers.insert(peer), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)?;
        self.update_all_access();
        Ok(())
    }

    pub(crate) fn cuCtxDisablePeerAccess(&mut self, peer: CUcontext) -> Result {
        let handle = self.bound();
        require(self.healthy(handle)?.peers.remove(&peer), CUDA_ERROR_PEER_ACCESS_NOT_ENABLED)?;
        self.update_all_access();
        Ok(())
    }
}
