//! What the parameters of a checked kernel become.

use super::types::{Rust, Translation, Unknown, slice_address};
use crate::reflect::{CppType, TypeRef};

/// Follows "it", as the reason why a kernel is left out.
const HIDDEN_POINTER: &str = "takes a pointer inside a struct or behind a pointer, whose bounds \
                              nobody knows; declare it as an `unsafe fn`, which is not checked";
const TEXTURE: &str = "takes a texture or a surface, whose texels and rank C++ does not say; \
                       declare it with a `Texture` or a `Surface`";

const HANDLES: [&str; 4] =
    ["cudaTextureObject_t", "cudaSurfaceObject_t", "CUtexObject", "CUsurfObject"];

/// The parameter that stands for `ty`: a slice for a pointer, and one of bytes for a `void*`.
pub(super) fn with_bounds(ty: Rust) -> Result<Rust, Unknown> {
    let Rust::Pointer { pointee, mutable } = ty else { return Ok(ty) };
    let element = match *pointee {
        Rust::Pointer { .. } => return Err(Unknown::Refused(HIDDEN_POINTER.into())),
        Rust::Imported(path) if path.ends_with("::c_void") => Rust::Plain("u8".into()),
        other => other,
    };
    Ok(Rust::Slice { element: element.into(), mutable })
}

impl Translation<'_> {
    /// Refuses a parameter that a checked kernel could make no use of. `expression` names its type.
    pub(super) fn refuse_unbounded(&self, ty: TypeRef, expression: &str) -> Result<(), Unknown> {
        let cpp = &self.answers.cpp;
        let mut spelled = ty;
        while let CppType::Alias { name, target, .. } = cpp.get(spelled) {
            if HANDLES.contains(&name.as_str()) {
                return Err(Unknown::Refused(TEXTURE.into()));
            }
            spelled = *target;
        }
        let (inner, is_slice) = match cpp.resolve(ty) {
            CppType::Pointer(pointee) => (*pointee, false),
            CppType::Record { members, .. } => {
                match slice_address(members).map(|it| cpp.resolve(it)) {
                    Some(CppType::Pointer(element)) => (*element, true),
                    _ => (ty, false),
                }
            }
            _ => (ty, false),
        };
        // The compiler lists the members of a struct behind a pointer only when it is asked.
        let facts = self.probes.facts(self.answers, expression).and_then(Result::ok);
        let complete = facts.filter(|_| !is_slice).map(|facts| facts.complete);
        if complete.into_iter().chain([inner]).any(|ty| self.holds_pointer(ty)) {
            return Err(Unknown::Refused(HIDDEN_POINTER.into()));
        }
        Ok(())
    }

    fn holds_pointer(&self, ty: TypeRef) -> bool {
        match self.answers.cpp.resolve(ty) {
            CppType::Pointer(_) => true,
            CppType::Array { element, .. } => self.holds_pointer(*element),
            CppType::Record { members, .. } => members.iter().any(|it| self.holds_pointer(it.ty)),
            _ => false,
        }
    }
}
