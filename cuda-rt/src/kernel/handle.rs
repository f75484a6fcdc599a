//! Everything about a kernel but its launch.

use std::sync::Arc;
use std::{fmt, ptr};

use cuda_rt_compile::description::{Form, Kernel, OwnedKernel};
use cuda_rt_compile::signature::{self, Proved};
use cuda_rt_compile::{Image, Target};

use super::DeviceVariable;
use super::checked::guard_of;
use super::inspect::Facts;
use super::runtime::RuntimeKernel;
use crate::context::{Loaded, Signature};
use crate::launch::Argument;
use crate::module::{Function, Module};
use crate::{Context, DeviceCopy, LaunchConfig, Result, Stream};

/// A kernel, or one instance of a generic kernel: what `saxpy_handle()` returns for `saxpy`.
///
/// ```
/// # use cuda_rt::prelude::*;
/// #[kernel]
/// fn clear(data: &mut [f32]) {
///     "data[threadIdx.x] = 0;"
/// }
///
/// // Compiles the kernel and proves its signature, with no device.
/// clear_handle().check("sm_80")?;
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone)]
pub struct KernelHandle(Origin);

#[derive(Clone)]
enum Origin {
    /// A macro described it. It stays loaded for as long as each context lives.
    Static(&'static Kernel<'static>),
    Runtime(Arc<RuntimeKernel>),
}

impl KernelHandle {
    #[inline]
    pub(super) const fn of_static(kernel: &'static Kernel<'static>) -> Self {
        Self(Origin::Static(kernel))
    }

    pub(super) fn of_description(description: OwnedKernel) -> Self {
        Self(Origin::Runtime(Arc::new(RuntimeKernel::new(description))))
    }

    /// The kernel's name, with its generic arguments.
    pub fn name(&self) -> String {
        self.describe(|kernel| kernel.instance_name())
    }

    /// Compiles the kernel for an architecture such as `"sm_80"`, and proves its signature.
    /// This needs no device.
    pub fn check(&self, arch: &str) -> Result<()> {
        self.image(arch).map(drop)
    }

    /// The PTX, machine code and log of the kernel's module, for an architecture such as `"sm_80"`.
    #[doc(alias("nvrtcGetPTX", "nvrtcGetCUBIN", "nvrtcGetProgramLog"))]
    pub fn image(&self, arch: &str) -> Result<Arc<Image>> {
        Ok(self.compile(&Target::cubin(arch.parse()?))?.image)
    }

    /// Compiles the kernel and loads it into `context` now, which the first launch would do otherwise.
    pub fn load(&self, context: &Context) -> Result<Function> {
        match &self.0 {
            Origin::Static(kernel) => {
                let loaded =
                    context.modules().kernel(key(kernel), move || load_static(kernel, context))?;
                Ok(Function { context: context.clone(), loaded: loaded.clone() })
            }
            Origin::Runtime(kernel) => kernel.function(context),
        }
    }

    /// A `__constant__` or `__device__` variable of the kernel's source, by its C++ name.
    /// Its type is proved at its first use.
    #[track_caller]
    pub fn variable<T: DeviceCopy>(&self, name: &str) -> DeviceVariable<T> {
        DeviceVariable::of_kernel(self.clone(), name)
    }

    /// Whether both are handles of one kernel.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Origin::Static(ours), Origin::Static(theirs)) => ptr::eq(*ours, *theirs),
            (Origin::Runtime(ours), Origin::Runtime(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        }
    }

