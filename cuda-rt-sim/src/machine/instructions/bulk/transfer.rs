//! Bulk copies between their issue and their end.

use cuda_rt_sys::driver::CUDA_ERROR_ILLEGAL_INSTRUCTION;

use super::layout::{Chunk, Plan};
use crate::isa::{Atomic, LANES};
use crate::machine::address::Space;
use crate::machine::race::{CHUNK_BYTES, Strength};
use crate::machine::run::{Executor, Step, Target, Undefined, Usage, lanes};

/// A warp with more stores than this in flight finishes them unasked.
const MAX_STORES: usize = 1 << 10;

/// Up to a chunk of data, and the address that it is for.
#[derive(Clone, Copy)]
struct Parcel {
    address: u64,
    size: usize,
    bytes: [u8; CHUNK_BYTES],
    undefined: Undefined,
}

impl Parcel {
    /// Fills it from `offset` on.
    fn load(&mut self, offset: usize, source: &Target, undefined: Undefined) {
        for index in 0..source.size {
            self.bytes[offset + index] = source.get(index, 1) as u8;
            self.undefined.0[offset + index] = undefined.0[index];
        }
    }

    /// Says whether `target` held the same before.
    fn store(&self, target: &Target) -> bool {
        let bytes = || self.bytes.iter().take(self.size).map(|&byte| u64::from(byte)).enumerate();
        let unchanged = bytes().all(|(index, byte)| target.get(index, 1) == byte);
        bytes().for_each(|(index, byte)| target.set(index, 1, byte));
        unchanged
    }
}

struct Load {
    pc: u32,
    /// The [`Target::key`] of its barrier.
    barrier: u64,
    parcels: Vec<Parcel>,
    /// Whether its chunks count as in flight. Those of `st.async` do not, as threads share them.
    holds_chunks: bool,
}

/// A cluster's loads in flight, oldest first.
#[derive(Default)]
pub(in crate::machine) struct BulkLoads(Vec<Load>);

impl BulkLoads {
    pub(in crate::machine) fn clear(&mut self) {
        self.0.clear();
    }
}

struct Store {
    pc: u32,
    lane: usize,
    /// How many groups the lane had committed before it.
    group: u64,
    /// The shared memory that it has yet to let go of.
    sources: Vec<Target>,
    parcels: Vec<Parcel>,
    reduction: Option<Atomic>,
}

/// A warp's stores in flight, oldest first.
#[derive(Default)]
pub(in crate::machine) struct BulkStores {
    pending: Vec<Store>,
    commits: [u64; LANES],
}

impl BulkStores {
    pub(super) fn commit(&mut self, active: u32) {
        lanes(active).for_each(|lane| self.commits[lane] += 1);
    }
}

