//! Views of part of a buffer, and of its bytes as another type.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, RangeBounds};

use super::{Anchor, Chunks, DeviceSlice, Memory, Span};
use crate::DeviceCopy;
use crate::error::Result;

/// A part of a buffer, for reading. It dereferences to a [`DeviceSlice`].
///
/// Like a `&'a [T]`, it gives views that last as long as the buffer's borrow, and so may outlive it.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # use cuda_rt::DeviceView;
/// fn head(cache: &DeviceSlice<f32>, layer: usize, head: usize) -> DeviceView<'_, f32> {
///     cache.slice(layer * 64..).slice(head * 16..).slice(..16)
/// }
/// # let cache = Context::auto()?.new_stream()?.zeros(128)?;
/// assert_eq!(head(&cache, 1, 2).ptr(), cache.ptr().offset(96));
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct DeviceView<'a, T> {
    span: Span,
    /// What it is a part of.
    owner: &'a Span,
    borrow: PhantomData<&'a [T]>,
}

/// A part of a buffer, for writing. It dereferences to a [`DeviceSlice`].
///
/// The slice's methods borrow the view, which can be used again afterwards. Its own, whose names
/// start with `into_`, use it up, and give views that last as long as the buffer's borrow.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # use cuda_rt::DeviceViewMut;
/// fn keys_and_values(cache: &mut DeviceSlice<f32>, layer: usize) -> [DeviceViewMut<'_, f32>; 2] {
///     cache.slice_mut(layer * 64..).into_slice(..64).into_split_at(32).into()
/// }
/// # let stream = Context::auto()?.new_stream()?;
/// # let mut cache = stream.zeros(128)?;
/// let [keys, mut values] = keys_and_values(&mut cache, 1);
/// stream.copy(&keys, &mut values)?;
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[must_use]
pub struct DeviceViewMut<'a, T> {
    span: Span,
    /// What it is a part of.
    owner: &'a Span,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T> DeviceSlice<T> {
    /// A view of `range`.
    ///
    /// # Panics
    /// If the range is out of bounds. [`DeviceSlice::get`] returns `None` then.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize> + fmt::Debug) -> DeviceView<'_, T> {
        DeviceView::new(self.span(), self.expect_part(range))
    }

    /// A mutable view of `range`.
    ///
    /// # Panics
    /// If the range is out of bounds. [`DeviceSlice::get_mut`] returns `None` then.
    #[track_caller]
    pub fn slice_mut(
        &mut self,
        range: impl RangeBounds<usize> + fmt::Debug,
    ) -> DeviceViewMut<'_, T> {
        DeviceViewMut::new(self.span(), self.expect_part(range))
    }

    /// A view of `range`, unless that is out of bounds.
    pub fn get(&self, range: impl RangeBounds<usize>) -> Option<DeviceView<'_, T>> {
        self.part(&range).map(|span| DeviceView::new(self.span(), span))
    }

    /// A mutable view of `range`, unless that is out of bounds.
    pub fn get_mut(&mut self, range: impl RangeBounds<usize>) -> Option<DeviceViewMut<'_, T>> {
        self.part(&range).map(|span| DeviceViewMut::new(self.span(), span))
    }

    /// Views of the elements before `middle` and of the rest.
    ///
    /// # Panics
    /// If `middle` is past the end. [`DeviceSlice::split_at_checked`] returns `None` then.
    #[track_caller]
    pub fn split_at(&self, middle: usize) -> (DeviceView<'_, T>, DeviceView<'_, T>) {
        (self.slice(..middle), self.slice(middle..))
    }

    /// Views of the elements before `middle` and of the rest, unless it is past the end.
    pub fn split_at_checked(
        &self,
        middle: usize,
    ) -> Option<(DeviceView<'_, T>, DeviceView<'_, T>)> {
        self.get(..middle).zip(self.get(middle..))
    }

    /// Mutable views of the elements before `middle` and of the rest.
    ///
    /// # Panics
    /// If `middle` is past the end. [`DeviceSlice::split_at_mut_checked`] returns `None` then.
    #[track_caller]
    pub fn split_at_mut(&mut self, middle: usize) -> (DeviceViewMut<'_, T>, DeviceViewMut<'_, T>) {
        self.slice_mut(..).into_split_at(middle)
    }

    /// Mutable views of the elements before `middle` and of the rest, unless it is past the end.
    pub fn split_at_mut_checked(
        &mut self,
        middle: usize,
    ) -> Option<(DeviceViewMut<'_, T>, DeviceViewMut<'_, T>)> {
        (middle <= self.len()).then(|| self.split_at_mut(middle))
    }

    /// Views of `len` elements each, in order. The last has what is left.
    ///
    /// # Panics
    /// If `len` is zero.
    #[track_caller]
    pub fn chunks(&self, len: usize) -> Chunks<DeviceView<'_, T>> {
        self.slice(..).chunks(len)
    }

    /// Mutable views of `len` elements each, in order. The last has what is left.
    ///
    /// # Panics
    /// If `len` is zero.
    #[track_caller]
    pub fn chunks_mut(&mut self, len: usize) -> Chunks<DeviceViewMut<'_, T>> {
        self.slice_mut(..).into_chunks(len)
    }

    /// A view of the same bytes as elements of another type. It is an error unless they make whole
    /// elements, and start at an address that is aligned for them.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// # let stream = Context::auto()?.new_stream()?;
    /// let file = stream.upload(&[0xff_u8, 0xff, 0x80, 0x3f, 0x00, 0x40])?;
    /// let weights = file.slice(2..).cast::<bf16>()?;
    /// assert_eq!(stream.download(&weights)?, [1.0, 2.0].map(bf16::from_f32));
    /// assert!(file.slice(1..5).cast::<bf16>().is_err());
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    pub fn cast<U: DeviceCopy>(&self) -> Result<DeviceView<'_, U>> {
        self.cast_span::<U>().map(|span| DeviceView::new(self.span(), span))
    }

    /// Like [`DeviceSlice::cast`], for writing.
    pub fn cast_mut<U: DeviceCopy>(&mut self) -> Result<DeviceViewMut<'_, U>> {
        self.cast_span::<U>().map(|span| DeviceViewMut::new(self.span(), span))
    }
}

