//! A user's C++ expression, and the checked kernels that are made with it.

use std::any::Any;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use cuda_rt::types::KernelParams;
use cuda_rt::{CheckedKernel, KernelHandle, Result};

pub(crate) struct Expression {
    text: String,
    /// Each is a `CheckedKernel`, with the variant that it was asked for as.
    kernels: Mutex<Vec<(bool, Box<dyn Any + Send + Sync>)>>,
}

impl Expression {
    pub(crate) fn new(text: String) -> Self {
        // A macro is one line. A comment would swallow the lines after it, so such a text is left to be refused.
        let text = if text.contains("//") { text } else { text.replace(['\n', '\r'], " ") };
        Self { text, kernels: Mutex::default() }
    }

    /// The kernel of `handle`, guarded, with this as its `EXPRESSION`. `variant` tells apart two that have
    /// the same parameters.
    pub(crate) fn kernel<Params: KernelParams + 'static>(
        &self,
        handle: KernelHandle,
        variant: bool,
    ) -> Result<CheckedKernel<Params>> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        let mut alike = kernels.iter().filter(|(known, _)| *known == variant);
        if let Some(kernel) = alike.find_map(|(_, it)| it.downcast_ref::<CheckedKernel<Params>>()) {
            return Ok(kernel.clone());
        }
        let kernel = handle.with_defines::<Params>([("EXPRESSION", &self.text)])?.checked()?;
        kernels.push((variant, Box::new(kernel.clone())));
        Ok(kernel)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
