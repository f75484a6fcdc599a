//! Images compiled ahead of time, for machines without NVRTC.
//!
//! A bundle names an image by what the user wrote, and so outlives any change to the C++ that
//! cuda-rt generates. `recorder` makes one. `format_1` works out the names of the first format.

mod format_1;
mod recorder;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{PoisonError, RwLock};

pub use recorder::Recorder;
pub(crate) use recorder::record;

use crate::description::{Contents, identity};
use crate::engine::format::{Format, Unreadable};
use crate::engine::{Compiled, Depth};
use crate::file::{self, Worth};
use crate::{Error, Target};

/// A count of entries, and for each its convention, its digest, its name and its images. Then a
/// count of tuning results, and for each its subject and its choice. Format 1 has neither the
/// conventions nor the results.
const BUNDLE: Format = Format { magic: *b"cudartBN", version: 2 };

/// The number of the way in which a launch passes arguments to today's kernels, and they report.
///
/// Raise it only if an image of the old number would no longer run rightly, and go on launching
/// those as before. A kernel of convention 1 reports a bad index in fewer words, which the runtime
/// tells from the report.
const CONVENTION: u32 = 2;

/// The convention of an image with checked kernels: that of [`CONVENTION`], and for those the
/// parameter and the reports that `cuda_rt_ptx::guard::Contract` describes.
const CHECKED_CONVENTION: u32 = 3;

/// The convention of all that format 1 holds. Such entries have that format's digests too.
const FORMAT_1_CONVENTION: u32 = 1;

/// The largest file that is written or read.
const MAX_FILE_BYTES: u64 = 4 << 30;

/// Every bundle installed, merged.
static INSTALLED: RwLock<Option<Bundle>> = RwLock::new(None);

/// Programs compiled for chosen architectures, as one file. A [`Recorder`] makes it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    programs: BTreeMap<Key, Entry>,
    /// The position of a tuner's best candidate, by the words that say what it was tuned for.
    choices: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    convention: u32,
    digest: u128,
}

