//! Which bytes a bulk copy moves where.

use cuda_rt_sys::driver::{
    CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_MISALIGNED_ADDRESS, CUDA_ERROR_NOT_SUPPORTED,
};

use super::{Copy, combiner};
use crate::isa::{Atomic, Type};
use crate::machine::address::{SHARED_SPAN, Space};
use crate::machine::race::CHUNK_BYTES;
use crate::machine::run::{Executor, Step, Usage};
use crate::memory::tensor_map::{TensorMap, element_type, swizzle};

/// What a box needs in shared memory.
const BOX_ALIGNMENT: u64 = 128;
/// What each half-word outside a tensor reads as, if its map asks for NaNs.
const NAN_FILL: u16 = 0x7ff7;

/// A chunk of shared memory, and its counterpart.
pub(super) struct Chunk {
    pub(super) near: u64,
    pub(super) far: u64,
    /// How many of its bytes, from the first on, exist on the far side.
    pub(super) inside: usize,
}

/// All that one copy moves.
pub(super) struct Plan {
    pub(super) chunks: Vec<Chunk>,
    pub(super) far_space: Space,
    /// The size of an element.
    pub(super) unit: usize,
    /// What a load gives for each half-word that does not exist.
    pub(super) fill: u16,
    pub(super) reduction: Option<Atomic>,
}

impl Plan {
    /// The offset and size of each access that a chunk takes on the far side.
    pub(super) fn accesses(&self, chunk: &Chunk) -> impl Iterator<Item = (usize, usize)> + use<> {
        let is_whole = chunk.inside == CHUNK_BYTES && self.reduction.is_none();
        let size = if is_whole { CHUNK_BYTES } else { self.unit };
        (0..chunk.inside).step_by(size).map(move |offset| (offset, size))
    }
}

impl Executor<'_> {
    /// `inputs` are the lane's values of those of `copy`.
    pub(super) fn plan(&mut self, lane: usize, copy: &Copy, inputs: &[u64]) -> Step<Plan> {
        let near = copy.near.apply(inputs[0]);
        let far = copy.far.apply(inputs[1]);
        let extent = &inputs[4..];
        let (chunks, ty, fill) = if copy.is_tensor {
            let map = self.read_map(lane, (copy.far.space, far), extent.len())?;
            let corner: Vec<i64> = extent.iter().map(|&it| (it as i32).into()).collect();
            self.check_box(lane, &map, near, &corner, copy.barrier.is_none())?;
            let fill = if map.fills_with_nan { NAN_FILL } else { 0 };
            (box_chunks(&map, near, &corner), element_type(map.data_type), fill)
        } else {
            let bytes = extent[0];
            if !bytes.is_multiple_of(CHUNK_BYTES as u64) || bytes > SHARED_SPAN {
                let problem = format!("a bulk copy of {bytes} bytes");
                let advice = "The size must be a multiple of 16, and fit in shared memory.";
                return Err(self.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, &problem, advice));
            }
            let chunk = |at| Chunk {
                near: near.wrapping_add(at),
                far: far.wrapping_add(at),
                inside: CHUNK_BYTES,
            };
            ((0..bytes).step_by(CHUNK_BYTES).map(chunk).collect(), copy.ty, 0)
        };
        let ty = ty.unwrap_or(Type::B8);
        let reduction = copy.reduction.map(|operation| {
            combiner(operation, ty).ok_or_else(|| {
                let problem =
                    format!("the simulator has no bulk reduction `{operation}` of {ty:?}");
                self.fault(lane, CUDA_ERROR_NOT_SUPPORTED, &problem, "")
            })
        });
        let far_space = if copy.is_tensor { Space::Global } else { copy.far.space };
        let unit = ty.bits().div_ceil(8) as usize;
        Ok(Plan { chunks, far_space, unit, fill, reduction: reduction.transpose()? })
    }

    fn read_map(
        &mut self,
        lane: usize,
        (space, address): (Space, u64),
        rank: usize,
    ) -> Step<TensorMap> {
        let mut words = [0; 16];
        let mut is_local = false;
        for (offset, word) in (0..).step_by(8).zip(&mut words) {
            let target = self.reach(lane, (space, address.wrapping_add(offset)), 8, Usage::Read)?;
            is_local = matches!(target.space, Space::Local | Space::Shared);
            *word = target.get(0, 8);
        }
        let (problem, advice) = match TensorMap::decode(words) {
            _ if is_local => (
                "a tensor map in local or shared memory".into(),
                "Declare the parameter `const __grid_constant__`, and pass it on by reference.",
            ),
            Some(map) if map.axes.len() == rank => return Ok(map),
            Some(map) => (
                format!("{rank} coordinates for a tensor of {} dimensions", map.axes.len()),
                "Use the instruction of the map's rank.",
            ),
            None => {
                (format!("{address:#x} holds no tensor map"), "Make it with `Context::tensor_map`.")
            }
        };
        Err(self.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, &problem, advice))
    }

    fn check_box(
        &self,
        lane: usize,
        map: &TensorMap,
        near: u64,
        corner: &[i64],
        stores: bool,
    ) -> Step {
        if !near.is_multiple_of(BOX_ALIGNMENT) {
            let problem = "misaligned address: a box in shared memory";
            let advice = format!("The address must be a multiple of {BOX_ALIGNMENT}.");
            return Err(self.fault(lane, CUDA_ERROR_MISALIGNED_ADDRESS, problem, &advice));
        }
        let advice = if corner[0] * map.axes[0].stride as i64 % CHUNK_BYTES as i64 != 0 {
            "The first coordinate must come to a multiple of 16 bytes."
        } else if stores && corner.iter().any(|&coordinate| coordinate < 0) {
            "A store's coordinates must not be negative."
        } else {
            return Ok(());
        };
        let problem = format!("a tensor copy at the coordinates {corner:?}");
        Err(self.fault(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, &problem, advice))
    }
}

/// The chunks of the box at `corner`, which lies at `near` in shared memory.
fn box_chunks(map: &TensorMap, near: u64, corner: &[i64]) -> Vec<Chunk> {
    let axis = map.axes[0];
    let pitch = map.row_bytes().max(map.swizzle_bytes);
    let mut chunks = Vec::new();
    for (row, far) in (0..).zip(map.rows(corner)) {
        for offset in (0..map.row_bytes()).step_by(CHUNK_BYTES) {
            let start = offset.checked_add_signed(corner[0] * axis.stride as i64);
            let (far, left) = far.zip(start).map_or((0, 0), |(far, start)| {
                (far.wrapping_add(start), (axis.extent * axis.stride).saturating_sub(start))
            });
            let near = swizzle(near.wrapping_add(row * pitch + offset), map.swizzle_bytes);
            chunks.push(Chunk { near, far, inside: CHUNK_BYTES.min(left as usize) });
        }
    }
    chunks
}
