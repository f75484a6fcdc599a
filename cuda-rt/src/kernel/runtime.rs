//! Kernels that are made while the program runs.

use std::fmt::Display;
use std::sync::Mutex;

use cuda_rt_compile::Target;
use cuda_rt_compile::description::OwnedKernel;
use cuda_rt_compile::signature::{self, Proved};

use super::define::define;
use super::handle::load_proved;
use super::{KernelHandle, TypedKernel};
use crate::launch::comma_separated;
use crate::module::{Function, Module};
use crate::sync::lock;
use crate::types::KernelParams;
use crate::{Context, Error, Result};

impl KernelHandle {
    /// This kernel with more defines, which replace any of the same name.
    ///
    /// `Params` repeats the kernel's parameter types. The new kernel has its own copy of the
    /// source's variables. Values are taken as by [`KernelSource::define`](crate::compile::KernelSource::define).
    /// A checked kernel stays checked, and [`TypedKernel::checked`] gives it a safe launch.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// #[kernel(checked, defines(STEP = 1))]
    /// fn advance(data: &mut [u32]) {
    ///     "data[threadIdx.x] += STEP;"
    /// }
    ///
    /// let stream = Context::auto()?.new_stream()?;
    /// let mut data = stream.zeros(1)?;
    /// let leap = advance_handle().with_defines::<(&mut [u32],)>([("STEP", 10)])?.checked()?;
    /// leap.launch(&stream, LaunchConfig::new(1, 1), (&mut data,))?;
    /// assert_eq!(stream.download(&data)?, [10]);
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    pub fn with_defines<Params: KernelParams>(
        &self,
        defines: impl IntoIterator<Item = (impl Into<String>, impl Display)>,
    ) -> Result<TypedKernel<Params>> {
        let mut description = self.to_description();
        let declared: Vec<_> = description.parameters.iter().map(|it| it.ty).collect();
        if declared != Params::TYPES {
            return Err(Error::invalid(format_args!(
                "could not add defines to `{}`: it takes ({}), not ({})",
                self.name(),
                comma_separated(&declared),
                comma_separated(Params::TYPES)
            )));
        }
        for (name, value) in defines {
            description.defines.set(define(name.into(), &value));
        }
        Ok(TypedKernel::new(Self::of_description(description)))
    }
}

/// A description, and what has been made of it so far.
pub(super) struct RuntimeKernel {
    pub(super) description: OwnedKernel,
    proved: Mutex<Vec<(Target, Proved)>>,
    /// One for each context.
    loads: Mutex<Vec<(Module, Function)>>,
}

impl RuntimeKernel {
    pub(super) fn new(description: OwnedKernel) -> Self {
        Self { description, proved: Mutex::default(), loads: Mutex::default() }
    }

    pub(super) fn compile(&self, target: &Target) -> Result<Proved> {
        if let Some((_, proved)) = lock(&self.proved).iter().find(|(known, _)| known == target) {
            return Ok(proved.clone());
        }
        let proved = self.description.describe(|kernel| signature::compile_once(kernel, target))?;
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
        let load = context.with_accepted_image(|target| {
            let proved = self.compile(target)?;
            let module = Module::from_image(context, &proved.image)?;
            let compile = |target: &Target| self.compile(target);
            let function = self
                .description
                .describe(|kernel| load_proved(&module, kernel, &proved, &compile))?;
            Ok((module, function))
        })?;
        let mut loads = lock(&self.loads);
        // If another thread was faster, its module is the one whose variables count.
        if let Some(load) = loads.iter().find(is_here) {
            return Ok(pick(load));
        }
        let picked = pick(&load);
        loads.push(load);
        Ok(picked)
    }
}
