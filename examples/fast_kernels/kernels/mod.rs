//! The kernels. Each file has one, and a safe function that checks sizes and launches it.

mod rms_norm;
mod saxpy;
mod shape;
mod softmax;
mod transpose;

pub(crate) use rms_norm::rms_norm;
pub(crate) use saxpy::saxpy;
pub(crate) use softmax::softmax;
pub(crate) use transpose::transpose;
