//! The parser: `outline` reads the file scope, `body` a function and `section` a debugger's data.
//! They share `declaration` and `expression`, and all are methods of the `lexer`.

mod body;
mod declaration;
mod expression;
mod lexer;
mod outline;
mod section;

pub use body::parse_body;

/// The largest module, in bytes.
pub const MAX_TEXT_BYTES: usize = 1 << 30;
/// How deep scopes, initialisers and expressions may nest.
pub const MAX_NESTING: usize = 128;

/// Text that is not PTX, or exceeds a limit.
#[derive(Clone, Debug, thiserror::Error)]
#[error("line {line} of the PTX: {message}")]
pub struct SyntaxError {
    /// The line, from 1.
    pub line: u32,
    /// What is wrong there.
    pub message: String,
}

type Result<T> = std::result::Result<T, SyntaxError>;
