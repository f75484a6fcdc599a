//! Has the PTX of checked kernels rewritten, and finds their guarded copies.
//!
//! An image lists the symbols that the compiler gave. A guarded copy's follows from that and from
//! what a launch passes, so a checked kernel finds code that expects just those arguments, or none.

use cuda_rt_ptx::Outline;
use cuda_rt_ptx::guard::{Contract, Parameter, Refusal, Sites, guard};

use super::claims::Site;
use super::linking::for_assembler;
use super::registers;
use crate::description::{Contents, Kernel, Type};
use crate::engine::format::Writer;
use crate::engine::{Compiled, assembled, is_of_device_runtime};
use crate::{Error, Image, Problem, Provenance, SignatureError, Target, find_nvrtc};

/// Whether a kernel's code is guarded.
#[derive(Clone, Debug)]
pub enum Guarding {
    /// Nobody asked for that.
    Off,
    /// It is.
    On(Guard),
    /// The target asked for it in vain, for this reason. No checked kernel ever has this.
    Refused(String),
}

/// What a launch needs to know of a guarded kernel.
#[derive(Clone, Debug)]
pub struct Guard {
    /// What it has to be given.
    pub contract: Contract,
    /// What its reports mean.
    pub sites: Sites,
}

/// Whether kernels that are not checked are guarded too. Without NVRTC there are only bundles.
pub(super) fn covers_all(target: &Target) -> bool {
    target.guards_all() && find_nvrtc(target).is_ok()
}

/// Whether `kernel` is to run as a guarded copy.
pub(super) fn is_wanted(kernel: &Kernel<'_>, target: &Target) -> bool {
    kernel.options.checked || covers_all(target)
}

/// Whether any kernel that will be taken from the image is to run as a guarded copy.
pub(super) fn is_needed(contents: &Contents<'_>, target: &Target) -> bool {
    match contents.sole_kernel() {
        Some(kernel) => is_wanted(kernel, target),
        None => contents.kernels.iter().any(|kernel| is_wanted(kernel, target)),
    }
}

/// Refuses each parameter that a checked kernel cannot have.
pub fn check_parameters(kernel: &Kernel<'_>) -> Result<(), Error> {
    let problem = |(position, ty): (usize, Type)| {
        let text = match ty {
            _ if ty.is_tensor_map() => {
                "copies through a tensor map cannot be checked; take a slice, or do without \
                 `checked`"
            }
            _ if ty.holds_pointer() => {
                "it holds a device pointer, whose bounds nobody knows; take a slice of values, \
                 which binds to a C++ pointer too, or do without `checked`"
            }
            _ => return None,
        };
        Some(Site::Parameter(kernel, position).problem(text))
    };
    let types = kernel.parameters.iter().map(|parameter| parameter.ty);
    let problems: Vec<_> = types.enumerate().filter_map(problem).collect();
    if problems.is_empty() { Ok(()) } else { Err(SignatureError { problems }.into()) }
}

/// The image with guarded copies of the kernels in `original`.
pub(super) fn rewrite(
    contents: &Contents<'_>,
    original: &Image,
    target: &Target,
) -> Result<Image, Error> {
    let unreadable = |error: cuda_rt_ptx::SyntaxError| Error::Unreadable {
        program: contents.unit.name.into(),
        cause: error.to_string(),
    };
    let outline = Outline::parse(original.ptx()).map_err(unreadable)?;
    let mut lowered_names = original.compiled().lowered_names.clone();
    for (_, symbol) in lowered_names.iter_mut().take(contents.kernels.len()) {
        // Once entries are dropped, nothing else tells which the source only declares.
        if !outline.functions.iter().any(|it| it.name == *symbol && it.body.is_some()) {
            symbol.clear();
        }
    }

    let sole = contents.sole_kernel();
    let symbols = lowered_names.iter().map(|(_, symbol)| symbol.as_str());
    let bound = contents.kernels.iter().copied().zip(symbols);
    let bound: Vec<_> = bound.skip(sole.map_or(0, |_| contents.kernels.len() - 1)).collect();
    let contracts: Vec<_> =
        bound.iter().filter_map(|(kernel, symbol)| wanted_copy(kernel, symbol, target)).collect();

    // A kernel may launch any other, and a generic function may stand for one that is not bound yet.
    let launches_kernels = outline.unresolved_functions().any(is_of_device_runtime);
    let is_bound = |symbol: &str, checked: bool| {
        bound.iter().any(|(kernel, bound)| *bound == symbol && kernel.options.checked == checked)
    };
    let serves_others = sole.is_none_or(|kernel| !kernel.options.checked);
    let keeps = |symbol: &str| {
        launches_kernels || is_bound(symbol, false) || (serves_others && !is_bound(symbol, true))
    };
    let assemble = |ptx: &str| {
        let ptx = format!("{}\0", ptx.trim_end_matches('\0'));
        let lowered_names = lowered_names.clone();
        let changed =
            Compiled { ptx, lowered_names, cubin: Vec::new(), ..original.compiled().clone() };
        assembled(for_assembler(contents.unit), changed, original.provenance(), target)
    };
    let ptx = guard(original.ptx(), &contracts, keeps).map_err(unreadable)?;
    let image = registers::fitted(&ptx, &contracts, original, assemble)?;
    Ok(image.with_warnings_of(original))
}

