//! Runs NVRTC on a program.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Component, Path};

use cuda_rt_sys::nvrtc::{self, Install, Job, Library, Output};

use cuda_rt_sys::on_large_stack;

use super::alias_folder::AliasFolder;
use super::choice::{Choice, Codegen};
use super::image::Compiled;
use super::options::Options;
use super::pch::Precompiled;
use super::{Arch, Class, Error, Program, limits, line_info, log, stand_ins, wording};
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
    let work = || Invocation::new(program, choice, depth, install)?.run();
    let run = |bytes| on_large_stack("nvrtc", bytes, work);
    run(STACK_BYTES[0])
        .or_else(|_| run(STACK_BYTES[1]))
        .map_err(|error| Error::io("make a stack for NVRTC", &error))?
}

/// What is added to a program to help it. Each of these breaks some rare program, so one that
/// fails is tried again with fewer, and an error is never theirs.
#[derive(Clone, Copy)]
struct Aids {
    /// Precompiled headers, or NVRTC's minimal mode.
    shortcut: bool,
    prelude: bool,
    line_info: bool,
    /// Compiles host functions as device code, for libraries that have some beside their own.
    /// It is added only after it was missed.
    host_as_device: bool,
}

struct Invocation<'a> {
    program: &'a Program,
    install: &'a Install,
    library: &'static Library,
    options: Options,
    codegen: Codegen,
    depth: Depth,
    source: Cow<'a, str>,
    headers: Vec<(&'a str, Cow<'a, str>)>,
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
        let source = prepare(&program.source);
        let headers = program.headers.iter().map(|(name, text)| (&**name, prepare(text))).collect();
        let aliases = AliasFolder::if_needed(library.version())
            .map_err(|error| Error::io("write the standard headers for NVRTC", &error))?;
        Ok(Self { program, install, library, options, codegen, depth, source, headers, aliases })
    }

    fn run(&self) -> Result<Outcome, Error> {
        let output = self.attempts().map_err(|cause| Error::nvrtc(self.program, cause))?;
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
        Ok(Outcome { compiled, reproducible: is_verdict && !self.reads_files() })
    }

    fn attempts(&self) -> Result<Output, nvrtc::Error> {
        let mut aids =
            Aids { shortcut: true, prelude: true, line_info: true, host_as_device: false };
        let (mut output, took_shortcut) = self.attempt(aids)?;
        let failed_in_cpp =
            |output: &Output| !output.accepted && !output.log.lines().any(wording::is_assemblers);
        if took_shortcut
            && failed_in_cpp(&output)
            && !log::is_plain_verdict(self.program, &output.log)
        {
            aids.shortcut = false;
            (output, _) = self.attempt(aids)?;
        }
        if failed_in_cpp(&output) && self.has_host_code_of_nvidias(&output.log) {
            aids.host_as_device = true;
            (output, _) = self.attempt(aids)?;
        }
        // Code written for bare NVRTC defines `uint64_t` and `INFINITY` in its own way.
        if failed_in_cpp(&output) && log::may_clash_with_prelude(self.program, &output.log) {
            let bare = Aids { prelude: false, shortcut: false, ..aids };
            let (retry, _) = self.attempt(bare)?;
            // A real mistake shows in both. Whichever has more errors has false ones too.
            let errors = |output: &Output| log::errors(self.program, &output.log).len();
            if !failed_in_cpp(&retry) || errors(&retry) < errors(&output) {
                output = retry;
                aids = bare;
            }
        }
        // The assembler cannot read a path with a quote in it, be it the working directory's.
        if !output.accepted && wording::is_unreadable_ptx(&output.log) {
            (output, _) = self.attempt(Aids { line_info: false, ..aids })?;
        }
        Ok(output)
    }

    fn has_host_code_of_nvidias(&self, log: &str) -> bool {
        log::errors(self.program, log).iter().any(|error| {
            let file = error.file.as_deref().unwrap_or_default().replace('\\', "/");
            error.class() == Class::HostCode
                && ["/cub/", "/thrust/"].iter().any(|it| file.contains(it))
        })
    }

    /// Also tells whether a shortcut applied.
    fn attempt(&self, aids: Aids) -> Result<(Output, bool), nvrtc::Error> {
        let mut options = self.nvrtc_options(aids);
        let mut preamble = String::new();
        if aids.prelude {
            preamble = format!("#include <{}>\n", stand_ins::PRELUDE);
        }
        if aids.host_as_device {
            preamble += &format!("#include <{}>\n", stand_ins::HOST_AS_DEVICE);
        }
        let mut headers: Vec<_> =
            self.headers.iter().map(|(name, text)| (*name, &**text)).collect();

        let precompiled = (aids.shortcut && !self.reads_files())
            .then(|| {
                Precompiled::apply(
                    self.library,
                    &self.source,
                    &headers,
                    &mut preamble,
                    &mut options,
                )
            })
            .flatten();
        let minimal = aids.shortcut && precompiled.is_none() && self.may_be_minimal();
        if minimal {
            options.push("--minimal".into());
        }

        let own: HashSet<_> = headers.iter().map(|header| header.0).collect();
        let is_on_disk = |name| self.aliases.is_some() && stand_ins::is_standard_name(name);
        let stand_ins = stand_ins::HEADERS.iter();
        headers.extend(stand_ins.filter(|(name, _)| !own.contains(name) && !is_on_disk(name)));
        let source = preamble + &source::line_directive(1, &self.program.name) + &self.source;
        let output = self.library.compile(&Job {
            name: MAIN_FILE,
            source: &source,
            headers: &headers,
            options: &options,
            name_expressions: &self.program.name_expressions,
        })?;
        Ok((output, minimal || precompiled.is_some()))
    }

    fn nvrtc_options(&self, aids: Aids) -> Vec<String> {
        let version = self.library.version();
        let debug_info = ["-lineinfo", "--generate-line-info", "-G", "--device-debug"];
        let stack = ["--modify-stack-limit", "-modify-stack-limit"];
        let default_device = ["-default-device", "--device-as-default-execution-space"];
        let defaults = [
            ("-std=c++17", !self.options.has(&["-std", "--std"])),
            ("-lineinfo", aids.line_info && !self.options.has(&debug_info)),
            // Registers and spills are reported only in the assembler's log.
            ("-Xptxas=-v", self.codegen.cubin),
            // NVRTC's own cache would load and initialise the driver.
            ("--no-cache", version >= (12, 9)),
            // It would raise the whole process's limit, and its thread has a stack of its own.
            ("--modify-stack-limit=false", cfg!(target_os = "linux") && !self.options.has(&stack)),
            // The vector types of 32 bytes still work, and Rust has them.
            ("-D__NV_NO_VECTOR_DEPRECATION_DIAG", version.0 >= 13),
            ("-default-device", aids.host_as_device && !self.options.has(&default_device)),
            ("-fdevice-syntax-only", self.depth == Depth::Syntax && version >= (12, 9)),
        ];
        let mut options = vec![self.codegen.option()];
        options.extend(defaults.iter().filter(|default| default.1).map(|default| default.0.into()));
        options.extend(self.aliases.iter().map(|it| format!("-I{}", it.path().display())));
        options.extend(self.options.rest.iter().cloned());
        let folders = self.install.include_dirs().iter();
        options.extend(folders.map(|folder| format!("-I{}", folder.display())));
        options
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.headers.iter().map(|header| &*header.1).chain([&*self.source])
    }

    /// Minimal mode saves a fifth of a small kernel's time by leaving out textures, surfaces and
    /// the device runtime. This spares programs that evidently use those a failed attempt.
    fn may_be_minimal(&self) -> bool {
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
            && !self.texts().any(|text| SIGNS.iter().any(|sign| text.contains(sign)))
    }

    fn reads_files(&self) -> bool {
        let in_memory: HashSet<_> = self.headers.iter().map(|header| header.0).collect();
        let stays_inside = |name: &str| {
            in_memory.contains(name)
                || Path::new(name)
                    .components()
                    .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        let mut includes = self.texts().flat_map(directives).filter(|d| d.keyword() == "include");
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
