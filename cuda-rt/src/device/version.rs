//! The versions of the driver and of the compiler.

use cuda_rt_compile::{Arch, Target, find_nvrtc};

use super::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::version::Version;

impl Device {
    /// The latest release of CUDA that this device's driver supports.
    #[doc(alias = "cuDriverGetVersion")]
    pub fn driver_version(&self) -> Version {
        Version::decode(self.platform.version)
    }

    /// The release of the NVRTC that compiles kernels for this device.
    #[doc(alias = "nvrtcVersion")]
    pub fn compiler_version(&self) -> Result<Version> {
        let (major, minor) = self.compute_capability()?;
        let target = Target::cubin(Arch::new(major, minor)).for_driver(self.platform.version);
        let library = find_nvrtc(&target).and_then(|install| install.load());
        let library = library.map_err(|error| Error::new(ErrorKind::Compile, error))?;
        let (major, minor) = library.version();
        Ok(Version { major, minor })
    }
}