impl Executor<'_> {
    /// Issues a load to the block that its addresses name, or to each of `blocks`.
    pub(super) fn start_load(
        &mut self,
        lane: usize,
        plan: &Plan,
        barrier: u64,
        blocks: Option<u32>,
    ) -> Step {
        let Some(first) = plan.chunks.first() else { return Ok(()) };
        let blocks = blocks.unwrap_or(1 << self.owner_of(first.near).0);
        let size = self.run.cluster_blocks;
        if blocks >> size != 0 {
            let problem = format!("a copy to the blocks {blocks:#b} of a cluster of {size}");
            let advice = "Launch a larger cluster, or change the mask.";
            return Err(self.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, &problem, advice));
        }
        let mut parcels = Vec::with_capacity(plan.chunks.len());
        for chunk in &plan.chunks {
            let bytes = std::array::from_fn(|index| plan.fill.to_le_bytes()[index % 2]);
            let mut parcel = Parcel {
                address: chunk.near,
                size: CHUNK_BYTES,
                bytes,
                undefined: Undefined::default(),
            };
            for (offset, size) in plan.accesses(chunk) {
                let address = (plan.far_space, chunk.far.wrapping_add(offset as u64));
                let source = self.reach(lane, address, size, Usage::Read)?;
                self.note_read(&source, Strength::Plain)?;
                parcel.load(offset, &source, self.undefined_in(&source));
            }
            parcels.push(parcel);
        }
        let pc = self.path.pc;
        for rank in lanes(blocks) {
            let mut parcels = parcels.clone();
            for parcel in &mut parcels {
                parcel.address = self.address_in(parcel.address, rank);
                let target =
                    self.reach(lane, (Space::Shared, parcel.address), CHUNK_BYTES, Usage::Write)?;
                self.note_claim(&target, Strength::Plain, false)?;
                self.cluster.in_flight.begin(target.offset, true, pc);
            }
            let barrier =
                self.barrier_key(lane, (Space::Shared, self.address_in(barrier, rank)))?;
            self.cluster.loads.0.push(Load { pc, barrier, parcels, holds_chunks: true });
        }
        Ok(())
    }

    /// Issues an `st.async` of `data`.
    pub(super) fn start_send(
        &mut self,
        lane: usize,
        data: &[u8],
        to: (Space, u64),
        barrier: (Space, u64),
    ) -> Step {
        let size = data.len();
        let (space, address) = to.0.resolve(to.1);
        if space != Space::Shared {
            let problem = format!("an `st.async` to {:#x}, which is not in shared memory", to.1);
            return Err(self.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, &problem, ""));
        }
        let target = self.reach(lane, to, size, Usage::Write)?;
        self.note_claim(&target, Strength::Plain, false)?;
        let mut bytes = [0; CHUNK_BYTES];
        bytes[..size].copy_from_slice(data);
        // Whoever waits for it resolves the address, perhaps in another block.
        let address = self.address_in(address, self.owner_of(address).0);
        let parcels = vec![Parcel { address, size, bytes, undefined: Undefined::default() }];
        let barrier = self.barrier_key(lane, barrier)?;
        let pc = self.path.pc;
        self.cluster.loads.0.push(Load { pc, barrier, parcels, holds_chunks: false });
        Ok(())
    }

    /// Checks the barrier that a load will count towards, and gives its key.
    fn barrier_key(&mut self, lane: usize, address: (Space, u64)) -> Step<u64> {
        let barrier = self.reach(lane, address, 8, Usage::Atomic)?;
        self.note_read(&barrier, Strength::Strong)?;
        self.require_written(&barrier)?;
        Ok(barrier.key())
    }

    /// Ends the oldest load that counts towards `barrier`, if there is one, and gives its size.
    pub(in crate::machine::instructions) fn deliver_load(
        &mut self,
        barrier: &Target,
    ) -> Step<Option<usize>> {
        let loads = &mut self.cluster.loads.0;
        let Some(index) = loads.iter().position(|load| load.barrier == barrier.key()) else {
            return Ok(None);
        };
        let Load { pc, parcels, holds_chunks, .. } = loads.remove(index);
        let mut targets = Vec::with_capacity(parcels.len());
        for parcel in &parcels {
            let target = self.reach(
                barrier.lane,
                (Space::Shared, parcel.address),
                parcel.size,
                Usage::Write,
            )?;
            parcel.store(&target);
            self.set_undefined(&target, |index| parcel.undefined.0[index]);
            if holds_chunks {
                self.cluster.in_flight.end(target.offset, true);
            }
            targets.push(target);
        }
        self.note_delivery(&targets, barrier, pc);
        Ok(Some(parcels.iter().map(|parcel| parcel.size).sum()))
    }

    pub(super) fn start_store(&mut self, lane: usize, plan: &Plan) -> Step {
        let pc = self.path.pc;
        let group = self.warp.stores.commits[lane];
        let reduction = plan.reduction;
        let mut store =
            Store { pc, lane, group, sources: Vec::new(), parcels: Vec::new(), reduction };
        for chunk in &plan.chunks {
            let source = self.reach(lane, (Space::Shared, chunk.near), CHUNK_BYTES, Usage::Read)?;
            self.note_read(&source, Strength::Plain)?;
            self.cluster.in_flight.begin(source.offset, false, pc);
            store.sources.push(source);
            // The hardware writes all of the chunk in which a row ends.
            let whole = Chunk { inside: chunk.inside.next_multiple_of(CHUNK_BYTES), ..*chunk };
            for (offset, size) in plan.accesses(&whole) {
                let address = chunk.far.wrapping_add(offset as u64);
                self.reach(lane, (Space::Global, address), size, Usage::Write)?;
                let part = source.part(offset, size);
                let mut parcel = Parcel {
                    address,
                    size,
                    bytes: [0; CHUNK_BYTES],
                    undefined: Undefined::default(),
                };
                parcel.load(0, &part, self.undefined_in(&part));
                store.parcels.push(parcel);
            }
        }
        self.warp.stores.pending.push(store);
        if self.warp.stores.pending.len() > MAX_STORES {
            self.finish_stores(0, true)?;
        }
        Ok(())
    }

    /// Has the active lanes' stores that `age` commits have followed let go of their shared memory,
    /// and with `writes` also end.
    pub(in crate::machine::instructions) fn finish_stores(
        &mut self,
        age: u64,
        writes: bool,
    ) -> Step {
        let wait = self.path.pc;
        for mut store in std::mem::take(&mut self.warp.stores.pending) {
            let is_due = self.active >> store.lane & 1 == 1
                && self.warp.stores.commits[store.lane] - store.group >= age;
            // A report names the copy, not the wait.
            self.path.pc = store.pc;
            if is_due {
                self.let_go(std::mem::take(&mut store.sources))?;
            }
            if is_due && writes {
                store.parcels.iter().try_for_each(|parcel| self.write_parcel(&store, parcel))?;
            } else {
                self.warp.stores.pending.push(store);
            }
        }
        self.path.pc = wait;
        Ok(())
    }

    /// Ends asynchronous reads of shared memory, which have lasted until now.
    pub(in crate::machine::instructions) fn let_go(&mut self, sources: Vec<Target>) -> Step {
        sources.iter().try_for_each(|source| {
            self.cluster.in_flight.end(source.offset, false);
            self.note_read(source, Strength::Plain)
        })
    }

    fn write_parcel(&mut self, store: &Store, parcel: &Parcel) -> Step {
        let target =
            self.reach(store.lane, (Space::Global, parcel.address), parcel.size, Usage::Write)?;
        if let Some(reduction) = store.reduction {
            self.require_written(&target)?;
            let value = u128::from_le_bytes(parcel.bytes) as u64;
            target.update(|old| reduction.apply(old, value, 0, false));
            self.note_write(&target, Strength::Strong, false)?;
        } else {
            let unchanged = parcel.store(&target);
            self.note_write(&target, Strength::Plain, unchanged)?;
        }
        self.set_undefined(&target, |index| parcel.undefined.0[index]);
        Ok(())
    }
}
