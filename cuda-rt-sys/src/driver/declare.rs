//! Macros that turn lists of C declarations into Rust items.
//!
//! Under `cfg(test)` each list also describes itself, for the test that holds it to NVIDIA's
//! header. `newer` marks what the header of CUDA 12.0 lacks or declares differently, and `newest`
//! what that of 13.0 lacks too.

/// Declares C enumerations as `u32` with constants; `in TABLE` also lists values and names.
macro_rules! c_enums {
    ($(enum $type:ident $(in $table:ident)? {
        $($name:ident = $value:literal $($newer:ident)?,)*
    })*) => {
        $(
            #[doc = concat!("The C enumeration `", stringify!($type), "`.")]
            pub type $type = u32;
            $(
                #[doc = concat!("A value of [`", stringify!($type), "`].")]
                pub const $name: $type = $value;
            )*
            c_enums!(@table $type [$($table)?] $($name)*);
        )*

        #[cfg(all(test, unix))]
        pub(super) fn claim_enums(claims: &mut super::header_test::Claims) {$(
            claims.enumeration(stringify!($type), &[
                $((stringify!($name), $name, stringify!($($newer)?))),*
            ]);
        )*}
    };
    (@table $type:ident [] $($name:ident)*) => {};
    (@table $type:ident [$table:ident] $($name:ident)*) => {
        #[doc = concat!("Each [`", stringify!($type), "`] with its C name, in order of value.")]
        pub static $table: &[($type, &str)] = &[$(($name, stringify!($name))),*];
    };
}

/// Declares integer constants that belong to no enumeration.
macro_rules! c_constants {
    ($($name:ident: $type:ty = $value:literal,)*) => {
        $(
            #[doc = concat!("The C constant `", stringify!($name), "`.")]
            pub const $name: $type = $value;
        )*

        #[cfg(all(test, unix))]
        pub(super) fn claim_constants(claims: &mut super::header_test::Claims) {
            $(claims.constant(stringify!($name), $name as i64);)*
        }
    };
}

