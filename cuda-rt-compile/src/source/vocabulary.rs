//! Which words a user's text has, and which types it defines.
//!
//! The keys of format 1 bundles depend on these answers, so the release's fixtures pin them.

use std::collections::{HashMap, HashSet};

use super::{TokenKind, is_identifier, tokens};

/// The words of a unit's own text, and the types that it appears to define.
///
/// This reads without a preprocessor, so it only decides what to generate. The proof has the last word.
#[derive(Debug, Default)]
pub struct Vocabulary<'a> {
    words: HashSet<&'a str>,
    /// Each type, and whether it is at file scope.
    types: HashMap<&'a str, bool>,
}

impl<'a> Vocabulary<'a> {
    /// Reads the sources and the headers of a unit.
    pub fn of(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut vocabulary = Self::default();
        for text in texts {
            vocabulary.read(text);
        }
        vocabulary
    }

    /// Whether the text has this word.
    pub fn mentions(&self, name: &str) -> bool {
        self.words.contains(name)
    }

    /// Whether it appears to define a type of this name, in any scope.
    pub fn defines(&self, name: &str) -> bool {
        self.types.contains_key(name)
    }

    /// Whether it appears to define one outside namespaces, classes and functions.
    pub fn defines_at_file_scope(&self, name: &str) -> bool {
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
        let mut scopes = 0_usize;
        let mut in_typedef = false;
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
    let mut name = None;
    let mut depth = 0_usize;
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
        Vocabulary::of([text])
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
}
