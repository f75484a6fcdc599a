//! Arrays, which here are device memory with their rows packed.

use cuda_rt_sys::driver::*;

use super::device::MAX_ARRAY;
use super::state::fresh_handle;
use super::transfer::BoxSize;
use super::{Fault, Out, Result, State, valid};

pub(super) struct Array {
    context: CUcontext,
    device: usize,
    pub(super) descriptor: CUDA_ARRAY3D_DESCRIPTOR,
    pub(super) address: u64,
    pub(super) size: BoxSize,
}

/// The size of an element with `channels` channels.
pub(super) fn element_size(format: CUarray_format, channels: u32) -> Result<usize> {
    valid(matches!(channels, 1 | 2 | 4))?;
    let channel = match format {
        CU_AD_FORMAT_UNSIGNED_INT8 | CU_AD_FORMAT_SIGNED_INT8 => 1,
        CU_AD_FORMAT_UNSIGNED_INT16 | CU_AD_FORMAT_SIGNED_INT16 | CU_AD_FORMAT_HALF => 2,
        CU_AD_FORMAT_UNSIGNED_INT32 | CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_FLOAT => 4,
        _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
    };
    Ok(channel * channels as usize)
}

impl Array {
    /// Refuses a box that is not made of whole elements of the array.
    pub(super) fn check_box(&self, position: [usize; 3], size: BoxSize) -> Result {
        let element = self.size[0] / self.descriptor.Width;
        valid(position[0].is_multiple_of(element) && size[0].is_multiple_of(element))?;
        valid((0..3).all(|axis| position[axis].saturating_add(size[axis]) <= self.size[axis]))
    }
}

impl State {
    pub(super) fn release_arrays(&mut self, context: CUcontext) {
        let owned = self.arrays.iter().filter(|(_, array)| array.context == context);
        for handle in owned.map(|(&handle, _)| handle).collect::<Vec<_>>() {
            _ = self.cuArrayDestroy(handle);
        }
    }

    pub(super) fn cuArray3DCreate_v2(
        &mut self,
        array: Out<CUarray>,
        &descriptor: &CUDA_ARRAY3D_DESCRIPTOR,
    ) -> Result {
        let (context, device) = self.current()?;
        let CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Format, NumChannels, Flags } =
            descriptor;
        if Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP) != 0 {
            let report = "the simulator does not support layered or cubemap arrays".into();
            return Err(Fault { code: CUDA_ERROR_NOT_SUPPORTED, report });
        }
        valid(Flags & !(CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_TEXTURE_GATHER) == 0)?;
        let extent = [Width, Height, Depth];
        let dimensions = extent.iter().take_while(|&&len| len > 0).count();
        valid(
            dimensions > 0 && (0..3).all(|axis| extent[axis] <= MAX_ARRAY[dimensions - 1][axis]),
        )?;
        let size = [Width * element_size(Format, NumChannels)?, Height.max(1), Depth.max(1)];
        let address = self.allocate_on(device, size.iter().product())?;
        let handle = CUarray(fresh_handle());
        self.arrays.insert(handle, Array { context, device, descriptor, address, size });
        array.set(handle)
    }

    pub(super) fn cuArray3DGetDescriptor_v2(
        &self,
        descriptor: Out<CUDA_ARRAY3D_DESCRIPTOR>,
        array: CUarray,
    ) -> Result {
        descriptor.set(self.arrays.find(array)?.descriptor)
    }

    pub(super) fn cuArrayDestroy(&mut self, array: CUarray) -> Result {
        let array = self.arrays.take(array)?;
        self.memory.free(array.address);
        self.devices[array.device].used_bytes -= array.size.iter().product::<usize>();
        self.healthy(array.context).map(drop)
    }
}
