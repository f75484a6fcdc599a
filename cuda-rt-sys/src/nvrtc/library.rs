//! A loaded NVRTC, and one compilation with it.

use std::error::Error as _;
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use super::api::{self, Api, Handle, Status};
use super::exit::{self, Visit};
use super::{Error, Install, code_page};

/// A loaded NVRTC. It is never unloaded.
pub struct Library {
    api: Api,
    path: PathBuf,
    version: (u32, u32),
    archs: Vec<u32>,
    _handles: Vec<libloading::Library>,
}

/// The arguments of one compilation.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    /// The file name of `source`.
    pub name: &'a str,
    /// The translation unit.
    pub source: &'a str,
    /// Headers, as name and contents.
    pub headers: &'a [(&'a str, &'a str)],
    /// Options, one to an element.
    pub options: &'a [String],
    /// The expressions whose lowered names are wanted.
    pub name_expressions: &'a [String],
}

/// The result of one compilation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// Whether the source and the options were accepted. If not, there is only a log.
    pub accepted: bool,
    /// Errors, warnings and remarks.
    pub log: String,
    /// The PTX, without a final NUL.
    pub ptx: String,
    /// The cubin, or nothing for a `compute_` architecture.
    pub cubin: Vec<u8>,
    /// The lowered name for each name expression.
    pub lowered_names: Vec<String>,
}

/// Calls a function of the table, and turns its status into a `Result`.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {
        $library.check(stringify!($function), ($library.api.$function)($($argument),*))
    };
}

impl Library {
    pub(super) fn open(install: &Install) -> Result<&'static Self, Error> {
        static LOADED: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(library) = loaded.iter().find(|library| library.path == install.library()) {
            return Ok(library);
        }
        let library = Box::leak(Box::new(Self::load(install)?));
        loaded.push(library);
        Ok(library)
    }

    fn load(install: &Install) -> Result<Self, Error> {
        let _visit = Visit::begin();
        let path = install.library().to_owned();
        let failed = |error: libloading::Error| Error::Load {
            path: install.library().to_owned(),
            cause: error.source().map_or_else(|| error.to_string(), ToString::to_string),
        };
        // SAFETY: the initialisers of NVIDIA's libraries have no preconditions.
        let open = |path: &PathBuf| unsafe { libloading::Library::new(path) };
        // If these fail to load, NVRTC may still find them, and says so itself if it does not.
        let mut handles: Vec<_> = install.builtins().iter().flat_map(open).collect();
        let handle = open(&path).map_err(failed)?;
        // SAFETY: this is NVRTC, and its handle is kept beside the table.
        let api = unsafe { Api::load(&handle) }.map_err(failed)?;
        handles.push(handle);

        let mut library = Self { api, path, version: (0, 0), archs: Vec::new(), _handles: handles };
        let mut major = 0;
        let mut minor = 0;
        let mut count = 0;
        // SAFETY: each call writes one int to each of its arguments.
        unsafe {
            call!(library, nvrtcVersion(&mut major, &mut minor))?;
            call!(library, nvrtcGetNumSupportedArchs(&mut count))?;
        }
        let mut archs = vec![0; count as usize];
        // SAFETY: there is room for the count that NVRTC gave.
        unsafe { call!(library, nvrtcGetSupportedArchs(archs.as_mut_ptr())) }?;
        library.version = (major as u32, minor as u32);
        library.archs = archs.into_iter().map(|arch| arch as u32).collect();
        // Precompiled, the CUB of later releases outgrows the default of 256 MiB.
        if let Some(set_size) = library.api.nvrtcSetPCHHeapSize
            && library.version > (13, 0)
        {
            // SAFETY: the call takes no pointer. If it fails, such headers are parsed each time.
            unsafe { set_size(512 << 20) };
        }
        Ok(library)
    }

    /// The major and minor version.
    pub fn version(&self) -> (u32, u32) {
        self.version
    }

    /// The compute capabilities that it compiles for, ascending: 86 stands for 8.6.
    pub fn archs(&self) -> &[u32] {
        &self.archs
    }

    /// Compiles on this thread. NVRTC recurses deeply, and aborts the process on a small stack.
    pub fn compile(&self, job: &Job<'_>) -> Result<Output, Error> {
        let source = c_string(job.source, || "the source".into())?;
        let name = c_string(job.name, || "the program's name".into())?;
        let header_names =
            Strings::new(job.headers.iter().map(|h| h.0), |_| "a header's name".into())?;
        let headers = Strings::new(job.headers.iter().map(|h| h.1), |i| {
            format!("the header `{}`", job.headers[i].0)
        })?;
        let options = Strings::new(job.options.iter().map(|s| code_page::option_bytes(s)), |_| {
            "an option".into()
        })?;
        let expressions =
            Strings::new(job.name_expressions.iter().map(|s| &**s), |_| "a C++ name".into())?;

        let _visit = Visit::begin();
        let mut handle = ptr::null_mut();
        let texts = headers.pointers.as_ptr();
        let names = header_names.pointers.as_ptr();
        // SAFETY: all strings end in NUL, and both arrays have the length given.
        unsafe {
            call!(
                self,
                nvrtcCreateProgram(
                    &mut handle,
                    source.as_ptr(),
                    name.as_ptr(),
                    headers.len(),
                    texts,
                    names
                )
            )
        }?;
        let program = Program { library: self, handle };
        if let Some(set_callback) = self.api.nvrtcSetFlowCallback {
            // SAFETY: the program is live, and the callback ignores its payload.
            unsafe { set_callback(handle, exit::should_cancel, ptr::null_mut()) };
        }
        for &expression in &expressions.pointers {
            // SAFETY: the program is live, and the string ends in NUL.
            unsafe { call!(self, nvrtcAddNameExpression(handle, expression)) }?;
        }
        // SAFETY: the program is live, and the array has the length given.
        let status = unsafe {
            (self.api.nvrtcCompileProgram)(handle, options.len(), options.pointers.as_ptr())
        };

        let api = &self.api;
        let log = text(program.read(
            "nvrtcGetProgramLog",
            api.nvrtcGetProgramLogSize,
            api.nvrtcGetProgramLog,
        )?);
        if matches!(status, api::NVRTC_ERROR_COMPILATION | api::NVRTC_ERROR_INVALID_OPTION) {
            return Ok(Output { log, ..Output::default() });
        }
        self.check("nvrtcCompileProgram", status).map_err(|mut error| {
            if let Error::Call { name, .. } = &mut error
                && !log.trim().is_empty()
            {
                *name = format!("\"{}\": {name}", log.trim());
            }
            error
        })?;
        Ok(Output {
            accepted: true,
            log,
            ptx: text(program.read("nvrtcGetPTX", api.nvrtcGetPTXSize, api.nvrtcGetPTX)?),
            cubin: program.read("nvrtcGetCUBIN", api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)?,
            lowered_names: expressions
                .owned
                .iter()
                .map(|e| program.lowered_name(e))
                .collect::<Result<_, _>>()?,
        })
    }

    fn check(&self, function: &'static str, code: Status) -> Result<(), Error> {
        if code == api::NVRTC_SUCCESS {
            return Ok(());
        }
        // SAFETY: the result is a static string for any code, known or not.
        let name = unsafe { CStr::from_ptr((self.api.nvrtcGetErrorString)(code)) };
        Err(Error::Call { function, code, name: name.to_string_lossy().into_owned() })
    }
}

