//! Reads PTX text into a tree, in which everything has its place in the text.
//!
//! This crate is a part of `cuda-rt`, and only what that crate exports is a stable interface.
//!
//! [`Outline::parse`] reads a module's declarations and skips the bodies of its functions, which
//! [`parse_body`] reads on demand: a module may hold hundreds of kernels, of which one is used.
//! Both take time and memory in proportion to the text. Only comments and white space lie outside
//! the spans, so there is no printer: [`Edits`] changes the text itself.
//!
//! `tree` is what `parse` makes, `types` are the types of operands, and `quote` spells paths.
//! `source` leads back to the C++. [`link`] joins modules, and [`guard`] makes kernels safe.

mod edit;
pub mod guard;
mod link;
mod parse;
mod quote;
mod source;
mod tree;
mod types;

pub use edit::Edits;
pub use link::{LinkError, LinkedModule, link};
pub use parse::{MAX_NESTING, MAX_TEXT_BYTES, SyntaxError, parse_body};
pub use quote::{quote, unescape};
pub use source::{Files, Origin, Tracker, demangle};
pub use tree::*;
pub use types::Type;

#[cfg(test)]
mod tests;
