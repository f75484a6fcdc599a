//! Looks for a way to compile a program: as it is written, with other aids, or without its host code.
//!
//! A program that compiles at the first attempt takes no other. Each further one follows from an
//! error of the last, so a real mistake costs few.

use std::borrow::Cow;
use std::collections::HashSet;

use cuda_rt_sys::nvrtc::{Error, Extra, Output};

use super::aids::Aids;
use super::invoke::{Invocation, Texts};
use super::options::{DEFAULT_DEVICE, RELOCATABLE, names_old_standard};
use super::{Class, Diagnostic, Program, log, stand_ins, wording};
use crate::source::host::{Complaint, Separation};
use crate::source::tokens;

/// How often the compiler is asked what else has to go. Each answer has up to a hundred errors.
const MAX_ROUNDS: usize = 16;

/// One run of NVRTC.
pub(super) struct Attempt {
    pub(super) output: Output,
    pub(super) aids: Aids,
    pub(super) took_shortcut: bool,
}

/// A change of aids that may cure an error.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Remedy {
    NoShortcut,
    Fetch(Extra),
    Relocatable,
    NewerStandard,
    HostSystem,
    LikeNvcc,
    NoPrelude,
    OwnNames,
}

struct Search<'a> {
    invocation: &'a Invocation<'a>,
    separation: Separation<'a>,
    /// Each is tried once on the program as it is written, and once without its host code.
    tried: HashSet<Remedy>,
}

/// The best attempt: one that NVRTC accepts, or else the one whose errors are the program's own.
pub(super) fn search(invocation: &Invocation<'_>) -> Result<Attempt, Error> {
    let written = Texts::of(invocation.program);
    let mut first = invocation.attempt(&written, Aids::first())?;
    // The assembler cannot read a path with a quote in it, be it the working directory's.
    let without_line_info =
        |texts: &Texts<'_>, attempt: Attempt| match wording::is_unreadable_ptx(&attempt.output.log)
        {
            true if !attempt.output.accepted => {
                invocation.attempt(texts, Aids { line_info: false, ..attempt.aids })
            }
            _ => Ok(attempt),
        };
    if first.output.accepted || log::is_plain_verdict(invocation.program, &first.output.log) {
        return Ok(first);
    }
    let separation =
        separate(invocation.program, &written, invocation.options.has(&DEFAULT_DEVICE));
    let mut search = Search { invocation, separation, tried: HashSet::new() };
    let has_host_code = search.separation.has_host_code();
    let is_hosts =
        |error: &Diagnostic| matches!(error.class(), Class::HostCode | Class::MissingHeader(_));
    if !(has_host_code && search.errors(&first).iter().any(is_hosts)) {
        first = without_line_info(&written, search.remedied(&written, first)?)?;
    }

    let errors = search.errors(&first);
    let may_help = match first.failed_in_cpp() {
        true => {
            has_host_code
                || errors.iter().any(is_hosts)
                || search.separation.spares_the_wanted(&complaints(&errors))
        }
        false => !first.output.accepted && search.separation.keep_only_wanted_kernels(),
    };
    if !may_help {
        return Ok(first);
    }
    let (texts, second) = search.without_host_code(&written, &first.aids)?;
    let second = without_line_info(&texts, second)?;
    let is_better =
        has_host_code || second.output.accepted || search.errors(&second).len() < errors.len();
    Ok(if is_better { second } else { first })
}

/// What can be told of a program's host code before the compiler has seen it.
pub(super) fn separate<'a>(
    program: &'a Program,
    texts: &'a Texts<'a>,
    default_device: bool,
) -> Separation<'a> {
    let headers = texts.headers.iter().map(|(name, text)| (*name, &**text));
    let all: Vec<_> = [(&*program.name, &*texts.source)].into_iter().chain(headers).collect();
    Separation::new(&all, &program.name_expressions, default_device)
}

impl Attempt {
    fn failed_in_cpp(&self) -> bool {
        !self.output.accepted && !self.output.log.lines().any(wording::is_assemblers)
    }
}

impl<'a> Search<'a> {
    fn errors(&self, attempt: &Attempt) -> Vec<Diagnostic> {
        log::errors(self.invocation.program, &attempt.output.log)
    }

    /// Compiles without the host code, and then without whatever else the compiler refuses and can go.
    fn without_host_code(
        &mut self,
        written: &Texts<'a>,
        aids: &Aids,
    ) -> Result<(Texts<'a>, Attempt), Error> {
        self.tried = HashSet::from([Remedy::LikeNvcc]);
        let mut aids = Aids {
            shortcut: false,
            like_nvcc: true,
            uses_namespace_std: self.separation.uses_namespace("std"),
            host_code_set_aside: true,
            ..aids.clone()
        };
        let options = &self.invocation.options;
        let is_supplied = |name: &str| {
            stand_ins::has(name) || options.include_dirs().any(|it| it.join(name).exists())
        };
        let mut rounds = 0;
        loop {
            let absent = self.separation.absent_headers(&is_supplied);
            let mut all = self.separation.texts(&absent).into_iter().map(Cow::Owned);
            let source = all.next().unwrap_or_default();
            let texts =
                Texts { source, headers: written.headers.iter().map(|it| it.0).zip(all).collect() };
            aids.implied_headers = stand_ins::implied_by(self.separation.words());
            let attempt = self.invocation.attempt(&texts, aids)?;
            let mut attempt = self.remedied(&texts, attempt)?;

            rounds += 1;
            let has_changed = match attempt.failed_in_cpp() {
                true => self.separation.learn(&complaints(&self.errors(&attempt))),
                false => !attempt.output.accepted && self.separation.keep_only_wanted_kernels(),
            };
            if !has_changed || rounds == MAX_ROUNDS {
                let own = absent.iter().filter(|header| header.is_quoted);
                attempt.output.log.extend(
                    own.map(|it| wording::taken_as_empty(&it.place.path(), it.place.line, it.name)),
                );
                return Ok((texts, attempt));
            }
            aids = attempt.aids;
        }
    }

