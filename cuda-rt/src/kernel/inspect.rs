//! What the compiler was given for a kernel, and what it made of it.

use cuda_rt_compile::description::Kernel;
use cuda_rt_compile::{Resources, Target, signature};
use cuda_rt_sys::driver::{KernelFacts, KernelUsage};

use super::KernelHandle;
use crate::{Error, ErrorKind, Result};

impl KernelHandle {
    /// All the C++ that is compiled for the kernel: its source, the generated declarations and
    /// proof, and the headers that are not CUDA's. This needs neither NVRTC nor a device.
    pub fn source(&self) -> Result<String> {
        Ok(self.describe(signature::program)?.listing())
    }

    /// The registers, spills and static shared memory that the kernel needs on an architecture
    /// such as `"sm_80"`. This needs no device.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// #[kernel]
    /// fn reverse(data: &mut [f32]) {
    ///     r#"
    ///     __shared__ float tile[256];
    ///     tile[threadIdx.x] = data[threadIdx.x];
    ///     __syncthreads();
    ///     data[threadIdx.x] = tile[255 - threadIdx.x];
    ///     "#
    /// }
    ///
    /// let resources = reverse_handle().resources("sm_80")?;
    /// assert_eq!((resources.shared_bytes, resources.spill_store_bytes), (1024, 0));
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    pub fn resources(&self, arch: &str) -> Result<Resources> {
        let proved = self.compile(&Target::cubin(arch.parse()?))?;
        proved.image.resources(&proved.symbol).ok_or_else(|| {
            let (major, minor) = proved.image.nvrtc_version();
            let message = format_args!(
                "could not tell what `{}` uses on {arch}: NVRTC {major}.{minor} gave PTX for {} and \
                 no machine code, so the driver decides",
                self.name(),
                proved.image.arch()
            );
            Error::new(ErrorKind::Unsupported, message)
        })
    }
}

/// Answers the simulator's questions about a kernel that was compiled for `target`.
pub(super) struct Facts<'a> {
    pub(super) kernel: &'a Kernel<'a>,
    pub(super) target: &'a Target,
    pub(super) compile: &'a dyn Fn(&Target) -> Result<signature::Proved>,
}

impl KernelFacts for Facts<'_> {
    fn usage(&self) -> Option<KernelUsage> {
        let proved = (self.compile)(&self.target.assembled()).ok()?;
        let used = proved.image.resources(&proved.symbol)?;
        let spill_bytes = used.spill_store_bytes + used.spill_load_bytes;
        Some(KernelUsage { registers: used.registers, spill_bytes })
    }

    fn sources(&self) -> Vec<(String, String)> {
        let Ok(program) = signature::program(self.kernel) else { return Vec::new() };
        [(program.name, program.source)].into_iter().chain(program.headers).collect()
    }
}
