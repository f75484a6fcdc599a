//! Reads a program's options.

use std::path::Path;

use super::choice::Choice;
use super::{Arch, Error, Program, Target};

/// Options with which NVRTC succeeds, but gives neither PTX nor a cubin that runs.
const WITHOUT_CODE: [&str; 4] = ["dlto", "dlink-time-opt", "optix-ir", "fdevice-syntax-only"];

/// The spellings of the option that makes code which can be linked, and of that which gives the
/// device what has no mark.
pub(super) const RELOCATABLE: [&str; 4] =
    ["-rdc", "--relocatable-device-code", "-dc", "--device-c"];
pub(super) const DEFAULT_DEVICE: [&str; 2] =
    ["-default-device", "--device-as-default-execution-space"];

/// Whether an option asks for a language before C++17, which CCCL needs.
pub(super) fn names_old_standard(option: &str) -> bool {
    option.trim_start_matches('-').starts_with("std")
        && ["c++03", "c++11", "c++14"].iter().any(|it| option.ends_with(it))
}

/// What a program's options ask for.
pub(super) struct Options {
    /// The options to pass on: all but the architecture.
    pub(super) rest: Vec<String>,
    /// The architecture that they name.
    pub(super) arch: Option<Arch>,
}

impl Options {
    pub(super) fn of(program: &Program) -> Result<Self, Error> {
        let mut options = Self { rest: Vec::new(), arch: None };
        let mut given = program.options.iter().map(|option| option.trim());
        while let Some(option) = given.next() {
            let (name, value) = option.split_once(['=', ' ']).unwrap_or((option, ""));
            if matches!(name, "-arch" | "--gpu-architecture") {
                let value = if value.is_empty() { given.next().unwrap_or("") } else { value };
                options.arch = Some(value.trim().parse()?);
            } else if WITHOUT_CODE.contains(&name.trim_start_matches('-')) {
                let program = program.name.clone();
                let option = option.to_owned();
                return Err(Error::NoCode { program, option });
            } else if !option.is_empty() {
                options.rest.push(option.to_owned());
            }
        }
        Ok(options)
    }

    /// Whether any of these options is given. NVRTC 12.0 refuses a second mention of most.
    pub(super) fn has(&self, names: &[&str]) -> bool {
        self.rest
            .iter()
            .any(|option| names.contains(&option.split(['=', ' ']).next().unwrap_or("")))
    }

    /// Whether they make NVRTC read files of the user's, whose contents no key covers.
    pub(super) fn read_files(&self) -> bool {
        self.rest.iter().any(|option| option.starts_with("-I"))
            || self.has(&["--include-path", "-include", "--pre-include"])
    }

    /// The folders that they have NVRTC search for headers.
    pub(super) fn include_dirs(&self) -> impl Iterator<Item = &Path> {
        let values = self
            .rest
            .iter()
            .filter_map(|it| it.strip_prefix("-I").or(it.strip_prefix("--include-path")));
        values.map(|value| Path::new(value.trim_start_matches(['=', ' '])))
    }

    /// What is asked for, unless the device cannot run it.
    pub(super) fn choice(&self, program: &Program, target: &Target) -> Result<Choice, Error> {
        match self.arch {
            Some(named) if !named.ptx_runs_on(target.arch()) => Err(Error::WrongDevice {
                program: program.name.clone(),
                needs: named,
                device: target.arch(),
            }),
            named => Ok(Choice { target: *target, named }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_architecture_is_read_in_each_spelling() {
        let spellings: [&[&str]; 3] =
            [&["-arch=sm_90a"], &["--gpu-architecture", "compute_90a"], &[" -arch sm_90a"]];
        for spelling in spellings {
            let options = spelling.iter().chain(&["-w"]).map(|&option| option.into()).collect();
            let options = Options::of(&Program { options, ..Program::default() }).unwrap();
            assert_eq!((options.arch, options.rest), ("sm_90a".parse().ok(), vec!["-w".into()]));
        }
    }
}
