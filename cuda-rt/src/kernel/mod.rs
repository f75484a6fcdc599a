//! Kernels, from their descriptions to loaded functions.
//!
//! - `handle` is everything about a kernel but its launch, and `variable` its globals.
//! - `source` and `runtime` are for kernels made while the program runs, typed by `tuples`.
//! - `expansion` is what the macros' output calls.

pub mod expansion;
mod handle;
mod runtime;
mod source;
mod tuples;
mod variable;

pub use handle::KernelHandle;
pub use runtime::RuntimeKernel;
pub use source::KernelSource;
pub use tuples::{KernelArgs, KernelParams};
pub use variable::DeviceVariable;