    /// Tries each remedy that the errors call for, and keeps those that help.
    fn remedied(&mut self, texts: &Texts<'_>, mut best: Attempt) -> Result<Attempt, Error> {
        while best.failed_in_cpp() {
            let errors = self.errors(&best);
            let Some((remedy, aids)) = self.next_remedy(&best, &errors)? else { break };
            self.tried.insert(remedy);
            let other = self.invocation.attempt(texts, aids)?;
            // The first ones only let the compiler get further. With the others, a real mistake shows
            // in both attempts, and whichever has more errors has false ones too.
            let gets_further = match remedy {
                Remedy::NoShortcut | Remedy::Fetch(_) | Remedy::NewerStandard => true,
                Remedy::Relocatable => errors.iter().any(|it| it.class() == Class::DeviceLaunch),
                Remedy::HostSystem => !self.errors(&other).iter().any(wording::is_error_directive),
                _ => false,
            };
            if gets_further || !other.failed_in_cpp() || self.errors(&other).len() < errors.len() {
                best = other;
            }
        }
        Ok(best)
    }

    fn next_remedy(
        &self,
        last: &Attempt,
        errors: &[Diagnostic],
    ) -> Result<Option<(Remedy, Aids)>, Error> {
        let Invocation { program, install, options, .. } = self.invocation;
        let is_new = |remedy| !self.tried.contains(&remedy);
        let extra = errors.iter().find_map(|error| match error.class() {
            Class::MissingHeader(name) => Extra::with_header(name),
            _ => None,
        });
        let is_in_cccl = |error: &Diagnostic| {
            error.file.as_ref().is_some_and(|it| it.replace('\\', "/").contains("/cuda/"))
        };
        let may_clash = last.aids.prelude && log::may_clash_with_prelude(program, &last.output.log);
        let mut aids = last.aids.clone();
        let remedy = if let Some(extra) = extra.filter(|&it| is_new(Remedy::Fetch(it))) {
            aids.folders.push(extra.provide(install)?);
            Remedy::Fetch(extra)
        } else if last.took_shortcut && !log::is_plain_verdict(program, &last.output.log) {
            Remedy::NoShortcut
        } else if is_new(Remedy::Relocatable)
            && errors.iter().any(needs_device_runtime)
            && !options.has(&RELOCATABLE)
            && !aids.relocatable
        {
            aids.relocatable = true;
            Remedy::Relocatable
        } else if !aids.newer_standard
            && options.rest.iter().any(|it| names_old_standard(it))
            && errors.iter().any(is_in_cccl)
        {
            aids.newer_standard = true;
            Remedy::NewerStandard
        } else if is_new(Remedy::HostSystem) && errors.iter().any(wording::is_error_directive) {
            aids.host_system = true;
            Remedy::HostSystem
        } else if is_new(Remedy::NoPrelude) && may_clash && !aids.like_nvcc {
            // Code written for bare NVRTC defines `uint64_t` and `INFINITY` in its own way.
            aids.prelude = false;
            Remedy::NoPrelude
        } else if is_new(Remedy::OwnNames) && !self.own_names(errors).is_empty() {
            aids.prelude = true;
            aids.own_names = self.own_names(errors);
            Remedy::OwnNames
        } else if is_new(Remedy::LikeNvcc) && errors.iter().any(nvcc_may_accept) {
            aids.like_nvcc = true;
            aids.uses_namespace_std = self.separation.uses_namespace("std");
            Remedy::LikeNvcc
        } else {
            return Ok(None);
        };
        aids.shortcut = false;
        Ok(Some((remedy, aids)))
    }

    /// The names that both the prelude and the program declare, if an error may come of that.
    fn own_names(&self, errors: &[Diagnostic]) -> Vec<String> {
        let own: Vec<_> =
            stand_ins::prelude_names().filter(|name| self.separation.declares(name)).collect();
        let lines = errors.iter().filter_map(|error| error.source_text.as_deref());
        let is_at_fault = lines
            .flat_map(tokens)
            .any(|token| stand_ins::prelude_names().any(|it| it == token.text));
        own.into_iter().filter(|_| is_at_fault).map(str::to_owned).collect()
    }
}

fn nvcc_may_accept(error: &Diagnostic) -> bool {
    let line = error.source_text.as_deref().unwrap_or_default();
    wording::may_differ_from_nvcc(error) || tokens(line).any(|token| token.text == "register")
}

/// NVRTC declares the runtime's functions for kernels only in code that can be linked.
fn needs_device_runtime(error: &Diagnostic) -> bool {
    match error.class() {
        Class::Undefined(name) => name.starts_with("cuda") && !name.starts_with("cuda_"),
        class => class == Class::DeviceLaunch,
    }
}

fn complaints(errors: &[Diagnostic]) -> Vec<Complaint<'_>> {
    let complaints = errors.iter().map(|error| Complaint {
        places: error
            .file
            .as_deref()
            .zip(error.line)
            .into_iter()
            .chain(error.instantiations())
            .collect(),
        undefined: match error.class() {
            Class::Undefined(name) => Some(name),
            _ => None,
        },
        is_failed_assertion: error.class() == Class::Refuted,
    });
    complaints.collect()
}
