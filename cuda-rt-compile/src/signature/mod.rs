//! What the macros record about a kernel, and the proof that C++ agrees with it.
//!
//! - `types` describes a Rust type, and `description` a translation unit with its kernels.
//! - `assemble` turns these into a program: `definitions` spells and generates types, guided by
//!   `names`, and `claims` states what `proof.cuh` and `kernel_proof.cuh` must prove.
//! - `prove` compiles the program, `explain` words a failed proof, and `symbols` finds what is only
//!   declared. `exact` is a shorter proof that is tried first.

mod assemble;
mod claims;
mod definitions;
mod description;
mod error;
mod exact;
mod explain;
mod names;
mod prove;
mod symbols;
mod types;

pub use assemble::with_rust_name;
pub use description::{
    Define, EmbeddedHeader, Kernel, LaunchBounds, Parameter, Text, Unit, Variable,
};
pub use error::SignatureError;
pub use prove::{
    Proved, check_unit, compile_kernel, compile_once, compile_variable, program, prove_variable,
};
pub use types::{
    Enum, Field, Opaque, Origin, Scalar, Struct, TemplateArgument, TemplateValue, Type, Variant,
};
