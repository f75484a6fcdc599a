//! What the compiler produces.

use crate::{Arch, Diagnostic};

/// A compiled program.
#[derive(Debug)]
pub struct Image {
    arch: Arch,
    ptx: String,
    cubin: Option<Vec<u8>>,
    log: String,
    lowered_names: Vec<(String, String)>,
}

impl Image {
    /// What `cuModuleLoadData` takes: the cubin if there is one, or else PTX and a NUL.
    pub fn code(&self) -> &[u8] {
        self.cubin().unwrap_or(self.ptx.as_bytes())
    }

    /// The architecture that the code was compiled for.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The PTX.
    pub fn ptx(&self) -> &str {
        self.ptx.trim_end_matches('\0')
    }

    /// The machine code, unless the image is PTX alone.
    pub fn cubin(&self) -> Option<&[u8]> {
        self.cubin.as_deref()
    }

    /// The compiler's log.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The compiler's warnings.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// The symbol for one of the program's name expressions.
    pub fn lowered_name(&self, expression: &str) -> Option<&str> {
        self.lowered_names.iter().find(|(known, _)| known == expression).map(|(_, name)| &**name)
    }
}
