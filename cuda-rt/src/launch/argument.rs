//! Arguments as a launch takes them.

use std::ffi::c_void;
use std::marker::PhantomData;

use cuda_rt_compile::description::{SLICE_BYTES, Type};
use cuda_rt_sys::driver::Loan;

use crate::context::Signature;
use crate::order::{Access, Target, Timeline, TimelineState, Use};

/// One argument of a launch.
#[doc(hidden)]
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "only the macros' output has one")]
pub struct Argument<'a> {
    pub(super) value: *mut c_void,
    /// What the value refers to. Without it, the pointers in the value are looked up by address.
    pub(super) tracked: Option<Use<'a>>,
    pub(super) layout: Layout,
    /// What [`KernelArg::elements`](super::KernelArg::elements) gave.
    elements: [usize; 2],
    borrow: PhantomData<&'a mut ()>,
}

/// What a launch has to do about a parameter's value.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Plain,
    Slice,
    Pointer { mutable: bool },
    HoldsPointers,
}

impl Layout {
    pub const fn of(ty: &Type) -> Self {
        match ty {
            Type::Slice { .. } | Type::Tensor { .. } => Self::Slice,
            &Type::Pointer { mutable, .. } => Self::Pointer { mutable },
            _ if ty.holds_pointer() => Self::HoldsPointers,
            _ => Self::Plain,
        }
    }
}

impl<'a> Argument<'a> {
    /// `value` has the parameter's C++ layout, which for a slice is that of [`RawSlice`].
    #[inline]
    pub(crate) fn new<V>(value: &'a mut V, tracked: Option<Use<'a>>, layout: Layout) -> Self {
        Self {
            value: (&raw mut *value).cast(),
            tracked,
            layout,
            elements: [0; 2],
            borrow: PhantomData,
        }
    }

    #[inline]
    pub(super) fn of_view(self, elements: [usize; 2]) -> Self {
        Self { elements, ..self }
    }

    /// The view that it lends to `signature`'s parameter at `position`, if it is one.
    pub(super) fn loan(&self, signature: &Signature, position: usize) -> Option<Loan> {
        let [len, element_bytes] = self.elements;
        let used = self.tracked.filter(|_| element_bytes > 0)?;
        Some(Loan {
            parameter: position,
            name: signature.parameters[position].clone(),
            // SAFETY: the value for a view starts with its address.
            address: unsafe { self.value.cast::<u64>().read_unaligned() },
            bytes: len * element_bytes,
            element_bytes,
            writable: used.access == Access::Write,
        })
    }

    /// The use that a pointer in the value stands for, unless it is null.
    ///
    /// # Safety
    /// There must be a pointer at `offset`.
    #[inline]
    pub(super) unsafe fn pointer_at(&self, offset: usize, access: Access) -> Option<Use<'a>> {
        // SAFETY: the caller's duty.
        let address = unsafe { self.value.byte_add(offset).cast::<u64>().read_unaligned() };
        (address != 0).then_some(Use::new(Target::Address(address), access))
    }

    /// Tells a slice where to report a bad index, as part of `state`'s latest operation.
    ///
    /// # Safety
    /// The argument must be for `signature`'s parameter at `position`.
    #[inline(always)]
    pub(super) unsafe fn report_to(
        &self,
        timeline: &Timeline,
        state: &TimelineState,
        signature: &Signature,
        position: usize,
    ) {
        if let Layout::Slice = self.layout {
            // SAFETY: the value for a slice or a tensor starts with a `RawSlice`, borrowed mutably.
            let slice = unsafe { &mut *self.value.cast::<RawSlice>() };
            slice.record = timeline.ledger.device_address();
            slice.site = signature.slice_labels[position].site(state.issued).0;
        }
    }
}

/// `cuda_rt::slice` in C++.
#[doc(hidden)]
#[derive(Clone, Copy)]
#[repr(C)]
#[expect(missing_debug_implementations, reason = "only the macros' output has one")]
pub struct RawSlice {
    address: u64,
    len: u64,
    /// Where a bad index is reported, and as whose. The launch fills these in.
    record: u64,
    site: u64,
}

const _: () = assert!(size_of::<RawSlice>() == SLICE_BYTES);

impl RawSlice {
    #[inline]
    pub(crate) fn new(address: u64, len: usize) -> Self {
        Self { address, len: len as u64, record: 0, site: 0 }
    }
}