/// A live `nvrtcProgram`.
struct Program<'a> {
    library: &'a Library,
    handle: Handle,
}

impl Program<'_> {
    fn read(
        &self,
        function: &'static str,
        get_size: unsafe extern "C" fn(Handle, *mut usize) -> Status,
        get: unsafe extern "C" fn(Handle, *mut c_char) -> Status,
    ) -> Result<Vec<u8>, Error> {
        let mut size = 0;
        // SAFETY: the program is live.
        self.library.check(function, unsafe { get_size(self.handle, &mut size) })?;
        let mut bytes = vec![0u8; size];
        if size > 0 {
            // SAFETY: there is room for the size that NVRTC gave.
            self.library.check(function, unsafe { get(self.handle, bytes.as_mut_ptr().cast()) })?;
        }
        Ok(bytes)
    }

    fn lowered_name(&self, expression: &CStr) -> Result<String, Error> {
        let mut name = ptr::null();
        // SAFETY: the program is live, and the string ends in NUL.
        unsafe {
            call!(self.library, nvrtcGetLoweredName(self.handle, expression.as_ptr(), &mut name))
        }?;
        // SAFETY: on success `name` is a string that lives as long as the program.
        Ok(unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.library.api.nvrtcDestroyProgram)(&mut self.handle) };
    }
}

/// An array of C strings.
struct Strings {
    owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl Strings {
    fn new(
        texts: impl Iterator<Item = impl AsRef<[u8]>>,
        describe: impl Fn(usize) -> String,
    ) -> Result<Self, Error> {
        let owned = texts.enumerate().map(|(index, text)| c_string(text, || describe(index)));
        let owned: Vec<_> = owned.collect::<Result<_, _>>()?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), owned })
    }

    fn len(&self) -> c_int {
        self.pointers.len().try_into().unwrap_or(c_int::MAX)
    }
}

fn c_string(text: impl AsRef<[u8]>, describe: impl FnOnce() -> String) -> Result<CString, Error> {
    let text = text.as_ref();
    CString::new(text).map_err(|error| Error::Nul {
        what: describe(),
        line: text[..error.nul_position()].split(|&byte| byte == b'\n').count(),
    })
}

fn text(mut bytes: Vec<u8>) -> String {
    bytes.retain(|&byte| byte != 0);
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
