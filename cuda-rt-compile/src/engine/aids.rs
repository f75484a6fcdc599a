//! What is added to a program to help it compile.

use std::fmt::Write;
use std::path::PathBuf;

use super::stand_ins::{HOST_AS_DEVICE, LIKE_NVCC, PRELUDE};

/// Each aid breaks or changes some rare program, so `search` takes away those that a program
/// starts with, and adds the others, only after an error that they may explain.
#[derive(Clone, Default)]
pub(super) struct Aids {
    /// Precompiled headers, or NVRTC's minimal mode.
    pub(super) shortcut: bool,
    pub(super) line_info: bool,
    pub(super) prelude: bool,
    /// The names of the prelude that the program declares in its own way.
    pub(super) own_names: Vec<String>,
    /// The standard headers as nvcc has them, where that differs from NVRTC's built-in functions.
    pub(super) like_nvcc: bool,
    /// Whether the program says `using namespace std`, which matters with `like_nvcc`.
    pub(super) uses_namespace_std: bool,
    /// Standard headers that those of the host would have brought.
    pub(super) implied_headers: Vec<&'static str>,
    /// C++17 in place of an earlier standard.
    pub(super) newer_standard: bool,
    /// The macros by which nvcc says that the host runs Linux, for a program that insists on a system.
    pub(super) host_system: bool,
    /// Code that can be linked to the device runtime.
    pub(super) relocatable: bool,
    /// What is left without a mark is then the device's, as are the host functions of libraries.
    pub(super) host_code_set_aside: bool,
    /// The headers of libraries that were fetched.
    pub(super) folders: Vec<PathBuf>,
}

impl Aids {
    pub(super) fn first() -> Self {
        Self { shortcut: true, line_info: true, prelude: true, ..Self::default() }
    }

    /// The lines to put before the program.
    pub(super) fn preamble(&self) -> String {
        let mut text = String::new();
        if self.host_system {
            text += "#ifndef _WIN32\n#define __linux__ 1\n#define __linux 1\n#define __unix__ 1\n#endif\n";
        }
        if self.prelude {
            self.own_names
                .iter()
                .for_each(|name| _ = writeln!(text, "#define {name} cuda_rt_{name}"));
            let _ = writeln!(text, "#include <{PRELUDE}>");
            self.own_names.iter().for_each(|name| _ = writeln!(text, "#undef {name}"));
        }
        if self.like_nvcc && self.uses_namespace_std {
            text += "#define CUDA_RT_USING_NAMESPACE_STD\n";
        }
        let headers = [(HOST_AS_DEVICE, self.host_code_set_aside), (LIKE_NVCC, self.like_nvcc)];
        let wanted =
            headers.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(header, _)| header);
        for header in wanted.chain(self.implied_headers.iter().copied()) {
            let _ = writeln!(text, "#include <{header}>");
        }
        text
    }
}
