//! Preprocessor macros, and the C++ for those whose value is a Rust number.

use super::Scalar;

/// A preprocessor macro.
#[derive(Clone, Copy, Debug)]
pub struct Define<S> {
    /// Its name, with any list of parameters.
    pub name: S,
    /// Its replacement text. For a `number`, this is only how Rust displays it.
    pub value: S,
    /// The number that it stands for, with its type.
    pub number: Option<Number>,
}

/// A Rust number.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// An integer of the given type, cast with `as i128`.
    Integer(Scalar, i128),
    /// An `f32`.
    Single(f32),
    /// An `f64`.
    Double(f64),
}

impl Number {
    /// An expression with this type and exactly this value.
    ///
    /// It is a constant unless it is a NaN with a payload, and an integer of up to 64 bits also
    /// works in an `#if`.
    pub(crate) fn spelling(self) -> String {
        let sign = |is_negative| if is_negative { "-" } else { "" };
        match self {
            Self::Integer(scalar, value) => integer(scalar, value),
            // `Debug` gives the shortest digits that read back the same, with a point or an exponent.
            Self::Single(value) if value.is_finite() => format!("{value:?}f"),
            Self::Double(value) if value.is_finite() => format!("{value:?}"),
            Self::Single(value) => match special(value.is_nan(), value.abs().to_bits() == QUIET_32)
            {
                Some(name) => format!("({}{name})", sign(value.is_sign_negative())),
                None => format!("__uint_as_float({:#x}u)", value.to_bits()),
            },
            Self::Double(value) => match special(value.is_nan(), value.abs().to_bits() == QUIET_64)
            {
                Some(name) => format!("({}(double){name})", sign(value.is_sign_negative())),
                None => format!("__longlong_as_double((long long){:#x}ull)", value.to_bits()),
            },
        }
    }

    /// Its type and its bits, in words that never change.
    pub(super) fn exactly(self) -> String {
        match self {
            Self::Integer(scalar, value) => format!("{} {value}", scalar.rust_name()),
            Self::Single(value) => format!("f32 {}", value.to_bits()),
            Self::Double(value) => format!("f64 {}", value.to_bits()),
        }
    }

    /// Whether it is an integer that needs more than 64 bits of C++.
    pub(crate) fn is_wide(self) -> bool {
        matches!(self, Self::Integer(Scalar::I128 | Scalar::U128, _))
    }
}

/// The bits of NVRTC's `__NAN__`, and of that as a `double`.
const QUIET_32: u32 = 0x7fc0_0000;
const QUIET_64: u64 = 0x7ff8_0000_0000_0000;

/// NVRTC's name for a `float` that is not finite, if it has one.
fn special(is_nan: bool, is_plain_nan: bool) -> Option<&'static str> {
    if is_nan { is_plain_nan.then_some("__NAN__") } else { Some("__INFINITY__") }
}

fn integer(scalar: Scalar, value: i128) -> String {
    // A minus is an operator in C++, and the least value's magnitude is too large for its type.
    let literal = |least: i128, suffix: &str| match value == least {
        true => format!("({}{suffix} - 1)", least + 1),
        false => format!("{value}{suffix}"),
    };
    match scalar {
        Scalar::I32 => literal(i32::MIN.into(), ""),
        Scalar::I64 | Scalar::Isize => literal(i64::MIN.into(), "ll"),
        Scalar::U32 => format!("{value}u"),
        Scalar::U64 | Scalar::Usize => format!("{value}ull"),
        Scalar::I128 | Scalar::U128 => {
            let high = (value >> 64) as u64;
            let low = value as u64;
            format!("(({})((unsigned __int128){high}ull << 64 | {low}ull))", scalar.cpp_name())
        }
        // These have no literals. To `#if`, a typedef's name is 0 and the cast is an addition.
        _ => format!("((cuda_rt_{})+{value})", scalar.rust_name()),
    }
}
