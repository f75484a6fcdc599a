//! Turns the value of a define that is given at run time into a macro.
//!
//! Any `Display` value will do, but a number's text has lost its type: `2.0` prints as `2`.

use std::fmt::Display;

use cuda_rt_compile::description::{Define, Number, Scalar};

use crate::{bf16, f16};

pub(super) fn define<V: Display>(name: String, value: &V) -> Define<String> {
    let text = value.to_string();
    let number =
        number(value).or_else(|| whole_float(value, &text)).or_else(|| beyond_digits(&text));
    Define { name, value: text, number }
}

fn number<V>(value: &V) -> Option<Number> {
    macro_rules! integers {
        ($($rust:ident $scalar:ident),*) => {
            None$(.or_else(|| Some(Number::Integer(Scalar::$scalar, copy_of::<$rust, V>(value)? as i128))))*
        };
    }
    integers!(i8 I8, i16 I16, i32 I32, i64 I64, i128 I128, isize Isize)
        .or_else(|| integers!(u8 U8, u16 U16, u32 U32, u64 U64, u128 U128, usize Usize))
        .or_else(|| copy_of(value).map(Number::Single))
        .or_else(|| copy_of(value).map(Number::Double))
        // Their own types would need a header, and have no constants. A `float` holds each exactly.
        .or_else(|| copy_of(value).map(f16::to_f32).map(Number::Single))
        .or_else(|| copy_of(value).map(bf16::to_f32).map(Number::Single))
}

/// The `N` that `value` is or refers to. `Any` would not do, since `V` need not be `'static`.
fn copy_of<N: Copy + 'static, V>(value: &V) -> Option<N> {
    let found = typeid::of::<V>();
    let value = std::ptr::from_ref(value);
    // SAFETY: `V` is the type that it is read as, but for lifetimes, which outlast this call.
    unsafe {
        if found == typeid::of::<N>() {
            Some(*value.cast::<N>())
        } else if found == typeid::of::<&N>() || found == typeid::of::<&mut N>() {
            Some(**value.cast::<&N>())
        } else if found == typeid::of::<&&N>() {
            Some(***value.cast::<&&N>())
        } else {
            None
        }
    }
}

/// A float behind a box or a `dyn Display` that prints like an integer. It gives itself away by
/// taking a precision, which integers ignore and strings are cut to.
fn whole_float(value: &impl Display, text: &str) -> Option<Number> {
    let precise = format!("{value:.1}");
    if text.contains('.') || !precise.ends_with(".0") {
        return None;
    }
    precise.parse().ok().map(Number::Double)
}

/// An integer of a hidden type whose digits C++ would misread: `i64::MIN` would turn positive.
fn beyond_digits(text: &str) -> Option<Number> {
    let value = text.parse::<i128>().ok().filter(|value| value.to_string() == text)?;
    let scalar = match (i64::try_from(value), u64::try_from(value)) {
        (Ok(i64::MIN), _) => Scalar::I64,
        (Ok(_), _) => return None,
        (_, Ok(_)) => Scalar::U64,
        _ => Scalar::I128,
    };
    Some(Number::Integer(scalar, value))
}
