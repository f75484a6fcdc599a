//! All that the driver knows about a device.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::fmt;

use cuda_rt_sys::driver::*;

use super::{Device, Version};
use crate::error::{Bytes, Error, ErrorKind, Result};
use crate::raw::out;

/// A device's identity, its main limits and all its attributes. `Display` prints them as a table.
///
/// ```
/// let properties = cuda_rt::Context::auto()?.device().properties()?;
/// assert_eq!(properties.warp_size, 32);
/// assert!(properties.attributes["l2_cache_size"] > 0);
/// println!("{properties}");
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceProperties {
    /// The product name.
    pub name: String,
    /// The id that stays the same across processes and reboots.
    pub uuid: [u8; 16],
    /// On Windows, the adapter's id and node mask, by which Direct3D knows it.
    pub luid: Option<([u8; 8], u32)>,
    /// Where it is on the bus, such as `0000:3B:00.0`.
    pub pci_bus_id: String,
    /// The latest release of CUDA that its driver supports.
    pub driver_version: Version,
    /// The major and minor compute capability.
    pub compute_capability: (u32, u32),
    /// The size of its memory, in bytes.
    pub total_memory: usize,
    /// Whether its memory corrects errors.
    pub ecc: bool,
    /// The number of streaming multiprocessors.
    pub multiprocessor_count: u32,
    /// The threads of a warp.
    pub warp_size: u32,
    /// The most blocks along each axis of a grid.
    pub max_grid: [u32; 3],
    /// The most threads along each axis of a block.
    pub max_block: [u32; 3],
    /// The most threads in a block.
    pub max_threads_per_block: u32,
    /// The most registers of a block.
    pub max_registers_per_block: u32,
    /// The most shared memory of a block, in bytes.
    pub max_shared_bytes_per_block: u32,
    /// Each attribute that the driver knows, by its C name in lower case, without the prefix.
    pub attributes: BTreeMap<String, i32>,
}

impl Device {
    /// The device's identity, its main limits and all its attributes.
    #[doc(alias(
        "cuDeviceGetUuid",
        "cuDeviceGetLuid",
        "cuDeviceGetPCIBusId",
        "cuDeviceGetProperties"
    ))]
    pub fn properties(&self) -> Result<DeviceProperties> {
        let mut attributes = BTreeMap::new();
        for &(attribute, name) in DEVICE_ATTRIBUTES {
            match self.attribute(attribute) {
                Ok(value) => {
                    let name = name.trim_start_matches("CU_DEVICE_ATTRIBUTE_");
                    attributes.insert(name.to_ascii_lowercase(), value);
                }
                // The attribute is newer than the driver.
                Err(error) if error.code() == Some(CUDA_ERROR_INVALID_VALUE) => {}
                Err(error) => return Err(error),
            }
        }
        let get = |name: &str| attributes.get(name).map_or(0, |value| value.unsigned_abs());
        let axes = |name: &str| ["x", "y", "z"].map(|axis| get(&format!("{name}_{axis}")));
        // SAFETY: the pointer is valid for the write.
        let uuid = |d: &Driver| out(|uuid| unsafe { d.cuDeviceGetUuid_v2(uuid, self.raw) });
        let uuid = self.platform.call("read the device's UUID", uuid)?;
        Ok(DeviceProperties {
            name: self.name()?,
            uuid: uuid.bytes.map(|byte| byte.to_ne_bytes()[0]),
            luid: self.luid(),
            pci_bus_id: self.pci_bus_id()?,
            driver_version: self.driver_version(),
            compute_capability: self.compute_capability()?,
            total_memory: self.total_memory()?,
            ecc: get("ecc_enabled") != 0,
            multiprocessor_count: get("multiprocessor_count"),
            warp_size: get("warp_size"),
            max_grid: axes("max_grid_dim"),
            max_block: axes("max_block_dim"),
            max_threads_per_block: get("max_threads_per_block"),
            max_registers_per_block: get("max_registers_per_block"),
            max_shared_bytes_per_block: get("max_shared_memory_per_block_optin")
                .max(get("max_shared_memory_per_block")),
            attributes,
        })
    }

    /// One attribute, such as [`sys::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE`](CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE).
    #[doc(alias = "cuDeviceGetAttribute")]
    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<i32> {
        self.platform.call(format_args!("read device attribute {attribute}"), |d| {
            // SAFETY: the pointer is valid for the write.
            out(|value| unsafe { d.cuDeviceGetAttribute(value, attribute, self.raw) })
        })
    }

    /// The GPU at a place on the bus, such as `0000:3B:00.0` or `3b:00.0`.
    #[doc(alias = "cuDeviceGetByPCIBusId")]
    pub fn by_pci_bus_id(id: &str) -> Result<Self> {
        let platform = super::Platform::nvidia()?;
        let text = CString::new(id.trim()).unwrap_or_default();
        // SAFETY: the text ends in a NUL, and the pointer is valid for the write.
        let found = platform.call(format_args!("find the GPU at {id:?}"), |d| unsafe {
            out(|raw| d.cuDeviceGetByPCIBusId(raw, text.as_ptr()))
        });
        let raw = found.map_err(|error| match error.code() {
            Some(CUDA_ERROR_INVALID_DEVICE) => Error::new(ErrorKind::NoDevice, error),
            _ => error.note("An id looks like `0000:3B:00.0`; `nvidia-smi` lists them."),
        })?;
        Self::from_platform(platform, raw.unsigned_abs() as usize)
    }

    fn pci_bus_id(&self) -> Result<String> {
        let mut id = [0_u8; 32];
        // SAFETY: the driver writes at most the given length, which leaves a final NUL.
        self.platform.call("read the device's PCI bus id", |d| unsafe {
            d.cuDeviceGetPCIBusId(id.as_mut_ptr().cast(), id.len() as i32 - 1, self.raw)
        })?;
        Ok(CStr::from_bytes_until_nul(&id).unwrap_or_default().to_string_lossy().into_owned())
    }

    fn luid(&self) -> Option<([u8; 8], u32)> {
        let mut luid = [0_u8; 8];
        let mut mask = 0;
        // SAFETY: an id has 8 bytes, and the mask is valid for the write.
        let mut ask = || unsafe {
            self.platform.driver.cuDeviceGetLuid(luid.as_mut_ptr().cast(), &mut mask, self.raw)
        };
        (cfg!(windows) && ask().is_ok()).then_some((luid, mask))
    }
}

