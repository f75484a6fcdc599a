//! Texture and surface objects.

use cuda_rt_sys::driver::*;

use super::array::texel_format;
use crate::driver::device::{MAX_LINEAR_TEXTURE, TEXTURE_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT};
use crate::driver::state::fresh_id;
use crate::driver::{Failure, Out, Result, State, valid};
use crate::memory::{Edge, Encoding, Sampler, TexelFormat, Texture};

/// `CU_TRSF_SEAMLESS_CUBEMAP`
const SEAMLESS_CUBEMAP: u32 = 0x40;

/// What an object was made from. Kernels find it in `Memory::textures`.
pub(crate) struct Object {
    context: CUcontext,
    resource: CUDA_RESOURCE_DESC,
    /// `None` for a surface.
    sampling: Option<CUDA_TEXTURE_DESC>,
}

fn unsupported(what: &str) -> Failure {
    let report = format!("the simulator does not support {what}");
    Failure { code: CUDA_ERROR_NOT_SUPPORTED, report }
}

fn sampler(sampling: &CUDA_TEXTURE_DESC, format: TexelFormat) -> Result<Sampler> {
    let flag = |flag| sampling.flags & flag != 0;
    valid(sampling.filterMode <= CU_TR_FILTER_MODE_LINEAR)?;
    valid(sampling.addressMode.iter().all(|&mode| mode <= CU_TR_ADDRESS_MODE_BORDER))?;
    let normalized_coordinates = flag(CU_TRSF_NORMALIZED_COORDINATES);
    let is_integer = format.encoding != Encoding::Float;
    let normalized_values =
        is_integer && format.channel_bytes < 4 && !flag(CU_TRSF_READ_AS_INTEGER);
    let interpolates = sampling.filterMode == CU_TR_FILTER_MODE_LINEAR;
    if flag(CU_TRSF_SRGB) {
        return Err(unsupported("sRGB textures"));
    }
    if interpolates && flag(SEAMLESS_CUBEMAP) {
        return Err(unsupported("filtering across the faces of a cubemap"));
    }
    if interpolates && is_integer && !normalized_values {
        return Err(unsupported("filtering a texture that is read as integers"));
    }
    let edges = sampling.addressMode.map(|mode| match mode {
        CU_TR_ADDRESS_MODE_WRAP if normalized_coordinates => Edge::Wrap,
        CU_TR_ADDRESS_MODE_MIRROR if normalized_coordinates => Edge::Mirror,
        CU_TR_ADDRESS_MODE_BORDER => Edge::Border,
        _ => Edge::Clamp,
    });
    let border = sampling.borderColor;
    Ok(Sampler { edges, interpolates, normalized_coordinates, normalized_values, border })
}

