//! The driver's structs and unions.

use std::ffi::{c_char, c_int, c_uint, c_ulonglong, c_void};

use super::*;

c_structs! {
    /// A device's unique id.
    struct CUuuid {
        bytes: [c_char; 16],
    }

    /// Names an allocation to another process.
    struct CUipcMemHandle {
        reserved: [c_char; 64],
    }

    /// Names an event to another process.
    struct CUipcEventHandle {
        reserved: [c_char; 64],
    }

    /// A device, or the host, as a place for memory.
    struct CUmemLocation {
        r#type: CUmemLocationType,
        id: c_int,
    }

    /// The access that a location has to mapped memory.
    struct CUmemAccessDesc {
        location: CUmemLocation,
        flags: CUmemAccess_flags,
    }

    /// Describes a pool. Drivers before 12.2 need `maxSize` to be zero.
    struct CUmemPoolProps (newer) {
        allocType: CUmemAllocationType,
        handleTypes: CUmemAllocationHandleType,
        location: CUmemLocation,
        win32SecurityAttributes: *mut c_void,
        maxSize: usize,
        usage: u16,
        reserved: [u8; 54],
    }

    /// Describes physical memory.
    struct CUmemAllocationProp {
        r#type: CUmemAllocationType,
        requestedHandleTypes: CUmemAllocationHandleType,
        location: CUmemLocation,
        win32HandleMetaData: *mut c_void,
        allocFlags: CUmemAllocationFlags,
    }

    /// Hints for physical memory.
    struct CUmemAllocationFlags = "CUmemAllocationProp.allocFlags" {
        compressionType: u8,
        gpuDirectRDMACapable: u8,
        usage: u16,
        reserved: [u8; 4],
    }

    /// Describes a multicast object.
    struct CUmulticastObjectProp (newer) {
        numDevices: c_uint,
        size: usize,
        handleTypes: c_ulonglong,
        flags: c_ulonglong,
    }

    /// The kind of an edge of a graph. All zero is an ordinary one.
    struct CUgraphEdgeData (newer) {
        from_port: u8,
        to_port: u8,
        r#type: u8,
        reserved: [u8; 5],
    }

    /// Attributes of some copies of a batch.
    struct CUmemcpyAttributes (newer) {
        srcAccessOrder: CUmemcpySrcAccessOrder,
        srcLocHint: CUmemLocation,
        dstLocHint: CUmemLocation,
        flags: c_uint,
    }

    /// A copy of a rectangle.
    struct CUDA_MEMCPY2D {
        srcXInBytes: usize,
        srcY: usize,
        srcMemoryType: CUmemorytype,
        srcHost: *const c_void,
        srcDevice: CUdeviceptr,
        srcArray: CUarray,
        srcPitch: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstMemoryType: CUmemorytype,
        dstHost: *mut c_void,
        dstDevice: CUdeviceptr,
        dstArray: CUarray,
        dstPitch: usize,
        WidthInBytes: usize,
        Height: usize,
    }

    /// A copy of a box.
    struct CUDA_MEMCPY3D {
        srcXInBytes: usize,
        srcY: usize,
        srcZ: usize,
        srcLOD: usize,
        srcMemoryType: CUmemorytype,
        srcHost: *const c_void,
        srcDevice: CUdeviceptr,
        srcArray: CUarray,
        reserved0: *mut c_void,
        srcPitch: usize,
        srcHeight: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstZ: usize,
        dstLOD: usize,
        dstMemoryType: CUmemorytype,
        dstHost: *mut c_void,
        dstDevice: CUdeviceptr,
        dstArray: CUarray,
        reserved1: *mut c_void,
        dstPitch: usize,
        dstHeight: usize,
        WidthInBytes: usize,
        Height: usize,
        Depth: usize,
    }

    /// The extent and format of an array. An unused dimension is zero.
    struct CUDA_ARRAY3D_DESCRIPTOR {
        Width: usize,
        Height: usize,
        Depth: usize,
        Format: CUarray_format,
        NumChannels: c_uint,
        Flags: c_uint,
    }

    /// The memory behind a texture or surface.
    struct CUDA_RESOURCE_DESC {
        resType: CUresourcetype,
        res: CUresource,
        flags: c_uint,
    }

    /// The part of a resource description that depends on its type.
    union CUresource = "CUDA_RESOURCE_DESC.res" {
        array: CUresourceArray,
        linear: CUresourceLinear,
        pitch2D: CUresourcePitch2D,
        reserved: [c_int; 32],
    }

    /// An array as a resource.
    struct CUresourceArray = "CUDA_RESOURCE_DESC.res.array" {
        hArray: CUarray,
    }

    /// Linear memory as a resource.
    struct CUresourceLinear = "CUDA_RESOURCE_DESC.res.linear" {
        devPtr: CUdeviceptr,
        format: CUarray_format,
        numChannels: c_uint,
        sizeInBytes: usize,
    }

    /// Pitched memory as a resource.
    struct CUresourcePitch2D = "CUDA_RESOURCE_DESC.res.pitch2D" {
        devPtr: CUdeviceptr,
        format: CUarray_format,
        numChannels: c_uint,
        width: usize,
        height: usize,
        pitchInBytes: usize,
    }

    /// How a texture is sampled.
    struct CUDA_TEXTURE_DESC {
        addressMode: [CUaddress_mode; 3],
        filterMode: CUfilter_mode,
        flags: c_uint,
        maxAnisotropy: c_uint,
        mipmapFilterMode: CUfilter_mode,
        mipmapLevelBias: f32,
        minMipmapLevelClamp: f32,
        maxMipmapLevelClamp: f32,
        borderColor: [f32; 4],
        reserved: [c_int; 12],
    }

    /// Another format or extent for a texture's array.
    struct CUDA_RESOURCE_VIEW_DESC {
        format: c_uint,
        width: usize,
        height: usize,
        depth: usize,
        firstMipmapLevel: c_uint,
        lastMipmapLevel: c_uint,
        firstLayer: c_uint,
        lastLayer: c_uint,
        reserved: [c_uint; 16],
    }

    /// An encoded tensor map. CUDA 12.0 asks for only half this alignment.
    #[repr(align(128))]
    struct CUtensorMap (newer) {
        opaque: [u64; 16],
    }

    /// The shape, stream and attributes of a launch.
    struct CUlaunchConfig {
        gridDimX: c_uint,
        gridDimY: c_uint,
        gridDimZ: c_uint,
        blockDimX: c_uint,
        blockDimY: c_uint,
        blockDimZ: c_uint,
        sharedMemBytes: c_uint,
        hStream: CUstream,
        attrs: *mut CUlaunchAttribute,
        numAttrs: c_uint,
    }

    /// An attribute of a launch.
    struct CUlaunchAttribute {
        id: CUlaunchAttributeID,
        pad: [c_char; 4],
        value: CUlaunchAttributeValue,
    }

    /// The value of a launch attribute.
    #[repr(align(8))]
    union CUlaunchAttributeValue {
        pad: [c_char; 64],
        cooperative: c_int,
        clusterDim: CUclusterDim,
        programmaticStreamSerializationAllowed: c_int,
        priority: c_int,
    }

    /// The blocks in a cluster.
    struct CUclusterDim = "CUlaunchAttributeValue.clusterDim" {
        x: c_uint,
        y: c_uint,
        z: c_uint,
    }

    /// Why an instantiated graph could not be updated.
    struct CUgraphExecUpdateResultInfo {
        result: CUgraphExecUpdateResult,
        errorNode: CUgraphNode,
        errorFromNode: CUgraphNode,
    }
}
