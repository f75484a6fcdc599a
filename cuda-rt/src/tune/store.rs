//! Choices on disk: one small text file for each tuner, device and problem.
//!
//! A file appears by a rename, so processes need no lock, and the last one's choice stays. Each
//! names its subject in full and ends in a checksum.

use std::env;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};

use cuda_rt_compile::file::{self, Worth};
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

/// The heading and the choice of each whole file that is about these candidates of this tuner.
pub(super) fn all(folder: &Path, tuner: &str, candidates: u128) -> Vec<(String, usize)> {
    let choice_in = |path: PathBuf| {
        let text = read_text(&path).ok()??;
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
        let numbers = field("problem")?.split_whitespace().map(str::parse);
        let problem: Vec<_> = numbers.collect::<Result<_, _>>().ok()?;
        let subject =
            Subject { tuner, candidates, device: field("device ")?.into(), problem: &problem };
        Some((subject.heading(), subject.load(folder)?))
    };
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| choice_in(file.path())).collect()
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
        let text = format!("{body}{}", checksum_line(&body));
        file::replace(&path, text.as_bytes(), Worth::Keep).map_err(failed)
    }

    fn path(&self, folder: &Path) -> PathBuf {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let stem: String = self.tuner.chars().take(MAX_STEM).map(plain).collect();
        folder.join(format!("{stem}-{:032x}.txt", XxHash3_128::oneshot(self.heading().as_bytes())))
    }

    /// All of a file that comes before the choice. A bundle names a choice by this too.
    pub(super) fn heading(&self) -> String {
        let tuner = one_line(self.tuner);
        let device = one_line(&self.device);
        let problem: String = self.problem.iter().map(|number| format!(" {number}")).collect();
        format!(
            "{MAGIC}{VERSION}\ntuner {tuner}\ncandidates {:032x}\ndevice {device}\nproblem{problem}\n",
            self.candidates
        )
    }

    fn read(&self, path: &Path) -> io::Result<Found> {
        match read_text(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Found::Nothing),
            Err(error) => Err(error),
            Ok(text) => Ok(text.and_then(|text| self.parse(&text)).unwrap_or(Found::Damaged)),
        }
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

/// `None` if there is something other than a file.
fn read_text(path: &Path) -> io::Result<Option<String>> {
    if !fs::metadata(path)?.is_file() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn checksum_line(body: &str) -> String {
    format!("checksum {:032x}\n", XxHash3_128::oneshot(body.as_bytes()))
}

#[cfg(test)]
mod tests;
