//! Rectangles and boxes in linear memory: buffers with aligned rows, and copies of regions.

use std::marker::PhantomData;

use cuda_rt_sys::driver::*;

use crate::error::{Error, Result};
use crate::memory::Span;
use crate::memory::copy::same_length;
use crate::memory::slice::deref_to_slice;
use crate::order::Access;
use crate::raw::{Extent, padded};
use crate::{DeviceCopy, DeviceSlice, Stream};

/// How a slice holds rows and planes, and where among them a region starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PitchedLayout {
    pitch: usize,
    /// `None` if the slice is a single plane.
    height: Option<usize>,
    origin: [usize; 3],
}

/// A 2D or 3D array in device memory whose rows are padded to start at aligned addresses.
///
/// It dereferences to a [`DeviceSlice`] that includes the padding, in which element `(x, y, z)` is
/// at `(z * height + y) * pitch + x`.
///
/// ```
/// # use cuda_rt::memory::PitchedLayout;
/// # use cuda_rt::prelude::*;
/// # let stream = Context::auto()?.new_stream()?;
/// let image = stream.upload_pitched(&[1, 2, 3, 4, 5, 6], [3, 2])?;
/// let mut right = stream.alloc(4)?;
/// let (from, to) = (image.layout().at([1, 0]), PitchedLayout::rows(2));
/// stream.copy_region(&image, from, &mut right, to, [2, 2])?;
/// assert_eq!(stream.download(&right)?, [2, 3, 5, 6]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct PitchedBuffer<T> {
    span: Span,
    extent: Extent,
    pitch: usize,
    element: PhantomData<T>,
}

deref_to_slice!(PitchedBuffer<T>, span);

impl PitchedLayout {
    /// One plane, whose rows start `pitch` elements apart.
    pub fn rows(pitch: usize) -> Self {
        Self { pitch, height: None, origin: [0; 3] }
    }

    /// Planes of `height` rows each, which start `pitch` elements apart.
    pub fn planes(pitch: usize, height: usize) -> Self {
        Self { pitch, height: Some(height), origin: [0; 3] }
    }

    /// The same layout, with the region starting at `[x, y]` or `[x, y, z]`.
    #[must_use]
    pub fn at<const RANK: usize>(self, origin: [usize; RANK]) -> Self {
        Self { origin: padded(origin, 0), ..self }
    }

    /// The region of `extent`, which is not empty, in `slice`, or why it is not inside.
    pub(crate) fn place<T>(self, slice: &DeviceSlice<T>, extent: Extent) -> Result<Side, String> {
        let Self { pitch, origin: [x, y, z], .. } = self;
        let len = slice.len();
        let [right, bottom, back] = [(x, extent.width), (y, extent.height), (z, extent.depth)]
            .map(|(start, size)| start as u128 + size as u128);
        let height = self.height.map_or(bottom, |height| height as u128);
        let index = |x: u128, y: u128, z: u128| {
            z.saturating_mul(height)
                .saturating_add(y)
                .saturating_mul(pitch as u128)
                .saturating_add(x)
        };
        let end = index(right, bottom - 1, back - 1);
        if right > pitch as u128 {
            Err(format!("ends at column {right}, and the pitch is {pitch}"))
        } else if bottom > height {
            Err(format!("ends at row {bottom}, and a plane has {height}"))
        } else if self.height.is_none() && back > 1 {
            Err(format!(
                "ends at plane {back}, and the layout has one: use `PitchedLayout::planes`"
            ))
        } else if end > len as u128 {
            Err(format!("ends at element {end}, and the slice has {len}"))
        } else {
            let start = index(x as u128, y as u128, z as u128) as usize;
            // A distance that the region never steps over may be any size, and is left out.
            let pitch = if extent.height == 1 && extent.depth == 1 { extent.width } else { pitch };
            Ok(Side::Linear {
                address: slice.span().address + (start * size_of::<T>()) as u64,
                pitch: pitch * size_of::<T>(),
                height: if extent.depth == 1 { extent.height } else { height as usize },
            })
        }
    }
}

/// One side of a copy of a box.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    /// The box starts at `address`. Its rows are `pitch` bytes apart, and its planes `height` rows.
    Linear { address: CUdeviceptr, pitch: usize, height: usize },
    /// The box starts at `origin` of an array: a byte of a row, a row and a plane.
    Array { array: CUarray, origin: [usize; 3] },
}

/// Describes a copy of `extent` elements of `T` to the driver.
pub(crate) fn describe_copy<T>(source: Side, target: Side, extent: Extent) -> CUDA_MEMCPY3D {
    let mut copy = CUDA_MEMCPY3D {
        WidthInBytes: extent.width * size_of::<T>(),
        Height: extent.height,
        Depth: extent.depth,
        ..Default::default()
    };
    match source {
        Side::Linear { address, pitch, height } => {
            copy.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
            copy.srcDevice = address;
            copy.srcPitch = pitch;
            copy.srcHeight = height;
        }
        Side::Array { array, origin } => {
            copy.srcMemoryType = CU_MEMORYTYPE_ARRAY;
            copy.srcArray = array;
            [copy.srcXInBytes, copy.srcY, copy.srcZ] = origin;
        }
    }
    match target {
        Side::Linear { address, pitch, height } => {
            copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
            copy.dstDevice = address;
            copy.dstPitch = pitch;
            copy.dstHeight = height;
        }
        Side::Array { array, origin } => {
            copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
            copy.dstArray = array;
            [copy.dstXInBytes, copy.dstY, copy.dstZ] = origin;
        }
    }
    copy
}

