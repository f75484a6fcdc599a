//! The one description of a kernel, which the macros write and everything else reads.
//!
//! The macros emit descriptions with the lifetime `'static`, and source made at run time keeps an
//! `owned` one. `types` describes a Rust type and `define` a macro. `identity` says when two
//! descriptions are the same kernel, for bundles and tuning results. `role` is for elementwise kernels.
//!
//! A new option is a field of [`KernelOptions`], and a new form a variant of [`Form`]. The compiler
//! then points at the places that must decide what it means.

mod define;
mod identity;
mod owned;
mod role;
mod types;

use std::{fmt, ptr};

pub use define::{Define, Number};
pub use identity::Fingerprint;
pub(crate) use identity::identity;
pub use owned::{Defines, OwnedKernel};
pub use role::{Reduction, Role};
pub(crate) use types::Kind;
pub use types::{
    Enum, Field, Opaque, Origin, SLICE_BYTES, Scalar, Struct, TemplateArgument, TemplateValue,
    Type, Variant,
};

/// C++ text, and the place where its first line stands.
#[derive(Clone, Copy, Debug)]
pub struct Text<S> {
    /// The C++.
    pub text: S,
    /// The `.rs` or `.cu` file that holds it.
    pub file: S,
    /// The line of that file on which it starts, from 1.
    pub line: u32,
}

impl Text<&str> {
    /// The last line of its file that it has anything on.
    pub(crate) fn last_line(&self) -> u32 {
        self.line.saturating_add(self.text.trim_end().matches('\n').count() as u32)
    }
}

/// A user's header, held in memory.
#[derive(Clone, Copy, Debug)]
pub struct EmbeddedHeader<S> {
    /// The name, exactly as `#include` lines spell it.
    pub name: S,
    /// The contents.
    pub text: S,
}

/// One translation unit: a `#[kernel]` function or a `#[kernels]` module.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    /// The function's or the module's name.
    pub name: &'a str,
    /// The C++ at file scope, in order: helpers, then the source or the file.
    pub sources: &'a [Text<&'a str>],
    /// Further files, each of which is compiled by itself and linked to the sources.
    pub linked: &'a [Text<&'a str>],
    /// The folders in which the headers were looked for, to name when one is missing.
    pub include_dirs: &'a [&'a str],
    /// The user's headers that the sources and bodies include, however indirectly.
    pub headers: &'a [EmbeddedHeader<&'a str>],
    /// Macros that are defined before the first source.
    pub defines: &'a [Define<&'a str>],
    /// Options for NVRTC.
    pub options: &'a [&'a str],
    /// The kernels that are not generic. They are compiled and proved together.
    pub kernels: &'a [&'a Kernel<'a>],
    /// The `__constant__` and `__device__` variables that Rust declares.
    pub variables: &'a [&'a Variable<'a>],
}

impl<'a> Unit<'a> {
    /// The text of each source and header.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let sources = self.sources.iter().chain(self.linked).map(|source| source.text);
        sources.chain(self.headers.iter().map(|header| header.text))
    }
}

/// Leaves out the kernels and variables, which refer back to the unit.
impl fmt::Debug for Unit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unit").field("name", &self.name).finish_non_exhaustive()
    }
}

/// One kernel, or one instance of a generic kernel.
#[derive(Clone, Copy, Debug)]
pub struct Kernel<'a> {
    /// The translation unit that it belongs to.
    pub unit: &'a Unit<'a>,
    /// Its name in Rust.
    pub name: &'a str,
    /// The `.rs` file that declares it.
    pub file: &'a str,
    /// The line of that declaration.
    pub line: u32,
    /// Where its C++ is.
    pub form: Form<&'a str>,
    /// Its parameters.
    pub parameters: &'a [Parameter<&'a str>],
    /// The arguments of this instance.
    pub template_arguments: &'a [TemplateArgument],
    /// What its attribute says besides.
    pub options: KernelOptions,
}

