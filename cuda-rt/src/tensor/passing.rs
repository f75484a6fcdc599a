//! Views as the parameters and arguments of kernels.

use cuda_rt_compile::description::Type;

use super::{Elements, TensorView, TensorViewMut};
use crate::launch::{RawSlice, Tracked};
use crate::order::Access;
use crate::{DeviceCopy, KernelArg, KernelParam};

/// `cuda_rt::tensor` in C++.
#[doc(hidden)]
#[repr(C)]
#[expect(missing_debug_implementations, reason = "only the macros' output has one")]
pub struct RawTensor<const N: usize> {
    covered: RawSlice,
    origin: usize,
    shape: [usize; N],
    strides: [isize; N],
}

// SAFETY: arguments for it pass the layout of `cuda_rt::tensor`.
unsafe impl<T: DeviceCopy, const N: usize> KernelParam for TensorView<'_, T, N> {
    const PARAM_TYPE: Type = Type::Tensor { element: &T::TYPE, rank: N, mutable: false };
}

// SAFETY: as above.
unsafe impl<T: DeviceCopy, const N: usize> KernelParam for TensorViewMut<'_, T, N> {
    const PARAM_TYPE: Type = Type::Tensor { element: &T::TYPE, rank: N, mutable: true };
}

macro_rules! arguments {
    ($($argument:ty as $parameter:ident, $access:ident;)*) => {$(
        // SAFETY: a view is passed as C++ lays it out.
        unsafe impl<T, const N: usize> KernelArg<$parameter<'_, T, N>> for $argument {
            type Raw = RawTensor<N>;

            #[inline]
            fn raw(&self) -> RawTensor<N> {
                let covered = self.strided().covered(Access::$access);
                RawTensor { covered: covered.as_raw(), origin: covered.origin, shape: self.shape(), strides: self.strides() }
            }

            #[inline]
            fn tracked(&self) -> Tracked<'_> {
                Tracked(self.strided().covered(Access::$access).used)
            }
        }
    )*};
}

arguments! {
    TensorView<'_, T, N> as TensorView, Read;
    &TensorView<'_, T, N> as TensorView, Read;
    &TensorViewMut<'_, T, N> as TensorView, Read;
    TensorViewMut<'_, T, N> as TensorViewMut, Write;
    &mut TensorViewMut<'_, T, N> as TensorViewMut, Write;
}
