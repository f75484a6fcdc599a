//! Handles, scalar types and callbacks.

use std::ffi::{c_int, c_ulonglong, c_void};
use std::ptr::without_provenance_mut;

use super::CUresult;

c_handles! {
    /// A context.
    CUcontext,
    /// A stream. The null handle is the current context's legacy default stream.
    CUstream,
    /// An event.
    CUevent,
    /// A module, loaded into one context.
    CUmodule,
    /// A kernel of a module.
    CUfunction,
    /// A library: code that is loaded into contexts as they need it.
    CUlibrary,
    /// A kernel of a library.
    CUkernel,
    /// A link in progress.
    CUlinkState,
    /// A pool for stream-ordered allocation.
    CUmemoryPool,
    /// An array: memory with an opaque layout, for textures and surfaces.
    CUarray,
    /// A graph.
    CUgraph,
    /// A node of a graph.
    CUgraphNode,
    /// An instantiated graph.
    CUgraphExec,
}

/// The stream that synchronizes with all blocking streams of the current context.
pub const CU_STREAM_LEGACY: CUstream = CUstream(without_provenance_mut(1));
/// The calling thread's own default stream.
pub const CU_STREAM_PER_THREAD: CUstream = CUstream(without_provenance_mut(2));

/// Ends the `extra` list of a launch.
pub const CU_LAUNCH_PARAM_END: *mut c_void =
    without_provenance_mut(super::CU_LAUNCH_PARAM_END_AS_INT);
/// In the `extra` list of a launch, comes before the address of the packed arguments.
pub const CU_LAUNCH_PARAM_BUFFER_POINTER: *mut c_void =
    without_provenance_mut(super::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
/// In the `extra` list of a launch, comes before the address of the packed arguments' size.
pub const CU_LAUNCH_PARAM_BUFFER_SIZE: *mut c_void =
    without_provenance_mut(super::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);

c_aliases! {
    /// A device.
    type CUdevice = c_int;
    /// An address in the unified address space.
    type CUdeviceptr = c_ulonglong;
    /// A texture object.
    type CUtexObject = c_ulonglong;
    /// A surface object.
    type CUsurfObject = c_ulonglong;
    /// Physical memory, or a multicast object, that can be mapped.
    type CUmemGenericAllocationHandle = c_ulonglong;

    /// A host function, which gets its user data.
    type CUhostFn = Option<unsafe extern "C" fn(*mut c_void)>;
    /// A stream callback, which gets the stream, its status and the user data.
    type CUstreamCallback = Option<unsafe extern "C" fn(CUstream, CUresult, *mut c_void)>;
    /// Gives the dynamic shared memory that a block size needs.
    type CUoccupancyB2DSize = Option<unsafe extern "C" fn(c_int) -> usize>;
}
