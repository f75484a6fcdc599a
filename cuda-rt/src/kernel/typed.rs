//! Kernels that no macro declared, typed by a tuple of their parameters.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::KernelHandle;
use crate::module::{Function, Library, LibraryKernel, Module};
use crate::types::{KernelArgs, KernelParams};
use crate::{Context, LaunchConfig, Result, Stream};

/// A kernel with the parameters `Params`, which is launched with a tuple. It dereferences to `Code`.
///
/// | `Code` | Comes from | Runs in |
/// |---|---|---|
/// | [`KernelHandle`] | [`KernelSource::kernel`](crate::compile::KernelSource::kernel), [`KernelHandle::with_defines`] | any context; it is compiled and proved at its first use |
/// | [`Function`] | [`Module::kernel`] | its module's context |
/// | [`LibraryKernel`] | [`Library::kernel`] | any context |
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

impl<Params, Code: Loadable> TypedKernel<Params, Code> {
    /// Launches the kernel with a tuple of arguments.
    ///
    /// # Safety
    /// The kernel must be sound for these arguments and this launch shape. One of a module or a
    /// library, whose signature cannot be proved, must also have the parameters `Params`, and not
    /// write through a pointer that they declare constant.
    #[inline]
    #[doc(alias = "cuLaunchKernel")]
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: impl KernelArgs<Params>,
    ) -> Result<()> {
        let function = self.code.loaded_for(stream.context())?;
        // SAFETY: the caller's duty.
        unsafe { arguments.launch(&function, stream, &config) }
    }
}

/// What a [`TypedKernel`] can launch. Other crates cannot name it.
pub trait Loadable {
    /// The function to launch on a stream of `context`.
    fn loaded_for(&self, context: &Context) -> Result<Cow<'_, Function>>;
}

impl Loadable for KernelHandle {
    #[inline]
    fn loaded_for(&self, context: &Context) -> Result<Cow<'_, Function>> {
        self.load(context).map(Cow::Owned)
    }
}

impl Loadable for LibraryKernel {
    fn loaded_for(&self, context: &Context) -> Result<Cow<'_, Function>> {
        self.load(context).map(Cow::Owned)
    }
}

impl Loadable for Function {
    /// The launch refuses a stream of another context.
    #[inline]
    fn loaded_for(&self, _: &Context) -> Result<Cow<'_, Function>> {
        Ok(Cow::Borrowed(self))
    }
}

impl Library {
    /// Like [`Module::kernel`], but the kernel runs in any context. Its parameters are checked at its
    /// first use in each.
    #[doc(alias = "cuLibraryGetKernel")]
    pub fn kernel<Params: KernelParams>(
        &self,
        name: &str,
    ) -> Result<TypedKernel<Params, LibraryKernel>> {
        LibraryKernel::find(self, name, Params::TYPES).map(TypedKernel::new)
    }
}

impl Module {
    /// The kernel with this symbol name, which is mangled unless the kernel is `extern "C"`, and
    /// with the parameter types in the tuple `Params`.
    ///
    /// Compiled code has no types. A driver for CUDA 12.4 or later lets this check the number of
    /// parameters and their sizes.
    #[doc(alias("cuModuleGetFunction", "cuFuncGetParamInfo"))]
    pub fn kernel<Params: KernelParams>(
        &self,
        name: &str,
    ) -> Result<TypedKernel<Params, Function>> {
        self.function(name, Params::TYPES).map(TypedKernel::new)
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
