//! nvJitLink, which assembles PTX and links device code with no GPU and no driver.

use std::ffi::{CString, c_char, c_void};
use std::path::PathBuf;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use super::exit::Visit;
use super::{Error, Extra, Install};

type Handle = *mut c_void;
type Status = u32;
type GetSize = unsafe extern "C" fn(Handle, *mut usize) -> Status;
type Get = unsafe extern "C" fn(Handle, *mut c_void) -> Status;

const SUCCESS: Status = 0;

/// The values of `nvJitLinkInputType`.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Input {
    /// PTX and a NUL.
    Ptx = 2,
    /// An archive of host objects that hold device code.
    Archive = 6,
}

/// A loaded nvJitLink. It is never unloaded.
pub struct JitLink {
    create: unsafe extern "C" fn(*mut Handle, u32, *const *const c_char) -> Status,
    destroy: unsafe extern "C" fn(*mut Handle) -> Status,
    add_data: unsafe extern "C" fn(Handle, u32, *const c_void, usize, *const c_char) -> Status,
    complete: unsafe extern "C" fn(Handle) -> Status,
    cubin: (GetSize, Get),
    error_log: (GetSize, Get),
    info_log: (GetSize, Get),
    version: (u32, u32),
    path: PathBuf,
    _library: libloading::Library,
}

/// What nvJitLink made of its inputs.
#[derive(Debug)]
pub struct Linked {
    /// `None` if it refused them.
    pub cubin: Option<Vec<u8>>,
    /// Its errors, and then its other messages.
    pub log: String,
}

impl JitLink {
    /// The one that goes with `install`, which is fetched if need be.
    pub fn of(install: &Install) -> Result<&'static Self, Error> {
        static LOADED: Mutex<Vec<&'static JitLink>> = Mutex::new(Vec::new());
        let path = Extra::JitLink.provide(install)?;
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = loaded.iter().find(|known| known.path == path) {
            return Ok(known);
        }
        let failed =
            |error: libloading::Error| Error::Extra { name: "nvJitLink", cause: error.to_string() };
        let library = Box::leak(Box::new(Self::load(path, install.major()).map_err(failed)?));
        loaded.push(library);
        Ok(library)
    }

    fn load(path: PathBuf, major: u32) -> Result<Self, libloading::Error> {
        let _visit = Visit::begin();
        // Every release of a major version has the symbols of its first.
        let name = |function: &str| format!("__nvJitLink{function}_{major}_0");
        // SAFETY: the initialisers of NVIDIA's libraries have no preconditions, and the types are
        // those of `nvJitLink.h`.
        unsafe {
            let library = libloading::Library::new(&path)?;
            let getter = |what: &str| -> Result<(GetSize, Get), libloading::Error> {
                Ok((
                    *library.get(name(&format!("Get{what}Size")))?,
                    *library.get(name(&format!("Get{what}")))?,
                ))
            };
            // It exists from 12.3 on.
            type GetVersion = unsafe extern "C" fn(*mut u32, *mut u32) -> Status;
            let mut version = (major, 0);
            if let Ok(get) = library.get::<GetVersion>("nvJitLinkVersion") {
                get(&mut version.0, &mut version.1);
            }
            Ok(Self {
                create: *library.get(name("Create"))?,
                destroy: *library.get(name("Destroy"))?,
                add_data: *library.get(name("AddData"))?,
                complete: *library.get(name("Complete"))?,
                cubin: getter("LinkedCubin")?,
                error_log: getter("ErrorLog")?,
                info_log: getter("InfoLog")?,
                version,
                path,
                _library: library,
            })
        }
    }

    /// The major and minor version. It reads no PTX from a later NVRTC.
    pub fn version(&self) -> (u32, u32) {
        self.version
    }

    /// Makes one cubin of `inputs`, on this thread, whose stack must be large.
    pub fn link(&self, inputs: &[(Input, &[u8])], options: &[String]) -> Linked {
        let options: Vec<_> = options.iter().flat_map(|option| CString::new(&**option)).collect();
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let _visit = Visit::begin();
        let mut handle = ptr::null_mut();
        // SAFETY: the arrays have the lengths given, and the handle is used only while it is live.
        unsafe {
            let created = (self.create)(&mut handle, pointers.len() as u32, pointers.as_ptr());
            if handle.is_null() {
                return Linked {
                    cubin: None,
                    log: format!("error: nvJitLinkCreate returned {created}"),
                };
            }
            let add = |&(kind, bytes): &(Input, &[u8])| {
                (self.add_data)(
                    handle,
                    kind as u32,
                    bytes.as_ptr().cast(),
                    bytes.len(),
                    c"code".as_ptr(),
                ) == SUCCESS
            };
            let is_done =
                created == SUCCESS && inputs.iter().all(add) && (self.complete)(handle) == SUCCESS;
            let read = |(get_size, get): (GetSize, Get)| {
                let mut size = 0;
                get_size(handle, &mut size);
                // A log's size may leave its NUL out.
                let mut bytes = vec![0_u8; size + 1];
                get(handle, bytes.as_mut_ptr().cast());
                bytes.truncate(size);
                bytes
            };
            let cubin = is_done.then(|| read(self.cubin));
            let log = [read(self.error_log), read(self.info_log)].join(&b'\n');
            (self.destroy)(&mut handle);
            Linked { cubin, log: String::from_utf8_lossy(&log).replace('\0', "") }
        }
    }
}
