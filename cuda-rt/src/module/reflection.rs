//! What the driver can tell of a module that was compiled elsewhere: its kernels and their parameters.

use std::ffi::CStr;

use cuda_rt_compile::description::Type;
use cuda_rt_sys::driver::*;

use super::{Function, Module};
use crate::context::Signature;
use crate::error::{Error, ErrorKind, Result};
use crate::launch::comma_separated;
use crate::raw::out;

/// From this version on the driver lists a module's kernels and their parameters.
const REFLECTION: u32 = 12040;
/// How many of a module's kernels an error names.
const MAX_NAMED: usize = 20;

impl Module {
    /// Like [`Module::kernel`], for parameters that are only known while the program runs. Launch it
    /// with an [`ArgumentList`](super::ArgumentList).
    pub fn function(&self, name: &str, parameters: &[Type]) -> Result<Function> {
        let names: Vec<_> = (1..=parameters.len()).map(|number| format!("#{number}")).collect();
        let named = names.iter().map(String::as_str).zip(parameters.iter().copied());
        let function = self.load_function(name, Signature::new(name, named));
        let function = function.map_err(|error| self.with_kernel_names(error))?;
        if self.context.platform().version >= REFLECTION {
            function.check_parameters(parameters)?;
        }
        Ok(function)
    }

    /// The symbol names of the module's kernels, sorted. It needs a driver for CUDA 12.4.
    #[doc(alias("cuModuleGetFunctionCount", "cuModuleEnumerateFunctions"))]
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        // SAFETY: the module is loaded, the array has room, and a name lives as long as its module.
        let mut names = self.context.call("list a module's kernels", |d| unsafe {
            let count = out(|count| d.cuModuleGetFunctionCount(count, self.raw))?;
            let mut functions = vec![CUfunction::default(); count as usize];
            if count > 0 {
                d.cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, self.raw)?;
            }
            let name_of = |function| {
                let name = out(|name| d.cuFuncGetName(name, function))?;
                Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
            };
            functions.into_iter().map(name_of).collect::<Result<Vec<_>, _>>()
        })?;
        names.sort();
        Ok(names)
    }

    fn with_kernel_names(&self, error: Error) -> Error {
        match (error.kind() == ErrorKind::NotFound).then(|| self.kernel_names()) {
            Some(Ok(names)) => {
                let count = names.len();
                let named = names[..names.len().min(MAX_NAMED)].join(", ");
                error.note(format_args!("The module has {count} kernels, among them: {named}"))
            }
            _ => error,
        }
    }
}

impl Function {
    fn check_parameters(&self, declared: &[Type]) -> Result<()> {
        let sizes = self.context.call("read a kernel's parameters", |d| {
            let mut sizes = Vec::new();
            loop {
                // SAFETY: the function is loaded, and the pointers are valid for the write.
                match out(|n| unsafe {
                    d.cuFuncGetParamInfo(self.as_raw(), sizes.len(), &mut 0, n)
                }) {
                    Err(past_the_end) if past_the_end.code == CUDA_ERROR_INVALID_VALUE => break,
                    size => sizes.push(size?),
                }
            }
            Ok(sizes)
        })?;
        let ours: Vec<_> = declared.iter().map(Type::size).collect();
        if ours == sizes {
            return Ok(());
        }
        let types = comma_separated(declared);
        Err(Error::invalid(format_args!(
            "could not use the kernel `{}`: its parameters have {sizes:?} bytes, and ({types}) have \
             {ours:?}; for a C++ pointer, declare `DevicePtr<T>` or `DeviceConstPtr<T>`",
            self.name()
        )))
    }
}
