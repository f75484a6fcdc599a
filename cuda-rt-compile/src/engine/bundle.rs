//! Images compiled ahead of time, for machines without NVRTC.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::{PoisonError, RwLock};

use super::cache::scratch_name;
use super::format::{Format, Unreadable};
use super::image::Compiled;
use super::invoke::Depth;
use super::{Error, Program, Target, key};

const BUNDLE: Format = Format { magic: *b"cudartBN", version: 1 };

/// The largest file that is written or read.
const MAX_FILE_BYTES: u64 = 4 << 30;

/// Every bundle installed, merged.
static INSTALLED: RwLock<Option<Bundle>> = RwLock::new(None);

/// Programs compiled for chosen architectures, as one file. A [`Recorder`](super::Recorder) makes it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    programs: BTreeMap<u128, Entry>,
}

#[derive(Clone, Default, PartialEq, Eq)]
struct Entry {
    name: String,
    images: Vec<Compiled>,
}

/// What the installed bundles have for a program and a target.
pub(super) enum Lookup {
    NoBundle,
    /// Just what the target wants.
    Ready(Compiled),
    /// PTX that the driver would have to compile.
    Fallback(Compiled),
    /// Nothing, and why, in words that follow the program's name.
    Miss(String),
}

impl Bundle {
    pub(super) fn add_image(&mut self, program: &Program, depth: Depth, image: Compiled) {
        let entry = Entry { name: program.name.clone(), images: vec![image] };
        self.insert(key::portable(program, depth), entry);
    }

    /// Adds everything that another bundle holds.
    pub fn merge(&mut self, other: Bundle) {
        other.programs.into_iter().for_each(|(key, entry)| self.insert(key, entry));
    }

    fn insert(&mut self, key: u128, new: Entry) {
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
                writer.u128(key);
                writer.bytes(&entry.name);
                writer.count(entry.images.len());
                entry.images.iter().for_each(|image| writer.compiled(image));
            }
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::parse(bytes, "the data given as a bundle".into())
    }

    /// Writes the bundle to a file. An existing file is replaced whole, or not at all.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let scratch = path.with_file_name(scratch_name());
        let bytes = self.to_bytes();
        let written = within_limit(bytes.len() as u64).and_then(|()| fs::write(&scratch, bytes));
        written.and_then(|()| fs::rename(&scratch, path)).map_err(|error| {
            let _ = fs::remove_file(&scratch);
            Error::io(format!("write the bundle {}", path.display()), &error)
        })
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bytes = read_file(path)
            .map_err(|e| Error::io(format!("read the bundle {}", path.display()), &e))?;
        Self::parse(&bytes, path.display().to_string())
    }

    fn parse(bytes: &[u8], bundle: String) -> Result<Self, Error> {
        let programs = BUNDLE.read(bytes, |reader| {
            let count = reader.count()?;
            let program = |_| {
                let (key, name) = (reader.u128()?, reader.string()?);
                let images =
                    (0..reader.count()?).map(|_| reader.compiled()).collect::<Option<_>>()?;
                Some((key, Entry { name, images }))
            };
            (0..count).map(program).collect()
        });
        let problem = match programs {
            Ok(programs) => return Ok(Self { programs }),
            Err(Unreadable::Foreign) => "is not a cuda-rt bundle".into(),
            Err(Unreadable::Version(version)) => format!(
                "is in bundle format {version}, and this release reads format {}: upgrade \
                 cuda-rt, or build the bundle again",
                BUNDLE.version
            ),
            Err(Unreadable::Damaged) => {
                "is damaged or cut short: copy it again as a binary file, or build it again".into()
            }
        };
        Err(Error::Bundle { bundle, problem })
    }

    /// Makes the images available to every later [`compile`](super::compile) in this process.
    pub fn install(self) {
        INSTALLED
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .get_or_insert_default()
            .merge(self);
    }

    fn lookup(&self, program: &Program, target: &Target, depth: Depth) -> Lookup {
        let Some(entry) = self.programs.get(&key::portable(program, depth)) else {
            let stale = self.programs.values().any(|entry| entry.name == program.name);
            return Lookup::Miss(if stale {
                "is stale or missing in the bundle, which has its module only with other source, \
                 options or template arguments"
                    .into()
            } else {
                "is not in the bundle".into()
            });
        };
        let device = target.arch();
        let driver =
            target.driver().map_or((u32::MAX, 0), |version| (version / 1000, version % 1000 / 10));
        // A driver loads any cubin of its major version, but no PTX newer than itself.
        let cubins = entry.images.iter().filter(|image| {
            let needs_no_code = depth == Depth::Syntax || !image.accepted;
            (needs_no_code || !image.cubin.is_empty())
                && image.arch.cubin_runs_on(device)
                && image.nvrtc.0 <= driver.0
        });
        if let Some(image) = cubins.max_by_key(|image| image.arch).filter(|_| !target.is_ptx()) {
            return Lookup::Ready(image.clone());
        }
        let ptx = entry
            .images
            .iter()
            .filter(|image| image.arch.ptx_runs_on(device) && image.nvrtc <= driver);
        if let Some(image) = ptx.max_by_key(|image| image.arch) {
            let image = Compiled { cubin: Vec::new(), ..image.clone() };
            return if target.is_ptx() { Lookup::Ready(image) } else { Lookup::Fallback(image) };
        }
        let describe =
            |image: &Compiled| format!("{} (CUDA {}.{})", image.arch, image.nvrtc.0, image.nvrtc.1);
        let has: Vec<_> = entry.images.iter().map(describe).collect();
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
    let (file, mut bytes) = (File::open(path)?, Vec::new());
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

pub(super) fn lookup(program: &Program, target: &Target, depth: Depth) -> Lookup {
    let installed = INSTALLED.read().unwrap_or_else(PoisonError::into_inner);
    installed.as_ref().map_or(Lookup::NoBundle, |bundle| bundle.lookup(program, target, depth))
}

#[cfg(test)]
mod tests;
