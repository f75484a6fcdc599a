//! Names in C++: which are legal, and which the user's text already has.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use super::Unit;
use crate::source::{TokenKind, tokens};

/// A Rust name as C++ can take it. NVRTC wants ASCII, so `é` becomes `_ue9`.
pub(super) fn identifier(name: &str) -> String {
    let mut identifier = String::with_capacity(name.len());
    for character in name.chars() {
        if character.is_ascii_alphanumeric() || character == '_' {
            identifier.push(character);
        } else {
            let _ = write!(identifier, "_u{:x}", u32::from(character));
        }
    }
    identifier
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name.chars().all(is_word)
}

pub(super) fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Whether `name` can only be a name, perhaps with namespaces and template arguments, so that
/// writing it into generated code cannot change that code.
pub(super) fn is_qualified_name(name: &str) -> bool {
    // The brackets that are still to close. Within the other kinds, `<` and `>` may be operators.
    let mut expected = Vec::new();
    let is_shift = |at: usize| name[at..].starts_with("<<") || name[..at].ends_with('<');
    let fits = tokens(name).all(|token| {
        let in_expression = matches!(expected.last(), Some(&(")" | "]")));
        match token.text {
            "<" | ">" if in_expression => {}
            "<" if is_shift(token.start) => return !expected.is_empty(),
            "<" => expected.push(">"),
            "(" => expected.push(")"),
            "[" => expected.push("]"),
            ">" | ")" | "]" => return expected.pop() == Some(token.text),
            "," | "*" | "&" | "+" | "-" | "." | "!" | "|" | "/" | "=" | "^" | "~" => {
                return !expected.is_empty();
            }
            ":" => {}
            text => {
                return match token.kind {
                    TokenKind::Word => text.chars().all(is_word),
                    TokenKind::Space => text.bytes().all(|byte| byte == b' '),
                    TokenKind::Number => true,
                    _ => matches!(text.as_bytes(), [b'\'', b' '..=b'[' | b']'..=b'~', b'\'']),
                };
            }
        }
        true
    });
    // C++ reads these as `[` and `]`, except for the `<::` that starts a template's argument.
    let has_digraph = name.contains(":>") || name.replace("<::", "").contains("<:");
    let starts_well = name.starts_with(|c: char| is_word(c) && !c.is_numeric() || c == ':');
    fits && expected.is_empty() && !has_digraph && starts_well
}

/// The words of a unit's own text, and the types that it appears to define.
///
/// This reads without a preprocessor, so it only decides what to generate. The proof has the last word.
#[derive(Default)]
pub(super) struct Vocabulary<'a> {
    words: HashSet<&'a str>,
    /// Each type, and whether it is at file scope.
    types: HashMap<&'a str, bool>,
}

impl<'a> Vocabulary<'a> {
    pub(super) fn of(unit: &Unit<'a>) -> Self {
        let mut vocabulary = Self::default();
        let sources = unit.sources.iter().map(|source| source.text);
        for text in sources.chain(unit.headers.iter().map(|header| header.text)) {
            vocabulary.read(text);
        }
        vocabulary
    }

    pub(super) fn mentions(&self, name: &str) -> bool {
        self.words.contains(name)
    }

    pub(super) fn defines(&self, name: &str) -> bool {
        self.types.contains_key(name)
    }

    pub(super) fn defines_at_file_scope(&self, name: &str) -> bool {
        self.types.get(name) == Some(&true)
    }

