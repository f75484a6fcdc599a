//! Follows includes through the file system, and rewrites them for NVRTC.
//!
//! NVRTC matches the names of headers in memory literally, so `d/x.h` including `"y.h"` would not
//! find `d/y.h`. Each header therefore gets one name, and every include of it is rewritten to that.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::take;
use std::path::{Component, Path, PathBuf};

use super::clean::clean;
use super::decode::decode;
use super::includes::{Include, includes};
use super::{Header, MAX_INCLUDE_DEPTH, MAX_SOURCE_BYTES, Source, SourceError, line_directive};

/// Reads sources, and the headers that they include from the user's folders.
///
/// A quoted include is looked for beside the file that has it and then in the include folders; one
/// in angle brackets, only in the include folders. What is not found there is left to NVRTC.
#[derive(Clone, Debug, Default)]
pub struct Reader {
    root: Option<PathBuf>,
    include_dirs: Vec<PathBuf>,
    /// The names of the headers that are given as text.
    supplied: HashSet<String>,
}

impl Reader {
    /// A reader whose relative paths start at `root`, as do the quoted includes of a string.
    ///
    /// With [`Reader::default`] paths start at the working directory, and a string's includes are
    /// looked for only in the include folders.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: Some(root.into()), ..Self::default() }
    }

    /// Adds folders to look for headers in, in order.
    #[must_use]
    pub fn include_dirs(mut self, dirs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        for dir in dirs {
            self.include_dirs.push(self.root().join(dir));
        }
        self
    }

    /// Names the headers that are given as text, for [`Batch::supplied`].
    #[must_use]
    pub fn supplied(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.supplied.extend(names.into_iter().map(Into::into));
        self
    }

    /// Reads the file at `path`.
    pub fn file(&self, path: impl AsRef<Path>) -> Result<Source, SourceError> {
        self.batch().file(path)
    }

    /// Reads `text`, which starts on line `line` of a file called `name`.
    pub fn text(&self, name: &str, line: u32, text: &str) -> Result<Source, SourceError> {
        self.batch().text(name, line, text)
    }

    /// Starts reading several sources that will be compiled as one.
    pub fn batch(&self) -> Batch<'_> {
        Batch {
            reader: self,
            names: HashMap::new(),
            pending: VecDeque::new(),
            files: Vec::new(),
            missing: Vec::new(),
            bytes_left: MAX_SOURCE_BYTES,
        }
    }

    fn root(&self) -> &Path {
        self.root.as_deref().unwrap_or(Path::new(""))
    }

    fn find(&self, include: &Include<'_>, beside: Option<&Path>) -> Option<PathBuf> {
        // Sources written on Windows may separate folders with backslashes.
        let path = include.path.replace("\\\n", "").replace('\\', "/");
        let beside = beside.filter(|_| include.quoted);
        let anywhere = Path::new(&path).is_absolute().then_some(Path::new(""));
        let dirs = self.include_dirs.iter().map(PathBuf::as_path);
        let mut candidates = anywhere.into_iter().chain(beside).chain(dirs).map(|d| d.join(&path));
        candidates.find(|candidate| candidate.is_file())
    }

    /// The supplied header that a quoted include means beside the supplied header `includer`.
    fn find_sibling(&self, include: &Include<'_>, includer: &str) -> Option<&str> {
        let path = Path::new(includer).parent()?.join(include.path.replace('\\', "/"));
        let name = self.supplied.get(&self.display_name(&path))?;
        (include.quoted && name != include.path).then_some(name)
    }

    /// The path as diagnostics show it, which does not depend on where the root is.
    fn display_name(&self, path: &Path) -> String {
        let mut name = PathBuf::new();
        for component in path.strip_prefix(self.root()).unwrap_or(path).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if name.file_name().is_some() => _ = name.pop(),
                _ => name.push(component),
            }
        }
        name.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }
}

/// A cleaned text whose includes are still to be followed.
#[derive(Debug)]
struct Unit {
    name: String,
    line: u32,
    text: String,
    dir: Option<PathBuf>,
    depth: usize,
    is_supplied: bool,
}

/// Sources that share their headers: each header comes with the first source that includes it.
///
/// Includes are followed breadth first, and each file is read once, so cycles end.
#[derive(Debug)]
pub struct Batch<'a> {
    reader: &'a Reader,
    /// Each header's name for NVRTC, by its canonical path.
    names: HashMap<PathBuf, String>,
    pending: VecDeque<(String, Unit)>,
    files: Vec<PathBuf>,
    missing: Vec<SourceError>,
    bytes_left: usize,
}

