//! Finds kernels in bundles of format 1. Nothing in this folder may ever change what it computes.
//!
//! That format names an image by a digest of the whole program that was compiled, with the C++
//! that cuda-rt 0.1.0 generated and its headers. So this is that generator, less all that it did
//! about errors. Its programs are never compiled.

mod definitions;
mod program;

use super::{Bundle, FORMAT_1_CONVENTION, Key, Lookup};
use crate::description::{Contents, Number, Origin, Struct, Type};
use crate::engine::format::Writer;
use crate::engine::{Compiled, Depth};
use crate::source::without_places;
use crate::{Program, Target};

/// What the bundle has for each program that the release might have compiled for `contents`.
pub(super) fn lookups(
    bundle: &Bundle,
    contents: &Contents<'_>,
    target: &Target,
    depth: Depth,
) -> impl Iterator<Item = Lookup> {
    // The release gave C++ only the digits of a number, which can make its image wrong.
    let keeps_its_type = |number: Number, digits| number.spelling() == digits;
    let mut defines = contents.unit.defines.iter();
    let is_exact =
        defines.all(|it| it.number.is_none_or(|number| keeps_its_type(number, it.value)));
    // The release had none of these, and would take such a unit for another.
    let is_new = |ty| {
        matches!(ty, Type::Tensor { .. } | Type::Struct(Struct { origin: Origin::Opaque, .. }))
    };
    let existed = contents.unit.linked.is_empty()
        && !contents.has_checked()
        && !contents.types().any(|ty| ty.any_inside(&is_new));
    existed.then(|| program::attempts(contents)).into_iter().flatten().filter_map(move |program| {
        let entry = bundle.programs.get(&key(&program, depth))?;
        Some(match entry.lookup(target, depth) {
            Lookup::Ready(image) if is_exact => Lookup::Ready(in_order(image, &program)),
            Lookup::Ready(image) | Lookup::Fallback { image, .. } => {
                Lookup::Fallback { image: in_order(image, &program), warning: warning(contents) }
            }
            miss => miss,
        })
    })
}

/// For a float that the image has as an integer.
fn warning(contents: &Contents<'_>) -> Option<String> {
    let is_float = |number| matches!(number, Number::Single(_) | Number::Double(_));
    let mut defines = contents.unit.defines.iter();
    let define = defines.find(|it| it.number.is_some_and(is_float) && !it.value.contains('.'))?;
    Some(format!(
        "`{}` comes from a bundle of cuda-rt 0.1.0, where the float `{}` is the integer {}. Build \
         the bundle again.",
        contents.unit.name, define.name, define.value
    ))
}

pub(super) fn key(program: &Program, depth: Depth) -> Key {
    let texts = || [&program.source].into_iter().chain(program.headers.iter().map(|h| &h.1));
    let lines_matter = texts().any(|text| text.contains("__LINE__"));
    let mut writer = Writer::default();
    writer.u32((depth == Depth::Code).into());
    writer.count(program.headers.len());
    program.headers.iter().for_each(|(name, _)| writer.bytes(name));
    texts().for_each(|text| writer.bytes(without_places(text, lines_matter)));
    for list in [&program.options, &program.name_expressions] {
        writer.count(list.len());
        list.iter().for_each(|item| writer.bytes(item));
    }
    Key { convention: FORMAT_1_CONVENTION, digest: writer.digest() }
}

/// The format has the symbols in the order of the alphabet, each once.
fn in_order(image: Compiled, program: &Program) -> Compiled {
    let stored = |expression| image.lowered_names.iter().find(|(known, _)| known == expression);
    let lowered_names = program.name_expressions.iter().filter_map(stored).cloned().collect();
    Compiled { lowered_names, ..image }
}
