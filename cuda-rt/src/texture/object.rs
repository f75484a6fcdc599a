//! What textures and surfaces share: a handle that kernels take as a parameter.

use std::sync::Arc;

use cuda_rt_sys::driver::*;

use crate::Context;
use crate::error::Result;
use crate::order::{Reach, Resource};
use crate::raw::{Destructor, Owned};

#[derive(Clone)]
pub(super) struct Object {
    pub(super) context: Context,
    pub(super) raw: u64,
    pub(super) resource: Arc<Resource>,
}

impl Object {
    /// Makes an object over `memory`. If that is an `array`, the object is destroyed before it.
    ///
    /// # Safety
    /// `destroy` must suit what `create` makes, which must refer to nothing outside `memory`.
    pub(super) unsafe fn new(
        context: &Context,
        doing: &str,
        memory: &Arc<Resource>,
        array: Option<Arc<Owned<CUarray>>>,
        create: impl Fn(&Driver, *mut u64) -> Result<(), DriverError>,
        destroy: Destructor<u64>,
    ) -> Result<Self> {
        let object = context.allocate_outside_pools(0, || {
            // SAFETY: the caller's duty. The resource keeps the object until its work is done.
            context
                .call(doing, |_| unsafe { Owned::create(context.raw_context(), &create, destroy) })
        })?;
        let raw = object.raw;
        let resource = Resource::opaque(
            context.keeper(),
            (object, array),
            Reach::Context,
            Some(memory.clone()),
        );
        Ok(Self { context: context.clone(), raw, resource })
    }
}

/// Makes a type whose first field is an [`Object`] a kernel parameter, and gives it the basics.
macro_rules! parameter {
    ($name:ident<T $(, $rank:ident)?>, $cpp_name:literal, $access:ident) => {
        impl<T $(, const $rank: usize)?> $name<T $(, $rank)?> {
            /// The driver's handle, which is valid while this or a clone is alive.
            pub fn as_raw(&self) -> u64 {
                self.0.raw
            }
        }

        // SAFETY: every argument for it passes a live handle, which C++ has as a 64-bit integer.
        unsafe impl<T $(, const $rank: usize)?> $crate::KernelParam for $name<T $(, $rank)?> {
            const PARAM_TYPE: $crate::types::Type = $crate::types::Type::Opaque(&cuda_rt_compile::description::Opaque {
                name: stringify!($name),
                cpp_name: $cpp_name,
                header: None,
                size: size_of::<u64>(),
                holds_pointer: false,
            });
        }

        // SAFETY: `Raw` is what the parameter describes.
        unsafe impl<T $(, const $rank: usize)?> $crate::KernelArg<$name<T $(, $rank)?>>
            for &$name<T $(, $rank)?>
        {
            type Raw = u64;

            #[inline]
            fn raw(&self) -> u64 {
                self.0.raw
            }

            #[inline]
            fn tracked(&self) -> $crate::launch::Tracked<'_> {
                let used = self.0.resource.used($crate::order::Access::$access);
                $crate::launch::Tracked(Some(used))
            }
        }

        impl<T $(, const $rank: usize)?> std::fmt::Debug for $name<T $(, $rank)?> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0.raw).finish()
            }
        }
    };
}

pub(super) use parameter;
