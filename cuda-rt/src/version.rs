//! Releases of CUDA.

use std::fmt;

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
    pub(crate) fn decode(encoded: u32) -> Self {
        Self { major: encoded / 1000, minor: encoded % 1000 / 10 }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
