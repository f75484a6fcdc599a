//! The `cuMemset` family.

use cuda_rt_sys::driver::*;

use super::transfer::Fill;
use crate::driver::queue::work::Work;
use crate::driver::{Result, State, Wait};

/// Declares the three forms of fill for each width of element.
macro_rules! fills {
    ($($element:ty: $on_legacy:ident, $on_stream:ident, $pitched:ident;)*) => {$(
        pub(crate) fn $on_legacy(
            &mut self,
            address: CUdeviceptr,
            value: $element,
            count: usize,
        ) -> Result<Wait> {
            self.$on_stream(address, value, count, CU_STREAM_LEGACY)?;
            // Only a fill of memory that the host can see is finished on return.
            match self.is_on_device(address) {
                true => Ok(Wait::default()),
                false => self.cuStreamSynchronize(CU_STREAM_LEGACY),
            }
        }

        pub(crate) fn $on_stream(
            &mut self,
            address: CUdeviceptr,
            value: $element,
            count: usize,
            stream: CUstream,
        ) -> Result {
            self.$pitched(address, 0, value, count, 1, stream)
        }

        pub(crate) fn $pitched(
            &mut self,
            address: CUdeviceptr,
            pitch: usize,
            value: $element,
            count: usize,
            rows: usize,
            stream: CUstream,
        ) -> Result {
            let target = self.target(stream)?;
            let element = (value.into(), size_of::<$element>());
            let fill = Fill::new(address, pitch, element, [count, rows], self)?;
            self.submit(target, Work::Fill(fill))
        }
    )*};
}

impl State {
    fills! {
        u8: cuMemsetD8_v2, cuMemsetD8Async, cuMemsetD2D8Async;
        u16: cuMemsetD16_v2, cuMemsetD16Async, cuMemsetD2D16Async;
        u32: cuMemsetD32_v2, cuMemsetD32Async, cuMemsetD2D32Async;
    }
}
