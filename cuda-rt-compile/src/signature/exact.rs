//! A short proof for the commonest kernel, whose C++ types are exactly the ones that Rust names.
//!
//! Parsing the general proof takes a fifth of the time that a small kernel compiles in. A cast to
//! the expected function type needs no header, and compiles only if the types are identical. Where
//! it does not, the general proof decides, and explains.

use super::Type;
use super::assemble::{Assembly, Contents, PROOF_INCLUDE, assemble};
use super::definitions::{pointer, slice};
use crate::Program;

/// A longer source gains little, and would lose much by being parsed twice.
const MAX_SOURCE_BYTES: usize = 8 << 10;

/// The program with the short proof in place of the general one, if that is worth a try.
pub(super) fn program(contents: &Contents<'_>) -> Option<Program> {
    let ([kernel], []) = (&contents.kernels[..], &contents.variables[..]) else { return None };
    let types = kernel.parameters.iter().map(|parameter| spell(parameter.ty));
    let types = types.collect::<Option<Vec<_>>>()?.join(", ");
    let Assembly { program, claims, .. } = assemble(contents, true).ok()?;
    let source = program.source.strip_prefix(PROOF_INCLUDE)?.strip_suffix(&claims.text())?;
    if source.len() > MAX_SOURCE_BYTES || source.contains("#include") {
        return None;
    }
    let (_, name) = claims.sites.first()?;
    // The type comes before the source, whose macros could change its meaning.
    Some(Program {
        source: format!(
            "#include \"cuda_rt/slice.cuh\"\ntypedef void cuda_rt_exact({types});\n{source}"
        ),
        name_expressions: vec![format!("static_cast<::cuda_rt_exact*>(&{name})")],
        ..program
    })
}

/// Only types that have no layout to prove.
fn spell(ty: Type) -> Option<String> {
    match ty.resolved() {
        Type::Void => Some("void".to_owned()),
        Type::Scalar(scalar) => Some(scalar.cpp_name().to_owned()),
        Type::Pointer { pointee, mutable } => Some(pointer(&spell(*pointee)?, mutable)),
        Type::Slice { element, mutable } => Some(slice(&spell(*element)?, mutable)),
        _ => None,
    }
}
