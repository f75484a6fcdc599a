//! What a kernel's signature may declare.

use cuda_rt_compile::description::{Scalar, Type};

use super::DeviceCopy;

/// A type that a kernel's signature may declare.
///
/// | In the signature | C++ sees |
/// |---|---|
/// | integers, floats, `bool` | the same kind and width |
/// | `DevicePtr<T>`, `DeviceConstPtr<T>` | `T*`, `const T*` |
/// | `&mut [T]`, `&[T]` | `cuda_rt::slice<T>`, `cuda_rt::slice<const T>`, or in a checked kernel a pointer |
/// | `Option<&mut [T]>`, `Option<&[T]>` | the same, which for `None` is null and empty |
/// | `TensorViewMut<T, N>`, `TensorView<T, N>` | `cuda_rt::tensor<T, N>`, `cuda_rt::tensor<const T, N>` |
/// | any other [`DeviceCopy`] type | a type with the same layout |
/// | an enum that derives `DeviceCopy` | an enum or an integer of the same width |
///
/// # Safety
///
/// `PARAM_TYPE` must describe the bytes that every argument for this parameter passes.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    label = "not a kernel parameter",
    note = "a kernel takes numbers, `bool`, `&[T]`, `&mut [T]`, tensor views, `DevicePtr<T>`, \
            `DeviceConstPtr<T>` and types that derive `DeviceCopy`",
    note = "`&T` and `&mut T` stand for one element, and need `#[kernel(elementwise)]`",
    note = "for a `Vec<T>` or other host data, declare `&[T]` and pass a buffer from `stream.upload`"
)]
pub unsafe trait KernelParam {
    /// What C++ must see.
    const PARAM_TYPE: Type;
}

#[diagnostic::do_not_recommend]
// SAFETY: the value itself is passed, and `DeviceCopy` vouches for its description.
unsafe impl<T: DeviceCopy> KernelParam for T {
    const PARAM_TYPE: Type = <T as DeviceCopy>::TYPE;
}

// SAFETY: both languages keep a `bool` in one byte, as 0 or 1.
unsafe impl KernelParam for bool {
    const PARAM_TYPE: Type = Type::Scalar(Scalar::Bool);
}

// SAFETY: arguments for a slice pass the layout of `cuda_rt::slice`.
unsafe impl<T: DeviceCopy> KernelParam for &[T] {
    const PARAM_TYPE: Type = Type::Slice { element: &<T as DeviceCopy>::TYPE, mutable: false };
}

// SAFETY: arguments for a slice pass the layout of `cuda_rt::slice`.
unsafe impl<T: DeviceCopy> KernelParam for &mut [T] {
    const PARAM_TYPE: Type = Type::Slice { element: &<T as DeviceCopy>::TYPE, mutable: true };
}

// SAFETY: arguments for it pass a slice, which is empty for `None`.
unsafe impl<T: DeviceCopy> KernelParam for Option<&[T]> {
    const PARAM_TYPE: Type = <&[T]>::PARAM_TYPE;
}

// SAFETY: arguments for it pass a slice, which is empty for `None`.
unsafe impl<T: DeviceCopy> KernelParam for Option<&mut [T]> {
    const PARAM_TYPE: Type = <&mut [T]>::PARAM_TYPE;
}
