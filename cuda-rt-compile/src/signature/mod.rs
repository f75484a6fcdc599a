//! The proof that C++ agrees with what Rust declares of a kernel.
//!
//! - `assemble` turns a description into a program. `macros` writes its defines, `function` the
//!   kernels in the body form, and `definitions` the types. `claims` states what `proof.cuh` and
//!   `kernel_proof.cuh` must prove. `elementwise` puts a walk over elements around a body.
//! - `build` takes the image from a bundle or compiles it. `explain` words a failed proof, and
//!   `inspect` checks what a template cannot see, with `enumerators`.
//! - `guarding` has the PTX of checked kernels rewritten, and `registers` keeps their occupancy.
//! - `prove` decides which image a kernel lives in, and `symbols` finds what is only declared.

mod assemble;
mod build;
mod claims;
mod definitions;
mod elementwise;
mod enumerators;
mod explain;
mod function;
mod guarding;
mod inspect;
pub(crate) mod linking;
mod macros;
mod prove;
mod registers;
mod symbols;

pub use guarding::{Guard, Guarding, check_parameters};
pub(crate) use prove::bare_program;
pub use prove::{
    Proved, check_unit, compile_kernel, compile_once, compile_variable, program, prove_variable,
};
