//! Images on disk, shared by all of a user's processes.
//!
//! Nothing here takes a lock, so a process that is stopped or killed holds up no other. An entry
//! appears by a rename, and one that is damaged all the same fails its checksum.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime};

use cuda_rt_sys::nvrtc::user_cache_dir;

use super::Error;
use super::format::Format;
use super::image::Compiled;
use crate::file::{self, SCRATCH_SUFFIX, Worth, scratch_name};

const ENTRY: Format = Format { magic: *b"cudartKC", version: 1 };
const ENTRY_SUFFIX: &str = ".kernel";

/// A file with one byte for each block that entries take. Appending is atomic, so its length is a
/// shared counter that spares writers a look at every entry.
const TALLY: &str = "tally";
const BLOCK_BYTES: u64 = 4096;

const DEFAULT_LIMIT_MIB: u64 = 1024;
/// An entry's time of change is its time of use, to within this.
const USE_RESOLUTION: Duration = Duration::from_secs(60);
/// A scratch file of this age belongs to a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// The disk cache of compiled kernels.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
}

/// How much a [`Cache`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The number of compiled programs.
    pub entries: usize,
    /// The space that they take, in bytes.
    pub bytes: u64,
}

/// A file that we made.
struct OwnFile {
    path: PathBuf,
    is_entry: bool,
    bytes: u64,
    age: Duration,
}

impl Cache {
    /// The cache that `CUDA_RT_CACHE_DIR` and `CUDA_RT_CACHE_MAX_MB` describe, made if need be.
    ///
    /// Compiling goes on without a cache where this fails.
    pub fn open() -> Result<Self, Error> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let unusable = |cause: String| Error::io("use the kernel cache", &io::Error::other(cause));
        let mebibytes = match variable("CUDA_RT_CACHE_MAX_MB") {
            None => DEFAULT_LIMIT_MIB,
            Some(value) => value.to_string_lossy().trim().parse().map_err(|_| {
                unusable(format!("CUDA_RT_CACHE_MAX_MB is {value:?}, not a whole number"))
            })?,
        };
        let base = variable("CUDA_RT_CACHE_DIR").and_then(|dir| path::absolute(dir).ok());
        let base = base.or_else(user_cache_dir);
        let base =
            base.ok_or_else(|| unusable("there is no home folder; set CUDA_RT_CACHE_DIR".into()))?;
        Self::at(base.join("kernels"), mebibytes.saturating_mul(1 << 20))
    }

    fn at(folder: PathBuf, limit: u64) -> Result<Self, Error> {
        match ensure_private(&folder) {
            Ok(()) => Ok(Self { folder, limit }),
            Err(error) => {
                Err(Error::io(format!("use {} as the kernel cache", folder.display()), &error))
            }
        }
    }

    /// The folder of the entries.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The most bytes that it may hold.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// How much it holds.
    pub fn usage(&self) -> CacheUsage {
        let entries = self.own_files().into_iter().filter(|file| file.is_entry);
        entries.fold(CacheUsage::default(), |usage, file| CacheUsage {
            entries: usage.entries + 1,
            bytes: usage.bytes + file.bytes,
        })
    }

    /// Removes every entry, and nothing else that may be in the folder.
    pub fn clear(&self) -> Result<(), Error> {
        let files = self.own_files().into_iter().map(|file| file.path);
        files.chain([self.folder.join(TALLY)]).try_for_each(|path| match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io(format!("remove {}", path.display()), &error))
            }
            _ => Ok(()),
        })
    }

    pub(super) fn load(&self, key: u128) -> Option<Compiled> {
        let path = self.entry_path(key);
        let metadata = fs::metadata(&path).ok()?;
        if !metadata.is_file() || metadata.len() > self.limit {
            return None;
        }
        let mut bytes = vec![0; metadata.len().try_into().ok()?];
        File::open(&path).ok()?.read_exact(&mut bytes).ok()?;
        let compiled = decode(key, &bytes)?;
        if age(&metadata) > USE_RESOLUTION {
            let file = File::options().write(true).open(&path);
            let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(compiled)
    }

    pub(super) fn store(&self, key: u128, compiled: &Compiled) -> io::Result<()> {
        let bytes = encode(key, compiled);
        let blocks = (bytes.len() as u64).div_ceil(BLOCK_BYTES);
        if blocks * BLOCK_BYTES > self.limit {
            return Ok(());
        }
        self.make_room(blocks)?;
        file::replace(&self.entry_path(key), &bytes, Worth::Cache)
    }

    /// A name for a short-lived file, which is swept up if its process is killed.
    pub(super) fn scratch_path(&self) -> PathBuf {
        self.evict(u64::MAX);
        self.folder.join(scratch_name())
    }

    fn entry_path(&self, key: u128) -> PathBuf {
        self.folder.join(format!("{key:032x}{ENTRY_SUFFIX}"))
    }

    /// Counts the blocks before they are written, so that a killed writer errs on the safe side.
    fn make_room(&self, blocks: u64) -> io::Result<()> {
        let path = self.folder.join(TALLY);
        let mut tally = File::options().create(true).append(true).open(&path)?;
        tally.write_all(&vec![0; blocks as usize])?;
        let counted = tally.metadata()?.len();
        if counted == blocks || counted.saturating_mul(BLOCK_BYTES) > self.limit {
            // Going a tenth below the limit makes the next look a long way off.
            let left =
                self.evict((self.limit - self.limit / 10).saturating_sub(blocks * BLOCK_BYTES));
            let since = tally.metadata()?.len().saturating_sub(counted);
            File::options().write(true).open(path)?.set_len(left / BLOCK_BYTES + blocks + since)?;
        }
        Ok(())
    }

    /// Keeps the most recently used entries that fit in `bytes`, and returns what is left.
    fn evict(&self, bytes: u64) -> u64 {
        let mut files = self.own_files();
        files.sort_by_key(|file| file.age);
        let mut wanted = 0;
        let mut left = 0;
        for file in files {
            wanted += if file.is_entry { file.bytes } else { 0 };
            let goes = if file.is_entry { wanted > bytes } else { file.age > ABANDONED_AFTER };
            if !(goes && fs::remove_file(&file.path).is_ok()) {
                left += file.bytes;
            }
        }
        left
    }

    fn own_files(&self) -> Vec<OwnFile> {
        let own = |file: fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            let (stem, suffix) = name.split_at_checked(32)?;
            let metadata = file.metadata().ok()?;
            let is_ours = stem.bytes().all(|byte| byte.is_ascii_hexdigit())
                && [ENTRY_SUFFIX, SCRATCH_SUFFIX].contains(&suffix)
                && metadata.is_file();
            is_ours.then(|| OwnFile {
                path: file.path(),
                is_entry: suffix == ENTRY_SUFFIX,
                bytes: metadata.len().next_multiple_of(BLOCK_BYTES),
                age: age(&metadata),
            })
        };
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(own).collect()
    }
}

