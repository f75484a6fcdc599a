//! Reads a program's options, and chooses the architecture to compile for.

use super::{Arch, Error, Program, Target};

/// Options with which NVRTC succeeds, but gives neither PTX nor a cubin that runs.
const WITHOUT_CODE: [&str; 4] = ["dlto", "dlink-time-opt", "optix-ir", "fdevice-syntax-only"];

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

    /// The architecture that the program is wanted for, whatever NVRTC may be able to do.
    pub(super) fn arch_for(&self, program: &Program, target: &Target) -> Result<Arch, Error> {
        match self.arch {
            None => Ok(target.arch()),
            Some(named) if named.ptx_runs_on(target.arch()) => Ok(named),
            Some(named) => Err(Error::WrongDevice {
                program: program.name.clone(),
                needs: named,
                device: target.arch(),
            }),
        }
    }
}

/// An architecture that NVRTC has, and whether a cubin for it will run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Codegen {
    pub(super) arch: Arch,
    pub(super) cubin: bool,
}

impl Codegen {
    /// The nearest to `wanted` among the `known` compute capabilities that `target` can run.
    pub(super) fn choose(wanted: Arch, target: &Target, known: &[u32]) -> Option<Self> {
        let known = || known.iter().map(|number| Arch::new(number / 10, number % 10));
        let plain = Arch::new(wanted.major(), wanted.minor());
        let arch = if known().any(|arch| arch == plain) {
            wanted
        } else if wanted == plain {
            known().filter(|arch| *arch < wanted).max()?
        } else {
            return None;
        };
        Some(Self { arch, cubin: !target.is_ptx() && arch.cubin_runs_on(target.arch()) })
    }

    pub(super) fn option(self) -> String {
        format!("-arch={}_{}", if self.cubin { "sm" } else { "compute" }, self.arch.code())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_that_nvrtc_does_not_know_gets_the_nearest_code_that_runs() {
        let choose = |wanted: &str, device: &str| {
            let target = Target::cubin(device.parse().unwrap());
            Codegen::choose(wanted.parse().unwrap(), &target, &[75, 80, 86, 90])
                .map(Codegen::option)
        };
        assert_eq!(choose("sm_86", "sm_86").unwrap(), "-arch=sm_86");
        assert_eq!(choose("sm_89", "sm_89").unwrap(), "-arch=sm_86");
        assert_eq!(choose("sm_120", "sm_120").unwrap(), "-arch=compute_90");
        assert_eq!(choose("sm_80", "sm_90").unwrap(), "-arch=compute_80");
        assert_eq!(choose("sm_90a", "sm_90").unwrap(), "-arch=sm_90a");
        assert_eq!(choose("sm_100a", "sm_100"), None);
        assert_eq!(choose("sm_70", "sm_70"), None);
    }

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
