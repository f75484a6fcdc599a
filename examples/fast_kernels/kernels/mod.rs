//! The kernels. Each file has one, and a safe function that checks sizes and launches it.

mod matmul;
mod rms_norm;
mod saxpy;
mod scan;
mod shape;
mod softmax;
mod sum;
mod transpose;

pub(crate) use matmul::matmul;
pub(crate) use rms_norm::rms_norm;
pub(crate) use saxpy::saxpy;
pub(crate) use scan::prefix_sum;
pub(crate) use softmax::softmax;
pub(crate) use sum::sum;
pub(crate) use transpose::transpose;
