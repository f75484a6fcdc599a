//! Kernels that are made while the program runs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Mutex;

use cuda_rt_compile::Target;
use cuda_rt_compile::signature::{
    self, Define, EmbeddedHeader, Kernel, LaunchBounds, Parameter, Proved, TemplateArgument, Text,
    Type, Unit, Variable,
};

use super::handle::launch_signature;
use super::{KernelHandle, TypedKernel};
use crate::handle::lock;
use crate::launch::comma_separated;
use crate::module::{Function, Module};
use crate::types::KernelParams;
use crate::{Context, Error, Result};

impl KernelHandle {
    /// This kernel with more defines, which replace any of the same name.
    ///
    /// `Params` repeats the kernel's parameter types. The new kernel has its own copy of the
    /// source's variables.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// #[kernel(defines(STEP = 1))]
    /// fn advance(data: &mut [u32]) {
    ///     "data[threadIdx.x] += STEP;"
    /// }
    ///
    /// let stream = Context::auto()?.new_stream()?;
    /// let mut data = stream.zeros(1)?;
    /// let leap = advance_handle().with_defines::<(&mut [u32],)>([("STEP", 10)])?;
    /// unsafe { leap.launch(&stream, LaunchConfig::new(1, 1), (&mut data,))? };
    /// assert_eq!(stream.download(&data)?, [10]);
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    pub fn with_defines<Params: KernelParams>(
        &self,
        defines: impl IntoIterator<Item = (impl Into<String>, impl Display)>,
    ) -> Result<TypedKernel<Params>> {
        let mut description = self.describe(|kernel| Description::copy_of(kernel, self.siblings()));
        let declared: Vec<_> = description.parameters.iter().map(|&(_, ty, _)| ty).collect();
        if declared != Params::TYPES {
            return Err(Error::invalid(format_args!(
                "could not add defines to `{}`: it takes ({}), not ({})",
                self.name(),
                comma_separated(&declared),
                comma_separated(Params::TYPES)
            )));
        }
        for (name, value) in defines {
            description.defines.set(name.into(), value.to_string());
        }
        Ok(TypedKernel::new(description.into_handle()))
    }
}

/// Macros, under their names without any list of parameters.
#[derive(Clone, Debug, Default)]
pub(super) struct Defines(BTreeMap<String, (String, String)>);

impl Defines {
    pub(super) fn set(&mut self, name: String, value: String) {
        self.0.insert(name.split('(').next().unwrap_or_default().to_owned(), (name, value));
    }
}

/// A [`Kernel`] and its [`Unit`], with everything owned.
#[derive(Default)]
pub(super) struct Description {
    pub(super) name: String,
    pub(super) file: String,
    pub(super) line: u32,
    pub(super) sources: Vec<OwnedText>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) defines: Defines,
    pub(super) options: Vec<String>,
    pub(super) body: Option<OwnedText>,
    pub(super) cpp_name: Option<String>,
    /// Name, type, and whether it is a grid constant.
    pub(super) parameters: Vec<(String, Type, bool)>,
    pub(super) template_arguments: Vec<TemplateArgument>,
    pub(super) block: Option<[u32; 3]>,
    pub(super) shared_bytes: u32,
    pub(super) launch_bounds: Option<LaunchBounds>,
    pub(super) siblings: Siblings,
}

/// What else a kernel's `#[kernels]` module declares.
#[derive(Clone, Default)]
pub(super) struct Siblings {
    pub(super) kernels: Vec<&'static Kernel<'static>>,
    pub(super) variables: &'static [&'static Variable<'static>],
}

pub(super) struct OwnedText {
    pub(super) text: String,
    pub(super) file: String,
    pub(super) line: u32,
}

impl OwnedText {
    fn copy_of(text: &Text<'_>) -> Self {
        Self { text: text.text.into(), file: text.file.into(), line: text.line }
    }

    fn borrowed(&self) -> Text<'_> {
        Text { text: &self.text, file: &self.file, line: self.line }
    }
}

impl Description {
    pub(super) fn into_handle(self) -> KernelHandle {
        let (proved, loads) = Default::default();
        KernelHandle::of_owned(OwnedKernel { description: self, proved, loads })
    }

