//! Installing NVIDIA's wheels into the user's cache folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::OnceLock;

use super::host::{Host, entries_starting_with};
use super::{Error, Install, Needs};

/// Some wheels, which are installed into a folder of their own.
#[derive(Clone, Copy)]
pub(super) struct Pin {
    pub(super) name: &'static str,
    pub(super) version: &'static str,
    /// A requirements file, with the hash of every wheel.
    pub(super) requirements: &'static str,
}

impl Pin {
    pub(super) fn nvrtc(major: u32) -> Self {
        let (version, requirements) = match major {
            12 => ("12.9.86", include_str!("wheels/cuda12.txt")),
            _ => ("13.0.88", include_str!("wheels/cuda13.txt")),
        };
        Self { name: "NVRTC", version, requirements }
    }

    pub(super) fn folder(self, host: &Host) -> Option<PathBuf> {
        Some(host.cache_dir()?.join(format!("{}-{}", self.name.to_lowercase(), self.version)))
    }
}

/// Installs the pinned NVRTC that suits `needs` best, unless it is there already.
///
/// Any number of processes may call this at once: one installs while the others wait.
pub fn install(needs: Needs) -> Result<Install, Error> {
    if cfg!(target_os = "macos") {
        return Err(Error::NoneForSystem);
    }
    install_once(needs.newest_major)
}

/// Remembers a failure too, so that a machine without a network does not run pip for each kernel.
pub(super) fn install_once(major: u32) -> Result<Install, Error> {
    static OUTCOMES: [OnceLock<Result<Install, String>>; 2] = [const { OnceLock::new() }; 2];
    OUTCOMES[usize::from(major == 12)]
        .get_or_init(|| install_with(&Host::current(), major, run_pip))
        .clone()
        .map_err(|cause| Error::Install { major, cause })
}

fn install_with(
    host: &Host,
    major: u32,
    fetch: impl FnOnce(&Path) -> Result<(), String>,
) -> Result<Install, String> {
    let is_complete = |install: &Install| install.missing_headers().is_empty();
    let find = |folder: &Path| Install::under(host, &folder.join("nvidia")).find(is_complete);
    unpack(host, Pin::nvrtc(major), find, fetch)
}

/// Installs `pin`, unless `find` finds what is wanted in its folder.
///
/// `fetch` takes a folder with `requirements.txt`, and unpacks the wheels into `wheels` in it.
pub(super) fn unpack<T>(
    host: &Host,
    pin: Pin,
    find: impl Fn(&Path) -> Option<T>,
    fetch: impl FnOnce(&Path) -> Result<(), String>,
) -> Result<T, String> {
    let (Some(cache), Some(folder)) = (host.cache_dir(), pin.folder(host)) else {
        return Err("there is no home folder to put it in; set HOME or XDG_CACHE_HOME".into());
    };
    let installed = || find(&folder);
    if let Some(install) = installed() {
        return Ok(install);
    }

    let unwritable = |error: io::Error| format!("cannot write to {}: {error}", cache.display());
    fs::create_dir_all(&cache).map_err(unwritable)?;
    // The system releases the lock if this process is killed.
    let lock = File::create(cache.join("install.lock")).map_err(unwritable)?;
    lock.lock().map_err(unwritable)?;
    if let Some(install) = installed() {
        return Ok(install);
    }

    let Pin { name, version, requirements } = pin;
    // Not `eprintln!`: a test harness would hold that back, and it panics if stderr is closed.
    let _ =
        writeln!(io::stderr(), "cuda-rt: installing {name} {version} into {}", folder.display());
    for abandoned in entries_starting_with(&cache, "installing-") {
        let _ = fs::remove_dir_all(abandoned);
    }
    // The pip of a killed process may still be writing, so each process has a folder of its own.
    let staging = cache.join(format!("installing-{}", process::id()));
    fs::create_dir_all(&staging).map_err(unwritable)?;
    let outcome = fs::write(staging.join("requirements.txt"), requirements)
        .map_err(unwritable)
        .and_then(|()| fetch(&staging))
        .and_then(|()| {
            let _ = fs::remove_dir_all(&folder);
            fs::rename(staging.join("wheels"), &folder).map_err(unwritable)
        });
    let _ = fs::remove_dir_all(&staging);
    outcome?;
    installed().ok_or_else(|| format!("pip left no complete install in {}", folder.display()))
}

