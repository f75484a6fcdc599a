//! Compiled code that is loaded into a context.

mod attributes;
mod cache;
mod function;
mod occupancy;

use std::ffi::CString;
use std::fmt;
use std::sync::Arc;

pub use attributes::{CachePreference, FunctionAttributes};
pub(crate) use cache::ModuleCache;
use cuda_rt_compile::Image;
use cuda_rt_sys::driver::*;
pub use function::Function;
pub(crate) use function::Loaded;
pub use occupancy::Occupancy;

use crate::Context;
use crate::error::{Error, Result};
use crate::handle::Owned;
use crate::memory::Span;
use crate::order::Resource;

/// Kernels and variables that are loaded into a context. A clone is the same module.
#[derive(Clone)]
pub struct Module {
    context: Context,
    raw: CUmodule,
    /// Each launch reads it and each access to a variable writes it, which orders the two.
    resource: Arc<Resource>,
}

impl Module {
    /// Loads an image. It is unloaded after the last use of the module and its functions.
    pub(crate) fn from_image(context: &Context, image: &Image) -> Result<Self> {
        Ok(Self::over(context, load(context, image)?))
    }

    pub(crate) fn over(context: &Context, module: Owned<CUmodule>) -> Self {
        let (raw, resource) = (module.raw, Resource::object(context, module, None));
        Self { context: context.clone(), raw, resource }
    }

    /// The driver's handle, which is valid while this module is alive.
    pub fn as_raw(&self) -> CUmodule {
        self.raw
    }

    /// The memory of the variable with this symbol name, and its size in bytes as `len`.
    pub(crate) fn variable(&self, symbol: &str) -> Result<Span> {
        let (name, mut address, mut len) = (c_name(symbol)?, 0, 0);
        // SAFETY: the module is loaded, and the pointers are valid.
        self.context.call(format_args!("find the variable `{symbol}`"), |d| unsafe {
            d.cuModuleGetGlobal_v2(&mut address, &mut len, self.raw, name.as_ptr())
        })?;
        Ok(Span { resource: Some(self.resource.clone()), address, len })
    }
}

fn load(context: &Context, image: &Image) -> Result<Owned<CUmodule>> {
    // SAFETY: the compiler's image is complete. The module's resource keeps it until its work ends.
    context.call("load a compiled kernel", |_| unsafe {
        let load = |d: &Driver, raw| d.cuModuleLoadData(raw, image.code().as_ptr().cast());
        Owned::create(context.handle(), load, Driver::cuModuleUnload)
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
