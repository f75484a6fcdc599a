//! What the search knows about the machine, gathered in one value that tests can make up.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// An operating system, its environment variables and the root of its file system.
pub(super) struct Host {
    pub(super) windows: bool,
    pub(super) root: PathBuf,
    /// Stands in for the process's environment.
    pub(super) variables: Option<HashMap<&'static str, OsString>>,
}

impl Host {
    pub(super) fn current() -> Self {
        Self { windows: cfg!(windows), root: "/".into(), variables: None }
    }

    /// A variable's value. An empty one counts as unset.
    pub(super) fn var(&self, name: &str) -> Option<OsString> {
        match &self.variables {
            Some(variables) => variables.get(name).cloned(),
            None => env::var_os(name),
        }
        .filter(|value| !value.is_empty())
    }

    /// The folder that a variable names, unless it depends on the working directory.
    pub(super) fn dir(&self, name: &str) -> Option<PathBuf> {
        self.var(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The folders in a variable like `PATH`, less those that depend on the working directory.
    pub(super) fn dirs(&self, name: &str) -> Vec<PathBuf> {
        let list = self.var(name).unwrap_or_default();
        env::split_paths(&list).filter(|path| path.is_absolute()).collect()
    }

    pub(super) fn cache_dir(&self) -> Option<PathBuf> {
        let base = if self.windows {
            self.dir("LOCALAPPDATA")
        } else {
            self.dir("XDG_CACHE_HOME").or_else(|| Some(self.dir("HOME")?.join(".cache")))
        };
        Some(base?.join("cuda-rt"))
    }
}

/// cuda-rt's folder in the user's cache folder, which need not exist. `None` if there is no home.
pub fn user_cache_dir() -> Option<PathBuf> {
    Host::current().cache_dir()
}

/// The entries of `dir` whose names start with `prefix`, highest version first.
pub(super) fn entries_starting_with(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    let names = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut names: Vec<_> = names
        .filter_map(|name| name.into_string().ok())
        .filter(|n| n.starts_with(prefix))
        .collect();
    names.sort_by_cached_key(|name| {
        let numbers = name.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
        (numbers.collect::<Vec<u32>>(), name.clone())
    });
    names.into_iter().rev().map(|name| dir.join(name)).collect()
}
