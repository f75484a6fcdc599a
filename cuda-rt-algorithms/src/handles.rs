//! The kernels behind each call, for a [`Bundle`](cuda_rt::compile::Bundle) or a warm-up.
//!
//! Each list serves every length, alignment and layout, and the `_into` form too.
//!
//! ```
//! use cuda_rt::compile::Bundle;
//! use cuda_rt_algorithms::{Operator, handles};
//!
//! let mut bundle = Bundle::new();
//! bundle.add(handles::reduce(&Operator::<f32>::sum())?, &["sm_80", "sm_90"])?;
//! # Ok::<(), cuda_rt::Error>(())
//! ```

use cuda_rt::tensor::copy_handle;
use cuda_rt::{DeviceCopy, KernelHandle, Result};

use crate::random::{self, INTEGERS, NORMAL, UNIFORM};
use crate::{Factor, Float, Integer, Number, Operator, Order, Predicate, ProductOf};

/// For [`reduce`](crate::reduce()).
pub fn reduce<T: DeviceCopy>(operator: &Operator<T>) -> Result<Vec<KernelHandle>> {
    Ok(vec![crate::reduce::handle(operator)?])
}

/// For [`arg_min`](crate::arg_min) and [`arg_max`](crate::arg_max).
pub fn arg_min_and_max<T: Number>() -> Vec<KernelHandle> {
    crate::reduce::finding_handles::<T>().into_iter().chain([copy_handle::<T>()]).collect()
}

/// For [`inclusive_scan`](crate::inclusive_scan) and [`exclusive_scan`](crate::exclusive_scan).
pub fn scan<T: DeviceCopy>(operator: &Operator<T>) -> Result<Vec<KernelHandle>> {
    Ok(vec![crate::scan::handle::<T, false>(operator)?])
}

/// For the methods of [`Segments`](crate::Segments).
pub fn segments<T: DeviceCopy>(operator: &Operator<T>) -> Result<Vec<KernelHandle>> {
    crate::segments::handles(operator)
}

/// For [`Order::sort`]. The two orders of numbers have the same kernels.
pub fn sort<K: DeviceCopy>(order: &Order<K>) -> Result<Vec<KernelHandle>> {
    order.handles::<K, false>()
}

/// For [`Order::sort_by_key`], and with values of `usize` for [`Order::argsort_into`].
pub fn sort_by_key<K: DeviceCopy, V: DeviceCopy>(order: &Order<K>) -> Result<Vec<KernelHandle>> {
    order.handles::<V, true>()
}

/// For [`select`](crate::select()) and [`partition`](crate::partition).
pub fn select<T: DeviceCopy>(predicate: &Predicate<'_, T>) -> Result<Vec<KernelHandle>> {
    Ok(vec![predicate.handle::<false>()?, predicate.handle::<true>()?])
}

/// For the same with any [`Predicate::flags`].
pub fn select_flagged<T: DeviceCopy>() -> Vec<KernelHandle> {
    crate::select::flagged_handles::<T>().into()
}

/// For [`unique`](crate::unique).
pub fn unique<T: Number>() -> Vec<KernelHandle> {
    vec![crate::select::unique_handle::<T>()]
}

/// For [`top_k`](crate::top_k()). A `k` above 512 also needs [`sort_by_key`] with values of `usize`.
pub fn top_k<T: Number>() -> Vec<KernelHandle> {
    vec![crate::top_k::handle::<T>(), copy_handle::<T>()]
}

/// For [`histogram`](crate::histogram()).
pub fn histogram<T: Number>() -> Vec<KernelHandle> {
    vec![crate::histogram::handle::<T>()]
}

/// For [`Random::fill_uniform`](crate::Random::fill_uniform) and [`Random::fill_normal`](crate::Random::fill_normal).
pub fn random_floats<T: Float>() -> Vec<KernelHandle> {
    vec![random::handle::<T, UNIFORM>(), random::handle::<T, NORMAL>()]
}

/// For [`Random::fill_integers`](crate::Random::fill_integers).
pub fn random_integers<T: Integer>() -> Vec<KernelHandle> {
    vec![random::handle::<T, INTEGERS>()]
}

/// For [`matmul`](crate::matmul()) of `T`s into `C`s, on a GPU of this compute capability.
pub fn matmul<T: Factor, C: ProductOf<T>>(compute_capability: (u32, u32)) -> Vec<KernelHandle> {
    crate::matmul::handles::<T, C>(compute_capability)
}
