//! Which clusters a kernel may be launched in, and how many of them fit on a device.

use std::ffi::c_int;

use cuda_rt_sys::driver::*;

use super::function::Function;
use super::launch::Shape;
use crate::driver::device::MULTIPROCESSORS;
use crate::driver::{Failure, Out, Result, State, require};

/// The most blocks in a cluster, and the most for a kernel that has opted in.
const PORTABLE_BLOCKS: u64 = 8;
const MAX_BLOCKS: u64 = 16;

fn volume(extents: [u32; 3]) -> u64 {
    extents.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

impl Function {
    fn max_cluster_blocks(&self) -> u64 {
        if self.allows_large_clusters { MAX_BLOCKS } else { PORTABLE_BLOCKS }
    }

    /// The cluster of a launch: the one that it asks for, or that the kernel declares.
    pub(super) fn cluster_of(&self, shape: &Shape) -> Result<Option<[u32; 3]>> {
        let declared = self.kernel.required_cluster;
        let Some(cluster) = shape.cluster.or(declared) else {
            return require(!self.kernel.needs_cluster, CUDA_ERROR_INVALID_CLUSTER_SIZE)
                .map(|()| None);
        };
        if !self.architecture.has_clusters() {
            let report =
                "clusters need sm_90: choose that with the simulator's `architecture`".into();
            return Err(Failure { code: CUDA_ERROR_NOT_SUPPORTED, report });
        }
        let is_valid = (1..=self.max_cluster_blocks()).contains(&volume(cluster))
            && declared.is_none_or(|declared| declared == cluster)
            && (0..3).all(|axis| shape.grid[axis].is_multiple_of(cluster[axis]));
        require(is_valid, CUDA_ERROR_INVALID_CLUSTER_SIZE).map(|()| Some(cluster))
    }

    /// How many blocks of a launch run at once. The device is small, but has room for any one cluster.
    pub(super) fn resident_blocks(&self, shape: &Shape) -> u64 {
        let threads = volume(shape.block).try_into().unwrap_or(u32::MAX).max(1);
        let each = self.blocks_per_multiprocessor(threads, shape.shared_bytes as usize);
        let cluster = shape.cluster.map_or(1, volume);
        match u64::from(each * MULTIPROCESSORS) {
            0 => 0,
            blocks => (blocks / cluster).max(1) * cluster,
        }
    }
}

impl State {
    pub(crate) unsafe fn cuOccupancyMaxPotentialClusterSize(
        &self,
        blocks: Out<c_int>,
        function: CUfunction,
        config: &CUlaunchConfig,
    ) -> Result {
        require(self.config.architecture.has_clusters(), CUDA_ERROR_NOT_SUPPORTED)?;
        let function = self.functions.find(function)?;
        // SAFETY: the caller gives a valid configuration.
        let shape = Shape { cluster: None, ..unsafe { Shape::of(config) }? };
        let most = function.kernel.required_cluster.map_or(function.max_cluster_blocks(), volume);
        blocks.set(if function.resident_blocks(&shape) > 0 { most as c_int } else { 0 })
    }

    pub(crate) unsafe fn cuOccupancyMaxActiveClusters(
        &self,
        clusters: Out<c_int>,
        function: CUfunction,
        config: &CUlaunchConfig,
    ) -> Result {
        let function = self.functions.find(function)?;
        // SAFETY: the caller gives a valid configuration.
        let mut shape = unsafe { Shape::of(config) }?;
        shape.cluster = function.cluster_of(&shape)?;
        let cluster = shape.cluster.ok_or(CUDA_ERROR_INVALID_CLUSTER_SIZE)?;
        clusters.set((function.resident_blocks(&shape) / volume(cluster)) as c_int)
    }
}
