//! Types that device memory can hold.

use std::fmt;
use std::marker::PhantomData;
use std::num::{Saturating, Wrapping};

use cuda_rt_compile::description::{Opaque, Scalar, Type};
use half::{bf16, f16};

use super::{F8E4M3, F8E5M2};

/// A type that device memory can hold: plain data with the same layout in Rust and in C++.
///
/// Derive it for a `#[repr(C)]` struct whose fields all have it. By hand, it can be implemented
/// for a `#[repr(transparent)]` wrapper, with the `TYPE` of what it wraps.
///
/// # Safety
///
/// Every bit pattern must be a valid value, since a kernel may write any, and `TYPE` must
/// describe the type's real layout, with every pointer in it.
#[diagnostic::on_unimplemented(
    message = "device memory cannot hold `{Self}`",
    label = "not `DeviceCopy`",
    note = "for a struct of your own, add `#[derive(Clone, Copy, DeviceCopy)]` and `#[repr(C)]`",
    note = "a kernel may write any bit pattern, so store `Bool` for `bool`, an integer for an enum \
            and `DevicePtr<T>` for a reference"
)]
pub unsafe trait DeviceCopy: Copy + Send + Sync + 'static {
    /// What C++ must see.
    const TYPE: Type;

    /// `TYPE` as a pointer to it records it. Structs defer it, so that they can point to themselves.
    #[doc(hidden)]
    const INDIRECT: Type = Self::TYPE;
}

macro_rules! scalars {
    ($($rust:ident $scalar:ident),*) => {$(
        // SAFETY: every bit pattern is a number, and C++ lays it out alike.
        unsafe impl DeviceCopy for $rust {
            const TYPE: Type = Type::Scalar(Scalar::$scalar);
        }
    )*};
}

scalars!(i8 I8, i16 I16, i32 I32, i64 I64, i128 I128, isize Isize);
scalars!(u8 U8, u16 U16, u32 U32, u64 U64, u128 U128, usize Usize);
scalars!(f32 F32, f64 F64, Bool Bool);

/// Implements [`DeviceCopy`] for floats that one of CUDA's headers defines.
macro_rules! cuda_floats {
    ($($rust:ident = $cpp:literal in $header:literal;)*) => {$(
        // SAFETY: the type wraps an integer that holds the bits of the C++ type.
        unsafe impl DeviceCopy for $rust {
            const TYPE: Type = Type::Opaque(&Opaque {
                name: stringify!($rust),
                cpp_name: $cpp,
                header: Some($header),
                size: size_of::<$rust>(),
                holds_pointer: false,
            });
        }
    )*};
}

cuda_floats! {
    f16 = "__half" in "cuda_fp16.h";
    bf16 = "__nv_bfloat16" in "cuda_bf16.h";
    F8E4M3 = "__nv_fp8_e4m3" in "cuda_fp8.h";
    F8E5M2 = "__nv_fp8_e5m2" in "cuda_fp8.h";
}

// SAFETY: an array is its elements and nothing else, in both languages.
unsafe impl<T: DeviceCopy, const N: usize> DeviceCopy for [T; N] {
    const TYPE: Type = Type::Array { element: &T::TYPE, len: N };
    const INDIRECT: Type = Type::Array { element: &T::INDIRECT, len: N };
}

/// Implements [`DeviceCopy`] for wrappers that C++ sees as what they wrap.
macro_rules! wrappers {
    ($($wrapper:ident),*) => {$(
        // SAFETY: it is `repr(transparent)`, and adds no invariant.
        unsafe impl<T: DeviceCopy> DeviceCopy for $wrapper<T> {
            const TYPE: Type = T::TYPE;
            const INDIRECT: Type = T::INDIRECT;
        }
    )*};
}

wrappers!(Wrapping, Saturating);

/// C++ has no type without a size, so the derive leaves such a field out of what C++ sees.
// SAFETY: it has no bytes, and is aligned to one.
unsafe impl<T: ?Sized + Send + Sync + 'static> DeviceCopy for PhantomData<T> {
    const TYPE: Type = <[u8; 0]>::TYPE;
}

/// C++'s `bool` in device memory: one byte, where anything but zero is true.
///
/// Rust's `bool` may only be 0 or 1, which nothing holds a kernel to.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    /// True.
    pub const TRUE: Self = Self(1);
    /// False.
    pub const FALSE: Self = Self(0);

    /// The value as Rust's `bool`.
    pub const fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    fn from(value: Bool) -> Self {
        value.get()
    }
}

impl PartialEq for Bool {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Bool {}

impl fmt::Debug for Bool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