    fn copy_of(kernel: &Kernel<'_>, siblings: Siblings) -> Self {
        let (unit, parameters) = (kernel.unit, kernel.parameters.iter());
        let mut defines = Defines::default();
        unit.defines.iter().for_each(|it| defines.set(it.name.into(), it.value.into()));
        Self {
            name: kernel.name.into(),
            file: kernel.file.into(),
            line: kernel.line,
            sources: unit.sources.iter().map(OwnedText::copy_of).collect(),
            headers: unit.headers.iter().map(|it| (it.name.into(), it.text.into())).collect(),
            defines,
            options: unit.options.iter().map(|&option| option.into()).collect(),
            body: kernel.body.as_ref().map(OwnedText::copy_of),
            cpp_name: kernel.cpp_name.map(String::from),
            parameters: parameters.map(|it| (it.name.into(), it.ty, it.grid_constant)).collect(),
            template_arguments: kernel.template_arguments.to_vec(),
            block: kernel.block,
            shared_bytes: kernel.shared_bytes,
            launch_bounds: kernel.launch_bounds,
            siblings,
        }
    }
}

/// A description, and what has been made of it so far.
pub(super) struct OwnedKernel {
    pub(super) description: Description,
    proved: Mutex<Vec<(Target, Proved)>>,
    /// One for each context.
    loads: Mutex<Vec<(Module, Function)>>,
}

impl OwnedKernel {
    pub(super) fn describe<R>(&self, read: impl FnOnce(&Kernel<'_>) -> R) -> R {
        let it = &self.description;
        let headers = it.headers.iter().map(|(name, text)| EmbeddedHeader { name, text });
        let defines = it.defines.0.values().map(|(name, value)| Define { name, value });
        let parameters = it.parameters.iter();
        let parameters =
            parameters.map(|&(ref name, ty, grid_constant)| Parameter { name, ty, grid_constant });
        read(&Kernel {
            unit: &Unit {
                name: &it.name,
                sources: &it.sources.iter().map(OwnedText::borrowed).collect::<Vec<_>>(),
                headers: &headers.collect::<Vec<_>>(),
                defines: &defines.collect::<Vec<_>>(),
                options: &it.options.iter().map(String::as_str).collect::<Vec<_>>(),
                kernels: &it.siblings.kernels,
                variables: it.siblings.variables,
            },
            name: &it.name,
            file: &it.file,
            line: it.line,
            body: it.body.as_ref().map(OwnedText::borrowed),
            cpp_name: it.cpp_name.as_deref(),
            parameters: &parameters.collect::<Vec<_>>(),
            template_arguments: &it.template_arguments,
            block: it.block,
            shared_bytes: it.shared_bytes,
            launch_bounds: it.launch_bounds,
        })
    }

    pub(super) fn compile(&self, target: &Target) -> Result<Proved> {
        if let Some((_, proved)) = lock(&self.proved).iter().find(|(known, _)| known == target) {
            return Ok(proved.clone());
        }
        let proved = self.describe(|kernel| signature::compile_once(kernel, target))?;
        lock(&self.proved).push((*target, proved.clone()));
        Ok(proved)
    }

    pub(super) fn function(&self, context: &Context) -> Result<Function> {
        self.loaded(context, |(_, function)| function.clone())
    }

    pub(super) fn module(&self, context: &Context) -> Result<Module> {
        self.loaded(context, |(module, _)| module.clone())
    }

    fn loaded<R>(&self, context: &Context, pick: fn(&(Module, Function)) -> R) -> Result<R> {
        let is_here = |(_, function): &&(Module, Function)| function.context() == context;
        if let Some(load) = lock(&self.loads).iter().find(is_here) {
            return Ok(pick(load));
        }
        let proved = self.compile(context.target())?;
        let mut loads = lock(&self.loads);
        if let Some(load) = loads.iter().find(is_here) {
            return Ok(pick(load));
        }
        let module = Module::from_image(context, &proved.image)?;
        let function = module.load_function(&proved.symbol, self.describe(launch_signature))?;
        let load = (module, function);
        let picked = pick(&load);
        loads.push(load);
        Ok(picked)
    }
}
