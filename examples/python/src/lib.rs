//! A Python extension whose kernels work on PyTorch's and CuPy's tensors, with no copy.
//!
//! Install it with `pip install ./examples/python`, and test it with `test_rust_kernels.py`.

use cuda_rt::interop::dlpack::{Tensor, stream_of};
use cuda_rt::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[kernel(checked)]
fn add_scaled(a: f32, x: &[f32], y: &mut [f32]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < y.size()) y[i] += a * x[i];
    "#
}

/// Adds `a * x` to `y`, in place. Both hold float32, and have the same shape.
#[pyfunction]
fn saxpy(a: f32, x: &Bound<'_, PyAny>, y: &Bound<'_, PyAny>) -> PyResult<()> {
    // SAFETY: the stream is dropped before this call returns to Python.
    let stream = unsafe { stream_of(y)? };
    let x = Tensor::<f32>::from_python(&stream, x)?;
    let mut y = Tensor::<f32>::from_python(&stream, y)?;
    if x.shape() != y.shape() {
        let x = x.shape();
        let y = y.shape();
        return Err(PyValueError::new_err(format!("x has the shape {x:?}, but y has {y:?}")));
    }
    Ok(add_scaled(&stream, LaunchConfig::linear(x.len()), a, &x, y.writable()?)?)
}

/// Returns `a * x` in new memory, for `torch.from_dlpack` or `cupy.from_dlpack`.
#[pyfunction]
#[pyo3(signature = (a, x, *, read_only = false))]
fn scaled(a: f32, x: &Bound<'_, PyAny>, read_only: bool) -> PyResult<Tensor<f32>> {
    // SAFETY: as in `saxpy`.
    let stream = unsafe { stream_of(x)? };
    let x = Tensor::<f32>::from_python(&stream, x)?;
    let mut y = stream.zeros(x.len())?;
    add_scaled(&stream, LaunchConfig::linear(x.len()), a, &x, &mut y)?;
    let y = Tensor::new(stream.context(), y, x.shape())?;
    Ok(if read_only { y.into_read_only() } else { y })
}

/// CUDA kernels that were written inside Rust.
#[pymodule]
mod rust_kernels {
    #[pymodule_export]
    use super::{saxpy, scaled};
}
