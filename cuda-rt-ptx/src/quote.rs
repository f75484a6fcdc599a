//! Paths in PTX, which is ASCII with C's escapes.

/// `path` as a string literal.
pub fn quote(path: &str) -> String {
    let escaped = path.bytes().map(|byte| match byte {
        b'\\' => "\\\\".into(),
        b' '..=b'~' if byte != b'"' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Undoes the backslashes in a path. Bytes outside ASCII are written in octal.
pub fn unescape(text: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    loop {
        let (byte, after) = match rest {
            [] => return String::from_utf8_lossy(&bytes).into(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after)
            }
            [b'\\', byte @ (b'\\' | b'"'), after @ ..] | [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        rest = after;
    }
}
