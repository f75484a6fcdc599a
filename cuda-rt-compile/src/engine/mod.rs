//! From a [`Program`] to an [`Image`].
//!
//! `pipeline` looks for an image in `memo` (this process), `bundle` and `cache` (the disk), under
//! the names that `key` gives it, before `invoke` runs NVRTC. `format` is how images are stored,
//! and `recorder` how they get into a bundle.
//!
//! `invoke` checks `limits`, reads `options`, finds `directives`, and adds `stand_ins` and a `pch`.
//! Then `line_info` takes the working directory out, and `log` and `resources` read what NVRTC said.
//! `advice` adds a remedy to its errors.

mod advice;
mod bundle;
mod cache;
mod diagnostic;
mod directives;
mod dump;
mod error;
mod format;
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
mod recorder;
mod resources;
mod stand_ins;
mod target;

pub use bundle::Bundle;
pub use cache::{Cache, CacheUsage};
pub use diagnostic::{Diagnostic, Severity};
pub use error::Error;
pub use image::{Image, Provenance};
pub use pipeline::{check, compile, find_nvrtc};
pub use program::Program;
pub use recorder::Recorder;
pub use resources::Resources;
pub use target::{Arch, Target};

#[cfg(test)]
mod tests {
    mod compiling;
    mod headers;
    #[cfg(target_os = "linux")]
    mod processes;
}