impl Key {
    fn of(contents: &Contents<'_>, depth: Depth) -> Self {
        // One bit keeps a check of the contents apart from their code.
        let digest = identity(contents) ^ u128::from(depth == Depth::Syntax);
        let convention = if contents.has_checked() { CHECKED_CONVENTION } else { CONVENTION };
        Self { convention, digest }
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
struct Entry {
    name: String,
    images: Vec<Compiled>,
}

/// What the installed bundles have for a program and a target.
pub(crate) enum Lookup {
    NoBundle,
    /// Just what the target wants.
    Ready(Compiled),
    /// Something that serves where there is no NVRTC to do better.
    Fallback {
        image: Compiled,
        /// What the user must hear if it is used.
        warning: Option<String>,
    },
    /// Nothing, and why, in words that follow the program's name.
    Miss(String),
}

impl Bundle {
    /// Adds everything that another bundle holds.
    pub fn merge(&mut self, other: Bundle) {
        other.programs.into_iter().for_each(|(key, entry)| self.insert(key, entry));
        self.choices.extend(other.choices);
    }

    /// Adds a tuning result.
    pub fn add_choice(&mut self, subject: String, position: u32) {
        self.choices.insert(subject, position);
    }

    /// The tuning result that the installed bundles have for `subject`.
    pub fn installed_choice(subject: &str) -> Option<u32> {
        let installed = INSTALLED.read().unwrap_or_else(PoisonError::into_inner);
        installed.as_ref()?.choices.get(subject).copied()
    }

    fn insert(&mut self, key: Key, new: Entry) {
        let entry = self.programs.entry(key).or_default();
        entry.name = new.name;
        let kind = |image: &Compiled| (image.arch, image.nvrtc.0, image.cubin.is_empty());
        for image in new.images {
            entry.images.retain(|old| kind(old) != kind(&image));
            entry.images.push(image);
        }
    }

    /// The bundle as the contents of a file.
    pub fn to_bytes(&self) -> Vec<u8> {
        BUNDLE.write(|writer| {
            writer.count(self.programs.len());
            for (&key, entry) in &self.programs {
                writer.u32(key.convention);
                writer.u128(key.digest);
                writer.bytes(&entry.name);
                writer.count(entry.images.len());
                entry.images.iter().for_each(|image| writer.compiled(image));
            }
            writer.count(self.choices.len());
            for (subject, &position) in &self.choices {
                writer.bytes(subject);
                writer.u32(position);
            }
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::parse(bytes, "the data given as a bundle".into())
    }

    /// Writes the bundle to a file. An existing file is replaced whole, or not at all.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let bytes = self.to_bytes();
        within_limit(bytes.len() as u64)
            .and_then(|()| file::replace(path, &bytes, Worth::Keep))
            .map_err(|error| Error::io(format!("write the bundle {}", path.display()), &error))
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bytes = read_file(path)
            .map_err(|e| Error::io(format!("read the bundle {}", path.display()), &e))?;
        Self::parse(&bytes, path.display().to_string())
    }

    fn parse(bytes: &[u8], bundle: String) -> Result<Self, Error> {
        let read = BUNDLE.read(bytes, |reader, version| {
            let count = reader.count()?;
            let program = |_| {
                let convention = if version == 1 { FORMAT_1_CONVENTION } else { reader.u32()? };
                let key = Key { convention, digest: reader.u128()? };
                let name = reader.string()?;
                let images =
                    (0..reader.count()?).map(|_| reader.compiled()).collect::<Option<_>>()?;
                Some((key, Entry { name, images }))
            };
            let programs = (0..count).map(program).collect::<Option<_>>()?;
            let count = if version == 1 { 0 } else { reader.count()? };
            let choices = (0..count).map(|_| Some((reader.string()?, reader.u32()?)));
            Some(Self { programs, choices: choices.collect::<Option<_>>()? })
        });
        let problem = match read {
            Ok(bundle) => return Ok(bundle),
            Err(Unreadable::Foreign) => "is not a cuda-rt bundle".into(),
            Err(Unreadable::Version(version)) => format!(
                "is in bundle format {version}, and this release reads up to format {}: upgrade \
                 cuda-rt, or build the bundle again",
                BUNDLE.version
            ),
            Err(Unreadable::Damaged) => {
                "is damaged or cut short: copy it again as a binary file, or build it again".into()
            }
        };
        Err(Error::Bundle { bundle, problem })
    }

    /// Makes the images available to every later first use of a kernel in this process.
    pub fn install(self) {
        INSTALLED
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .get_or_insert_default()
            .merge(self);
    }

    fn lookup(&self, contents: &Contents<'_>, target: &Target, depth: Depth) -> Lookup {
        let entry = self.programs.get(&Key::of(contents, depth));
        let mut best = entry.map(|entry| entry.lookup(target, depth));
        let is_old = |key: &Key| key.convention == FORMAT_1_CONVENTION;
        if !matches!(best, Some(Lookup::Ready(_))) && self.programs.keys().any(is_old) {
            let old = format_1::lookups(self, contents, target, depth);
            best = best.into_iter().chain(old).min_by_key(Lookup::rank);
        }
        best.unwrap_or_else(|| {
            let is_stale = self.programs.values().any(|entry| entry.name == contents.unit.name);
            let reason = match is_stale {
                true => {
                    "is stale or missing in the bundle, which has its module only with other \
                     source, options or template arguments"
                }
                false => "is not in the bundle",
            };
            Lookup::Miss(reason.into())
        })
    }
}

impl Lookup {
    /// Lower is better.
    fn rank(&self) -> u8 {
        match self {
            Self::Ready(_) => 0,
            Self::Fallback { .. } => 1,
            Self::Miss(_) | Self::NoBundle => 2,
        }
    }
}

impl Entry {
    fn lookup(&self, target: &Target, depth: Depth) -> Lookup {
        // Format 1 also has the attempts that failed.
        let images = || self.images.iter().filter(|image| image.accepted);
        let device = target.arch();
        let driver =
            target.driver().map_or((u32::MAX, 0), |version| (version / 1000, version % 1000 / 10));
        let cubins = images().filter(|image| {
            (depth == Depth::Syntax || !image.cubin.is_empty())
                && image.arch.cubin_runs_on(device)
                && image.nvrtc.0 <= driver.0
        });
        if let Some(image) = cubins.max_by_key(|image| image.arch).filter(|_| !target.is_ptx()) {
            return Lookup::Ready(image.clone());
        }
        let ptx = images()
            .filter(|image| image.arch.ptx_runs_on(device) && target.loads_ptx_of(image.nvrtc));
        if let Some(image) = ptx.max_by_key(|image| image.arch) {
            let image = Compiled { cubin: Vec::new(), ..image.clone() };
            return if target.is_ptx() {
                Lookup::Ready(image)
            } else {
                Lookup::Fallback { image, warning: None }
            };
        }
        let describe =
            |image: &Compiled| format!("{} (CUDA {}.{})", image.arch, image.nvrtc.0, image.nvrtc.1);
        let has: Vec<_> = self.images.iter().map(describe).collect();
        let under =
            target.driver().map(|_| format!(" under a driver of CUDA {}.{}", driver.0, driver.1));
        Lookup::Miss(format!(
            "is in the bundle for {}, but not for {device}{}",
            has.join(", "),
            under.unwrap_or_default()
        ))
    }
}

/// Reads no more than the start of a file that is something else.
fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    (&file).take(BUNDLE.magic.len() as u64).read_to_end(&mut bytes)?;
    if bytes == BUNDLE.magic {
        let length = file.metadata()?.len();
        within_limit(length)?;
        bytes.try_reserve_exact(length.try_into().unwrap_or(usize::MAX))?;
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn within_limit(bytes: u64) -> io::Result<()> {
    if bytes <= MAX_FILE_BYTES {
        return Ok(());
    }
    let limit = MAX_FILE_BYTES >> 30;
    let message = format!("its {bytes} bytes exceed the limit of {limit} GiB; split it in several");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let archs = |entry: &Entry| entry.images.iter().map(|image| image.arch).collect::<Vec<_>>();
        f.debug_map()
            .entries(self.programs.values().map(|entry| (&entry.name, archs(entry))))
            .finish()
    }
}

pub(crate) fn lookup(contents: &Contents<'_>, target: &Target, depth: Depth) -> Lookup {
    let installed = INSTALLED.read().unwrap_or_else(PoisonError::into_inner);
    installed.as_ref().map_or(Lookup::NoBundle, |bundle| bundle.lookup(contents, target, depth))
}

#[cfg(test)]
mod tests;
