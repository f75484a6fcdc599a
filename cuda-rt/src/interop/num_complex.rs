//! The complex numbers of `num-complex`, in buffers and in kernels' signatures.

use cuda_rt_compile::description::{Scalar, Type};
use num_complex::Complex;

use crate::DeviceCopy;
use crate::types::{Complex32, Complex64};

macro_rules! complex {
    ($($part:ident, $scalar:ident, $aligned:ident;)*) => {$(
        // SAFETY: it is `repr(C)`, with the real part first. C++ aligns it to its whole size, as
        // buffers do, and the signature's proof refuses a struct in which that moves a field.
        unsafe impl DeviceCopy for Complex<$part> {
            const TYPE: Type = Type::Complex(Scalar::$scalar);
        }

        impl From<Complex<$part>> for $aligned {
            fn from(Complex { re, im }: Complex<$part>) -> Self {
                Self { re, im }
            }
        }

        impl From<$aligned> for Complex<$part> {
            fn from($aligned { re, im }: $aligned) -> Self {
                Self { re, im }
            }
        }
    )*};
}

complex! {
    f32, F32, Complex32;
    f64, F64, Complex64;
}
