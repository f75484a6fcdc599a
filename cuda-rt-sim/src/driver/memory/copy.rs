//! The `cuMemcpy` family. Each call does the least that CUDA promises for it.
//!
//! So an asynchronous copy touches pageable memory only when it runs, and a synchronous upload or
//! copy between devices may still be queued when it returns. The functions are `unsafe` where the
//! caller must keep pageable memory valid.

use std::ffi::c_void;

use cuda_rt_sys::driver::*;

use super::transfer::{BoxSize, Side, Transfer};
use crate::driver::arguments::{MaybeOut, slice};
use crate::driver::queue::work::Work;
use crate::driver::{Result, State, Wait, valid};
use crate::memory::Kind;

/// The source or the destination of a `CUDA_MEMCPY3D`.
struct End {
    memory_type: CUmemorytype,
    host: u64,
    device: CUdeviceptr,
    array: CUarray,
    position: [usize; 3],
    pitch: usize,
    height: usize,
}

fn as_3d(copy: &CUDA_MEMCPY2D) -> CUDA_MEMCPY3D {
    macro_rules! with_fields {
        ($($field:ident)*) => {
            CUDA_MEMCPY3D { $($field: copy.$field,)* Depth: 1, ..CUDA_MEMCPY3D::default() }
        };
    }
    with_fields!(srcXInBytes srcY srcMemoryType srcHost srcDevice srcArray srcPitch WidthInBytes
        dstXInBytes dstY dstMemoryType dstHost dstDevice dstArray dstPitch Height)
}

impl State {
    pub(crate) fn is_on_device(&self, address: u64) -> bool {
        self.memory.find(address).is_some_and(|region| !region.extent.kind.is_host())
    }

    fn side(&self, address: u64) -> Side {
        Side::any(address, &self.memory)
    }

    fn side_of_box(&self, end: End, size: BoxSize) -> Result<Side> {
        let (start, pitch, height) = match end.memory_type {
            CU_MEMORYTYPE_HOST => (self.side(end.host), end.pitch, end.height),
            CU_MEMORYTYPE_DEVICE => (Side::device(end.device), end.pitch, end.height),
            CU_MEMORYTYPE_UNIFIED => (self.side(end.device), end.pitch, end.height),
            CU_MEMORYTYPE_ARRAY => {
                let array = self.arrays.find(end.array)?;
                array.check_box(end.position, size)?;
                (Side::device(array.address), array.size[0], array.size[1])
            }
            _ => return Err(CUDA_ERROR_INVALID_VALUE.into()),
        };
        let [x, y, z] = end.position;
        let [width, rows, slices] = size;
        let one_slice = slices <= 1 && z == 0;
        valid((one_slice && rows <= 1 && y == 0) || x.saturating_add(width) <= pitch)?;
        valid(one_slice || y.saturating_add(rows) <= height)?;
        let slice_pitch = pitch.saturating_mul(height);
        let offset = z.saturating_mul(slice_pitch).saturating_add(y.saturating_mul(pitch));
        let address = start.address.saturating_add(offset.saturating_add(x) as u64);
        Ok(Side { address, row_pitch: pitch, slice_pitch, ..start })
    }

    fn box_transfer(&self, copy: &CUDA_MEMCPY3D) -> Result<Transfer> {
        let size = [copy.WidthInBytes, copy.Height, copy.Depth];
        let to = End {
            memory_type: copy.dstMemoryType,
            host: copy.dstHost as u64,
            device: copy.dstDevice,
            array: copy.dstArray,
            position: [copy.dstXInBytes, copy.dstY, copy.dstZ],
            pitch: copy.dstPitch,
            height: copy.dstHeight,
        };
        let from = End {
            memory_type: copy.srcMemoryType,
            host: copy.srcHost as u64,
            device: copy.srcDevice,
            array: copy.srcArray,
            position: [copy.srcXInBytes, copy.srcY, copy.srcZ],
            pitch: copy.srcPitch,
            height: copy.srcHeight,
        };
        Transfer::new(self.side_of_box(to, size)?, self.side_of_box(from, size)?, size, self)
    }

    fn copy_async(&mut self, to: Side, from: Side, len: usize, stream: CUstream) -> Result {
        let target = self.target(stream)?;
        self.submit(target, Work::Copy(Transfer::new(to, from, [len, 1, 1], self)?))
    }

    fn copy(&mut self, to: Side, from: Side, len: usize) -> Result<Wait> {
        let legacy = self.target(CU_STREAM_LEGACY)?;
        let transfer = Transfer::new(to, from, [len, 1, 1], self)?;
        if len == 0 || !from.pageable || !self.is_on_device(to.address) {
            return self.copy_box(transfer);
        }
        // An upload returns once its bytes are staged.
        let address = self.memory.allocate(Kind::Pinned, 0, len).ok_or(CUDA_ERROR_OUT_OF_MEMORY)?;
        let stage = Side::device(address);
        let staged = self.enqueue(legacy, None, Work::Copy(Transfer { to: stage, ..transfer }));
        self.enqueue(legacy, None, Work::Copy(Transfer { from: stage, ..transfer }));
        self.enqueue(legacy, None, Work::Free { address, len });
        Ok(Self::synchronize(legacy.context, vec![staged]))
    }

    fn copy_box(&mut self, transfer: Transfer) -> Result<Wait> {
        let legacy = self.target(CU_STREAM_LEGACY)?;
        let done = self.enqueue(legacy, None, Work::Copy(transfer));
        if self.is_on_device(transfer.to.address) && self.is_on_device(transfer.from.address) {
            return Ok(Wait::default());
        }
        Ok(Self::synchronize(legacy.context, vec![done]))
    }

