//! Setting every element to one value.

use cuda_rt_compile::description::Type;

use crate::error::Result;
use crate::memory::DeviceSlice;
use crate::order::Access;
use crate::{DeviceCopy, Stream};

impl Stream {
    /// Sets every element of `target` to `value`.
    #[doc(alias("cuMemsetD8Async", "cuMemsetD16Async", "cuMemsetD32Async", "cudaMemset"))]
    pub fn fill<T: DeviceCopy>(&self, target: &mut DeviceSlice<T>, value: T) -> Result<()> {
        if target.size_in_bytes() == 0 {
            return self.skip();
        }
        if let Some(pattern) = short_pattern(&value, target.span().address) {
            return self.fill_pattern(target, pattern);
        }
        self.upload_into(&[value], &mut target.slice_mut(..1))?;
        let mut done = 1;
        while done < target.len() {
            let (filled, mut rest) = target.split_at_mut(done);
            let count = done.min(rest.len());
            self.copy(&filled.slice(..count), &mut rest.slice_mut(..count))?;
            done += count;
        }
        Ok(())
    }

    /// Repeats 1, 2 or 4 bytes, whose number divides `target`'s address and size.
    pub(in crate::memory) fn fill_pattern<T>(
        &self,
        target: &mut DeviceSlice<T>,
        pattern: &[u8],
    ) -> Result<()> {
        let Some(write) = target.used(Access::Write) else { return self.skip() };
        let address = target.span().address;
        let count = target.size_in_bytes() / pattern.len();
        // SAFETY: the range is in bounds.
        self.enqueue("fill a buffer", &[write], |driver, stream| unsafe {
            match *pattern {
                [a, b, c, d] => driver.cuMemsetD32Async(
                    address,
                    u32::from_ne_bytes([a, b, c, d]),
                    count,
                    stream,
                ),
                [a, b] => {
                    driver.cuMemsetD16Async(address, u16::from_ne_bytes([a, b]), count, stream)
                }
                _ => driver.cuMemsetD8Async(address, pattern[0], count, stream),
            }
        })
    }
}

/// The 1, 2 or 4 bytes that `value` repeats, if the driver can fill from `address` on with them.
fn short_pattern<T: DeviceCopy>(value: &T, address: u64) -> Option<&[u8]> {
    if has_padding(&T::TYPE) {
        return None;
    }
    // SAFETY: without padding, every byte of the value is initialised.
    let bytes = unsafe { std::slice::from_raw_parts((&raw const *value).cast(), size_of::<T>()) };
    [1, 2, 4].into_iter().filter(|&width| address.is_multiple_of(width as u64)).find_map(|width| {
        let pattern = bytes.get(..width)?;
        bytes.chunks(width).all(|chunk| chunk == pattern).then_some(pattern)
    })
}

fn has_padding(ty: &Type) -> bool {
    match ty.resolved() {
        Type::Array { element, .. } => has_padding(element),
        Type::Struct(definition) => {
            let fields = || definition.fields.iter().map(|field| &field.ty);
            fields().any(has_padding) || fields().map(Type::size).sum::<usize>() != definition.size
        }
        _ => false,
    }
}
