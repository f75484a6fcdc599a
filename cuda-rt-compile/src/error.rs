//! What can go wrong between a program and its image.

use crate::Diagnostic;

/// Why there is no image.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The compiler rejected the program.
    #[error("could not compile `{program}`\n{log}")]
    #[non_exhaustive]
    Compile {
        /// The program's name.
        program: String,
        /// The errors and warnings, in order.
        diagnostics: Vec<Diagnostic>,
        /// The compiler's own words.
        log: String,
    },
    /// The source does not have a kernel or variable as Rust describes it.
    #[error(transparent)]
    Signature(#[from] crate::signature::SignatureError),
    /// A string is not the name of an architecture.
    #[error("`{text}` is not a GPU architecture: write it like `sm_80` or `sm_90a`")]
    InvalidArch {
        /// The string.
        text: String,
    },
}

impl Error {
    /// The compiler's errors and warnings, if it is the compiler that failed.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        match self {
            Self::Compile { diagnostics, .. } => diagnostics,
            _ => &[],
        }
    }
}
