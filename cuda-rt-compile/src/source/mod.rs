//! Reads users' C++ into text that NVRTC takes as the author meant it, with its headers.
//!
//! The macros use this at build time and the runtime for source made later, so it needs no NVRTC.
//!
//! - `decode` turns bytes into text, and `clean` removes what NVRTC would misread.
//! - `lexer` splits text into tokens, and `directives` tells directives from code. Whatever reads
//!   C++ builds on these two.
//! - `includes` finds the headers that a text names, and `reader` follows them.
//! - `declaration` reads kernels' declarations, and `vocabulary` the names of types. `names` says
//!   which names are legal.

mod clean;
pub mod declaration;
mod decode;
mod directives;
mod error;
mod includes;
mod lexer;
mod names;
mod reader;
mod vocabulary;

use std::fmt::Write;
use std::path::PathBuf;

pub use directives::{Directive, Piece, directives, pieces, with_angle_includes, without_places};
pub use error::SourceError;
pub use lexer::{Token, TokenKind, tokens};
pub use names::{identifier, is_identifier, is_qualified_name, is_word};
pub use reader::{Batch, Reader};
pub use vocabulary::Vocabulary;

/// The most text that a source and its headers may hold together.
pub const MAX_SOURCE_BYTES: usize = 64 << 20;

/// The longest chain of includes that may be needed to reach a header.
pub const MAX_INCLUDE_DEPTH: usize = 200;

/// C++ text and every header of the user's that it includes.
///
/// Each text has LF line ends, keeps the line numbers of the original, and ends so that whatever
/// is appended starts a line of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source {
    /// What diagnostics should call the text: a path, relative to the reader's root if inside it.
    pub name: String,
    /// The line of `name` on which the text starts.
    pub line: u32,
    /// The text, in which includes of the user's headers are rewritten to [`Header::name`].
    pub text: String,
    /// The headers, each once.
    pub headers: Vec<Header>,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    /// Includes that no folder holds and that cannot be CUDA's either, outside any `#if`.
    /// Compiling fails on them unless a compiler option adds a folder.
    pub missing: Vec<SourceError>,
}

/// A header to hand to NVRTC in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The name by which the rewritten includes ask for it.
    pub name: String,
    /// Its text, after a `#line` directive that gives the real path.
    pub text: String,
}

/// The directive, with its line end, that makes the next line count as `line` of `file`.
pub fn line_directive(line: u32, file: &str) -> String {
    format!("#line {} {}\n", line.max(1), path_literal(file))
}

/// A path as a C++ string literal.
pub(crate) fn path_literal(path: &str) -> String {
    let mut literal = String::from('"');
    for character in path.chars() {
        match character {
            '"' | '\\' | '?' => literal.extend(['\\', character]),
            _ if character.is_ascii_control() => {
                let _ = write!(literal, "\\{:03o}", u32::from(character));
            }
            _ => literal.push(character),
        }
    }
    literal + "\""
}

#[cfg(test)]
mod tests;
