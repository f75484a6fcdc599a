//! Refusing bad input, before any work is issued.

use std::any::type_name;
use std::fmt::Display;

use cuda_rt::{Error, ErrorKind, Result};

/// A thread holds whole elements in its registers, and a block a tile of them in shared memory.
const MAX_ELEMENT_BYTES: usize = 128;

/// `doing` completes the words "could not".
#[cold]
pub(crate) fn refusal(doing: &str, reason: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, format_args!("could not {doing}: {reason}"))
}

/// Refuses the parameter `name` unless it has `needed` elements, of which it has `len`.
pub(crate) fn expect_len(doing: &str, name: &str, len: usize, needed: usize) -> Result<()> {
    if len != needed {
        let reason = format_args!("`{name}` has a length of {len}, and needs one of {needed}");
        return Err(refusal(doing, reason));
    }
    Ok(())
}

/// Refuses an element type that the kernels cannot hold.
pub(crate) fn expect_element<T>(doing: &str) -> Result<()> {
    let size = size_of::<T>();
    if !(1..=MAX_ELEMENT_BYTES).contains(&size) {
        let name = type_name::<T>();
        let rule = format_args!("an element may have 1 to {MAX_ELEMENT_BYTES}");
        return Err(refusal(doing, format_args!("`{name}` has {size} bytes, and {rule}")));
    }
    Ok(())
}
