//! Kernels compiled ahead of time, for machines that have the driver and nothing else.

use std::fmt;
use std::path::Path;

use cuda_rt_compile::{Recorder, Target};

use super::{DeviceVariable, KernelHandle};
use crate::{DeviceCopy, Error, ErrorKind, Result};

/// Kernels compiled for chosen architectures, as one file that a program embeds or loads.
///
/// Making one needs NVRTC but no GPU. Once it is [installed](Self::install), its kernels need the
/// driver alone. A kernel that it lacks, or that has changed since, is compiled as usual.
///
/// ```
/// # use cuda_rt::prelude::*;
/// use cuda_rt::compile::Bundle;
///
/// #[kernel]
/// fn clear<T: DeviceCopy>(data: &mut [T]) {
///     "data[threadIdx.x] = 0;"
/// }
///
/// // On the machine that builds:
/// let mut bundle = Bundle::new();
/// bundle.add([clear_handle::<f32>(), clear_handle::<u8>()], &["sm_80", "sm_90"])?;
/// let bytes = bundle.to_bytes();
///
/// // In the program that ships, before its first launch:
/// Bundle::from_bytes(&bytes)?.install();
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "a bundle does nothing until it is saved or installed"]
pub struct Bundle(pub(crate) cuda_rt_compile::Bundle);

impl Bundle {
    /// An empty bundle.
    pub fn new() -> Self {
        Self::default()
    }

    /// Compiles and proves kernels for architectures such as `"sm_80"`, and adds them with the
    /// rest of their modules. After an error the bundle is as it was.
    ///
    /// A kernel whose options name an architecture is left out for those that cannot run it,
    /// unless none can.
    pub fn add(
        &mut self,
        kernels: impl IntoIterator<Item = KernelHandle>,
        archs: &[&str],
    ) -> Result<()> {
        self.record(kernels, archs, |kernel, target| kernel.compile(target).map(drop))
    }

    /// Adds the proof of a variable from [`KernelHandle::variable`]. Those that a `#[kernels]`
    /// module declares come with its kernels.
    pub fn add_variable<T: DeviceCopy>(
        &mut self,
        variable: &DeviceVariable<T>,
        archs: &[&str],
    ) -> Result<()> {
        self.record([variable], archs, |variable, target| variable.prove(target).map(drop))
    }

    fn record<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        archs: &[&str],
        compile: impl Fn(&T, &Target) -> Result<()>,
    ) -> Result<()> {
        let recorder = Recorder::default();
        let target = |arch: &&str| Ok(recorder.watch(Target::cubin(arch.parse()?)));
        let targets: Vec<_> = archs.iter().map(target).collect::<Result<_>>()?;
        for item in items {
            let mut outcome = Err(Error::invalid(
                "could not add to a bundle: name at least one architecture, such as \"sm_80\"",
            ));
            for target in &targets {
                match compile(&item, target) {
                    Ok(()) => outcome = Ok(()),
                    Err(error) if error.kind() == ErrorKind::Unsupported => {
                        outcome = outcome.or(Err(error))
                    }
                    Err(error) => return Err(error),
                }
            }
            outcome?;
        }
        self.0.merge(recorder.finish());
        Ok(())
    }

    /// The bundle as the contents of a file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    /// Reads the contents of a bundle's file, as `include_bytes!` gives them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(cuda_rt_compile::Bundle::from_bytes(bytes)?))
    }

    /// Writes the bundle to a file. An existing file is replaced whole, or not at all, and keeps
    /// its permissions. A symbolic link is followed.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.0.save(path.as_ref())?)
    }

    /// Reads a bundle's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(cuda_rt_compile::Bundle::load(path.as_ref())?))
    }

    /// Makes every context of this process take kernels from the bundle, beside any other that is
    /// installed.
    ///
    /// A bundle is code, and its checksum finds damage but not forgery: install only one that you
    /// would trust as a shared library.
    pub fn install(self) {
        self.0.install();
    }
}

/// Lists the modules, each with its architectures.
impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
