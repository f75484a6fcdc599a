//! Tensor maps: how Hopper's copy engine (TMA) finds the tiles of a tensor.

mod layout;

use std::fmt;
use std::marker::PhantomData;

use cuda_rt_compile::description::{Opaque, Type};
use cuda_rt_sys::driver::*;
use half::{bf16, f16};
pub use layout::{L2Promotion, Swizzle, TensorLayout};

use crate::error::{Error, ErrorKind, Result};
use crate::launch::Tracked;
use crate::memory::Span;
use crate::order::Access;
use crate::raw::out;
use crate::types::{F8E4M3, F8E5M2, KernelArg, KernelParam};
use crate::{Context, DeviceCopy, DeviceSlice};

mod sealed {
    pub trait Sealed {}
}

/// An element type that a tensor map can describe.
pub trait TensorElement: DeviceCopy + sealed::Sealed {
    /// The driver's name for a type of this size and kind.
    #[doc(hidden)]
    const FORMAT: CUtensorMapDataType;
}

macro_rules! elements {
    ($($format:ident: $($element:ty),*;)*) => {$($(
        impl sealed::Sealed for $element {}

        impl TensorElement for $element {
            const FORMAT: CUtensorMapDataType = $format;
        }
    )*)*};
}

elements! {
    CU_TENSOR_MAP_DATA_TYPE_UINT8: u8, i8, F8E4M3, F8E5M2;
    CU_TENSOR_MAP_DATA_TYPE_UINT16: u16, i16;
    CU_TENSOR_MAP_DATA_TYPE_UINT32: u32;
    CU_TENSOR_MAP_DATA_TYPE_INT32: i32;
    CU_TENSOR_MAP_DATA_TYPE_UINT64: u64;
    CU_TENSOR_MAP_DATA_TYPE_INT64: i64;
    CU_TENSOR_MAP_DATA_TYPE_FLOAT16: f16;
    CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: bf16;
    CU_TENSOR_MAP_DATA_TYPE_FLOAT32: f32;
    CU_TENSOR_MAP_DATA_TYPE_FLOAT64: f64;
}

/// A tensor from which a kernel loads tiles with `cp.async.bulk.tensor`.
///
/// In a kernel's signature it is a `const __grid_constant__ CUtensorMap`, and callers pass `&map`.
/// The map keeps its buffer's memory alive, and a launch with it is ordered as a read of that buffer.
///
/// ```no_run
/// # use cuda_rt::tensor_map::{Swizzle, TensorLayout, TensorMap};
/// # use cuda_rt::{bf16, prelude::*};
/// #[kernel]
/// fn prefetch(matrix: TensorMap<bf16>) {
///     r#"asm("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {0, 0}];" :: "l"(&matrix));"#
/// }
///
/// # let stream = Context::auto()?.new_stream()?;
/// let (rows, columns) = (1024, 4096);
/// let matrix = stream.zeros::<bf16>(rows * columns)?;
/// let layout = TensorLayout::new([columns, rows], [64, 128]).swizzle(Swizzle::Bytes128);
/// let map = stream.context().tensor_map(&matrix, layout)?;
/// unsafe { prefetch(&stream, LaunchConfig::new(1, 1), &map)? };
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone)]
pub struct TensorMap<T>(Encoded, PhantomData<T>);

/// Like [`TensorMap`], for a tensor that the kernel may also store tiles to. A launch with it is
/// ordered as a write of its buffer.
#[derive(Clone)]
pub struct TensorMapMut<T>(Encoded, PhantomData<T>);

#[derive(Clone)]
struct Encoded {
    raw: CUtensorMap,
    /// Its length is in bytes.
    buffer: Span,
}

impl Context {
    /// Describes `buffer` as a tensor to load from. It needs compute capability 9.0.
    #[doc(alias = "cuTensorMapEncodeTiled")]
    pub fn tensor_map<T: TensorElement, const RANK: usize>(
        &self,
        buffer: &DeviceSlice<T>,
        layout: TensorLayout<RANK>,
    ) -> Result<TensorMap<T>> {
        Ok(TensorMap(self.encode(buffer, &layout)?, PhantomData))
    }

    /// Describes `buffer` as a tensor to store to. It needs compute capability 9.0.
    ///
    /// The hardware stores whole groups of 16 bytes. If a row's length is no multiple of that, a tile
    /// over its end also writes the padding after it, so leave room for that after the last row too.
    pub fn tensor_map_mut<T: TensorElement, const RANK: usize>(
        &self,
        buffer: &mut DeviceSlice<T>,
        layout: TensorLayout<RANK>,
    ) -> Result<TensorMapMut<T>> {
        Ok(TensorMapMut(self.encode(buffer, &layout)?, PhantomData))
    }

    fn encode<T: TensorElement, const RANK: usize>(
        &self,
        buffer: &DeviceSlice<T>,
        layout: &TensorLayout<RANK>,
    ) -> Result<Encoded> {
        const DOING: &str = "make a tensor map";
        let refuse = |kind, reason: &str| Error::new(kind, format!("could not {DOING}: {reason}"));
        let strides = layout.check(buffer).map_err(|why| refuse(ErrorKind::InvalidInput, &why))?;
        if buffer.span().resource.is_none() {
            return Err(refuse(ErrorKind::InvalidInput, "it has no memory"));
        }
        if !self.limits().clusters {
            let reason = "it needs a GPU of compute capability 9.0 or more";
            return Err(refuse(ErrorKind::Unsupported, reason));
        }
        let extent = layout.extent.map(|n| n as u64);
        let tile = layout.tile.map(|n| n as u32);
        let fill = match layout.nan_fill {
            true => CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA,
            false => CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        };
        // SAFETY: the map is aligned, and each array has as many entries as the driver reads.
        let raw = self.call(DOING, |d| unsafe {
            out(|raw| {
                d.cuTensorMapEncodeTiled(
                    raw,
                    T::FORMAT,
                    RANK as u32,
                    buffer.ptr().address() as *mut _,
                    extent.as_ptr(),
                    strides.as_ptr().add(1),
                    tile.as_ptr(),
                    layout.steps.as_ptr(),
                    CU_TENSOR_MAP_INTERLEAVE_NONE,
                    layout.swizzle as CUtensorMapSwizzle,
                    layout.promotion as CUtensorMapL2promotion,
                    fill,
                )
            })
        })?;
        Ok(Encoded { raw, buffer: buffer.bytes() })
    }
}

macro_rules! parameter {
    ($name:ident, $access:ident) => {
        // SAFETY: every argument for it passes a `CUtensorMap`.
        unsafe impl<T: TensorElement> KernelParam for $name<T> {
            const PARAM_TYPE: Type = Type::Opaque(&Opaque {
                name: stringify!($name),
                cpp_name: "CUtensorMap",
                header: Some("cuda.h"),
                size: size_of::<CUtensorMap>(),
                holds_pointer: true,
            });
        }

        // SAFETY: `Raw` is what the parameter describes.
        unsafe impl<T: TensorElement> KernelArg<$name<T>> for &$name<T> {
            type Raw = CUtensorMap;

            #[inline]
            fn raw(&self) -> CUtensorMap {
                self.0.raw
            }

            #[inline]
            fn tracked(&self) -> Tracked<'_> {
                Tracked(self.0.buffer.used(Access::$access))
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}<{}>", stringify!($name), std::any::type_name::<T>())
            }
        }
    };
}

parameter!(TensorMap, Read);
parameter!(TensorMapMut, Write);
