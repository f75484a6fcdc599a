//! Checking a launch's shape against its device and its kernel.

use std::fmt::Display;

use cuda_rt_sys::driver::*;

use super::config::{Dim3, Extent, LaunchConfig};
use crate::Device;
use crate::error::{Error, Result};
use crate::module::Loaded;

/// The block of [`LaunchConfig::linear`], for a kernel that allows it and asks for no other.
const DEFAULT_BLOCK: u32 = 256;
const AXES: [char; 3] = ['x', 'y', 'z'];

/// What a device allows in any launch.
pub(crate) struct Limits {
    pub(super) grid: [u32; 3],
    block: [u32; 3],
    pub(super) cooperative: bool,
    /// Whether it has clusters, and with them tensor maps and programmatic dependent launch.
    pub(crate) clusters: bool,
    /// Static and dynamic shared memory of one block, with the opt-in.
    shared_bytes: u32,
}

impl Limits {
    pub(crate) fn of(device: &Device) -> Result<Self> {
        let each = |[x, y, z]: [CUdevice_attribute; 3]| -> Result<_> {
            Ok([device.limit(x)?, device.limit(y)?, device.limit(z)?])
        };
        Ok(Self {
            grid: each([
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
            ])?,
            block: each([
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            ])?,
            cooperative: device.limit(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0,
            clusters: device.limit(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)? != 0,
            shared_bytes: device
                .limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .max(device.limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
        })
    }

    /// The most dynamic shared memory that a block of `kernel` can have.
    pub(crate) fn dynamic_shared_bytes(&self, kernel: &Loaded) -> u32 {
        self.shared_bytes.saturating_sub(kernel.static_shared_bytes)
    }
}

/// A launch's shape, within all limits. The grid may be empty.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Shape {
    /// The threads of one block.
    pub(crate) fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    #[inline]
    pub(crate) fn of(config: &LaunchConfig, kernel: &Loaded, limits: &Limits) -> Result<Self> {
        let needs = &kernel.signature;
        let usual = || needs.block.unwrap_or([DEFAULT_BLOCK.min(kernel.max_threads), 1, 1]).into();
        let block = within(kernel, "block", config.block.unwrap_or_else(usual), 1, limits.block)?;
        if let Some(needed) = needs.block.filter(|needed| *needed != block) {
            let (needed, block) = (Dim3::from(needed), Dim3::from(block));
            return Err(refuse(
                kernel,
                format_args!("it needs a block of {needed:?}, not {block:?}"),
            ));
        }
        let threads = block.iter().map(|&extent| u64::from(extent)).product::<u64>();
        if threads > u64::from(kernel.max_threads) {
            let limit = kernel.max_threads;
            return Err(refuse(
                kernel,
                format_args!("a block of {threads} threads is past this kernel's limit of {limit}"),
            ));
        }

        let blocks = match config.extent {
            Extent::Blocks(grid) => grid,
            Extent::Threads(Dim3(problem)) => {
                Dim3(std::array::from_fn(|axis| match problem[axis] {
                    few @ ..=1 => few,
                    many => (many - 1) / i64::from(block[axis]) + 1,
                }))
            }
        };
        let grid = within(kernel, "grid", blocks, 0, limits.grid)?;

        let (bytes, needed) =
            (config.shared_bytes.unwrap_or(needs.shared_bytes), needs.shared_bytes);
        let limit = limits.dynamic_shared_bytes(kernel);
        if bytes < needed {
            return Err(refuse(
                kernel,
                format_args!("it needs {needed} bytes of dynamic shared memory, not {bytes}"),
            ));
        }
        match u32::try_from(bytes) {
            Ok(shared_bytes) if shared_bytes <= limit => Ok(Self { grid, block, shared_bytes }),
            _ => Err(refuse(
                kernel,
                format_args!(
                    "{bytes} bytes of dynamic shared memory is past the limit of {limit} that the \
                     device leaves beside its {} static ones",
                    kernel.static_shared_bytes
                ),
            )),
        }
    }
}

#[inline]
pub(super) fn within(
    kernel: &Loaded,
    what: &str,
    asked: Dim3,
    least: i64,
    most: [u32; 3],
) -> Result<[u32; 3]> {
    match (0..3).find(|&axis| !(least..=i64::from(most[axis])).contains(&asked.0[axis])) {
        None => Ok(asked.0.map(|extent| extent as u32)),
        Some(axis) => {
            let (name, value, most) = (AXES[axis], asked.0[axis], most[axis]);
            Err(refuse(
                kernel,
                format_args!(
                    "its {what} has {name} = {value}, and the device allows {least} to {most}"
                ),
            ))
        }
    }
}

#[cold]
pub(super) fn refuse(kernel: &Loaded, reason: impl Display) -> Error {
    Error::invalid(format_args!("could not launch `{}`: {reason}", kernel.signature.name))
}
