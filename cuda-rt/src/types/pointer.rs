//! Typed device addresses.

use std::ffi::c_void;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use cuda_rt_compile::description::Type;

use super::DeviceCopy;

mod sealed {
    #[derive(Debug)]
    pub struct Seal;
}

/// What a device pointer can point to: any [`DeviceCopy`] type, or [`c_void`].
#[diagnostic::on_unimplemented(
    message = "a device pointer cannot point to `{Self}`",
    label = "neither `DeviceCopy` nor `c_void`",
    note = "for a struct of your own, add `#[derive(Clone, Copy, DeviceCopy)]` and `#[repr(C)]`",
    note = "for C++'s `bool*`, point to `Bool`"
)]
pub trait Pointee: 'static {
    /// What C++ must see behind the pointer.
    #[doc(hidden)]
    const POINTEE: Type;

    /// Keeps other crates from implementing the trait.
    #[doc(hidden)]
    const SEAL: sealed::Seal;
}

#[diagnostic::do_not_recommend]
impl<T: DeviceCopy> Pointee for T {
    const POINTEE: Type = T::INDIRECT;
    const SEAL: sealed::Seal = sealed::Seal;
}

impl Pointee for c_void {
    const POINTEE: Type = Type::Void;
    const SEAL: sealed::Seal = sealed::Seal;
}

macro_rules! pointer {
    ($(#[$doc:meta])* $name:ident, mutable: $mutable:literal) => {
        $(#[$doc])*
        ///
        /// It is a plain 8-byte address that owns nothing. A launch finds the buffer that it points
        /// into, and orders the kernel as if that buffer had been passed. A launch cannot see
        /// pointers that are stored in device memory: keeping their targets alive and ordered is up
        /// to you.
        #[repr(transparent)]
        pub struct $name<T> {
            address: u64,
            pointee: PhantomData<fn() -> T>,
        }

        impl<T> $name<T> {
            /// The null pointer.
            pub const fn null() -> Self {
                Self::from_address(0)
            }

            /// A pointer with the given device address.
            pub const fn from_address(address: u64) -> Self {
                Self { address, pointee: PhantomData }
            }

            /// The device address.
            pub const fn address(self) -> u64 {
                self.address
            }

            /// Whether this is the null pointer.
            pub const fn is_null(self) -> bool {
                self.address == 0
            }

            /// The same address, as a pointer to another type.
            #[must_use]
            pub const fn cast<U>(self) -> $name<U> {
                $name::from_address(self.address)
            }

            /// The pointer `count` elements further on, or back if `count` is negative.
            /// The address wraps around.
            #[must_use]
            pub const fn offset(self, count: isize) -> Self {
                let bytes = (count as u64).wrapping_mul(size_of::<T>() as u64);
                Self::from_address(self.address.wrapping_add(bytes))
            }
        }

        // SAFETY: any address is a valid value, since the host never follows it.
        unsafe impl<T: Pointee> DeviceCopy for $name<T> {
            const TYPE: Type = Type::Pointer { pointee: &T::POINTEE, mutable: $mutable };
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self::null()
            }
        }

        impl<T> PartialEq for $name<T> {
            fn eq(&self, other: &Self) -> bool {
                self.address == other.address
            }
        }

        impl<T> Eq for $name<T> {}

        impl<T> Hash for $name<T> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.address.hash(state);
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({:#x})", stringify!($name), self.address)
            }
        }
    };
}

pointer! {
    /// A device pointer that a kernel may write through: C++'s `T*`.
    DevicePtr, mutable: true
}

pointer! {
    /// A device pointer that a kernel only reads through: C++'s `const T*`.
    DeviceConstPtr, mutable: false
}

impl<T> DevicePtr<T> {
    /// The same address, for reading only.
    #[must_use]
    pub const fn cast_const(self) -> DeviceConstPtr<T> {
        DeviceConstPtr::from_address(self.address)
    }
}

impl<T> DeviceConstPtr<T> {
    /// The same address, for writing too.
    #[must_use]
    pub const fn cast_mut(self) -> DevicePtr<T> {
        DevicePtr::from_address(self.address)
    }
}

impl<T> From<DevicePtr<T>> for DeviceConstPtr<T> {
    fn from(pointer: DevicePtr<T>) -> Self {
        pointer.cast_const()
    }
}
