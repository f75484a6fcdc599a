//! The one error type.

use std::ffi::CStr;
use std::fmt;

use cuda_rt_sys::driver::*;

use crate::host_function::is_in_host_function;
use crate::version::Version;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What was being done, with which values, what went wrong and, where it is known, the remedy.
///
/// `Debug` prints the same text as `Display`, so an error returned from `main` is readable.
#[derive(Clone)]
#[non_exhaustive]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The driver's result.
    code: Option<CUresult>,
    /// The driver's function that gave it, if one did.
    function: Option<&'static str>,
    /// Whether a kernel was not compiled for want of NVRTC, which says nothing about the kernel.
    lacks_compiler: bool,
}

/// The class of an [`Error`], for code that handles some and passes on the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The machine has no NVIDIA driver, or no such GPU.
    NoDevice,
    /// A kernel could not be compiled, or does not match its Rust signature.
    Compile,
    /// A value or a call was refused, and nothing was done.
    InvalidInput,
    /// A kernel, variable or file of that name does not exist.
    NotFound,
    /// Memory ran out.
    OutOfMemory,
    /// The device or the driver lacks the feature.
    Unsupported,
    /// A kernel indexed a slice out of range. The context still works.
    BadIndex,
    /// A host closure panicked. The context still works.
    HostPanic,
    /// Ranks could not reach each other, or their communicator was aborted. The context still works.
    Communication,
    /// Work on the device failed in a way that ruins its context.
    Fault,
    /// Any other failure of the driver.
    Driver,
}

impl Error {
    /// An error of your own, for a library whose calls return this type. By convention `message` starts
    /// with "could not", and ends with the remedy.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            code: None,
            function: None,
            lacks_compiler: false,
        }))
    }

    /// An error of the kind [`ErrorKind::InvalidInput`].
    #[cold]
    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// A failed driver call. `doing` completes the words "could not".
    #[cold]
    pub(crate) fn driver(driver: &Driver, doing: impl fmt::Display, error: DriverError) -> Self {
        if is_in_host_function() {
            return Self::status(doing, "a CUDA call from inside a host closure", error.code);
        }
        let explanation = match error.required_version().map(Version::decode) {
            Some(version) => Some(format!("this needs a driver for CUDA {version} or later")),
            None => error_text(driver, error.code),
        };
        let mut worded = Self::with_code(&doing, error.function, error.code, explanation);
        worded.0.function = Some(error.function);
        worded
    }

    /// A result code that no call of ours returned. `source` says where it came from.
    #[cold]
    pub(crate) fn status(doing: impl fmt::Display, source: &str, code: CUresult) -> Self {
        Self::with_code(&doing, source, code, None)
    }

    /// The failure of work on the device, as a callback was told of it.
    #[cold]
    pub(crate) fn of_device(driver: &Driver, doing: impl fmt::Display, code: CUresult) -> Self {
        Self::with_code(&doing, "the device", code, error_text(driver, code))
    }

    fn with_code(
        doing: &dyn fmt::Display,
        source: &str,
        code: CUresult,
        explanation: Option<String>,
    ) -> Self {
        let name = error_name(code).unwrap_or("an unknown code");
        let mut message = format!("could not {doing}: {source} returned {name} ({code})");
        if let Some(explanation) = explanation {
            message += &format!(": {explanation}");
        }
        if let Some(remedy) = remedy(code) {
            message += &format!("; {remedy}");
        }
        let mut error = Self::new(classify(code), message);
        error.0.code = Some(code);
        error
    }

    /// Adds a line to the message.
    pub(crate) fn note(mut self, line: impl fmt::Display) -> Self {
        self.0.message += &format!("\n{line}");
        self
    }

    /// Adds an incident that came before this fault.
    pub(crate) fn with_likely_cause(self, incident: &Error) -> Self {
        self.note(format_args!("The likely cause came first: {incident}"))
    }

    /// Whether the driver refused an image that another for the same kernel could replace.
    pub(crate) fn is_refused_image(&self) -> bool {
        matches!(
            self.0.code,
            Some(
                CUDA_ERROR_NO_BINARY_FOR_GPU
                    | CUDA_ERROR_INVALID_IMAGE
                    | CUDA_ERROR_UNSUPPORTED_PTX_VERSION
                    | CUDA_ERROR_JIT_COMPILER_NOT_FOUND
                    | CUDA_ERROR_JIT_COMPILATION_DISABLED
            )
        )
    }

    pub(crate) fn lacks_compiler(&self) -> bool {
        self.0.lacks_compiler
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The driver's `CUresult`, if it is the driver that failed.
    pub fn code(&self) -> Option<u32> {
        self.0.code
    }

    /// The C name of [`Error::code`], such as `CUDA_ERROR_OUT_OF_MEMORY`, if the code is known.
    #[doc(alias("cuGetErrorName", "cuGetErrorString", "nvrtcGetErrorString"))]
    pub fn code_name(&self) -> Option<&'static str> {
        self.code().and_then(error_name)
    }

    /// The driver function that failed, such as `cuMemAlloc_v2`.
    pub fn function(&self) -> Option<&'static str> {
        self.0.function
    }

    /// Whether the context still works. If it does not, every later call on it fails too.
    pub fn context_is_usable(&self) -> bool {
        self.0.kind != ErrorKind::Fault
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<cuda_rt_compile::Error> for Error {
    fn from(error: cuda_rt_compile::Error) -> Self {
        use cuda_rt_compile::Error::{Bundle, Io, NotBundled, Nvrtc, WrongDevice};
        let lacks_compiler = matches!(error, NotBundled { .. } | Nvrtc { .. });
        let kind = match error {
            WrongDevice { .. } => ErrorKind::Unsupported,
            Io { kind: std::io::ErrorKind::NotFound, .. } => ErrorKind::NotFound,
            Bundle { .. } | Io { .. } => ErrorKind::InvalidInput,
            _ => ErrorKind::Compile,
        };
        let mut error = Self::new(kind, error);
        error.0.lacks_compiler = lacks_compiler;
        error
    }
}

#[doc(hidden)]
impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        match error {
            LoadError::NotFound { .. } => Self::new(ErrorKind::NoDevice, error),
            LoadError::Broken { .. } => Self::new(ErrorKind::Driver, error),
        }
    }
}

