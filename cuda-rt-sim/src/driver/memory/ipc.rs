//! Memory handles for other processes.
//!
//! No other process can see a simulated machine, so another context of it stands in for one. A real
//! driver refuses that.

use std::ffi::c_char;

use cuda_rt_sys::driver::*;

use super::allocation::{Allocation, Origin};
use crate::driver::{Out, Result, State, require, valid};
use crate::memory::reserve;

fn handle_of(allocation: &Allocation) -> CUipcMemHandle {
    let mut handle = CUipcMemHandle::default();
    let bytes = allocation.id.to_le_bytes().into_iter().chain(std::process::id().to_le_bytes());
    handle.reserved.iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = byte as c_char);
    handle
}

impl State {
    pub(crate) fn cuIpcGetMemHandle(
        &mut self,
        handle: Out<CUipcMemHandle>,
        address: CUdeviceptr,
    ) -> Result {
        self.current()?;
        let found = self.allocation_at(address).filter(|(_, found)| found.origin == Origin::Device);
        handle.set(handle_of(found.ok_or(CUDA_ERROR_INVALID_VALUE)?.1))
    }

    pub(crate) fn cuIpcOpenMemHandle_v2(
        &mut self,
        address: Out<CUdeviceptr>,
        handle: CUipcMemHandle,
        flags: u32,
    ) -> Result {
        let (context, device) = self.current()?;
        valid(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)?;
        let mut allocations = self.allocations.iter();
        let found = allocations.find(|(_, found)| handle_of(found).reserved == handle.reserved);
        let (&source, exported) = found.ok_or(CUDA_ERROR_INVALID_HANDLE)?;
        require(exported.context != context, CUDA_ERROR_INVALID_CONTEXT)?;
        let imported = Allocation::new(exported.len, exported.device, context, Origin::Imported);

        let region = self.memory.find(source).ok_or(CUDA_ERROR_INVALID_HANDLE)?;
        let base = reserve(imported.len).ok_or(CUDA_ERROR_OUT_OF_MEMORY)?;
        valid(self.memory.map(base, imported.len, region.storage(), 0, imported.device))?;
        self.memory.find(base).inspect(|mapping| mapping.set_access(device, true, true));
        self.allocations.insert(base, imported);
        address.set(base)
    }

    pub(crate) fn cuIpcCloseMemHandle(&mut self, base: CUdeviceptr) -> Result {
        self.free_now(base, |origin| *origin == Origin::Imported)
    }
}
