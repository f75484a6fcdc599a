//! NVRTC, NVIDIA's run-time compiler: finding it, installing it and calling it.
//!
//! [`find`] picks an [`Install`] by looking at files alone, and [`Install::load`] opens it.

mod api;
mod code_page;
mod error;
mod exit;
mod host;
mod install;
mod library;
mod pip;
mod search;

pub use code_page::{path_as_opened, path_as_written};
pub use error::Error;
pub use host::user_cache_dir;
pub use install::Install;
pub use library::{Job, Library, Output};
pub use pip::install;
pub(crate) use search::wheel_folders;
pub use search::{Needs, Place, Verdict, find, survey};
