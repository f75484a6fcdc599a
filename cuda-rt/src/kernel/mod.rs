//! Kernels, from their descriptions to loaded functions.
//!
//! - `handle` is everything about a kernel but its launch, and `variable` its globals.
//! - `source`, `define` and `runtime` make kernels while the program runs, and `typed` launches them.
//! - `checked` gives those a safe launch, and prepares the guards of every kernel that has them.
//! - `warm_up` and `bundle` compile ahead of time, and `inspect` shows what the compiler made.
//! - `expansion` is what the macros' output calls.

mod bundle;
mod checked;
mod decimal;
mod define;
pub mod expansion;
mod handle;
mod inspect;
mod runtime;
mod source;
mod typed;
mod variable;
mod warm_up;

pub use bundle::Bundle;
pub use checked::CheckedKernel;
pub use handle::KernelHandle;
pub use source::KernelSource;
pub use typed::TypedKernel;
pub use variable::DeviceVariable;
pub use warm_up::{WarmUp, WarmUpProgress};
