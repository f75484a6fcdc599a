//! The limits that each launch is checked against.

use cuda_rt_sys::driver::*;

use super::Device;
use crate::error::Result;

/// What a device allows in any launch.
pub(crate) struct LaunchLimits {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) cooperative: bool,
    /// Whether it has clusters, and with them tensor maps and programmatic dependent launch.
    pub(crate) clusters: bool,
    /// Static and dynamic shared memory of one block, with the opt-in.
    shared_bytes: u32,
}

impl LaunchLimits {
    pub(crate) fn of(device: &Device) -> Result<Self> {
        let each = |[x, y, z]: [CUdevice_attribute; 3]| -> Result<_> {
            Ok([
                device.unsigned_attribute(x)?,
                device.unsigned_attribute(y)?,
                device.unsigned_attribute(z)?,
            ])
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
            cooperative: device.unsigned_attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0,
            clusters: device.unsigned_attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)? != 0,
            shared_bytes: device
                .unsigned_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .max(device.unsigned_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
        })
    }

    /// The most dynamic shared memory that a block can have beside `static_bytes`.
    pub(crate) fn dynamic_shared_bytes(&self, static_bytes: u32) -> u32 {
        self.shared_bytes.saturating_sub(static_bytes)
    }
}
