//! Kernels that no macro declared, typed by a tuple of their parameters.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::KernelHandle;
use crate::module::{Function, Module};
use crate::types::{KernelArgs, KernelParams};
use crate::{LaunchConfig, Result, Stream};

/// A kernel with the parameters `Params`, which is launched with a tuple. It dereferences to `Code`.
///
/// | `Code` | Comes from | Runs in |
/// |---|---|---|
/// | [`KernelHandle`] | [`KernelSource::kernel`](crate::compile::KernelSource::kernel), [`KernelHandle::with_defines`] | any context; it is compiled and proved at its first use |
/// | [`Function`] | [`Module::kernel`] | its module's context |
///
/// It is unloaded once it and its clones are dropped and its launches are done.
pub struct TypedKernel<Params, Code = KernelHandle> {
    code: Code,
    parameters: PhantomData<fn(Params) -> Params>,
}

impl<Params, Code> TypedKernel<Params, Code> {
    /// `code` must have been described with the parameters `Params`.
    pub(super) fn new(code: Code) -> Self {
        Self { code, parameters: PhantomData }
    }
}

impl<Params> TypedKernel<Params> {
    /// Launches the kernel with a tuple of arguments.
    ///
    /// # Safety
    /// The kernel's C++ must be sound for these arguments and this launch shape.
    #[inline]
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: impl KernelArgs<Params>,
    ) -> Result<()> {
        let function = self.code.load(stream.context())?;
        // SAFETY: the kernel has these parameters, and the caller vouches for the rest.
        unsafe { arguments.launch(&function, stream, &config) }
    }
}

impl<Params> TypedKernel<Params, Function> {
    /// Launches the kernel with a tuple of arguments, on a stream of its module's context.
    ///
    /// # Safety
    /// The kernel must have the parameters `Params`, and be sound for these arguments and this
    /// launch shape. It must not write through a pointer that `Params` declares constant.
    #[inline]
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: impl KernelArgs<Params>,
    ) -> Result<()> {
        // SAFETY: the caller's duty.
        unsafe { arguments.launch(&self.code, stream, &config) }
    }
}

impl Module {
    /// The kernel with this symbol name, which is mangled unless the kernel is `extern "C"`, and
    /// with the parameter types in the tuple `Params`.
    ///
    /// Compiled code has no types. A driver for CUDA 12.4 or later lets this check the number of
    /// parameters and their sizes.
    pub fn kernel<Params: KernelParams>(
        &self,
        name: &str,
    ) -> Result<TypedKernel<Params, Function>> {
        self.declared_function(name, Params::TYPES).map(TypedKernel::new)
    }
}

impl<Params, Code> Deref for TypedKernel<Params, Code> {
    type Target = Code;

    fn deref(&self) -> &Code {
        &self.code
    }
}

impl<Params, Code: Clone> Clone for TypedKernel<Params, Code> {
    fn clone(&self) -> Self {
        Self::new(self.code.clone())
    }
}

impl<Params, Code: fmt::Debug> fmt::Debug for TypedKernel<Params, Code> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedKernel").field(&self.code).finish()
    }
}
