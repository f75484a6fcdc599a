//! Launches whose arguments are only known while the program runs.

use std::fmt;
use std::marker::PhantomData;

use smallvec::SmallVec;

use super::{Argument, Layout};
use crate::module::Function;
use crate::types::Type;
use crate::{Error, KernelArg, KernelParam, LaunchConfig, Result, Stream};

/// How many arguments a launch handles without the heap.
const INLINE: usize = 16;

/// Arguments that are gathered one by one, for kernels that a program generates or reads in.
///
/// They are ordered and checked like those of any launch, and a list can be launched many times.
///
/// ```
/// use cuda_rt::compile::KernelSource;
/// use cuda_rt::module::ArgumentList;
/// # use cuda_rt::prelude::*;
///
/// let stream = Context::auto()?.new_stream()?;
/// let mut sum = stream.zeros::<i32>(1)?;
/// let mut arguments = ArgumentList::new();
/// arguments.push::<&mut [i32]>(&mut sum);
/// for term in [20, 22] {
///     arguments.push::<i32>(term);
/// }
///
/// let source = KernelSource::new("__global__ void add(int* sum, int a, int b) { *sum = a + b; }");
/// let add = source.handle("add", arguments.types())?.checked()?.load(stream.context())?;
/// add.launch_checked(&stream, LaunchConfig::new(1, 1), &mut arguments)?;
/// drop(arguments);
/// assert_eq!(stream.download(&sum)?, [42]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Default)]
pub struct ArgumentList<'a> {
    types: Vec<Type>,
    values: Vec<Box<dyn Erased + 'a>>,
}

/// An argument for a parameter of type `P`, with what the kernel receives of it.
struct Held<P, A: KernelArg<P>> {
    argument: A,
    raw: A::Raw,
    parameter: PhantomData<P>,
}

trait Erased {
    fn argument(&mut self) -> Argument<'_>;
}

impl<P: KernelParam, A: KernelArg<P>> Erased for Held<P, A> {
    fn argument(&mut self) -> Argument<'_> {
        self.raw = self.argument.raw();
        Argument::new(&mut self.raw, self.argument.tracked().0, Layout::of(&P::PARAM_TYPE))
            .of_view(self.argument.elements())
    }
}

impl<'a> ArgumentList<'a> {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an argument for a parameter of type `P`.
    pub fn push<P: KernelParam + 'a>(&mut self, argument: impl KernelArg<P, Raw: 'a> + 'a) {
        self.types.push(P::PARAM_TYPE);
        self.values.push(Box::new(Held { raw: argument.raw(), argument, parameter: PhantomData }));
    }

    /// The parameters that the arguments are for.
    pub fn types(&self) -> &[Type] {
        &self.types
    }
}

impl fmt::Debug for ArgumentList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ArgumentList({})", comma_separated(&self.types))
    }
}

impl Function {
    /// Launches the kernel with a list of arguments, on a stream of its context. A list for other
    /// parameters than those that were declared for the kernel is refused.
    ///
    /// # Safety
    /// The kernel must have the declared parameters, and be sound for these arguments and this
    /// launch shape. It must not write through a pointer that was declared constant.
    pub unsafe fn launch_list(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: &mut ArgumentList<'_>,
    ) -> Result<()> {
        let declared = &self.loaded.signature.types;
        if *declared != arguments.types {
            return Err(Error::invalid(format_args!(
                "could not launch `{}`: it takes ({}), and the arguments are for ({})",
                self.name(),
                comma_separated(declared),
                comma_separated(&arguments.types)
            )));
        }
        let arguments: SmallVec<[_; INLINE]> =
            arguments.values.iter_mut().map(|held| held.argument()).collect();
        let values = arguments.iter().map(|it| it.value).chain([std::ptr::null_mut()]);
        let mut values: SmallVec<[_; INLINE + 1]> = values.collect();
        // SAFETY: the arguments match the signature, and the caller vouches for the rest.
        unsafe { stream.launch_values(&self.loaded, &config, &arguments, &mut values) }
    }

    /// Like [`Function::launch_list`], for a kernel that is [checked](crate::KernelHandle::checked).
    /// Any other is refused.
    pub fn launch_checked(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: &mut ArgumentList<'_>,
    ) -> Result<()> {
        if !self.loaded.signature.options.checked {
            return Err(Error::invalid(format_args!(
                "could not launch `{}` safely: it is not checked; load what `checked` on its \
                 handle gives",
                self.name()
            )));
        }
        // SAFETY: its parameters are proved, and its guards keep it within its arguments.
        unsafe { self.launch_list(stream, config, arguments) }
    }
}

/// Types as a signature lists them.
pub(crate) fn comma_separated(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}
