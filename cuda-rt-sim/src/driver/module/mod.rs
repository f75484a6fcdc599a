//! Modules, and libraries, which are loaded as a module into each context that uses them.

mod cluster;
pub(super) mod function;
pub(super) mod launch;

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;
use std::time::Instant;

use cuda_rt_sys::driver::*;

use self::function::Function;
use crate::driver::arguments::{MaybeOut, slice, write_text, write_value};
use crate::driver::state::fresh_handle;
use crate::driver::{Failure, Out, Result, State, require, valid};
use crate::machine::Module;

/// How a cubin and a fatbin begin.
const BINARY_MAGIC: [&[u8]; 2] = [b"\x7fELF", &0xba55_ed50_u32.to_le_bytes()];

pub(crate) struct LoadedModule {
    pub(crate) context: CUcontext,
    /// Queued launches refer to this weakly: CUDA does not promise that unloading waits for them.
    pub(crate) code: Arc<Module>,
    pub(crate) library: Option<CUlibrary>,
    functions: HashMap<CString, CUfunction>,
}

pub(crate) struct Library {
    ptx: Arc<str>,
    /// Loaded without a context, to look kernels up in.
    index: Module,
    kernels: HashMap<CString, CUkernel>,
}

/// The text of an image.
///
/// # Safety
/// `image` must be null, or the start of PTX that ends in a NUL, of a cubin or of a fatbin.
unsafe fn ptx_of(image: *const c_void) -> Result<String> {
    valid(!image.is_null())?;
    // SAFETY: the headers of the binary formats have a zero byte too.
    let bytes = unsafe { CStr::from_ptr(image.cast()) }.to_bytes();
    if BINARY_MAGIC.iter().any(|magic| bytes.starts_with(magic)) {
        let report = "the simulator runs only PTX, and this image is a cubin or a fatbin".into();
        return Err(Failure { code: CUDA_ERROR_NO_BINARY_FOR_GPU, report });
    }
    let text = String::from_utf8_lossy(bytes);
    require(text.contains(".version"), CUDA_ERROR_INVALID_IMAGE)?;
    Ok(text.into_owned())
}

/// Runs `load`, and fills in the outputs among the JIT options. The other options change nothing.
///
/// # Safety
/// Both arrays must have `count` elements, and each log buffer the size that is given for it.
unsafe fn with_jit_options<T>(
    count: u32,
    options: *mut CUjit_option,
    values: *mut *mut c_void,
    load: impl FnOnce() -> Result<T>,
) -> Result<T> {
    // SAFETY: the caller's promise.
    let options = unsafe { slice(options, count as usize) }?;
    valid(options.is_empty() || !values.is_null())?;
    let slot = |option| Some(values.wrapping_add(options.iter().position(|&o| o == option)?));
    let start = Instant::now();
    let outcome = load();
    let errors = outcome.as_ref().err().map_or("", |fault| &fault.report);
    let logs = [
        (CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, ""),
        (CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, errors),
    ];
    for (buffer, size, text) in logs {
        if let Some((buffer, size)) = slot(buffer).zip(slot(size)) {
            // SAFETY: both slots are in `values`, and the buffer has that size.
            unsafe {
                let written = write_text((*buffer).cast(), (*size).addr() as u32 as usize, text);
                *size = std::ptr::without_provenance_mut(written.unwrap_or(0));
            }
        }
    }
    if let Some(time) = slot(CU_JIT_WALL_TIME) {
        // SAFETY: the slot is in `values`, and this option's is overwritten with a float.
        unsafe { time.cast::<f32>().write(start.elapsed().as_secs_f32() * 1e3) };
    }
    outcome
}

impl State {
    fn load(&mut self, ptx: &str, library: Option<CUlibrary>) -> Result<CUmodule> {
        let (context, device) = self.current()?;
        let code = Arc::new(Module::load(ptx, &self.memory, device, self.config.architecture)?);
        let handle = CUmodule(fresh_handle());
        let functions = HashMap::new();
        self.modules.insert(handle, LoadedModule { context, code, library, functions });
        Ok(handle)
    }

    pub(crate) fn unload_modules(&mut self, unwanted: impl Fn(&LoadedModule) -> bool) {
        for (_, module) in self.modules.extract_if(|_, module| unwanted(module)) {
            module.functions.values().for_each(|function| _ = self.functions.remove(function));
        }
    }

    fn function_in(&mut self, module: CUmodule, name: &CStr) -> Result<CUfunction> {
        let context = self.modules.find(module)?.context;
        self.healthy(context)?;
        let module = self.modules.find_mut(module)?;
        if let Some(&known) = module.functions.get(name) {
            return Ok(known);
        }
        let kernel = module.code.kernel(&name.to_string_lossy()).ok_or(CUDA_ERROR_NOT_FOUND)?;
        let handle = CUfunction(fresh_handle());
        module.functions.insert(name.into(), handle);
        self.functions.insert(handle, Function::new(name, kernel, &module.code, context));
        Ok(handle)
    }

    /// A library's module in the current context.
    fn module_of(&mut self, library: CUlibrary) -> Result<CUmodule> {
        let (context, _) = self.current()?;
        let ptx = self.libraries.find(library)?.ptx.clone();
        let mut modules = self.modules.iter();
        match modules.find(|(_, m)| m.library == Some(library) && m.context == context) {
            Some((&module, _)) => Ok(module),
            None => self.load(&ptx, Some(library)),
        }
    }

