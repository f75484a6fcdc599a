//! What can go wrong between a program and its image.

use std::fmt::{self, Write};
use std::io;

use cuda_rt_sys::nvrtc;

use super::{Arch, Diagnostic, Program, Severity};

/// How many of the compiler's errors a message shows.
const SHOWN_ERRORS: usize = 10;
/// How many disagreements it spells out. One wrong struct can cause hundreds.
const SHOWN_PROBLEMS: usize = 12;

/// Why there is no image.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The compiler refused the program.
    #[error("could not compile `{program}`{}", report(diagnostics, advice.as_deref(), log))]
    #[non_exhaustive]
    Compile {
        /// The program's name.
        program: String,
        /// The errors and warnings, in order.
        diagnostics: Vec<Diagnostic>,
        /// The remedy, where the errors are of a familiar kind.
        advice: Option<String>,
        /// The compiler's own words.
        log: String,
    },
    /// The source does not have a kernel or variable as Rust describes it.
    #[error(transparent)]
    Signature(#[from] SignatureError),
    /// NVRTC is missing or does not work.
    #[error("could not compile `{program}`: {cause}")]
    #[non_exhaustive]
    Nvrtc {
        /// The program's name.
        program: String,
        /// What is wrong.
        cause: nvrtc::Error,
    },
    /// The program has to be compiled, since no installed bundle has it, and there is no NVRTC.
    #[error(
        "`{program}` {reason}. Build the bundle again with it. It cannot be compiled here: {cause}"
    )]
    #[non_exhaustive]
    NotBundled {
        /// The program's name.
        program: String,
        /// Whether it is missing, stale, or for other devices.
        reason: String,
        /// Why there is no NVRTC.
        cause: nvrtc::Error,
    },
    /// A string is not the name of an architecture.
    #[error("`{text}` is not a GPU architecture: write it like `sm_80` or `sm_90a`")]
    #[non_exhaustive]
    InvalidArch {
        /// The string.
        text: String,
    },
    /// An option asks for something other than code that a driver can load.
    #[error("could not compile `{program}`: with `{option}` NVRTC gives no code to run; remove it")]
    #[non_exhaustive]
    NoCode {
        /// The program's name.
        program: String,
        /// The option.
        option: String,
    },
    /// The program's options name an architecture that the device does not have.
    #[error(
        "`{program}` is written for {needs}, as its `-arch` option says, and cannot run on this \
         device, which is {device}"
    )]
    #[non_exhaustive]
    WrongDevice {
        /// The program's name.
        program: String,
        /// What the options name.
        needs: Arch,
        /// What the device is.
        device: Arch,
    },
    /// NVRTC cannot compile for the architecture.
    #[error(
        "NVRTC {}.{} cannot compile for {arch}; it knows {known:?}. Set CUDA_RT_NVRTC to one that can.",
        nvrtc.0, nvrtc.1
    )]
    #[non_exhaustive]
    UnsupportedArch {
        /// What was asked for.
        arch: Arch,
        /// NVRTC's version.
        nvrtc: (u32, u32),
        /// What it can compile for.
        known: Vec<Arch>,
    },
    /// The source and its headers are over a limit.
    #[error("`{program}` {excess}")]
    #[non_exhaustive]
    TooLarge {
        /// The program's name.
        program: String,
        /// Which limit, and the remedy.
        excess: String,
    },
    /// The compiler's output is not as this release expects it.
    #[error("could not read what NVRTC made of `{program}`: {cause}. Try another NVRTC.")]
    #[non_exhaustive]
    Unreadable {
        /// The program's name.
        program: String,
        /// What is unexpected.
        cause: String,
    },
    /// A bundle cannot be read.
    #[error("{bundle} {problem}")]
    #[non_exhaustive]
    Bundle {
        /// Which bundle.
        bundle: String,
        /// What is wrong, and the remedy.
        problem: String,
    },
    /// The operating system refused something.
    #[error("could not {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: String,
        /// The kind of failure.
        kind: io::ErrorKind,
        /// The system's words.
        cause: String,
    },
}

/// Rust's description of a kernel or variable does not match the C++ source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignatureError {
    /// Each disagreement. There is at least one.
    pub problems: Vec<Problem>,
}

/// One disagreement between Rust and C++.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The file and the line that declare the kernel or variable, unless it is about a whole unit.
    pub place: Option<(String, u32)>,
    /// The position of the parameter that it is about.
    pub parameter: Option<usize>,
    /// What it is about, what is wrong, and the remedy.
    pub text: String,
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        SignatureError { problems: vec![problem] }.into()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((file, line)) = &self.place {
            write!(f, "{file}:{line}: ")?;
        }
        f.write_str(&self.text)
    }
}

impl fmt::Display for SignatureError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.problems.iter().take(SHOWN_PROBLEMS).map(Problem::to_string);
        f.write_str(&shown.collect::<Vec<_>>().join("\n"))?;
        match self.problems.len().saturating_sub(SHOWN_PROBLEMS) {
            0 => Ok(()),
            others => write!(f, "\n... and {others} more"),
        }
    }
}

impl std::error::Error for SignatureError {}

impl Error {
    /// The compiler's errors and warnings, if it is the compiler that refused.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        match self {
            Self::Compile { diagnostics, .. } => diagnostics,
            _ => &[],
        }
    }

    pub(super) fn nvrtc(program: &Program, cause: nvrtc::Error) -> Self {
        Self::Nvrtc { program: program.name.clone(), cause }
    }

    pub(crate) fn io(action: impl Into<String>, error: &io::Error) -> Self {
        Self::Io { action: action.into(), kind: error.kind(), cause: error.to_string() }
    }
}

/// The same as `Display`, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn report(diagnostics: &[Diagnostic], advice: Option<&str>, log: &str) -> String {
    let errors: Vec<_> = diagnostics.iter().filter(|d| d.severity == Severity::Error).collect();
    let mut report = String::new();
    for error in errors.iter().take(SHOWN_ERRORS) {
        let _ = write!(report, "\n\n{error}");
    }
    let _ = match errors.len() {
        0 => write!(report, "\n\n{}", log.trim_end()),
        1..=SHOWN_ERRORS => Ok(()),
        count => write!(report, "\n\nand {} more", count - SHOWN_ERRORS),
    };
    if let Some(advice) = advice {
        let _ = write!(report, "\n\nhelp: {advice}");
    }
    report
}
