//! The first view of some memory, and the memory behind a view.

use std::fmt::Display;
use std::ops::DerefMut;

use super::layout::{Layout, TOO_LARGE, element_count, overlaps_itself, reach};
use super::{Elements, TensorView, TensorViewMut};
use crate::error::{Error, Result};
use crate::memory::{Memory, PitchedBuffer};
use crate::{DeviceSlice, DeviceView, DeviceViewMut};

impl<T> DeviceSlice<T> {
    /// All the elements with `shape`, in row-major order: `[2, 3]` is two rows of three.
    pub fn tensor<const N: usize>(&self, shape: [usize; N]) -> Result<TensorView<'_, T, N>> {
        Ok(TensorView::new(self.anchor(), row_major(self.len(), shape)?))
    }

    /// Like [`DeviceSlice::tensor`], for writing.
    pub fn tensor_mut<const N: usize>(
        &mut self,
        shape: [usize; N],
    ) -> Result<TensorViewMut<'_, T, N>> {
        Ok(TensorViewMut::new(self.anchor(), row_major(self.len(), shape)?))
    }

    /// The elements that `strides` lead to, which may be zero or negative. The one at the lowest
    /// address is the first of this slice, as in ndarray.
    pub fn strided_tensor<const N: usize>(
        &self,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<TensorView<'_, T, N>> {
        Ok(TensorView::new(self.anchor(), strided(self.len(), shape, strides)?))
    }

    /// Like [`DeviceSlice::strided_tensor`], for writing. Each axis must step over all that those
    /// with smaller strides cover, so that no two indices lead to one element.
    pub fn strided_tensor_mut<const N: usize>(
        &mut self,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<TensorViewMut<'_, T, N>> {
        Ok(TensorViewMut::new(self.anchor(), exclusive(self.len(), shape, strides)?))
    }
}

impl<'a, T> DeviceView<'a, T> {
    /// [`DeviceSlice::tensor`], for as long as the buffer is borrowed.
    pub fn tensor<const N: usize>(&self, shape: [usize; N]) -> Result<TensorView<'a, T, N>> {
        Ok(TensorView::new(self.lasting_anchor(), row_major(self.len(), shape)?))
    }

    /// [`DeviceSlice::strided_tensor`], for as long as the buffer is borrowed.
    pub fn strided_tensor<const N: usize>(
        &self,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<TensorView<'a, T, N>> {
        Ok(TensorView::new(self.lasting_anchor(), strided(self.len(), shape, strides)?))
    }
}

impl<'a, T> DeviceViewMut<'a, T> {
    /// [`DeviceSlice::tensor_mut`], for as long as the buffer is borrowed.
    pub fn into_tensor<const N: usize>(self, shape: [usize; N]) -> Result<TensorViewMut<'a, T, N>> {
        Ok(TensorViewMut::new(self.lasting_anchor(), row_major(self.len(), shape)?))
    }

    /// [`DeviceSlice::strided_tensor_mut`], for as long as the buffer is borrowed.
    pub fn into_strided_tensor<const N: usize>(
        self,
        shape: [usize; N],
        strides: [isize; N],
    ) -> Result<TensorViewMut<'a, T, N>> {
        Ok(TensorViewMut::new(self.lasting_anchor(), exclusive(self.len(), shape, strides)?))
    }
}

impl<T> PitchedBuffer<T> {
    /// The elements without the padding, as `[height, width]` or `[depth, height, width]`: the
    /// reverse of its extent. An axis that `N` leaves out must have length 1.
    pub fn as_tensor<const N: usize>(&self) -> Result<TensorView<'_, T, N>> {
        let (shape, strides) = self.shape_and_strides()?;
        self.strided_tensor(shape, strides)
    }

    /// Like [`PitchedBuffer::as_tensor`], for writing.
    pub fn as_tensor_mut<const N: usize>(&mut self) -> Result<TensorViewMut<'_, T, N>> {
        let (shape, strides) = self.shape_and_strides()?;
        self.strided_tensor_mut(shape, strides)
    }

    fn shape_and_strides<const N: usize>(&self) -> Result<([usize; N], [isize; N])> {
        let extent @ [width, height, depth] = self.extent();
        if extent.iter().skip(N).any(|&length| length != 1) {
            let reason = format!("it was asked for with {N} axes; ask for more");
            return Err(refusal(self.len(), &[depth, height, width], reason));
        }
        let steps = [1, self.pitch(), self.pitch().saturating_mul(height)];
        let shape = std::array::from_fn(|axis| extent.get(N - 1 - axis).copied().unwrap_or(1));
        let strides =
            std::array::from_fn(|axis| steps.get(N - 1 - axis).map_or(0, |it| it.cast_signed()));
        Ok((shape, strides))
    }
}

