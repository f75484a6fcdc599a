//! The program's side of NVTX 3, which is no library but a protocol.
//!
//! A profiler names a library of its own in `NVTX_INJECTION64_PATH`. The program loads that, and
//! shows it slots, which it fills with the functions that it wants called. The numbers and layouts
//! are those of `nvtxDetail/nvtxTypes.h`. NVIDIA's own crate needs libclang to build.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::driver::CUstream;

const VERSION: u32 = 3;
const EXPORT_CALLBACKS: u32 = 1;
const EXPORT_VERSION_INFO: u32 = 3;

/// The number of callback ids in each module. Module 0 and each module's id 0 are invalid.
const MODULE_SIZES: [usize; 7] = [0, 16, 9, 15, 7, 16, 7];
/// Room for the largest module, and the null that ends its table.
const ROW: usize = 17;

/// A module and a callback id.
type Position = (usize, usize);
const MARK: Position = (1, 2);
const RANGE_PUSH: Position = (1, 9);
const RANGE_POP: Position = (1, 11);
const NAME_STREAM: Position = (2, 5);

type Grid<T> = [[AtomicPtr<T>; ROW]; MODULE_SIZES.len()];
/// The profiler's functions, or null.
static SLOTS: Grid<c_void> = [const { [const { AtomicPtr::new(null_mut()) }; ROW] }; _];
/// What the profiler is shown: the address of each valid slot.
static TABLES: Grid<*mut c_void> = [const { [const { AtomicPtr::new(null_mut()) }; ROW] }; _];

#[repr(C)]
struct Callbacks {
    size: usize,
    module_table: unsafe extern "system" fn(c_uint, *mut *const c_void, *mut c_uint) -> c_int,
}

#[repr(C)]
struct VersionInfo {
    size: usize,
    version: u32,
    reserved: u32,
    set_profilers_version: extern "system" fn(u32),
}

extern "system" fn export_table(id: u32) -> *const c_void {
    extern "system" fn ignore(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks { size: size_of::<Callbacks>(), module_table };
    static VERSION_INFO: VersionInfo = VersionInfo {
        size: size_of::<VersionInfo>(),
        version: VERSION,
        reserved: 0,
        set_profilers_version: ignore,
    };
    match id {
        EXPORT_CALLBACKS => (&raw const CALLBACKS).cast(),
        EXPORT_VERSION_INFO => (&raw const VERSION_INFO).cast(),
        _ => null(),
    }
}

unsafe extern "system" fn module_table(
    module: c_uint,
    table: *mut *const c_void,
    size: *mut c_uint,
) -> c_int {
    let module = module as usize;
    let Some(&ids) = MODULE_SIZES.get(module).filter(|ids| **ids > 0) else { return 0 };
    for id in 1..ids {
        TABLES[module][id].store(SLOTS[module][id].as_ptr(), Ordering::Release);
    }
    // SAFETY: the profiler passes pointers that are null or valid for the write.
    unsafe {
        if !table.is_null() {
            table.write(TABLES[module].as_ptr().cast());
        }
        if !size.is_null() {
            size.write(ids as c_uint);
        }
    }
    1
}

/// A profiler that watches this process.
#[derive(Clone, Copy, Debug)]
pub struct Profiler(());

impl Profiler {
    /// The profiler, if there is one. Only the first call looks.
    #[inline]
    pub fn attached() -> Option<Self> {
        static ATTACHED: OnceLock<Option<Profiler>> = OnceLock::new();
        *ATTACHED.get_or_init(Self::attach)
    }

    fn attach() -> Option<Self> {
        type Initialize =
            unsafe extern "system" fn(extern "system" fn(u32) -> *const c_void) -> c_int;
        let path = std::env::var_os("NVTX_INJECTION64_PATH").filter(|path| !path.is_empty())?;
        // SAFETY: the variable names a profiler's library, whose entry has this type. It stays.
        let status = unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(path).ok()?);
            library.get::<Initialize>("InitializeInjectionNvtx2").ok()?(export_table)
        };
        (status != 0).then_some(Self(()))
    }

    /// # Safety
    /// `F` must be the type of the slot's function.
    unsafe fn function<F>(self, (module, id): Position) -> Option<F> {
        let address = SLOTS[module][id].load(Ordering::Acquire);
        // SAFETY: the caller's duty.
        (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
    }

    /// `nvtxMarkA`.
    pub fn mark(self, text: &CStr) {
        // SAFETY: the type is that of the header, and the profiler copies the text.
        unsafe {
            if let Some(mark) = self.function::<unsafe extern "system" fn(*const c_char)>(MARK) {
                mark(text.as_ptr());
            }
        }
    }

    /// `nvtxRangePushA`.
    pub fn push_range(self, name: &CStr) {
        type Push = unsafe extern "system" fn(*const c_char) -> c_int;
        // SAFETY: as in `mark`.
        unsafe { self.function::<Push>(RANGE_PUSH).map(|push| push(name.as_ptr())) };
    }

    /// `nvtxRangePop`.
    pub fn pop_range(self) {
        // SAFETY: the type is that of the header, and a pop too many only returns an error.
        unsafe {
            self.function::<unsafe extern "system" fn() -> c_int>(RANGE_POP).map(|pop| pop())
        };
    }

    /// `nvtxNameCuStreamA`.
    ///
    /// # Safety
    /// `stream` must be a live stream of NVIDIA's driver.
    pub unsafe fn name_stream(self, stream: CUstream, name: &CStr) {
        type Name = unsafe extern "system" fn(CUstream, *const c_char);
        // SAFETY: as in `mark`, and the caller vouches for the stream.
        unsafe { self.function::<Name>(NAME_STREAM).map(|set| set(stream, name.as_ptr())) };
    }
}
