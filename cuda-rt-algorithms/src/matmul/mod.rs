//! Matrix products. This module checks the shapes and picks among the three families of kernels.

mod hopper;
mod operands;
mod tiles;
mod vector;

use std::any::TypeId;

use cuda_rt::prelude::*;
use cuda_rt::tensor::copy_handle;
use cuda_rt::tensor_map::TensorElement;
use cuda_rt::{KernelHandle, Result};
use operands::{Operands, Split};

use crate::Float;
use crate::refusal::refusal;
use crate::rows::{contiguous_copy, with_contiguous_mut};

const DOING: &str = "multiply matrices";

/// A float that matrices are multiplied in: `f32`, `f16` or `bf16`.
pub trait Factor: Float + TensorElement + ProductOf<Self> {}

/// A float that a product of `T`s is stored as: `T` itself, or `f32`.
pub trait ProductOf<T>: Float {}

impl Factor for f32 {}
impl Factor for f16 {}
impl Factor for bf16 {}
impl ProductOf<f16> for f16 {}
impl ProductOf<bf16> for bf16 {}
impl<T> ProductOf<T> for f32 {}

/// The product of `a`, of the shape `[.., m, k]`, and `b`, of `[.., k, n]`, as a row-major `[.., m, n]`.
///
/// Earlier axes are a batch, in which a length of 1 stretches. The views may have any strides, so
/// `transposed()` costs nothing. Sums are kept in `f32`, and are the same on every run on one device.
///
/// ```
/// # use cuda_rt::prelude::*;
/// let stream = Context::auto()?.new_stream()?;
/// let (x, weights) = (stream.upload(&[1.0, 2.0])?, stream.upload(&[1.0, 0.0, 1.0, 1.0, 0.0, 3.0])?);
/// let y = cuda_rt_algorithms::matmul::<f32, 2>(&stream, x.tensor([1, 2])?, weights.tensor([3, 2])?.transposed())?;
/// assert_eq!(stream.download(&y)?, [1.0, 3.0, 6.0]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub fn matmul<T: Factor, const N: usize>(
    stream: &Stream,
    a: TensorView<'_, T, N>,
    b: TensorView<'_, T, N>,
) -> Result<DeviceBuffer<T>> {
    let shape = product_shape(a.shape(), b.shape())?;
    let mut c = stream.alloc(shape.iter().fold(1, |len, extent| extent.saturating_mul(len)))?;
    matmul_into(stream, a, b, c.tensor_mut(shape)?)?;
    Ok(c)
}

/// Like [`matmul`], into a view of yours with any strides, whose elements may also be `f32`.
pub fn matmul_into<T: Factor, C: ProductOf<T>, const N: usize>(
    stream: &Stream,
    a: TensorView<'_, T, N>,
    b: TensorView<'_, T, N>,
    mut c: TensorViewMut<'_, C, N>,
) -> Result<()> {
    let shape = product_shape(a.shape(), b.shape())?;
    if c.shape() != shape {
        let reason = format_args!("the product has the shape {shape:?}, but `c` {:?}", c.shape());
        return Err(refusal(DOING, reason));
    }
    if c.is_empty() {
        return Ok(());
    }
    let mut copies = (None, None);
    let a = batch_of(stream, a, shape, &mut copies.0)?;
    let b = batch_of(stream, b, shape, &mut copies.1)?.permute([0, 2, 1])?;
    let flat = [a.shape()[0], shape[N - 2], shape[N - 1]];
    match c.reborrow().reshape(flat) {
        Ok(c) => multiply(stream, Operands { a, b }, c),
        Err(_) => with_contiguous_mut(stream, c, |c| {
            multiply(stream, Operands { a, b }, c.tensor_mut(flat)?)
        }),
    }
}

fn product_shape<const N: usize>(a: [usize; N], b: [usize; N]) -> Result<[usize; N]> {
    const { assert!(N >= 2, "a matrix has two axes: give a vector the shape [1, k] or [k, 1]") };
    let refuse =
        |rule| refusal(DOING, format_args!("their shapes are {a:?} and {b:?}, but {rule}"));
    if a[N - 1] != b[N - 2] {
        return Err(refuse("the first must have as many columns as the second has rows"));
    }
    let mut shape = a;
    shape[N - 1] = b[N - 1];
    for axis in 0..N - 2 {
        if a[axis] == 1 {
            shape[axis] = b[axis];
        } else if b[axis] != 1 && b[axis] != a[axis] {
            return Err(refuse("each axis of the batch must have the same length, or 1"));
        }
    }
    Ok(shape)
}