pub(super) fn run_pip(staging: &Path) -> Result<(), String> {
    const WAYS: [&[&str]; 5] = [
        &["python3", "-m", "pip"],
        &["python", "-m", "pip"],
        &["py", "-3", "-m", "pip"],
        &["pip3"],
        &["pip"],
    ];
    let command = |way: &[&str]| {
        let mut command = Command::new(way[0]);
        // `python -m` imports from the working directory, so that must be ours.
        command.args(&way[1..]).current_dir(staging).stdin(Stdio::null());
        command
    };
    let works =
        |way: &&[&str]| command(way).arg("--version").output().is_ok_and(|o| o.status.success());
    let way = WAYS.into_iter().find(works).ok_or("found no pip; install Python 3 with pip")?;
    let output = command(way)
        .args(["install", "--quiet", "--no-input", "--disable-pip-version-check", "--no-compile"])
        .args(["--no-deps", "--only-binary=:all:", "--require-hashes", "--no-user"])
        .args(["--target=wheels", "--requirement=requirements.txt"])
        .env("PIP_REQUIRE_VIRTUALENV", "0")
        .output()
        .map_err(|error| format!("cannot run `{}`: {error}", way.join(" ")))?;
    if output.status.success() {
        return Ok(());
    }
    Err(format!("pip failed:\n{}", String::from_utf8_lossy(&output.stderr).trim_end()))
}

#[cfg(all(test, unix))]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    fn host(home: &Path) -> Host {
        Host { windows: false, root: home.into(), variables: Some([("HOME", home.into())].into()) }
    }

    fn pretend(staging: &Path) -> Result<(), String> {
        let requirements = fs::read_to_string(staging.join("requirements.txt")).unwrap();
        assert!(requirements.contains("nvidia-cuda-nvrtc==13.0.88"));
        for file in [
            "lib/libnvrtc.so.13",
            "include/cuda_fp16.h",
            "include/crt/mma.h",
            "include/cccl/cub",
            "include/cccl/cuda/std/limits",
        ] {
            let path = staging.join("wheels/nvidia/cu13").join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        Ok(())
    }

    #[test]
    fn many_installers_at_once_fetch_once() {
        let home = tempfile::tempdir().unwrap();
        let fetches = AtomicU32::new(0);
        let fetch = |staging: &Path| {
            fetches.fetch_add(1, Ordering::Relaxed);
            pretend(staging)
        };
        std::thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| install_with(&host(home.path()), 13, fetch).unwrap());
            }
        });
        assert_eq!(fetches.into_inner(), 1);
    }

    #[test]
    fn a_failed_install_leaves_nothing_that_looks_installed() {
        let home = tempfile::tempdir().unwrap();
        let host = host(home.path());
        let half_done = |staging: &Path| pretend(staging).and(Err("no network".into()));
        assert_eq!(install_with(&host, 13, half_done).unwrap_err(), "no network");
        let left = entries_starting_with(&host.cache_dir().unwrap(), "");
        assert_eq!(left, [host.cache_dir().unwrap().join("install.lock")]);
    }

    #[test]
    fn a_damaged_or_abandoned_install_is_replaced() {
        let home = tempfile::tempdir().unwrap();
        let host = host(home.path());
        let install = install_with(&host, 13, pretend).unwrap();
        fs::remove_dir_all(&install.include_dirs()[0]).unwrap();
        let abandoned = host.cache_dir().unwrap().join("installing-1");
        fs::create_dir(&abandoned).unwrap();
        assert!(install_with(&host, 13, pretend).unwrap().missing_headers().is_empty());
        assert!(!abandoned.exists());
    }
}
