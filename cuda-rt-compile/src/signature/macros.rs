//! The user's macros that come from outside the source: defines, and NVRTC's `-D` options.

use crate::description::{Contents, Define, Form, Number, Unit};
use crate::source::{TokenKind, is_identifier, is_word, pasted_words, tokens};
use crate::{Error, Problem};

/// The defines that are Rust integers but are written as bare digits, a bit for each position. A
/// suffix would spoil a name or assembly that the source pastes them into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct BareIntegers(u128);

impl BareIntegers {
    /// Those that the source evidently pastes, where a suffix may well compile and mean another name.
    pub(super) fn pasted_in(contents: &Contents<'_>) -> Self {
        let unit = contents.unit;
        if Self::each(unit).next().is_none() {
            return Self::default();
        }
        let bodies = contents.kernels.iter().filter_map(|kernel| match kernel.form {
            Form::Body(body) => Some(body.text),
            Form::Declared { .. } => None,
        });
        let texts: Vec<_> = unit.texts().chain(bodies).collect();
        let pasted = pasted_words(&texts);
        let is_pasted = |&(position, _): &(usize, _)| pasted.contains(unit.defines[position].name);
        Self::each(unit).filter(is_pasted).fold(Self::default(), |all, (_, one)| all.with(one))
    }

    /// Each define whose digits differ from its typed form, and its position.
    pub(super) fn each(unit: &Unit<'_>) -> impl Iterator<Item = (usize, Self)> {
        let differs = |&position: &usize| {
            let define = &unit.defines[position];
            replacement(define, true) != replacement(define, false)
        };
        (0..unit.defines.len()).filter(differs).map(|position| (position, Self::one(position)))
    }

    /// Any defines past the last bit share it.
    fn one(position: usize) -> Self {
        Self(1 << position.min(u128::BITS as usize - 1))
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(super) fn has(self, other: Self) -> bool {
        self.with(other) == self
    }
}

fn replacement(define: &Define<&str>, is_bare: bool) -> String {
    match define.number {
        Some(Number::Integer(_, value)) if is_bare && fits_digits(value, define) => {
            define.value.to_owned()
        }
        Some(number) => number.spelling(),
        None => define.value.to_owned(),
    }
}

/// Whether C++ reads the digits as the right value.
fn fits_digits(value: i128, define: &Define<&str>) -> bool {
    value != i128::from(i64::MIN) && define.value.parse::<i64>().is_ok()
}

/// The unit's defines, as directives rather than options, so that they come after our headers.
pub(super) fn defines(unit: &Unit<'_>, bare: BareIntegers) -> Result<String, Error> {
    let line = |(position, define): (usize, &Define<&str>)| {
        directive(define.name, &replacement(define, bare.has(BareIntegers::one(position))), unit)
    };
    unit.defines.iter().enumerate().map(line).collect()
}

/// `prologue`, out of reach of each `-D` option that would change one of `our_texts`.
///
/// NVRTC has no `push_macro`, so such a macro is undefined first and defined again afterwards.
pub(super) fn shielded(
    prologue: &str,
    our_texts: &[&str],
    unit: &Unit<'_>,
) -> Result<String, Error> {
    let mut before = String::new();
    let mut after = String::new();
    for definition in defined_by_options(unit.options) {
        let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
        let word = name.split('(').next().unwrap_or(name);
        let mut words = our_texts.iter().chain([&prologue]).flat_map(|text| tokens(text));
        if words.any(|token| token.kind == TokenKind::Word && token.text == word) {
            before += &format!("#undef {word}\n");
            after += &directive(name, value, unit)?;
        }
    }
    Ok(before + prologue + &after)
}

/// Whether an option has NVRTC read a file before the source.
pub(super) fn has_pre_include(options: &[&str]) -> bool {
    let mut names = options.iter().filter_map(|option| option.trim().split(['=', ' ']).next());
    names.any(|name| matches!(name, "-include" | "--pre-include"))
}

/// The `NAME` or `NAME=VALUE` of each option that defines a macro.
fn defined_by_options<'a>(options: &[&'a str]) -> impl Iterator<Item = &'a str> {
    let mut options = options.iter().map(|option| option.trim());
    std::iter::from_fn(move || {
        let rest =
            options.find_map(|it| it.strip_prefix("-D").or(it.strip_prefix("--define-macro")))?;
        if rest.is_empty() { options.next() } else { Some(rest.trim_start_matches(['=', ' '])) }
    })
}

fn directive(name: &str, value: &str, unit: &Unit<'_>) -> Result<String, Error> {
    let refuse = |problem: &str| {
        let text = format!("cannot define {name:?} as {value:?} for `{}`: {problem}", unit.name);
        Err(Problem { place: None, parameter: None, text }.into())
    };
    let (word, parameters) = name.split_at(name.find('(').unwrap_or(name.len()));
    let is_list = |list: &str| list.chars().all(|c| is_word(c) || matches!(c, ',' | ' ' | '.'));
    let list = parameters.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    if !is_identifier(word) || !(parameters.is_empty() || list.is_some_and(is_list)) {
        return refuse("a macro's name is made of ASCII letters, digits and `_`");
    }
    let line = format!("#define {name} {value}\n");
    let ends_by_itself = tokens(&line).last().is_some_and(|last| last.kind == TokenKind::LineEnd);
    // Before C++17, `??/` is a backslash.
    if value.contains(['\n', '\r', '\0']) || !ends_by_itself || value.trim_end().ends_with("??/") {
        return refuse("the value must be one line, with no open comment and no final backslash");
    }
    Ok(line)
}
