//! Why a source could not be read.

use std::fmt;

/// A source or one of its headers cannot be read, with the place and the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceError {
    /// The file at fault.
    pub file: String,
    /// The line at fault, unless it is the whole file.
    pub line: Option<u32>,
    /// The cause and the remedy.
    pub message: String,
}

impl SourceError {
    pub(super) fn new(file: &str, line: Option<u32>, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line, message: message.into() }
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl std::error::Error for SourceError {}
