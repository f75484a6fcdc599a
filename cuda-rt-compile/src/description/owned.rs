//! The description of a kernel that is made while the program runs.

use std::collections::BTreeMap;
use std::ptr;

use super::{
    Define, EmbeddedHeader, Form, Kernel, KernelOptions, Parameter, TemplateArgument, Text, Unit,
    Variable,
};

/// A [`Kernel`] and its [`Unit`], with everything owned.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each field is that of a `Kernel` or of its `Unit`")]
pub struct OwnedKernel {
    pub name: String,
    pub file: String,
    pub line: u32,
    pub form: Form<String>,
    pub parameters: Vec<Parameter<String>>,
    pub template_arguments: Vec<TemplateArgument>,
    pub options: KernelOptions,
    pub sources: Vec<Text<String>>,
    pub linked: Vec<Text<String>>,
    pub include_dirs: Vec<String>,
    pub headers: Vec<EmbeddedHeader<String>>,
    pub defines: Defines,
    pub compiler_options: Vec<String>,
    /// The other kernels of its module, which may bring types that the source uses.
    pub siblings: Vec<&'static Kernel<'static>>,
    pub variables: &'static [&'static Variable<'static>],
}

/// Macros, under their names without any list of parameters.
#[derive(Clone, Debug, Default)]
pub struct Defines(BTreeMap<String, Define<String>>);

impl Defines {
    /// Adds a macro, in place of any of that name.
    pub fn set(&mut self, define: Define<String>) {
        self.0.insert(define.name.split('(').next().unwrap_or_default().to_owned(), define);
    }
}

impl OwnedKernel {
    /// A copy of a kernel that a macro described.
    pub fn copy_of(kernel: &'static Kernel<'static>) -> Self {
        let own = |text: &&str| (*text).to_owned();
        let unit = kernel.unit;
        let mut defines = Defines::default();
        unit.defines.iter().for_each(|define| defines.set(define.map(own)));
        Self {
            name: kernel.name.into(),
            file: kernel.file.into(),
            line: kernel.line,
            form: kernel.form.map(own),
            parameters: kernel.parameters.iter().map(|parameter| parameter.map(own)).collect(),
            template_arguments: kernel.template_arguments.to_vec(),
            options: kernel.options,
            sources: unit.sources.iter().map(|source| source.map(own)).collect(),
            linked: unit.linked.iter().map(|file| file.map(own)).collect(),
            include_dirs: unit.include_dirs.iter().map(own).collect(),
            headers: unit.headers.iter().map(|header| header.map(own)).collect(),
            defines,
            compiler_options: unit.options.iter().map(own).collect(),
            siblings: unit.kernels.iter().copied().filter(|it| !ptr::eq(*it, kernel)).collect(),
            variables: unit.variables,
        }
    }

    /// Calls `read` with the description in its borrowed form.
    pub fn describe<R>(&self, read: impl FnOnce(&Kernel<'_>) -> R) -> R {
        let lend = String::as_str;
        let unit = Unit {
            name: &self.name,
            sources: &self.sources.iter().map(|it| it.map(lend)).collect::<Vec<_>>(),
            linked: &self.linked.iter().map(|it| it.map(lend)).collect::<Vec<_>>(),
            include_dirs: &self.include_dirs.iter().map(lend).collect::<Vec<_>>(),
            headers: &self.headers.iter().map(|it| it.map(lend)).collect::<Vec<_>>(),
            defines: &self.defines.0.values().map(|it| it.map(lend)).collect::<Vec<_>>(),
            options: &self.compiler_options.iter().map(lend).collect::<Vec<_>>(),
            kernels: &self.siblings,
            variables: self.variables,
        };
        read(&Kernel {
            unit: &unit,
            name: &self.name,
            file: &self.file,
            line: self.line,
            form: self.form.map(lend),
            parameters: &self.parameters.iter().map(|it| it.map(lend)).collect::<Vec<_>>(),
            template_arguments: &self.template_arguments,
            options: self.options,
        })
    }
}

// Each `map` converts the strings of a part, from borrowed to owned or back.

impl<S> Text<S> {
    fn map<'s, T>(&'s self, convert: impl Fn(&'s S) -> T) -> Text<T> {
        Text { text: convert(&self.text), file: convert(&self.file), line: self.line }
    }
}

impl<S> EmbeddedHeader<S> {
    fn map<'s, T>(&'s self, convert: impl Fn(&'s S) -> T) -> EmbeddedHeader<T> {
        EmbeddedHeader { name: convert(&self.name), text: convert(&self.text) }
    }
}

impl<S> Define<S> {
    fn map<'s, T>(&'s self, convert: impl Fn(&'s S) -> T) -> Define<T> {
        Define { name: convert(&self.name), value: convert(&self.value), number: self.number }
    }
}

impl<S> Parameter<S> {
    fn map<'s, T>(&'s self, convert: impl Fn(&'s S) -> T) -> Parameter<T> {
        Parameter { name: convert(&self.name), ty: self.ty, grid_constant: self.grid_constant }
    }
}

impl<S> Form<S> {
    fn map<'s, T>(&'s self, convert: impl Fn(&'s S) -> T) -> Form<T> {
        match self {
            Self::Body(text) => Form::Body(text.map(convert)),
            Self::Declared { cpp_name } => {
                Form::Declared { cpp_name: cpp_name.as_ref().map(convert) }
            }
        }
    }
}
