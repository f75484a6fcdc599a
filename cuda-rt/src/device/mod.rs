//! GPUs, real or simulated.

mod limits;
mod platform;
mod properties;
mod version;

use std::ffi::CStr;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cuda_rt_sys::driver::*;
pub(crate) use limits::LaunchLimits;
pub(crate) use platform::Platform;
pub use properties::DeviceProperties;

use crate::error::{Error, ErrorKind, Result};
use crate::raw::out;
pub use crate::version::Version;

/// A GPU. Work on it goes through a [`Context`](crate::Context).
#[derive(Clone)]
pub struct Device {
    pub(crate) platform: Arc<Platform>,
    pub(crate) raw: CUdevice,
    ordinal: usize,
}

impl Device {
    /// GPU number `ordinal`, as `CUDA_VISIBLE_DEVICES` counts them.
    #[doc(alias = "cuDeviceGet")]
    pub fn new(ordinal: usize) -> Result<Self> {
        Self::from_platform(Platform::nvidia()?, ordinal)
    }

    /// All GPUs. A machine without a driver or a GPU gives [`ErrorKind::NoDevice`].
    #[doc(alias = "cuDeviceGetCount")]
    pub fn all() -> Result<Vec<Self>> {
        let platform = Platform::nvidia()?;
        (0..platform.device_count()?)
            .map(|ordinal| Self::from_platform(platform.clone(), ordinal))
            .collect()
    }

    pub(crate) fn from_platform(platform: Arc<Platform>, ordinal: usize) -> Result<Self> {
        let count = platform.device_count()?;
        if ordinal >= count {
            let message = format!("there is no GPU {ordinal}: the driver sees {count}, from 0 on");
            return Err(Error::new(ErrorKind::NoDevice, message));
        }
        let raw = platform.call(format_args!("open GPU {ordinal}"), |d| {
            // SAFETY: the pointer is valid for the write.
            out(|raw| unsafe { d.cuDeviceGet(raw, ordinal as i32) })
        })?;
        Ok(Self { platform, raw, ordinal })
    }

    /// The device's number.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// The product name.
    #[doc(alias = "cuDeviceGetName")]
    pub fn name(&self) -> Result<String> {
        let mut name = [0_u8; 256];
        // SAFETY: the driver writes at most the given length, which leaves a final NUL.
        self.platform.call("read the device's name", |d| unsafe {
            d.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, self.raw)
        })?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// The size of the device's memory, in bytes.
    #[doc(alias = "cuDeviceTotalMem")]
    pub fn total_memory(&self) -> Result<usize> {
        self.platform.call("read the size of the device's memory", |d| {
            // SAFETY: the pointer is valid for the write.
            out(|bytes| unsafe { d.cuDeviceTotalMem_v2(bytes, self.raw) })
        })
    }

    /// The major and minor compute capability: `(9, 0)` for an H100.
    #[doc(alias = "cuDeviceComputeCapability")]
    pub fn compute_capability(&self) -> Result<(u32, u32)> {
        Ok((
            self.unsigned_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            self.unsigned_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ))
    }

    /// The number of streaming multiprocessors.
    pub fn multiprocessor_count(&self) -> Result<u32> {
        self.unsigned_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    }

    /// An attribute that is never negative.
    pub(crate) fn unsigned_attribute(&self, attribute: CUdevice_attribute) -> Result<u32> {
        self.attribute(attribute).map(i32::unsigned_abs)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.platform, &other.platform) && self.raw == other.raw
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.raw.hash(state);
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name().unwrap_or_default();
        f.debug_struct("Device").field("ordinal", &self.ordinal).field("name", &name).finish()
    }
}