    pub(crate) unsafe fn cuMemcpyAsync(
        &mut self,
        to: CUdeviceptr,
        from: CUdeviceptr,
        len: usize,
        stream: CUstream,
    ) -> Result {
        self.copy_async(self.side(to), self.side(from), len, stream)
    }

    pub(crate) unsafe fn cuMemcpyHtoD_v2(
        &mut self,
        to: CUdeviceptr,
        from: *const c_void,
        len: usize,
    ) -> Result<Wait> {
        self.copy(Side::device(to), self.side(from as u64), len)
    }

    pub(crate) unsafe fn cuMemcpyHtoDAsync_v2(
        &mut self,
        to: CUdeviceptr,
        from: *const c_void,
        len: usize,
        stream: CUstream,
    ) -> Result {
        self.copy_async(Side::device(to), self.side(from as u64), len, stream)
    }

    pub(crate) unsafe fn cuMemcpyDtoH_v2(
        &mut self,
        to: *mut c_void,
        from: CUdeviceptr,
        len: usize,
    ) -> Result<Wait> {
        self.copy(self.side(to as u64), Side::device(from), len)
    }

    pub(crate) unsafe fn cuMemcpyDtoHAsync_v2(
        &mut self,
        to: *mut c_void,
        from: CUdeviceptr,
        len: usize,
        stream: CUstream,
    ) -> Result {
        self.copy_async(self.side(to as u64), Side::device(from), len, stream)
    }

    pub(crate) fn cuMemcpyDtoD_v2(&mut self, to: u64, from: u64, len: usize) -> Result<Wait> {
        self.copy(Side::device(to), Side::device(from), len)
    }

    pub(crate) fn cuMemcpyDtoDAsync_v2(
        &mut self,
        to: CUdeviceptr,
        from: CUdeviceptr,
        len: usize,
        stream: CUstream,
    ) -> Result {
        self.copy_async(Side::device(to), Side::device(from), len, stream)
    }

    pub(crate) fn cuMemcpyPeerAsync(
        &mut self,
        to: CUdeviceptr,
        to_context: CUcontext,
        from: CUdeviceptr,
        from_context: CUcontext,
        len: usize,
        stream: CUstream,
    ) -> Result {
        self.healthy(to_context)?;
        self.healthy(from_context)?;
        let target = self.target(stream)?;
        self.forbid_capture(target)?;
        self.cuMemcpyDtoDAsync_v2(to, from, len, stream)
    }

    pub(crate) unsafe fn cuMemcpy2DAsync_v2(
        &mut self,
        copy: &CUDA_MEMCPY2D,
        stream: CUstream,
    ) -> Result {
        // SAFETY: the caller's duty is the same.
        unsafe { self.cuMemcpy3DAsync_v2(&as_3d(copy), stream) }
    }

    pub(crate) unsafe fn cuMemcpy3D_v2(&mut self, copy: &CUDA_MEMCPY3D) -> Result<Wait> {
        self.copy_box(self.box_transfer(copy)?)
    }

    pub(crate) unsafe fn cuMemcpy3DAsync_v2(
        &mut self,
        copy: &CUDA_MEMCPY3D,
        stream: CUstream,
    ) -> Result {
        let target = self.target(stream)?;
        self.submit(target, Work::Copy(self.box_transfer(copy)?))
    }

    pub(crate) unsafe fn cuMemcpyBatchAsync(
        &mut self,
        to: *mut CUdeviceptr,
        from: *mut CUdeviceptr,
        lens: *mut usize,
        count: usize,
        attributes: *mut CUmemcpyAttributes,
        starts: *mut usize,
        attribute_count: usize,
        failed: MaybeOut<usize>,
        stream: CUstream,
    ) -> Result<Wait> {
        failed.set(usize::MAX)?;
        // SAFETY: the caller's duty is the same.
        unsafe {
            self.cuMemcpyBatchAsync_v2(
                to,
                from,
                lens,
                count,
                attributes,
                starts,
                attribute_count,
                stream,
            )
        }
    }

    pub(crate) unsafe fn cuMemcpyBatchAsync_v2(
        &mut self,
        to: *mut CUdeviceptr,
        from: *mut CUdeviceptr,
        lens: *mut usize,
        count: usize,
        attributes: *mut CUmemcpyAttributes,
        starts: *mut usize,
        attribute_count: usize,
        stream: CUstream,
    ) -> Result<Wait> {
        let target = self.target(stream)?;
        self.forbid_capture(target)?;
        // SAFETY: the caller gives the length of these three arrays.
        let (to, from, lens) =
            unsafe { (slice(to, count)?, slice(from, count)?, slice(lens, count)?) };
        // SAFETY: and of these two.
        let (attributes, starts) =
            unsafe { (slice(attributes, attribute_count)?, slice(starts, attribute_count)?) };
        valid(!target.is_legacy && starts.first() == Some(&0))?;
        valid(starts.is_sorted_by(|a, b| a < b) && starts.last() < Some(&count))?;
        let orders = || attributes.iter().map(|attributes| attributes.srcAccessOrder);
        let known = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM..=CU_MEMCPY_SRC_ACCESS_ORDER_ANY;
        valid(orders().all(|order| known.contains(&order)))?;

        let transfer = |index: usize| {
            let size = [lens[index], 1, 1];
            Transfer::new(self.side(to[index]), self.side(from[index]), size, self)
        };
        let mut transfers = (0..count).map(transfer).collect::<Result<Vec<_>>>()?;
        // The copies of a batch have no order among themselves.
        while let Some(transfer) = self.schedule.chooser.take(&mut transfers) {
            self.enqueue(target, None, Work::Copy(transfer));
        }
        match orders().any(|order| order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL) {
            true => self.cuStreamSynchronize(stream),
            false => Ok(Wait::default()),
        }
    }
}
