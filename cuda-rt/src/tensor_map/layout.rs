//! The shape of a tensor and of its tiles, and the hardware's rules for them.

use cuda_rt_sys::driver::*;

use super::TensorElement;
use crate::DeviceSlice;

/// Addresses, strides and a tile's rows are multiples of this many bytes.
const ALIGNMENT: u64 = 16;
const MAX_RANK: usize = 5;
const MAX_EXTENT: u64 = 1 << 32;
const MAX_STRIDE_BYTES: u64 = (1 << 40) - ALIGNMENT;
const MAX_TILE: u64 = 256;
const MAX_STEP: u64 = 8;
const FLOAT_FORMATS: [CUtensorMapDataType; 4] = [
    CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
    CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
    CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
    CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
];

/// How a tile's 16-byte pieces are shuffled in shared memory, against bank conflicts.
///
/// The number is the span that is shuffled, which a row of the tile must not exceed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
#[allow(missing_docs, reason = "each name says all")]
pub enum Swizzle {
    #[default]
    None = CU_TENSOR_MAP_SWIZZLE_NONE,
    Bytes32 = CU_TENSOR_MAP_SWIZZLE_32B,
    Bytes64 = CU_TENSOR_MAP_SWIZZLE_64B,
    Bytes128 = CU_TENSOR_MAP_SWIZZLE_128B,
}

/// How much the L2 cache fetches at once when it serves a tile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u32)]
#[allow(missing_docs, reason = "each name says all")]
#[non_exhaustive]
pub enum L2Promotion {
    #[default]
    None = CU_TENSOR_MAP_L2_PROMOTION_NONE,
    Bytes64 = CU_TENSOR_MAP_L2_PROMOTION_L2_64B,
    Bytes128 = CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
    Bytes256 = CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
}

/// A tensor of one to five dimensions, and the tile that one copy moves.
///
/// Everything is in elements, with the contiguous dimension first, as a kernel gives its
/// coordinates: a row-major matrix is `[columns, rows]`. See [`TensorMap`](super::TensorMap).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct TensorLayout<const RANK: usize> {
    pub(super) extent: [usize; RANK],
    pub(super) tile: [usize; RANK],
    strides: Option<[usize; RANK]>,
    pub(super) steps: [u32; RANK],
    pub(super) swizzle: Swizzle,
    pub(super) promotion: L2Promotion,
    pub(super) nan_fill: bool,
}

impl<const RANK: usize> TensorLayout<RANK> {
    /// A dense tensor. The part of a tile that lies outside it loads as zeros, and is not stored.
    pub fn new(extent: [usize; RANK], tile: [usize; RANK]) -> Self {
        const { assert!(1 <= RANK && RANK <= MAX_RANK, "a tensor map has 1 to 5 dimensions") };
        let (strides, swizzle, promotion, nan_fill) = Default::default();
        Self { extent, tile, strides, steps: [1; RANK], swizzle, promotion, nan_fill }
    }

    /// The distance between neighbours along each dimension, for a padded tensor. The first is 1.
    pub fn strides(self, strides: [usize; RANK]) -> Self {
        Self { strides: Some(strides), ..self }
    }

    /// Copies only every so many elements of the tile along each dimension. The first is 1.
    pub fn steps(self, steps: [u32; RANK]) -> Self {
        Self { steps, ..self }
    }

    /// How a tile is shuffled in shared memory.
    pub fn swizzle(self, swizzle: Swizzle) -> Self {
        Self { swizzle, ..self }
    }

    /// How much the L2 cache fetches at once.
    pub fn l2_promotion(self, promotion: L2Promotion) -> Self {
        Self { promotion, ..self }
    }

    /// Whether floats outside the tensor load as a NaN, in place of zero.
    pub fn nan_fill(self, nan_fill: bool) -> Self {
        Self { nan_fill, ..self }
    }

    /// Gives the strides in bytes, or the rule that is broken.
    pub(super) fn check<T: TensorElement>(
        &self,
        buffer: &DeviceSlice<T>,
    ) -> Result<[u64; MAX_RANK], String> {
        let element = size_of::<T>() as u64;
        let address = buffer.ptr().address();
        let mut bytes = [0; MAX_RANK];
        let mut dense = 1_u64;
        let mut needed = 1_u64;
        for axis in 0..RANK {
            let extent = self.extent[axis] as u64;
            let step = u64::from(self.steps[axis]);
            let stride = self.strides.map_or(dense, |strides| strides[axis] as u64);
            let within = |what: &str, value: u64, most: u64| match (1..=most).contains(&value) {
                true => Ok(()),
                false => Err(format!("dimension {axis} has {what} {value}, outside 1 to {most}")),
            };
            within("an extent of", extent, MAX_EXTENT)?;
            within("a tile of", self.tile[axis] as u64, MAX_TILE)?;
            within("a step of", step, if axis == 0 { 1 } else { MAX_STEP })?;
            within("a stride of", stride, if axis == 0 { 1 } else { MAX_STRIDE_BYTES / element })?;
            bytes[axis] = stride * element;
            if axis > 0 && !bytes[axis].is_multiple_of(ALIGNMENT) {
                return Err(format!(
                    "dimension {axis} has a stride of {} bytes, which is no multiple of 16; pad \
                     the rows and give `strides`",
                    bytes[axis]
                ));
            }
            dense = stride.saturating_mul(extent);
            needed = needed.saturating_add(stride.saturating_mul(extent - 1));
        }

        let row = self.tile[0] as u64 * element;
        let span = match self.swizzle {
            Swizzle::None => u64::MAX,
            Swizzle::Bytes32 => 32,
            Swizzle::Bytes64 => 64,
            Swizzle::Bytes128 => 128,
        };
        Err(if needed > buffer.len() as u64 {
            format!("the tensor spans {needed} elements, and its buffer has {}", buffer.len())
        } else if !address.is_multiple_of(ALIGNMENT) {
            format!("the buffer starts at {address:#x}, which is not aligned to 16 bytes")
        } else if !row.is_multiple_of(ALIGNMENT) {
            format!("a row of the tile has {row} bytes, which is no multiple of 16")
        } else if row > span {
            format!("a row of the tile has {row} bytes, more than the {span} that are swizzled")
        } else if self.nan_fill && !FLOAT_FORMATS.contains(&T::FORMAT) {
            "only `f16`, `bf16`, `f32` and `f64` can be filled with a NaN".into()
        } else {
            return Ok(bytes);
        })
    }
}
