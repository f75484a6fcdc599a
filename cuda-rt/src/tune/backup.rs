//! Room for a copy of everything that a candidate writes.

use std::ops::Range;
use std::sync::Arc;

use cuda_rt_ptx::Outline;
use cuda_rt_sys::driver::{CUstream, Driver, DriverError};

use crate::memory::{Side, Span, describe_copy};
use crate::order::{Access, Contents, Resource, Use};
use crate::raw::RawArray;
use crate::{Error, ErrorKind, KernelHandle, Result, Stream};

#[derive(Default)]
pub(super) struct Backup(Vec<Part>);

struct Part {
    resource: Arc<Resource>,
    original: Original,
    /// Its `len` is in bytes.
    copy: Span,
}

#[derive(Clone, Copy)]
enum Original {
    Address(u64),
    Array(RawArray),
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Save,
    Restore,
}

impl Backup {
    /// Makes room for the `written` parts of resources, and for the variables of `kernels`.
    pub(super) fn new(
        stream: &Stream,
        written: &[(Arc<Resource>, Range<u64>)],
        kernels: &[KernelHandle],
    ) -> Result<Self> {
        let mut backup = Self::default();
        for (resource, part) in written {
            match resource.contents() {
                Contents::Nothing => {}
                Contents::Linear { address, bytes } => {
                    let start = part.start.max(address);
                    let len = part.end.min(address + bytes as u64).saturating_sub(start) as usize;
                    backup.add(stream, resource, Original::Address(start), len)?;
                }
                Contents::Array(array) => {
                    backup.add(stream, resource, Original::Array(array), array.extent.len())?;
                }
                Contents::Aliased => {
                    let reason = "it writes multicast memory, which cannot be put back";
                    return Err(Error::new(ErrorKind::Unsupported, reason));
                }
            }
        }
        for kernel in kernels {
            for variable in variables(stream, kernel)? {
                backup.add_span(stream, &variable)?;
            }
        }
        Ok(backup)
    }

    /// Makes room for memory whose `len` is in bytes, and gives that room.
    pub(super) fn add_span(&mut self, stream: &Stream, span: &Span) -> Result<Span> {
        match &span.resource {
            Some(resource) => self.add(stream, resource, Original::Address(span.address), span.len),
            None => room(stream, 0),
        }
    }

    fn add(
        &mut self,
        stream: &Stream,
        resource: &Arc<Resource>,
        original: Original,
        bytes: usize,
    ) -> Result<Span> {
        let copy = room(stream, bytes)?;
        if bytes > 0 {
            self.0.push(Part { resource: resource.clone(), original, copy: copy.clone() });
        }
        Ok(copy)
    }

    pub(super) fn uses(&self) -> impl Iterator<Item = Use<'_>> + Clone {
        let both = self.0.iter().flat_map(|part| part.copy.resource.iter().chain([&part.resource]));
        both.map(|resource| resource.used(Access::Write))
    }

    /// # Safety
    /// `stream` must be alive, and ordered for [`Backup::uses`].
    pub(super) unsafe fn copy(
        &self,
        direction: Direction,
        driver: &Driver,
        stream: CUstream,
    ) -> Result<(), DriverError> {
        self.0.iter().try_for_each(|Part { original, copy, .. }| match *original {
            Original::Address(address) => {
                let (from, to) = direction.ends(address, copy.address);
                // SAFETY: the caller's duty. The two have the same size.
                unsafe { driver.cuMemcpyAsync(to, from, copy.len, stream) }
            }
            Original::Array(RawArray { raw, extent }) => {
                let (from, to) = direction.ends(
                    Side::Array { array: raw, origin: [0; 3] },
                    Side::Linear {
                        address: copy.address,
                        pitch: extent.width,
                        height: extent.height,
                    },
                );
                // SAFETY: as above.
                unsafe { driver.cuMemcpy3DAsync_v2(&describe_copy::<u8>(from, to, extent), stream) }
            }
        })
    }
}

impl Direction {
    /// The source and the target.
    fn ends<T>(self, original: T, copy: T) -> (T, T) {
        match self {
            Self::Save => (original, copy),
            Self::Restore => (copy, original),
        }
    }
}

/// `bytes` on the device or, if that is full, on the host.
fn room(stream: &Stream, bytes: usize) -> Result<Span> {
    let room = match stream.alloc::<u8>(bytes) {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => {
            stream.context().alloc_pinned::<u8>(bytes).map(|pinned| pinned.span().clone())
        }
        on_device => on_device.map(|buffer| buffer.span().clone()),
    };
    room.map_err(|error| error.note("Tuning needs a copy of all that a candidate writes."))
}

/// The variables of `kernel`'s module. A launch does not say which of them it writes.
fn variables(stream: &Stream, kernel: &KernelHandle) -> Result<Vec<Span>> {
    let context = stream.context();
    let image = kernel.compile(context.target())?.image;
    let module = kernel.load(context)?.module();
    let outline =
        Outline::parse(image.ptx()).map_err(|error| Error::new(ErrorKind::Compile, error))?;
    // A name that starts with `$` is a string literal's.
    let variables = outline.module_variables().filter(|variable| !variable.name.starts_with('$'));
    let found = variables.map(|variable| module.variable_span(&variable.name));
    // The assembler drops those that nothing can reach.
    let dropped = |error: &Error| error.kind() == ErrorKind::NotFound;
    found.filter(|found| !found.as_ref().is_err_and(dropped)).collect()
}