impl fmt::Display for DeviceProperties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut uuid = String::from("GPU");
        for part in [0..4, 4..6, 6..8, 8..10, 10..16] {
            uuid.push('-');
            uuid.extend(self.uuid[part].iter().map(|byte| format!("{byte:02x}")));
        }
        let (major, minor) = self.compute_capability;
        let identity = [
            ("uuid", uuid),
            ("pci_address", self.pci_bus_id.clone()),
            ("driver_version", self.driver_version.to_string()),
            ("compute_capability", format!("{major}.{minor}")),
            ("total_memory", Bytes(self.total_memory).to_string()),
        ];
        let attributes = self.attributes.iter().map(|(name, &n)| (&**name, decode(name, n)));
        let width = self.attributes.keys().map(String::len).max().unwrap_or_default();
        f.write_str(&self.name)?;
        let mut rows = identity.into_iter().chain(attributes);
        rows.try_for_each(|(name, value)| write!(f, "\n  {name:width$}  {value}"))
    }
}

/// An attribute's value, with its meaning where it is a mode or a set of flags.
fn decode(name: &str, value: i32) -> String {
    let one_of = |names: &[(u32, &'static str)]| {
        names.iter().filter(|(known, _)| *known == value as u32).map(|(_, name)| *name).collect()
    };
    let flags = |names: &[&'static str]| {
        let set = names.iter().enumerate().filter(|(bit, _)| value >> bit & 1 == 1);
        set.map(|(_, name)| *name).collect()
    };
    let meanings: Vec<_> = match name {
        "compute_mode" => one_of(&[
            (CU_COMPUTEMODE_DEFAULT, "default"),
            (CU_COMPUTEMODE_PROHIBITED, "prohibited"),
            (CU_COMPUTEMODE_EXCLUSIVE_PROCESS, "exclusive process"),
        ]),
        "gpu_direct_rdma_writes_ordering" => {
            one_of(&[(0, "none"), (100, "owner"), (200, "all devices")])
        }
        "gpu_direct_rdma_flush_writes_options" => flags(&["host", "stream memory operations"]),
        "mempool_supported_handle_types" => {
            flags(&["file descriptor", "Win32", "Win32 KMT", "fabric"])
        }
        "mem_decompress_algorithm_mask" => flags(&["Deflate", "Snappy", "LZ4"]),
        _ => Vec::new(),
    };
    if meanings.is_empty() {
        value.to_string()
    } else {
        format!("{value} ({})", meanings.join(", "))
    }
}
