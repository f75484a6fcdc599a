//! Copies to, from and between arrays.

use super::{DeviceArray, Texel};
use crate::error::{Error, Result};
use crate::memory::{PitchedLayout, Side, describe_copy, same_length};
use crate::order::{Access, Use};
use crate::raw::{Extent, padded};
use crate::{DeviceSlice, Stream};

/// One side of a copy and its use, or why the region is not inside it.
type Placed<'a> = Result<(Side, Option<Use<'a>>), String>;

impl Stream {
    /// A new array for textures that holds `source`, in which `x` varies fastest.
    pub fn upload_array<T: Texel, const RANK: usize>(
        &self,
        source: &[T],
        extent: [usize; RANK],
    ) -> Result<DeviceArray<T, RANK>> {
        same_length("upload", source.len(), Extent::of(extent).len())
            .map_err(|error| error.note(format_args!("The array's extent is {extent:?}.")))?;
        let mut array = self.context().alloc_array(extent)?;
        self.copy_to_array(&*self.upload(source)?, packed(extent), &mut array, [0; RANK], extent)?;
        Ok(array)
    }

    /// Waits for the work that writes `source`, and returns its elements, with `x` varying fastest.
    pub fn download_array<T: Texel, const RANK: usize>(
        &self,
        source: &DeviceArray<T, RANK>,
    ) -> Result<Vec<T>> {
        self.refuse_while_recording("download an array")?;
        let extent = source.extent();
        let mut linear = self.alloc(Extent::of(extent).len())?;
        self.fetch(Some(&source.resource), || {
            self.copy_from_array(source, [0; RANK], &mut linear, packed(extent), extent)?;
            self.download_unchecked(&linear)
        })
    }

    /// Copies a region of `extent` from device, pinned or managed memory to the position `to` of an
    /// array, without blocking the host.
    #[doc(alias("cuMemcpyHtoA", "cuMemcpyDtoA"))]
    pub fn copy_to_array<T: Texel, const RANK: usize>(
        &self,
        source: &DeviceSlice<T>,
        from: PitchedLayout,
        target: &mut DeviceArray<T, RANK>,
        to: [usize; RANK],
        extent: [usize; RANK],
    ) -> Result<()> {
        self.copy_box::<T, RANK>(extent, || {
            [in_slice(source, from, extent, Access::Read), target.place(to, extent, Access::Write)]
        })
    }

    /// The reverse of [`Stream::copy_to_array`].
    #[doc(alias("cuMemcpyAtoH", "cuMemcpyAtoD"))]
    pub fn copy_from_array<T: Texel, const RANK: usize>(
        &self,
        source: &DeviceArray<T, RANK>,
        from: [usize; RANK],
        target: &mut DeviceSlice<T>,
        to: PitchedLayout,
        extent: [usize; RANK],
    ) -> Result<()> {
        self.copy_box::<T, RANK>(extent, || {
            [source.place(from, extent, Access::Read), in_slice(target, to, extent, Access::Write)]
        })
    }

    /// Copies a region of `extent` from one array to another, without blocking the host.
    #[doc(alias = "cuMemcpyAtoA")]
    pub fn copy_between_arrays<T: Texel, const RANK: usize>(
        &self,
        source: &DeviceArray<T, RANK>,
        from: [usize; RANK],
        target: &mut DeviceArray<T, RANK>,
        to: [usize; RANK],
        extent: [usize; RANK],
    ) -> Result<()> {
        self.copy_box::<T, RANK>(extent, || {
            [source.place(from, extent, Access::Read), target.place(to, extent, Access::Write)]
        })
    }

    /// `place` gives the source and the target, and is not called for an empty region.
    fn copy_box<'a, T, const RANK: usize>(
        &self,
        extent: [usize; RANK],
        place: impl FnOnce() -> [Placed<'a>; 2],
    ) -> Result<()> {
        if extent.contains(&0) {
            return self.skip();
        }
        let doing = format_args!("copy a region of {extent:?}");
        let refuse = |side, reason| {
            Error::invalid(format_args!("could not {doing}: in the {side} it {reason}"))
        };
        let [source, target] = place();
        let (from, read) = source.map_err(|reason| refuse("source", reason))?;
        let (to, write) = target.map_err(|reason| refuse("target", reason))?;
        let (Some(read), Some(write)) = (read, write) else { return self.skip() };
        let copy = describe_copy::<T>(from, to, Extent::of(extent));
        // SAFETY: both regions are in bounds, and the borrows keep them from overlapping.
        self.enqueue(doing, &[read, write], |d, stream| unsafe {
            d.cuMemcpy3DAsync_v2(&copy, stream)
        })
    }
}

impl<T, const RANK: usize> DeviceArray<T, RANK> {
    fn place(&self, at: [usize; RANK], extent: [usize; RANK], access: Access) -> Placed<'_> {
        let whole = self.extent();
        if (0..RANK).any(|axis| at[axis].saturating_add(extent[axis]) > whole[axis]) {
            return Err(format!("starts at {at:?}, and the array's extent is {whole:?}"));
        }
        let [x, y, z] = padded(at, 0);
        let side = Side::Array { array: self.as_raw(), origin: [x * size_of::<T>(), y, z] };
        Ok((side, Some(self.resource.used(access))))
    }
}

fn in_slice<T, const RANK: usize>(
    slice: &DeviceSlice<T>,
    layout: PitchedLayout,
    extent: [usize; RANK],
    access: Access,
) -> Placed<'_> {
    Ok((layout.place(slice, Extent::of(extent))?, slice.used(access)))
}

fn packed<const RANK: usize>(extent: [usize; RANK]) -> PitchedLayout {
    let [width, height, _] = padded(extent, 1);
    PitchedLayout::planes(width, height)
}
