//! Makes tensor maps.

use std::ffi::c_void;

use cuda_rt_sys::driver::*;

use crate::driver::arguments::slice;
use crate::driver::{Failure, Out, Result, State, require, valid};
use crate::memory::tensor_map::{Axis, MAX_RANK, TensorMap, element_type};

impl State {
    pub(crate) unsafe fn cuTensorMapEncodeTiled(
        &mut self,
        encoded: Out<CUtensorMap>,
        data_type: CUtensorMapDataType,
        rank: u32,
        address: *mut c_void,
        extents: *const u64,
        strides: *const u64,
        box_extents: *const u32,
        steps: *const u32,
        interleave: CUtensorMapInterleave,
        swizzle: CUtensorMapSwizzle,
        promotion: CUtensorMapL2promotion,
        fill: CUtensorMapFloatOOBfill,
    ) -> Result {
        self.current()?;
        require(self.config.architecture.has_clusters(), CUDA_ERROR_NOT_SUPPORTED)?;
        let rank = rank as usize;
        valid((1..=MAX_RANK).contains(&rank) && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B)?;
        valid(promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B)?;
        valid(fill <= CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA)?;
        let (Some(ty), CU_TENSOR_MAP_INTERLEAVE_NONE) = (element_type(data_type), interleave)
        else {
            let report = "the simulator has no tensor maps that interleave or convert".into();
            return Err(Failure { code: CUDA_ERROR_NOT_SUPPORTED, report });
        };
        // SAFETY: the caller gives an entry for each dimension, but no stride for the first.
        let (extents, strides, box_extents, steps) = unsafe {
            (
                slice(extents, rank)?,
                slice(strides, rank - 1)?,
                slice(box_extents, rank)?,
                slice(steps, rank)?,
            )
        };
        let axis = |index: usize| Axis {
            extent: extents[index],
            stride: index.checked_sub(1).map_or((ty.bits() / 8).into(), |outer| strides[outer]),
            box_extent: box_extents[index].into(),
            step: steps[index].into(),
        };
        let map = TensorMap {
            address: address.addr() as u64,
            data_type,
            swizzle_bytes: 16 << swizzle,
            fills_with_nan: fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            axes: (0..rank).map(axis).collect(),
        };
        valid(map.is_valid())?;
        encoded.set(CUtensorMap { opaque: map.encode() })
    }
}
