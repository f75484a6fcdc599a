//! Libraries: compiled code that belongs to no one context.

use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;

use super::image::Code;
use super::jit::RawOptions;
use super::{Function, JitOptions, Module, c_name};
use crate::Context;
use crate::device::Platform;
use crate::error::{Error, Result};
use crate::host_function::{may_call_cuda, outside_host_function};
use crate::ownership::Ownership;
use crate::raw::out;
use crate::sync::lock;
use crate::types::Type;

/// PTX, a cubin or a fatbin that any context can use. Each gets its own copy of the variables.
///
/// A clone is the same library. It keeps the contexts that it has served alive.
#[derive(Clone)]
pub struct Library {
    raw: Arc<RawLibrary>,
    modules: Arc<Mutex<Vec<Module>>>,
}

struct RawLibrary {
    platform: Arc<Platform>,
    raw: CUlibrary,
    /// The driver compiles for each context on demand, and does not promise to have copied them.
    options: RawOptions,
}

/// A kernel of a [`Library`], which belongs to no one context. See [`Library::kernel`].
#[derive(Clone)]
pub struct LibraryKernel {
    library: Library,
    raw: CUkernel,
    name: String,
    parameters: &'static [Type],
    /// One for each context that has used it.
    functions: Arc<Mutex<Vec<Function>>>,
}

impl Context {
    /// Loads PTX, a cubin or a fatbin for all contexts of this context's driver.
    ///
    /// The driver may put off compiling until [`Library::module`], and then keeps no log.
    ///
    /// # Safety
    /// As for [`Context::load_module`].
    #[doc(alias("cuLibraryLoadData", "cuLibraryUnload"))]
    pub unsafe fn load_library(
        &self,
        code: impl AsRef<[u8]>,
        options: &JitOptions,
    ) -> Result<Library> {
        const DOING: &str = "load a library";
        let code = Code::loadable(code.as_ref())
            .map_err(|reason| Error::invalid(format_args!("could not {DOING}: {reason}")))?;
        let mut kept = options.raw();
        // SAFETY: the caller vouches for the code. The options, which have no logs, live as long as the library.
        let (raw, _) = self.jit(DOING, options, |driver, _| unsafe {
            let (count, names, values) = kept.as_arguments();
            let code = code.as_bytes().as_ptr().cast();
            out(|raw| {
                driver.cuLibraryLoadData(raw, code, names, values, count, null_mut(), null_mut(), 0)
            })
        })?;
        let raw = Arc::new(RawLibrary { platform: self.platform().clone(), raw, options: kept });
        Ok(Library { raw, modules: Arc::default() })
    }
}

impl Library {
    /// The library's kernels and variables in `context`. Each call gives the same module.
    #[doc(alias = "cuLibraryGetModule")]
    pub fn module(&self, context: &Context) -> Result<Module> {
        const DOING: &str = "load a library into a context";
        if !Arc::ptr_eq(&self.raw.platform, context.platform()) {
            return Err(Error::invalid(format_args!(
                "could not {DOING}: a simulated machine shares no code with another machine"
            )));
        }
        let find = |modules: &[Module]| modules.iter().find(|it| it.context == *context).cloned();
        if let Some(module) = find(&lock(&self.modules)) {
            return Ok(module);
        }
        let (raw, _) = context.jit(DOING, &JitOptions::new(), |driver, _| {
            // SAFETY: the library is loaded, and the pointer is valid for the write.
            out(|module| unsafe { driver.cuLibraryGetModule(module, self.raw.raw) })
        })?;
        // SAFETY: the module is of this context, and lives as long as its library.
        let fresh = unsafe { context.adopt_module(raw, Ownership::KeptBy(self.raw.clone()))? };
        let mut modules = lock(&self.modules);
        Ok(find(&modules).unwrap_or_else(|| {
            modules.push(fresh.clone());
            fresh.clone()
        }))
    }

    /// The driver's handle, which is valid while this library is alive.
    pub fn as_raw(&self) -> CUlibrary {
        self.raw.raw
    }
}

impl LibraryKernel {
    pub(crate) fn find(library: &Library, name: &str, parameters: &'static [Type]) -> Result<Self> {
        let symbol = c_name(name)?;
        let driver = &library.raw.platform.driver;
        // SAFETY: the library is loaded, and the pointers are valid.
        let get =
            |raw| unsafe { driver.cuLibraryGetKernel(raw, library.as_raw(), symbol.as_ptr()) };
        let raw = may_call_cuda().and_then(|()| out(get));
        let raw = raw.map_err(|error| {
            Error::driver(driver, format_args!("find the kernel `{name}`"), error)
        })?;
        let library = library.clone();
        let name = name.to_owned();
        Ok(Self { library, raw, name, parameters, functions: Arc::default() })
    }

    /// The kernel's symbol name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The library that the kernel is in.
    #[doc(alias = "cuKernelGetLibrary")]
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// Loads the kernel into `context` now, which the first launch would do otherwise.
    pub fn load(&self, context: &Context) -> Result<Function> {
        if let Some(known) = lock(&self.functions).iter().find(|it| it.context() == context) {
            return Ok(known.clone());
        }
        let function = self.library.module(context)?.function(&self.name, self.parameters)?;
        lock(&self.functions).push(function.clone());
        Ok(function)
    }

    /// The driver's handle, which is valid while this kernel is alive.
    pub fn as_raw(&self) -> CUkernel {
        self.raw
    }
}

impl fmt::Debug for LibraryKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LibraryKernel").field(&self.name).finish()
    }
}

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.raw, &other.raw)
    }
}

impl Eq for Library {}

impl Drop for RawLibrary {
    fn drop(&mut self) {
        let platform = self.platform.clone();
        let raw = self.raw;
        let options = std::mem::take(&mut self.options);
        outside_host_function(move || {
            // SAFETY: each of its modules keeps it until the module's work is done.
            if unsafe { platform.driver.cuLibraryUnload(raw) }.is_err() {
                std::mem::forget(options);
            }
        });
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Library").field(&self.raw.raw).finish()
    }
}
