//! Gets the proved image of some contents: from a bundle, or by compiling them.

use std::io::{self, Write};
use std::sync::Arc;

use super::assemble::{Assembly, Plan, assemble};
use super::explain::explain;
use super::guarding;
use super::inspect::inspect;
use super::linking::link;
use super::macros::BareIntegers;
use crate::bundle::{self, Lookup};
use crate::description::Contents;
use crate::engine::{Compiled, Depth, check_options, dump, request};
use crate::{
    Class, Error, Image, Problem, Program, Provenance, Severity, SignatureError, Target, find_nvrtc,
};

/// The image's name expressions are those of the kernels, and then those of the variables.
pub(super) fn build(
    contents: &Contents<'_>,
    target: &Target,
    depth: Depth,
) -> Result<Arc<Image>, Error> {
    let unit = contents.unit;
    let options = unit.options.iter().map(|&option| option.to_owned()).collect();
    check_options(&Program { options, ..Program::new(unit.name, "") }, target)?;

    // The images in order are a bundle's cubin, and then NVRTC's or else the bundle's PTX.
    let mut refusals = if depth == Depth::Code { target.refusals() } else { 0 };
    // A new bundle must not inherit from an old one, and none has every kernel guarded.
    let mut lookup = match target.recorder().is_some() || guarding::covers_all(target) {
        true => Lookup::NoBundle,
        false => bundle::lookup(contents, target, depth),
    };
    if let Lookup::Ready(compiled) = lookup {
        if refusals == 0 {
            return Ok(bundled(contents, compiled, target, depth));
        }
        refusals -= 1;
        lookup = Lookup::NoBundle;
        if !compiled.cubin.is_empty() && target.loads_ptx_of(compiled.nvrtc) {
            let image = Compiled { cubin: Vec::new(), ..compiled };
            lookup = Lookup::Fallback { image, warning: None };
        }
    }
    let target = &target.after_refusals(refusals);
    match (lookup, find_nvrtc(target)) {
        (Lookup::Fallback { image, warning }, Err(_)) if refusals == 0 => {
            if let Some(warning) = warning {
                let _ = writeln!(io::stderr(), "cuda-rt: {warning}");
            }
            Ok(bundled(contents, image, target, depth))
        }
        (Lookup::Miss(reason), Err(cause)) => {
            Err(Error::NotBundled { program: unit.name.into(), reason, cause })
        }
        _ => {
            let image = compile(contents, target, depth)?;
            bundle::record(contents, target, depth, &image);
            Ok(image)
        }
    }
}

fn compile(contents: &Contents<'_>, target: &Target, depth: Depth) -> Result<Arc<Image>, Error> {
    let as_written = |target: &Target| match contents.unit.linked {
        [] => prove(contents, target, depth),
        _ => link(contents, target, depth),
    };
    if depth != Depth::Code || !guarding::is_needed(contents, target) {
        return as_written(target);
    }
    // The original's machine code says how many registers its kernels may have.
    let original = as_written(&if target.refusals() == 0 { *target } else { target.as_ptx() })?;
    let image = guarding::rewrite(contents, &original, target)?;
    dump_as_first_planned(contents, target, &image);
    Ok(Arc::new(image))
}

fn dump_as_first_planned(contents: &Contents<'_>, target: &Target, image: &Image) {
    dump(|| Some(assemble(contents, Plan::first(contents)).ok()?.program), target, Ok(image));
}

fn bundled(
    contents: &Contents<'_>,
    compiled: Compiled,
    target: &Target,
    depth: Depth,
) -> Arc<Image> {
    let image = Image::new(&Program::default(), compiled, Provenance::Bundle);
    if depth == Depth::Code {
        dump_as_first_planned(contents, target, &image);
    }
    Arc::new(image)
}

pub(super) fn prove(
    contents: &Contents<'_>,
    target: &Target,
    depth: Depth,
) -> Result<Arc<Image>, Error> {
    let Attempt { assembly, outcome, .. } = best_attempt(contents, target, depth)?;
    let mut problems = Vec::new();
    if let Err(error) = &outcome {
        problems = explain(&assembly.claims, error.diagnostics());
    }
    if assembly.needs_inspection && outcome.is_ok() {
        problems = inspect(contents, &assembly, target)?;
    } else if assembly.needs_inspection && !problems.is_empty() {
        // A parameter that is wrong already needs no second complaint.
        let subject = |problem: &Problem| (problem.place.clone(), problem.parameter);
        let refuted: Vec<_> = problems.iter().map(subject).collect();
        let more = inspect(contents, &assembly, target).unwrap_or_default();
        problems.extend(more.into_iter().filter(|problem| !refuted.contains(&subject(problem))));
    }
    if problems.is_empty() { outcome } else { Err(SignatureError { problems }.into()) }
}

/// One run of the compiler.
struct Attempt<'a> {
    plan: Plan,
    assembly: Assembly<'a>,
    outcome: Result<Arc<Image>, Error>,
}

impl Attempt<'_> {
    fn has(&self, class: Class<'_>) -> bool {
        let diagnostics = self.outcome.as_ref().err().map_or(&[][..], Error::diagnostics);
        diagnostics.iter().any(|it| it.severity == Severity::Error && it.class() == class)
    }

    /// How many errors it has, other than verdicts of the proof.
    fn mistakes(&self) -> usize {
        let Err(error) = &self.outcome else { return 0 };
        if !explain(&self.assembly.claims, error.diagnostics()).is_empty()
            && !self.has(Class::Redefinition)
        {
            return 0;
        }
        error.diagnostics().iter().filter(|it| it.severity == Severity::Error).count()
    }
}

/// Compiles by the first plan, and by others only where its failure may be the plan's.
fn best_attempt<'a>(
    contents: &Contents<'a>,
    target: &Target,
    depth: Depth,
) -> Result<Attempt<'a>, Error> {
    let attempt = |plan| {
        let assembly = assemble(contents, plan)?;
        let outcome = request(&assembly.program, target, depth);
        Ok::<_, Error>(Attempt { plan, assembly, outcome })
    };
    let mut best = attempt(Plan::first(contents))?;
    // A macro has changed a parameter's type, which only the general proof can put in words.
    if best.plan.short_proof && best.has(Class::NameExpression) {
        best = attempt(Plan { short_proof: false, ..best.plan })?;
    }
    // A macro or one of CUDA's headers can define a type where our reading does not see it. If the
    // cause is another, the second attempt adds false errors about the types that it leaves out.
    if best.assembly.generated_types && best.has(Class::Redefinition) {
        let other = attempt(Plan { generate_types: false, ..best.plan })?;
        if other.mistakes() < best.mistakes() {
            best = other;
        }
    }
    // The source may need an integer's bare digits. Only those that it cannot do without get them.
    let was_bare = best.plan.bare_integers;
    let typed =
        || BareIntegers::each(contents.unit).map(|it| it.1).filter(|&one| !was_bare.has(one));
    if best.outcome.is_err() && typed().next().is_some() {
        let bare_integers = typed().fold(was_bare, BareIntegers::with);
        let other = attempt(Plan { bare_integers, ..best.plan })?;
        if other.outcome.is_ok() || other.mistakes() < best.mistakes() {
            best = other;
        }
        for one in typed() {
            let bare_integers = best.plan.bare_integers.without(one);
            if best.outcome.is_ok() {
                let other = attempt(Plan { bare_integers, ..best.plan })?;
                best = if other.outcome.is_ok() { other } else { best };
            }
        }
    }
    Ok(best)
}
