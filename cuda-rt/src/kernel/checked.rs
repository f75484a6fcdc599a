//! Kernels whose code is guarded.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Write};
use std::ops::Deref;
use std::sync::Mutex;

use cuda_rt_compile::description::Kernel;
use cuda_rt_compile::signature::{self, Guarding};

use super::{KernelHandle, TypedKernel};
use crate::context::{Guard, Signature};
use crate::debug::CHECK_VARIABLE;
use crate::order::{Label, Legend};
use crate::sync::lock;
use crate::types::KernelArgs;
use crate::{LaunchConfig, Result, Stream};

/// A kernel that is made at run time and cannot leave its arguments, so that its launch is safe.
/// It comes from [`TypedKernel::checked`], and dereferences to its [`KernelHandle`].
///
/// ```
/// use cuda_rt::compile::KernelSource;
/// use cuda_rt::prelude::*;
///
/// let source = KernelSource::new("__global__ void number(int* x) { x[threadIdx.x] = threadIdx.x; }");
/// let number = source.kernel::<(&mut [i32],)>("number")?.checked()?;
///
/// let stream = Context::auto()?.new_stream()?;
/// let mut x = stream.zeros(3)?;
/// number.launch(&stream, LaunchConfig::new(1, 3), (&mut x,))?;
/// assert_eq!(stream.download(&x)?, [0, 1, 2]);
///
/// number.launch(&stream, LaunchConfig::new(1, 4), (&mut x,))?;
/// assert_eq!(stream.synchronize().unwrap_err().kind(), cuda_rt::ErrorKind::BadIndex);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct CheckedKernel<Params>(TypedKernel<Params>);

impl KernelHandle {
    /// This kernel with the option `checked`. Unless it has that already, the result is a new
    /// kernel, with its own copy of the source's variables.
    ///
    /// Parameters that hold pointers are refused here, and what cannot be guarded when it compiles.
    /// [`Function::launch_checked`](crate::module::Function::launch_checked) launches it.
    pub fn checked(&self) -> Result<KernelHandle> {
        self.describe(signature::check_parameters)?;
        if self.describe(|kernel| kernel.options.checked) {
            return Ok(self.clone());
        }
        let mut description = self.to_description();
        description.options.checked = true;
        Ok(Self::of_description(description))
    }
}

impl<Params> TypedKernel<Params> {
    /// The kernel as [`KernelHandle::checked`] makes it, with a safe launch. Its slices bind to
    /// C++ pointers too.
    pub fn checked(&self) -> Result<CheckedKernel<Params>> {
        Ok(CheckedKernel(TypedKernel::new(KernelHandle::checked(self)?)))
    }
}

impl<Params> CheckedKernel<Params> {
    /// Launches the kernel with a tuple of arguments.
    #[inline]
    pub fn launch(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: impl KernelArgs<Params>,
    ) -> Result<()> {
        // SAFETY: its guards keep the kernel within its arguments.
        unsafe { self.0.launch(stream, config, arguments) }
    }
}

impl<Params> Deref for CheckedKernel<Params> {
    type Target = KernelHandle;

    fn deref(&self) -> &KernelHandle {
        &self.0
    }
}

impl<Params> Clone for CheckedKernel<Params> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Params> fmt::Debug for CheckedKernel<Params> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CheckedKernel").field(&self.name()).finish()
    }
}

/// What the launches of `kernel` need for its guards, if it has any.
pub(super) fn guard_of(
    kernel: &Kernel<'_>,
    signature: &Signature,
    guarding: &Guarding,
) -> Option<Guard> {
    let Guarding::On(guard) = guarding else {
        assert!(!kernel.options.checked, "the checked `{}` has no guards", signature.name);
        if let Guarding::Refused(reason) = guarding {
            say_once(format!("{CHECK_VARIABLE} leaves `{}` unguarded: {reason}", signature.name));
        }
        return None;
    };
    let (label, legend) = Label::of_legend(Legend {
        kernel: signature.name.clone(),
        parameters: signature.parameters.clone(),
        sites: guard.sites.clone(),
    });
    Some(Guard { label, knows_allocations: guard.contract.allocations, _legend: legend })
}

/// Each context loads a kernel anew.
fn say_once(message: String) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&SAID).insert(message.clone()) {
        let _ = writeln!(io::stderr(), "cuda-rt: {message}");
    }
}
