//! Copies between views, and to and from the host.

use smallvec::SmallVec;

use super::elements::{Lent, Strided};
use super::layout::{broadcasts_to, is_contiguous, row_major_strides};
use super::{Elements, ElementsMut};
use crate::error::{Error, Result};
use crate::memory::{Anchor, Span};
use crate::{DeviceCopy, KernelHandle, Stream, kernel};

#[kernel(elementwise, crate = crate)]
fn copy_words<Word: DeviceCopy>(source: &Word, target: &mut Word) {
    "target = source;"
}

/// Calls a function whose last generic argument is the widest integer that an element is sure to be
/// made of. So C++ need not know the element, and four kernels serve all types.
macro_rules! with_word_of {
    ($element:ty, $function:ident $(<$before:ty>)? ($($argument:expr),*)) => {
        match align_of::<$element>() {
            1 => $function::<$($before,)? u8>($($argument),*),
            2 => $function::<$($before,)? u16>($($argument),*),
            4 => $function::<$($before,)? u32>($($argument),*),
            _ => $function::<$($before,)? u64>($($argument),*),
        }
    };
}

/// The kernel that copies `T`s to or from a view that is not contiguous, for a
/// [`Bundle`](crate::compile::Bundle) or a warm-up.
pub fn copy_handle<T: DeviceCopy>() -> KernelHandle {
    with_word_of!(T, copy_words_handle())
}

impl Stream {
    /// Copies `source` to `target`, to whose shape it is broadcast, without blocking the host.
    ///
    /// Unless both are contiguous and as large, this launches the kernel of [`copy_handle`], so the
    /// device has to reach both.
    pub fn copy_tensor<T: DeviceCopy>(
        &self,
        source: &(impl Elements<T> + ?Sized),
        target: &mut (impl ElementsMut<T> + ?Sized),
    ) -> Result<()> {
        self.copy_strided(&source.strided(), &target.strided())
    }

    /// Like [`Stream::upload_into`], with `source` in the row-major order of `target`'s shape.
    pub fn upload_tensor_into<T: DeviceCopy>(
        &self,
        source: &[T],
        target: &mut (impl ElementsMut<T> + ?Sized),
    ) -> Result<()> {
        let target = target.strided();
        if source.len() != target.len() {
            return Err(Error::invalid(format_args!(
                "could not upload {} elements into the shape {:?}, which has {}",
                source.len(),
                target.shape,
                target.len()
            )));
        }
        match target.as_run() {
            Some(mut run) => self.upload_into(source, run.as_mut_slice()),
            None => {
                let packed = self.upload(source)?;
                let strides = row_major_strides(target.shape);
                self.copy_strided(
                    &Strided { memory: packed.anchor(), origin: 0, strides: &strides, ..target },
                    &target,
                )
            }
        }
    }

    /// Like [`Stream::download`], in the row-major order of `source`'s shape.
    pub fn download_tensor<T: DeviceCopy>(
        &self,
        source: &(impl Elements<T> + ?Sized),
    ) -> Result<Vec<T>> {
        let source = source.strided();
        if let Some(run) = source.as_run() {
            return self.download(run.as_slice());
        }
        self.refuse_while_recording("download a tensor")?;
        let packed = self.alloc(source.len())?;
        let strides = row_major_strides(source.shape);
        self.fetch(source.memory.resource(), || {
            self.copy_strided(
                &source,
                &Strided { memory: packed.anchor(), origin: 0, strides: &strides, ..source },
            )?;
            self.download_unchecked(&packed)
        })
    }

    /// The caller must be free to write `target`.
    fn copy_strided<T: DeviceCopy>(
        &self,
        source: &Strided<'_, T>,
        target: &Strided<'_, T>,
    ) -> Result<()> {
        if !broadcasts_to(source.shape, target.shape) {
            return Err(Error::invalid(format_args!(
                "could not copy the shape {:?} to {:?}: counting from the last, each axis of the \
                 source must have the target's length or 1",
                source.shape, target.shape
            )));
        }
        match (source.as_run(), target.as_run()) {
            _ if target.len() == 0 || size_of::<T>() == 0 => self.skip(),
            (Some(from), Some(mut to)) if from.len == to.len => {
                self.copy::<T>(from.as_slice(), to.as_mut_slice())
            }
            _ => with_word_of!(T, copy_as<T>(self, source, target)),
        }
    }
}

impl<T> Strided<'_, T> {
    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Its elements, if they lie in row-major order without gaps.
    fn as_run(&self) -> Option<Span> {
        is_contiguous(self.shape, self.strides).then(|| self.memory.span(self.range()))
    }
}

fn copy_as<T, Word: DeviceCopy>(
    stream: &Stream,
    source: &Strided<'_, T>,
    target: &Strided<'_, T>,
) -> Result<()> {
    let words = size_of::<T>() / size_of::<Word>();
    let source = Words::<Word>::of(source, words);
    let target = Words::<Word>::of(target, words);
    copy_words::<Word>(stream, &source.lend(), &mut target.lend())
}

/// A view with one more axis, which runs along the words of an element.
struct Words<'a, Word> {
    memory: Anchor<'a, Word>,
    origin: usize,
    shape: SmallVec<[usize; 8]>,
    strides: SmallVec<[isize; 8]>,
}

impl<'a, Word> Words<'a, Word> {
    fn of<T>(view: &Strided<'a, T>, words: usize) -> Self {
        let strides = view.strides.iter().map(|stride| stride.wrapping_mul(words.cast_signed()));
        Self {
            memory: view.memory.cast(),
            origin: view.origin * words,
            shape: view.shape.iter().copied().chain([words]).collect(),
            strides: strides.chain([1]).collect(),
        }
    }

    fn lend(&self) -> Lent<'_, Word> {
        let Self { memory, origin, shape, strides } = self;
        Lent(Strided { memory: *memory, origin: *origin, shape, strides })
    }
}
