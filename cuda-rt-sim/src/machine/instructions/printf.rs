//! C's `printf` conversions, as a kernel's `printf` has them.

/// Widths and precisions above this are taken as this.
const MAX_WIDTH: usize = 1 << 15;

/// Where the values to print come from.
pub(super) trait Arguments {
    type Error;
    /// The next argument, which has `size` bytes.
    fn next(&mut self, size: usize) -> Result<u64, Self::Error>;
    /// Up to `limit` bytes of the C string at `address`.
    fn string(&mut self, address: u64, limit: usize) -> Result<Vec<u8>, Self::Error>;
}

/// `%[flags][width][.precision][length]`
#[derive(Default)]
struct Specification {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
    /// The width of an integer argument.
    bits: u32,
}

pub(super) fn format<A: Arguments>(
    mut rest: &[u8],
    arguments: &mut A,
) -> Result<Vec<u8>, A::Error> {
    let mut text = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..start]);
        let whole = &rest[start..];
        rest = &whole[1..];
        let mut specification = Specification::parse(&mut rest, arguments)?;
        let conversion = rest.split_off_first().copied().unwrap_or(0);
        match specification.convert(conversion, arguments)? {
            Some((prefix, body)) => specification.pad(&prefix, &body, &mut text),
            None if conversion == b'%' => text.push(b'%'),
            None => text.extend(&whole[..whole.len() - rest.len()]),
        }
    }
    text.extend(rest);
    Ok(text)
}

fn take<'a>(rest: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|byte| set.contains(byte)).count());
    taken
}

/// Digits, or `*` for the next argument.
fn number<A: Arguments>(rest: &mut &[u8], arguments: &mut A) -> Result<i32, A::Error> {
    if let Some(after) = rest.strip_prefix(b"*") {
        *rest = after;
        return Ok(arguments.next(4)? as i32);
    }
    let digits = take(rest, b"0123456789").iter().map(|digit| i32::from(digit - b'0'));
    Ok(digits.fold(0, |value: i32, digit| value.saturating_mul(10).saturating_add(digit)))
}

/// A sign or radix that zeros go after, and the rest.
type Converted = (String, Vec<u8>);

