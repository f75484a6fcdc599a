//! What a caller may pass for each kind of parameter.

use std::ffi::c_void;
use std::ops::DerefMut;

use super::{Argument, Layout, RawSlice};
use crate::DeviceSlice;
use crate::memory::Memory;
use crate::order::{Access, Use};
use crate::types::{DeviceConstPtr, DeviceCopy, DevicePtr};

/// A value that can be passed for a kernel parameter of type `P`.
///
/// | Parameter | Arguments |
/// |---|---|
/// | a number, struct or other value | that value |
/// | `DevicePtr<T>` | the pointer, or `&mut` a buffer or a mutable view |
/// | `DeviceConstPtr<T>` | either kind of pointer, or a reference to a buffer or a view |
/// | `&mut [T]` | `&mut` a buffer or a mutable view |
/// | `&[T]` | a reference to a buffer or a view |
/// | `Option<&[T]>`, `Option<&mut [T]>` | `Some` of the same, or `None` |
/// | `TensorViewMut<T, N>` | that view, or `&mut` it |
/// | `TensorView<T, N>` | that view, or a reference to either kind |
///
/// A pointer to `c_void` takes a buffer of any type. For a type of your own that dereferences to a
/// [`DeviceSlice`], pass `&*it` or `&mut *it`.
///
/// # Safety
///
/// `Raw` must have the layout that [`PARAM_TYPE`](crate::KernelParam::PARAM_TYPE) describes for
/// `P`. For a type of your own, make it `P` itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a kernel parameter of type `{P}`",
    label = "the kernel takes `{P}`",
    note = "numbers are not converted: pass exactly the declared type",
    note = "pass `&mut buffer` for a `DevicePtr<T>` and `&buffer` for a `DeviceConstPtr<T>`, with \
            the same `T`; host data needs `stream.upload` first",
    note = "`buffer.tensor(shape)?` makes a `TensorView`, and `tensor_mut` a `TensorViewMut`"
)]
pub unsafe trait KernelArg<P> {
    /// What the kernel receives.
    type Raw;

    /// The value that the kernel receives.
    fn raw(&self) -> Self::Raw;

    /// What the value refers to, which spares the launch looking its pointers up.
    #[doc(hidden)]
    #[inline]
    fn tracked(&self) -> Tracked<'_> {
        Tracked(None)
    }

    /// If the value starts with the address of a view: how many elements that has, and their size.
    #[doc(hidden)]
    #[inline]
    fn elements(&self) -> [usize; 2] {
        [0; 2]
    }
}

/// The resource that an argument refers to, and how the kernel may use it.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "only the macros' output has one")]
pub struct Tracked<'a>(pub(crate) Option<Use<'a>>);

#[diagnostic::do_not_recommend]
// SAFETY: the value is passed as it is.
unsafe impl<T: DeviceCopy> KernelArg<T> for T {
    type Raw = T;

    #[inline]
    fn raw(&self) -> T {
        *self
    }
}

#[diagnostic::do_not_recommend]
// SAFETY: the value is passed as it is.
unsafe impl KernelArg<bool> for bool {
    type Raw = bool;

    #[inline]
    fn raw(&self) -> bool {
        *self
    }
}

#[diagnostic::do_not_recommend]
// SAFETY: `Raw` is the parameter's own type.
unsafe impl<T> KernelArg<DeviceConstPtr<T>> for DevicePtr<T> {
    type Raw = DeviceConstPtr<T>;

    #[inline]
    fn raw(&self) -> DeviceConstPtr<T> {
        self.cast_const()
    }
}

/// Lets `$reference`, which dereferences to device memory, be passed for `$parameter`.
macro_rules! memory_argument {
    (impl[$($generics:tt)*] $reference:ty as $parameter:ty => $raw:ty, $access:ident) => {
        #[diagnostic::do_not_recommend]
        // SAFETY: a pointer is passed as its address, and a slice as C++ lays it out.
        unsafe impl<$($generics)*> KernelArg<$parameter> for $reference {
            type Raw = $raw;

            #[inline]
            fn raw(&self) -> $raw {
                let memory: &DeviceSlice<T> = self;
                <$raw>::of_memory(memory.ptr().address(), memory.len())
            }

            #[inline]
            fn tracked(&self) -> Tracked<'_> {
                Tracked(DeviceSlice::<T>::used(self, Access::$access))
            }

            #[inline]
            fn elements(&self) -> [usize; 2] {
                [DeviceSlice::<T>::len(self), size_of::<T>()]
            }
        }
    };
}