impl<'a, T> From<&'a DeviceSlice<T>> for TensorView<'a, T, 1> {
    fn from(memory: &'a DeviceSlice<T>) -> Self {
        Self::new(memory.anchor(), Layout::row_major([memory.len()]))
    }
}

impl<'a, T, Owner: Memory<Target = DeviceSlice<T>>> From<&'a Owner> for TensorView<'a, T, 1> {
    fn from(owner: &'a Owner) -> Self {
        Self::from(&**owner)
    }
}

impl<'a, T> From<&'a mut DeviceSlice<T>> for TensorViewMut<'a, T, 1> {
    fn from(memory: &'a mut DeviceSlice<T>) -> Self {
        Self::new(memory.anchor(), Layout::row_major([memory.len()]))
    }
}

impl<'a, T, Owner> From<&'a mut Owner> for TensorViewMut<'a, T, 1>
where
    Owner: Memory<Target = DeviceSlice<T>> + DerefMut,
{
    fn from(owner: &'a mut Owner) -> Self {
        Self::from(&mut **owner)
    }
}

impl<'a, T, const N: usize> TensorView<'a, T, N> {
    /// The memory from the view's lowest element to its highest, with any gaps between them. That
    /// of a contiguous view is its elements, in order.
    pub fn covered(&self) -> DeviceView<'a, T> {
        DeviceView::new(self.memory.owner, self.memory.span(self.strided().range()))
    }
}

impl<T, const N: usize> TensorViewMut<'_, T, N> {
    /// The elements as a slice, if they are contiguous.
    pub fn as_slice_mut(&mut self) -> Option<DeviceViewMut<'_, T>> {
        let span = self.memory.span(self.strided().range());
        self.is_contiguous().then(|| DeviceViewMut::new(self.memory.owner, span))
    }
}

fn row_major<const N: usize>(len: usize, shape: [usize; N]) -> Result<Layout<N>> {
    match element_count(&shape) {
        None => Err(refusal(len, &shape, TOO_LARGE)),
        Some(count) if count == len => Ok(Layout::row_major(shape)),
        Some(count) => {
            Err(refusal(len, &shape, format!("that has {count}; change it, or take a slice")))
        }
    }
}

fn strided<const N: usize>(
    len: usize,
    shape: [usize; N],
    strides: [isize; N],
) -> Result<Layout<N>> {
    let refuse = |reason: &dyn Display| {
        refusal(len, &shape, format!("with the strides {strides:?} {reason}"))
    };
    match reach(&shape, &strides) {
        None => Err(refuse(&TOO_LARGE)),
        // Without elements nothing bounds the strides, and sums of them could overflow.
        Some((_, 0)) => Ok(Layout::row_major(shape)),
        Some((origin, needed)) if needed <= len => Ok(Layout { origin, shape, strides }),
        Some((_, needed)) => Err(refuse(&format_args!("it needs {needed}"))),
    }
}

/// Like [`strided`], if no two indices lead to one element.
fn exclusive<const N: usize>(
    len: usize,
    shape: [usize; N],
    strides: [isize; N],
) -> Result<Layout<N>> {
    let layout = strided(len, shape, strides)?;
    if overlaps_itself(&shape, &strides) {
        let reason = format!(
            "with the strides {strides:?} it may overlap itself, so it is only for reading"
        );
        return Err(refusal(len, &shape, reason));
    }
    Ok(layout)
}

fn refusal(len: usize, shape: &[usize], reason: impl Display) -> Error {
    Error::invalid(format_args!("could not give {len} elements the shape {shape:?}: {reason}"))
}
