//! The stand-ins' standard names as files, for the libcu++ of CUDA 12.0 to 12.5.
//!
//! That includes its own headers as `"climits"` and the like. NVRTC would take a header in memory
//! before the file beside the includer, but it searches a folder after.

use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{env, io};

use super::stand_ins;

/// A private folder, which is removed when this is dropped.
pub(super) struct AliasFolder(PathBuf);

impl AliasFolder {
    pub(super) fn if_needed(nvrtc: (u32, u32)) -> io::Result<Option<Self>> {
        if nvrtc >= (12, 6) {
            return Ok(None);
        }
        let path = env::temp_dir().join(format!("cuda-rt-{:x}", RandomState::new().hash_one(0)));
        let builder = &mut DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        builder.create(&path)?;
        let folder = Self(path);
        for (name, text) in stand_ins::HEADERS {
            if stand_ins::is_standard_name(name) {
                fs::write(folder.0.join(name), text)?;
            }
        }
        Ok(Some(folder))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for AliasFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
