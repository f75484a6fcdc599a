//! The element types that DLPack has a name for.

use dlpack_ffi::{DLDataType, DLDataTypeCode as Code};

use crate::types::{Bool, Complex32, Complex64, F8E4M3, F8E5M2};
use crate::{DeviceCopy, bf16, f16};

/// A type that a [`Tensor`](super::Tensor) can hold.
///
/// # Safety
/// `DTYPE` must have the size of the type.
pub unsafe trait Element: DeviceCopy {
    /// DLPack's description of the type.
    const DTYPE: DLDataType;
}

macro_rules! elements {
    ($($code:ident: $($type:ty),*;)*) => {$($(
        // SAFETY: the number of bits is that of the type.
        unsafe impl Element for $type {
            const DTYPE: DLDataType =
                DLDataType { code: Code::$code.0 as u8, bits: 8 * size_of::<Self>() as u8, lanes: 1 };
        }
    )*)*};
}

elements! {
    kDLInt: i8, i16, i32, i64;
    kDLUInt: u8, u16, u32, u64;
    kDLFloat: f16, f32, f64;
    kDLBfloat: bf16;
    kDLComplex: Complex32, Complex64;
    kDLBool: Bool;
    kDLFloat8_e4m3fn: F8E4M3;
    kDLFloat8_e5m2: F8E5M2;
}

#[cfg(feature = "num-complex")]
elements! {
    kDLComplex: num_complex::Complex<f32>, num_complex::Complex<f64>;
}

/// The type as Python's array libraries spell it.
pub(super) fn spell(DLDataType { code, bits, lanes }: DLDataType) -> String {
    let name = match (Code(code.into()), bits) {
        (Code::kDLInt, _) => format!("int{bits}"),
        (Code::kDLUInt, _) => format!("uint{bits}"),
        (Code::kDLFloat, _) => format!("float{bits}"),
        (Code::kDLBfloat, _) => format!("bfloat{bits}"),
        (Code::kDLComplex, _) => format!("complex{bits}"),
        (Code::kDLBool, 8) => "bool".into(),
        (Code::kDLFloat8_e4m3fn, 8) => "float8_e4m3fn".into(),
        (Code::kDLFloat8_e5m2, 8) => "float8_e5m2".into(),
        _ => format!("DLPack's type {code} of {bits} bits"),
    };
    if lanes == 1 { name } else { format!("vectors of {lanes} {name}") }
}
