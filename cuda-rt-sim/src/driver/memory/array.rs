//! Arrays, which here are device memory with their rows packed.

use cuda_rt_sys::driver::*;

use super::transfer::BoxSize;
use crate::driver::device::{MAX_ARRAY, MAX_LAYERED};
use crate::driver::state::fresh_handle;
use crate::driver::{Out, Result, State, valid};
use crate::memory::{CUBE_FACES, Encoding, TexelFormat};

pub(crate) struct Array {
    context: CUcontext,
    device: usize,
    pub(crate) descriptor: CUDA_ARRAY3D_DESCRIPTOR,
    pub(crate) format: TexelFormat,
    pub(crate) address: u64,
    pub(crate) size: BoxSize,
}

pub(crate) fn texel_format(format: CUarray_format, channels: u32) -> Result<TexelFormat> {
    valid(matches!(channels, 1 | 2 | 4))?;
    let (encoding, channel_bytes) = match format {
        CU_AD_FORMAT_UNSIGNED_INT8 => (Encoding::Unsigned, 1),
        CU_AD_FORMAT_UNSIGNED_INT16 => (Encoding::Unsigned, 2),
        CU_AD_FORMAT_UNSIGNED_INT32 => (Encoding::Unsigned, 4),
        CU_AD_FORMAT_SIGNED_INT8 => (Encoding::Signed, 1),
        CU_AD_FORMAT_SIGNED_INT16 => (Encoding::Signed, 2),
        CU_AD_FORMAT_SIGNED_INT32 => (Encoding::Signed, 4),
        CU_AD_FORMAT_HALF => (Encoding::Float, 2),
        CU_AD_FORMAT_FLOAT => (Encoding::Float, 4),
        _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
    };
    Ok(TexelFormat { encoding, channel_bytes, channels: channels as usize })
}

impl Array {
    /// Refuses a box that is not made of whole elements of the array.
    pub(crate) fn check_box(&self, position: [usize; 3], size: BoxSize) -> Result {
        let element = self.format.bytes();
        valid(position[0].is_multiple_of(element) && size[0].is_multiple_of(element))?;
        valid((0..3).all(|axis| position[axis].saturating_add(size[axis]) <= self.size[axis]))
    }
}

impl State {
    pub(crate) fn release_arrays(&mut self, context: CUcontext) {
        let owned = self.arrays.iter().filter(|(_, array)| array.context == context);
        for handle in owned.map(|(&handle, _)| handle).collect::<Vec<_>>() {
            _ = self.cuArrayDestroy(handle);
        }
    }

    pub(crate) fn cuArray3DCreate_v2(
        &mut self,
        array: Out<CUarray>,
        &descriptor: &CUDA_ARRAY3D_DESCRIPTOR,
    ) -> Result {
        let (context, device) = self.current()?;
        let CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Format, NumChannels, Flags } =
            descriptor;
        let stacking = Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
        valid(Flags & !(stacking | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_TEXTURE_GATHER) == 0)?;
        let extent = [Width, Height, Depth];
        let dimensions = extent.iter().take_while(|&&len| len > 0).count();
        let most = if stacking == 0 { MAX_ARRAY[dimensions.max(1) - 1] } else { MAX_LAYERED };
        valid(dimensions > 0 && (0..3).all(|axis| extent[axis] <= most[axis]))?;
        valid(stacking == 0 || Depth > 0)?;
        if stacking & CUDA_ARRAY3D_CUBEMAP != 0 {
            let is_single = stacking == CUDA_ARRAY3D_CUBEMAP;
            valid(
                Width == Height
                    && Depth.is_multiple_of(CUBE_FACES)
                    && (Depth == CUBE_FACES || !is_single),
            )?;
        }
        let format = texel_format(Format, NumChannels)?;
        let size = [Width * format.bytes(), Height.max(1), Depth.max(1)];
        let address = self.allocate_on(device, size.iter().product())?;
        let handle = CUarray(fresh_handle());
        self.arrays.insert(handle, Array { context, device, descriptor, format, address, size });
        array.set(handle)
    }

    pub(crate) fn cuArray3DGetDescriptor_v2(
        &self,
        descriptor: Out<CUDA_ARRAY3D_DESCRIPTOR>,
        array: CUarray,
    ) -> Result {
        descriptor.set(self.arrays.find(array)?.descriptor)
    }

    pub(crate) fn cuArrayDestroy(&mut self, array: CUarray) -> Result {
        let array = self.arrays.take(array)?;
        self.memory.free(array.address);
        self.devices[array.device].used_bytes -= array.size.iter().product::<usize>();
        self.healthy(array.context).map(drop)
    }
}
