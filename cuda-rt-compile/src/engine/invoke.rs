//! Runs NVRTC on a program.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Component, Path};
use std::{panic, thread};

use cuda_rt_sys::nvrtc::{self, Install, Job, Library, Output};

use super::image::Compiled;
use super::options::{Codegen, Options};
use super::pch::Precompiled;
use super::{Arch, Error, Program, Target, limits, line_info, log, stand_ins, wording};
use crate::source::{self, directives, with_angle_includes};

/// NVRTC recurses once for each level of nesting, even in a chain of `else if`, and aborts the
/// process when the stack ends. Only the pages that it touches cost memory.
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

/// Compiles on a thread of its own.
pub(super) fn invoke(
    program: &Program,
    target: &Target,
    depth: Depth,
    install: &Install,
) -> Result<Outcome, Error> {
    limits::check(program)?;
    let work = || Invocation::new(program, target, depth, install)?.run();
    thread::scope(|scope| {
        let spawn = |size| {
            thread::Builder::new().name("nvrtc".into()).stack_size(size).spawn_scoped(scope, work)
        };
        match spawn(STACK_BYTES[0]).or_else(|_| spawn(STACK_BYTES[1])) {
            Ok(thread) => thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            Err(error) => Err(Error::io("start a thread for NVRTC", &error)),
        }
    })
}

/// What is added to a program to help it. Each of these breaks some rare program, so one that
/// fails is tried again with fewer, and an error is never theirs.
#[derive(Clone, Copy)]
struct Aids {
    /// Precompiled headers, or NVRTC's minimal mode.
    shortcut: bool,
    prelude: bool,
    line_info: bool,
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
}

impl<'a> Invocation<'a> {
    fn new(
        program: &'a Program,
        target: &Target,
        depth: Depth,
        install: &'a Install,
    ) -> Result<Self, Error> {
        let options = Options::of(program)?;
        let wanted = options.arch_for(program, target)?;
        let library = install.load().map_err(|cause| Error::nvrtc(program, cause))?;
        let mut codegen = Codegen::choose(wanted, target, library.archs()).ok_or_else(|| {
            let known = library.archs().iter().map(|number| Arch::new(number / 10, number % 10));
            Error::UnsupportedArch {
                arch: wanted,
                nvrtc: library.version(),
                known: known.collect(),
            }
        })?;
        codegen.cubin &= depth == Depth::Code;
        let source = prepare(&program.source);
        let headers = program.headers.iter().map(|(name, text)| (&**name, prepare(text))).collect();
        Ok(Self { program, install, library, options, codegen, depth, source, headers })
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
        let mut aids = Aids { shortcut: true, prelude: true, line_info: true };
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

    /// Also tells whether a shortcut applied.
    fn attempt(&self, aids: Aids) -> Result<(Output, bool), nvrtc::Error> {
        let mut options = self.nvrtc_options(aids);
        let mut preamble = String::new();
        if aids.prelude {
            preamble = format!("#include <{}>\n", stand_ins::PRELUDE);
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
        headers.extend(stand_ins::HEADERS.iter().filter(|header| !own.contains(header.0)));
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
        let defaults = [
            ("-std=c++17", !self.options.has(&["-std", "--std"])),
            ("-lineinfo", aids.line_info && !self.options.has(&debug_info)),
            // Registers and spills are reported only in the assembler's log.
            ("-Xptxas=-v", self.codegen.cubin),
            // NVRTC's own cache would load and initialise the driver.
            ("--no-cache", version >= (12, 9)),
            // It would raise the whole process's limit, and its thread has a stack of its own.
            ("--modify-stack-limit=false", cfg!(target_os = "linux") && !self.options.has(&stack)),
            ("-fdevice-syntax-only", self.depth == Depth::Syntax && version >= (12, 9)),
        ];
        let mut options = vec![self.codegen.option()];
        options.extend(defaults.iter().filter(|default| default.1).map(|default| default.0.into()));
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