impl Batch<'_> {
    /// Reads the file at `path`.
    pub fn file(&mut self, path: impl AsRef<Path>) -> Result<Source, SourceError> {
        let unit = self.read(&self.reader.root().join(path), 0)?;
        self.follow(unit)
    }

    /// Reads `text`, which starts on line `line` of a file called `name`.
    pub fn text(&mut self, name: &str, line: u32, text: &str) -> Result<Source, SourceError> {
        let unit = self.unit_of(name, line, text)?;
        self.follow(unit)
    }

    /// Reads the text of one of the reader's supplied headers, which finds the others by their paths.
    pub fn supplied(&mut self, name: &str, text: &str) -> Result<Source, SourceError> {
        let unit = self.unit_of(name, 1, text)?;
        self.follow(Unit { is_supplied: true, ..unit })
    }

    fn unit_of(&mut self, name: &str, line: u32, text: &str) -> Result<Unit, SourceError> {
        self.charge(name, text.len())?;
        let text = clean(name, line, text)?;
        let dir = self.reader.root.clone();
        Ok(Unit { name: name.to_owned(), line, text, dir, depth: 0, is_supplied: false })
    }

    fn follow(&mut self, main: Unit) -> Result<Source, SourceError> {
        let text = self.rewrite(&main)?;
        let mut headers = Vec::new();
        while let Some((name, unit)) = self.pending.pop_front() {
            let text = line_directive(1, &unit.name) + &self.rewrite(&unit)?;
            headers.push(Header { name, text });
        }
        let files = take(&mut self.files);
        let missing = take(&mut self.missing);
        Ok(Source { name: main.name, line: main.line, text, headers, files, missing })
    }

    fn rewrite(&mut self, unit: &Unit) -> Result<String, SourceError> {
        let mut text = String::with_capacity(unit.text.len());
        let mut copied = 0;
        for include in includes(&unit.text) {
            let line = unit.line.saturating_add(include.line);
            let reader = self.reader;
            let sibling = reader.find_sibling(&include, &unit.name).filter(|_| unit.is_supplied);
            let replacement = match (sibling, reader.find(&include, unit.dir.as_deref())) {
                (None, None) => {
                    if must_be_the_users(&include) {
                        let folders = unit.dir.iter().chain(&reader.include_dirs);
                        let names = folders.map(|it| {
                            format!(
                                "`{}/`",
                                Some(reader.display_name(it))
                                    .filter(|it| !it.is_empty())
                                    .unwrap_or(".".into())
                            )
                        });
                        let message = format!(
                            "cannot find the header `{}` in {}; correct the path, or add its folder to \
                             `include_dirs`",
                            include.path,
                            names.collect::<Vec<_>>().join(" or "),
                        );
                        self.missing.push(SourceError::new(&unit.name, Some(line), message));
                    }
                    continue;
                }
                // NVRTC 12.0's `__has_include` does not see headers in memory.
                _ if include.is_test => "(1)".to_owned(),
                (Some(sibling), _) => format!("\"{sibling}\""),
                (None, Some(path)) => format!("\"{}\"", self.header(&path, unit, line)?),
            };
            text.push_str(&unit.text[copied..include.range.start]);
            text.push_str(&replacement);
            copied = include.range.end;
            text.extend(unit.text[include.range].matches('\n').map(|_| "\\\n"));
        }
        Ok(text + &unit.text[copied..])
    }

    /// The name for NVRTC of the header at `path`, which is queued if it is new.
    fn header(&mut self, path: &Path, from: &Unit, line: u32) -> Result<String, SourceError> {
        let identity = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if let Some(name) = self.names.get(&identity) {
            return Ok(name.clone());
        }
        if from.depth == MAX_INCLUDE_DEPTH {
            let message = format!(
                "includes are nested more than {MAX_INCLUDE_DEPTH} deep, which is the limit; \
                 include this header from a file nearer the top"
            );
            return Err(SourceError::new(&from.name, Some(line), message));
        }
        let unit = self.read(path, from.depth + 1)?;
        // The number keeps it apart from other headers and from CUDA's; the rest is for readers.
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-');
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let name =
            format!("embedded/{}/{}", self.names.len(), file_name.replace(|c| !plain(c), "_"));
        self.names.insert(identity, name.clone());
        self.pending.push_back((name.clone(), unit));
        Ok(name)
    }

    fn read(&mut self, path: &Path, depth: usize) -> Result<Unit, SourceError> {
        let name = self.reader.display_name(path);
        let unreadable = |error: io::Error| {
            let message = match error.kind() {
                io::ErrorKind::NotFound => format!("there is no file at {}", path.display()),
                _ => format!("cannot read {}: {error}", path.display()),
            };
            SourceError::new(&name, None, message)
        };
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(SourceError::new(
                &name,
                None,
                "this is not a file; name a C++ source file",
            ));
        }
        self.charge(&name, usize::try_from(metadata.len()).unwrap_or(usize::MAX))?;
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_SOURCE_BYTES as u64).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        let text = clean(&name, 1, &decode(&name, &bytes)?)?;
        self.files.push(path.to_owned());
        Ok(Unit {
            name,
            line: 1,
            text,
            dir: path.parent().map(without_detours),
            depth,
            is_supplied: false,
        })
    }

    fn charge(&mut self, name: &str, bytes: usize) -> Result<(), SourceError> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| {
            let message = format!(
                "its {bytes} bytes take the source and its headers past the limit of {} MiB; \
                 split the source, and upload large tables as buffers",
                MAX_SOURCE_BYTES >> 20
            );
            SourceError::new(name, None, message)
        })?;
        Ok(())
    }
}

/// `dir` without its `x/..` steps, so that paths do not grow along a chain of includes. A step out
/// of a symbolic link leads somewhere else, and stays.
fn without_detours(dir: &Path) -> PathBuf {
    let mut direct = PathBuf::new();
    for component in dir.components() {
        if component == Component::ParentDir && direct.file_name().is_some() && !direct.is_symlink()
        {
            direct.pop();
        } else {
            direct.push(component);
        }
    }
    direct
}

/// Whether compiling is sure to need the header, and CUDA sure not to have it: CUDA's `.cuh` files
/// are all in folders, such as `cub/`.
fn must_be_the_users(include: &Include<'_>) -> bool {
    let path = include.path;
    let bare = !path.contains('/') && (path.ends_with(".cuh") || path.ends_with(".cu"));
    !include.conditional && include.quoted && (bare || path.starts_with("../"))
}
