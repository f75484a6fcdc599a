//! Turns PTX that NVRTC did not assemble itself into machine code, with nvJitLink.

use std::fs;

use cuda_rt_ptx::{Edits, Outline};
use cuda_rt_sys::nvrtc::{self, Input, Install, JitLink, Linked};

use super::choice::Choice;
use super::image::Compiled;
use super::invoke::{Outcome, with_large_stack};
use super::options::Options;
use super::{Arch, Error, Program};

/// Whether the device runtime defines a function of this name.
pub(crate) fn is_of_device_runtime(symbol: &str) -> bool {
    symbol.starts_with("__cudaCDP") || (symbol.starts_with("cuda") && !symbol.starts_with("cuda_"))
}

/// Assembles `ptx` for `arch`, with the device runtime if it calls that.
pub(super) fn assemble(
    ptx: &str,
    arch: Arch,
    options: &Options,
    install: &Install,
) -> Result<Linked, nvrtc::Error> {
    let linker = JitLink::of(install)?;
    // Not `-verbose`, which before 12.9 writes to the process's own output.
    let mut flags = vec![format!("-arch={arch}"), "-lineinfo".into(), "-Xptxas=-v".into()];
    // Its own cache would load and initialise the driver.
    if linker.version() >= (12, 9) {
        flags.push("-no-cache".into());
    }
    for option in &options.rest {
        match option.trim_start_matches('-').split_once(['=', ' ']) {
            Some(("maxrregcount", count)) => flags.push(format!("-maxrregcount={count}")),
            Some(("Xptxas" | "ptxas-options", flag)) => flags.push(format!("-Xptxas={flag}")),
            _ => {}
        }
    }
    let text = [ptx.as_bytes(), b"\0"].concat();
    let mut inputs = vec![(Input::Ptx, &*text)];
    let archive;
    if Outline::parse(ptx).unwrap_or_default().unresolved_functions().any(is_of_device_runtime) {
        let missing = |cause: String| nvrtc::Error::Extra { name: "device runtime", cause };
        let path = install
            .device_runtime()
            .ok_or_else(|| missing("this NVRTC came without `cudadevrt`".into()))?;
        archive = fs::read(path).map_err(|error| missing(error.to_string()))?;
        inputs.push((Input::Archive, &archive));
    }
    Ok(linker.link(&inputs, &flags))
}

/// The image for a program whose source is PTX for `choice.named`.
///
/// Without an nvJitLink that can read it, and after a refusal, it is left to the driver's assembler.
pub(super) fn invoke(
    program: &Program,
    choice: Choice,
    install: &Install,
) -> Result<Outcome, Error> {
    let library = install.load().map_err(|cause| Error::nvrtc(program, cause))?;
    let options = Options::of(program)?;
    let version = library.version();
    let device = choice.target.arch();
    let cubin = choice.images(version, library.archs()).into_iter().find(|image| image.cubin);
    let linker = || JitLink::of(install).is_ok_and(|linker| linker.version() >= version);
    let cubin = cubin.filter(|_| linker());
    let mut compiled = Compiled {
        arch: choice.named.unwrap_or(device),
        nvrtc: version,
        accepted: true,
        ptx: format!("{}\0", program.source),
        cubin: Vec::new(),
        log: String::new(),
        lowered_names: Vec::new(),
    };
    match (cubin, choice.target.refusals()) {
        (Some(codegen), 0) => {
            let work = || {
                assemble(&program.source, codegen.arch, &options, install)
                    .map_err(|cause| Error::nvrtc(program, cause))
            };
            let Linked { cubin, log } = with_large_stack(work)?;
            compiled = Compiled {
                arch: codegen.arch,
                accepted: cubin.is_some(),
                cubin: cubin.unwrap_or_default(),
                log,
                ..compiled
            };
        }
        (Some(_), 1) | (None, 0) => {
            if let Some(driver) =
                choice.target.driver().filter(|_| !choice.target.loads_ptx_of(version))
            {
                compiled.ptx = with_version_of(driver, &program.source) + "\0";
            }
        }
        _ => {
            return Err(Error::UnsupportedArch { arch: device, nvrtc: version, known: Vec::new() });
        }
    }
    // Whether there is an nvJitLink may change, and the driver keeps a cache of its own.
    let reproducible = !compiled.cubin.is_empty();
    Ok(Outcome { compiled, reproducible })
}

/// `ptx`, claiming the version that a driver reads. It loads unless it uses a newer instruction.
fn with_version_of(driver: u32, ptx: &str) -> String {
    /// CUDA 12.4 brought PTX 8.4, and so on. 12.6 stayed at 8.5, and there was no 12.7.
    const MAJOR_LAG: u32 = 4;
    let minor = match (driver / 1000, driver % 1000 / 10) {
        (12, 6) => 5,
        (12, minor @ (8 | 9)) => minor - 1,
        (_, minor) => minor,
    };
    let mut edits = Edits::default();
    let directives = Outline::parse(ptx).unwrap_or_default().directives;
    for directive in directives.into_iter().filter(|directive| directive.name == "version") {
        edits.replace(directive.span, format!(".version {}.{minor}", driver / 1000 - MAJOR_LAG));
    }
    edits.apply(ptx)
}
