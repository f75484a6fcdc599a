//! Room for a copy of everything that a candidate writes.

use std::sync::Arc;

use cuda_rt_sys::driver::{CUstream, Driver, DriverError};

use crate::memory::Span;
use crate::order::{Access, Contents, Resource, Use};
use crate::{Error, ErrorKind, KernelHandle, Result, Stream};

pub(super) struct Backup(Vec<Part>);

struct Part {
    /// Its `len` is in bytes.
    original: Span,
    copy: Span,
}

impl Backup {
    /// Makes room for the `written` resources, and for the variables of `kernels`.
    pub(super) fn new<'a>(
        stream: &Stream,
        written: impl Iterator<Item = &'a Arc<Resource>>,
        kernels: &[KernelHandle],
    ) -> Result<Self> {
        let mut originals = Vec::new();
        for resource in written {
            match resource.contents() {
                Contents::Nothing => {}
                Contents::Linear { address, bytes } => {
                    originals.push(Span { resource: Some(resource.clone()), address, len: bytes });
                }
                Contents::Aliased => {
                    let reason = "it writes multicast memory, which cannot be put back";
                    return Err(Error::new(ErrorKind::Unsupported, reason));
                }
            }
        }
        for kernel in kernels {
            originals.extend(variables(stream, kernel)?);
        }
        originals.retain(|original| original.len > 0);
        let part = |original: Span| Ok(Part { copy: room(stream, original.len)?, original });
        originals.into_iter().map(part).collect::<Result<_>>().map(Self)
    }

    pub(super) fn uses(&self) -> impl Iterator<Item = Use<'_>> + Clone {
        let spans = self.0.iter().flat_map(|part| [&part.original, &part.copy]);
        spans.filter_map(|span| Some(span.resource.as_ref()?.used(Access::Write)))
    }

    /// # Safety
    /// `stream` must be alive, and ordered for [`Backup::uses`].
    pub(super) unsafe fn save(&self, driver: &Driver, stream: CUstream) -> Result<(), DriverError> {
        // SAFETY: the caller's duty. The two have the same size.
        self.0.iter().try_for_each(|Part { original, copy }| unsafe {
            driver.cuMemcpyAsync(copy.address, original.address, original.len, stream)
        })
    }

    /// # Safety
    /// As for [`Backup::save`], which must have come before.
    pub(super) unsafe fn restore(
        &self,
        driver: &Driver,
        stream: CUstream,
    ) -> Result<(), DriverError> {
        // SAFETY: the caller's duty. The two have the same size.
        self.0.iter().try_for_each(|Part { original, copy }| unsafe {
            driver.cuMemcpyAsync(original.address, copy.address, original.len, stream)
        })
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
    room.map_err(|error| error.note("Tuning needs a copy of each buffer that a candidate writes."))
}

/// The variables of `kernel`'s module. A launch does not say which of them it writes.
fn variables(stream: &Stream, kernel: &KernelHandle) -> Result<Vec<Span>> {
    let context = stream.context();
    let (image, module) = (kernel.compile(context.target())?.image, kernel.load(context)?.module());
    let found =
        image.ptx().lines().filter_map(declared_variable).map(|name| module.variable_span(name));
    // The assembler drops those that nothing can reach.
    let dropped = |error: &Error| error.kind() == ErrorKind::NotFound;
    found.filter(|found| !found.as_ref().is_err_and(dropped)).collect()
}

/// The name of the `__device__` or `__constant__` variable that a line of NVRTC's PTX defines.
fn declared_variable(line: &str) -> Option<&str> {
    let declaration = line.split(['=', '[', ';']).next()?;
    let mut words = declaration.split_whitespace();
    let space = words.find(|word| ![".visible", ".weak", ".common"].contains(word))?;
    // A name that starts with `$` is a string literal's.
    words.last().filter(|name| [".global", ".const"].contains(&space) && !name.starts_with('$'))
}
