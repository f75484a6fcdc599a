//! CUDA's vector types, with CUDA's alignment: [`Float4`] is `float4`, [`UInt3`] is `uint3`.
//!
//! ```
//! use cuda_rt::vector::Float4;
//!
//! let colour = Float4::new(1.0, 0.5, 0.0, 1.0);
//! assert_eq!((colour.y, align_of::<Float4>()), (0.5, 16));
//! assert_eq!(Float4::from([1.0, 0.5, 0.0, 1.0]), colour);
//! ```

use std::any::TypeId;
use std::mem::offset_of;

use cuda_rt_compile::description::{Field, Origin, Struct, Type};

use crate::{DeviceCopy, bf16, f16};

macro_rules! vectors {
    ($(
        $name:ident = $cpp:ident $(in $header:literal)? { $($state:ident),+: $element:ty }
        align $align:literal;
    )*) => {$(
        #[doc = concat!("CUDA's `", stringify!($cpp), "`.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C, align($align))]
        pub struct $name {$(
            #[doc = concat!("The `", stringify!($state), "` component.")]
            pub $state: $element,
        )+}

        impl $name {
            /// A vector with these components.
            pub const fn new($($state: $element),+) -> Self {
                Self { $($state),+ }
            }
        }

        impl From<[$element; size_of::<$name>() / size_of::<$element>()]> for $name {
            fn from([$($state),+]: [$element; size_of::<$name>() / size_of::<$element>()]) -> Self {
                Self { $($state),+ }
            }
        }

        impl From<$name> for [$element; size_of::<$name>() / size_of::<$element>()] {
            fn from(vector: $name) -> Self {
                [$(vector.$state),+]
            }
        }

        // SAFETY: it holds numbers and nothing else, at the offsets that are described.
        unsafe impl DeviceCopy for $name {
            const TYPE: Type = Type::Struct(&Struct {
                name: stringify!($name),
                cpp_name: stringify!($cpp),
                origin: Origin::Cuda { header: [$($header)?].first().copied() },
                id: TypeId::of::<Self>,
                template_arguments: &[],
                size: size_of::<Self>(),
                align: $align,
                fields: &[$(Field {
                    name: stringify!($state),
                    offset: offset_of!(Self, $state),
                    ty: <$element>::TYPE,
                }),+],
            });
        }
    )*};
}

vectors! {
    Char1 = char1 { x: i8 } align 1;
    Char2 = char2 { x, y: i8 } align 2;
    Char3 = char3 { x, y, z: i8 } align 1;
    Char4 = char4 { x, y, z, w: i8 } align 4;
    UChar1 = uchar1 { x: u8 } align 1;
    UChar2 = uchar2 { x, y: u8 } align 2;
    UChar3 = uchar3 { x, y, z: u8 } align 1;
    UChar4 = uchar4 { x, y, z, w: u8 } align 4;
    Short1 = short1 { x: i16 } align 2;
    Short2 = short2 { x, y: i16 } align 4;
    Short3 = short3 { x, y, z: i16 } align 2;
    Short4 = short4 { x, y, z, w: i16 } align 8;
    UShort1 = ushort1 { x: u16 } align 2;
    UShort2 = ushort2 { x, y: u16 } align 4;
    UShort3 = ushort3 { x, y, z: u16 } align 2;
    UShort4 = ushort4 { x, y, z, w: u16 } align 8;
    Int1 = int1 { x: i32 } align 4;
    Int2 = int2 { x, y: i32 } align 8;
    Int3 = int3 { x, y, z: i32 } align 4;
    Int4 = int4 { x, y, z, w: i32 } align 16;
    UInt1 = uint1 { x: u32 } align 4;
    UInt2 = uint2 { x, y: u32 } align 8;
    UInt3 = uint3 { x, y, z: u32 } align 4;
    UInt4 = uint4 { x, y, z, w: u32 } align 16;
    LongLong1 = longlong1 { x: i64 } align 8;
    LongLong2 = longlong2 { x, y: i64 } align 16;
    LongLong3 = longlong3 { x, y, z: i64 } align 8;
    LongLong4 = longlong4 { x, y, z, w: i64 } align 16;
    ULongLong1 = ulonglong1 { x: u64 } align 8;
    ULongLong2 = ulonglong2 { x, y: u64 } align 16;
    ULongLong3 = ulonglong3 { x, y, z: u64 } align 8;
    ULongLong4 = ulonglong4 { x, y, z, w: u64 } align 16;
    Float1 = float1 { x: f32 } align 4;
    Float2 = float2 { x, y: f32 } align 8;
    Float3 = float3 { x, y, z: f32 } align 4;
    Float4 = float4 { x, y, z, w: f32 } align 16;
    Double1 = double1 { x: f64 } align 8;
    Double2 = double2 { x, y: f64 } align 16;
    Double3 = double3 { x, y, z: f64 } align 8;
    Double4 = double4 { x, y, z, w: f64 } align 16;
    Half2 = __half2 in "cuda_fp16.h" { x, y: f16 } align 4;
    BFloat162 = __nv_bfloat162 in "cuda_bf16.h" { x, y: bf16 } align 4;
}
