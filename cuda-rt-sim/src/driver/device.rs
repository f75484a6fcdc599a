//! Initialisation, and what the devices say about themselves.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::LazyLock;

use cuda_rt_sys::driver::*;

use super::arguments::write_text;
use super::state::fresh_handle;
use super::{Failure, Out, Result, State, require, valid};
use crate::architecture::{Architecture, CONSTANT_BYTES, REGISTER_FILE, SHARED_PER_BLOCK};
pub(crate) use crate::machine::MULTIPROCESSORS;

pub(crate) const WARP_SIZE: u32 = 32;
pub(crate) const MAX_THREADS_PER_BLOCK: u32 = 1024;
pub(crate) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub(crate) const TEXTURE_ALIGNMENT: usize = 512;
pub(crate) const TEXTURE_PITCH_ALIGNMENT: usize = 32;
pub(crate) const MAX_LINEAR_TEXTURE: usize = 1 << 28;
/// The largest extents of arrays of one, two and three dimensions.
pub(crate) const MAX_ARRAY: [[usize; 3]; 3] = [[131_072, 0, 0], [131_072, 65536, 0], [16384; 3]];
/// Likewise for layered arrays and cubemaps.
pub(crate) const MAX_LAYERED: [usize; 3] = [32768, 32768, 2048];

pub(crate) struct Device {
    /// The first fault of its work. As on hardware, it ruins all of the device's contexts, later
    /// ones too: their work is skipped and their calls fail.
    pub(crate) fault: Option<Failure>,
    pub(crate) used_bytes: usize,
    pub(crate) default_pool: CUmemoryPool,
    pub(crate) current_pool: CUmemoryPool,
    /// The handle of the primary context, which is the same each time that it comes to life.
    pub(crate) primary: CUcontext,
    pub(crate) primary_flags: u32,
    pub(crate) primary_retains: usize,
}

impl Device {
    pub(crate) fn new(pool: CUmemoryPool) -> Self {
        Self {
            fault: None,
            used_bytes: 0,
            default_pool: pool,
            current_pool: pool,
            primary: CUcontext(fresh_handle()),
            primary_flags: 0,
            primary_retains: 0,
        }
    }

    pub(crate) fn check(&self) -> Result {
        self.fault.clone().map_or(Ok(()), Err)
    }
}

/// An attribute of a device. What is not simulated reads as 0.
fn attribute(attribute: CUdevice_attribute, ordinal: usize, model: Architecture) -> usize {
    let [max_1d, max_2d, max_3d] = MAX_ARRAY;
    match attribute {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => model.capability as usize / 10,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => model.capability as usize % 10,
        CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH => model.has_clusters().into(),
        CU_DEVICE_ATTRIBUTE_WARP_SIZE => WARP_SIZE as usize,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK => MAX_THREADS_PER_BLOCK as usize,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X..=CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => {
            MAX_BLOCK[(attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X) as usize] as usize
        }
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X..=CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => {
            MAX_GRID[(attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X) as usize] as usize
        }
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => MULTIPROCESSORS as usize,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => {
            model.threads_per_multiprocessor as usize
        }
        CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR => {
            model.blocks_per_multiprocessor as usize
        }
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK => SHARED_PER_BLOCK,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => model.max_shared(),
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => model.shared_per_multiprocessor,
        CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK => model.reserved_shared(),
        CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY => CONSTANT_BYTES,
        CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK
        | CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR => REGISTER_FILE as usize,
        CU_DEVICE_ATTRIBUTE_MAX_PITCH => i32::MAX as usize,
        CU_DEVICE_ATTRIBUTE_CLOCK_RATE | CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE => 1_000_000,
        CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH => 64,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE | CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE => {
            4 << 20
        }
        CU_DEVICE_ATTRIBUTE_PCI_BUS_ID => ordinal + 1,
        CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT
        | CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO => 2,
        CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT | CU_DEVICE_ATTRIBUTE_SURFACE_ALIGNMENT => {
            TEXTURE_ALIGNMENT
        }
        CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT => TEXTURE_PITCH_ALIGNMENT,
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH => max_1d[0],
        CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH => 32768,
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_HEIGHT
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_WIDTH
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH => MAX_LAYERED[0],
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_LAYERS => MAX_LAYERED[2],
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_WIDTH
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH => max_2d[0],
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_HEIGHT => max_2d[1],
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT => 65000,
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH => 2_097_120,
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH
            ..=CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_WIDTH
            ..=CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_DEPTH => max_3d[0],
        CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY
        | CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
        | CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS
        | CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS
        | CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH
        | CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY
        | CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT
        | CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING
        | CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => 1,
        _ => 0,
    }
}

/// The C name of each result code, and a description made of its words.
static ERROR_TEXTS: LazyLock<Vec<(CUresult, [CString; 2])>> = LazyLock::new(|| {
    let texts = ERROR_NAMES.iter().map(|&(code, name)| {
        let words = name.strip_prefix("CUDA_ERROR_").unwrap_or("no error").replace('_', " ");
        (code, [name.into(), words.to_lowercase()].map(|t| CString::new(t).unwrap_or_default()))
    });
    texts.collect()
});

fn error_texts(code: CUresult) -> Result<&'static [CString; 2]> {
    let found = ERROR_TEXTS.iter().find(|(known, _)| *known == code);
    Ok(&found.ok_or(CUDA_ERROR_INVALID_VALUE)?.1)
}

