//! Holds Rust's structs and enums against what the compiler lists of them in C++.
//!
//! The proof matches every field that Rust has. This finds what only C++ has: a field
//! where Rust has padding, and an enumerator that is a variant under another spelling.

use std::any::TypeId;
use std::collections::HashSet;

use super::assemble::Assembly;
use super::claims::{MANAGED, PROVE, Site};
use super::enumerators::disagreements;
use super::symbols::only_symbol;
use crate::description::{Contents, Origin, Struct, Type};
use crate::reflect::{CppType, Declarations, Member, TypeRef};
use crate::{Error, Problem, Target};

/// What differs between `contents` and the program that was assembled of them.
pub(super) fn inspect(
    contents: &Contents<'_>,
    assembly: &Assembly<'_>,
    target: &Target,
) -> Result<Vec<Problem>, Error> {
    let mut program = assembly.program.clone();
    program.source.insert_str(0, "#define CUDA_RT_INSPECTING\n");
    // Only what some kernel can reach is described.
    program.source += &format!("__global__ void cuda_rt_inspect() {{ {PROVE}(); }}\n");
    let (declarations, image) = Declarations::of(program, target)?;
    let symbols: Vec<_> =
        image.compiled().lowered_names.iter().map(|(_, symbol)| symbol.clone()).collect();
    let (kernel_symbols, variable_symbols) = symbols.split_at(contents.kernels.len());

    // What the source does not define has no description, and is refused at its first use.
    let mut inspection =
        Inspection { cpp: &declarations, seen: HashSet::new(), problems: Vec::new() };
    for (kernel, symbol) in contents.kernels.iter().zip(kernel_symbols) {
        let found = declarations.functions.get(symbol).into_iter().flat_map(|it| &it.parameters);
        for (position, (parameter, (_, found))) in kernel.parameters.iter().zip(found).enumerate() {
            inspection.compare(Site::Parameter(kernel, position), parameter.ty, *found);
        }
    }
    for (variable, symbol) in contents.variables.iter().zip(variable_symbols) {
        let all = declarations.variables.keys().cloned().collect();
        let symbol =
            only_symbol(&all, variable.name).filter(|_| symbol == MANAGED).unwrap_or(symbol);
        if let Some(found) = declarations.variables.get(symbol) {
            inspection.compare(Site::Variable(variable), variable.ty, found.ty);
        }
    }
    Ok(inspection.problems)
}

struct Inspection<'a> {
    cpp: &'a Declarations,
    /// Each pair of structs is compared once, which also ends the walk of one that points to itself.
    seen: HashSet<(TypeId, TypeRef)>,
    problems: Vec<Problem>,
}

impl Inspection<'_> {
    fn compare(&mut self, site: Site<'_>, ours: Type, found: TypeRef) {
        match (ours.resolved(), self.cpp.resolve(found)) {
            (
                Type::Pointer { pointee: inner, .. }
                | Type::Slice { element: inner, .. }
                | Type::Tensor { element: inner, .. },
                CppType::Pointer(pointee),
            ) => self.compare(site, *inner, *pointee),
            (Type::Array { .. }, CppType::Array { element, lengths }) => {
                let inner = |ty: Type, _| match ty.resolved() {
                    Type::Array { element, .. } => *element,
                    other => other,
                };
                self.compare(site, lengths.iter().fold(ours, inner), *element);
            }
            // A slice or a tensor starts with its pointer, and `cuda_rt::array` with its elements.
            (
                Type::Slice { .. } | Type::Tensor { .. } | Type::Array { .. },
                CppType::Record { members, .. },
            ) => {
                members.first().into_iter().for_each(|first| self.compare(site, ours, first.ty));
            }
            (Type::Struct(definition), CppType::Record { name, .. })
                if definition.origin != Origin::Opaque =>
            {
                self.compare_fields(site, definition, name, found);
            }
            (Type::Enum(definition), CppType::Enum { name, enumerators, .. }) => {
                let texts = disagreements(definition, name, enumerators);
                self.problems.extend(texts.into_iter().map(|text| site.problem(text)));
            }
            _ => {}
        }
    }

    fn compare_fields(
        &mut self,
        site: Site<'_>,
        ours: &'static Struct,
        name: &str,
        found: TypeRef,
    ) {
        if !self.seen.insert(((ours.id)(), found)) {
            return;
        }
        for Member { name: field_name, offset, ty, .. } in self.cpp.fields(found) {
            let field_name = field_name.unwrap_or_default();
            let start = offset as usize;
            let twin = ours.fields.iter().find(|it| it.name == field_name && it.offset == start);
            if let Some(field) = twin {
                self.compare(site, field.ty, ty);
            } else if reaches_padding(ours, start, start + self.cpp.data_bytes(ty) as usize) {
                self.problems.push(site.problem(format_args!(
                    "`{name}` has more fields in C++ than the {} of `{}` in Rust: `{field_name}` \
                     lies in what Rust leaves as padding. Give both the same fields",
                    ours.fields.len(),
                    Type::Struct(ours)
                )));
            }
        }
    }
}

/// Whether any of the bytes `start..end` belong to no field. A member of a union may share others.
fn reaches_padding(definition: &Struct, mut start: usize, end: usize) -> bool {
    for field in definition.fields {
        if field.offset <= start {
            start = start.max(field.offset + field.ty.size());
        }
    }
    start < end
}
