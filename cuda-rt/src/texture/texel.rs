//! The element types of arrays and textures, and what a kernel may read them as.

use cuda_rt_sys::driver::*;

use crate::vector::*;
use crate::{DeviceCopy, f16};

mod sealed {
    pub trait Sealed {}
}

/// An element of an array or a texture: one, two or four channels of an integer of up to 32 bits,
/// `f16` or `f32`.
#[diagnostic::on_unimplemented(
    message = "an array or texture cannot hold `{Self}`",
    note = "it holds 1, 2 or 4 channels of at most 32 bits, such as `f32`, `Short2` or `UChar4`",
    note = "pad three channels to four, and store an `f64` as a `UInt2`"
)]
pub trait Texel: DeviceCopy + sealed::Sealed {
    /// The driver's name for the type of a channel.
    #[doc(hidden)]
    const FORMAT: CUarray_format;
    /// How many channels there are.
    #[doc(hidden)]
    const CHANNELS: u32;
}

/// A texel that a texture can give to a kernel as a `Sample`.
///
/// | Channels | Read as |
/// |---|---|
/// | `u8`, `u16` | themselves, or as many floats from 0 to 1 |
/// | `i8`, `i16` | themselves, or as many floats from -1 to 1 |
/// | `u32`, `i32` | themselves |
/// | `f16`, `f32` | as many `f32`s |
#[diagnostic::on_unimplemented(
    message = "a texture cannot read `{Self}` as `{Sample}`",
    note = "integers are read as themselves; floats and integers of 8 or 16 bits are read as \
            `f32`, `Float2` or `Float4`, with the same number of channels"
)]
pub trait ReadAs<Sample>: Texel {
    /// Whether the sample is of integers.
    #[doc(hidden)]
    const IS_INTEGER: bool;
}

macro_rules! texels {
    ($($format:ident: $one:ty, $two:ty, $four:ty => $($reading:ident)+;)*) => {$(
        texels!(@ $format, $one, 1, f32, $($reading)+);
        texels!(@ $format, $two, 2, Float2, $($reading)+);
        texels!(@ $format, $four, 4, Float4, $($reading)+);
    )*};
    (@ $format:ident, $texel:ty, $channels:literal, $floats:ty, $($reading:ident)+) => {
        impl sealed::Sealed for $texel {}

        impl Texel for $texel {
            const FORMAT: CUarray_format = $format;
            const CHANNELS: u32 = $channels;
        }

        $(texels!(@@ $reading, $texel, $floats);)+
    };
    (@@ integers, $texel:ty, $floats:ty) => {
        impl ReadAs<$texel> for $texel {
            const IS_INTEGER: bool = true;
        }
    };
    (@@ floats, $texel:ty, $floats:ty) => {
        impl ReadAs<$floats> for $texel {
            const IS_INTEGER: bool = false;
        }
    };
}

texels! {
    CU_AD_FORMAT_UNSIGNED_INT8: u8, UChar2, UChar4 => integers floats;
    CU_AD_FORMAT_SIGNED_INT8: i8, Char2, Char4 => integers floats;
    CU_AD_FORMAT_UNSIGNED_INT16: u16, UShort2, UShort4 => integers floats;
    CU_AD_FORMAT_SIGNED_INT16: i16, Short2, Short4 => integers floats;
    CU_AD_FORMAT_UNSIGNED_INT32: u32, UInt2, UInt4 => integers;
    CU_AD_FORMAT_SIGNED_INT32: i32, Int2, Int4 => integers;
    CU_AD_FORMAT_HALF: f16, Half2, [f16; 4] => floats;
    CU_AD_FORMAT_FLOAT: f32, Float2, Float4 => floats;
}