    fn library_of(&self, kernel: CUkernel) -> Result<(CUlibrary, CString)> {
        let found = self.libraries.iter().find_map(|(&handle, library)| {
            let (name, _) = library.kernels.iter().find(|(_, known)| **known == kernel)?;
            Some((handle, name.clone()))
        });
        Ok(found.ok_or(CUDA_ERROR_INVALID_HANDLE)?)
    }

    /// A library's kernel as a function of the current context.
    pub(crate) fn function_of(&mut self, kernel: CUkernel) -> Result<CUfunction> {
        let (library, name) = self.library_of(kernel)?;
        let module = self.module_of(library)?;
        self.function_in(module, &name)
    }

    pub(crate) unsafe fn cuModuleLoadData(
        &mut self,
        module: Out<CUmodule>,
        image: *const c_void,
    ) -> Result {
        // SAFETY: the caller gives an image.
        module.set(self.load(&unsafe { ptx_of(image) }?, None)?)
    }

    pub(crate) unsafe fn cuModuleLoadDataEx(
        &mut self,
        module: Out<CUmodule>,
        image: *const c_void,
        count: u32,
        options: *mut CUjit_option,
        values: *mut *mut c_void,
    ) -> Result {
        // SAFETY: the caller gives an image, and `count` options with their values.
        unsafe { with_jit_options(count, options, values, || self.cuModuleLoadData(module, image)) }
    }

    pub(crate) fn cuModuleUnload(&mut self, handle: CUmodule) -> Result {
        require(self.modules.find(handle)?.library.is_none(), CUDA_ERROR_NOT_PERMITTED)?;
        let module = self.modules.take(handle)?;
        module.functions.values().for_each(|function| _ = self.functions.remove(function));
        self.healthy(module.context).map(drop)
    }

    pub(crate) fn cuModuleGetFunction(
        &mut self,
        function: Out<CUfunction>,
        module: CUmodule,
        name: &CStr,
    ) -> Result {
        function.set(self.function_in(module, name)?)
    }

    pub(crate) fn cuModuleGetFunctionCount(&self, count: Out<u32>, module: CUmodule) -> Result {
        count.set(self.modules.find(module)?.code.kernel_names().count() as u32)
    }

    pub(crate) unsafe fn cuModuleEnumerateFunctions(
        &mut self,
        functions: *mut CUfunction,
        capacity: u32,
        module: CUmodule,
    ) -> Result {
        let code = self.modules.find(module)?.code.clone();
        for (index, name) in code.kernel_names().take(capacity as usize).enumerate() {
            let function = self.function_in(module, &CString::new(name).unwrap_or_default())?;
            // SAFETY: the caller gives room for `capacity` handles.
            unsafe { write_value(functions.wrapping_add(index).cast(), function) }?;
        }
        Ok(())
    }

    pub(crate) fn cuModuleGetGlobal_v2(
        &mut self,
        address: MaybeOut<CUdeviceptr>,
        size: MaybeOut<usize>,
        module: CUmodule,
        name: &CStr,
    ) -> Result {
        let global = self.modules.find(module)?.code.global(&name.to_string_lossy());
        let (base, len) = global.ok_or(CUDA_ERROR_NOT_FOUND)?;
        address.set(base)?;
        size.set(len)
    }

    pub(crate) unsafe fn cuLibraryLoadData(
        &mut self,
        library: Out<CUlibrary>,
        image: *const c_void,
        options: *mut CUjit_option,
        values: *mut *mut c_void,
        count: u32,
        _library_options: *mut CUlibraryOption,
        _library_values: *mut *mut c_void,
        _library_option_count: u32,
    ) -> Result {
        // SAFETY: the caller gives an image.
        let ptx = unsafe { ptx_of(image) }?;
        let load = || Module::load(&ptx, &self.memory, 0, self.config.architecture);
        // SAFETY: the caller gives `count` options with their values.
        let index = unsafe { with_jit_options(count, options, values, load) }?;
        let handle = CUlibrary(fresh_handle());
        self.libraries.insert(handle, Library { ptx: ptx.into(), index, kernels: HashMap::new() });
        library.set(handle)
    }

    pub(crate) fn cuLibraryUnload(&mut self, library: CUlibrary) -> Result {
        self.libraries.take(library)?;
        self.unload_modules(|module| module.library == Some(library));
        Ok(())
    }

    pub(crate) fn cuLibraryGetKernel(
        &mut self,
        kernel: Out<CUkernel>,
        library: CUlibrary,
        name: &CStr,
    ) -> Result {
        let library = self.libraries.find_mut(library)?;
        library.index.kernel(&name.to_string_lossy()).ok_or(CUDA_ERROR_NOT_FOUND)?;
        kernel.set(*library.kernels.entry(name.into()).or_insert_with(|| CUkernel(fresh_handle())))
    }

    pub(crate) fn cuLibraryGetModule(
        &mut self,
        module: Out<CUmodule>,
        library: CUlibrary,
    ) -> Result {
        module.set(self.module_of(library)?)
    }

    pub(crate) fn cuKernelGetFunction(
        &mut self,
        function: Out<CUfunction>,
        kernel: CUkernel,
    ) -> Result {
        function.set(self.function_of(kernel)?)
    }
}
