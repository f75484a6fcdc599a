//! The versions of the driver and of the compiler.

use std::fmt;

use cuda_rt_compile::{Arch, Target, find_nvrtc};

use super::Device;
use crate::error::{Error, ErrorKind, Result};

/// A release of CUDA. Later ones compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The 12 of CUDA 12.4.
    pub major: u32,
    /// The 4 of CUDA 12.4.
    pub minor: u32,
}

impl Version {
    /// Decodes the driver's form: 12040 for CUDA 12.4.
    pub(crate) fn of(encoded: u32) -> Self {
        Self { major: encoded / 1000, minor: encoded % 1000 / 10 }
    }
}

impl Device {
    /// The latest release of CUDA that this device's driver supports.
    pub fn driver_version(&self) -> Version {
        Version::of(self.platform.version)
    }

    /// The release of the NVRTC that compiles kernels for this device.
    pub fn compiler_version(&self) -> Result<Version> {
        let (major, minor) = self.compute_capability()?;
        let target = Target::cubin(Arch::new(major, minor)).for_driver(self.platform.version);
        let library = find_nvrtc(&target).and_then(|install| install.load());
        let library = library.map_err(|error| Error::new(ErrorKind::Compile, error))?;
        let (major, minor) = library.version();
        Ok(Version { major, minor })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
