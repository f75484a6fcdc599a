//! NCCL: the part of `nccl.h` that the runtime uses, and finding and loading the library.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use std::env;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::driver::CUstream;

const FILE: &str = "libnccl.so.2";
const VARIABLE: &str = "CUDA_RT_NCCL";
/// The oldest version whose header these declarations match.
const OLDEST: c_int = 21800;

/// A communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct ncclComm_t(pub *mut c_void);

// SAFETY: it is only a name, which NCCL takes from any thread.
unsafe impl Send for ncclComm_t {}

/// What the ranks of one communicator find each other by.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct ncclUniqueId(pub [u8; 128]);

/// `ncclConfig_t` as NCCL 2.17 has it. Later versions read `size` bytes, and default the rest.
#[repr(C)]
pub struct ncclConfig_t {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    cgaClusterSize: c_int,
    minCTAs: c_int,
    maxCTAs: c_int,
    netName: *const c_char,
}

impl ncclConfig_t {
    /// NCCL's defaults, but with calls that return [`ncclInProgress`] where they would block.
    pub const NON_BLOCKING: Self = Self {
        size: size_of::<Self>(),
        magic: 0xcafe_beef,
        version: 21700,
        blocking: 0,
        cgaClusterSize: c_int::MIN,
        minCTAs: c_int::MIN,
        maxCTAs: c_int::MIN,
        netName: std::ptr::null(),
    };
}

macro_rules! enums {
    ($($type:ident { $($name:ident = $value:literal),* })*) => {$(
        #[doc = concat!("The C enumeration `", stringify!($type), "`.")]
        pub type $type = c_uint;
        $(
            #[doc = concat!("A value of [`", stringify!($type), "`].")]
            pub const $name: $type = $value;
        )*
    )*};
}

enums! {
    ncclResult_t { ncclSuccess = 0, ncclInProgress = 7 }
    ncclRedOp_t { ncclSum = 0, ncclProd = 1, ncclMax = 2, ncclMin = 3, ncclAvg = 4 }
    ncclDataType_t {
        ncclInt8 = 0, ncclUint8 = 1, ncclInt32 = 2, ncclUint32 = 3, ncclInt64 = 4, ncclUint64 = 5,
        ncclFloat16 = 6, ncclFloat32 = 7, ncclFloat64 = 8, ncclBfloat16 = 9
    }
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        /// NCCL's functions. The library is never unloaded.
        pub struct Nccl {$(
            #[doc = concat!("The C function `", stringify!($name), "`.")]
            pub $name: unsafe extern "C" fn($($argument: $type),*) -> $result,
        )*}

        impl Nccl {
            /// # Safety
            /// `library` must be NCCL 2, and stay loaded.
            unsafe fn of(library: &libloading::Library) -> Result<Self, String> {
                Ok(Self {$(
                    // SAFETY: the type is that of the header.
                    $name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| concat!("it lacks ", stringify!($name)))?,
                )*})
            }
        }
    };
}

functions! {
    fn ncclGetVersion(version: *mut c_int) -> ncclResult_t;
    fn ncclGetErrorString(result: ncclResult_t) -> *const c_char;
    fn ncclGetLastError(comm: ncclComm_t) -> *const c_char;
    fn ncclGetUniqueId(id: *mut ncclUniqueId) -> ncclResult_t;
    fn ncclCommInitRankConfig(
        comm: *mut ncclComm_t, ranks: c_int, id: ncclUniqueId, rank: c_int,
        config: *mut ncclConfig_t
    ) -> ncclResult_t;
    fn ncclCommGetAsyncError(comm: ncclComm_t, error: *mut ncclResult_t) -> ncclResult_t;
    fn ncclCommFinalize(comm: ncclComm_t) -> ncclResult_t;
    fn ncclCommDestroy(comm: ncclComm_t) -> ncclResult_t;
    fn ncclCommAbort(comm: ncclComm_t) -> ncclResult_t;
    fn ncclGroupStart() -> ncclResult_t;
    fn ncclGroupEnd() -> ncclResult_t;
    fn ncclAllReduce(
        send: *const c_void, receive: *mut c_void, count: usize, datatype: ncclDataType_t,
        op: ncclRedOp_t, comm: ncclComm_t, stream: CUstream
    ) -> ncclResult_t;
    fn ncclReduceScatter(
        send: *const c_void, receive: *mut c_void, receive_count: usize, datatype: ncclDataType_t,
        op: ncclRedOp_t, comm: ncclComm_t, stream: CUstream
    ) -> ncclResult_t;
    fn ncclAllGather(
        send: *const c_void, receive: *mut c_void, send_count: usize, datatype: ncclDataType_t,
        comm: ncclComm_t, stream: CUstream
    ) -> ncclResult_t;
    fn ncclBroadcast(
        send: *const c_void, receive: *mut c_void, count: usize, datatype: ncclDataType_t,
        root: c_int, comm: ncclComm_t, stream: CUstream
    ) -> ncclResult_t;
    fn ncclSend(
        send: *const c_void, count: usize, datatype: ncclDataType_t, peer: c_int,
        comm: ncclComm_t, stream: CUstream
    ) -> ncclResult_t;
    fn ncclRecv(
        receive: *mut c_void, count: usize, datatype: ncclDataType_t, peer: c_int,
        comm: ncclComm_t, stream: CUstream
    ) -> ncclResult_t;
}

/// No usable NCCL was found.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "could not load NCCL; tried:\n{tried}Install it with `pip install nvidia-nccl-cu13` (or \
     `-cu12`), or set {VARIABLE} to the path of {FILE}."
)]
pub struct NotFound {
    tried: String,
}

impl Nccl {
    /// The library that `CUDA_RT_NCCL` names or, without that, the first of the loader's (which is
    /// the one that the process already has, if any), conda's and pip's.
    pub fn load() -> Result<&'static Self, NotFound> {
        static LOADED: OnceLock<Result<Nccl, NotFound>> = OnceLock::new();
        LOADED.get_or_init(Self::search).as_ref().map_err(Clone::clone)
    }

    fn search() -> Result<Self, NotFound> {
        let mut tried = String::new();
        for path in candidates() {
            match Self::open(&path) {
                Ok(nccl) => return Ok(nccl),
                Err(reason) => tried += &format!("  {}: {reason}\n", path.display()),
            }
        }
        Err(NotFound { tried })
    }

    fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: NCCL's initialisers have no preconditions.
        let library = unsafe { libloading::Library::new(path) }.map_err(|error| {
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
        })?;
        let library = std::mem::ManuallyDrop::new(library);
        let mut version = 0;
        // SAFETY: the library has NCCL's functions and stays, and the pointer is valid.
        let nccl = unsafe {
            let nccl = Self::of(&library)?;
            (nccl.ncclGetVersion)(&mut version);
            nccl
        };
        if version < OLDEST {
            return Err(format!("its version is {version}, and {OLDEST} (2.18) is the oldest"));
        }
        Ok(nccl)
    }
}

fn candidates() -> Vec<PathBuf> {
    if let Some(setting) = env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        let path = PathBuf::from(setting);
        return vec![if path.is_dir() { path.join(FILE) } else { path }];
    }
    let conda = env::var_os("CONDA_PREFIX").map(PathBuf::from).filter(|path| path.is_absolute());
    let wheels = crate::nvrtc::wheel_folders().into_iter().map(|nvidia| nvidia.join("nccl"));
    let installed = conda.into_iter().chain(wheels).map(|prefix| prefix.join("lib").join(FILE));
    std::iter::once(FILE.into()).chain(installed).collect()
}
