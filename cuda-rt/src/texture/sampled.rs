//! Textures: read-only views of an array or a buffer.

use std::fmt::Display;
use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use cuda_rt_sys::driver::*;

use super::object::{Object, parameter};
use super::{DeviceArray, ReadAs, Sampling};
use crate::error::{Error, Result};
use crate::memory::{PitchedLayout, Side};
use crate::order::Resource;
use crate::raw::{Extent, Owned, out};
use crate::{Context, DeviceSlice};

const DOING: &str = "make a texture";

/// An array or a pitched buffer that a kernel samples with `tex1D<T>`, `tex2D<T>` or `tex3D<T>`.
///
/// `T` is what the kernel gets, and [`ReadAs`] says from which texels. In a kernel's signature it is
/// a `cudaTextureObject_t`, and callers pass `&texture`. It keeps its memory alive, and a launch
/// with it is ordered as a read of that memory.
///
/// ```
/// # use cuda_rt::texture::{Filter, Sampling, Texture};
/// # use cuda_rt::prelude::*;
/// #[kernel(checked)]
/// fn look_up(curve: Texture<f32, 1>, values: &mut [f32]) {
///     "values[threadIdx.x] = tex1D<float>(curve, values[threadIdx.x] + 0.5f);"
/// }
///
/// # let stream = Context::auto()?.new_stream()?;
/// let table = stream.upload_array(&[0.0_f32, 10.0, 30.0], [3])?;
/// let curve = table.texture(Sampling::new().filter(Filter::Linear))?;
/// let mut values = stream.upload(&[0.5, 1.25])?;
/// look_up(&stream, LaunchConfig::new(1, 2), &curve, &mut values)?;
/// assert_eq!(stream.download(&values)?, [5.0, 15.0]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone)]
pub struct Texture<T, const RANK: usize>(Object, Border, PhantomData<T>);

/// The border's colour, which the driver does not report.
type Border = [f32; 4];

/// Like [`Texture`], for a buffer that a kernel reads by index with `tex1Dfetch<T>`.
/// An index out of range gives zero.
#[derive(Clone)]
pub struct LinearTexture<T>(Object, PhantomData<T>);

parameter!(Texture<T, RANK>, "cudaTextureObject_t", Read);
parameter!(LinearTexture<T>, "cudaTextureObject_t", Read);

/// The memory behind a texture, as the driver reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextureSource {
    /// The array with this [handle](DeviceArray::as_raw).
    Array(CUarray),
    /// Consecutive texels.
    Linear {
        /// The address of the first.
        address: u64,
        /// The size of all.
        bytes: usize,
    },
    /// Rows of texels.
    Pitched {
        /// The address of the first.
        address: u64,
        /// The width and height, in texels.
        extent: [usize; 2],
        /// How far apart the rows start.
        pitch_bytes: usize,
    },
}

impl<T, const RANK: usize> DeviceArray<T, RANK> {
    /// A texture that reads this array as `Sample`s.
    #[doc(alias("cuTexObjectCreate", "cuTexObjectDestroy"))]
    pub fn texture<Sample>(&self, sampling: Sampling) -> Result<Texture<Sample, RANK>>
    where
        T: ReadAs<Sample>,
    {
        let sampling = sampling.encode::<T, Sample>().map_err(refuse)?;
        let source = self.as_source();
        let array = Some(self.raw.clone());
        // SAFETY: the source is this array.
        let object = unsafe { create(&self.context, &self.resource, array, &source, &sampling)? };
        Ok(Texture(object, sampling.borderColor, PhantomData))
    }
}

impl Context {
    /// A texture that reads `buffer` as `Sample`s, by index.
    pub fn linear_texture<T: ReadAs<Sample>, Sample>(
        &self,
        buffer: &DeviceSlice<T>,
    ) -> Result<LinearTexture<Sample>> {
        let most = self.call(DOING, |d| {
            let device = self.device().raw;
            // SAFETY: the pointer is valid for the write.
            out(|most| unsafe {
                d.cuDeviceGetTexture1DLinearMaxWidth(most, T::FORMAT, T::CHANNELS, device)
            })
        })?;
        let len = buffer.len();
        let address = buffer.ptr().address();
        if !(1..=most).contains(&len) {
            return Err(refuse(format_args!("it has {len} texels, and may have 1 to {most}")));
        }
        let mut source =
            CUDA_RESOURCE_DESC { resType: CU_RESOURCE_TYPE_LINEAR, ..Default::default() };
        source.res.linear = CUresourceLinear {
            devPtr: address,
            format: T::FORMAT,
            numChannels: T::CHANNELS,
            sizeInBytes: len * size_of::<T>(),
        };
        let sampling = Sampling::new().encode::<T, Sample>().map_err(refuse)?;
        let memory = self.texture_memory(buffer, address)?;
        // SAFETY: the source is the buffer.
        Ok(LinearTexture(unsafe { create(self, memory, None, &source, &sampling)? }, PhantomData))
    }

