//! From a [`Program`] to an [`Image`].
//!
//! `pipeline` looks for an image in `memo` (this process) and `cache` (the disk), under the names
//! that `key` gives it, before `invoke` runs NVRTC. `choice` says which NVRTC, and for what.
//! `format` is how images are stored.
//!
//! `invoke` checks `limits`, reads `options`, and adds `stand_ins` and a `pch`. If NVRTC refuses,
//! `search` tries other `aids`, and sets host code aside. `assembler` links. Then `line_info`
//! takes the working directory out, and `log` reads what NVRTC said, by its `wording`. `advice`
//! adds a remedy to its errors.

mod advice;
mod aids;
mod alias_folder;
mod assembler;
mod cache;
mod choice;
mod diagnostic;
mod dump;
mod error;
pub(crate) mod format;
mod image;
mod invoke;
mod key;
mod limits;
mod line_info;
mod log;
mod memo;
mod options;
mod pch;
mod pipeline;
mod program;
mod resources;
mod search;
mod stand_ins;
mod target;
mod wording;

pub(crate) use assembler::is_of_device_runtime;
pub use cache::{Cache, CacheUsage};
pub use diagnostic::{Diagnostic, Severity};
pub(crate) use dump::dump;
pub use error::{Error, Problem, SignatureError};
pub(crate) use image::Compiled;
pub use image::{Image, Provenance};
pub(crate) use invoke::Depth;
pub(crate) use pipeline::{assembled, check_options, named_arch, request};
pub use pipeline::{check, compile, find_nvrtc, nvrtc_needs};
pub use program::Program;
pub use resources::Resources;
pub use target::{Arch, Target};
pub use wording::Class;
pub(crate) use wording::is_error_type;

#[cfg(test)]
mod tests {
    mod compiling;
    mod headers;
    #[cfg(target_os = "linux")]
    mod processes;
}
