//! The kernels and variables that an image really defines.
//!
//! NVRTC gives a lowered name for a mere declaration too, so only the PTX can tell.

use std::collections::HashSet;

use cuda_rt_ptx::{Outline, SyntaxError};

use crate::description::Unit;
use crate::source::{is_identifier, is_word};
use crate::{Error, Image};

/// The names that a module's PTX defines.
#[derive(Debug, Default)]
pub(super) struct Symbols {
    pub(super) kernels: HashSet<String>,
    pub(super) variables: HashSet<String>,
}

impl Symbols {
    pub(super) fn of(image: &Image, unit: &Unit<'_>) -> Result<Self, Error> {
        Self::read(image.ptx()).map_err(|error| Error::Unreadable {
            program: unit.name.into(),
            cause: error.to_string(),
        })
    }

    fn read(ptx: &str) -> Result<Self, SyntaxError> {
        let outline = Outline::parse(ptx)?;
        let kernels = outline.functions.iter().filter(|it| it.is_kernel && it.body.is_some());
        Ok(Self {
            kernels: kernels.map(|kernel| kernel.name.clone()).collect(),
            variables: outline.module_variables().map(|variable| variable.name.clone()).collect(),
        })
    }
}

/// A variable that `kernel`, or any device function, uses and that something else may write: one
/// of the `declared`, or one with no initial value.
pub(super) fn state_used_by(ptx: &str, kernel: &str, declared: &[String]) -> Option<String> {
    let outline = Outline::parse(ptx).ok()?;
    let state = outline.module_variables().filter(|variable| {
        // `_ZZ` marks a function's own static variable, and `$` the compiler's.
        let is_shared = !variable.name.starts_with("_ZZ") && !variable.name.contains('$');
        declared.contains(&variable.name) || (is_shared && variable.initial.is_empty())
    });
    let state: HashSet<_> = state.map(|variable| variable.name.as_str()).collect();
    let may_run = outline.functions.iter().filter(|it| !it.is_kernel || it.name == kernel);
    let bodies = may_run.map(|function| &ptx[function.span.clone()]);
    // Inline assembly can be anything, so words are looked for and no instruction is parsed.
    let mut words = bodies.flat_map(|body| body.split(|it| !is_word(it) && it != '$'));
    words.find(|word| state.contains(word)).map(str::to_owned)
}

/// The one symbol that a plain or namespaced C++ name can stand for, without asking the compiler.
pub(super) fn only_symbol<'a>(symbols: &'a HashSet<String>, name: &str) -> Option<&'a str> {
    let parts: Vec<_> = name.trim_start_matches("::").split("::").collect();
    if !parts.iter().all(|part| is_identifier(part)) {
        return None;
    }
    let mangled: String = parts.iter().map(|part| format!("{}{part}", part.len())).collect();
    let prefix = if parts.len() == 1 { format!("_Z{mangled}") } else { format!("_ZN{mangled}E") };
    let mut candidates = symbols.iter().filter(|symbol| {
        // An `I` would start template arguments.
        let is_mangled = symbol.strip_prefix(&prefix).is_some_and(|rest| !rest.starts_with('I'));
        is_mangled || parts == [symbol.as_str()]
    });
    candidates.next().filter(|_| candidates.next().is_none()).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = "\
.version 8.0
.const .align 4 .b8 weights[16];
.visible .global .align 4 .u32 _ZN2ns5countE = 3;
.extern .global .align 4 .u32 elsewhere;
.extern .entry declared();
.visible .entry plain() {}
.entry _Z5scalePf() {}
.visible .entry _Z4pickPf() {}
.visible .entry _Z4pickPi() {}
.visible .entry _Z4flipIjEvPT_() {}
";

    #[test]
    fn a_name_gives_a_symbol_only_if_there_is_no_doubt() {
        let Symbols { kernels, variables } = Symbols::read(PTX).unwrap();
        assert_eq!(only_symbol(&variables, "weights"), Some("weights"));
        assert_eq!(only_symbol(&variables, "ns::count"), Some("_ZN2ns5countE"));
        assert_eq!(only_symbol(&variables, "elsewhere"), None);
        assert_eq!(only_symbol(&kernels, "plain"), Some("plain"));
        assert_eq!(only_symbol(&kernels, "::scale"), Some("_Z5scalePf"));
        for name in ["declared", "pick", "flip", "flip<unsigned>", "weights"] {
            assert_eq!(only_symbol(&kernels, name), None, "{name}");
        }
    }
}