/// Declares other names for scalar and function types.
macro_rules! c_aliases {
    ($($(#[$doc:meta])* type $name:ident = $type:ty;)*) => {
        $($(#[$doc])* pub type $name = $type;)*

        #[cfg(all(test, unix))]
        pub(super) fn claim_aliases(claims: &mut super::header_test::Claims) {
            $(claims.same_type(stringify!($name), stringify!($type));)*
        }
    };
}

/// Declares pointers to the driver's opaque structs.
macro_rules! c_handles {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub *mut c_void);

        impl $name {
            /// Whether this is the null handle, which is also the default.
            pub const fn is_null(self) -> bool {
                self.0.is_null()
            }
        }

        // SAFETY: only the driver looks behind a handle, and it does so under its own locks.
        unsafe impl Send for $name {}
        // SAFETY: as for `Send`.
        unsafe impl Sync for $name {}
    )*};
}

/// Declares C structs and unions whose default is all zeros.
///
/// A type that C leaves unnamed gives the member that has it: `struct Name = "Outer.member"`.
macro_rules! c_structs {
    ($(
        $(#[$attribute:meta])*
        $keyword:ident $name:ident $(= $member:literal)? $(($newer:ident))? {
            $($field:ident: $type:ty,)*
        }
    )*) => {
        $(
            $(#[$attribute])*
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub $keyword $name {
                $(
                    #[doc = concat!("The C member `", stringify!($field), "`.")]
                    pub $field: $type,
                )*
            }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: members are numbers, raw pointers and optional function pointers.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        #[cfg(all(test, unix))]
        pub(super) fn claim_structs(claims: &mut super::header_test::Claims) {
            $($(claims.name_member(stringify!($name), $member);)?)*
            $(claims.layout::<$name>(stringify!($name), stringify!($($newer)?), &[$((
                stringify!($field),
                stringify!($type),
                std::mem::offset_of!($name, $field),
            )),*]);)*
        }
    };
}

/// Declares `DriverApi`, its implementation by NVIDIA's library, and the methods of `Driver`.
macro_rules! driver_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(since $version:literal)?;)*) => {
        /// What stands behind a [`Driver`]: NVIDIA's library, or a simulator.
        ///
        /// Each `cu` method is the C function of that name, and by default answers
        /// [`CUDA_ERROR_NOT_SUPPORTED`].
        #[allow(unused_variables, clippy::too_many_arguments)]
        pub trait DriverApi: Send + Sync + 'static {
            /// The kind of image that this driver wants to load.
            fn image_kind(&self) -> ImageKind {
                ImageKind::Cubin
            }

            /// What is known about the fault that ruined `context`, beyond its code.
            fn last_fault(&self, context: CUcontext) -> Option<String> {
                None
            }

            /// Has reports call `function` by `name`, with any template arguments that it has.
            #[doc(hidden)]
            fn name_kernel(&self, function: CUfunction, name: &str) {}

            /// Offers what the compiler knows of the kernel `symbol` in `module`.
            #[doc(hidden)]
            fn introduce_kernel(&self, module: CUmodule, symbol: &str, facts: &dyn KernelFacts) {}

            /// Whether it wants each launch to be announced with `lend`.
            #[doc(hidden)]
            fn checks_loans(&self) -> bool {
                false
            }

            /// Announces this thread's next launch, of `function`.
            #[doc(hidden)]
            fn lend(&self, function: CUfunction, lending: Lending) {}

            $(
                #[doc = concat!("The C function `", stringify!($name), "`.")]
                ///
                /// # Safety
                /// The arguments must meet the C function's requirements.
                unsafe fn $name(&self, $($argument: $type),*) -> CUresult {
                    CUDA_ERROR_NOT_SUPPORTED
                }
            )*
        }

        #[allow(clippy::too_many_arguments)]
        impl Driver {$(
            #[doc = concat!("Calls `", stringify!($name), "`.")]
            $(#[doc = concat!("Needs driver version ", stringify!($version), ".")])?
            ///
            /// # Safety
            /// The arguments must meet the C function's requirements.
            #[inline]
            pub unsafe fn $name(&self, $($argument: $type),*) -> Result<(), DriverError> {
                // SAFETY: the caller's duty is the same.
                let code = unsafe { self.api.$name($($argument),*) };
                table::finish_call(stringify!($name), code)
            }
        )*}

        /// The functions of NVIDIA's library. Only those with a `since` can be absent.
        pub(super) struct Symbols {
            $($name: Option<unsafe extern "C" fn($($type),*) -> CUresult>,)*
            _library: libloading::Library,
        }

        impl Symbols {
            /// Looks up each function, or names the first required one that is missing.
            pub(super) fn resolve(library: libloading::Library) -> Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: the prototype is the header's, and the library is kept.
                    $($name: unsafe { load::symbol(&library, stringify!($name)) }?,)*
                    _library: library,
                })
            }
        }

        impl DriverApi for Symbols {$(
            #[inline]
            unsafe fn $name(&self, $($argument: $type),*) -> CUresult {
                match self.$name {
                    // SAFETY: the caller's duty is the same.
                    Some(function) => unsafe { function($($argument),*) },
                    None => CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER,
                }
            }
        )*}

        /// The driver version that brings `function`, as `cuDriverGetVersion` gives it (12040 for
        /// CUDA 12.4), or `None` if it is not one of the optional functions.
        pub fn introduced_in(function: &str) -> Option<u32> {
            $($(if function == stringify!($name) {
                return Some($version);
            })?)*
            None
        }

        #[cfg(all(test, unix))]
        pub(super) fn claim_functions(claims: &mut header_test::Claims) {
            $(claims.function(stringify!($name), &[$(stringify!($type)),*]);)*
        }
    };
}
