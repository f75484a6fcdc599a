//! What a context remembers of a kernel that it has loaded.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use cuda_rt_compile::description::{KernelOptions, Type};
use cuda_rt_sys::driver::{CUfunction, CUmodule};

use crate::order::{Access, Label, Legend, Resource};

/// All that a launch needs of a kernel.
pub(crate) struct Loaded {
    pub(crate) raw: CUfunction,
    pub(crate) module: Arc<Resource>,
    pub(crate) raw_module: CUmodule,
    pub(crate) signature: Signature,
    pub(crate) max_threads: u32,
    pub(crate) static_shared_bytes: u32,
    /// Whether its source was compiled for a GPU on which it can wait for the launch before it.
    pub(crate) can_await_previous: bool,
    /// What `__cluster_dims__` declares.
    pub(crate) cluster: Option<[u32; 3]>,
    /// The dynamic shared memory that the driver allows at present.
    pub(crate) allowed_shared_bytes: AtomicU32,
}

/// The name, options and parameters of a kernel.
pub(crate) struct Signature {
    pub(crate) name: String,
    pub(crate) label: Label,
    pub(crate) options: KernelOptions,
    pub(crate) parameters: Vec<String>,
    pub(crate) types: Vec<Type>,
    /// For each parameter that is a slice, its label, and for the others the kernel's.
    pub(crate) slice_labels: Vec<Label>,
    pub(crate) pointers: Vec<Pointer>,
    pub(crate) guard: Option<Guard>,
}

/// What a guarded kernel needs for the parameter that it has after its own.
pub(crate) struct Guard {
    pub(crate) label: Label,
    /// Whether it is also told of live allocations, as one that is not checked is.
    pub(crate) knows_allocations: bool,
    /// Keeps the label's meaning.
    pub(crate) _legend: Arc<Legend>,
}

/// A pointer that is a parameter, or lies inside one.
pub(crate) struct Pointer {
    pub(crate) parameter: usize,
    pub(crate) offset: usize,
    pub(crate) access: Access,
}

impl Signature {
    /// A kernel that takes any block and needs no dynamic shared memory.
    pub(crate) fn new<'a>(
        name: &str,
        parameters: impl IntoIterator<Item = (&'a str, Type)>,
    ) -> Self {
        let mut names = Vec::new();
        let mut slice_labels = Vec::new();
        let mut pointers = Vec::new();
        let mut types = Vec::new();
        for (parameter, (parameter_name, ty)) in parameters.into_iter().enumerate() {
            names.push(parameter_name.to_owned());
            types.push(ty);
            slice_labels.push(match ty {
                Type::Slice { .. } | Type::Tensor { .. } => {
                    Label::new(&format!("parameter `{parameter_name}` of kernel `{name}`"))
                }
                _ => Label::new(name),
            });
            ty.for_each_pointer(&mut |offset, mutable| {
                let access = Access::through_pointer(mutable);
                pointers.push(Pointer { parameter, offset, access });
            });
        }
        Self {
            name: name.to_owned(),
            label: Label::new(name),
            options: KernelOptions::default(),
            parameters: names,
            types,
            slice_labels,
            pointers,
            guard: None,
        }
    }
}
