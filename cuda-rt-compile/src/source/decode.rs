//! Bytes to text, in the encodings that editors save.

use super::SourceError;
use super::clean::line_after;

/// Decodes UTF-8, UTF-16 or UTF-32, and takes any byte that is not UTF-8 for Latin-1.
pub(super) fn decode(file: &str, bytes: &[u8]) -> Result<String, SourceError> {
    match bytes {
        // Without a byte order mark, a first character in ASCII tells the width and the order.
        [0xff, 0xfe, 0, 0, ..] | [1..0x80, 0, 0, 0, ..] => utf32(file, bytes, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, 1..0x80, ..] => utf32(file, bytes, u32::from_be_bytes),
        [0xff, 0xfe, ..] | [1..0x80, 0, _, _, ..] => utf16(file, bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..0x80, _, _, ..] => utf16(file, bytes, u16::from_be_bytes),
        _ => utf8_or_latin1(file, bytes),
    }
}

fn utf16(file: &str, bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, SourceError> {
    let (units, rest) = bytes.as_chunks();
    let characters = char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok);
    collect(file, "UTF-16", characters, rest)
}

fn utf32(file: &str, bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, SourceError> {
    let (units, rest) = bytes.as_chunks();
    collect(file, "UTF-32", units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn collect(
    file: &str,
    encoding: &str,
    characters: impl Iterator<Item = Option<char>>,
    rest: &[u8],
) -> Result<String, SourceError> {
    let mut text = String::new();
    let cut_short = (!rest.is_empty()).then_some(None);
    for character in characters.chain(cut_short) {
        let Some(character) = character else {
            let message = format!(
                "the file starts as {encoding} but is not valid {encoding} here; save it as UTF-8"
            );
            return Err(SourceError::new(file, Some(line_after(&text, 1)), message));
        };
        text.push(character);
    }
    Ok(text)
}

fn utf8_or_latin1(file: &str, bytes: &[u8]) -> Result<String, SourceError> {
    let mut text = String::with_capacity(bytes.len());
    let mut after_foreign_byte = false;
    for chunk in bytes.utf8_chunks() {
        // Shift-JIS, GBK and Big5 use the backslash's code as the second byte of a character. At
        // the end of a comment, taking it for a backslash would drop the next line of code.
        if after_foreign_byte && matches!(chunk.valid().as_bytes(), [b'\\', b'\r' | b'\n', ..]) {
            return Err(SourceError::new(
                file,
                Some(line_after(&text, 1)),
                "the file is not UTF-8, and this line ends either in a backslash or in a \
                 two-byte character; save it as UTF-8",
            ));
        }
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(char::from));
        after_foreign_byte = !chunk.invalid().is_empty();
    }
    Ok(text)
}
