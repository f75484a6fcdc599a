//! What a format of `printf` takes from its arguments.

use std::ffi::c_long;

const DIGITS: &[u8] = b"0123456789";

/// The packed arguments of a format.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Arguments {
    pub(super) bytes: u32,
    pub(super) alignment: u32,
    /// The offset of each pointer to a string.
    pub(super) strings: Vec<u32>,
}

/// `None` if the device might read the format in another way.
pub(super) fn arguments(format: &[u8]) -> Option<Arguments> {
    let mut arguments = Arguments { alignment: 1, ..Arguments::default() };
    // The device does not know `z`, and may or may not skip its argument.
    let mut offsets_are_sure = true;
    let mut rest = format;
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        rest = &rest[percent + 1..];
        let skip = |from: usize, set: &[u8]| {
            from + rest[from..].iter().take_while(|byte| set.contains(byte)).count()
        };
        let mut flags = skip(skip(0, b"#+- 0"), DIGITS);
        if rest.get(flags) == Some(&b'.') {
            flags = skip(flags + 1, DIGITS);
        }
        let sizes = rest[flags..].iter().take_while(|byte| b"hlz".contains(byte)).count();
        let size = &rest[flags..flags + sizes];
        let (conversion, after) = rest[flags + sizes..].split_first()?;
        rest = after;
        let is_integer = b"diouxX".contains(conversion);
        let bytes = match (size, conversion) {
            (b"", b'%') if flags == 0 => continue,
            (b"", b'c') => 4,
            (b"" | b"h" | b"hh", _) if is_integer => 4,
            (b"l", _) if is_integer => size_of::<c_long>() as u32,
            (b"ll" | b"z", _) if is_integer => 8,
            (b"" | b"l", b'a' | b'A' | b'e' | b'E' | b'f' | b'g' | b'G') | (b"", b'p') => 8,
            (b"", b's') if offsets_are_sure => 8,
            _ => return None,
        };
        offsets_are_sure &= size != b"z" && size != b"hh";
        let offset = arguments.bytes.checked_next_multiple_of(bytes)?;
        if *conversion == b's' {
            arguments.strings.push(offset);
        }
        arguments.bytes = offset.checked_add(bytes)?;
        arguments.alignment = arguments.alignment.max(bytes);
    }
    Some(arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_packed_at_their_own_alignment() {
        let expected = Arguments { bytes: 28, alignment: 8, strings: vec![8] };
        assert_eq!(arguments(b"100%% %-3d %s %.2f %c\n"), Some(expected));
    }

    #[test]
    fn a_format_that_may_be_misread_is_refused() {
        for format in ["%n", "%*d", "%zu %s", "%ls", "50%", "%1$s", "%lc", "%5-d", "%1.2.3f"] {
            assert_eq!(arguments(format.as_bytes()), None, "{format}");
        }
    }
}
