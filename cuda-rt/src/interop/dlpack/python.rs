//! Python's side of DLPack: `__dlpack__`, its capsules, and its numbers for streams.

use std::ffi::CStr;
use std::ptr::{NonNull, null_mut, with_exposed_provenance_mut};
use std::sync::Mutex;

use cuda_rt_sys::driver::CUstream;
use dlpack_ffi::*;
use pyo3::exceptions::{PyBufferError, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use super::import::gpu_of;
use super::{Abi, Element, Managed, StridedTensor, Tensor, Untyped};
use crate::ownership::Ownership;
use crate::sync::lock;
use crate::{Context, Error, ErrorKind, Stream};

/// For a consumer's stream: it asks for no ordering.
const UNORDERED: isize = -1;

/// Each structure, with the name of its capsule before and after a consumer has taken it.
const CAPSULES: [(Abi, &CStr, &CStr); 2] = [
    (Abi::Versioned, c"dltensor_versioned", c"used_dltensor_versioned"),
    (Abi::Legacy, c"dltensor", c"used_dltensor"),
];

/// The stream on which the library of `tensor` is working now, on the tensor's GPU. Work on it is
/// ordered with that library's in both directions.
///
/// PyTorch and CuPy say which stream that is. For a library that does not, it is the default stream.
/// The GPU's primary context stays open from then on, and with it the kernels that were loaded.
///
/// # Safety
/// The stream is borrowed: drop it before Python code can destroy it, as by the end of the call
/// from Python. The library must not be capturing it.
pub unsafe fn stream_of(tensor: &Bound<'_, PyAny>) -> PyResult<Stream> {
    static OPEN: Mutex<Vec<Context>> = Mutex::new(Vec::new());
    let device = device_of(tensor)?;
    let context = Context::new(gpu_of(device)?)?;
    let raw = current_stream(tensor, device)?;
    // SAFETY: it is the library's live stream, and the caller's duty to drop it in time.
    let stream = unsafe { context.adopt_stream(raw, Ownership::Borrowed)? };
    let mut open = lock(&OPEN);
    if !open.contains(&context) {
        open.push(context);
    }
    Ok(stream)
}

fn device_of(tensor: &Bound<'_, PyAny>) -> PyResult<DLDevice> {
    let Some(method) = tensor.getattr_opt("__dlpack_device__")? else {
        let name = tensor.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "expected a tensor with `__dlpack__`, got `{name}`"
        )));
    };
    let (kind, device_id): (u32, Option<i32>) = method.call0()?.extract()?;
    Ok(DLDevice { device_type: DLDeviceType(kind), device_id: device_id.unwrap_or(0) })
}

fn current_stream(tensor: &Bound<'_, PyAny>, device: DLDevice) -> PyResult<CUstream> {
    if let Some(capsule) = tensor.get_type().getattr_opt("__dlpack_c_exchange_api__")? {
        let table = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"dlpack_exchange_api"))?;
        let table = table.cast::<DLPackExchangeAPI>().as_ptr();
        let mut stream = null_mut();
        // SAFETY: a capsule of that name holds the table, whose header is the same in all versions.
        unsafe {
            if (*table).header.version.major == DLPACK_MAJOR_VERSION
                && let Some(ask) = (*table).current_work_stream
            {
                return match ask(device.device_type, device.device_id, &mut stream) {
                    0 => Ok(CUstream(stream)),
                    _ => Err(PyErr::fetch(tensor.py())),
                };
            }
        }
    }
    // Libraries raise all sorts of errors here for types that this older protocol lacks.
    let interface = tensor.getattr("__cuda_array_interface__");
    let number = interface.and_then(|interface| interface.get_item("stream")?.extract());
    Ok(CUstream(with_exposed_provenance_mut(number.unwrap_or(0))))
}

impl<T: Element> Tensor<T> {
    /// Like [`Tensor::import`], for any Python object with `__dlpack__`, which is asked to make
    /// `stream` wait for the data.
    ///
    /// The protocol does not make the producer wait for the work done here, so take `stream` from
    /// [`stream_of`], or wait for it before returning.
    pub fn from_python(stream: &Stream, tensor: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self::import(stream, ask_for(stream, tensor)?)?)
    }
}

impl<T: Element> StridedTensor<T> {
    /// Like [`Tensor::from_python`], with any strides.
    pub fn from_python(stream: &Stream, tensor: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self::import(stream, ask_for(stream, tensor)?)?)
    }
}

