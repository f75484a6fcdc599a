//! Compiles kernels and variables with their proofs, and decides which image each lives in.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::assemble::{Assembly, Contents, assemble};
use super::claims::Site;
use super::error::SignatureError;
use super::explain::{explain, subject};
use super::symbols::{Symbols, only_symbol, state_used_by};
use super::{Kernel, Unit, Variable, exact};
use crate::{Diagnostic, Error, Image, Program, Target, check, compile};

/// A kernel or variable whose type is proved: its image, and its name there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proved {
    /// The image that defines it.
    pub image: Arc<Image>,
    /// What the driver calls it.
    pub symbol: String,
}

/// Compiles and proves a kernel that the macros described.
///
/// All kernels of a unit share one image, and so does an instance that the source has already, as
/// with a member of a family. Any other instance of a generic kernel gets an image of its own.
pub fn compile_kernel(kernel: &'static Kernel<'static>, target: &Target) -> Result<Proved, Error> {
    if let Some(position) = position_in(kernel.unit.kernels, kernel) {
        return whole_unit(kernel.unit, target)?.kernel(position, kernel);
    }
    let contents = with_kernel(kernel);
    let naming_instance = |mut error| {
        if let Error::NotBundled { program, .. } = &mut error {
            *program = kernel.instance_name();
        }
        error
    };
    if let Some(proved) = family_member(kernel, &contents, target).map_err(naming_instance)? {
        return Ok(proved);
    }
    let alone = Built::new(&contents, target).map_err(naming_instance)?;
    let mut proved = alone.kernel(contents.kernels.len() - 1, kernel)?;
    proved.image = first_of_its_kind(kernel.unit, target, proved.image);
    if kernel.unit.name == kernel.name {
        return Ok(proved);
    }
    let declared = &alone.lowered[contents.kernels.len()..];
    let Some(variable) = state_used_by(proved.image.ptx(), &proved.symbol, declared) else {
        return Ok(proved);
    };
    let whole = whole_unit(kernel.unit, target)?;
    if whole.symbols.kernels.contains(&proved.symbol) {
        return Ok(Proved { image: whole.image.clone(), symbol: proved.symbol });
    }
    Err(refusal(
        Site::Kernel(kernel),
        &format!(
            "this instance is compiled apart from its module, so it would have its own copy of \
             the variable `{variable}`. Instantiate the template in the source, or also bind the \
             instance as a function that is not generic"
        ),
    ))
}

/// Compiles and proves a variable that the macros described.
pub fn compile_variable(
    variable: &'static Variable<'static>,
    target: &Target,
) -> Result<Proved, Error> {
    let whole = whole_unit(variable.unit, target)?;
    let Some(position) = position_in(variable.unit.variables, variable) else {
        return prove_variable_in(Contents::of(variable.unit), variable, &whole.image, target);
    };
    let symbol = whole.lowered[variable.unit.kernels.len() + position].clone();
    if !whole.symbols.variables.contains(&symbol) {
        return Err(undefined_variable(variable));
    }
    Ok(Proved { image: whole.image.clone(), symbol })
}

/// Compiles and proves a kernel whose description is borrowed, and remembers nothing of it.
pub fn compile_once(kernel: &Kernel<'_>, target: &Target) -> Result<Proved, Error> {
    let contents = with_kernel(kernel);
    let position = position_in(&contents.kernels, kernel).unwrap_or_default();
    Built::new(&contents, target)?.kernel(position, kernel)
}

/// Proves the type of a variable in `image`, which `kernel` was compiled to.
pub fn prove_variable<'a>(
    kernel: &'a Kernel<'a>,
    variable: &'a Variable<'a>,
    image: &Arc<Image>,
    target: &Target,
) -> Result<Proved, Error> {
    prove_variable_in(with_kernel(kernel), variable, image, target)
}

/// Proves a unit's kernels and variables without generating code, and returns the warnings.
pub fn check_unit(unit: &Unit<'_>, target: &Target) -> Result<Vec<Diagnostic>, Error> {
    Ok(attempt(&Contents::of(unit), |program| check(program, target))?.1)
}

/// The program that proves and compiles `kernel`, with the rest of its unit.
pub fn program(kernel: &Kernel<'_>) -> Result<Program, Error> {
    Ok(assemble(&with_kernel(kernel), true)?.program)
}

fn position_in<T>(list: &[&T], item: &T) -> Option<usize> {
    list.iter().position(|&listed| ptr::eq(listed, item))
}

/// The unit of `kernel`, with the kernel last unless the unit lists it.
fn with_kernel<'a>(kernel: &'a Kernel<'a>) -> Contents<'a> {
    let mut contents = Contents::of(kernel.unit);
    if position_in(&contents.kernels, kernel).is_none() {
        contents.kernels.push(kernel);
    }
    contents
}

