//! Stable sorts. One row of numbers takes a radix sort if it is long, and is ranked if it is short. All else
//! takes a merge sort.

mod merge;
mod radix;
mod rank;

use std::marker::PhantomData;

use cuda_rt::prelude::*;
use cuda_rt::tensor::copy_handle;
use cuda_rt::{KernelHandle, Result};

use crate::Number;
use crate::expression::Expression;
use crate::refusal::{expect_element, expect_len, refusal};
use crate::rows::{contiguous_copy, row_len, with_contiguous_mut};

const DOING: &str = "sort";

/// Sorts a buffer, or each row of a tensor, into ascending order. Floats follow `total_cmp`.
///
/// [`Order`] has this and the other sorts for descending numbers, and for comparisons of your own.
pub fn sort<'a, K: Number, const N: usize>(
    stream: &Stream,
    keys: impl Into<TensorViewMut<'a, K, N>>,
) -> Result<()> {
    Order::ascending().sort(stream, keys)
}

/// Like [`sort`], and moves each of the `values` with its key. Those of equal keys keep their order.
pub fn sort_by_key<'a, K: Number, V: DeviceCopy, const N: usize>(
    stream: &Stream,
    keys: impl Into<TensorViewMut<'a, K, N>>,
    values: impl Into<TensorViewMut<'a, V, N>>,
) -> Result<()> {
    Order::ascending().sort_by_key(stream, keys, values)
}

/// The indices that would [`sort`] a buffer, or each row of a tensor. Those of equal keys ascend.
pub fn argsort<'a, K: Number, const N: usize>(
    stream: &Stream,
    keys: impl Into<TensorView<'a, K, N>>,
) -> Result<DeviceBuffer<usize>> {
    let keys = keys.into();
    let mut out = stream.alloc(keys.len())?;
    Order::ascending().argsort_into(stream, keys, &mut out)?;
    Ok(out)
}

/// An order of `K`s, and the sorts by it. All are stable, and sort a tensor along its last axis.
///
/// ```
/// # use cuda_rt::prelude::*;
/// use cuda_rt_algorithms::Order;
///
/// let stream = Context::auto()?.new_stream()?;
/// let mut x = stream.upload(&[1, -3, 2, 5, 6, -4])?;
/// Order::new("abs(a) > abs(b)").sort(&stream, x.tensor_mut([2, 3])?)?;
/// assert_eq!(stream.download(&x)?, [-3, 2, 1, 6, 5, -4]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Debug)]
pub struct Order<K>(Comparison, PhantomData<fn(K)>);

#[derive(Debug)]
enum Comparison {
    Numeric { descending: bool },
    Users(Expression),
}

impl<K: Number> Order<K> {
    /// The least number first. Floats follow `total_cmp`.
    pub fn ascending() -> Self {
        Self(Comparison::Numeric { descending: false }, PhantomData)
    }

    /// The greatest number first.
    pub fn descending() -> Self {
        Self(Comparison::Numeric { descending: true }, PhantomData)
    }
}

impl<K: DeviceCopy> Order<K> {
    /// A C++ expression that says whether `a` comes before `b`, as `a < b` does. It runs in checked kernels,
    /// which are compiled at their first use and stay loaded for as long as the order lives.
    ///
    /// If it is no strict weak order, a sort may repeat some of a row's elements in place of others.
    pub fn new(expression: impl Into<String>) -> Self {
        Self(Comparison::Users(Expression::new(expression.into())), PhantomData)
    }

    /// Like [`sort`], in this order.
    pub fn sort<'a, const N: usize>(
        &self,
        stream: &Stream,
        keys: impl Into<TensorViewMut<'a, K, N>>,
    ) -> Result<()> {
        expect_element::<K>(DOING)?;
        let keys = keys.into();
        let len = row_len(keys.shape());
        let no_values = &mut stream.alloc(0)?;
        with_contiguous_mut(stream, keys, |keys| self.run::<K, false>(stream, len, keys, no_values))
    }

    /// Like [`sort_by_key`], in this order.
    pub fn sort_by_key<'a, V: DeviceCopy, const N: usize>(
        &self,
        stream: &Stream,
        keys: impl Into<TensorViewMut<'a, K, N>>,
        values: impl Into<TensorViewMut<'a, V, N>>,
    ) -> Result<()> {
        expect_element::<K>(DOING)?;
        expect_element::<V>(DOING)?;
        let keys = keys.into();
        let values = values.into();
        let shape = keys.shape();
        if values.shape() != shape {
            let theirs = values.shape();
            let reason =
                format_args!("the keys have the shape {shape:?}, but the values {theirs:?}");
            return Err(refusal(DOING, reason));
        }
        with_contiguous_mut(stream, keys, |keys| {
            with_contiguous_mut(stream, values, |values| {
                self.run::<V, true>(stream, row_len(shape), keys, values)
            })
        })
    }

    /// Like [`argsort`], in this order, into a buffer of yours with an element for each key.
    pub fn argsort_into<'a, const N: usize>(
        &self,
        stream: &Stream,
        keys: impl Into<TensorView<'a, K, N>>,
        out: &mut DeviceSlice<usize>,
    ) -> Result<()> {
        expect_element::<K>(DOING)?;
        let keys = keys.into();
        expect_len(DOING, "out", out.len(), keys.len())?;
        let len = row_len(keys.shape());
        let mut keys = contiguous_copy(stream, keys)?;
        positions(stream, len, out)?;
        self.run::<usize, true>(stream, len, &mut keys, out)
    }

    /// The keys are whole rows of `row_len`. There is a value for each if `HAS_VALUES`, and otherwise none.
    fn run<V: DeviceCopy, const HAS_VALUES: bool>(
        &self,
        stream: &Stream,
        row_len: usize,
        keys: &mut DeviceSlice<K>,
        values: &mut DeviceSlice<V>,
    ) -> Result<()> {
        assert_eq!(values.len(), if HAS_VALUES { keys.len() } else { 0 });
        let is_one_row = row_len == keys.len();
        match self.0 {
            _ if keys.is_empty() => Ok(()),
            Comparison::Numeric { descending }
                if is_one_row && rank::suits::<K>(stream, row_len)? =>
            {
                rank::sort::<K, V, HAS_VALUES>(stream, descending, keys, values)
            }
            Comparison::Numeric { descending } if is_one_row && row_len > merge::tile::<K>() => {
                radix::sort::<K, V, HAS_VALUES>(stream, descending, keys, values)
            }
            _ => merge::sort::<K, V, HAS_VALUES>(stream, &self.0, row_len, keys, values),
        }
    }

    pub(crate) fn handles<V: DeviceCopy, const HAS_VALUES: bool>(
        &self,
    ) -> Result<Vec<KernelHandle>> {
        let merge = merge::handle::<K, V, HAS_VALUES>(&self.0)?;
        let mut handles = vec![merge, copy_handle::<K>(), copy_handle::<V>(), number_rows_handle()];
        if let Comparison::Numeric { .. } = self.0 {
            handles.push(rank::handle::<K, V, HAS_VALUES>());
            handles.extend(radix::handles::<K, V, HAS_VALUES>());
        }
        Ok(handles)
    }
}

#[kernel(unsafe(trusted))]
fn number_rows(row_len: usize, out: &mut [usize]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < out.size()) out[i] = i < row_len ? i : i % row_len;
    "#
}

/// Gives each element of `out` its index in a row of `row_len`.
pub(crate) fn positions(
    stream: &Stream,
    row_len: usize,
    out: &mut DeviceSlice<usize>,
) -> Result<()> {
    number_rows(stream, LaunchConfig::linear(out.len()), row_len, out)
}
