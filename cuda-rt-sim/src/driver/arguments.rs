//! Turns the C arguments of a call into types that are safe to use while it lasts.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{self, NonNull};

use cuda_rt_sys::driver::CUDA_ERROR_INVALID_VALUE;

use super::{Result, valid};

/// A type that a driver function may declare in place of the C type `C`.
pub(crate) trait FromC<C>: Sized {
    /// # Safety
    /// A pointer must be null, or valid for its purpose for as long as the result lives.
    unsafe fn from_c(argument: C) -> Result<Self>;
}

impl<T> FromC<T> for T {
    unsafe fn from_c(argument: T) -> Result<Self> {
        Ok(argument)
    }
}

impl<T> FromC<*const T> for &T {
    unsafe fn from_c(pointer: *const T) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(unsafe { pointer.as_ref() }.ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }
}

impl<T> FromC<*mut T> for &mut T {
    unsafe fn from_c(pointer: *mut T) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(unsafe { pointer.as_mut() }.ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }
}

impl FromC<*const c_char> for &CStr {
    unsafe fn from_c(pointer: *const c_char) -> Result<Self> {
        valid(!pointer.is_null())?;
        // SAFETY: the caller's promise.
        Ok(unsafe { CStr::from_ptr(pointer) })
    }
}

/// Where a call puts one of its results.
pub(crate) struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    /// Stores the result. This never fails, but is the last step of most calls.
    pub(crate) fn set(self, value: T) -> Result {
        // SAFETY: `from_c` was promised a pointer that is valid for writing.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }
}

impl<T> FromC<*mut T> for Out<T> {
    unsafe fn from_c(pointer: *mut T) -> Result<Self> {
        Ok(Self(NonNull::new(pointer).ok_or(CUDA_ERROR_INVALID_VALUE)?))
    }
}

/// Where a call puts a result that the caller may decline.
pub(crate) struct MaybeOut<T>(Option<Out<T>>);

impl<T> MaybeOut<T> {
    pub(crate) fn set(self, value: T) -> Result {
        self.0.map_or(Ok(()), |out| out.set(value))
    }
}

impl<T> FromC<*mut T> for MaybeOut<T> {
    unsafe fn from_c(pointer: *mut T) -> Result<Self> {
        Ok(Self(NonNull::new(pointer).map(Out)))
    }
}

/// A C array as a slice. It may be null if it is empty.
///
/// # Safety
/// A pointer that is not null must be valid for reading `len` elements.
pub(crate) unsafe fn slice<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    valid(!start.is_null())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(start, len) })
}

/// Stores an attribute, whose type C leaves to the documentation.
///
/// # Safety
/// `into` must be null or valid for writing a `T`.
pub(crate) unsafe fn write_value<T>(into: *mut c_void, value: T) -> Result {
    // SAFETY: the caller's promise.
    unsafe { Out::from_c(into.cast::<T>()) }?.set(value)
}

/// Stores as much of `text` as fits, and a NUL. Gives the length stored, without the NUL.
///
/// # Safety
/// `into` must be null or valid for writing `capacity` bytes.
pub(crate) unsafe fn write_text(into: *mut c_char, capacity: usize, text: &str) -> Result<usize> {
    valid(!into.is_null() && capacity > 0)?;
    let len = text.len().min(capacity - 1);
    // SAFETY: `len + 1` is at most `capacity`.
    unsafe {
        ptr::copy_nonoverlapping(text.as_ptr(), into.cast(), len);
        into.add(len).write(0);
    }
    Ok(len)
}
