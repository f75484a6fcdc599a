//! Leads from an instruction back to the user's code.

use std::collections::HashMap;

use crate::SourcePoint;

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// The innermost inlined frame that is the user's, or failing that the innermost.
    pub(crate) point: Option<SourcePoint>,
    /// The innermost frame.
    pub(crate) innermost: Option<SourcePoint>,
    /// Whether `point` is the user's.
    pub is_users: bool,
    /// Whether the innermost frame is in a library's header.
    pub in_library: bool,
    /// Its line in the PTX, which is for the caller to set.
    pub ptx_line: u32,
}

/// A module's source files, by number.
pub type Files = HashMap<u32, String>;

impl Origin {
    /// The path and the line, if the module has line information.
    pub fn line<'a>(&self, files: &'a Files) -> Option<(&'a str, u32)> {
        self.point.and_then(|point| Some((files.get(&point.file)?.as_str(), point.line)))
    }

    /// Whether both are known to come from different places in the user's code.
    pub fn differs_from(&self, other: &Self) -> bool {
        self.is_users && other.is_users && self.point != other.point
    }

    /// `file:line`
    pub fn describe(&self, files: &Files) -> String {
        match self.line(files) {
            Some((path, line)) => format!("{path}:{line}"),
            None => format!("line {} of the PTX", self.ptx_line),
        }
    }
}

/// Whether a path is one of cuda-rt's or NVIDIA's headers. The user's paths are relative.
fn is_library(path: &str) -> bool {
    let absolute = path.starts_with(['/', '\\']) || path.get(1..2) == Some(":");
    path.starts_with("cuda_rt/")
        || path.ends_with("__nv_nvrtc_builtin_header.h")
        || (absolute && path.split(['/', '\\']).any(|folder| folder == "include"))
}

/// Follows the `.loc` directives of one function.
#[derive(Default)]
pub struct Tracker {
    /// Where the next instruction comes from.
    pub current: Origin,
    /// What each point stood for when last seen. `inlined_at` names only the next frame out.
    seen: HashMap<SourcePoint, Origin>,
}

impl Tracker {
    /// Takes note of a `.loc`.
    pub fn visit(&mut self, point: SourcePoint, caller: Option<SourcePoint>, files: &Files) {
        // Line 0 is code that the compiler made up, which belongs with what precedes it.
        if point.line == 0 {
            self.seen.insert(point, self.current);
            return;
        }
        let own = |point: SourcePoint| {
            let is_users = files.get(&point.file).is_some_and(|path| !is_library(path));
            Origin {
                point: Some(point),
                innermost: Some(point),
                is_users,
                in_library: !is_users,
                ptx_line: 0,
            }
        };
        let outer =
            caller.map(|point| self.seen.get(&point).copied().unwrap_or_else(|| own(point)));
        let inner = own(point);
        self.current = outer.filter(|outer| outer.is_users && !inner.is_users).unwrap_or(inner);
        self.current.in_library = inner.in_library;
        self.current.innermost = inner.innermost;
        self.seen.insert(point, self.current);
    }
}

/// A C++ name as the user wrote it.
pub fn demangle(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok()).unwrap_or(name.into())
}
