//! What the macros' output calls. None of it is for use by hand, and any release may change it.

pub use cuda_rt_compile::description::{
    Define, EmbeddedHeader, Enum, Field, Form, Kernel, KernelOptions, LaunchBounds, Number, Opaque,
    Origin, Parameter, Reduction, Role, Scalar, Struct, TemplateArgument, TemplateValue, Text,
    Type, Unit, Variable, Variant,
};

pub use super::decimal::Decimal;
use super::{DeviceVariable, KernelHandle};
use crate::launch::Argument;
pub use crate::launch::Layout;
pub use crate::launch::pass;
pub use crate::tensor::elementwise::{Operand, Plan, launch_elementwise};
use crate::types::KernelParam;
use crate::{LaunchConfig, Result, Stream};

/// The handle of a kernel that a macro described.
#[inline]
pub const fn handle(kernel: &'static Kernel<'static>) -> KernelHandle {
    KernelHandle::of_static(kernel)
}

/// The variable that a macro described.
///
/// # Safety
/// The description's type must be that of `T`.
pub const unsafe fn variable<T>(variable: &'static Variable<'static>) -> DeviceVariable<T> {
    DeviceVariable::of_static(variable)
}

/// Launches a kernel.
///
/// # Safety
/// The arguments must be for the kernel's parameters, and the kernel must be sound for them.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn launch<const N: usize>(
    stream: &Stream,
    config: LaunchConfig,
    kernel: &KernelHandle,
    arguments: &mut [Argument<'_>; N],
) -> Result<()> {
    // SAFETY: the caller's duty.
    unsafe { kernel.launch_raw(stream, &config, arguments) }
}

/// The type of a const generic, or of an enum's discriminant.
pub const fn scalar_of<T: KernelParam>() -> Scalar {
    match T::PARAM_TYPE {
        Type::Scalar(scalar) => scalar,
        _ => panic!("a const generic of a kernel must be an integer or a `bool`"),
    }
}

/// The number for `defines(N = const { .. })`, if C++ has no literal for `value`, which is the
/// constant cast with `as i128`.
pub const fn beyond_digits<T: KernelParam>(_constant: &T, value: i128) -> Option<Number> {
    let scalar = scalar_of::<T>();
    let wrapped = matches!(scalar, Scalar::U128) && value < 0;
    if wrapped || value <= i64::MIN as i128 || value > u64::MAX as i128 {
        return Some(Number::Integer(scalar, value));
    }
    None
}
