//! Reads a C++ parameter list.

use std::collections::HashSet;

use crate::source::{Token, TokenKind};

/// The most levels of pointer that are read.
const MAX_POINTERS: usize = 4;

/// Types that are spelled with keywords, sorted and without `int`, and their Rust names. Plain
/// `char` and `long` are missing because they depend on the platform.
const BUILT_IN: [(&str, &str); 15] = [
    ("", "i32"),
    ("signed", "i32"),
    ("unsigned", "u32"),
    ("short", "i16"),
    ("short signed", "i16"),
    ("short unsigned", "u16"),
    ("long long", "i64"),
    ("long long signed", "i64"),
    ("long long unsigned", "u64"),
    ("char signed", "i8"),
    ("char unsigned", "u8"),
    ("float", "f32"),
    ("double", "f64"),
    ("bool", "bool"),
    ("void", "c_void"),
];

/// Types from standard and CUDA headers, and their Rust names.
const NAMED: [(&str, &str); 14] = [
    ("int8_t", "i8"),
    ("int16_t", "i16"),
    ("int32_t", "i32"),
    ("int64_t", "i64"),
    ("uint8_t", "u8"),
    ("uint16_t", "u16"),
    ("uint32_t", "u32"),
    ("uint64_t", "u64"),
    ("size_t", "usize"),
    ("ptrdiff_t", "isize"),
    ("half", "f16"),
    ("__half", "f16"),
    ("nv_bfloat16", "bf16"),
    ("__nv_bfloat16", "bf16"),
];

const TYPE_KEYWORDS: [&str; 10] =
    ["int", "signed", "unsigned", "short", "long", "char", "float", "double", "bool", "void"];

const QUALIFIERS: [&str; 5] =
    ["const", "volatile", "__restrict__", "__restrict", "__grid_constant__"];

/// A parameter of a kernel.
#[derive(Debug, PartialEq)]
pub struct Parameter {
    /// As written, without its default argument.
    pub spelling: String,
    /// Its type, if that says anything for sure.
    pub ty: Option<CppType>,
}

/// A type, as far as its spelling tells.
#[derive(Debug, PartialEq)]
pub struct CppType {
    /// What is left without the pointers.
    pub base: Base,
    /// For each level of pointer, innermost first, whether what it points to is `const`.
    pub pointers: Vec<bool>,
}

/// A type that is no pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Base {
    /// The type that Rust calls this.
    Known(&'static str),
    /// A typedef, a struct or a template parameter, which may itself be `const`.
    Unknown,
}

/// The parameters, if it is sure how many there are.
pub(super) fn read_list(list: &[Token<'_>], redeclared: &HashSet<&str>) -> Option<Vec<Parameter>> {
    if matches!(list, [] | [Token { text: "void", .. }]) {
        return Some(Vec::new());
    }
    let mut parameters = Vec::new();
    let mut start = 0;
    let mut default = None;
    let mut brackets = 0_usize;
    let mut angles = 0_usize;
    for (at, token) in list.iter().enumerate() {
        match token.text {
            "." if default.is_none() => return None,
            "(" | "[" | "{" => brackets += 1,
            ")" | "]" | "}" => brackets = brackets.checked_sub(1)?,
            _ if brackets > 0 => {}
            // In an expression, `<` may or may not open a template's arguments.
            "<" if default.is_some() => return None,
            "<" => angles += 1,
            ">" => angles = angles.checked_sub(1)?,
            _ if angles > 0 => {}
            "=" => _ = default.get_or_insert(at),
            "," => {
                parameters.push(read(&list[start..default.unwrap_or(at)], redeclared)?);
                start = at + 1;
                default = None;
            }
            _ => {}
        }
    }
    parameters.push(read(&list[start..default.unwrap_or(list.len())], redeclared)?);
    (brackets == 0 && angles == 0).then_some(parameters)
}

fn read(tokens: &[Token<'_>], redeclared: &HashSet<&str>) -> Option<Parameter> {
    let mut spelling = tokens.first()?.text.to_owned();
    for pair in tokens.windows(2) {
        spelling.push_str(if pair[0].end() < pair[1].start { " " } else { "" });
        spelling.push_str(pair[1].text);
    }
    // A lone word may be a typedef of `void`, which declares no parameter.
    let ty = read_type(tokens, redeclared);
    (tokens.len() > 1 || ty.is_some()).then_some(Parameter { spelling, ty })
}

fn read_type(tokens: &[Token<'_>], redeclared: &HashSet<&str>) -> Option<CppType> {
    if tokens.iter().any(|token| token.kind != TokenKind::Word && token.text != "*") {
        return None;
    }
    let levels: Vec<_> = tokens.split(|token| token.text == "*").take(MAX_POINTERS + 2).collect();
    let (last, pointees) = levels.split_last()?;
    let words = |level: &[Token<'_>]| -> Vec<String> {
        let words = level.iter().filter(|token| !QUALIFIERS.contains(&token.text));
        words.map(|token| token.text.to_owned()).collect()
    };
    let mut specifiers = words(levels[0]);
    if pointees.is_empty() {
        let count = specifiers.len();
        specifiers.pop_if(|name| count > 1 && !is_type_word(name));
    } else if pointees.len() > MAX_POINTERS
        || words(last).len() > 1
        || pointees[1..].iter().any(|level| !words(level).is_empty())
    {
        return None;
    }
    let base = base(specifiers, redeclared);
    let is_const = |level: &&[Token<'_>]| level.iter().any(|token| token.text == "const");
    let pointers: Vec<_> = pointees.iter().map(is_const).collect();
    (base != Base::Unknown || !pointers.is_empty()).then_some(CppType { base, pointers })
}

/// Whether `word` continues a type, as in `unsigned long` or `unsigned __int128`.
fn is_type_word(word: &str) -> bool {
    TYPE_KEYWORDS.contains(&word) || word.starts_with("__") || word == "_Complex"
}

fn base(mut specifiers: Vec<String>, redeclared: &HashSet<&str>) -> Base {
    let table = match &specifiers[..] {
        [] => return Base::Unknown,
        [name] if !TYPE_KEYWORDS.contains(&&**name) && !redeclared.contains(&**name) => &NAMED[..],
        _ => &BUILT_IN[..],
    };
    specifiers.retain(|word| word != "int");
    specifiers.sort_unstable();
    let spelling = specifiers.join(" ");
    table.iter().find(|(cpp, _)| *cpp == spelling).map_or(Base::Unknown, |row| Base::Known(row.1))
}