/// Lets every reference to device memory be passed for a parameter that only reads.
macro_rules! reading_parameter {
    ($parameter:ty => $raw:ty where T: $bound:tt) => {
        memory_argument!(impl[T: $bound] &DeviceSlice<T> as $parameter => $raw, Read);
        memory_argument!(impl[T: $bound] &mut DeviceSlice<T> as $parameter => $raw, Read);
        memory_argument!(
            impl[T: $bound, Owner: Memory<Target = DeviceSlice<T>>]
            &Owner as $parameter => $raw, Read
        );
        memory_argument!(
            impl[T: $bound, Owner: Memory<Target = DeviceSlice<T>>]
            &mut Owner as $parameter => $raw, Read
        );
    };
}

/// Lets every mutable reference to device memory be passed for a parameter that writes.
macro_rules! writing_parameter {
    ($parameter:ty => $raw:ty where T: $bound:tt) => {
        memory_argument!(impl[T: $bound] &mut DeviceSlice<T> as $parameter => $raw, Write);
        memory_argument!(
            impl[T: $bound, Owner: Memory<Target = DeviceSlice<T>> + DerefMut]
            &mut Owner as $parameter => $raw, Write
        );
    };
}

reading_parameter!(DeviceConstPtr<T> => u64 where T: DeviceCopy);
reading_parameter!(DeviceConstPtr<c_void> => u64 where T: DeviceCopy);
writing_parameter!(DevicePtr<T> => u64 where T: DeviceCopy);
writing_parameter!(DevicePtr<c_void> => u64 where T: DeviceCopy);
// A slice does not ask for `DeviceCopy` here, or a missing derive would be reported again.
reading_parameter!(&[T] => RawSlice where T: 'static);
writing_parameter!(&mut [T] => RawSlice where T: 'static);

/// Lets an `Option` of each argument for `$slice` be passed for an `Option` of that.
macro_rules! optional_parameter {
    ($slice:ty) => {
        #[diagnostic::do_not_recommend]
        // SAFETY: it passes what the argument inside does, or a slice with no memory.
        unsafe impl<'s, T, A: KernelArg<$slice, Raw = RawSlice>> KernelArg<Option<$slice>>
            for Option<A>
        {
            type Raw = RawSlice;

            #[inline]
            fn raw(&self) -> RawSlice {
                self.as_ref().map_or(RawSlice::new(0, 0), A::raw)
            }

            #[inline]
            fn tracked(&self) -> Tracked<'_> {
                self.as_ref().map_or(Tracked(None), A::tracked)
            }

            #[inline]
            fn elements(&self) -> [usize; 2] {
                self.as_ref().map_or([0; 2], A::elements)
            }
        }
    };
}

optional_parameter!(&'s [T]);
optional_parameter!(&'s mut [T]);

/// The two forms in which a kernel receives memory.
trait OfMemory {
    fn of_memory(address: u64, len: usize) -> Self;
}

impl OfMemory for u64 {
    #[inline]
    fn of_memory(address: u64, _: usize) -> Self {
        address
    }
}

impl OfMemory for RawSlice {
    #[inline]
    fn of_memory(address: u64, len: usize) -> Self {
        Self::new(address, len)
    }
}

/// An argument in the form that the kernel receives.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "only the macros' output has one")]
pub struct Passed<'a, P, A: KernelArg<P>> {
    raw: A::Raw,
    argument: &'a A,
}

/// Prepares `argument` for a parameter of type `P`.
#[doc(hidden)]
#[inline]
pub fn pass<P, A: KernelArg<P>>(argument: &A) -> Passed<'_, P, A> {
    Passed { raw: argument.raw(), argument }
}

impl<P, A: KernelArg<P>> Passed<'_, P, A> {
    /// The argument, as a launch takes it. `layout` must be that of `P`.
    #[inline]
    pub fn argument(&mut self, layout: Layout) -> Argument<'_> {
        Argument::new(&mut self.raw, self.argument.tracked().0, layout)
            .of_view(self.argument.elements())
    }
}