impl Kernel<'_> {
    /// The kernel's name in Rust, with the generic arguments of this instance.
    pub fn instance_name(&self) -> String {
        types::instance_name(self.name, self.template_arguments)
    }

    /// The types of its parameters and of its generic arguments.
    pub(crate) fn types(&self) -> impl Iterator<Item = Type> {
        let arguments = self.template_arguments.iter().map(|argument| match argument.value {
            TemplateValue::Type(ty) => ty,
            TemplateValue::Const(scalar, _) => Type::Scalar(scalar),
        });
        self.parameters.iter().map(|parameter| parameter.ty).chain(arguments)
    }
}

/// Who writes a kernel's `__global__` function.
#[derive(Clone, Copy, Debug)]
pub enum Form<S> {
    /// It is generated, around these statements.
    Body(Text<S>),
    /// The unit's sources have it.
    Declared {
        /// Its name in C++, where that is not its name in Rust.
        ///
        /// `{T}` stands for the argument of the generic parameter `T`: as Rust spells it when
        /// joined to an identifier (`affine_{T}`), and otherwise as C++ does (`scan<{T}, 4>`). A
        /// name with no such placeholder and no `<` gets all the template arguments appended.
        cpp_name: Option<S>,
    },
}

/// The options of one kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelOptions {
    /// The only block shape that it may be launched with.
    pub block: Option<[u32; 3]>,
    /// The dynamic shared memory that it needs, in bytes.
    pub shared_bytes: u32,
    /// Its `__launch_bounds__`, in the body form.
    pub launch_bounds: Option<LaunchBounds>,
    /// Whether its PTX is rewritten so that it cannot leave its arguments.
    pub checked: bool,
    /// If it is elementwise, what each parameter before the plan is. Otherwise none.
    pub roles: &'static [Role],
}

/// A parameter of a [`Kernel`].
#[derive(Clone, Copy, Debug)]
pub struct Parameter<S> {
    /// Its name in Rust, without `r#`.
    pub name: S,
    /// Its type.
    pub ty: Type,
    /// Whether the body form declares it `const __grid_constant__`.
    pub grid_constant: bool,
}

/// The arguments of `__launch_bounds__`.
#[derive(Clone, Copy, Debug)]
pub struct LaunchBounds {
    /// The most threads that a block may have.
    pub max_threads: u32,
    /// How many blocks should fit on one multiprocessor at once.
    pub min_blocks: Option<u32>,
}

/// A `__constant__` or `__device__` variable that the unit's sources define.
#[derive(Clone, Copy, Debug)]
pub struct Variable<'a> {
    /// The translation unit that it belongs to.
    pub unit: &'a Unit<'a>,
    /// Its name in C++. It may include namespaces.
    pub name: &'a str,
    /// The `.rs` file that declares it.
    pub file: &'a str,
    /// The line of that declaration.
    pub line: u32,
    /// Its type.
    pub ty: Type,
}

/// What is compiled together: a unit, and perhaps an instance or a variable that it does not list.
#[derive(Clone)]
pub(crate) struct Contents<'a> {
    pub(crate) unit: &'a Unit<'a>,
    pub(crate) kernels: Vec<&'a Kernel<'a>>,
    pub(crate) variables: Vec<&'a Variable<'a>>,
}

impl<'a> Contents<'a> {
    pub(crate) fn of(unit: &'a Unit<'a>) -> Self {
        Self { unit, kernels: unit.kernels.to_vec(), variables: unit.variables.to_vec() }
    }

    /// The kernel that alone is ever taken from the image: an instance, a kernel that is made at run
    /// time, or a lone `#[kernel]`. Any others are only there for the types that they bring.
    pub(crate) fn sole_kernel(&self) -> Option<&'a Kernel<'a>> {
        let last = *self.kernels.last()?;
        let is_listed = self.unit.kernels.iter().any(|listed| ptr::eq(*listed, last));
        let is_lone = self.unit.kernels.len() == 1 && self.unit.name == last.name;
        (!is_listed || is_lone).then_some(last)
    }

    /// Whether any of the kernels is checked.
    pub(crate) fn has_checked(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.options.checked)
    }

    /// Every type that the kernels and the variables name.
    pub(crate) fn types(&self) -> impl Iterator<Item = Type> {
        let of_kernels = self.kernels.iter().flat_map(|kernel| kernel.types());
        of_kernels.chain(self.variables.iter().map(|variable| variable.ty))
    }
}
