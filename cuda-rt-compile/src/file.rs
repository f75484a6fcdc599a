//! Writes a file so that readers see the old one or the new one, and never a part.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Ends the name of a file that is still being written.
pub const SCRATCH_SUFFIX: &str = ".scratch";

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// What the loss of a file would cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worth {
    /// It can be made again, and its name is ours alone.
    Cache,
    /// It is the user's: it must survive a power cut, and keeps its links and its permissions.
    Keep,
}

/// Puts `bytes` in the place of the file at `path`, or of no file.
pub fn replace(path: &Path, bytes: &[u8], worth: Worth) -> io::Result<()> {
    let path = match worth {
        Worth::Cache => path.to_owned(),
        Worth::Keep => behind_links(path)?,
    };
    let old = fs::metadata(&path).ok().filter(|_| worth == Worth::Keep);
    // A rename would put a file in the place of a pipe or of /dev/null.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(path, bytes);
    }
    let scratch = path.with_file_name(scratch_name());
    let write = || {
        let mut file = File::create_new(&scratch)?;
        if let Some(old) = &old {
            file.set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        if worth == Worth::Keep {
            file.sync_all()?;
        }
        drop(file);
        rename(&scratch, &path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&scratch))
}

/// Windows can refuse while a reader or a virus scanner has either file open, which soon passes.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let retries = if cfg!(windows) { 500 } else { 0 };
    for _ in 0..retries {
        match fs::rename(from, to) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                std::thread::sleep(Duration::from_millis(1));
            }
            outcome => return outcome,
        }
    }
    fs::rename(from, to)
}

/// 32 hexadecimal digits and [`SCRATCH_SUFFIX`]. Process ids would not do: they repeat between
/// containers that share a folder.
pub fn scratch_name() -> String {
    let random = RandomState::new();
    format!("{:016x}{:016x}{SCRATCH_SUFFIX}", random.hash_one(0), random.hash_one(1))
}

/// Where `path` leads, even if nothing is there yet, which `canonicalize` would refuse.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("its symbolic links lead in a circle"))
}