fn encode(key: u128, compiled: &Compiled) -> Vec<u8> {
    ENTRY.write(|writer| {
        writer.u128(key);
        writer.compiled(compiled);
    })
}

fn decode(key: u128, bytes: &[u8]) -> Option<Compiled> {
    ENTRY
        .read(bytes, |reader, _| {
            reader.u128().filter(|&own| own == key).and_then(|_| reader.compiled())
        })
        .ok()
}

fn age(metadata: &fs::Metadata) -> Duration {
    metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// Whoever can write an entry chooses the code that runs, so the folder must be the user's alone.
#[cfg(unix)]
fn ensure_private(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    const OTHERS_MAY_WRITE: u32 = 0o022;

    let metadata = fs::metadata(folder).or_else(|_| {
        folder.parent().map_or(Ok(()), fs::create_dir_all)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        fs::metadata(folder)
    })?;
    if !metadata.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    // SAFETY: the call takes no argument.
    let user = unsafe { libc::geteuid() };
    if metadata.uid() != user || metadata.mode() & OTHERS_MAY_WRITE != 0 {
        let cause =
            "other users can write to it; make it yours with mode 700, or set CUDA_RT_CACHE_DIR";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
    }
    Ok(())
}

/// The folder inherits the access rights of the user's profile.
#[cfg(not(unix))]
fn ensure_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).create(folder)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::format::samples;

    fn backdate(path: &Path, minutes: u64) {
        let then = SystemTime::now() - Duration::from_secs(minutes * 60);
        File::options().write(true).open(path).unwrap().set_modified(then).unwrap();
    }

    #[test]
    fn no_mutation_of_an_entry_is_misread() {
        let entry = encode(9, &samples::compiled(40));
        assert_eq!(decode(9, &entry), Some(samples::compiled(40)));
        assert_eq!(decode(8, &entry), None, "an entry under another's name");
        samples::mutate(&entry, |bytes| decode(9, bytes).is_some());
    }

    #[test]
    fn eviction_takes_the_longest_unused_and_only_our_files() {
        let home = tempfile::tempdir().unwrap();
        let cache = Cache::at(home.path().join("kernels"), 10 * BLOCK_BYTES).unwrap();
        let abandoned = cache.scratch_path();
        let busy = cache.scratch_path();
        let foreign = ["notes.txt", "my.kernel"].map(|name| cache.folder.join(name));
        for path in foreign.iter().chain([&abandoned]) {
            fs::write(path, "").unwrap();
            backdate(path, 1000);
        }
        fs::write(&busy, "").unwrap();
        for key in 0..10 {
            cache.store(key, &samples::compiled(100)).unwrap();
            backdate(&cache.entry_path(key), 100 - key as u64);
        }
        cache.load(0).unwrap();
        cache.store(10, &samples::compiled(100)).unwrap();

        let kept: Vec<_> = (0..=10).filter(|&key| cache.entry_path(key).exists()).collect();
        assert_eq!(kept, [0, 3, 4, 5, 6, 7, 8, 9, 10]);
        assert!(busy.exists() && !abandoned.exists());
        cache.clear().unwrap();
        assert_eq!(cache.usage(), CacheUsage::default());
        assert!(foreign.iter().all(|path| path.exists()));
    }

    #[test]
    fn the_limit_holds_when_the_tally_is_lost_or_an_entry_is_huge() {
        let home = tempfile::tempdir().unwrap();
        let cache = Cache::at(home.path().join("kernels"), 20 * BLOCK_BYTES).unwrap();
        for key in 0..100 {
            cache.store(key, &samples::compiled(key as usize * 997)).unwrap();
            if key % 7 == 0 {
                let _ = fs::remove_file(cache.folder.join(TALLY));
            }
            assert!((1..=cache.limit).contains(&cache.usage().bytes), "after entry {key}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn the_folder_is_private_and_a_shared_one_is_refused() {
        use std::os::unix::fs::PermissionsExt;

        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("a/b/kernels");
        Cache::at(folder.clone(), 1).unwrap();
        assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700);
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(Cache::at(folder, 1).unwrap_err().to_string().contains("other users can write"));
    }
}
