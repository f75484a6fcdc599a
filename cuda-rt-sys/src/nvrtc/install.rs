//! One install of NVRTC: the library, and the headers that came with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::host::{Host, entries_starting_with};
use super::{Error, Library};

/// The major versions that are supported, newest first.
pub(super) const MAJORS: [u32; 2] = [13, 12];

/// The toolkit's and conda's folder for this processor.
const TARGET: &str =
    if cfg!(target_arch = "aarch64") { "targets/sbsa-linux" } else { "targets/x86_64-linux" };
/// Debian's folder for this processor, under `lib`.
pub(super) const MULTIARCH: &str =
    if cfg!(target_arch = "aarch64") { "aarch64-linux-gnu" } else { "x86_64-linux-gnu" };

/// An NVRTC on disk. Installs are equal, and hash alike, only while their files are unchanged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Install {
    library: PathBuf,
    major: u32,
    include_dirs: Vec<PathBuf>,
    missing_headers: Vec<&'static str>,
    /// Size and time of change of the library and of each include folder.
    stamps: Vec<(u64, Option<SystemTime>)>,
}

impl Install {
    /// The path of the shared library.
    pub fn library(&self) -> &Path {
        &self.library
    }

    /// The major version of CUDA that it belongs to.
    pub fn major(&self) -> u32 {
        self.major
    }

    /// Whether its files show it to be older than `version`, without loading it.
    pub(super) fn is_older_than(&self, version: (u32, u32)) -> bool {
        let (major, minor) = version;
        if self.major != major || minor == 0 {
            return self.major < major;
        }
        // Only the library of built-in headers has the minor version in its name.
        let own_minor = self.builtins().first().and_then(|path| {
            let rest = path.file_name()?.to_str()?.strip_prefix(&self.builtins_prefix())?;
            rest.trim_start_matches('.').split('.').next()?.parse::<u32>().ok()
        });
        own_minor.is_some_and(|own| own < minor)
    }

    /// The folders of CUDA's and CCCL's headers.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }

    /// The packages of headers that are absent. Kernels that include none of them still compile.
    pub fn missing_headers(&self) -> &[&'static str] {
        &self.missing_headers
    }

    /// Opens the library, once for the life of the process.
    pub fn load(&self) -> Result<&'static Library, Error> {
        Library::open(self)
    }

    /// The archive with the functions by which a kernel launches another.
    pub fn device_runtime(&self) -> Option<PathBuf> {
        let names = [
            "libcudadevrt.a",
            "lib/x64/cudadevrt.lib",
            "lib/cudadevrt.lib",
            "cuda_runtime/lib/libcudadevrt.a",
            "cuda_runtime/lib/x64/cudadevrt.lib",
        ];
        let folders = self.library.ancestors().skip(1).take(3);
        folders.flat_map(|folder| names.map(|name| folder.join(name))).find(|path| path.exists())
    }

    /// The installs in a toolkit, a conda environment, pip's `nvidia` folder or a library folder.
    pub(super) fn under<'a>(host: &'a Host, place: &'a Path) -> impl Iterator<Item = Self> + 'a {
        let target_lib = format!("{TARGET}/lib");
        let folders: &[&str] = if host.windows {
            &[
                "bin/x64",
                "bin",
                "Library/bin",
                "Library/bin/x64",
                "bin/x86_64",
                "cu13/bin/x86_64",
                "cuda_nvrtc/bin",
            ]
        } else {
            &["lib64", "cu13/lib", "cuda_nvrtc/lib", "lib", &target_lib]
        };
        let mut folders: Vec<_> = folders.iter().map(|folder| place.join(folder)).collect();
        folders.push(place.to_owned());
        if !place.is_dir() {
            folders.clear();
        }
        folders.into_iter().flat_map(move |folder| {
            MAJORS.into_iter().filter_map(move |major| {
                let name = if host.windows {
                    format!("nvrtc64_{major}0_0.dll")
                } else {
                    format!("libnvrtc.so.{major}")
                };
                Self::of_library(folder.join(name), major)
            })
        })
    }

    /// The install that a library file belongs to, going by its name or its link's target.
    pub(super) fn of_file(path: &Path) -> Option<Self> {
        let named = |path: PathBuf| {
            let name = path.file_name()?.to_str()?;
            let version = name.strip_prefix("libnvrtc.so.").or(name.strip_prefix("nvrtc64_"))?;
            let major = MAJORS.into_iter().find(|major| version.starts_with(&major.to_string()))?;
            Self::of_library(path, major)
        };
        named(path.to_owned()).or_else(|| named(fs::canonicalize(path).ok()?))
    }

    fn of_library(library: PathBuf, major: u32) -> Option<Self> {
        let mut stamps = vec![stamp(&library)?];
        let mut include_dirs = Vec::new();
        for dir in possible_include_dirs(&library, major) {
            if let Some(stamp) = stamp(&dir) {
                stamps.push(stamp);
                include_dirs.push(dir);
            }
        }
        // The wheels of CCCL 12.0 and 12.2 have CUB, but lack the headers of `cuda/std`.
        let packages: [(_, &[_]); 3] = [
            ("runtime", &["cuda_fp16.h"]),
            ("crt", &["crt/mma.h"]),
            ("cccl", &["cub", "cuda/std/limits"]),
        ];
        let exists = |file: &&str| include_dirs.iter().any(|dir| dir.join(file).exists());
        let missing_headers = packages
            .into_iter()
            .filter(|(_, files)| !files.iter().all(exists))
            .map(|(package, _)| package)
            .collect();
        Some(Self { library, major, include_dirs, missing_headers, stamps })
    }

    /// The library of built-in headers, which NVRTC opens by name and would not find by itself.
    pub(super) fn builtins(&self) -> Vec<PathBuf> {
        let folder = self.library.parent().unwrap_or(&self.library);
        entries_starting_with(folder, &self.builtins_prefix())
    }

    /// It is followed by `4.dll` or `.4`, for a minor version of 4.
    fn builtins_prefix(&self) -> String {
        let is_dll = self.library.extension().is_some_and(|extension| extension == "dll");
        let name = if is_dll { "nvrtc-builtins64_" } else { "libnvrtc-builtins.so." };
        format!("{name}{}", self.major)
    }
}

fn stamp(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    fs::metadata(path).ok().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

fn possible_include_dirs(library: &Path, major: u32) -> Vec<PathBuf> {
    let nested = |dir: &&Path| ["x64", "x86_64", MULTIARCH].iter().any(|name| dir.ends_with(name));
    let mut folders = library.ancestors().skip(1).skip_while(nested);
    let Some(prefix) = folders.nth(1) else { return Vec::new() };
    if prefix.ends_with("cuda_nvrtc") {
        // CUDA 12's wheels have a folder each, and `crt` comes with nvcc.
        let packages = ["cuda_runtime", "cuda_cccl", "cuda_nvcc", "cuda_nvrtc"];
        return packages.map(|package| prefix.with_file_name(package).join("include")).into();
    }
    // A shared folder such as /usr/include holds the host's headers too: take it only if CUDA's
    // are among them.
    let include = [prefix.join("include"), prefix.join(TARGET).join("include")]
        .into_iter()
        .find(|dir| dir.join("cuda_fp16.h").exists());
    let Some(include) = include else { return Vec::new() };
    // Conda on Windows has CCCL in a folder of its own.
    let mut folders = vec![include.clone(), include.join("targets/x64")];
    if major >= 13 {
        folders.extend([include.join("cccl"), include.join("targets/x64/cccl")]);
    }
    folders
}
