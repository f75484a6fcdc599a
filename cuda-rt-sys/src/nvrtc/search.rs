//! Where NVRTC is looked for, and which of several installs is taken.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fmt, iter, path};

use super::host::{Host, entries_starting_with};
use super::install::{MAJORS, MULTIARCH};
use super::{Error, Install, pip};

/// Which versions of NVRTC suit a driver and a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Needs {
    /// Nothing from a later major version runs.
    pub newest_major: u32,
    /// An earlier version does not know the GPU, and is taken only for want of a better one.
    pub oldest: (u32, u32),
}

impl Needs {
    /// What a driver of this version needs, as `cuDriverGetVersion` gives it. A driver loads cubins
    /// of its own major version and of earlier ones.
    pub fn of_driver(version: Option<u32>) -> Self {
        let [newest, oldest] = MAJORS;
        let newest_major = version.map_or(newest, |version| (version / 1000).clamp(oldest, newest));
        Self { newest_major, oldest: (oldest, 0) }
    }

    fn judge(self, install: Install) -> Verdict {
        if install.major() > self.newest_major {
            Verdict::TooNew(install)
        } else if install.is_older_than(self.oldest) {
            Verdict::TooOld(install)
        } else {
            Verdict::Usable(install)
        }
    }
}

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
    /// One that does not know the GPU, and so can give it only code for an earlier one.
    TooOld(Install),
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
            Verdict::TooOld(install) => {
                write!(f, "this NVRTC {} is older than the GPU", install.major())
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

/// The NVRTC to use.
///
/// This is the first in the order of [`survey`] that meets `needs` and has all its headers. Failing
/// that it is installed, if `CUDA_RT_INSTALL_NVRTC=1`. Failing that, one that is older than the GPU
/// will do, and last one that lacks headers. The library is not loaded, and the answer holds for the
/// life of the process.
pub fn find(needs: Needs) -> Result<&'static Install, Error> {
    static FOUND: Mutex<Vec<(Needs, &'static Install)>> = Mutex::new(Vec::new());
    let found = || FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let known = |all: &[(Needs, _)]| all.iter().find(|it| it.0 == needs).map(|it| it.1);
    if let Some(install) = known(&found()) {
        return Ok(install);
    }
    let install = choose(&Host::current(), needs, pip::install_once)?;
    let mut found = found();
    Ok(known(&found).unwrap_or_else(|| {
        let install = &*Box::leak(Box::new(install));
        found.push((needs, install));
        install
    }))
}

/// Every place that [`find`] may try, in order, with what it holds.
pub fn survey(needs: Needs) -> Vec<Place> {
    places(&Host::current(), needs).collect()
}

fn choose(
    host: &Host,
    needs: Needs,
    install: impl FnOnce(u32) -> Result<Install, Error>,
) -> Result<Install, Error> {
    let is_complete = |install: &Install| install.missing_headers().is_empty();
    let mut tried = Vec::new();
    let mut makeshifts = Vec::new();
    for place in places(host, needs) {
        match place.verdict {
            Verdict::Usable(found) if is_complete(&found) => return Ok(found),
            Verdict::Usable(found) | Verdict::TooOld(found) => makeshifts.push(found),
            _ => tried.push(place),
        }
    }
    let makeshift = makeshifts.into_iter().min_by_key(|install| !is_complete(install));
    let newest = needs.newest_major;
    let failure = if host.var("CUDA_RT_NVRTC").is_some() {
        tried.into_iter().next().map(Box::new).map_or(Error::Disabled, Error::Misconfigured)
    } else if cfg!(target_os = "macos") {
        Error::NoneForSystem
    } else if host.var("CUDA_RT_INSTALL_NVRTC").is_some_and(|value| value == "1") {
        match install(newest) {
            Ok(installed) => return Ok(installed),
            Err(error) => error,
        }
    } else {
        Error::NotFound { newest, places: tried }
    };
    makeshift.ok_or(failure)
}

type Folders = fn(&Host) -> Vec<PathBuf>;

/// Cheap guesses come first, since every start of a program pays for those before the hit.
const SEARCH_ORDER: [(&str, Folders); 9] = [
    ("CUDA_PATH", |host| host.dir("CUDA_PATH").into_iter().collect()),
    ("CUDA_HOME", |host| host.dir("CUDA_HOME").into_iter().collect()),
    ("toolkit", default_toolkits),
    ("conda", |host| host.dir("CONDA_PREFIX").into_iter().collect()),
    ("installed by cuda-rt", |host| {
        MAJORS
            .iter()
            .filter_map(|&major| Some(pip::Pin::nvrtc(major).folder(host)?.join("nvidia")))
            .collect()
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
fn places(host: &Host, needs: Needs) -> Box<dyn Iterator<Item = Place> + '_> {
    if let Some(setting) = host.var("CUDA_RT_NVRTC") {
        if setting == "none" {
            return Box::new(iter::empty());
        }
        let path = path::absolute(&setting).unwrap_or_else(|_| setting.into());
        let verdicts = Install::of_file(&path)
            .into_iter()
            .chain(Install::under(host, &path))
            .chain(Install::under(host, &path.join("nvidia")))
            .map(|install| needs.judge(install))
            .collect();
        return Box::new(places_in(path, "CUDA_RT_NVRTC", verdicts).into_iter());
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
        let mut verdicts = Vec::new();
        for verdict in Install::under(host, &path).map(|install| needs.judge(install)) {
            let suffices =
                matches!(&verdict, Verdict::Usable(it) if it.missing_headers().is_empty());
            verdicts.push(verdict);
            if suffices {
                break;
            }
        }
        places_in(path, reason, verdicts)
    }))
}

/// A place for each install in a folder, or one for the folder if it has none.
fn places_in(folder: PathBuf, reason: &'static str, mut verdicts: Vec<Verdict>) -> Vec<Place> {
    if verdicts.is_empty() {
        verdicts.push(Verdict::Nothing);
    }
    let place = |verdict| {
        let path = match &verdict {
            Verdict::Nothing => folder.clone(),
            Verdict::TooNew(it) | Verdict::TooOld(it) | Verdict::Usable(it) => it.library().into(),
        };
        Place { path, reason, verdict }
    };
    verdicts.into_iter().map(place).collect()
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
