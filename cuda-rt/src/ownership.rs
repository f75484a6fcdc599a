//! Who destroys an object of the driver.

use std::fmt;
use std::sync::Arc;

/// Who releases something that other code made, once this crate has adopted it and is done with it.
///
/// If an adoption is refused, nothing is destroyed, and an owner is dropped.
#[derive(Clone)]
#[non_exhaustive]
pub enum Ownership {
    /// This crate destroys it.
    Owned,
    /// The other code destroys it, and must not before this crate is done with it.
    Borrowed,
    /// This value keeps it alive, and is dropped when this crate is done with it. That may be on
    /// any thread.
    KeptBy(Arc<dyn Send + Sync>),
}

impl fmt::Debug for Ownership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Owned => "Owned",
            Self::Borrowed => "Borrowed",
            Self::KeptBy(_) => "KeptBy(..)",
        })
    }
}
