//! What the macros record about a kernel, and the proof that C++ agrees with it.
//!
//! - `types` describes a Rust type as C++ must see it.
//! - `description` describes a translation unit, its kernels and its variables.

mod description;
mod types;

pub use description::{
    Define, EmbeddedHeader, Kernel, LaunchBounds, Parameter, Text, Unit, Variable,
};
pub use types::{
    Enum, Field, Opaque, Origin, Scalar, Struct, TemplateArgument, TemplateValue, Type, Variant,
};