fn error_text(driver: &Driver, code: CUresult) -> Option<String> {
    if is_in_host_function() {
        return None;
    }
    let mut text = std::ptr::null();
    // SAFETY: the driver stores a pointer to a static C string, or null.
    unsafe {
        driver.cuGetErrorString(code, &mut text).ok()?;
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

fn classify(code: CUresult) -> ErrorKind {
    match code {
        CUDA_ERROR_NO_DEVICE => ErrorKind::NoDevice,
        CUDA_ERROR_INVALID_VALUE => ErrorKind::InvalidInput,
        CUDA_ERROR_INVALID_PTX | CUDA_ERROR_UNSUPPORTED_PTX_VERSION => ErrorKind::Compile,
        CUDA_ERROR_NOT_FOUND | CUDA_ERROR_FILE_NOT_FOUND => ErrorKind::NotFound,
        CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        CUDA_ERROR_NOT_SUPPORTED | CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER => ErrorKind::Unsupported,
        // The codes of which cuda.h says that the context or the process is left unusable.
        CUDA_ERROR_CONTAINED
        | CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_LAUNCH_FAILED
        | CUDA_ERROR_TENSOR_MEMORY_LEAK
        | CUDA_ERROR_MPS_CLIENT_TERMINATED
        | CUDA_ERROR_EXTERNAL_DEVICE => ErrorKind::Fault,
        _ => ErrorKind::Driver,
    }
}

fn remedy(code: CUresult) -> Option<&'static str> {
    Some(match code {
        CUDA_ERROR_STUB_LIBRARY => {
            "the loader found the toolkit's stub in place of a driver: take the `stubs` folder \
             off the library path, or install the driver"
        }
        CUDA_ERROR_NO_DEVICE => "check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            "the driver's library and its kernel module differ in version: reboot after an update"
        }
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
            "the PTX comes from a newer toolkit than the driver: update the driver, or use an \
             older NVRTC"
        }
        CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => {
            "the block needs more registers than there are: use a smaller one, or `launch_bounds`"
        }
        CUDA_ERROR_NO_BINARY_FOR_GPU => {
            "the code was compiled for another architecture: compile it for this GPU, or load PTX"
        }
        CUDA_ERROR_INVALID_CLUSTER_SIZE => "`Function::max_cluster_size` tells what fits",
        _ => return None,
    })
}

/// Prints a size as people read it: `1.5 GiB`.
pub(crate) struct Bytes(pub(crate) usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        match self.0.checked_ilog(1024) {
            None | Some(0) => write!(f, "{} bytes", self.0),
            Some(power) => {
                let amount = self.0 as f64 / 1024_f64.powi(power as i32);
                write!(f, "{amount:.1} {}", UNITS[power as usize - 1])
            }
        }
    }
}
