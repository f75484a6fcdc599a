//! What can go wrong in finding, installing, loading and calling NVRTC.

use std::path::PathBuf;

use super::Place;

/// Why NVRTC could not be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No place holds a suitable NVRTC.
    #[error(
        "found no NVRTC, NVIDIA's run-time compiler{}. Looked in:{}\n\
         To have it installed through pip, run again with CUDA_RT_INSTALL_NVRTC=1, or run \
         `cuda-rt install`. If it is somewhere else, set CUDA_RT_NVRTC to its folder.",
        if *newest < 13 { ", of CUDA 12 as this driver or GPU needs" } else { "" },
        places.iter().map(|place| format!("\n  {place}")).collect::<String>()
    )]
    #[non_exhaustive]
    NotFound {
        /// The newest major version that would do.
        newest: u32,
        /// Every place tried.
        places: Vec<Place>,
    },
    /// `CUDA_RT_NVRTC` names something unsuitable.
    #[error(
        "cannot use the NVRTC at {0}. Point CUDA_RT_NVRTC at the library or at the folder of its \
         install, or unset it to search the usual places."
    )]
    Misconfigured(Box<Place>),
    /// `CUDA_RT_NVRTC` is `none`.
    #[error("NVRTC, NVIDIA's run-time compiler, is switched off by CUDA_RT_NVRTC=none")]
    Disabled,
    /// NVIDIA makes no NVRTC for this operating system.
    #[error(
        "NVIDIA makes no NVRTC, its run-time compiler, for this system. Build a `Bundle` on Linux or \
         Windows, for sm_80, and install it here: its kernels run on the simulator."
    )]
    NoneForSystem,
    /// The install through pip failed.
    #[error(
        "could not install NVRTC {major}: {cause}\n\
         Instead, install the CUDA toolkit, or set CUDA_RT_NVRTC to the folder of an install."
    )]
    #[non_exhaustive]
    Install {
        /// The major version.
        major: u32,
        /// What failed, with pip's own words.
        cause: String,
    },
    /// A library that only some kernels need is not there, and could not be installed.
    #[error("could not get NVIDIA's {name}: {cause}")]
    Extra {
        /// Which library.
        name: &'static str,
        /// What failed, with pip's own words.
        cause: String,
    },
    /// The library is there, but does not load.
    #[error(
        "could not load NVRTC from {}: {cause}. The file may be damaged, or made for another \
         platform: reinstall it, or set CUDA_RT_NVRTC to another install.",
        path.display()
    )]
    #[non_exhaustive]
    Load {
        /// The library.
        path: PathBuf,
        /// The loader's words.
        cause: String,
    },
    /// NVRTC failed for a reason other than the program's text or options.
    #[error("{function} failed with {name} ({code})")]
    #[non_exhaustive]
    Call {
        /// The function.
        function: &'static str,
        /// The `nvrtcResult`.
        code: u32,
        /// Its name.
        name: String,
    },
    /// Text holds a NUL, at which NVRTC would silently stop reading.
    #[error("{what} has a NUL character in line {line}: remove it, or write it as `\\0`")]
    #[non_exhaustive]
    Nul {
        /// Which text.
        what: String,
        /// The line in it, from 1.
        line: usize,
    },
}