impl State {
    /// How a resource's texels lie in memory.
    fn layout(&self, resource: &CUDA_RESOURCE_DESC) -> Result<Texture> {
        valid(resource.flags == 0)?;
        let (address, format, [width, height], row_pitch) = match resource.resType {
            CU_RESOURCE_TYPE_ARRAY => {
                // SAFETY: the type says which member is set.
                let array = self.arrays.find(unsafe { resource.res.array }.hArray)?;
                let address = array.address;
                let format = array.format;
                let [row_pitch, height, depth] = array.size;
                let size = [array.descriptor.Width, height, depth];
                return Ok(Texture { address, size, row_pitch, format, sampler: None });
            }
            CU_RESOURCE_TYPE_LINEAR => {
                // SAFETY: the type says which member is set.
                let linear = unsafe { resource.res.linear };
                let format = texel_format(linear.format, linear.numChannels)?;
                (linear.devPtr, format, [linear.sizeInBytes / format.bytes(), 1], 0)
            }
            CU_RESOURCE_TYPE_PITCH2D => {
                // SAFETY: the type says which member is set.
                let rows = unsafe { resource.res.pitch2D };
                let format = texel_format(rows.format, rows.numChannels)?;
                valid(rows.width <= rows.pitchInBytes / format.bytes())?;
                (rows.devPtr, format, [rows.width, rows.height], rows.pitchInBytes)
            }
            _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
        };
        valid(
            address.is_multiple_of(TEXTURE_ALIGNMENT as u64) && self.memory.find(address).is_some(),
        )?;
        valid(row_pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT) && row_pitch <= i32::MAX as usize)?;
        valid([width, height].iter().all(|len| (1..=MAX_LINEAR_TEXTURE).contains(len)))?;
        Ok(Texture { address, size: [width, height, 1], row_pitch, format, sampler: None })
    }

    fn create_object(
        &mut self,
        &resource: &CUDA_RESOURCE_DESC,
        sampling: Option<CUDA_TEXTURE_DESC>,
    ) -> Result<u64> {
        let (context, _) = self.current()?;
        let mut texture = self.layout(&resource)?;
        texture.sampler =
            sampling.map(|sampling| sampler(&sampling, texture.format)).transpose()?;
        if let (Some(sampler), CU_RESOURCE_TYPE_LINEAR) = (&mut texture.sampler, resource.resType) {
            // Linear memory is only fetched from, and reads as zero outside.
            sampler.edges = [Edge::Border; 3];
            sampler.border = [0.0; 4];
            sampler.interpolates = false;
            sampler.normalized_coordinates = false;
        }
        let handle = fresh_id();
        self.memory.textures.insert(handle, texture);
        self.objects.insert(handle, Object { context, resource, sampling });
        Ok(handle)
    }

    fn object(&self, handle: u64, is_texture: bool) -> Result<&Object> {
        let found =
            self.objects.get(&handle).filter(|found| found.sampling.is_some() == is_texture);
        Ok(found.ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }

    fn destroy_object(&mut self, handle: u64, is_texture: bool) -> Result {
        let context = self.object(handle, is_texture)?.context;
        self.objects.remove(&handle);
        self.memory.textures.remove(handle);
        self.healthy(context).map(drop)
    }

    pub(crate) fn release_objects(&mut self, context: CUcontext) {
        for (handle, _) in self.objects.extract_if(|_, object| object.context == context) {
            self.memory.textures.remove(handle);
        }
    }

    pub(crate) fn cuTexObjectCreate(
        &mut self,
        texture: Out<CUtexObject>,
        resource: &CUDA_RESOURCE_DESC,
        sampling: &CUDA_TEXTURE_DESC,
        view: *const CUDA_RESOURCE_VIEW_DESC,
    ) -> Result {
        if !view.is_null() {
            return Err(unsupported("resource views"));
        }
        texture.set(self.create_object(resource, Some(*sampling))?)
    }

    pub(crate) fn cuTexObjectDestroy(&mut self, texture: CUtexObject) -> Result {
        self.destroy_object(texture, true)
    }

    pub(crate) fn cuTexObjectGetResourceDesc(
        &self,
        resource: Out<CUDA_RESOURCE_DESC>,
        texture: CUtexObject,
    ) -> Result {
        resource.set(self.object(texture, true)?.resource)
    }

    pub(crate) fn cuTexObjectGetTextureDesc(
        &self,
        sampling: Out<CUDA_TEXTURE_DESC>,
        texture: CUtexObject,
    ) -> Result {
        let given = self.object(texture, true)?.sampling.unwrap_or_default();
        // NVIDIA's driver does not report the border's colour.
        sampling.set(CUDA_TEXTURE_DESC { borderColor: [0.0; 4], ..given })
    }

    pub(crate) fn cuSurfObjectCreate(
        &mut self,
        surface: Out<CUsurfObject>,
        resource: &CUDA_RESOURCE_DESC,
    ) -> Result {
        valid(resource.resType == CU_RESOURCE_TYPE_ARRAY)?;
        surface.set(self.create_object(resource, None)?)
    }

    pub(crate) fn cuSurfObjectDestroy(&mut self, surface: CUsurfObject) -> Result {
        self.destroy_object(surface, false)
    }
}
