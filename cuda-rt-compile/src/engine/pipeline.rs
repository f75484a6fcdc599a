//! The order in which an image is looked for: this process, the disk, NVRTC.

use std::sync::Arc;

use cuda_rt_sys::nvrtc::{self, Install};

use super::choice::Choice;
use super::dump::dump;
use super::image::Compiled;
use super::invoke::{Depth, Outcome, invoke};
use super::memo::Memo;
use super::options::Options;
use super::{
    Arch, Cache, Diagnostic, Error, Image, Program, Provenance, Target, assembler, key, log,
};

/// Compiles a program, or finds it compiled.
///
/// Threads that ask for the same thing at once share one compilation, and hold up no others.
///
/// ```
/// use cuda_rt_compile::{Arch, Program, Target, compile};
///
/// let mut program = Program::new("fill", "template <int N> __global__ void fill(int* x) { *x = N; }");
/// program.name_expressions.push("fill<7>".into());
/// let image = compile(&program, &Target::cubin(Arch::new(8, 0)))?;
/// assert_eq!(image.lowered_name("fill<7>"), Some("_Z4fillILi7EEvPi"));
/// # Ok::<(), cuda_rt_compile::Error>(())
/// ```
pub fn compile(program: &Program, target: &Target) -> Result<Arc<Image>, Error> {
    request(program, target, Depth::Code)
}

/// Checks a program's C++ without generating code, and returns its warnings.
///
/// What only the assembler notices passes.
pub fn check(program: &Program, target: &Target) -> Result<Vec<Diagnostic>, Error> {
    Ok(request(program, target, Depth::Syntax)?.warnings().to_vec())
}

/// [`compile`] or [`check`].
pub(crate) fn request(
    program: &Program,
    target: &Target,
    depth: Depth,
) -> Result<Arc<Image>, Error> {
    static MEMO: Memo = Memo::new();
    let key = key::in_process(program, target, depth);
    let make = || {
        let found = obtain(program, target, depth);
        let lasting = found.as_ref().is_ok_and(|found| found.outcome.reproducible);
        let image = found.and_then(|Found { outcome: Outcome { compiled, .. }, from, install }| {
            if compiled.accepted {
                Ok(Arc::new(Image::new(program, compiled, from)))
            } else {
                Err(log::failure(program, compiled.log, install))
            }
        });
        if depth == Depth::Code {
            dump(|| Some(program), target, image.as_deref());
        }
        (image, lasting)
    };
    MEMO.get_or_make(key, make)
}

/// The image of PTX that was changed after NVRTC made it. `program` gives its name and its options.
pub(crate) fn assembled(
    mut program: Program,
    changed: Compiled,
    from: Provenance,
    target: &Target,
) -> Result<Image, Error> {
    if target.is_ptx() {
        return Ok(Image::new(&program, changed, from));
    }
    program.source = changed.ptx.trim_end_matches('\0').into();
    program.options.push(format!("-arch={}", changed.arch));
    let machine = request(&program, target, Depth::Assembly)?;
    let Compiled { arch, ptx, cubin, log, .. } = machine.compiled().clone();
    let compiled = Compiled { arch, ptx, cubin, log: format!("{}\n{log}", changed.log), ..changed };
    Ok(Image::new(&Program::default(), compiled, from))
}

/// Refuses options that give no code, or none for `target`.
pub(crate) fn check_options(program: &Program, target: &Target) -> Result<(), Error> {
    Options::of(program)?.choice(program, target).map(drop)
}

/// The architecture that a program's options name.
pub(crate) fn named_arch(program: &Program) -> Result<Option<Arch>, Error> {
    Ok(Options::of(program)?.arch)
}

struct Found {
    outcome: Outcome,
    from: Provenance,
    install: &'static Install,
}

fn obtain(program: &Program, target: &Target, depth: Depth) -> Result<Found, Error> {
    let choice = Options::of(program)?.choice(program, target)?;
    let install = nvrtc::find(choice.compiler()).map_err(|cause| Error::nvrtc(program, cause))?;
    let key = key::on_disk(program, choice, depth, install);
    let cache = Cache::open().ok();
    if let Some(compiled) = cache.as_ref().and_then(|cache| cache.load(key)) {
        let outcome = Outcome { compiled, reproducible: true };
        return Ok(Found { outcome, from: Provenance::Cache, install });
    }
    let outcome = match depth {
        Depth::Assembly => assembler::invoke(program, choice, install)?,
        _ => invoke(program, choice, depth, install)?,
    };
    if let Some(cache) = cache.filter(|_| outcome.reproducible) {
        // A full or read-only disk costs the next process time, and this one nothing.
        let _ = cache.store(key, &outcome.compiled);
    }
    Ok(Found { outcome, from: Provenance::Nvrtc, install })
}

/// The NVRTC that compiles for `target`.
pub fn find_nvrtc(target: &Target) -> Result<&'static Install, nvrtc::Error> {
    nvrtc::find(nvrtc_needs(target))
}

/// Which NVRTC suits `target`.
pub fn nvrtc_needs(target: &Target) -> nvrtc::Needs {
    Choice { target: *target, named: None }.compiler()
}
