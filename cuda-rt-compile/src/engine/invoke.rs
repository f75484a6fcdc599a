//! Runs NVRTC on a program.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Component, Path};

use cuda_rt_ptx::Outline;
use cuda_rt_sys::nvrtc::{self, Install, Job, Library, Linked, Output};
use cuda_rt_sys::on_large_stack;

use super::aids::Aids;
use super::alias_folder::AliasFolder;
use super::assembler::{assemble, is_of_device_runtime};
use super::choice::{Choice, Codegen};
use super::image::Compiled;
use super::options::{DEFAULT_DEVICE, Options, RELOCATABLE, names_old_standard};
use super::pch::Precompiled;
use super::search::{Attempt, search};
use super::{Arch, Error, Program, limits, line_info, stand_ins, wording};
use crate::source::{self, directives, with_angle_includes};

/// NVRTC recurses once for each level of nesting, even in a chain of `else if`, and aborts the
/// process when the stack ends.
const STACK_BYTES: [usize; 2] = [1 << 30, 64 << 20];

/// The name that NVRTC knows the program by. A `#line` gives it the user's.
pub(super) const MAIN_FILE: &str = "cuda_rt/main.cu";

/// How far to take a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Depth {
    Syntax,
    Code,
    /// Its source is PTX, which only has to be assembled.
    Assembly,
}

/// A result, and whether it may be kept.
pub(super) struct Outcome {
    pub(super) compiled: Compiled,
    /// Whether the program and the install decide the result: no file of the user's was read.
    pub(super) reproducible: bool,
}

/// Compiles on a stack of its own.
pub(super) fn invoke(
    program: &Program,
    choice: Choice,
    depth: Depth,
    install: &Install,
) -> Result<Outcome, Error> {
    limits::check(program)?;
    with_large_stack(|| Invocation::new(program, choice, depth, install)?.run())
}

/// Runs a compiler.
pub(super) fn with_large_stack<R: Send>(
    work: impl Fn() -> Result<R, Error> + Send + Copy,
) -> Result<R, Error> {
    let run = |bytes| on_large_stack("nvrtc", bytes, work);
    run(STACK_BYTES[0])
        .or_else(|_| run(STACK_BYTES[1]))
        .map_err(|error| Error::io("make a stack for NVRTC", &error))?
}

/// A program's source and headers, as NVRTC is to read them.
pub(super) struct Texts<'a> {
    pub(super) source: Cow<'a, str>,
    pub(super) headers: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> Texts<'a> {
    pub(super) fn of(program: &'a Program) -> Self {
        let headers = program.headers.iter().map(|(name, text)| (&**name, prepare(text)));
        Self { source: prepare(&program.source), headers: headers.collect() }
    }

    fn all(&self) -> impl Iterator<Item = &str> {
        self.headers.iter().map(|header| &*header.1).chain([&*self.source])
    }
}

/// One NVRTC, ready to be run on one program.
pub(super) struct Invocation<'a> {
    pub(super) program: &'a Program,
    pub(super) install: &'a Install,
    pub(super) options: Options,
    library: &'static Library,
    codegen: Codegen,
    depth: Depth,
    aliases: Option<AliasFolder>,
}

impl<'a> Invocation<'a> {
    fn new(
        program: &'a Program,
        choice: Choice,
        depth: Depth,
        install: &'a Install,
    ) -> Result<Self, Error> {
        let options = Options::of(program)?;
        let library = install.load().map_err(|cause| Error::nvrtc(program, cause))?;
        let images = choice.images(library.version(), library.archs());
        let Some(mut codegen) = images.get(usize::from(choice.target.refusals())).copied() else {
            return Err(Error::UnsupportedArch {
                arch: choice.named.unwrap_or(choice.target.arch()),
                nvrtc: library.version(),
                known: library.archs().iter().map(|&number| Arch::from_number(number)).collect(),
            });
        };
        codegen.cubin &= depth == Depth::Code;
        let aliases = AliasFolder::if_needed(library.version())
            .map_err(|error| Error::io("write the standard headers for NVRTC", &error))?;
        Ok(Self { program, install, library, options, codegen, depth, aliases })
    }

    fn run(&self) -> Result<Outcome, Error> {
        let Attempt { mut output, aids, .. } =
            search(self).map_err(|cause| Error::nvrtc(self.program, cause))?;
        if output.accepted && self.depth == Depth::Code {
            self.resolve_calls(&mut output, &aids)?;
        }
        let is_verdict = output.accepted || wording::is_verdict(&output.log);
        let expressions = self.program.name_expressions.iter().cloned();
        let mut compiled = Compiled {
            arch: self.codegen.arch,
            nvrtc: self.library.version(),
            accepted: output.accepted,
            ptx: output.ptx + "\0",
            cubin: output.cubin,
            log: output.log,
            lowered_names: expressions.zip(output.lowered_names).collect(),
        };
        line_info::remove_working_directory(&mut compiled, self.program, self.install);
        Ok(Outcome {
            compiled,
            reproducible: is_verdict && !self.reads_files(&Texts::of(self.program)),
        })
    }

