//! NVRTC, NVIDIA's run-time compiler: finding it, installing it and calling it.
//!
//! [`find`] picks an [`Install`] by looking at files alone, and [`Install::load`] opens it. [`Extra`]
//! provides what only some kernels need, such as [`JitLink`].

mod api;
mod code_page;
mod error;
mod exit;
mod extras;
mod host;
mod install;
mod jit_link;
mod library;
mod pip;
mod search;

pub use code_page::{path_as_opened, path_as_written};
pub use error::Error;
pub use extras::Extra;
pub use host::user_cache_dir;
pub use install::Install;
pub use jit_link::{Input, JitLink, Linked};
pub use library::{Job, Library, Output};
pub use pip::install;
pub(crate) use search::wheel_folders;
pub use search::{Needs, Place, Verdict, find, survey};