impl State {
    /// Checks a device, and gives its index.
    pub(crate) fn ordinal(&self, device: CUdevice) -> Result<usize> {
        let ordinal = usize::try_from(device).ok().filter(|&ordinal| ordinal < self.devices.len());
        Ok(ordinal.ok_or(CUDA_ERROR_INVALID_DEVICE)?)
    }

    pub(crate) fn cuInit(&mut self, flags: u32) -> Result {
        valid(flags == 0)?;
        self.config.init_failure.map_or(Ok(()), Err)?;
        require(!self.devices.is_empty(), CUDA_ERROR_NO_DEVICE)?;
        self.initialized = true;
        Ok(())
    }

    pub(crate) fn cuDriverGetVersion(&self, version: Out<c_int>) -> Result {
        version.set(self.config.driver_version as c_int)
    }

    pub(crate) fn cuGetErrorString(&self, code: CUresult, text: Out<*const c_char>) -> Result {
        text.set(error_texts(code)?[1].as_ptr())
    }

    pub(crate) fn cuDeviceGetCount(&self, count: Out<c_int>) -> Result {
        count.set(self.devices.len() as c_int)
    }

    pub(crate) fn cuDeviceGet(&self, device: Out<CUdevice>, ordinal: c_int) -> Result {
        device.set(self.ordinal(ordinal)? as CUdevice)
    }

    pub(crate) unsafe fn cuDeviceGetName(
        &self,
        name: *mut c_char,
        capacity: c_int,
        device: CUdevice,
    ) -> Result {
        self.ordinal(device)?;
        // SAFETY: the caller gives the buffer's capacity.
        unsafe { write_text(name, capacity.max(0) as usize, "cuda-rt simulated GPU") }.map(drop)
    }

    pub(crate) fn cuDeviceTotalMem_v2(&self, bytes: Out<usize>, device: CUdevice) -> Result {
        self.ordinal(device)?;
        bytes.set(self.config.memory_limit)
    }

    pub(crate) fn cuDeviceGetUuid_v2(&self, uuid: Out<CUuuid>, device: CUdevice) -> Result {
        let mut bytes = *b"cuda-rt-sim\0\0\0\0\0";
        bytes[15] = self.ordinal(device)? as u8;
        uuid.set(CUuuid { bytes: bytes.map(|byte| byte as c_char) })
    }

    pub(crate) fn cuDeviceGetAttribute(
        &self,
        value: Out<c_int>,
        which: CUdevice_attribute,
        device: CUdevice,
    ) -> Result {
        let ordinal = self.ordinal(device)?;
        let last = match self.config.driver_version {
            ..12010 => CU_DEVICE_ATTRIBUTE_UNIFIED_FUNCTION_POINTERS,
            _ => DEVICE_ATTRIBUTES.last().map_or(0, |&(last, _)| last),
        };
        valid((1..=last).contains(&which))?;
        if which == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED {
            return value.set(self.config.memory_pools.into());
        }
        value.set(attribute(which, ordinal, self.config.architecture) as c_int)
    }

    pub(crate) fn cuDeviceGetTexture1DLinearMaxWidth(
        &self,
        width: Out<usize>,
        _: CUarray_format,
        _channels: u32,
        device: CUdevice,
    ) -> Result {
        self.ordinal(device)?;
        width.set(MAX_LINEAR_TEXTURE)
    }

    pub(crate) unsafe fn cuDeviceGetPCIBusId(
        &self,
        id: *mut c_char,
        capacity: c_int,
        device: CUdevice,
    ) -> Result {
        let bus = attribute(
            CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
            self.ordinal(device)?,
            self.config.architecture,
        );
        // SAFETY: the caller gives the buffer's capacity.
        unsafe { write_text(id, capacity.max(0) as usize, &format!("0000:{bus:02X}:00.0")) }
            .map(drop)
    }

    pub(crate) fn cuDeviceGetByPCIBusId(&self, device: Out<CUdevice>, id: &CStr) -> Result {
        let id = id.to_string_lossy();
        let fields = id.split([':', '.']).map(|field| u16::from_str_radix(field, 16).ok());
        let fields: Vec<u16> = fields.collect::<Option<_>>().ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let bus = match (&fields[..], id.contains('.')) {
            (&[0, bus, 0, 0] | &[bus, 0, 0], true) | (&[0, bus, 0], false) => bus,
            (&[_, _, _] | &[_, _, _, _], _) => return Err(CUDA_ERROR_INVALID_DEVICE.into()),
            _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
        };
        self.cuDeviceGet(device, c_int::from(bus) - 1)
    }

    pub(crate) fn cuDeviceCanAccessPeer(
        &self,
        can: Out<c_int>,
        device: CUdevice,
        peer: CUdevice,
    ) -> Result {
        can.set((self.ordinal(device)? != self.ordinal(peer)?).into())
    }

    pub(crate) fn cuDeviceGetP2PAttribute(
        &self,
        value: Out<c_int>,
        which: CUdevice_P2PAttribute,
        source: CUdevice,
        destination: CUdevice,
    ) -> Result {
        require(self.ordinal(source)? != self.ordinal(destination)?, CUDA_ERROR_INVALID_DEVICE)?;
        value.set(match which {
            CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK
            | CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED
            | CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED => 0,
            CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED
            | CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED => 1,
            _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
        })
    }
}
