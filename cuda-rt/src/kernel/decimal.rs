//! An integer as C++ text, made during constant evaluation for `defines(N = const { .. })`.

/// Room for a sign, the 39 digits of any `i128`, and a suffix.
const CAPACITY: usize = 41;

/// The digits of an integer.
#[derive(Debug)]
pub struct Decimal {
    bytes: [u8; CAPACITY],
    start: usize,
}

impl Decimal {
    /// Spells `value`. It has a suffix only where C++ has no signed type for it.
    pub const fn new(value: i128) -> Self {
        let mut bytes = [b'u'; CAPACITY];
        let mut start = if value > i64::MAX as i128 { CAPACITY - 1 } else { CAPACITY };
        let mut rest = value.unsigned_abs();
        loop {
            start -= 1;
            bytes[start] = b'0' + (rest % 10) as u8;
            rest /= 10;
            if rest == 0 {
                break;
            }
        }
        if value < 0 {
            start -= 1;
            bytes[start] = b'-';
        }
        Self { bytes, start }
    }

    /// The text.
    pub const fn as_str(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.start).1) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        }
    }
}