impl<'a, T> DeviceView<'a, T> {
    /// [`DeviceSlice::slice`], for as long as the buffer is borrowed.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize> + fmt::Debug) -> Self {
        Self::new(self.owner, self.expect_part(range))
    }

    /// [`DeviceSlice::get`], for as long as the buffer is borrowed.
    pub fn get(&self, range: impl RangeBounds<usize>) -> Option<Self> {
        self.part(&range).map(|span| Self::new(self.owner, span))
    }

    /// [`DeviceSlice::split_at`], for as long as the buffer is borrowed.
    #[track_caller]
    pub fn split_at(&self, middle: usize) -> (Self, Self) {
        (self.slice(..middle), self.slice(middle..))
    }

    /// [`DeviceSlice::split_at_checked`], for as long as the buffer is borrowed.
    pub fn split_at_checked(&self, middle: usize) -> Option<(Self, Self)> {
        self.get(..middle).zip(self.get(middle..))
    }

    /// [`DeviceSlice::chunks`], for as long as the buffer is borrowed.
    #[track_caller]
    pub fn chunks(&self, len: usize) -> Chunks<Self> {
        Chunks::new(self.len(), self.slice(..), len, |whole, range| whole.slice(range))
    }

    /// [`DeviceSlice::cast`], for as long as the buffer is borrowed.
    pub fn cast<U: DeviceCopy>(&self) -> Result<DeviceView<'a, U>> {
        self.cast_span::<U>().map(|span| DeviceView::new(self.owner, span))
    }
}

impl<'a, T> DeviceViewMut<'a, T> {
    /// [`DeviceSlice::slice_mut`], for as long as the buffer is borrowed.
    #[track_caller]
    pub fn into_slice(self, range: impl RangeBounds<usize> + fmt::Debug) -> Self {
        Self::new(self.owner, self.expect_part(range))
    }

    /// [`DeviceSlice::split_at_mut`], for as long as the buffer is borrowed.
    #[track_caller]
    pub fn into_split_at(self, middle: usize) -> (Self, Self) {
        (
            Self::new(self.owner, self.expect_part(..middle)),
            Self::new(self.owner, self.expect_part(middle..)),
        )
    }

    /// [`DeviceSlice::chunks_mut`], for as long as the buffer is borrowed.
    #[track_caller]
    pub fn into_chunks(self, len: usize) -> Chunks<Self> {
        Chunks::new(self.len(), self, len, |whole, range| {
            Self::new(whole.owner, whole.expect_part(range))
        })
    }

    /// [`DeviceSlice::cast_mut`], for as long as the buffer is borrowed.
    pub fn into_cast<U: DeviceCopy>(self) -> Result<DeviceViewMut<'a, U>> {
        self.cast_span::<U>().map(|span| DeviceViewMut::new(self.owner, span))
    }
}

impl<'a, T> From<DeviceViewMut<'a, T>> for DeviceView<'a, T> {
    fn from(view: DeviceViewMut<'a, T>) -> Self {
        Self::new(view.owner, view.span)
    }
}

macro_rules! view {
    ($name:ident) => {
        impl<'a, T> $name<'a, T> {
            pub(crate) fn new(owner: &'a Span, span: Span) -> Self {
                Self { span, owner, borrow: PhantomData }
            }

            /// Its start, for as long as the buffer is borrowed.
            pub(crate) fn lasting_anchor(&self) -> Anchor<'a, T> {
                Anchor::new(self.owner, &self.span)
            }
        }

        impl<T> Memory for $name<'_, T> {}

        impl<T> Deref for $name<'_, T> {
            type Target = DeviceSlice<T>;

            #[inline]
            fn deref(&self) -> &DeviceSlice<T> {
                self.span.as_slice()
            }
        }

        impl<T> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    };
}

view!(DeviceView);
view!(DeviceViewMut);

impl<T> DerefMut for DeviceViewMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
        self.span.as_mut_slice()
    }
}
