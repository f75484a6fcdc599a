//! What the compiler produces.

use std::fmt;

use cuda_rt_ptx::Outline;

use super::{Arch, Diagnostic, Program, Resources, advice, is_of_device_runtime, log, wording};
use crate::source::plain_name;

/// What NVRTC made of a program, as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Compiled {
    pub(crate) arch: Arch,
    pub(crate) nvrtc: (u32, u32),
    /// If not, there is only a log.
    pub(crate) accepted: bool,
    /// Ends in a NUL.
    pub(crate) ptx: String,
    /// Empty if there is only PTX.
    pub(crate) cubin: Vec<u8>,
    pub(crate) log: String,
    /// Each name expression and its symbol, in the program's order.
    pub(crate) lowered_names: Vec<(String, String)>,
}

/// Where this process got an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Provenance {
    /// It ran NVRTC.
    Nvrtc,
    /// From the disk cache.
    Cache,
    /// From an installed bundle.
    Bundle,
}

/// What the compiler made of a kernel and the rest of its source.
pub struct Image {
    compiled: Compiled,
    provenance: Provenance,
    warnings: Vec<Diagnostic>,
}

impl Image {
    pub(crate) fn new(program: &Program, compiled: Compiled, provenance: Provenance) -> Self {
        let warned = wording::has_warning(&compiled.log);
        let warnings = if warned { log::diagnostics(program, &compiled.log) } else { Vec::new() };
        Self { compiled, provenance, warnings }
    }

    /// This image, with the warnings of the one that it was made from.
    pub(crate) fn with_warnings_of(self, original: &Image) -> Self {
        Self { warnings: original.warnings.clone(), ..self }
    }

    /// What `cuModuleLoadData` takes: the cubin if there is one, or else PTX and a NUL.
    #[doc(hidden)]
    pub fn code(&self) -> &[u8] {
        self.cubin().unwrap_or(self.compiled.ptx.as_bytes())
    }

    /// The architecture that the code was compiled for.
    #[doc(hidden)]
    pub fn arch(&self) -> Arch {
        self.compiled.arch
    }

    /// The PTX, with line info.
    pub fn ptx(&self) -> &str {
        self.compiled.ptx.trim_end_matches('\0')
    }

    /// The machine code, unless the image is PTX alone.
    pub fn cubin(&self) -> Option<&[u8]> {
        Some(&self.compiled.cubin[..]).filter(|cubin| !cubin.is_empty())
    }

    /// The log of the compiler and the assembler.
    pub fn log(&self) -> &str {
        &self.compiled.log
    }

    /// The warnings in the log.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The symbol for one of the program's name expressions.
    #[doc(hidden)]
    pub fn lowered_name(&self, expression: &str) -> Option<&str> {
        let mut names = self.compiled.lowered_names.iter();
        names.find(|(known, _)| known == expression).map(|(_, symbol)| symbol.as_str())
    }

    /// What to do about a function that the image calls and does not define, if there is one.
    #[doc(hidden)]
    pub fn unresolved(&self) -> Option<String> {
        let outline = Outline::parse(self.ptx()).ok()?;
        let symbol = outline.unresolved_functions().find(|name| !is_of_device_runtime(name))?;
        Some(advice::for_unresolved(&plain_name(symbol)))
    }

    pub(crate) fn compiled(&self) -> &Compiled {
        &self.compiled
    }

    /// What the kernel with this symbol uses. Only an image with a cubin knows.
    #[doc(hidden)]
    pub fn resources(&self, symbol: &str) -> Option<Resources> {
        wording::resources(self.log(), symbol)
    }

    /// The major and minor version of the NVRTC that compiled it.
    #[doc(hidden)]
    pub fn nvrtc_version(&self) -> (u32, u32) {
        self.compiled.nvrtc
    }

    /// Where this process got it.
    pub fn provenance(&self) -> Provenance {
        self.provenance
    }

    /// About how much memory it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.compiled.ptx.len() + self.compiled.cubin.len() + self.compiled.log.len()
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("arch", &self.arch())
            .field("provenance", &self.provenance)
            .field("ptx_bytes", &self.ptx().len())
            .field("cubin_bytes", &self.cubin().map(<[u8]>::len))
            .finish_non_exhaustive()
    }
}
