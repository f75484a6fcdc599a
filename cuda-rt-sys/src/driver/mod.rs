//! The CUDA driver API: its C types and constants, and [`Driver`], the table of its functions.
//!
//! Everything keeps its C name, so `cuda.h` is the reference. Only what cuda-rt uses is declared.
//! A [`Driver`] is filled from NVIDIA's library or by the simulator.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

#[macro_use]
mod declare;

mod attributes;
mod codes;
mod enums;
mod functions;
mod handles;
#[cfg(all(test, unix))]
mod header_test;
mod load;
mod structs;
mod table;

pub use attributes::*;
pub use codes::*;
pub use enums::*;
#[doc(hidden)]
pub use functions::{DriverApi, introduced_in};
pub use handles::*;
#[doc(hidden)]
pub use load::LoadError;
pub use structs::*;
pub use table::{Driver, DriverError, error_name};
#[doc(hidden)]
pub use table::{Hook, ImageKind, KernelFacts, KernelUsage, Lending, Loan, set_hook};