    /// Links the device runtime to a kernel that launches another. For the simulator, which has no
    /// assembler, this also refuses a call of what was set aside.
    fn resolve_calls(&self, output: &mut Output, aids: &Aids) -> Result<(), Error> {
        if !aids.host_code_set_aside && !self.is_relocatable(aids) {
            return Ok(());
        }
        let outline = Outline::parse(&output.ptx).unwrap_or_default();
        let (of_runtime, others): (Vec<_>, Vec<_>) =
            outline.unresolved_functions().partition(|name| is_of_device_runtime(name));
        if let Some(name) = others.first().filter(|_| !self.options.has(&RELOCATABLE)) {
            output.log += &wording::unresolved(name);
            output.accepted = false;
        } else if !of_runtime.is_empty() && others.is_empty() && self.codegen.cubin {
            let linked = assemble(&output.ptx, self.codegen.arch, &self.options, self.install);
            let Linked { cubin, log } =
                linked.map_err(|cause| Error::nvrtc(self.program, cause))?;
            output.log += &log;
            output.accepted = cubin.is_some();
            output.cubin = cubin.unwrap_or_default();
        }
        Ok(())
    }

    fn is_relocatable(&self, aids: &Aids) -> bool {
        aids.relocatable || self.options.has(&RELOCATABLE)
    }

    /// Runs NVRTC once.
    pub(super) fn attempt(&self, texts: &Texts<'_>, aids: Aids) -> Result<Attempt, nvrtc::Error> {
        let mut options = self.nvrtc_options(&aids);
        let mut preamble = aids.preamble();
        let mut headers: Vec<_> =
            texts.headers.iter().map(|(name, text)| (*name, &**text)).collect();

        let precompiled = (aids.shortcut && !self.reads_files(texts))
            .then(|| {
                Precompiled::apply(
                    self.library,
                    &texts.source,
                    &headers,
                    &mut preamble,
                    &mut options,
                )
            })
            .flatten();
        let minimal = aids.shortcut && precompiled.is_none() && self.may_be_minimal(texts);
        if minimal {
            options.push("--minimal".into());
        }

        let own: HashSet<_> = headers.iter().map(|header| header.0).collect();
        let is_on_disk = |name| self.aliases.is_some() && stand_ins::is_standard_name(name);
        let stand_ins = stand_ins::HEADERS.iter();
        headers.extend(stand_ins.filter(|(name, _)| !own.contains(name) && !is_on_disk(name)));
        let source = preamble + &source::line_directive(1, &self.program.name) + &texts.source;
        let output = self.library.compile(&Job {
            name: MAIN_FILE,
            source: &source,
            headers: &headers,
            options: &options,
            name_expressions: &self.program.name_expressions,
        })?;
        Ok(Attempt { output, aids, took_shortcut: minimal || precompiled.is_some() })
    }

    fn nvrtc_options(&self, aids: &Aids) -> Vec<String> {
        let version = self.library.version();
        let debug_info = ["-lineinfo", "--generate-line-info", "-G", "--device-debug"];
        let stack = ["--modify-stack-limit", "-modify-stack-limit"];
        let defaults = [
            ("-std=c++17", aids.newer_standard || !self.options.has(&["-std", "--std"])),
            ("-lineinfo", aids.line_info && !self.options.has(&debug_info)),
            // Registers and spills are reported only in the assembler's log.
            ("-Xptxas=-v", self.codegen.cubin),
            // NVRTC's own cache would load and initialise the driver.
            ("--no-cache", version >= (12, 9)),
            // It would raise the whole process's limit, and its thread has a stack of its own.
            ("--modify-stack-limit=false", cfg!(target_os = "linux") && !self.options.has(&stack)),
            // The vector types of 32 bytes still work, and Rust has them.
            ("-D__NV_NO_VECTOR_DEPRECATION_DIAG", version.0 >= 13),
            ("-default-device", aids.host_code_set_aside && !self.options.has(&DEFAULT_DEVICE)),
            // What only the host used is now unused.
            ("--diag-suppress=177,550", aids.host_code_set_aside),
            ("-rdc=true", aids.relocatable),
            ("-fdevice-syntax-only", self.depth == Depth::Syntax && version >= (12, 9)),
        ];
        let mut options = vec![self.codegen.option()];
        options.extend(defaults.iter().filter(|default| default.1).map(|default| default.0.into()));
        options.extend(self.aliases.iter().map(|it| format!("-I{}", it.path().display())));
        let is_replaced = |option: &&String| aids.newer_standard && names_old_standard(option);
        options.extend(self.options.rest.iter().filter(|it| !is_replaced(it)).cloned());
        let folders = self.install.include_dirs().iter().chain(&aids.folders);
        options.extend(folders.map(|folder| format!("-I{}", folder.display())));
        options
    }

    /// Minimal mode saves a fifth of a small kernel's time by leaving out textures, surfaces and
    /// the device runtime. This spares programs that evidently use those a failed attempt.
    fn may_be_minimal(&self, texts: &Texts<'_>) -> bool {
        const SIGNS: [&str; 7] = [
            "cudaTexture",
            "cudaSurface",
            "cudaError",
            "<<<",
            "cooperative_groups",
            "<cub/",
            "<cuda/",
        ];
        self.library.version() >= (12, 4)
            && !texts.all().any(|text| SIGNS.iter().any(|sign| text.contains(sign)))
    }

    fn reads_files(&self, texts: &Texts<'_>) -> bool {
        let in_memory: HashSet<_> = texts.headers.iter().map(|header| header.0).collect();
        let stays_inside = |name: &str| {
            in_memory.contains(name)
                || Path::new(name)
                    .components()
                    .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        let mut includes = texts.all().flat_map(directives).filter(|d| d.keyword() == "include");
        self.options.read_files()
            || !includes.all(|include| include.header().is_some_and(stays_inside))
    }
}

/// NVRTC refuses a byte order mark, and does not end a comment at a lone CR.
fn prepare(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('\r') {
        return with_angle_includes(&text.replace("\r\n", "\n").replace('\r', "\n"))
            .into_owned()
            .into();
    }
    with_angle_includes(text)
}
