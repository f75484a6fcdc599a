//! Complex numbers, as storage.

use cuda_rt_compile::description::{Scalar, Type};

use super::DeviceCopy;

macro_rules! complex {
    ($name:ident, $part:ident, $scalar:ident, align $align:literal, $cpp:literal) => {
        #[doc = concat!("A complex number with `", stringify!($part), "` parts.")]
        ///
        #[doc = concat!("The body form sees `cuda::std::complex<", $cpp, ">`.")]
        #[doc = concat!("A source may also declare `", $cpp, "2`, which is what `cuComplex.h` uses.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C, align($align))]
        pub struct $name {
            /// The real part.
            pub re: $part,
            /// The imaginary part.
            pub im: $part,
        }

        impl $name {
            /// The number `re + im * i`.
            pub const fn new(re: $part, im: $part) -> Self {
                Self { re, im }
            }
        }

        // SAFETY: it is two floats, laid out and aligned as in CUDA.
        unsafe impl DeviceCopy for $name {
            const TYPE: Type = Type::Complex(Scalar::$scalar);
        }
    };
}

complex!(Complex32, f32, F32, align 8, "float");
complex!(Complex64, f64, F64, align 16, "double");
