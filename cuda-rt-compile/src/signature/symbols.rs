//! The kernels and variables that an image really defines.
//!
//! NVRTC gives a lowered name for a mere declaration too, so only the PTX can tell.

use std::collections::HashSet;

use super::names::{is_identifier, is_word};

/// The names that a module's PTX defines.
#[derive(Debug, Default)]
pub(super) struct Symbols {
    pub(super) kernels: HashSet<String>,
    pub(super) variables: HashSet<String>,
}

impl Symbols {
    pub(super) fn read(ptx: &str) -> Self {
        let mut symbols = Self::default();
        for line in ptx.lines() {
            match Item::starting_on(line) {
                Some(Item::Kernel(name)) => symbols.kernels.insert(name.to_owned()),
                Some(Item::Variable(name)) => symbols.variables.insert(name.to_owned()),
                Some(Item::Function) | None => false,
            };
        }
        symbols
    }
}

/// A definition at the PTX's file scope.
enum Item<'a> {
    Kernel(&'a str),
    Variable(&'a str),
    Function,
}

impl<'a> Item<'a> {
    fn starting_on(line: &'a str) -> Option<Self> {
        // What is at file scope starts in the first column.
        let mut words = Some(line).filter(|line| line.starts_with('.'))?.split_ascii_whitespace();
        let kind = words.find(|word| !matches!(*word, ".visible" | ".weak"))?;
        let name = words.find(|word| !word.starts_with(|c: char| c == '.' || c.is_numeric()));
        match (kind, name.and_then(|name| identifiers(name).next())) {
            (".entry", Some(name)) => Some(Self::Kernel(name)),
            (".global" | ".const", Some(name)) => Some(Self::Variable(name)),
            (".func", _) => Some(Self::Function),
            _ => None,
        }
    }
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_word(character) && character != '$')
}

/// A variable that `kernel`, or any device function, uses and that something else may write: one
/// of the `declared`, or one with no initial value.
pub(super) fn state_used_by<'a>(
    ptx: &'a str,
    kernel: &str,
    declared: &[String],
) -> Option<&'a str> {
    let (mut state, mut may_run) = (HashSet::new(), false);
    for line in ptx.lines() {
        match Item::starting_on(line) {
            Some(Item::Kernel(name)) => may_run = name == kernel,
            Some(Item::Function) => may_run = true,
            Some(Item::Variable(name)) => {
                // `_ZZ` marks a function's own static variable, and `$` the compiler's.
                let is_shared = !name.starts_with("_ZZ") && !name.contains('$');
                if declared.iter().any(|it| it == name) || is_shared && !line.contains('=') {
                    state.insert(name);
                }
            }
            None if may_run && line.starts_with('\t') && !line.starts_with("\t.") => {
                if let Some(name) = identifiers(line).find(|name| state.contains(name)) {
                    return Some(name);
                }
            }
            None => {}
        }
    }
    None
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
.const .align 4 .b8 weights[16];
.visible .global .align 4 .u32 _ZN2ns5countE = 3;
.extern .global .align 4 .u32 elsewhere;
.extern .entry declared
.visible .entry plain(
.entry _Z5scalePf(
.visible .entry _Z4pickPf(
.visible .entry _Z4pickPi(
.visible .entry _Z4flipIjEvPT_(
";

    #[test]
    fn a_name_gives_a_symbol_only_if_there_is_no_doubt() {
        let Symbols { kernels, variables } = Symbols::read(PTX);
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
