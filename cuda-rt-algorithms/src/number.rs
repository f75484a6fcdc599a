//! The number types, as far as the host has to know them.

use std::fmt::Debug;

use cuda_rt::types::{F8E4M3, F8E5M2};
use cuda_rt::{DeviceCopy, bf16, f16};

pub(crate) mod sealed {
    pub trait Number {
        const ZERO: Self;
        /// For floats these are the infinities, if there are any.
        const LOWEST: Self;
        const HIGHEST: Self;
        /// The binary digits of a float's significand. An integer has none.
        const PRECISION: Option<u32>;

        fn as_f64(&self) -> f64;
    }
}

/// An integer or a float of any width.
pub trait Number: DeviceCopy + PartialOrd + Debug + sealed::Number {}

/// A [`Number`] that is an integer.
pub trait Integer: Number {}

/// A [`Number`] that is a float.
pub trait Float: Number {}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Number for $type {}
        impl Integer for $type {}
        impl sealed::Number for $type {
            const ZERO: Self = 0;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;
            const PRECISION: Option<u32> = None;

            fn as_f64(&self) -> f64 {
                *self as f64
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($type:ty: $precision:literal, $lowest:expr, $highest:expr, $widen:expr;)*) => {$(
        impl Number for $type {}
        impl Float for $type {}
        impl sealed::Number for $type {
            const ZERO: Self = Self::from_bits(0);
            const LOWEST: Self = $lowest;
            const HIGHEST: Self = $highest;
            const PRECISION: Option<u32> = Some($precision);

            fn as_f64(&self) -> f64 {
                $widen(*self).into()
            }
        }
    )*};
}

floats! {
    F8E5M2: 3, Self::from_bits(0xfc), Self::from_bits(0x7c), Self::to_f32;
    F8E4M3: 4, Self::from_bits(0xfe), Self::from_bits(0x7e), Self::to_f32;
    bf16: 8, Self::NEG_INFINITY, Self::INFINITY, Self::to_f32;
    f16: 11, Self::NEG_INFINITY, Self::INFINITY, Self::to_f32;
    f32: 24, Self::NEG_INFINITY, Self::INFINITY, std::convert::identity;
    f64: 53, Self::NEG_INFINITY, Self::INFINITY, std::convert::identity;
}
