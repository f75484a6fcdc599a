//! Multicast objects.
//!
//! An object has memory of its own, which its mappings lead to. After each operation, the words
//! that were stored there go to every memory that is bound to it.

use std::collections::BTreeSet;

use cuda_rt_sys::driver::*;

use super::virtual_memory::{GRANULARITY, Physical};
use crate::driver::{Out, Result, State, require, valid};
use crate::memory::{Memory, POISON, reserve};

const WORD: usize = 4;

pub(crate) struct Multicast {
    team_size: usize,
    devices: BTreeSet<usize>,
    /// A private mapping of the object's own memory, which is poison between operations.
    inbox: u64,
    bindings: Vec<Binding>,
}

struct Binding {
    memory: CUmemGenericAllocationHandle,
    /// The part of the object that it stands for.
    offset: usize,
    len: usize,
    /// A private mapping of it.
    address: u64,
}

impl Multicast {
    pub(crate) fn is_complete(&self) -> bool {
        self.devices.len() == self.team_size
    }

    fn deliver(&self, len: usize, memory: &Memory) {
        let poison = (POISON as u32).to_le_bytes();
        let mut inbox = vec![0; len];
        if memory.read(self.inbox, &mut inbox).is_err() {
            return;
        }
        let words = inbox.as_chunks::<WORD>().0.iter().zip((0..).step_by(WORD));
        for (word, offset) in words.filter(|(word, _)| **word != poison) {
            for binding in
                self.bindings.iter().filter(|b| (b.offset..b.offset + b.len).contains(&offset))
            {
                _ = memory.write(binding.address + (offset - binding.offset) as u64, word);
            }
            _ = memory.write(self.inbox + offset as u64, &poison);
        }
    }
}

/// Maps part of some memory where only the driver will look.
fn map_privately(physical: &Physical, offset: usize, len: usize, memory: &Memory) -> Result<u64> {
    let address = reserve(len).ok_or(CUDA_ERROR_OUT_OF_MEMORY)?;
    valid(memory.map(address, len, &physical.storage, offset, physical.device)).map(|()| address)
}

impl State {
    pub(crate) fn deliver_multicasts(&self) {
        for Physical { storage, multicast, .. } in self.physical.values() {
            multicast.iter().for_each(|object| object.deliver(storage.len(), &self.memory));
        }
    }

    fn multicast(&mut self, handle: CUmemGenericAllocationHandle) -> Result<&mut Multicast> {
        Ok(self.physical(handle)?.multicast.as_mut().ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }

    fn unbind(&mut self, binding: Binding) {
        self.memory.free(binding.address);
        self.drop_mapping(binding.memory);
    }

    pub(crate) fn release_multicast(&mut self, object: Multicast) {
        self.memory.free(object.inbox);
        object.bindings.into_iter().for_each(|binding| self.unbind(binding));
    }

    pub(crate) fn cuMulticastGetGranularity(
        &self,
        granularity: Out<usize>,
        _: &CUmulticastObjectProp,
        _: CUmulticastGranularity_flags,
    ) -> Result {
        granularity.set(GRANULARITY)
    }

    pub(crate) fn cuMulticastCreate(
        &mut self,
        handle: Out<CUmemGenericAllocationHandle>,
        properties: &CUmulticastObjectProp,
    ) -> Result {
        let team_size = properties.numDevices as usize;
        let len = properties.size;
        valid((2..=self.devices.len()).contains(&team_size) && properties.flags == 0)?;
        require(properties.handleTypes == 0, CUDA_ERROR_NOT_SUPPORTED)?;
        let id = self.create_physical(0, len)?;
        let memory = self.memory.clone();
        let physical = self.physical(id)?;
        let inbox = map_privately(physical, 0, len, &memory)?;
        physical.multicast =
            Some(Multicast { team_size, devices: BTreeSet::new(), inbox, bindings: Vec::new() });
        handle.set(id)
    }

    pub(crate) fn cuMulticastAddDevice(
        &mut self,
        handle: CUmemGenericAllocationHandle,
        device: CUdevice,
    ) -> Result {
        let ordinal = self.ordinal(device)?;
        let object = self.multicast(handle)?;
        valid(!object.is_complete() && object.devices.insert(ordinal))
    }

    /// A real driver waits for the team to be complete, where this one refuses.
    pub(crate) fn cuMulticastBindMem(
        &mut self,
        handle: CUmemGenericAllocationHandle,
        offset: usize,
        memory: CUmemGenericAllocationHandle,
        memory_offset: usize,
        len: usize,
        flags: u64,
    ) -> Result {
        let aligned = (offset | memory_offset | len).is_multiple_of(GRANULARITY);
        let fits = offset.saturating_add(len) <= self.physical(handle)?.storage.len();
        valid(flags == 0 && aligned && fits && self.physical(memory)?.multicast.is_none())?;
        let device = self.physical(memory)?.device;
        let object = self.multicast(handle)?;
        valid(object.is_complete() && object.devices.contains(&device))?;
        let address = map_privately(&self.physical[&memory], memory_offset, len, &self.memory)?;
        self.physical(memory)?.mappings += 1;
        self.multicast(handle)?.bindings.push(Binding { memory, offset, len, address });
        Ok(())
    }
}
