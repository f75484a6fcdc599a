//! The table of driver functions, its errors, and the hook that sees every call.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use super::{
    CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER, CUDA_SUCCESS, CUcontext, CUfunction, CUmodule, CUresult,
    DriverApi, ERROR_NAMES, introduced_in,
};

/// A CUDA driver, real or simulated, with a method for each C function.
pub struct Driver {
    pub(super) api: Box<dyn DriverApi>,
}

/// The kind of image that a driver wants to load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageKind {
    /// Machine code for the device, or PTX where the compiler cannot produce that.
    Cubin,
    /// PTX with line information.
    PtxWithLineInfo,
}

/// What a simulator cannot tell from a kernel's PTX. Each answer may take a compile.
#[doc(hidden)]
pub trait KernelFacts {
    /// What its machine code uses, if that can be made.
    fn usage(&self) -> Option<KernelUsage>;

    /// The path and the text of each file that the compiler was given.
    fn sources(&self) -> Vec<(String, String)>;
}

/// What the assembler says of a kernel.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct KernelUsage {
    /// For each thread.
    pub registers: u32,
    /// Stored and loaded, together.
    pub spill_bytes: u32,
}

/// What a launch is given, and its arguments do not tell.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Lending {
    /// The views among its arguments.
    pub loans: Vec<Loan>,
    /// The memory in which its threads report a bad index.
    pub record: Range<u64>,
}

/// Memory that a kernel is given as an argument.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Loan {
    /// The parameter's position.
    pub parameter: usize,
    /// The parameter's name.
    pub name: String,
    /// Where the memory starts.
    pub address: u64,
    /// Its size.
    pub bytes: usize,
    /// The size of its elements.
    pub element_bytes: usize,
    /// Whether the kernel may write it.
    pub writable: bool,
}

impl Driver {
    /// Makes a driver of any implementation of the functions.
    #[doc(hidden)]
    pub fn new(api: impl DriverApi) -> Arc<Self> {
        Arc::new(Self { api: Box::new(api) })
    }

    /// The kind of image that this driver wants to load.
    #[doc(hidden)]
    pub fn image_kind(&self) -> ImageKind {
        self.api.image_kind()
    }

    /// What is known about the fault that ruined `context`. NVIDIA's driver knows only the code.
    #[doc(hidden)]
    pub fn last_fault(&self, context: CUcontext) -> Option<String> {
        self.api.last_fault(context)
    }

    /// Has reports call `function` by `name`. NVIDIA's driver makes none.
    #[doc(hidden)]
    pub fn name_kernel(&self, function: CUfunction, name: &str) {
        self.api.name_kernel(function, name);
    }

    /// Offers what the compiler knows of the kernel `symbol`. NVIDIA's driver asks for none of it.
    #[doc(hidden)]
    pub fn introduce_kernel(&self, module: CUmodule, symbol: &str, facts: &dyn KernelFacts) {
        self.api.introduce_kernel(module, symbol, facts);
    }

    /// Whether it wants each launch to be announced with [`lend`](Self::lend).
    #[doc(hidden)]
    pub fn checks_loans(&self) -> bool {
        self.api.checks_loans()
    }

    /// Announces this thread's next launch, of `function`.
    #[doc(hidden)]
    pub fn lend(&self, function: CUfunction, lending: Lending) {
        self.api.lend(function, lending);
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("image_kind", &self.image_kind()).finish_non_exhaustive()
    }
}

/// A driver function that did not return `CUDA_SUCCESS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{function} returned {} ({code})", error_name(*code).unwrap_or("an unknown code"))]
#[non_exhaustive]
pub struct DriverError {
    /// The function's symbol name.
    pub function: &'static str,
    /// What it returned. A function that the driver lacks gives
    /// [`CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER`].
    pub code: CUresult,
}

impl DriverError {
    /// The failure of `function` with `code`.
    pub const fn new(function: &'static str, code: CUresult) -> Self {
        Self { function, code }
    }

