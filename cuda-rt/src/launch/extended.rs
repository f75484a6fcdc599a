//! Launches with attributes: clusters, cooperative grids, and overlap with the previous kernel.

use std::ffi::c_void;
use std::fmt::Display;

use cuda_rt_sys::driver::*;

use super::config::{Dim3, Extent, Extras, LaunchConfig};
use super::shape::{Shape, refuse, within};
use crate::Context;
use crate::context::Loaded;
use crate::error::{Error, ErrorKind, Result};

/// The most blocks in a cluster that every device with clusters can run.
const PORTABLE_CLUSTER: u32 = 8;
/// No device has more blocks along one axis of a cluster.
const MAX_CLUSTER_EXTENT: u32 = 32;

/// A checked shape with its attributes, as `cuLaunchKernelEx` takes them.
#[derive(Clone, Copy)]
pub(crate) struct Extended {
    pub(crate) shape: Shape,
    pub(crate) cluster: Option<[u32; 3]>,
    cooperative: bool,
    overlaps: bool,
}

impl Extended {
    /// Whether a launch has attributes that `cuLaunchKernel` cannot take.
    #[inline(always)]
    pub(super) fn is_needed(config: &LaunchConfig, kernel: &Loaded) -> bool {
        config.extras != Extras::default() || kernel.cluster.is_some()
    }

    /// Checks what `config` and `kernel` ask for beyond `shape`, whose grid is rounded up to whole
    /// clusters if `config` gives only a problem to cover.
    pub(crate) fn of(
        config: &LaunchConfig,
        mut shape: Shape,
        kernel: &Loaded,
        context: &Context,
    ) -> Result<Self> {
        let limits = context.limits();
        let cluster = cluster_of(config, kernel, context)?;
        if let Some(cluster) = cluster {
            let whole = |axis: usize| i64::from(shape.grid[axis].next_multiple_of(cluster[axis]));
            let grid = Dim3::from(shape.grid);
            let whole = Dim3(std::array::from_fn(whole));
            if matches!(config.extent, Extent::Blocks(_)) && grid != whole {
                let cluster = Dim3::from(cluster);
                let reason = format!("its grid {grid:?} is no multiple of its cluster {cluster:?}");
                return Err(refuse(kernel, reason));
            }
            shape.grid = within(kernel, "grid", whole, 0, limits.grid)?;
            if cluster.iter().product::<u32>() > PORTABLE_CLUSTER {
                kernel.allow_large_clusters(context)?;
            }
        }
        let cooperative = config.extras.cooperative;
        let overlaps = config.extras.overlaps;
        if cooperative && !limits.cooperative {
            return Err(unsupported(kernel, "this device has no cooperative launches"));
        }
        // Overlap is only ever an opportunity. Code for an earlier GPU lacks the wait that it needs.
        Ok(Self { shape, cluster, cooperative, overlaps: overlaps && kernel.can_await_previous })
    }

    /// Refuses blocks that have to run at once and cannot.
    pub(super) fn check_residency(&self, kernel: &Loaded, context: &Context) -> Result<()> {
        let cluster = self.cluster.map_or(1, |cluster| cluster.iter().product::<u32>());
        if cluster > PORTABLE_CLUSTER {
            let most = kernel.max_cluster_size(context, self.shape)?;
            if cluster > most {
                let reason = format!("a cluster of {cluster} blocks is past its limit of {most}");
                return Err(refuse(kernel, reason));
            }
        }
        if !self.cooperative {
            return Ok(());
        }
        let blocks = self.shape.grid.iter().map(|&extent| u64::from(extent)).product::<u64>();
        let most = kernel.resident_blocks(context, self)?;
        if blocks > u64::from(most) {
            return Err(refuse(
                kernel,
                format_args!(
                    "all blocks of a cooperative launch run at once, and the device has room for \
                     {most}, not {blocks}; `Function::resident_config` gives a shape that fits"
                ),
            ));
        }
        Ok(())
    }

    /// The shape alone, for a query about clusters.
    pub(crate) fn plain(shape: Shape) -> Self {
        Self { shape, cluster: None, cooperative: false, overlaps: false }
    }

    /// Calls `call` with the driver's form of this launch.
    pub(crate) fn with_raw<R>(
        &self,
        stream: CUstream,
        call: impl FnOnce(&CUlaunchConfig) -> R,
    ) -> R {
        let mut attributes = [CUlaunchAttribute::default(); 3];
        let mut count = 0;
        let mut add = |id, set: &dyn Fn(&mut CUlaunchAttributeValue)| {
            attributes[count].id = id;
            set(&mut attributes[count].value);
            count += 1;
        };
        if let Some([x, y, z]) = self.cluster {
            let extent = CUclusterDim { x, y, z };
            add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &|value| value.clusterDim = extent);
        }
        if self.cooperative {
            add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &|value| value.cooperative = 1);
        }
        if self.overlaps {
            add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, &|value| {
                value.programmaticStreamSerializationAllowed = 1;
            });
        }
        let Shape { grid, block, shared_bytes } = self.shape;
        call(&CUlaunchConfig {
            gridDimX: grid[0],
            gridDimY: grid[1],
            gridDimZ: grid[2],
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: shared_bytes,
            hStream: stream,
            attrs: attributes.as_mut_ptr(),
            numAttrs: count as u32,
        })
    }

    /// # Safety
    /// As for `cuLaunchKernelEx`.
    #[inline(never)]
    pub(super) unsafe fn launch(
        &self,
        driver: &Driver,
        kernel: CUfunction,
        stream: CUstream,
        values: *mut *mut c_void,
    ) -> Result<(), DriverError> {
        // SAFETY: the caller's duty.
        self.with_raw(stream, |config| unsafe {
            driver.cuLaunchKernelEx(config, kernel, values, std::ptr::null_mut())
        })
    }
}

/// The cluster that the launch asks for, or that the kernel declares.
fn cluster_of(
    config: &LaunchConfig,
    kernel: &Loaded,
    context: &Context,
) -> Result<Option<[u32; 3]>> {
    let Some(asked) = config.extras.cluster else { return Ok(kernel.cluster) };
    let cluster = within(kernel, "cluster", asked.into(), 1, [MAX_CLUSTER_EXTENT; 3])?;
    match kernel.cluster {
        Some(declared) if declared != cluster => {
            let declared = Dim3::from(declared);
            let cluster = Dim3::from(cluster);
            let reason = format!("it declares `__cluster_dims__{declared:?}`, not {cluster:?}");
            Err(refuse(kernel, reason))
        }
        _ if context.limits().clusters => Ok(Some(cluster)),
        // Every block is a cluster of one.
        _ if cluster == [1; 3] => Ok(None),
        _ => Err(unsupported(kernel, "clusters need a GPU of compute capability 9.0 or more")),
    }
}

fn unsupported(kernel: &Loaded, reason: impl Display) -> Error {
    Error::new(ErrorKind::Unsupported, refuse(kernel, reason))
}
