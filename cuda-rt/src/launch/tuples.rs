//! Tuples as the parameter lists and argument lists of kernels that are made at run time.

use cuda_rt_compile::description::Type;

use super::Layout;
use crate::launch::pass;
use crate::module::Function;
use crate::types::{KernelArg, KernelParam};
use crate::{LaunchConfig, Result, Stream};

mod sealed {
    pub trait Tuple {}
}

/// A kernel's parameters as a tuple of up to 40 [`KernelParam`] types, such as `(f32, &mut [f32])`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of kernel parameters",
    note = "write the parameters' types as a tuple: `()`, `(f32,)` or `(f32, &mut [f32])`"
)]
pub trait KernelParams: sealed::Tuple {
    /// Each parameter's type.
    #[doc(hidden)]
    const TYPES: &'static [Type];
}

/// A tuple with a [`KernelArg`] for each of the parameters `Params`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` are not arguments for the parameters `{Params}`",
    note = "pass a tuple with one argument for each parameter"
)]
pub trait KernelArgs<Params>: sealed::Tuple {
    /// # Safety
    /// `kernel` must have the parameters `Params`, and be sound for these arguments.
    #[doc(hidden)]
    unsafe fn launch(
        &self,
        kernel: &Function,
        stream: &Stream,
        config: &LaunchConfig,
    ) -> Result<()>;
}

/// Implements the traits for a tuple of these types, and for each shorter one.
macro_rules! tuples {
    () => { tuples!(@); };
    ($param:ident $arg:ident $($params:ident $args:ident)*) => {
        tuples!(@ $param $arg $($params $args)*);
        tuples!($($params $args)*);
    };
    (@ $($param:ident $arg:ident)*) => {
        impl<$($param),*> sealed::Tuple for ($($param,)*) {}

        impl<$($param: KernelParam),*> KernelParams for ($($param,)*) {
            const TYPES: &'static [Type] = &[$($param::PARAM_TYPE),*];
        }

        impl<$($param: KernelParam, $arg: KernelArg<$param>),*> KernelArgs<($($param,)*)> for ($($arg,)*) {
            #[inline]
            #[allow(non_snake_case)]
            unsafe fn launch(
                &self,
                kernel: &Function,
                stream: &Stream,
                config: &LaunchConfig,
            ) -> Result<()> {
                let ($($arg,)*) = self;
                // SAFETY: the caller's duty.
                unsafe {
                    stream.launch(&kernel.loaded, config, &mut [$(
                        pass::<$param, _>($arg).argument(const { Layout::of(&$param::PARAM_TYPE) })
                    ),*])
                }
            }
        }
    };
}

tuples! {
    P0 A0 P1 A1 P2 A2 P3 A3 P4 A4 P5 A5 P6 A6 P7 A7 P8 A8 P9 A9
    P10 A10 P11 A11 P12 A12 P13 A13 P14 A14 P15 A15 P16 A16 P17 A17 P18 A18 P19 A19
    P20 A20 P21 A21 P22 A22 P23 A23 P24 A24 P25 A25 P26 A26 P27 A27 P28 A28 P29 A29
    P30 A30 P31 A31 P32 A32 P33 A33 P34 A34 P35 A35 P36 A36 P37 A37 P38 A38 P39 A39
}
