//! A translation unit, its kernels and its variables, as the macros record them.
//!
//! The macros emit these with the lifetime `'static`. Source made at run time borrows instead.

use std::fmt;

use super::types::{TemplateArgument, Type, instance_name};

/// C++ text, and the place where its first line stands.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    /// The C++.
    pub text: &'a str,
    /// The `.rs` or `.cu` file that holds it.
    pub file: &'a str,
    /// The line of that file on which it starts, from 1.
    pub line: u32,
}

/// A user's header, held in memory.
#[derive(Clone, Copy, Debug)]
pub struct EmbeddedHeader<'a> {
    /// The name, exactly as `#include` lines spell it.
    pub name: &'a str,
    /// The contents.
    pub text: &'a str,
}

/// A preprocessor macro.
#[derive(Clone, Copy, Debug)]
pub struct Define<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its replacement text.
    pub value: &'a str,
}

/// One translation unit: a `#[kernel]` function or a `#[kernels]` module.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    /// The function's or the module's name.
    pub name: &'a str,
    /// The C++ at file scope, in order: helpers, then the source or the file.
    pub sources: &'a [Text<'a>],
    /// The user's headers that the sources and bodies include, however indirectly.
    pub headers: &'a [EmbeddedHeader<'a>],
    /// Macros that are defined before the first source.
    pub defines: &'a [Define<'a>],
    /// Options for NVRTC.
    pub options: &'a [&'a str],
    /// The kernels that are not generic. They are compiled and proved together.
    pub kernels: &'a [&'a Kernel<'a>],
    /// The `__constant__` and `__device__` variables that Rust declares.
    pub variables: &'a [&'a Variable<'a>],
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
    /// Its statements, in the body form. Without them, the unit's sources define the kernel.
    pub body: Option<Text<'a>>,
    /// Its name in C++, where that is not `name`.
    ///
    /// `{T}` stands for the argument of the generic parameter `T`: as Rust spells it when joined
    /// to an identifier (`affine_{T}`), and otherwise as C++ does (`scan<{T}, 4>`). A name with no
    /// such placeholder and no `<` gets all the template arguments appended.
    pub cpp_name: Option<&'a str>,
    /// Its parameters.
    pub parameters: &'a [Parameter<'a>],
    /// The arguments of this instance.
    pub template_arguments: &'a [TemplateArgument],
    /// The only block shape that it may be launched with.
    pub block: Option<[u32; 3]>,
    /// The dynamic shared memory that it needs, in bytes.
    pub shared_bytes: u32,
    /// Its `__launch_bounds__`, in the body form.
    pub launch_bounds: Option<LaunchBounds>,
}

impl Kernel<'_> {
    /// The kernel's name in Rust, with the generic arguments of this instance.
    pub fn instance_name(&self) -> String {
        instance_name(self.name, self.template_arguments)
    }
}

/// A parameter of a [`Kernel`].
#[derive(Clone, Copy, Debug)]
pub struct Parameter<'a> {
    /// Its name in Rust, without `r#`.
    pub name: &'a str,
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
