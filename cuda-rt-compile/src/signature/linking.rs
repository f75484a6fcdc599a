//! Compiles each file of a unit by itself, and links them into one image.
//!
//! Each kernel and variable is proved in the file that defines it. The files are joined as PTX, so
//! the simulator runs the result too, and the assembler can inline across them.

use std::slice;
use std::sync::Arc;

use cuda_rt_ptx::Outline as PtxOutline;

use super::build::prove;
use crate::description::{Contents, Form, Text, Unit};
use crate::engine::{Compiled, Depth, assembled, is_of_device_runtime};
use crate::source::outline::{Kind, Outline};
use crate::source::plain_name;
use crate::{Error, Image, Problem, Program, Provenance, Target};

/// The unit that one file of `unit` is by itself: the sources, or else the linked file at `position`.
pub(crate) fn part<'a>(
    unit: &Unit<'a>,
    position: Option<usize>,
    options: &'a [&'a str],
) -> Unit<'a> {
    let sources = position.map_or(unit.sources, |position| slice::from_ref(&unit.linked[position]));
    Unit { sources, linked: &[], options, kernels: &[], variables: &[], ..*unit }
}

/// The options for each file of `unit`.
pub(crate) fn part_options<'a>(unit: &Unit<'a>) -> Vec<&'a str> {
    let is_given =
        unit.options.iter().any(|it| it.contains("-rdc") || it.contains("relocatable-device-code"));
    let relocatable = (!is_given && !unit.linked.is_empty()).then_some("-rdc=true");
    unit.options.iter().copied().chain(relocatable).collect()
}

pub(super) fn link(
    contents: &Contents<'_>,
    target: &Target,
    depth: Depth,
) -> Result<Arc<Image>, Error> {
    let unit = contents.unit;
    let kernel_names = contents.kernels.iter().map(|kernel| match kernel.form {
        Form::Body(_) => "",
        Form::Declared { cpp_name } => cpp_name.unwrap_or(kernel.name),
    });
    let names: Vec<_> = kernel_names.chain(contents.variables.iter().map(|it| it.name)).collect();
    let homes = homes(unit, &names);
    let (kernel_homes, variable_homes) = homes.split_at(contents.kernels.len());

    let options = part_options(unit);
    let positions: Vec<_> = [None].into_iter().chain((0..unit.linked.len()).map(Some)).collect();
    let mut images = Vec::new();
    for &position in &positions {
        let contents = Contents {
            unit: &part(unit, position, &options),
            kernels: at_home(&contents.kernels, kernel_homes, position),
            variables: at_home(&contents.variables, variable_homes, position),
        };
        images.push(prove(&contents, &target.as_ptx(), depth)?);
    }
    if depth == Depth::Syntax {
        return Ok(images.swap_remove(0));
    }

    let refuse = |problem: String| {
        Error::from(Problem {
            place: None,
            parameter: None,
            text: format!("could not link `{}`: {problem}", unit.name),
        })
    };
    let texts: Vec<_> = images.iter().map(|image| image.ptx()).collect();
    let linked = cuda_rt_ptx::link(&texts).map_err(|error| refuse(error.describe(plain_name)))?;
    let outline = PtxOutline::parse(&linked.ptx).map_err(|error| refuse(error.to_string()))?;
    let variables = outline
        .variables
        .iter()
        .filter(|it| it.external && it.space != cuda_rt_ptx::StateSpace::Shared);
    let functions = outline.unresolved_functions().filter(|name| !is_of_device_runtime(name));
    if let Some(missing) = functions.chain(variables.map(|it| it.name.as_str())).next() {
        return Err(refuse(format!(
            "none of its files defines `{}`; add the one that does",
            plain_name(missing)
        )));
    }

    let mut names_of_parts: Vec<_> =
        images.iter().map(|image| image.compiled().lowered_names.iter()).collect();
    let lowered = homes.iter().filter_map(|home| {
        let part = home.map_or(0, |position| position + 1);
        let (expression, symbol) = names_of_parts[part].next()?;
        Some((expression.clone(), linked.renamed[part].get(symbol).unwrap_or(symbol).clone()))
    });
    let joined = Compiled {
        lowered_names: lowered.collect(),
        ptx: linked.ptx + "\0",
        log: images.iter().map(|image| image.log()).collect(),
        ..images[0].compiled().clone()
    };
    let is_fresh = images.iter().any(|image| image.provenance() == Provenance::Nvrtc);
    let from = if is_fresh { Provenance::Nvrtc } else { Provenance::Cache };
    assembled(for_assembler(unit), joined, from, target).map(Arc::new)
}

/// What the assembler has to know of `unit`: its name and its options.
pub(super) fn for_assembler(unit: &Unit<'_>) -> Program {
    let options = part_options(unit).into_iter().map(str::to_owned).collect();
    Program { options, ..Program::new(unit.name, "") }
}

fn at_home<T: Copy>(all: &[T], homes: &[Option<usize>], position: Option<usize>) -> Vec<T> {
    all.iter().zip(homes).filter(|(_, home)| **home == position).map(|(one, _)| *one).collect()
}

/// For each C++ name, the first linked file that defines it, unless the sources do or none does.
fn homes(unit: &Unit<'_>, names: &[&str]) -> Vec<Option<usize>> {
    let defined_in = |text: &Text<&str>| -> Vec<String> {
        let outline = Outline::of(&[(text.file, text.text)], |_| false);
        let definitions = outline.items.iter().filter(|item| {
            let is_extern = outline.words(item)[0].text == "extern";
            let is_definition =
                item.head.body.is_some() || (item.head.parameters.is_none() && !is_extern);
            matches!(item.head.kind, Kind::Kernel | Kind::Device)
                && item.parent.is_none()
                && is_definition
        });
        let scoped = definitions
            .flat_map(|item| item.head.names.iter().map(|name| outline.scope_of(item) + name));
        scoped.collect()
    };
    let own: Vec<_> = unit.sources.iter().flat_map(defined_in).collect();
    let linked: Vec<_> = unit.linked.iter().map(defined_in).collect();
    let home = |name: &&str| {
        let plain = name.split('<').next().unwrap_or(name).trim_start_matches("::");
        let has = |defined: &Vec<String>| defined.iter().any(|it| it == plain);
        linked.iter().position(has).filter(|_| !has(&own))
    };
    names.iter().map(home).collect()
}