/// Has `tensor` export itself for `stream`.
fn ask_for(stream: &Stream, tensor: &Bound<'_, PyAny>) -> PyResult<Managed> {
    let py = tensor.py();
    stream.refuse_while_recording("import a tensor from Python")?;
    // A producer on the CPU would only complain about being given a stream.
    gpu_of(device_of(tensor)?)?;
    let ask = |abi| {
        let options = PyDict::new(py);
        options.set_item("stream", stream.raw().0.expose_provenance())?;
        if abi == Abi::Versioned {
            options.set_item("max_version", (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION))?;
            options.set_item("copy", false)?;
        }
        tensor.call_method("__dlpack__", (), Some(&options))
    };
    let capsule = match ask(Abi::Versioned) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => ask(Abi::Legacy),
        other => other,
    }?;
    // SAFETY: the object is alive, and the thread is attached.
    unsafe { consume(capsule.as_ptr()) }.ok_or_else(|| {
        PyTypeError::new_err("`__dlpack__` returned no DLPack capsule, or one that was used before")
    })
}

/// Takes the structure out of a capsule that still has one. It sets no exception.
///
/// # Safety
/// `capsule` must be a Python object, and the thread attached to the interpreter.
unsafe fn consume(capsule: *mut pyo3::ffi::PyObject) -> Option<Managed> {
    use pyo3::ffi::{PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_SetName};
    // SAFETY: the name says what the capsule holds, and the new one that it no longer owns that.
    CAPSULES.into_iter().find_map(|(abi, fresh, used)| unsafe {
        if PyCapsule_IsValid(capsule, fresh.as_ptr()) == 0 {
            return None;
        }
        let raw = NonNull::new(PyCapsule_GetPointer(capsule, fresh.as_ptr()))?;
        PyCapsule_SetName(capsule, used.as_ptr());
        Some(Managed::from_raw(raw, abi))
    })
}

unsafe extern "C" fn destroy_capsule(capsule: *mut pyo3::ffi::PyObject) {
    // SAFETY: Python calls this on the capsule, with the thread attached.
    drop(unsafe { consume(capsule) });
}

/// Memory on a GPU, for `torch.from_dlpack`, `cupy.from_dlpack` and their like.
#[pyclass(frozen, module = "cuda_rt", name = "Tensor")]
struct PythonTensor(Untyped);

#[pymethods]
impl PythonTensor {
    fn __dlpack_device__(&self) -> (u32, i32) {
        let DLDevice { device_type, device_id } = self.0.device();
        (device_type.0, device_id)
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        if copy == Some(true) || dl_device.is_some_and(|asked| asked != self.__dlpack_device__()) {
            return Err(PyBufferError::new_err(
                "this tensor is only shared, on its own GPU: take it as it is, then copy or move that",
            ));
        }
        let consumer = match stream.unwrap_or(0) {
            UNORDERED => None,
            number @ ..UNORDERED => {
                return Err(PyValueError::new_err(format!("{number} names no CUDA stream")));
            }
            number => {
                let raw = CUstream(with_exposed_provenance_mut(number.cast_unsigned()));
                // SAFETY: the protocol has the consumer pass a live stream, for this call only.
                Some(unsafe { self.0.context.adopt_stream(raw, Ownership::Borrowed)? })
            }
        };
        let is_old = max_version.is_none_or(|(major, _)| major < DLPACK_MAJOR_VERSION);
        let (abi, name, _) = CAPSULES[usize::from(is_old)];
        let managed = self.0.export(consumer.as_ref(), abi);
        let raw = managed.map_err(|error| PyBufferError::new_err(error.to_string()))?.into_raw();
        // SAFETY: the capsule owns the structure. If there is no capsule, nothing else does.
        unsafe {
            PyCapsule::new_with_pointer_and_destructor(py, raw, name, Some(destroy_capsule))
                .inspect_err(|_| drop(Managed::from_raw(raw, abi)))
        }
    }
}

/// The tensor becomes an object with `__dlpack__` and `__dlpack_device__`.
impl<'py, T> IntoPyObject<'py> for Tensor<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Bound::new(py, PythonTensor(self.untyped)).map(Bound::into_any)
    }
}

/// Like a [`Tensor`], with its strides.
impl<'py, T> IntoPyObject<'py> for StridedTensor<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Bound::new(py, PythonTensor(self.untyped)).map(Bound::into_any)
    }
}

/// Bad input is a `ValueError`, a lack of memory a `MemoryError`, and the rest a `RuntimeError`.
impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidInput => PyValueError::new_err(error.to_string()),
            ErrorKind::OutOfMemory => PyMemoryError::new_err(error.to_string()),
            _ => PyRuntimeError::new_err(error.to_string()),
        }
    }
}