/// `x` with one axis for the whole batch of `product`. If its strides do not allow that, `copy` backs it.
fn batch_of<'a, T: Factor, const N: usize>(
    stream: &Stream,
    x: TensorView<'a, T, N>,
    mut product: [usize; N],
    copy: &'a mut Option<DeviceBuffer<T>>,
) -> Result<TensorView<'a, T, 3>> {
    product[N - 2..].copy_from_slice(&x.shape()[N - 2..]);
    let x = x.broadcast(product)?;
    let flat = [product[..N - 2].iter().product(), product[N - 2], product[N - 1]];
    match x.reshape(flat) {
        Ok(x) => Ok(x),
        Err(_) => copy.insert(contiguous_copy(stream, x)?).tensor(flat),
    }
}

#[kernel(file = "kernels/matmul_parts.cu", name = "algorithms::add_parts")]
fn add_parts<C: DeviceCopy>(sums: &[f32], parts: u32, c: TensorViewMut<C, 3>);

enum Plan {
    Vector(vector::Plan),
    Hopper(hopper::Plan),
    Tiles(tiles::Plan),
}

impl Plan {
    fn of<T: Factor>(stream: &Stream, operands: Operands<'_, T>) -> Result<(Self, Split)> {
        let device = stream.context().device();
        let multiprocessors = device.multiprocessor_count()? as usize;
        let [_, m, _, k] = operands.sizes();
        Ok(if m == 1 && k > 0 {
            let (plan, split) = vector::Plan::of(operands, multiprocessors);
            (Self::Vector(plan), split)
        } else if hopper::takes::<T>(device.compute_capability()?)
            && let Some((plan, split)) = hopper::Plan::of(operands, multiprocessors)
        {
            (Self::Hopper(plan), split)
        } else {
            let (plan, split) = tiles::Plan::of(operands, multiprocessors);
            (Self::Tiles(plan), split)
        })
    }

    /// # Safety
    /// The plan and the split must be those of the operands, and `c` have the shape `[batch * parts, m, n]`.
    unsafe fn launch<T: Factor, C: Float>(
        &self,
        stream: &Stream,
        operands: Operands<'_, T>,
        split: Split,
        c: TensorViewMut<'_, C, 3>,
    ) -> Result<()> {
        // SAFETY: the caller's duty.
        unsafe {
            match self {
                Self::Vector(plan) => plan.launch(stream, operands, split, c),
                Self::Hopper(plan) => plan.launch(stream, operands, split, c),
                Self::Tiles(plan) => plan.launch(stream, operands, split, c),
            }
        }
    }
}

/// `c` has the shape `[batch, m, n]`, and is not empty.
fn multiply<T: Factor, C: Float>(
    stream: &Stream,
    mut operands: Operands<'_, T>,
    mut c: TensorViewMut<'_, C, 3>,
) -> Result<()> {
    // The kernels want a vector on the left and a row-major result, which the transposed product may have.
    let [_, m, n, _] = operands.sizes();
    if m > 1 && (n == 1 || !operands::runs_along_rows(c.as_view())) {
        operands = Operands { a: operands.b, b: operands.a };
        c = c.permute([0, 2, 1])?;
    }
    let (plan, split) = Plan::of(stream, operands)?;
    if split.parts == 1 {
        // SAFETY: `c` has the product's shape.
        return unsafe { plan.launch(stream, operands, split, c) };
    }
    let [batch, m, n] = c.shape();
    let mut sums = stream.alloc::<f32>(c.len() * split.parts)?;
    let of_parts = sums.tensor_mut([batch * split.parts, m, n])?;
    // SAFETY: there is a matrix of sums for each part of each of `c`'s, and `add_parts` follows the launch before it.
    unsafe {
        plan.launch(stream, operands, split, of_parts)?;
        let config = LaunchConfig::linear(c.len()).overlap_previous();
        add_parts(stream, config, &sums, split.parts as u32, c)
    }
}

pub(crate) fn handles<T: Factor, C: Float>(capability: (u32, u32)) -> Vec<KernelHandle> {
    fn writing<T: Factor, C: Float>(capability: (u32, u32)) -> Vec<KernelHandle> {
        let mut handles = Vec::from(vector::handles::<T, C>());
        handles.extend(tiles::handles::<T, C>());
        if hopper::takes::<T>(capability) {
            handles.extend(hopper::handles::<T, C>());
        }
        handles
    }
    let mut handles = writing::<T, C>(capability);
    if TypeId::of::<C>() != TypeId::of::<f32>() {
        handles.extend(writing::<T, f32>(capability));
    }
    handles.extend([add_parts_handle::<C>(), copy_handle::<T>(), copy_handle::<C>()]);
    handles
}