/// Finds an instance such as `affine_f16` in its unit's image, so that only its proof is compiled.
fn family_member(
    kernel: &'static Kernel<'static>,
    contents: &Contents<'_>,
    target: &Target,
) -> Result<Option<Proved>, Error> {
    if !kernel.cpp_name.is_some_and(|name| name.contains('{') && !name.contains('<')) {
        return Ok(None);
    }
    let (assembly, _) = attempt(contents, |program| check(program, target))?;
    // A source that needs a type from this very instance does not compile without it.
    let Ok(whole) = whole_unit(kernel.unit, target) else { return Ok(None) };
    let mut sites = assembly.claims.sites.iter().rev();
    let name = sites.find(|(site, _)| matches!(site, Site::Kernel(_))).map(|(_, name)| name);
    let symbol = name.and_then(|name| only_symbol(&whole.symbols.kernels, name));
    Ok(symbol.map(|symbol| Proved { image: whole.image.clone(), symbol: symbol.to_owned() }))
}

fn prove_variable_in<'a>(
    mut contents: Contents<'a>,
    variable: &'a Variable<'a>,
    image: &Arc<Image>,
    target: &Target,
) -> Result<Proved, Error> {
    contents.variables.push(variable);
    attempt(&contents, |program| check(program, target))?;
    match only_symbol(&Symbols::read(image.ptx()).variables, variable.name) {
        Some(symbol) => Ok(Proved { image: image.clone(), symbol: symbol.to_owned() }),
        None => Err(undefined_variable(variable)),
    }
}

fn undefined_variable(variable: &Variable<'_>) -> Error {
    refusal(
        Site::Variable(variable),
        "the compiled code has no such variable; define it as `__constant__` or `__device__`, \
         without `extern`, and give its name with its namespaces",
    )
}

fn refusal(site: Site<'_>, problem: &str) -> Error {
    SignatureError::new(format!("{}: {problem}", subject(site))).into()
}

/// An image, and what it defines.
struct Built {
    image: Arc<Image>,
    /// The symbols of the kernels, and then those of the variables.
    lowered: Vec<String>,
    symbols: Symbols,
}

impl Built {
    fn new(contents: &Contents<'_>, target: &Target) -> Result<Self, Error> {
        let short = exact::program(contents);
        let (program, image) = match short.map(|program| (compile(&program, target), program)) {
            Some((Ok(image), program)) => (program, image),
            Some((Err(error), _)) if error.diagnostics().is_empty() => return Err(error),
            _ => {
                let (assembly, image) = attempt(contents, |program| compile(program, target))?;
                (assembly.program, image)
            }
        };
        let expressions = program.name_expressions.iter();
        let lowered = expressions.map(|it| image.lowered_name(it).unwrap_or_default().to_owned());
        Ok(Self { lowered: lowered.collect(), symbols: Symbols::read(image.ptx()), image })
    }

    fn kernel(&self, position: usize, kernel: &Kernel<'_>) -> Result<Proved, Error> {
        let symbol = self.lowered[position].clone();
        if !self.symbols.kernels.contains(&symbol) {
            return Err(refusal(
                Site::Kernel(kernel),
                "the source declares it but does not define it; add its body, or name the file \
                 that has it",
            ));
        }
        Ok(Proved { image: self.image.clone(), symbol })
    }
}

/// The image of a unit's own kernels. Remembering it spares each of 200 kernels assembling all 200.
fn whole_unit(unit: &'static Unit<'static>, target: &Target) -> Result<Arc<Built>, Error> {
    type Known = HashMap<(usize, Target), Arc<Built>>;
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (ptr::from_ref(unit).addr(), *target);
    if let Some(built) = known().get(&key) {
        return Ok(built.clone());
    }
    let built = Arc::new(Built::new(&Contents::of(unit), target)?);
    Ok(known().entry(key).or_insert(built).clone())
}

/// The first image with this code that an instance in `unit` was given.
///
/// A context loads each image once, by its address. The compiler forgets old images, and a second
/// one for the same instance would become a second module, with variables of its own.
fn first_of_its_kind(
    unit: &'static Unit<'static>,
    target: &Target,
    image: Arc<Image>,
) -> Arc<Image> {
    type Known = HashMap<(usize, Target), Vec<Arc<Image>>>;
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let images = known.entry((ptr::from_ref(unit).addr(), *target)).or_default();
    if let Some(first) = images.iter().find(|first| first.ptx() == image.ptx()) {
        return first.clone();
    }
    images.push(image.clone());
    image
}

/// Assembles a program and runs the compiler on it.
///
/// A macro or one of CUDA's headers can define a type where our reading of the source does not see
/// it. If a definition of ours collides with one, a second attempt generates none.
fn attempt<'a, T>(
    contents: &Contents<'a>,
    run: impl Fn(&Program) -> Result<T, Error>,
) -> Result<(Assembly<'a>, T), Error> {
    let mut assembly = assemble(contents, true)?;
    let mut outcome = run(&assembly.program);
    if assembly.generated_types && outcome.as_ref().is_err_and(is_redefinition) {
        assembly = assemble(contents, false)?;
        outcome = run(&assembly.program);
    }
    match outcome {
        Ok(output) => Ok((assembly, output)),
        Err(error) => Err(explain(&assembly.claims, error.diagnostics()).map_or(error, Into::into)),
    }
}

fn is_redefinition(error: &Error) -> bool {
    const SIGNS: [&str; 4] = ["already been", "redeclar", "is ambiguous", "incompatible with"];
    let mut messages = error.diagnostics().iter().map(|diagnostic| &diagnostic.message);
    messages.any(|message| SIGNS.iter().any(|sign| message.contains(sign)))
}
