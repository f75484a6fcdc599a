//! Arguments as a launch takes them, and what it knows about a kernel's parameters.

use std::ffi::c_void;
use std::marker::PhantomData;

use cuda_rt_compile::signature::Type;

use crate::order::{Access, Label, Use};

/// One argument of a launch.
#[doc(hidden)]
pub struct Argument<'a> {
    pub(super) value: *mut c_void,
    /// What the value refers to. Without it, the pointers in the value are looked up by address.
    pub(super) tracked: Option<Use<'a>>,
    borrow: PhantomData<&'a mut ()>,
}

impl<'a> Argument<'a> {
    /// `value` has the parameter's C++ layout, which for a slice is that of [`RawSlice`].
    #[inline]
    pub(crate) fn new<V>(value: &'a mut V, tracked: Option<Use<'a>>) -> Self {
        Self { value: (&raw mut *value).cast(), tracked, borrow: PhantomData }
    }
}

/// `cuda_rt::slice` in C++.
#[doc(hidden)]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawSlice {
    address: u64,
    len: u64,
    /// Where a bad index is reported, and as whose. The launch fills these in.
    pub(super) fault: u64,
    pub(super) site: u64,
}

impl RawSlice {
    #[inline]
    pub(crate) fn new(address: u64, len: usize) -> Self {
        Self { address, len: len as u64, fault: 0, site: 0 }
    }
}

/// What a launch has to know about a kernel.
pub(crate) struct Signature {
    pub(crate) name: String,
    pub(crate) label: Label,
    /// The only block that it may have.
    pub(crate) block: Option<[u32; 3]>,
    /// The least dynamic shared memory that it may have.
    pub(crate) shared_bytes: usize,
    pub(super) parameters: Vec<String>,
    /// The position and label of each slice.
    pub(super) slices: Vec<(usize, Label)>,
    pub(super) pointers: Vec<Pointer>,
}

/// A pointer that is a parameter, or lies inside one.
pub(super) struct Pointer {
    pub(super) parameter: usize,
    pub(super) offset: usize,
    pub(super) access: Access,
}

impl Signature {
    /// A kernel that takes any block and needs no dynamic shared memory.
    pub(crate) fn new<'a>(
        name: &str,
        parameters: impl IntoIterator<Item = (&'a str, Type)>,
    ) -> Self {
        let (mut names, mut slices, mut pointers) = (Vec::new(), Vec::new(), Vec::new());
        for (parameter, (parameter_name, ty)) in parameters.into_iter().enumerate() {
            names.push(parameter_name.to_owned());
            if let Type::Slice { .. } = ty {
                let label = format!("parameter `{parameter_name}` of kernel `{name}`");
                slices.push((parameter, Label::new(&label)));
            }
            ty.for_each_pointer(&mut |offset, mutable| {
                let access = if mutable { Access::Write } else { Access::Read };
                pointers.push(Pointer { parameter, offset, access });
            });
        }
        Self {
            name: name.to_owned(),
            label: Label::new(name),
            block: None,
            shared_bytes: 0,
            parameters: names,
            slices,
            pointers,
        }
    }
}