    /// Calls `read` with the kernel's description.
    pub(crate) fn describe<R>(&self, read: impl FnOnce(&Kernel<'_>) -> R) -> R {
        match &self.0 {
            Origin::Static(kernel) => read(kernel),
            Origin::Runtime(kernel) => kernel.description.describe(read),
        }
    }

    /// A copy of the description, to make another kernel from.
    pub(super) fn to_description(&self) -> OwnedKernel {
        match &self.0 {
            Origin::Static(kernel) => OwnedKernel::copy_of(kernel),
            Origin::Runtime(kernel) => kernel.description.clone(),
        }
    }

    pub(crate) fn compile(&self, target: &Target) -> Result<Proved> {
        match &self.0 {
            Origin::Static(kernel) => Ok(signature::compile_kernel(kernel, target)?),
            Origin::Runtime(kernel) => kernel.compile(target),
        }
    }

    /// The module in which launches on `context` find the kernel.
    pub(super) fn module(&self, context: &Context) -> Result<Module> {
        match &self.0 {
            Origin::Static(_) => context.cached_module(&self.compile(context.target())?.image),
            Origin::Runtime(kernel) => kernel.module(context),
        }
    }

    /// # Safety
    /// The arguments must be for the kernel's parameters, and the kernel must be sound for them.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) unsafe fn launch_raw<const N: usize>(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        arguments: &mut [Argument<'_>; N],
    ) -> Result<()> {
        let context = stream.context();
        let owned;
        let loaded = match &self.0 {
            &Origin::Static(kernel) => {
                context.modules().kernel(key(kernel), move || load_static(kernel, context))?
            }
            Origin::Runtime(kernel) => {
                owned = kernel.function(context)?;
                &owned.loaded
            }
        };
        // SAFETY: the caller's duty.
        unsafe { stream.launch(loaded, config, arguments) }
    }
}

/// Two descriptions at one address are the same, and a second copy of one only costs a lookup.
#[inline]
fn key(kernel: &'static Kernel<'static>) -> usize {
    ptr::from_ref(kernel).addr()
}

#[cold]
fn load_static(kernel: &'static Kernel<'static>, context: &Context) -> Result<Arc<Loaded>> {
    let Function { loaded, .. } = context.with_accepted_image(|target| {
        let compile = |target: &Target| Ok(signature::compile_kernel(kernel, target)?);
        let proved = compile(target)?;
        load_proved(&context.cached_module(&proved.image)?, kernel, &proved, &compile)
    })?;
    // The user has never seen the C++ name that a body is given.
    if let Form::Body(_) = kernel.form {
        context.raw_context().driver.name_kernel(loaded.raw, kernel.name);
    }
    Ok(loaded)
}

/// Finds `kernel` in `module`, which was loaded from the image of `proved`. The simulator may have
/// it compiled for another target, with `compile`.
pub(super) fn load_proved(
    module: &Module,
    kernel: &Kernel<'_>,
    proved: &Proved,
    compile: &dyn Fn(&Target) -> Result<Proved>,
) -> Result<Function> {
    let mut signature = launch_signature(kernel);
    signature.guard = guard_of(kernel, &signature, &proved.guarding);
    let is_guarded = signature.guard.is_some();
    let facts = Facts { kernel, compile, target: module.context().target() };
    module.context().raw_context().driver.introduce_kernel(module.as_raw(), &proved.symbol, &facts);
    let function = module.load_function(&proved.symbol, signature)?;
    // Nor has the user seen the name of a guarded copy.
    if is_guarded {
        module.context().raw_context().driver.name_kernel(function.loaded.raw, function.name());
    }
    Ok(function)
}

fn launch_signature(kernel: &Kernel<'_>) -> Signature {
    let name = |(position, name): (usize, &str)| match name {
        "" | "_" => format!("#{}", position + 1),
        name => name.to_owned(),
    };
    let names: Vec<_> = kernel.parameters.iter().map(|it| it.name).enumerate().map(name).collect();
    let types = kernel.parameters.iter().map(|parameter| parameter.ty);
    let parameters = names.iter().map(String::as_str).zip(types);
    let mut signature = Signature::new(&kernel.instance_name(), parameters);
    signature.options = kernel.options;
    signature
}

impl fmt::Debug for KernelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KernelHandle").field(&self.name()).finish()
    }
}
