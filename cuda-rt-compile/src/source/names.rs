//! Which names C++ takes.

use std::fmt::Write;

use super::{TokenKind, tokens};

/// A Rust name as C++ can take it. NVRTC wants ASCII, so `é` becomes `_ue9`.
pub fn identifier(name: &str) -> String {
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

/// Whether `name` is one word that NVRTC takes as a name.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name.chars().all(is_word)
}

/// Whether an identifier may have this character.
pub fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Whether `name` can only be a name, perhaps with namespaces and template arguments, so that
/// writing it into generated code cannot change that code.
pub fn is_qualified_name(name: &str) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;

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
