//! What only some kernels need, and so is fetched at first need: it is large.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::host::Host;
use super::pip::{self, Pin};
use super::{Error, Install};

/// A library of NVIDIA's besides NVRTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extra {
    /// The headers of cuRAND's generators for device code.
    Curand,
    /// The headers of CUTLASS and CuTe.
    Cutlass,
    /// The assembler and linker of PTX.
    JitLink,
}

impl Extra {
    /// The one that has a header of this name.
    pub fn with_header(name: &str) -> Option<Self> {
        if name.starts_with("curand") {
            Some(Self::Curand)
        } else if name.starts_with("cute/") || name.starts_with("cutlass/") {
            Some(Self::Cutlass)
        } else {
            None
        }
    }

    /// The folder of its headers, or its library, for use with `install`.
    ///
    /// What is not there yet is installed through pip, if `install` was or if
    /// `CUDA_RT_INSTALL_NVRTC=1`. A failure is remembered, so that pip is tried once.
    pub fn provide(self, install: &Install) -> Result<PathBuf, Error> {
        static FAILURES: Mutex<Vec<(Extra, u32, String)>> = Mutex::new(Vec::new());
        let failures = || FAILURES.lock().unwrap_or_else(PoisonError::into_inner);
        let major = install.major();
        if let Some(found) = self.beside(install) {
            return Ok(found);
        }
        let host = Host::current();
        let is_ours = host.cache_dir().is_some_and(|ours| install.library().starts_with(ours));
        let may_fetch = is_ours || host.var("CUDA_RT_INSTALL_NVRTC").is_some_and(|it| it == "1");
        let pin = self.pin(major);
        let failed = |cause| Error::Extra { name: pin.name, cause };
        if !may_fetch {
            let remedy = "this NVRTC came without it; run again with CUDA_RT_INSTALL_NVRTC=1";
            let fetched = pin.folder(&host).and_then(|folder| self.find_in(&folder, major));
            return fetched.ok_or_else(|| failed(remedy.into()));
        }
        let fetch =
            |staging: &Path| pip::run_pip(staging).map(|()| self.trim(&staging.join("wheels")));
        if let Some((.., cause)) = failures().iter().find(|it| (it.0, it.1) == (self, major)) {
            return Err(failed(cause.clone()));
        }
        let found = pip::unpack(&host, pin, |folder| self.find_in(folder, major), fetch);
        found.inspect_err(|cause| failures().push((self, major, cause.clone()))).map_err(failed)
    }

    fn pin(self, major: u32) -> Pin {
        let (name, version, requirements) = match (self, major) {
            (Self::Curand, 12) => ("cuRAND", "10.3.10.19", include_str!("wheels/curand12.txt")),
            (Self::Curand, _) => ("cuRAND", "10.4.0.35", include_str!("wheels/curand13.txt")),
            (Self::Cutlass, _) => ("CUTLASS", "4.2.0", include_str!("wheels/cutlass.txt")),
            (Self::JitLink, 12) => ("nvJitLink", "12.9.86", include_str!("wheels/nvjitlink12.txt")),
            (Self::JitLink, _) => ("nvJitLink", "13.0.88", include_str!("wheels/nvjitlink13.txt")),
        };
        Pin { name, version, requirements }
    }

    /// Where the toolkit or the Python environment of `install` has it.
    fn beside(self, install: &Install) -> Option<PathBuf> {
        let folder = install.library().parent()?;
        let in_toolkit = Some(folder.join(library_name(install.major())))
            .filter(|it| self == Self::JitLink && it.exists());
        let wheels = || folder.ancestors().find(|it| it.ends_with("nvidia"))?.parent();
        in_toolkit.or_else(|| self.find_in(wheels()?, install.major()))
    }

    /// Looks in a folder that pip has installed wheels into.
    fn find_in(self, wheels: &Path, major: u32) -> Option<PathBuf> {
        let (folders, file): (&[_], _) = match (self, major) {
            (Self::Curand, 12) => (&["nvidia/curand/include"], "curand_kernel.h".into()),
            (Self::Curand, _) => (&["nvidia/cu13/include"], "curand_kernel.h".into()),
            (Self::Cutlass, _) => (&["cutlass_library/source/include"], "cute/tensor.hpp".into()),
            (Self::JitLink, 12) => {
                (&["nvidia/nvjitlink/lib", "nvidia/nvjitlink/bin"], library_name(major))
            }
            (Self::JitLink, _) => {
                (&["nvidia/cu13/lib", "nvidia/cu13/bin/x86_64"], library_name(major))
            }
        };
        let folder = folders.iter().map(|it| wheels.join(it)).find(|it| it.join(&file).exists())?;
        Some(if self == Self::JitLink { folder.join(file) } else { folder })
    }

    /// cuRAND's wheel is nearly all its library for the host, which nothing here uses.
    fn trim(self, wheels: &Path) {
        for folder in ["cu13/lib", "cu13/bin", "curand/lib", "curand/bin"] {
            if self == Self::Curand {
                let _ = fs::remove_dir_all(wheels.join("nvidia").join(folder));
            }
        }
    }
}

fn library_name(major: u32) -> String {
    if cfg!(windows) {
        format!("nvJitLink_{major}0_0.dll")
    } else {
        format!("libnvJitLink.so.{major}")
    }
}
