//! Where NVRTC is looked for, and which of several installs is taken.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fmt, iter, path};

use super::host::{Host, entries_starting_with};
use super::install::{MAJORS, MULTIARCH};
use super::{Error, Install, pip};

/// A place where NVRTC was looked for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Place {
    /// The folder, or the library if one was there.
    pub path: PathBuf,
    /// Why the place was tried.
    pub reason: &'static str,
    /// What was there.
    pub verdict: Verdict,
}

/// What a [`Place`] holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// No NVRTC of a supported version.
    Nothing,
    /// One whose output the driver or the GPU cannot run.
    TooNew(Install),
    /// One that would do.
    Usable(Install),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): ", self.path.display(), self.reason)?;
        match &self.verdict {
            Verdict::Nothing => write!(f, "no NVRTC 12 or 13 here"),
            Verdict::TooNew(install) => {
                write!(f, "NVRTC {} is too new for the driver or the GPU", install.major())
            }
            Verdict::Usable(install) => match install.missing_headers() {
                [] => write!(f, "NVRTC {} with headers", install.major()),
                missing => {
                    write!(
                        f,
                        "NVRTC {} without the headers of {}",
                        install.major(),
                        missing.join(", ")
                    )
                }
            },
        }
    }
}

/// The NVRTC to use under a driver of this version, as `cuDriverGetVersion` gives it.
///
/// This is the first in the order of [`survey`] that suits the driver and has all its headers.
/// Failing that it is installed, if `CUDA_RT_INSTALL_NVRTC=1`; and failing that, one that lacks
/// headers will do. The library is not loaded, and the answer holds for the life of the process.
pub fn find(driver: Option<u32>) -> Result<&'static Install, Error> {
    static FOUND: [OnceLock<Install>; 2] = [const { OnceLock::new() }; 2];
    let newest = newest_major(driver);
    let found = &FOUND[usize::from(newest == MAJORS[0])];
    if let Some(install) = found.get() {
        return Ok(install);
    }
    let install = choose(&Host::current(), newest, pip::install_once)?;
    Ok(found.get_or_init(|| install))
}

/// Every place that [`find`] may try, in order, with what it holds.
pub fn survey(driver: Option<u32>) -> Vec<Place> {
    places(&Host::current(), newest_major(driver)).collect()
}

/// A driver loads cubins of its own major version and of earlier ones.
pub(super) fn newest_major(driver: Option<u32>) -> u32 {
    driver.map_or(MAJORS[0], |version| (version / 1000).clamp(MAJORS[1], MAJORS[0]))
}

fn choose(
    host: &Host,
    newest: u32,
    install: impl FnOnce(u32) -> Result<Install, Error>,
) -> Result<Install, Error> {
    let mut tried = Vec::new();
    let mut incomplete = None;
    for place in places(host, newest) {
        match place.verdict {
            Verdict::Usable(found) if found.missing_headers().is_empty() => return Ok(found),
            Verdict::Usable(found) => incomplete = incomplete.or(Some(found)),
            _ => tried.push(place),
        }
    }
    let failure = if host.var("CUDA_RT_NVRTC").is_some() {
        tried.into_iter().next().map(Box::new).map_or(Error::Disabled, Error::Misconfigured)
    } else if host.var("CUDA_RT_INSTALL_NVRTC").is_some_and(|value| value == "1") {
        match install(newest) {
            Ok(installed) => return Ok(installed),
            Err(error) => error,
        }
    } else {
        Error::NotFound { newest, places: tried }
    };
    incomplete.ok_or(failure)
}

type Folders = fn(&Host) -> Vec<PathBuf>;

/// Cheap guesses come first, since every start of a program pays for those before the hit.
const SEARCH_ORDER: [(&str, Folders); 9] = [
    ("CUDA_PATH", |host| host.dir("CUDA_PATH").into_iter().collect()),
    ("CUDA_HOME", |host| host.dir("CUDA_HOME").into_iter().collect()),
    ("toolkit", default_toolkits),
    ("conda", |host| host.dir("CONDA_PREFIX").into_iter().collect()),
    ("installed by cuda-rt", |host| {
        MAJORS.iter().filter_map(|&major| Some(pip::folder(host, major)?.join("nvidia"))).collect()
    }),
    ("toolkit", other_toolkits),
    ("pip", pip_folders),
    ("the loader's path", |host| host.dirs(if host.windows { "PATH" } else { "LD_LIBRARY_PATH" })),
    ("system libraries", |host| {
        let folders = [Path::new("usr/lib").join(MULTIARCH), "usr".into(), "usr/local".into()];
        folders.iter().filter(|_| !host.windows).map(|folder| host.root.join(folder)).collect()
    }),
];

