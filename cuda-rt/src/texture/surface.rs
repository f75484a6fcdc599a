//! Surfaces: the way for a kernel to write an array.

use std::marker::PhantomData;

use cuda_rt_sys::driver::*;

use super::DeviceArray;
use super::object::{Object, parameter};
use crate::error::{Error, Result};

/// An array that a kernel writes and reads with `surf2Dwrite`, `surf2Dread<T>` and their kin, which
/// take `x` in bytes. A checked kernel has to give them a boundary mode that does not trap.
///
/// In a kernel's signature it is a `cudaSurfaceObject_t`, and callers pass `&surface`. It keeps its
/// array's memory alive, and a launch with it is ordered as a write of that array.
///
/// ```
/// # use cuda_rt::texture::{ArrayOptions, Surface};
/// # use cuda_rt::prelude::*;
/// #[kernel(checked)]
/// fn number(image: Surface<u32, 2>) {
///     r#"
///     unsigned x = threadIdx.x, y = threadIdx.y;
///     surf2Dwrite(10 * y + x, image, 4 * x, y, cudaBoundaryModeZero);
///     "#
/// }
///
/// # let stream = Context::auto()?.new_stream()?;
/// let mut image = stream.context().alloc_array_with([2, 2], ArrayOptions::new().surface(true))?;
/// number(&stream, LaunchConfig::new(1, [2, 2]), &image.surface()?)?;
/// assert_eq!(stream.download_array(&image)?, [0, 1, 10, 11]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone)]
pub struct Surface<T, const RANK: usize>(Object, PhantomData<T>);

parameter!(Surface<T, RANK>, "cudaSurfaceObject_t", Write);

impl<T, const RANK: usize> DeviceArray<T, RANK> {
    /// A surface for this array, which needs [`ArrayOptions::surface`](super::ArrayOptions::surface).
    #[doc(alias("cuSurfObjectCreate", "cuSurfObjectDestroy"))]
    pub fn surface(&mut self) -> Result<Surface<T, RANK>> {
        const DOING: &str = "make a surface";
        if !self.options.has(CUDA_ARRAY3D_SURFACE_LDST) {
            return Err(Error::invalid(format_args!(
                "could not {DOING}: the array is only for textures; allocate it with \
                 `ArrayOptions::new().surface(true)`"
            )));
        }
        let source = self.as_source();
        let array = Some(self.raw.clone());
        // SAFETY: the source is this array, and the pointers are valid.
        let object = unsafe {
            let create = |d: &Driver, raw| d.cuSurfObjectCreate(raw, &source);
            let destroy = Driver::cuSurfObjectDestroy;
            Object::new(&self.context, DOING, &self.resource, array, create, destroy)?
        };
        Ok(Surface(object, PhantomData))
    }
}
