//! Compiled code that is loaded into a context: PTX, cubins, fatbins and what they link to.
//!
//! A [`Module`] comes from [`Context::load_ptx`], [`Context::load_module`] or a [`Library`]. A
//! [`Function`] is one loaded kernel, of a module or of a `#[kernel]`, and knows its attributes and
//! occupancy.

mod attributes;
mod function;
mod image;
mod jit;
mod library;
mod link;
mod occupancy;
mod reflection;
mod variable;

use std::ffi::CString;
use std::fmt;
use std::sync::Arc;

pub use attributes::{CachePreference, FunctionAttributes};
use cuda_rt_compile::Image;
use cuda_rt_sys::driver::*;
pub use function::Function;
use image::Code;
pub use jit::{JitOptions, JitReport};
pub use library::{Library, LibraryKernel};
pub use occupancy::Occupancy;

use crate::Context;
use crate::error::{Error, Result};
pub use crate::launch::ArgumentList;
use crate::order::Resource;
use crate::raw::Owned;

/// Kernels and variables that are loaded into a context. A clone is the same module.
#[derive(Clone)]
pub struct Module {
    context: Context,
    raw: CUmodule,
    /// Each launch reads it and each access to a variable writes it, which orders the two.
    resource: Arc<Resource>,
    /// Whether it holds kernels whose launches may be safe.
    has_safe_launches: bool,
}

impl Module {
    /// Loads an image. It is unloaded after the last use of the module and its functions.
    pub(crate) fn from_image(context: &Context, image: &Image) -> Result<Self> {
        Ok(Self::from_raw(context, load(context, image)?))
    }

    pub(crate) fn from_raw(context: &Context, module: Owned<CUmodule>) -> Self {
        let raw = module.raw;
        let resource = Resource::object(context.keeper(), module, None);
        Self { context: context.clone(), raw, resource, has_safe_launches: false }
    }

    /// The driver's handle, which is valid while this module is alive.
    pub fn as_raw(&self) -> CUmodule {
        self.raw
    }

    /// The context that the module is loaded into.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

impl Context {
    /// This context's one module for `image`, which is loaded now if need be.
    pub(crate) fn cached_module(&self, image: &Arc<Image>) -> Result<Module> {
        let (raw, resource) = self.modules().module(image, || {
            let module = load(self, image)?;
            Ok((module.raw, Resource::cached(&*self.keeper(), module)))
        })?;
        Ok(Module { context: self.clone(), raw, resource, has_safe_launches: true })
    }

    /// Loads PTX. It is unloaded after the last use of the module and its kernels.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// let ptx = "
    ///     .version 7.0
    ///     .target sm_75
    ///     .address_size 64
    ///     .visible .entry store(.param .u64 target, .param .u32 value) {
    ///         .reg .u64 %address;
    ///         .reg .u32 %number;
    ///         ld.param.u64 %address, [target];
    ///         ld.param.u32 %number, [value];
    ///         st.u32 [%address], %number;
    ///         ret;
    ///     }";
    /// let context = Context::auto()?;
    /// let store = context.load_ptx(ptx)?.kernel::<(DevicePtr<u32>, u32)>("store")?;
    ///
    /// let stream = context.new_stream()?;
    /// let mut target = stream.zeros(1)?;
    /// unsafe { store.launch(&stream, LaunchConfig::new(1, 1), (&mut target, 7))? };
    /// assert_eq!(stream.download(&target)?, [7]);
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    #[doc(alias("cuModuleLoadData", "cuModuleUnload"))]
    pub fn load_ptx(&self, ptx: impl AsRef<[u8]>) -> Result<Module> {
        const DOING: &str = "load PTX";
        let code = Code::ptx(ptx.as_ref())
            .map_err(|reason| Error::invalid(format_args!("could not {DOING}: {reason}")))?;
        // SAFETY: the code is text, which the driver parses.
        let (module, _) = unsafe { compile(self, DOING, code.as_bytes(), &JitOptions::new())? };
        Ok(Module::from_raw(self, module))
    }

    /// Loads a cubin, a fatbin or PTX, with options for the driver's compiler, and gives its report.
    ///
    /// # Safety
    /// A binary must be as a compiler made it, since the driver trusts the offsets inside. One that
    /// is only cut short is refused, and any PTX is safe to load.
    #[doc(alias("cuModuleLoadFatBinary", "cuModuleLoadDataEx"))]
    pub unsafe fn load_module(
        &self,
        code: impl AsRef<[u8]>,
        options: &JitOptions,
    ) -> Result<(Module, JitReport)> {
        const DOING: &str = "load a module";
        let code = Code::loadable(code.as_ref())
            .map_err(|reason| Error::invalid(format_args!("could not {DOING}: {reason}")))?;
        // SAFETY: the code is whole, and the caller vouches for its contents.
        let (module, report) = unsafe { compile(self, DOING, code.as_bytes(), options)? };
        Ok((Module::from_raw(self, module), report))
    }
}

fn load(context: &Context, image: &Image) -> Result<Owned<CUmodule>> {
    load_code(context, image).map_err(|error| match image.unresolved() {
        Some(advice) => error.note(advice),
        None => error,
    })
}

fn load_code(context: &Context, image: &Image) -> Result<Owned<CUmodule>> {
    const DOING: &str = "load a compiled kernel";
    if image.cubin().is_none() {
        // SAFETY: the compiler's image is whole.
        return Ok(unsafe { compile(context, DOING, image.code(), &JitOptions::new())? }.0);
    }
    // SAFETY: as above. The module's resource keeps it until its work ends.
    context.call(DOING, |_| unsafe {
        let load = |d: &Driver, raw| d.cuModuleLoadData(raw, image.code().as_ptr().cast());
        Owned::create(context.raw_context(), load, Driver::cuModuleUnload)
    })
}

/// # Safety
/// `code` must be a whole cubin or fatbin, or PTX and a NUL.
unsafe fn compile(
    context: &Context,
    doing: &str,
    code: &[u8],
    options: &JitOptions,
) -> Result<(Owned<CUmodule>, JitReport)> {
    // SAFETY: the options are complete. The module's resource keeps it until its work ends.
    context.jit(doing, options, |_, raw| unsafe {
        let (count, names, values) = raw.as_arguments();
        let code = code.as_ptr().cast();
        let load = |d: &Driver, module| d.cuModuleLoadDataEx(module, code, count, names, values);
        Owned::create(context.raw_context(), load, Driver::cuModuleUnload)
    })
}

fn c_name(symbol: &str) -> Result<CString> {
    CString::new(symbol).map_err(|_| Error::invalid(format_args!("the name {symbol:?} has a NUL")))
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("raw", &self.raw).field("context", &self.context).finish()
    }
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw && self.context == other.context
    }
}

impl Eq for Module {}