impl Specification {
    fn parse<A: Arguments>(rest: &mut &[u8], arguments: &mut A) -> Result<Self, A::Error> {
        let mut flags = take(rest, b"-+ #0").to_vec();
        let width = number(rest, arguments)?;
        if width < 0 {
            flags.push(b'-');
        }
        let mut precision = None;
        if !take(rest, b".").is_empty() {
            precision = usize::try_from(number(rest, arguments)?).ok().map(|n| n.min(MAX_WIDTH));
        }
        // CUDA knows no other size: a GPU prints `%zu` as it stands.
        let bits = match take(rest, b"hl") {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            // The device's `long` is the host's, which has 32 bits on Windows.
            b"l" => std::ffi::c_long::BITS,
            _ => 64,
        };
        Ok(Self { flags, width: MAX_WIDTH.min(width.unsigned_abs() as usize), precision, bits })
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn pad_with_spaces(&mut self) {
        self.flags.retain(|&flag| flag != b'0');
    }

    fn sign(&self, negative: bool) -> String {
        let signs = [(negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")];
        signs.iter().find(|sign| sign.0).map_or("", |sign| sign.1).into()
    }

    fn convert<A: Arguments>(
        &mut self,
        conversion: u8,
        arguments: &mut A,
    ) -> Result<Option<Converted>, A::Error> {
        let (prefix, body) = match conversion {
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
                self.integer(conversion, arguments.next(if self.bits == 64 { 8 } else { 4 })?)
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                self.float(conversion, f64::from_bits(arguments.next(8)?))
            }
            b'p' => match arguments.next(8)? {
                0 => (String::new(), "(nil)".into()),
                address => ("0x".into(), format!("{address:x}")),
            },
            b'c' | b's' => {
                self.pad_with_spaces();
                let body = match arguments.next(if conversion == b'c' { 4 } else { 8 })? {
                    character if conversion == b'c' => vec![character as u8],
                    0 => b"(null)".into(),
                    address => arguments.string(address, self.precision.unwrap_or(usize::MAX))?,
                };
                return Ok(Some((String::new(), body)));
            }
            _ => return Ok(None),
        };
        Ok(Some(match conversion.is_ascii_uppercase() {
            true => (prefix.to_uppercase(), body.to_uppercase().into()),
            false => (prefix, body.into()),
        }))
    }

    fn integer(&mut self, conversion: u8, bits: u64) -> (String, String) {
        let unused = 64 - self.bits;
        let unsigned = bits << unused >> unused;
        let signed = (bits << unused) as i64 >> unused;
        let marked = self.has(b'#') && unsigned != 0;
        let (prefix, mut digits) = match conversion {
            b'd' | b'i' => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
            b'u' => (String::new(), unsigned.to_string()),
            b'o' => (String::new(), format!("{}{unsigned:o}", if marked { "0" } else { "" })),
            _ => (if marked { "0x" } else { "" }.into(), format!("{unsigned:x}")),
        };
        if let Some(precision) = self.precision {
            self.pad_with_spaces();
            digits = format!("{:0>precision$}", if unsigned == 0 { "" } else { &digits });
        }
        (prefix, digits)
    }

    fn float(&mut self, conversion: u8, value: f64) -> (String, String) {
        let sign = self.sign(value.is_sign_negative());
        let value = value.abs();
        if !value.is_finite() {
            self.pad_with_spaces();
            return (sign, if value.is_nan() { "nan" } else { "inf" }.into());
        }
        let precision = self.precision.unwrap_or(6);
        let scientific = |precision: usize| {
            let text = format!("{value:.precision$e}");
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            (digits.to_owned(), exponent.parse::<i32>().ok())
        };
        let (mut digits, exponent) = match conversion.to_ascii_lowercase() {
            b'a' => return (sign + "0x", hexadecimal(value, self.precision)),
            b'f' => (format!("{value:.precision$}"), None),
            b'e' => scientific(precision),
            _ => match scientific(precision.max(1) - 1) {
                (_, Some(exponent)) if (-4..precision.max(1) as i32).contains(&exponent) => {
                    let decimals = (precision.max(1) as i32 - 1 - exponent) as usize;
                    (format!("{value:.decimals$}"), None)
                }
                with_exponent => with_exponent,
            },
        };
        match (self.has(b'#'), digits.contains('.')) {
            (true, false) => digits.push('.'),
            (false, true) if conversion.eq_ignore_ascii_case(&b'g') => {
                digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
            }
            _ => {}
        }
        (sign, digits + &exponent.map_or(String::new(), |exponent| format!("e{exponent:+03}")))
    }

    fn pad(&self, prefix: &str, body: &[u8], text: &mut Vec<u8>) {
        let (prefix, missing) =
            (prefix.as_bytes(), self.width.saturating_sub(prefix.len() + body.len()));
        text.extend(match (self.has(b'-'), self.has(b'0')) {
            (true, _) => [prefix, body, &b" ".repeat(missing)].concat(),
            (false, true) => [prefix, &b"0".repeat(missing), body].concat(),
            (false, false) => [&b" ".repeat(missing), prefix, body].concat(),
        });
    }
}

/// `%a` of a finite number that is not negative, less the `0x`.
fn hexadecimal(value: f64, precision: Option<usize>) -> String {
    let field = value.to_bits() >> 52;
    let fraction = value.to_bits() & ((1 << 52) - 1);
    let exponent = if value == 0.0 { 0 } else { field.max(1) as i32 - 1023 };
    let kept = precision.unwrap_or(13 - fraction.trailing_zeros().min(52) as usize / 4);
    let dropped = 4 * 13_usize.saturating_sub(kept) as i32;
    let significand = (u64::from(field != 0) << 52 | fraction) as f64;
    let rounded = ((significand / 2f64.powi(dropped)).round_ties_even() as u64) << dropped;
    let digits = format!("{:0<kept$.kept$}", format!("{:013x}", rounded & ((1 << 52) - 1)));
    format!("{}{}{digits}p{exponent:+}", rounded >> 52, if kept == 0 { "" } else { "." })
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Arguments for std::slice::Iter<'_, u64> {
        type Error = ();

        fn next(&mut self, _size: usize) -> Result<u64, ()> {
            Iterator::next(self).copied().ok_or(())
        }

        fn string(&mut self, _address: u64, limit: usize) -> Result<Vec<u8>, ()> {
            Ok(b"text".iter().copied().take(limit).collect())
        }
    }

    #[test]
    fn conversions_print_as_in_c() {
        let float = f64::to_bits;
        let cases: &[(&str, &[u64], &str)] = &[
            (
                "%d|%5d|%-5d|%05d|%+d",
                &[0xffff_ffff, 42, 42, 0xffff_ffd6, 7],
                "-1|   42|42   |-0042|+7",
            ),
            ("%u %llu %lld", &[0xffff_ffff, 1 << 40, u64::MAX], "4294967295 1099511627776 -1"),
            ("%x %#X %#o %.3d|%.0d|%hhd", &[255, 255, 8, 5, 0, 200], "ff 0XFF 010 005||-56"),
            ("%c%s|%6.2s|%s %%", &[65, 1, 1, 0], "Atext|    te|(null) %"),
            ("%*d|%.*f", &[4, 1, 1, float(0.25)], "   1|0.2"),
            ("%f %08.2f %#.0f", &[float(1.5), float(-4.567), float(2.0)], "1.500000 -0004.57 2."),
            ("%e %.1E", &[float(12345.678), float(1e-100)], "1.234568e+04 1.0E-100"),
            ("%g %g %g %g", &[1e5, 1e6, 0.000_012_5, 0.0].map(float), "100000 1e+06 1.25e-05 0"),
            ("%05f %F", &[f64::INFINITY, f64::NAN].map(float), "  inf NAN"),
            (
                "%a %a %.1a %a",
                &[1.0, -0.75, 1.999, 0.0].map(float),
                "0x1p+0 -0x1.8p-1 0x2.0p+0 0x0p+0",
            ),
            ("%p %p %y 5%", &[0, 255], "(nil) 0xff %y 5%"),
            ("%zu", &[8], "%zu"),
        ];
        for (pattern, values, expected) in cases {
            let text = format(pattern.as_bytes(), &mut values.iter()).unwrap();
            assert_eq!(String::from_utf8(text).unwrap(), *expected, "{pattern}");
        }
    }
}