    fn read(&mut self, text: &'a str) {
        let code: Vec<&str> = tokens(text)
            .filter(|token| !token.is_blank() && token.kind != TokenKind::LineEnd)
            .map(|token| token.text)
            .collect();
        self.words.extend(code.iter().filter(|word| is_identifier(word)));

        // For each open brace: whether it opens a scope, and whether a `typedef` is open outside it.
        let mut braces: Vec<(bool, bool)> = Vec::new();
        let (mut scopes, mut in_typedef) = (0_usize, false);
        for (at, &word) in code.iter().enumerate() {
            let defined = match (word, &code[at + 1..]) {
                ("struct" | "class" | "union" | "enum", rest) => name_before_body(rest),
                ("using", [name, "=", ..]) => Some(*name),
                (name, [";" | "[", ..]) if in_typedef => Some(name),
                _ => None,
            };
            if let Some(name) = defined {
                *self.types.entry(name).or_default() |= scopes == 0;
            }
            match word {
                "typedef" => in_typedef = true,
                ";" => in_typedef = false,
                "{" => {
                    let is_scope = !code[..at].ends_with(&["\"C\""]);
                    braces.push((is_scope, std::mem::take(&mut in_typedef)));
                    scopes += usize::from(is_scope);
                }
                "}" => {
                    let (is_scope, was_in_typedef) = braces.pop().unwrap_or_default();
                    scopes -= usize::from(is_scope);
                    in_typedef = was_in_typedef;
                }
                _ => {}
            }
        }
    }
}

/// The `Name` of `alignas(16) Name {` or `Name : Base`, which follow `struct` in a definition.
fn name_before_body<'a>(rest: &[&'a str]) -> Option<&'a str> {
    /// More tokens than any list of attributes has; it keeps the scan linear.
    const LONGEST_HEAD: usize = 64;
    let (mut name, mut depth) = (None, 0_usize);
    for &word in rest.iter().take(LONGEST_HEAD) {
        match word {
            "(" | "[" => {
                // What stood before was an attribute, or a function that returns the struct.
                name = None;
                depth += 1;
            }
            ")" | "]" => depth = depth.checked_sub(1)?,
            _ if depth > 0 => {}
            "{" | ":" => return name,
            "final" => {}
            _ if is_identifier(word) => name = Some(word),
            _ => return None,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vocabulary<'_> {
        let mut vocabulary = Vocabulary::default();
        vocabulary.read(text);
        vocabulary
    }

    #[test]
    fn each_way_of_defining_a_type_is_seen() {
        for text in [
            "struct Cell { int a; };",
            "struct __align__(16) Cell final : Base {};",
            "template <class T> class [[nodiscard]] Cell {};",
            "enum class Cell : int { A };",
            "typedef struct { int a; struct { int b; } c; } Cell;",
            "extern \"C\" { typedef float Cell[4]; }",
            "using Cell = float4;",
        ] {
            assert!(read(text).defines_at_file_scope("Cell"), "{text}");
        }
        let nested = read("namespace grid { struct Cell {}; }");
        assert!(nested.defines("Cell") && !nested.defines_at_file_scope("Cell"));
    }

    #[test]
    fn using_a_type_is_not_defining_it() {
        for text in [
            "struct Cell;",
            "__device__ struct Cell first(struct Cell* cells) { return *cells; }",
            "template <class Cell> void f(Cell) {}",
            "typedef Cell Other; // struct Cell {};",
        ] {
            assert!(read(text).mentions("Cell") && !read(text).defines("Cell"), "{text}");
        }
    }

    #[test]
    fn brackets_and_quotes_in_a_name_close_within_it() {
        for name in [
            "k<')', 1'000>",
            "k<(1 > 2), (1 << 3)>",
            "k<::a, int[2], b<c>>",
            "k<1 << 3, 4 / 2, 1 == 1>",
        ] {
            assert!(is_qualified_name(name), "{name}");
        }
        for name in [
            "k<a) (b>",
            "k(>",
            "k<[)>",
            "k<'>",
            "k<('), a>",
            "k<'\\'>",
            "k<:a>",
            "k<<a>>",
            "k<a /* b */>",
            "k<a:>",
        ] {
            assert!(!is_qualified_name(name), "{name}");
        }
    }

    #[test]
    fn only_names_pass_as_names() {
        for name in ["k", "::a::b", "scan<unsigned char, -3, (1 + 2)>", "k<const float*>"] {
            assert!(is_qualified_name(name), "{name}");
        }
        for name in ["", "1k", "k); int x(", "k\n#define a", "k<int", "k // no", "a, b", "é"] {
            assert!(!is_qualified_name(name), "{name}");
        }
    }
}
