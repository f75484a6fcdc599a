//! Turns CUDA C++ source into a loadable image, with no GPU involved.

mod diagnostic;
mod error;
mod image;
mod program;
pub mod signature;
pub mod source;
mod target;

pub use diagnostic::{Diagnostic, Severity};
pub use error::Error;
pub use image::Image;
pub use program::{Original, Program};
pub use target::{Arch, Target};

/// Compiles a program.
pub fn compile(_: &Program, _: &Target) -> Result<std::sync::Arc<Image>, Error> {
    unimplemented!()
}

/// Checks a program without generating code, and returns its warnings.
pub fn check(_: &Program, _: &Target) -> Result<Vec<Diagnostic>, Error> {
    unimplemented!()
}