    /// A 2D texture that reads a rectangle of `buffer` as `Sample`s, with no copy to an array.
    ///
    /// Its start and its rows must be aligned, as those of a [`PitchedBuffer`](crate::memory::PitchedBuffer)
    /// are.
    pub fn pitched_texture<T: ReadAs<Sample>, Sample>(
        &self,
        buffer: &DeviceSlice<T>,
        layout: PitchedLayout,
        extent: [usize; 2],
        sampling: Sampling,
    ) -> Result<Texture<Sample, 2>> {
        let sampling = sampling.encode::<T, Sample>().map_err(refuse)?;
        let limit =
            |attribute| self.device().unsigned_attribute(attribute).map(|limit| limit as usize);
        let most = [
            limit(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH)?,
            limit(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT)?,
        ];
        if !extent.iter().zip(most).all(|(len, most)| (1..=most).contains(len)) {
            return Err(refuse(format_args!(
                "its extent is {extent:?}, and may be [1, 1] to {most:?}"
            )));
        }
        let outside = |reason| refuse(format_args!("its rectangle of {extent:?} {reason}"));
        let Side::Linear { address, pitch, .. } =
            layout.place(buffer, Extent::of(extent)).map_err(outside)?
        else {
            unreachable!("a region of a slice is linear")
        };

        let [width, height] = extent;
        let step = limit(CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT)?;
        let pitch = if height == 1 { pitch.next_multiple_of(step) } else { pitch };
        let widest = limit(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH)?;
        if !pitch.is_multiple_of(step) || pitch > widest {
            return Err(refuse(format_args!(
                "its rows are {pitch} bytes apart, and need a multiple of {step} up to {widest}: \
                 use `alloc_pitched`, or an array"
            )));
        }
        let mut source =
            CUDA_RESOURCE_DESC { resType: CU_RESOURCE_TYPE_PITCH2D, ..Default::default() };
        source.res.pitch2D = CUresourcePitch2D {
            devPtr: address,
            format: T::FORMAT,
            numChannels: T::CHANNELS,
            width,
            height,
            pitchInBytes: pitch,
        };
        let memory = self.texture_memory(buffer, address)?;
        // SAFETY: the source lies inside the buffer.
        let object = unsafe { create(self, memory, None, &source, &sampling)? };
        Ok(Texture(object, sampling.borderColor, PhantomData))
    }

    /// The allocation of `buffer`, if a texture of this context may start at `address` in it.
    fn texture_memory<'a, T>(
        &self,
        buffer: &'a DeviceSlice<T>,
        address: u64,
    ) -> Result<&'a Arc<Resource>> {
        let alignment =
            u64::from(self.device().unsigned_attribute(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)?);
        if !address.is_multiple_of(alignment) {
            return Err(refuse(format_args!(
                "it starts at {address:#x}, and must be aligned to {alignment} bytes: start it \
                 with the buffer, and add the offset in the kernel"
            )));
        }
        let own = buffer
            .span()
            .resource
            .as_ref()
            .filter(|it| Context::of_resource(it).as_ref() == Some(self));
        own.ok_or_else(|| refuse("the buffer belongs to another context"))
    }
}

impl<T, const RANK: usize> Texture<T, RANK> {
    /// How it samples. All but the border's colour is read back from the driver.
    #[doc(alias = "cuTexObjectGetTextureDesc")]
    pub fn sampling(&self) -> Result<Sampling> {
        let raw = self.0.context.call("read a texture's sampling", |d| {
            // SAFETY: the texture is alive, and the pointer is valid for the write.
            out(|raw| unsafe { d.cuTexObjectGetTextureDesc(raw, self.0.raw) })
        })?;
        Ok(Sampling::decode(&CUDA_TEXTURE_DESC { borderColor: self.1, ..raw }))
    }

    /// The memory that it reads.
    #[doc(alias = "cuTexObjectGetResourceDesc")]
    pub fn source(&self) -> Result<TextureSource> {
        source_of(&self.0)
    }
}

impl<T> LinearTexture<T> {
    /// The memory that it reads.
    pub fn source(&self) -> Result<TextureSource> {
        source_of(&self.0)
    }
}

/// # Safety
/// `source` must lie within `memory`.
unsafe fn create(
    context: &Context,
    memory: &Arc<Resource>,
    array: Option<Arc<Owned<CUarray>>>,
    source: &CUDA_RESOURCE_DESC,
    sampling: &CUDA_TEXTURE_DESC,
) -> Result<Object> {
    // SAFETY: the caller's duty. The pointers are valid, and the view is optional.
    unsafe {
        let create = |d: &Driver, raw| d.cuTexObjectCreate(raw, source, sampling, ptr::null());
        Object::new(context, DOING, memory, array, create, Driver::cuTexObjectDestroy)
    }
}

fn source_of(texture: &Object) -> Result<TextureSource> {
    let raw = texture.context.call("read a texture's source", |d| {
        // SAFETY: the texture is alive, and the pointer is valid for the write.
        out(|raw| unsafe { d.cuTexObjectGetResourceDesc(raw, texture.raw) })
    })?;
    // SAFETY: the type says which member is set, and this module makes no others.
    Ok(unsafe {
        match raw.resType {
            CU_RESOURCE_TYPE_LINEAR => TextureSource::Linear {
                address: raw.res.linear.devPtr,
                bytes: raw.res.linear.sizeInBytes,
            },
            CU_RESOURCE_TYPE_PITCH2D => TextureSource::Pitched {
                address: raw.res.pitch2D.devPtr,
                extent: [raw.res.pitch2D.width, raw.res.pitch2D.height],
                pitch_bytes: raw.res.pitch2D.pitchInBytes,
            },
            _ => TextureSource::Array(raw.res.array.hArray),
        }
    })
}

fn refuse(reason: impl Display) -> Error {
    Error::invalid(format_args!("could not {DOING}: {reason}"))
}
