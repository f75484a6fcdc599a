//! Tensor maps. What their 128 bytes hold is the driver's secret, so the simulator has its own layout.

use cuda_rt_ptx::Type;
use cuda_rt_sys::driver::*;

pub(crate) const MAX_RANK: usize = 5;
const MAGIC: u64 = u64::from_le_bytes(*b"sim tmap");

/// One dimension of a tensor, and of the box that a copy moves.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub(crate) extent: u64,
    /// In bytes.
    pub(crate) stride: u64,
    pub(crate) box_extent: u64,
    /// The box has every so manyth element.
    pub(crate) step: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct TensorMap {
    pub(crate) address: u64,
    pub(crate) data_type: CUtensorMapDataType,
    /// The width of the swizzle's rows: 16, which changes nothing, 32, 64 or 128.
    pub(crate) swizzle_bytes: u64,
    pub(crate) fills_with_nan: bool,
    /// The fastest comes first.
    pub(crate) axes: Vec<Axis>,
}

/// The type of the elements, unless the simulator lacks it.
pub(crate) fn element_type(data_type: CUtensorMapDataType) -> Option<Type> {
    Some(match data_type {
        CU_TENSOR_MAP_DATA_TYPE_UINT8 => Type::U8,
        CU_TENSOR_MAP_DATA_TYPE_UINT16 => Type::U16,
        CU_TENSOR_MAP_DATA_TYPE_UINT32 => Type::U32,
        CU_TENSOR_MAP_DATA_TYPE_INT32 => Type::S32,
        CU_TENSOR_MAP_DATA_TYPE_UINT64 => Type::U64,
        CU_TENSOR_MAP_DATA_TYPE_INT64 => Type::S64,
        CU_TENSOR_MAP_DATA_TYPE_FLOAT16 => Type::F16,
        CU_TENSOR_MAP_DATA_TYPE_FLOAT32 => Type::F32,
        CU_TENSOR_MAP_DATA_TYPE_FLOAT64 => Type::F64,
        CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 => Type::Bf16,
        _ => return None,
    })
}

/// Where a swizzle with rows of `width` bytes puts what would be at a shared `address`.
pub(crate) fn swizzle(address: u64, width: u64) -> u64 {
    address ^ (address >> 3 & (width - 16))
}

impl TensorMap {
    pub(crate) fn encode(&self) -> [u64; 16] {
        let mut words = [0; 16];
        words[..6].copy_from_slice(&[
            MAGIC,
            self.address,
            self.data_type.into(),
            self.swizzle_bytes,
            self.fills_with_nan.into(),
            self.axes.len() as u64,
        ]);
        for (pair, axis) in words[6..].chunks_mut(2).zip(&self.axes) {
            pair.copy_from_slice(&[
                axis.extent | axis.box_extent << 40 | axis.step << 56,
                axis.stride,
            ]);
        }
        words
    }

    /// `None` unless the words are a valid map.
    pub(crate) fn decode(words: [u64; 16]) -> Option<Self> {
        let [MAGIC, address, data_type, swizzle_bytes, fill, rank, ref pairs @ ..] = words else {
            return None;
        };
        let axis = |pair: &[u64]| Axis {
            extent: pair[0] % (1 << 40),
            stride: pair[1],
            box_extent: pair[0] >> 40 & 0xffff,
            step: pair[0] >> 56,
        };
        let axes = pairs.chunks(2).take(rank as usize).map(axis).collect();
        let data_type = data_type.try_into().ok()?;
        Some(Self { address, data_type, swizzle_bytes, fills_with_nan: fill != 0, axes })
            .filter(Self::is_valid)
    }

    /// Whether it meets the rules of `cuTensorMapEncodeTiled`.
    pub(crate) fn is_valid(&self) -> bool {
        /// No GPU has this much shared memory.
        const MAX_BOX_BYTES: u64 = 1 << 18;
        let (Some(ty), [first, rest @ ..]) = (element_type(self.data_type), &self.axes[..]) else {
            return false;
        };
        let is_valid = |axis: &Axis| {
            (1..=1 << 32).contains(&axis.extent)
                && (1..=256).contains(&axis.box_extent)
                && (1..=8).contains(&axis.step)
        };
        self.axes.iter().all(is_valid)
            && first.stride == u64::from(ty.bits() / 8)
            && rest.iter().all(|axis| axis.stride.is_multiple_of(16) && axis.stride < 1 << 40)
            && self.address.is_multiple_of(16)
            && self.row_bytes().is_multiple_of(16)
            && [16, 32, 64, 128].contains(&self.swizzle_bytes)
            && (self.swizzle_bytes == 16 || self.row_bytes() <= self.swizzle_bytes)
            && (ty.is_float() || !self.fills_with_nan)
            && self.row_count() * self.row_bytes() <= MAX_BOX_BYTES
    }

    /// The bytes of a row of the box. The hardware ignores the step of the first axis.
    pub(crate) fn row_bytes(&self) -> u64 {
        self.axes[0].box_extent * self.axes[0].stride
    }

    fn row_count(&self) -> u64 {
        self.axes[1..].iter().map(|axis| axis.box_extent.div_ceil(axis.step)).product()
    }

    /// For each row of the box at `corner`, the address of the tensor's row, if that is inside it.
    pub(crate) fn rows<'a>(&'a self, corner: &'a [i64]) -> impl Iterator<Item = Option<u64>> + 'a {
        (0..self.row_count()).map(move |mut row| {
            self.axes.iter().zip(corner).skip(1).try_fold(
                self.address,
                |address, (axis, &start)| {
                    let count = axis.box_extent.div_ceil(axis.step);
                    let index = (row % count * axis.step).checked_add_signed(start)?;
                    row /= count;
                    (index < axis.extent)
                        .then(|| address.wrapping_add(index.wrapping_mul(axis.stride)))
                },
            )
        })
    }
}
