//! Arrays: device memory whose layout is the texture unit's secret.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use cuda_rt_sys::driver::*;

use super::Texel;
use crate::error::{Error, Result};
use crate::order::{Reach, Resource};
use crate::raw::{Extent, Owned, RawArray, out, padded};
use crate::{Context, Device};

const CUBE_FACES: usize = 6;

/// An array of one to three dimensions, laid out so that neighbours along any axis are near.
///
/// It has no address: kernels read it through a [`Texture`](super::Texture), and write it through a
/// [`Surface`](super::Surface). Work on it is ordered like work on a buffer, and dropping it does
/// not block. Extents and positions are `[x]`, `[x, y]` or `[x, y, z]`, in elements.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let stream = Context::auto()?.new_stream()?;
/// let image = stream.upload_array(&[1_u8, 2, 3, 4, 5, 6], [3, 2])?;
/// let mut right = stream.context().alloc_array([2, 2])?;
/// stream.copy_between_arrays(&image, [1, 0], &mut right, [0, 0], [2, 2])?;
/// assert_eq!(stream.download_array(&right)?, [2, 3, 5, 6]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct DeviceArray<T, const RANK: usize> {
    pub(super) context: Context,
    pub(super) raw: Arc<Owned<CUarray>>,
    pub(super) resource: Arc<Resource>,
    pub(super) options: ArrayOptions,
    extent: [usize; RANK],
    element: PhantomData<T>,
}

/// What an array can do beyond plain texturing, for [`Context::alloc_array_with`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct ArrayOptions {
    flags: u32,
}

impl ArrayOptions {
    /// None of the options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows [`DeviceArray::surface`].
    pub fn surface(self, surface: bool) -> Self {
        self.with(CUDA_ARRAY3D_SURFACE_LDST, surface)
    }

    /// Allows `tex2Dgather` on a 2D array.
    pub fn gather(self, gather: bool) -> Self {
        self.with(CUDA_ARRAY3D_TEXTURE_GATHER, gather)
    }

    /// Makes a 3D array a stack of separate images, for `tex2DLayered`.
    pub fn layered(self, layered: bool) -> Self {
        self.with(CUDA_ARRAY3D_LAYERED, layered)
    }

    /// Makes each six square planes of a 3D array the faces of a cube, for `texCubemap`.
    pub fn cubemap(self, cubemap: bool) -> Self {
        self.with(CUDA_ARRAY3D_CUBEMAP, cubemap)
    }

    fn with(self, flag: u32, is_set: bool) -> Self {
        Self { flags: if is_set { self.flags | flag } else { self.flags & !flag } }
    }

    pub(super) fn has(self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// Why no device has such an array.
    fn conflict(self, extent: &[usize]) -> Option<&'static str> {
        let layered = self.has(CUDA_ARRAY3D_LAYERED);
        let cubemap = self.has(CUDA_ARRAY3D_CUBEMAP);
        Some(match *extent {
            _ if extent.contains(&0) => "an array cannot be empty",
            [_] | [_, _, _] if self.has(CUDA_ARRAY3D_TEXTURE_GATHER) => "`gather` needs a 2D array",
            [_] | [_, _] if layered || cubemap => "`layered` and `cubemap` need a 3D array",
            [width, height, _] if cubemap && width != height => "a cube's faces must be square",
            [_, _, depth] if cubemap && !layered && depth != CUBE_FACES => "a cube has 6 planes",
            [_, _, depth] if cubemap && depth % CUBE_FACES != 0 => "each cube has 6 planes",
            _ => return None,
        })
    }

    /// The attribute for the greatest width, which those for the other axes follow. The driver
    /// alone knows the limits of cubemaps and of combinations.
    fn width_limit(self, rank: usize) -> Option<CUdevice_attribute> {
        Some(match (self.flags, rank) {
            (0, 1) => CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH,
            (0, 2) => CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH,
            (0, _) => CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH,
            (CUDA_ARRAY3D_SURFACE_LDST, 1) => CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH,
            (CUDA_ARRAY3D_SURFACE_LDST, 2) => CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_WIDTH,
            (CUDA_ARRAY3D_SURFACE_LDST, _) => CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_WIDTH,
            _ => return None,
        })
    }
}

