//! Typed access to `__constant__` and `__device__` variables.

use std::any::type_name;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Mutex;
use std::{fmt, slice};

use cuda_rt_compile::Target;
use cuda_rt_compile::description::{Kernel, Variable};
use cuda_rt_compile::signature::{self, Proved};

use super::KernelHandle;
use crate::memory::Span;
use crate::module::Module;
use crate::order::Access;
use crate::sync::lock;
use crate::{Context, DeviceCopy, Error, Result, Stream};

/// A `__constant__` or `__device__` variable of a kernel's source. Each context has its own value.
///
/// It comes from a `static` in a `#[kernels]` module, [`KernelHandle::variable`] or
/// [`Module::variable`]. Reads, writes and the launches of the module's kernels happen in the
/// order in which they were issued, on whatever streams.
///
/// ```
/// # use cuda_rt::prelude::*;
/// #[kernels(source = "__constant__ float GAIN;")]
/// mod audio {
///     pub static GAIN: f32;
///
///     #[kernel(checked)]
///     pub fn amplify(samples: &mut [f32]) {
///         "samples[threadIdx.x] *= GAIN;"
///     }
/// }
///
/// let stream = Context::auto()?.new_stream()?;
/// let mut samples = stream.upload(&[1.0, -2.0])?;
/// audio::GAIN.write(&stream, &0.5)?;
/// audio::amplify(&stream, LaunchConfig::new(1, 2), &mut samples)?;
/// assert_eq!(stream.download(&samples)?, [0.5, -1.0]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct DeviceVariable<T> {
    origin: Origin,
    proved: Mutex<Vec<(Target, Proved)>>,
    value: PhantomData<fn(T) -> T>,
}

enum Origin {
    Static(&'static Variable<'static>),
    Named {
        kernel: KernelHandle,
        name: String,
        place: &'static Location<'static>,
    },
    /// In code that was compiled elsewhere, so that only its size could be checked.
    Loaded {
        module: Module,
        name: String,
    },
}

impl<T> DeviceVariable<T> {
    pub(super) const fn of_static(variable: &'static Variable<'static>) -> Self {
        Self::new(Origin::Static(variable))
    }

    #[track_caller]
    pub(super) fn of_kernel(kernel: KernelHandle, name: &str) -> Self {
        Self::new(Origin::Named { kernel, name: name.to_owned(), place: Location::caller() })
    }

    const fn new(origin: Origin) -> Self {
        Self { origin, proved: Mutex::new(Vec::new()), value: PhantomData }
    }
}

impl Module {
    /// The variable with this symbol name, which must have the size of `T`. For one of a
    /// `#[kernel]`, see [`KernelHandle::variable`].
    #[doc(alias = "cuModuleGetGlobal")]
    pub fn variable<T: DeviceCopy>(&self, name: &str) -> Result<DeviceVariable<T>> {
        // A safe kernel relies on the types of its variables, and on the compiler's own tables.
        if self.has_safe_launches() {
            return Err(Error::invalid(format_args!(
                "could not use the variable `{name}`: it belongs to a `#[kernel]` or a checked \
                 kernel; call `variable` on that kernel's handle, which proves the type"
            )));
        }
        let Span { address, len: bytes, .. } = self.variable_span(name)?;
        if bytes != size_of::<T>() || !address.is_multiple_of(align_of::<T>() as u64) {
            return Err(Error::invalid(format_args!(
                "could not use the variable `{name}`, of {bytes} bytes at {address:#x}, as `{}`, \
                 which has {} and is aligned to {}",
                type_name::<T>(),
                size_of::<T>(),
                align_of::<T>()
            )));
        }
        Ok(DeviceVariable::new(Origin::Loaded { module: self.clone(), name: name.to_owned() }))
    }
}

impl<T: DeviceCopy> DeviceVariable<T> {
    /// Waits for the module's kernels, and returns the value.
    pub fn read(&self, stream: &Stream) -> Result<T> {
        let span = self.span(stream.context())?;
        // Launches count as reads of their module, so only a write waits for them.
        let wait = span.as_slice::<T>().used(Access::Write);
        stream.stamp("read a variable", wait.as_slice())?;
        Ok(stream.download(span.as_slice::<T>())?[0])
    }

    /// Sets the value for the kernels that are launched from now on.
    pub fn write(&self, stream: &Stream, value: &T) -> Result<()> {
        stream.upload_into(slice::from_ref(value), self.span(stream.context())?.as_mut_slice())
    }

    /// The variable's memory in `context`, as one element.
    fn span(&self, context: &Context) -> Result<Span> {
        let span = match &self.origin {
            Origin::Static(_) => context.with_accepted_image(|target| {
                let proved = self.prove(target)?;
                context.cached_module(&proved.image)?.variable_span(&proved.symbol)
            })?,
            Origin::Named { kernel, .. } => {
                let proved = self.prove(context.target())?;
                kernel.module(context)?.variable_span(&proved.symbol)?
            }
            Origin::Loaded { module, name } => module.variable_span(name)?,
        };
        Ok(Span { len: 1, ..span })
    }

    pub(super) fn prove(&self, target: &Target) -> Result<Proved> {
        if let Some((_, proved)) = lock(&self.proved).iter().find(|(known, _)| known == target) {
            return Ok(proved.clone());
        }
        let proved = match &self.origin {
            Origin::Static(variable) => signature::compile_variable(variable, target)?,
            Origin::Named { kernel, name, place } => {
                let image = kernel.compile(target)?.image;
                kernel.describe(|kernel: &Kernel<'_>| {
                    let unit = kernel.unit;
                    let file = place.file();
                    let line = place.line();
                    let variable = Variable { unit, name, file, line, ty: T::TYPE };
                    signature::prove_variable(kernel, &variable, &image, target)
                })?
            }
            Origin::Loaded { name, .. } => {
                return Err(Error::invalid(format_args!(
                    "could not compile the variable `{name}`: it is in a module that has no source"
                )));
            }
        };
        lock(&self.proved).push((*target, proved.clone()));
        Ok(proved)
    }
}

impl<T> fmt::Debug for DeviceVariable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.origin {
            Origin::Static(variable) => variable.name,
            Origin::Named { name, .. } | Origin::Loaded { name, .. } => name,
        };
        f.debug_tuple("DeviceVariable").field(&name).finish()
    }
}