    /// If the driver lacks the function, the version that brings it (12040 for CUDA 12.4).
    pub fn required_version(&self) -> Option<u32> {
        introduced_in(self.function).filter(|_| self.code == CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER)
    }
}

/// The C name of a result code, such as `CUDA_ERROR_OUT_OF_MEMORY`.
pub fn error_name(code: CUresult) -> Option<&'static str> {
    ERROR_NAMES.iter().find(|(known, _)| *known == code).map(|(_, name)| *name)
}

/// Gets the name and status of each driver call, on the calling thread, once the call returns.
#[doc(hidden)]
pub type Hook = Arc<dyn Fn(&'static str, CUresult) + Send + Sync>;

static HOOK: RwLock<Option<Hook>> = RwLock::new(None);
/// Whether `HOOK` holds anything; written under its lock.
static HOOKED: AtomicBool = AtomicBool::new(false);

/// Sets or removes the hook for all drivers of the process, and returns the previous one.
#[doc(hidden)]
pub fn set_hook(hook: Option<Hook>) -> Option<Hook> {
    let mut slot = HOOK.write().unwrap_or_else(PoisonError::into_inner);
    HOOKED.store(hook.is_some(), Ordering::Relaxed);
    std::mem::replace(&mut slot, hook)
}

#[inline]
pub(super) fn finish_call(function: &'static str, code: CUresult) -> Result<(), DriverError> {
    if HOOKED.load(Ordering::Relaxed) {
        call_hook(function, code);
    }
    if code == CUDA_SUCCESS { Ok(()) } else { Err(DriverError { function, code }) }
}

#[cold]
fn call_hook(function: &'static str, code: CUresult) {
    // The lock is released first, so that a hook may replace itself.
    let hook = HOOK.read().unwrap_or_else(PoisonError::into_inner).clone();
    if let Some(hook) = hook {
        hook(function, code);
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::c_uint;
    use std::sync::Mutex;

    use super::*;
    use crate::driver::{CUDA_ERROR_NO_DEVICE, CUDA_ERROR_NOT_SUPPORTED};

    struct InitOnly;

    impl DriverApi for InitOnly {
        unsafe fn cuInit(&self, flags: c_uint) -> CUresult {
            flags
        }
    }

    #[test]
    fn the_hook_sees_each_call_until_it_is_removed() {
        let driver = Driver::new(InitOnly);
        let calls = Arc::new(Mutex::new(Vec::new()));
        let seen = calls.clone();
        let this_thread = std::thread::current().id();
        set_hook(Some(Arc::new(move |function, code| {
            if std::thread::current().id() == this_thread {
                seen.lock().unwrap().push((function, code));
            }
        })));
        // SAFETY: neither function takes a pointer.
        unsafe {
            driver.cuInit(0).unwrap();
            driver.cuCtxSynchronize().unwrap_err();
            assert!(set_hook(None).is_some());
            driver.cuInit(0).unwrap();
        }
        let expected = [("cuInit", CUDA_SUCCESS), ("cuCtxSynchronize", CUDA_ERROR_NOT_SUPPORTED)];
        assert_eq!(*calls.lock().unwrap(), expected);
    }

    #[test]
    fn errors_name_the_function_and_keep_unknown_codes() {
        let driver = Driver::new(InitOnly);
        // SAFETY: the function takes no pointer.
        let message = |code| unsafe { driver.cuInit(code) }.unwrap_err().to_string();
        assert_eq!(message(CUDA_ERROR_NO_DEVICE), "cuInit returned CUDA_ERROR_NO_DEVICE (100)");
        assert_eq!(message(4242), "cuInit returned an unknown code (4242)");
    }

    #[test]
    fn only_an_absent_function_asks_for_a_newer_driver() {
        let error = |code| DriverError { function: "cuFuncGetParamInfo", code };
        assert_eq!(error(CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER).required_version(), Some(12040));
        assert_eq!(error(CUDA_ERROR_NOT_SUPPORTED).required_version(), None);
    }
}
