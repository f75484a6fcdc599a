//! Choices on disk: one small text file for each tuner, device and problem.
//!
//! A file appears by a rename, so processes need no lock, and the last one's choice stays. Each
//! names its subject in full and ends in a checksum.

use std::env;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::path::{self, Path, PathBuf};

use cuda_rt_sys::nvrtc::user_cache_dir;
use twox_hash::XxHash3_128;

const MAGIC: &str = "cuda-rt tuning ";
const VERSION: u64 = 1;
/// No more of a file is read.
const MAX_BYTES: u64 = 1 << 20;
/// How much of a tuner's name its files' names have.
const MAX_STEM: usize = 48;

/// What a choice holds for.
pub(super) struct Subject<'a> {
    pub(super) tuner: &'a str,
    /// Their fingerprint.
    pub(super) candidates: u128,
    pub(super) device: String,
    pub(super) problem: &'a [usize],
}

#[derive(Debug, PartialEq)]
enum Found {
    Nothing,
    Choice(usize),
    Newer(u64),
    Damaged,
}

/// A sibling of the kernel cache's folder, which clearing and eviction never enter.
pub(super) fn default_folder() -> Option<PathBuf> {
    let moved = env::var_os("CUDA_RT_CACHE_DIR").and_then(|folder| path::absolute(folder).ok());
    Some(moved.or_else(user_cache_dir)?.join("tuning"))
}

impl Subject<'_> {
    /// The position of the stored choice, if there is one that can be read.
    pub(super) fn load(&self, folder: &Path) -> Option<usize> {
        match self.read(&self.path(folder)) {
            Ok(Found::Choice(position)) => Some(position),
            _ => None,
        }
    }

    /// Stores a choice, or says why not. A damaged file is moved aside, and a newer one stays.
    pub(super) fn save(&self, folder: &Path, position: usize, label: &str) -> Result<(), String> {
        let path = self.path(folder);
        let failed = |error: io::Error| format!("could not write {}: {error}", path.display());
        let unique = format!("{:016x}", RandomState::new().hash_one(()));
        fs::create_dir_all(folder).map_err(failed)?;
        match self.read(&path).map_err(failed)? {
            Found::Nothing | Found::Choice(_) => {}
            Found::Newer(version) => {
                return Err(format!(
                    "{} has format {version}, and this cuda-rt knows only {VERSION}",
                    path.display()
                ));
            }
            Found::Damaged => fs::rename(&path, path.with_extension(format!("{unique}.damaged")))
                .map_err(failed)?,
        }

        let body = format!("{}choice {position} {}\n", self.heading(), one_line(label));
        let scratch = path.with_extension(format!("{unique}.scratch"));
        let written = File::create_new(&scratch).and_then(|mut file| {
            file.write_all(format!("{body}{}", checksum_line(&body)).as_bytes())?;
            file.sync_all()
        });
        let stored = written.and_then(|()| fs::rename(&scratch, &path));
        stored.inspect_err(|_| _ = fs::remove_file(&scratch)).map_err(failed)
    }

    fn path(&self, folder: &Path) -> PathBuf {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let stem: String = self.tuner.chars().take(MAX_STEM).map(plain).collect();
        folder.join(format!("{stem}-{:032x}.txt", XxHash3_128::oneshot(self.heading().as_bytes())))
    }

    /// All of a file that comes before the choice.
    fn heading(&self) -> String {
        let (tuner, device) = (one_line(self.tuner), one_line(&self.device));
        let problem: String = self.problem.iter().map(|number| format!(" {number}")).collect();
        format!(
            "{MAGIC}{VERSION}\ntuner {tuner}\ncandidates {:032x}\ndevice {device}\nproblem{problem}\n",
            self.candidates
        )
    }

    fn read(&self, path: &Path) -> io::Result<Found> {
        match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Found::Nothing),
            Err(error) => return Err(error),
            Ok(metadata) if !metadata.is_file() => return Ok(Found::Damaged),
            Ok(_) => {}
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
        Ok(self.parse(&String::from_utf8_lossy(&bytes)).unwrap_or(Found::Damaged))
    }

    fn parse(&self, text: &str) -> Option<Found> {
        // Version control and editors change line ends, and add a byte order mark.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let version = text.lines().next()?.strip_prefix(MAGIC)?.parse().ok()?;
        if version > VERSION {
            return Some(Found::Newer(version));
        }
        let (choice, rest) = text.strip_prefix(&self.heading())?.split_once('\n')?;
        let body = &text[..text.len() - rest.len()];
        let (position, _label) = choice.strip_prefix("choice ")?.split_once(' ')?;
        let is_whole = rest.trim_end() == checksum_line(body).trim_end();
        is_whole.then_some(Found::Choice(position.parse().ok()?))
    }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn checksum_line(body: &str) -> String {
    format!("checksum {:032x}\n", XxHash3_128::oneshot(body.as_bytes()))
}

#[cfg(test)]
mod tests;
