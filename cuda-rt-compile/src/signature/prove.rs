//! Decides which image each kernel and variable lives in, and finds its symbol there.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use super::assemble::{Plan, assemble};
use super::build::build;
use super::claims::{MANAGED, Site};
use super::guarding::{self, Guarding};
use super::symbols::{Symbols, only_symbol, state_used_by};
use crate::description::{Contents, Form, Kernel, Unit, Variable, identity};
use crate::engine::Depth;
use crate::source::plain_name;
use crate::{Diagnostic, Error, Image, Program, Provenance, Target};

/// A kernel or variable whose type is proved: its image, and its name there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proved {
    /// The image that defines it.
    pub image: Arc<Image>,
    /// What the driver calls it.
    pub symbol: String,
    /// For a kernel, whether that is a guarded copy.
    pub guarding: Guarding,
}

impl Proved {
    fn as_written(image: &Arc<Image>, symbol: &str) -> Self {
        Self { image: image.clone(), symbol: symbol.to_owned(), guarding: Guarding::Off }
    }
}

/// Compiles and proves a kernel that the macros described.
///
/// All kernels of a unit share one image, and so does an instance that the source has already, as
/// with a member of a family. Any other instance of a generic kernel gets an image of its own.
pub fn compile_kernel(kernel: &'static Kernel<'static>, target: &Target) -> Result<Proved, Error> {
    if let Some(position) = position_in(kernel.unit.kernels, kernel) {
        return match whole_unit(kernel.unit, target) {
            Ok(whole) => whole.kernel(position, kernel, target),
            Err(error) => apart_from_its_unit(kernel, target, error),
        };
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
    let instance = Some(identity(&contents));
    let alone = remembered(kernel.unit, instance, target, || Built::new(&contents, target));
    let alone = alone.map_err(naming_instance)?;
    let position = contents.kernels.len() - 1;
    let proved = alone.kernel(position, kernel, target)?;
    if kernel.unit.name == kernel.name {
        return Ok(proved);
    }
    let declared = alone.lowered.get(contents.kernels.len()..).unwrap_or_default();
    let Some(variable) = state_used_by(proved.image.ptx(), &proved.symbol, declared) else {
        return Ok(proved);
    };
    let variable = plain_name(&variable);
    let whole = whole_unit(kernel.unit, target)?;
    let symbol = &alone.lowered[position];
    // The module's own symbols prove nothing here, since a source can give a kernel any name.
    let copy = guarding::wanted_copy(kernel, symbol, target);
    let mut listed = kernel.unit.kernels.iter().zip(&whole.lowered);
    if copy.is_some()
        && listed.any(|(it, symbol)| guarding::wanted_copy(it, symbol, target) == copy)
    {
        return whole.entry(symbol, kernel, target);
    }
    let remedy = if kernel.options.checked {
        "Also bind the instance as a checked function that is not generic"
    } else if whole.symbols.kernels.contains(symbol) {
        let mut proved = Proved::as_written(&whole.image, symbol);
        if target.guards_all() {
            proved.guarding = Guarding::Refused(format!(
                "it shares `{variable}` with its module; also bind the instance as a function \
                 that is not generic"
            ));
        }
        return Ok(proved);
    } else {
        "Instantiate the template in the source, or also bind the instance as a function that is \
         not generic"
    };
    let instance = plain_name(symbol);
    Err(refusal(
        Site::Kernel(kernel),
        &format!(
            "this instance is compiled apart from its module, so it would have its own copy of \
             the variable `{variable}`. {remedy}, with `#[kernel(name = {instance:?})]`"
        ),
    ))
}

/// Compiles a kernel of a file alone, since `error` may be that of another, such as one for a later GPU.
fn apart_from_its_unit(
    kernel: &'static Kernel<'static>,
    target: &Target,
    error: Error,
) -> Result<Proved, Error> {
    let may_be_anothers = matches!(error, Error::Compile { .. } | Error::NotBundled { .. });
    if !may_be_anothers || kernel.unit.kernels.len() < 2 || matches!(kernel.form, Form::Body(_)) {
        return Err(error);
    }
    let contents = Contents { unit: kernel.unit, kernels: vec![kernel], variables: Vec::new() };
    let instance = Some(identity(&contents));
    let alone = match remembered(kernel.unit, instance, target, || Built::new(&contents, target)) {
        Err(Error::NotBundled { .. }) => return Err(error),
        alone => alone?,
    };
    let proved = alone.kernel(0, kernel, target)?;
    // It must not get a copy of its own of what the module's kernels share.
    let variables = kernel.unit.variables.iter();
    let declared: Vec<_> = variables
        .filter_map(|it| only_symbol(&alone.symbols.variables, it.name))
        .map(str::to_owned)
        .collect();
    match state_used_by(proved.image.ptx(), &proved.symbol, &declared) {
        Some(_) => Err(error),
        None => Ok(proved),
    }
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
    let symbol =
        whole.lowered.get(variable.unit.kernels.len() + position).cloned().unwrap_or_default();
    if !whole.symbols.variables.contains(&symbol) {
        return Err(undefined_variable(variable));
    }
    Ok(Proved::as_written(&whole.image, &symbol))
}

/// Compiles and proves a kernel whose description is borrowed.
///
/// An image has all the kernels of its source that are no templates. While one is in use, another
/// of those is only proved.
pub fn compile_once(kernel: &Kernel<'_>, target: &Target) -> Result<Proved, Error> {
    let contents = with_kernel(kernel);
    let position = position_in(&contents.kernels, kernel).unwrap_or_default();
    let key = sharing_key(&contents, target);
    let images = || {
        static IMAGES: Mutex<Vec<(SharingKey, Weak<Image>)>> = Mutex::new(Vec::new());
        IMAGES.lock().unwrap_or_else(PoisonError::into_inner)
    };
    let shared = images()
        .iter()
        .filter(|(known, _)| Some(*known) == key)
        .find_map(|(_, image)| image.upgrade());
    if let (Some(image), Form::Declared { cpp_name }) = (shared, kernel.form)
        && let Some(symbol) =
            only_symbol(&Symbols::of(&image, kernel.unit)?.kernels, cpp_name.unwrap_or(kernel.name))
        && build(&contents, target, Depth::Syntax).is_ok()
    {
        return Ok(Proved::as_written(&image, symbol));
    }
    let proved = Built::new(&contents, target)?.kernel(position, kernel, target)?;
    if let Some(key) = key.filter(|_| proved.image.provenance() != Provenance::Bundle) {
        let mut images = images();
        images.retain(|(_, image)| image.strong_count() > 0);
        images.push((key, Arc::downgrade(&proved.image)));
    }
    Ok(proved)
}

type SharingKey = (u128, Target);

/// What the kernels of one source have in common, unless this one's image could be another's.
fn sharing_key(contents: &Contents<'_>, target: &Target) -> Option<SharingKey> {
    let [kernel] = contents.kernels[..] else { return None };
    // A guarded copy is made for one list of parameters.
    if kernel.options.checked || target.guards_all() {
        return None;
    }
    // A bundle has to have each kernel by itself, since they may be used in any order.
    let is_plain = matches!(kernel.form, Form::Declared { .. }) && target.recorder().is_none();
    let adds_nothing = is_plain && !assemble(contents, Plan::first(contents)).ok()?.generated_types;
    let source = Contents { unit: contents.unit, kernels: Vec::new(), variables: Vec::new() };
    adds_nothing.then(|| (identity(&source), *target))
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
    Ok(build(&Contents::of(unit), target, Depth::Syntax)?.warnings().to_vec())
}

/// The program of a unit's sources, with nothing to prove.
pub(crate) fn bare_program(unit: &Unit<'_>) -> Result<Program, Error> {
    let contents = Contents { unit, kernels: Vec::new(), variables: Vec::new() };
    Ok(assemble(&contents, Plan::first(&contents))?.program)
}

/// The program that proves and compiles `kernel`, with the rest of its unit.
pub fn program(kernel: &Kernel<'_>) -> Result<Program, Error> {
    let contents = with_kernel(kernel);
    Ok(assemble(&contents, Plan::first(&contents))?.program)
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
/// That image has no guarded copy of it.
fn family_member(
    kernel: &'static Kernel<'static>,
    contents: &Contents<'_>,
    target: &Target,
) -> Result<Option<Proved>, Error> {
    let Form::Declared { cpp_name: Some(pattern) } = kernel.form else { return Ok(None) };
    if !pattern.contains('{') || pattern.contains('<') || guarding::is_wanted(kernel, target) {
        return Ok(None);
    }
    build(contents, target, Depth::Syntax)?;
    let assembly = assemble(contents, Plan::first(contents))?;
    // A source that needs a type from this very instance does not compile without it.
    let Ok(whole) = whole_unit(kernel.unit, target) else { return Ok(None) };
    let mut sites = assembly.claims.sites.iter().rev();
    let name = sites.find(|(site, _)| matches!(site, Site::Kernel(_))).map(|(_, name)| name);
    let symbol = name.and_then(|name| only_symbol(&whole.symbols.kernels, name));
    symbol.map(|symbol| whole.entry(symbol, kernel, target)).transpose()
}

fn prove_variable_in<'a>(
    mut contents: Contents<'a>,
    variable: &'a Variable<'a>,
    image: &Arc<Image>,
    target: &Target,
) -> Result<Proved, Error> {
    contents.variables.push(variable);
    build(&contents, target, Depth::Syntax)?;
    match only_symbol(&Symbols::of(image, variable.unit)?.variables, variable.name) {
        Some(symbol) => Ok(Proved::as_written(image, symbol)),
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
    site.problem(problem).into()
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
        let image = build(contents, target, Depth::Code)?;
        let symbols = Symbols::of(&image, contents.unit)?;
        let mut lowered: Vec<_> =
            image.compiled().lowered_names.iter().map(|(_, symbol)| symbol.clone()).collect();
        for (symbol, variable) in
            lowered.iter_mut().skip(contents.kernels.len()).zip(&contents.variables)
        {
            if symbol.starts_with(MANAGED) {
                *symbol =
                    only_symbol(&symbols.variables, variable.name).unwrap_or_default().to_owned();
            }
        }
        Ok(Self { lowered, symbols, image })
    }

    fn kernel(
        &self,
        position: usize,
        kernel: &Kernel<'_>,
        target: &Target,
    ) -> Result<Proved, Error> {
        self.entry(self.lowered.get(position).map_or("", String::as_str), kernel, target)
    }

    /// What runs for `kernel`, for which the compiler gave `symbol`.
    fn entry(&self, symbol: &str, kernel: &Kernel<'_>, target: &Target) -> Result<Proved, Error> {
        let undefined = || {
            refusal(
                Site::Kernel(kernel),
                "the source declares it but does not define it; add its body, or name the file \
                 that has it",
            )
        };
        if symbol.is_empty() {
            return Err(undefined());
        }
        let guarding = guarding::find(kernel, symbol, &self.image, target)?;
        let symbol = match &guarding {
            Guarding::On(guard) => guard.contract.guarded_symbol.clone(),
            Guarding::Off | Guarding::Refused(_) => symbol.to_owned(),
        };
        if !self.symbols.kernels.contains(&symbol) {
            return Err(undefined());
        }
        Ok(Proved { image: self.image.clone(), symbol, guarding })
    }
}

/// The image of a unit's own kernels. Remembering it spares each of 200 kernels assembling all 200.
fn whole_unit(unit: &'static Unit<'static>, target: &Target) -> Result<Arc<Built>, Error> {
    remembered(unit, None, target, || Built::new(&Contents::of(unit), target))
}

/// The first image that a unit, or the instance in it with this identity, was given.
///
/// A context loads each image once, by its address. A second one for the same kernel would become a
/// second module, with variables of its own.
fn remembered(
    unit: &'static Unit<'static>,
    instance: Option<u128>,
    target: &Target,
    build: impl FnOnce() -> Result<Built, Error>,
) -> Result<Arc<Built>, Error> {
    type Known = HashMap<(usize, Option<u128>, Target), Arc<Built>>;
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (ptr::from_ref(unit).addr(), instance, *target);
    if let Some(built) = known().get(&key) {
        return Ok(built.clone());
    }
    let built = Arc::new(build()?);
    Ok(known().entry(key).or_insert(built).clone())
}