/// How `image` has `kernel` guarded, for which the compiler gave `symbol`.
pub(super) fn find(
    kernel: &Kernel<'_>,
    symbol: &str,
    image: &Image,
    target: &Target,
) -> Result<Guarding, Error> {
    let checked = kernel.options.checked;
    if !checked && !target.guards_all() {
        return Ok(Guarding::Off);
    }
    if !checked && image.provenance() == Provenance::Bundle {
        return Ok(Guarding::Refused("it comes from a bundle, and there is no NVRTC".into()));
    }
    let contract = contract(kernel, symbol)?;
    match Sites::read(image.ptx(), &contract.guarded_symbol) {
        Ok(sites) => Ok(Guarding::On(Guard { contract, sites })),
        Err(Refusal { place, text }) if checked => {
            let problem =
                Site::Kernel(kernel).problem(format_args!("it cannot be checked: {text}"));
            Err(Problem { place: place.or(problem.place), ..problem }.into())
        }
        Err(Refusal { place, text }) => {
            Ok(Guarding::Refused(Problem { place, parameter: None, text }.to_string()))
        }
    }
}

/// What the pass is asked to make of `kernel`, for which the compiler gave `symbol`.
pub(super) fn wanted_copy(kernel: &Kernel<'_>, symbol: &str, target: &Target) -> Option<Contract> {
    if symbol.is_empty() || !is_wanted(kernel, target) {
        return None;
    }
    contract(kernel, symbol).ok()
}

fn contract(kernel: &Kernel<'_>, symbol: &str) -> Result<Contract, Error> {
    let allocations = !kernel.options.checked;
    if !allocations {
        check_parameters(kernel)?;
    }
    let parameter = |(position, ty): (usize, Type)| {
        parameter(ty).ok_or_else(|| {
            let text = "an element of 4 GiB or more cannot be checked; take a slice of its parts";
            Site::Parameter(kernel, position).problem(text)
        })
    };
    let types = kernel.parameters.iter().map(|parameter| parameter.ty.resolved());
    let parameters = types.enumerate().map(parameter).collect::<Result<Vec<_>, _>>()?;
    // A prefix keeps it from passing for an overload of the original.
    let guarded_symbol = format!("checked_{:016x}_{symbol}", digest(&parameters, allocations));
    Ok(Contract { symbol: symbol.to_owned(), guarded_symbol, parameters, allocations })
}

fn parameter(ty: Type) -> Option<Parameter> {
    Some(match ty {
        Type::Slice { element, mutable } | Type::Tensor { element, mutable, .. } => {
            Parameter::Slice {
                element_bytes: element.size().try_into().ok()?,
                alignment: element.sure_align().try_into().ok()?,
                mutable,
            }
        }
        Type::Pointer { mutable, .. } => Parameter::Pointer { mutable },
        Type::Opaque(it) if it.cpp_name == "cudaTextureObject_t" => Parameter::Texture,
        Type::Opaque(it) if it.cpp_name == "cudaSurfaceObject_t" => Parameter::Surface,
        _ => Parameter::Value,
    })
}

/// Bundles hold it in their symbols, so it must stay the same for as long as their convention does.
fn digest(parameters: &[Parameter], allocations: bool) -> u64 {
    let mut words = vec![u32::from(allocations)];
    for parameter in parameters {
        match *parameter {
            Parameter::Value => words.push(0),
            Parameter::Slice { element_bytes, alignment, mutable } => {
                words.extend([1, element_bytes, alignment, mutable.into()]);
            }
            Parameter::Pointer { mutable } => words.extend([2, mutable.into()]),
            Parameter::Texture => words.push(3),
            Parameter::Surface => words.push(4),
        }
    }
    let mut writer = Writer::default();
    words.into_iter().for_each(|word| writer.u32(word));
    writer.digest() as u64
}