impl Context {
    /// An array whose values are unspecified, for textures.
    #[doc(alias("cuArrayCreate", "cuArray3DCreate", "cuArrayDestroy"))]
    pub fn alloc_array<T: Texel, const RANK: usize>(
        &self,
        extent: [usize; RANK],
    ) -> Result<DeviceArray<T, RANK>> {
        self.alloc_array_with(extent, ArrayOptions::new())
    }

    /// Like [`Context::alloc_array`], with options.
    pub fn alloc_array_with<T: Texel, const RANK: usize>(
        &self,
        extent: [usize; RANK],
        options: ArrayOptions,
    ) -> Result<DeviceArray<T, RANK>> {
        let doing = format_args!("allocate an array of {extent:?} `{}`", type_name::<T>());
        let refuse = |reason: &str| Error::invalid(format_args!("could not {doing}: {reason}"));
        if let Some(reason) = options.conflict(&extent) {
            return Err(refuse(reason));
        }
        if let Some(most) = exceeded_limit(self.device(), &extent, options)? {
            return Err(refuse(&format!("the device allows at most {most:?}")));
        }
        let [width, height, depth] = padded(extent, 0);
        let descriptor = CUDA_ARRAY3D_DESCRIPTOR {
            Width: width,
            Height: height,
            Depth: depth,
            Format: T::FORMAT,
            NumChannels: T::CHANNELS,
            Flags: options.flags,
        };
        let in_bytes = Extent { width: width.saturating_mul(size_of::<T>()), ..Extent::of(extent) };
        let raw = Arc::new(self.allocate_outside_pools(in_bytes.len(), || {
            // SAFETY: the array is destroyed only after the work that uses it.
            self.call(doing, |_| unsafe {
                let create = |d: &Driver, raw| d.cuArray3DCreate_v2(raw, &descriptor);
                Owned::create(self.raw_context(), create, Driver::cuArrayDestroy)
            })
        })?);
        let reach = Reach::Array(Box::new(RawArray { raw: raw.raw, extent: in_bytes }));
        let resource = Resource::opaque(self.keeper(), raw.clone(), reach, None);
        let context = self.clone();
        Ok(DeviceArray { context, raw, resource, options, extent, element: PhantomData })
    }
}

/// The greatest size of such an array, if `extent` is beyond it.
fn exceeded_limit(
    device: &Device,
    extent: &[usize],
    options: ArrayOptions,
) -> Result<Option<Vec<usize>>> {
    let Some(width) = options.width_limit(extent.len()) else { return Ok(None) };
    let exceeded = |width: CUdevice_attribute| {
        let most =
            (width..).take(extent.len()).map(|axis| Ok(device.unsigned_attribute(axis)? as usize));
        let most = most.collect::<Result<Vec<_>>>()?;
        Result::<_>::Ok(extent.iter().zip(&most).any(|(len, most)| len > most).then_some(most))
    };
    // A 3D texture may be deeper if it is narrower.
    let fits_otherwise = width == CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH
        && exceeded(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE)?.is_none();
    Ok(exceeded(width)?.filter(|_| !fits_otherwise))
}

impl<T, const RANK: usize> DeviceArray<T, RANK> {
    /// Its extent along each axis.
    pub fn extent(&self) -> [usize; RANK] {
        self.extent
    }

    /// Its size, format and flags, as the driver reports them.
    #[doc(alias("cuArrayGetDescriptor", "cuArray3DGetDescriptor"))]
    pub fn descriptor(&self) -> Result<CUDA_ARRAY3D_DESCRIPTOR> {
        self.context.call("read an array's descriptor", |d| {
            // SAFETY: the array is alive, and the pointer is valid for the write.
            out(|descriptor| unsafe { d.cuArray3DGetDescriptor_v2(descriptor, self.raw.raw) })
        })
    }

    /// The driver's handle, which is valid while this array is alive.
    pub fn as_raw(&self) -> CUarray {
        self.raw.raw
    }

    pub(super) fn as_source(&self) -> CUDA_RESOURCE_DESC {
        let mut source =
            CUDA_RESOURCE_DESC { resType: CU_RESOURCE_TYPE_ARRAY, ..Default::default() };
        source.res.array = CUresourceArray { hArray: self.raw.raw };
        source
    }
}

impl<T, const RANK: usize> fmt::Debug for DeviceArray<T, RANK> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceArray<{}> of {:?}", type_name::<T>(), self.extent)
    }
}