impl<T> PitchedBuffer<T> {
    /// Its width, height and depth, without the padding.
    pub fn extent(&self) -> [usize; 3] {
        self.extent.axes()
    }

    /// How many elements apart its rows start.
    pub fn pitch(&self) -> usize {
        self.pitch
    }

    /// Its layout, for [`Stream::copy_region`].
    pub fn layout(&self) -> PitchedLayout {
        PitchedLayout::planes(self.pitch, self.extent.height)
    }
}

impl Stream {
    /// Like [`Stream::alloc`], with each row aligned as textures need it. `extent` is
    /// `[width, height]` or `[width, height, depth]`.
    #[doc(alias = "cuMemAllocPitch")]
    pub fn alloc_pitched<T: DeviceCopy, const RANK: usize>(
        &self,
        extent: [usize; RANK],
    ) -> Result<PitchedBuffer<T>> {
        let extent = Extent::of(extent);
        let alignment =
            self.context().device().unsigned_attribute(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)?;
        // The fewest elements whose size is a multiple of the alignment, which is a power of two.
        let step = (alignment as usize).unbounded_shr(size_of::<T>().trailing_zeros()).max(1);
        let pitch = extent.width.checked_next_multiple_of(step).unwrap_or(usize::MAX);
        let buffer = self
            .alloc::<T>(Extent { width: pitch, ..extent }.len())
            .map_err(|error| error.note(format_args!("The extent is {extent}.")))?;
        Ok(PitchedBuffer { span: buffer.span().clone(), extent, pitch, element: PhantomData })
    }

    /// A new pitched buffer that holds `source`, whose rows have no padding.
    pub fn upload_pitched<T: DeviceCopy, const RANK: usize>(
        &self,
        source: &[T],
        extent: [usize; RANK],
    ) -> Result<PitchedBuffer<T>> {
        let extent = Extent::of(extent);
        same_length("upload", source.len(), extent.len())?;
        let mut buffer = self.alloc_pitched(extent.axes())?;
        let from = PitchedLayout::planes(extent.width, extent.height);
        let to = buffer.layout();
        self.copy_region(&*self.upload(source)?, from, &mut buffer, to, extent.axes())?;
        Ok(buffer)
    }

    /// Like [`Stream::download`], without the padding.
    pub fn download_pitched<T: DeviceCopy>(&self, source: &PitchedBuffer<T>) -> Result<Vec<T>> {
        self.refuse_while_recording("download a buffer")?;
        let extent = source.extent;
        let mut packed = self.alloc(extent.len())?;
        let to = PitchedLayout::planes(extent.width, extent.height);
        self.fetch(source.resource(), || {
            self.copy_region(source, source.layout(), &mut packed, to, extent.axes())?;
            self.download_unchecked(&packed)
        })
    }

    /// Copies a rectangle or a box of `extent` from `source` to `target`, without blocking the host.
    ///
    /// Each may be device, pinned or managed memory, with any pitch. Another context's device memory
    /// needs peer access.
    #[doc(alias("cuMemcpy2DAsync", "cuMemcpy2DUnaligned", "cuMemcpy3DAsync"))]
    pub fn copy_region<T: DeviceCopy, const RANK: usize>(
        &self,
        source: &DeviceSlice<T>,
        from: PitchedLayout,
        target: &mut DeviceSlice<T>,
        to: PitchedLayout,
        extent: [usize; RANK],
    ) -> Result<()> {
        let extent = Extent::of(extent);
        if extent.is_empty() {
            return self.skip();
        }
        let doing = format_args!("copy a region of {extent}");
        let refuse = |side, reason| {
            Error::invalid(format_args!("could not {doing}: in the {side} it {reason}"))
        };
        let from = from.place(source, extent).map_err(|reason| refuse("source", reason))?;
        let to = to.place(target, extent).map_err(|reason| refuse("target", reason))?;
        let (Some(read), Some(write)) = (source.used(Access::Read), target.used(Access::Write))
        else {
            return self.skip();
        };
        let detour = self.alloc::<T>(if source.is_pinned() && target.is_pinned() {
            extent.len()
        } else {
            0
        })?;
        let address = detour.span().address;
        let pitch = extent.width * size_of::<T>();
        let via = Side::Linear { address, pitch, height: extent.height };
        let (uses, legs): (&[_], &[_]) = match detour.used(Access::Write) {
            Some(detour) => (&[read, write, detour], &[(from, via), (via, to)]),
            None => (&[read, write], &[(from, to)]),
        };
        self.enqueue(doing, uses, |driver, stream| {
            // SAFETY: all regions are in bounds, and the borrows keep them from overlapping.
            legs.iter().try_for_each(|&(from, to)| unsafe {
                driver.cuMemcpy3DAsync_v2(&describe_copy::<T>(from, to, extent), stream)
            })
        })
    }
}