/// Looks lazily, so that a caller who stops early pays for no more.
fn places(host: &Host, newest: u32) -> Box<dyn Iterator<Item = Place> + '_> {
    if let Some(setting) = host.var("CUDA_RT_NVRTC") {
        if setting == "none" {
            return Box::new(iter::empty());
        }
        let path = path::absolute(&setting).unwrap_or_else(|_| setting.into());
        let installs = Install::of_file(&path)
            .into_iter()
            .chain(Install::under(host, &path))
            .chain(Install::under(host, &path.join("nvidia")))
            .collect();
        return Box::new(judge(path, "CUDA_RT_NVRTC", installs, newest).into_iter());
    }
    let mut seen = Vec::new();
    let folders = SEARCH_ORDER
        .into_iter()
        .flat_map(|(reason, folders)| folders(host).into_iter().map(move |path| (path, reason)))
        .filter(move |(path, _)| {
            let new = !seen.contains(path);
            seen.push(path.clone());
            new
        });
    Box::new(folders.flat_map(move |(path, reason)| {
        let mut installs = Vec::new();
        for install in Install::under(host, &path) {
            let suffices = install.major() <= newest && install.missing_headers().is_empty();
            installs.push(install);
            if suffices {
                break;
            }
        }
        judge(path, reason, installs, newest)
    }))
}

fn judge(path: PathBuf, reason: &'static str, installs: Vec<Install>, newest: u32) -> Vec<Place> {
    if installs.is_empty() {
        return vec![Place { path, reason, verdict: Verdict::Nothing }];
    }
    let place = |install: Install| {
        let path = install.library().to_owned();
        let verdict = if install.major() > newest { Verdict::TooNew } else { Verdict::Usable };
        Place { path, reason, verdict: verdict(install) }
    };
    installs.into_iter().map(place).collect()
}

fn default_toolkits(host: &Host) -> Vec<PathBuf> {
    if !host.windows {
        return vec![host.root.join("usr/local/cuda"), host.root.join("opt/cuda")];
    }
    let folder = host.dir("ProgramFiles").map(|dir| dir.join("NVIDIA GPU Computing Toolkit/CUDA"));
    folder.map(|folder| entries_starting_with(&folder, "v")).unwrap_or_default()
}

/// Toolkits installed side by side, and one whose `nvcc` is on the path.
fn other_toolkits(host: &Host) -> Vec<PathBuf> {
    if host.windows {
        return Vec::new();
    }
    let mut toolkits = entries_starting_with(&host.root.join("usr/local"), "cuda-");
    let with_nvcc = host.dirs("PATH").into_iter().filter(|dir| dir.join("nvcc").exists());
    toolkits.extend(with_nvcc.filter_map(|bin| Some(bin.parent()?.to_owned())));
    toolkits
}

/// The `nvidia` folder of each Python in sight. Asking Python itself would take too long.
fn pip_folders(host: &Host) -> Vec<PathBuf> {
    let mut prefixes: Vec<_> =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(|name| host.dir(name)).collect();
    let python = if host.windows { "python.exe" } else { "python3" };
    let on_path = host.dirs("PATH").into_iter().filter(|dir| dir.join(python).exists());
    if host.windows {
        prefixes.extend(on_path);
        let mut sites: Vec<_> = prefixes.iter().map(|prefix| prefix.join("Lib")).collect();
        let user =
            host.dir("APPDATA").map(|dir| entries_starting_with(&dir.join("Python"), "Python3"));
        sites.extend(user.unwrap_or_default());
        return sites.iter().map(|site| site.join("site-packages/nvidia")).collect();
    }
    prefixes.extend(host.dir("HOME").map(|home| home.join(".local")));
    for bin in on_path {
        let Some(prefix) = bin.parent() else { continue };
        if bin.ends_with("shims") {
            prefixes.extend(entries_starting_with(&prefix.join("versions"), "3"));
        } else {
            prefixes.push(prefix.to_owned());
        }
    }
    prefixes.push(host.root.join("usr/local"));
    prefixes
        .iter()
        .flat_map(|prefix| entries_starting_with(&prefix.join("lib"), "python3"))
        .flat_map(|python| [python.join("site-packages"), python.join("dist-packages")])
        .filter(|site| site.is_dir())
        .map(|site| site.join("nvidia"))
        .collect()
}

/// The folders in which pip may have put NVIDIA's wheels on this machine.
pub(crate) fn wheel_folders() -> Vec<PathBuf> {
    pip_folders(&Host::current())
}

#[cfg(all(test, unix, target_arch = "x86_64"))]
mod tests;
